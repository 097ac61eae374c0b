#include "daemon/runtimes/cpython/lines.h"

#include "daemon/process/cursor.h"

/* An entry starts with the byte 1FFFFLLL: its form, and one less than the instructions that it covers. No
 * other byte has the top bit set, so columns can be skipped unread. */
#define ENTRY_START 0x80
#define FORM_SHIFT 3
#define FORM_MASK 0x0f
#define LENGTH_MASK 0x07
#define INSTRUCTION_BYTES 2

enum {
    FORM_ONE_LINE = 10, /* to 12: the line grows by 0, 1 or 2. Lower forms stay on the line. */
    FORM_NO_COLUMNS = 13,
    FORM_LONG = 14,
    FORM_NO_LOCATION = 15,
};

#define VARINT_BITS 6
#define VARINT_MORE 0x40

/* Six bits a byte, low ones first; the lowest bit of all is the sign. */
static int64_t read_line_change(Cursor *cursor)
{
    uint32_t value = 0, byte = VARINT_MORE;
    for (unsigned shift = 0; shift < 32 && (byte & VARINT_MORE); shift += VARINT_BITS) {
        byte = cursor_uint(cursor, 1);
        value |= (byte & (VARINT_MORE - 1)) << shift;
    }
    return value & 1 ? -(int64_t)(value >> 1) : value >> 1;
}

GArray *python_lines_decode(const uint8_t *table, size_t size, uint32_t first_line)
{
    GArray *runs = g_array_new(FALSE, FALSE, sizeof(LineRun));
    int64_t line = first_line;
    uint32_t end = 0;

    for (Cursor cursor = cursor_over(table, size); cursor_left(&cursor);) {
        uint8_t head = cursor_uint(&cursor, 1), form = head >> FORM_SHIFT & FORM_MASK;
        if (!(head & ENTRY_START))
            continue;
        if (form == FORM_NO_COLUMNS || form == FORM_LONG)
            line += read_line_change(&cursor);
        else if (form >= FORM_ONE_LINE && form != FORM_NO_LOCATION)
            line += form - FORM_ONE_LINE;
        if (cursor.failed)
            break;

        end += ((head & LENGTH_MASK) + 1) * INSTRUCTION_BYTES;
        LineRun run = {end, form != FORM_NO_LOCATION && line > 0 && line <= INT32_MAX ? line : 0};
        if (runs->len && g_array_index(runs, LineRun, runs->len - 1).line == run.line)
            g_array_index(runs, LineRun, runs->len - 1) = run;
        else
            g_array_append_val(runs, run);
    }
    return runs;
}

uint32_t python_lines_find(const LineRun *runs, uint32_t count, uint32_t offset)
{
    uint32_t low = 0, high = count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (runs[middle].end <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
