/* Records are written from the end of the array towards its start, each with the distance from the last:
 *
 *     short      distance (6 bits) | tag 0, 1 or 2
 *     long       mode (6 bits) | tag 3,  distance,  then data by its mode: none, a byte or four
 *     pc jump    mode (6 bits) | tag 3,  distance / 64 as a varint
 */
#include "daemon/runtimes/v8/reloc.h"

enum {
    TAG_BITS = 2,
    LONG_TAG = 3,
    SHORT_DISTANCE_BITS = 6,

    /* Modes, counted from that of a script offset. */
    FIRST_POOL = -2,
    SCRIPT_OFFSET = 0,
    INLINING = 1,
    REASON = 2,
    NODE = 4,
};

static uint8_t *reversed(const uint8_t *bytes, size_t size)
{
    uint8_t *copy = g_malloc(size);
    for (size_t i = 0; i < size; i++)
        copy[i] = bytes[size - 1 - i];
    return copy;
}

static size_t data_size(V8RelocModes modes, int mode)
{
    int part = mode - modes.script_offset;
    if (part == REASON)
        return sizeof(uint8_t);
    return (part >= FIRST_POOL && part <= NODE) || (mode && mode == modes.switch_entry) ? sizeof(int32_t) : 0;
}

bool v8_reloc_find_exit(V8RelocModes modes, const uint8_t *bytes, size_t size, uint32_t offset,
                        V8DeoptExit *found)
{
    static const V8Position nowhere = {V8_NO_OFFSET, V8_NOT_INLINED};
    g_autofree uint8_t *forwards = reversed(bytes, size);
    V8Position position = nowhere;
    uint64_t pc = 0;
    for (Cursor cursor = cursor_over(forwards, size); cursor_left(&cursor);) {
        int first = (int)cursor_uint(&cursor, 1), mode = first >> TAG_BITS;
        if ((first & LONG_TAG) != LONG_TAG) {
            pc += first >> TAG_BITS;
            continue;
        }
        if (mode == modes.pc_jump) {
            pc += (uint64_t)(uint32_t)cursor_uleb(&cursor) << SHORT_DISTANCE_BITS;
            continue;
        }
        pc += cursor_uint(&cursor, 1);
        int32_t data = (int32_t)cursor_uint(&cursor, data_size(modes, mode));
        if (cursor.failed || pc > offset)
            break;
        if (mode == modes.script_offset + SCRIPT_OFFSET) {
            position.offset = data;
        } else if (mode == modes.script_offset + INLINING) {
            position.inlining = data;
        } else if (mode == modes.script_offset + REASON) {
            *found = (V8DeoptExit){(uint8_t)data, position};
            if (pc == offset)
                return true;
            position = nowhere;
        }
    }
    return false;
}
