#include "daemon/runtimes/v8/lines.h"

#include "daemon/model/buffer.h"
#include "daemon/process/cursor.h"

#define LINES_PER_MARK 32

typedef struct {
    uint32_t start;    /* of its line */
    uint32_t position; /* of that line's length */
} Mark;

/* After the marks comes the length of each line but the last, as a varint. */
struct V8Lines {
    uint32_t mark_count, length_bytes;
    Mark marks[];
};

V8Lines *v8_lines_new(const uint32_t *starts, uint32_t count)
{
    uint32_t mark_count = (count + LINES_PER_MARK - 1) / LINES_PER_MARK;
    size_t head_size = sizeof(V8Lines) + mark_count * sizeof(Mark);
    Buffer out = {0};
    buffer_reserve(&out, head_size);
    out.size = head_size;
    for (uint32_t i = 0; i < count; i++) {
        if (i % LINES_PER_MARK == 0)
            ((V8Lines *)out.data)->marks[i / LINES_PER_MARK] = (Mark){starts[i], out.size - head_size};
        if (i + 1 < count)
            buffer_uleb(&out, starts[i + 1] - starts[i]);
    }
    V8Lines *lines = g_realloc(out.data, out.size);
    lines->mark_count = mark_count;
    lines->length_bytes = out.size - head_size;
    return lines;
}

size_t v8_lines_size(const V8Lines *lines)
{
    return lines ? sizeof *lines + lines->mark_count * sizeof(Mark) + lines->length_bytes : 0;
}

V8Line v8_lines_find(const V8Lines *lines, uint32_t offset)
{
    uint32_t mark = 0;
    for (uint32_t count = lines->mark_count; count > 1; count -= count / 2)
        if (lines->marks[mark + count / 2].start <= offset)
            mark += count / 2;
    V8Line line = {mark * LINES_PER_MARK, lines->marks[mark].start};
    Cursor lengths = cursor_over(lines->marks + lines->mark_count, lines->length_bytes);
    cursor_seek(&lengths, lines->marks[mark].position);
    for (uint64_t end; cursor_left(&lengths) && (end = line.start + cursor_uleb(&lengths)) <= offset;)
        line = (V8Line){line.index + 1, end};
    return line;
}
