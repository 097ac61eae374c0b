/* What optimised code records for the deoptimiser. It tells which functions are running at a call or a
 * check, which is all there is to go by where the code has no table of positions. */
#pragma once

#include "daemon/runtimes/v8/code.h"

#define V8_MAX_INLINE_DEPTH 64
#define V8_NO_DEOPT (-1)

typedef struct {
    uint32_t pc;         /* a call's return address, from the start of the code */
    int32_t deopt_index; /* or V8_NO_DEOPT */
    int32_t trampoline;  /* what that address is changed to when the code is thrown away; or -1 */
} V8Safepoint;

/* The code's safepoints, in order; none if the table cannot be read. */
GArray *v8_safepoints_read(V8Heap *heap, const V8Code *code);
/* The one for a return address, changed or not; NULL if there is none. */
const V8Safepoint *v8_safepoints_find(const GArray *safepoints, uint32_t pc);

/* Where the code's exits to the deoptimiser lie, after all else: first those of failed checks. */
typedef struct {
    uint32_t start;
    uint32_t eager_count;
} V8Exits;

bool v8_exits_read(V8Heap *heap, const V8Code *code, V8Exits *exits);

/* The deoptimisation point that the code reaches first from `pc`, if nothing unusual happens on the way;
 * V8_NO_DEOPT if it returns before. */
int32_t v8_deopt_point_after(V8Heap *heap, const V8Code *code, V8Exits exits, const GArray *safepoints,
                             uint32_t pc);

typedef struct {
    uint64_t shared;
    int32_t bytecode_offset;
} V8DeoptFrame;

/* Fills `frames`, outermost first, and returns how many; 0 if they cannot be read. For Maglev's versions. */
size_t v8_deopt_frames(V8Heap *heap, const V8Code *code, int32_t deopt_index,
                       V8DeoptFrame frames[V8_MAX_INLINE_DEPTH]);
