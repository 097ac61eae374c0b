/* The tables that lead from an offset in bytecode or machine code to a place in the source. */
#pragma once

#include "daemon/runtimes/v8/heap.h"

#define V8_NOT_INLINED (-1)
#define V8_NO_OFFSET (-1)

typedef struct {
    int32_t offset;   /* in the script, in UTF-16 units; V8_NO_OFFSET if unknown */
    int32_t inlining; /* an index into the code's inlinings, or V8_NOT_INLINED */
} V8Position;

/* Unpacks a SourcePosition. */
V8Position v8_position_unpack(uint64_t bits);

/* The position of the last entry at or before `code_offset`; unknown if there is none.
 * `is_last`, if given, says whether the table has no later entry. */
V8Position v8_position_at(const V8Layout *layout, Cursor table, uint32_t code_offset, bool *is_last);

/* The size of each bytecode: plain, after the Wide prefix, and after ExtraWide. */
typedef struct {
    uint8_t size[3][256];
} V8BytecodeSizes;

/* Sparkplug's `table` holds the length of the prologue's machine code, then of each bytecode's. This puts
 * each bytecode's own length beside that, so that the bytecode need not be kept. */
GBytes *v8_baseline_steps(Cursor table, Cursor bytecode, const V8BytecodeSizes *sizes);
/* The offset of the bytecode that was compiled to the instruction at `code_offset`; V8_NO_OFFSET in the
 * prologue. */
int32_t v8_baseline_offset(Cursor steps, uint32_t code_offset);
