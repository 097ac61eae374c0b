/* A JavaScript function: its name as DevTools shows it, its place, and the frames that stand for it. */
#pragma once

#include "daemon/runtimes/v8/positions.h"
#include "daemon/runtimes/v8/script.h"
#include "daemon/runtimes/v8/site.h"

#define V8_ANONYMOUS "(anonymous)"

typedef enum {
    V8_TIER_UNKNOWN,
    V8_TIER_IGNITION,
    V8_TIER_SPARKPLUG,
    V8_TIER_MAGLEV,
    V8_TIER_TURBOFAN,
} V8Tier;

typedef struct {
    uint64_t identity; /* script id << 32 | function literal id: unique in the isolate, for good */
    uint64_t shared;   /* where its SharedFunctionInfo was last seen */
    V8Script *script;
    char *name;          /* in the code that runs */
    int32_t start;       /* offsets in the script: of its parameters, */
    int32_t name_at;     /* and of its name, if a source map may need it; else V8_NO_OFFSET */
    uint32_t start_line; /* in the code that runs; 0 until known */
    uint32_t read_in;    /* the epoch in which all this was read */

    /* V8 makes this table only when it needs it: to optimise the function, or for a stack trace. */
    GBytes *positions;
    uint32_t bytecode_length;
    uint32_t misses;

    V8Sites sites; /* by bytecode offset; and each of its frames, by line, tier and flags */
    uint32_t references;
    uint8_t idle_sweeps; /* since it was last used */
} V8Function;

/* Reads a SharedFunctionInfo and its Script. False for any other object, and for builtins. */
bool v8_function_identify(V8Heap *heap, uint64_t tagged, V8Object *shared, V8Object *script,
                          uint64_t *identity);
/* The BytecodeArray of a SharedFunctionInfo that has been read; false if it has none. */
bool v8_function_bytecode(V8Heap *heap, const V8Object *shared, V8Object *bytecode);

/* NULL if the objects make no sense. The script must outlive the function. */
V8Function *v8_function_new(V8Heap *heap, const V8Object *shared, const V8Object *script_object,
                            uint64_t identity, V8Script *script);
void v8_function_free(V8Function *function);
size_t v8_function_size(const V8Function *function);

/* Does the name that was read, if any, stand in the source, just before the function? */
bool v8_function_matches_source(const V8Function *function, V8Heap *heap);

/* Has V8 recorded the positions of its bytecode? If not, it looks again, less and less often. */
bool v8_function_has_positions(V8Function *function, V8Heap *heap);
/* The offset in the script for one in the bytecode; V8_NO_OFFSET if unknown. */
int32_t v8_function_source_offset(V8Function *function, V8Heap *heap, int32_t bytecode_offset);

/* The function running at an offset in its script; without one, at its first line, marked approximate. */
Frame *v8_function_frame(V8Function *function, FrameTable *frames, V8Tier tier, int32_t offset,
                         uint8_t flags);
/* The site for that last case. */
V8Site v8_function_rough_site(V8Function *function, FrameTable *frames, V8Tier tier);
