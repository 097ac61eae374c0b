#include "daemon/runtimes/v8/positions.h"

#include "daemon/model/buffer.h"

enum {
    /* A SourcePosition: a bit for "not JavaScript", then the offset and the inlining, each plus one. */
    OFFSET_SHIFT = 1,
    OFFSET_MASK = (1 << 30) - 1,
    INLINING_SHIFT = 31,
    INLINING_MASK = (1 << 16) - 1,

    ENTRY_FLAG_BITS = 2,
    LAST_PREFIX = 3, /* Wide, ExtraWide, and the debugger's two */
};

V8Position v8_position_unpack(uint64_t bits)
{
    return (V8Position){
        .offset = bits & 1 ? V8_NO_OFFSET : (int32_t)(bits >> OFFSET_SHIFT & OFFSET_MASK) - 1,
        .inlining = (int32_t)(bits >> INLINING_SHIFT & INLINING_MASK) - 1,
    };
}

static inline uint64_t next_number(Cursor *table)
{
    /* Most are one byte, and large functions have thousands. */
    if (table->position < table->size && table->bytes[table->position] < 0x80)
        return table->bytes[table->position++];
    return cursor_uleb(table);
}

V8Position v8_position_at(const V8Layout *layout, Cursor table, uint32_t code_offset, bool *is_last)
{
    /* Entries are two zigzag deltas. Without flag bits, the first one's sign marks statements, and leaves
     * its magnitude in the upper bits either way. Offsets count from -1, a function's entry. */
    unsigned shift = layout->positions_have_flags ? ENTRY_FLAG_BITS : 1;
    uint64_t bits = 0, found = 0;
    int64_t at = -1;
    bool later = false;
    while (cursor_left(&table) && !later) {
        at += (uint32_t)next_number(&table) >> shift;
        uint64_t delta = next_number(&table);
        bits += (delta >> 1) ^ -(delta & 1);
        later = at > code_offset;
        if (!later && !table.failed)
            found = bits;
    }
    if (is_last)
        *is_last = !later;
    return v8_position_unpack(found);
}

/* Returns its length, or 0 if it is malformed. */
static size_t pass_bytecode(Cursor *bytecode, const V8BytecodeSizes *sizes)
{
    size_t start = bytecode->position;
    unsigned opcode = cursor_uint(bytecode, 1), scale = 0;
    if (opcode <= LAST_PREFIX) {
        scale = 1 + (opcode & 1);
        opcode = cursor_uint(bytecode, 1);
    }
    return cursor_take(bytecode, sizes->size[scale][opcode] - UINT64_C(1)) ? bytecode->position - start : 0;
}

GBytes *v8_baseline_steps(Cursor table, Cursor bytecode, const V8BytecodeSizes *sizes)
{
    g_auto(Buffer) steps = {0};
    buffer_uleb(&steps, next_number(&table));
    while (cursor_left(&table) && cursor_left(&bytecode)) {
        buffer_uleb(&steps, (uint32_t)next_number(&table));
        buffer_uleb(&steps, pass_bytecode(&bytecode, sizes));
    }
    return g_bytes_new(steps.data, steps.size);
}

int32_t v8_baseline_offset(Cursor steps, uint32_t code_offset)
{
    uint64_t end = next_number(&steps);
    int32_t offset = V8_NO_OFFSET, next = 0;
    while (end <= code_offset && cursor_left(&steps)) {
        end += next_number(&steps);
        offset = next;
        next += (int32_t)next_number(&steps);
    }
    return next == offset ? V8_NO_OFFSET : offset;
}
