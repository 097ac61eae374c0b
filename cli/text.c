#include "cli/text.h"

#include <inttypes.h>
#include <unistd.h>

static bool is_harmful(gunichar character)
{
    GUnicodeType type = g_unichar_type(character);
    bool reorders =
        (character >= 0x202a && character <= 0x202e) || (character >= 0x2066 && character <= 0x2069);
    return reorders || type == G_UNICODE_CONTROL || type == G_UNICODE_LINE_SEPARATOR ||
           type == G_UNICODE_PARAGRAPH_SEPARATOR;
}

void text_append_printable(GString *out, const char *text)
{
    while (*text) {
        gunichar character = g_utf8_get_char_validated(text, -1);
        bool valid = g_unichar_validate(character);
        if (valid && !is_harmful(character))
            g_string_append_unichar(out, character);
        else
            g_string_append_c(out, '?');
        text = valid ? g_utf8_next_char(text) : text + 1;
    }
}

char *text_printable(const char *text)
{
    GString *out = g_string_new(NULL);
    text_append_printable(out, text);
    return g_string_free(out, FALSE);
}

unsigned text_width(const char *text)
{
    unsigned width = 0;
    for (; *text; text = g_utf8_next_char(text)) {
        gunichar character = g_utf8_get_char(text);
        width += character < 0x80                   ? 1
                 : g_unichar_iszerowidth(character) ? 0
                                                    : 1 + g_unichar_iswide(character);
    }
    return width;
}

char *text_count(uint64_t count)
{
    GString *out = g_string_new(NULL);
    g_string_printf(out, "%" PRIu64, count);
    for (gssize at = (gssize)out->len - 3; at > 0; at -= 3)
        g_string_insert_c(out, at, ',');
    return g_string_free(out, FALSE);
}

char *text_share(double share)
{
    return share > 0 && share < 0.0005 ? g_strdup("<0.1%") : g_strdup_printf("%.1f%%", 100 * share);
}

bool text_takes_styles(FILE *out)
{
    return isatty(fileno(out)) && !*(g_getenv("NO_COLOR") ?: "") && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

void text_report(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    g_autofree char *text = g_strdup_vprintf(format, values);
    va_end(values);
    g_autofree char *line = text_printable(text);
    fflush(stdout);
    fprintf(stderr, "%s\n", line);
}
