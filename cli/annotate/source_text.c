#include "cli/annotate/source_text.h"

#include "cli/text.h"
#include "proto/units.h"

#include <string.h>

#define TAB_WIDTH 4
#define MAX_TAIL_LINES 5000
#define MAX_HEADING_LINES 4

typedef struct {
    uint32_t start, size;
} Span;

struct SourceText {
    GBytes *bytes;
    GArray *lines; /* Span */
};

static size_t prefix_size(const char *at, size_t left, const char *prefix)
{
    return left >= strlen(prefix) && memcmp(at, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0;
}

static size_t line_break_size(const char *at, size_t left, bool is_javascript)
{
    if (*at == '\n' || *at == '\r')
        return prefix_size(at, left, "\r\n") ?: 1;
    return is_javascript ? prefix_size(at, left, "\u2028") ?: prefix_size(at, left, "\u2029") : 0;
}

SourceText *source_text_new(GBytes *bytes, bool is_javascript)
{
    SourceText *text = g_new(SourceText, 1);
    *text = (SourceText){bytes, g_array_new(false, false, sizeof(Span))};
    size_t size;
    const char *data = g_bytes_get_data(bytes, &size);
    for (size_t at = prefix_size(data, size, BYTE_ORDER_MARK);
         at < size && text->lines->len < SOURCE_MAX_LINES;) {
        size_t start = at, ending = 0;
        while (at < size && !(ending = line_break_size(data + at, size - at, is_javascript)))
            at++;
        g_array_append_vals(text->lines, (&(Span){start, at - start}), 1);
        at += ending;
    }
    return text;
}

void source_text_free(SourceText *text)
{
    if (!text)
        return;
    g_bytes_unref(text->bytes);
    g_array_unref(text->lines);
    g_free(text);
}

char *source_text_line(const SourceText *text, uint32_t number)
{
    if (!text || number == 0 || number > text->lines->len)
        return NULL;
    Span span = g_array_index(text->lines, Span, number - 1);
    const char *bytes = (const char *)g_bytes_get_data(text->bytes, NULL) + span.start;
    size_t size = MIN(span.size, SOURCE_MAX_LINE_BYTES);
    while (size > 0 && size < span.size && (bytes[size] & 0xc0) == 0x80) /* inside a character */
        size--;
    g_autofree char *valid = g_utf8_make_valid(bytes, (gssize)size);
    GString *line = g_string_new(NULL);
    for (const char *at = valid; *at; at++) {
        if (*at == '\t')
            g_string_append_printf(line, "%*s", (int)(TAB_WIDTH - line->len % TAB_WIDTH), "");
        else
            g_string_append_c(line, *at);
    }
    return g_string_free(g_string_append(line, size < span.size ? "…" : ""), false);
}

uint32_t source_text_function_end(const SourceText *text, uint32_t first, uint32_t last)
{
    g_autofree char *head = source_text_line(text, first);
    uint32_t end = last;
    for (uint32_t number = last + 1; head && number - last <= MAX_TAIL_LINES; number++) {
        g_autofree char *line = source_text_line(text, number);
        if (!line)
            break;
        size_t indent = strspn(line, " ");
        if (!line[indent] || line[0] == '#')
            continue;
        if (indent <= strspn(head, " "))
            return line[indent] == '}' && end > first && indent == strspn(head, " ") ? number : end;
        end = number;
    }
    return end;
}

uint32_t source_text_heading(const SourceText *text, uint32_t statement)
{
    g_autofree char *body = source_text_line(text, statement);
    /* A body that opens and closes on its heading's line. */
    if (!body || g_str_has_suffix(body, "}"))
        return statement;
    for (uint32_t number = statement - 1; number > 0 && statement - number <= MAX_HEADING_LINES; number--) {
        g_autofree char *line = source_text_line(text, number);
        size_t indent = strspn(line, " ");
        if (line[indent] && indent < strspn(body, " "))
            return number;
    }
    return statement;
}
