#include "daemon/runtimes/v8/json_scan.h"

#include "daemon/runtimes/v8/utf16.h"

#include <string.h>

#define MAX_KEY 32

static inline int next_byte(JsonScan *scan)
{
    int byte = scan->failed || !scan->left ? EOF : getc_unlocked(scan->file);
    if (byte == EOF)
        scan->failed = true;
    else
        scan->left--;
    return byte;
}

int json_scan_peek(JsonScan *scan)
{
    int byte;
    do
        byte = next_byte(scan);
    while (byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t');
    if (byte != EOF && ungetc(byte, scan->file) == byte)
        scan->left++;
    return byte;
}

bool json_scan_expect(JsonScan *scan, char expected)
{
    json_scan_peek(scan);
    if (next_byte(scan) != expected)
        scan->failed = true;
    return !scan->failed;
}

bool json_scan_more(JsonScan *scan, char close)
{
    int byte = json_scan_peek(scan);
    if (byte == ',' || byte == close)
        next_byte(scan);
    else if (byte == ']' || byte == '}')
        scan->failed = true;
    return byte != close && !scan->failed;
}

static int read_escape(JsonScan *scan)
{
    static const char letters[] = "bfnrt", meanings[] = "\b\f\n\r\t";
    int byte = next_byte(scan);
    const char *letter = byte > 0 ? strchr(letters, byte) : NULL;
    if (byte != 'u')
        return letter ? meanings[letter - letters] : byte;
    int unit = 0;
    for (int i = 0; i < 4; i++) {
        int digit = g_ascii_xdigit_value(next_byte(scan));
        scan->failed |= digit < 0;
        unit = unit << 4 | (digit & 15);
    }
    return unit;
}

int json_scan_char(JsonScan *scan, bool *escaped)
{
    int byte = next_byte(scan);
    *escaped = byte == '\\';
    if (byte == '"')
        return JSON_SCAN_END;
    if (*escaped)
        byte = read_escape(scan);
    return scan->failed ? JSON_SCAN_END : byte;
}

void json_scan_string(JsonScan *scan, GString *text, size_t limit)
{
    g_string_truncate(text, 0);
    if (json_scan_peek(scan) != '"') {
        json_scan_skip(scan);
        return;
    }
    next_byte(scan);
    bool escaped;
    Utf16Decoder decoder = {.text = text};
    for (int unit; (unit = json_scan_char(scan, &escaped)) != JSON_SCAN_END;) {
        if (text->len >= limit)
            continue;
        if (escaped || !unit) {
            utf16_add(&decoder, unit);
        } else {
            utf16_flush(&decoder);
            g_string_append_c(text, unit);
        }
    }
    utf16_flush(&decoder);
}

void json_scan_key(JsonScan *scan, GString *key)
{
    scan->failed |= json_scan_peek(scan) != '"';
    json_scan_string(scan, key, MAX_KEY);
    json_scan_expect(scan, ':');
}

uint32_t json_scan_uint(JsonScan *scan)
{
    uint64_t number = 0;
    scan->failed |= !g_ascii_isdigit(json_scan_peek(scan));
    while (number <= INT32_MAX && g_ascii_isdigit(json_scan_peek(scan)))
        number = number * 10 + (next_byte(scan) - '0');
    scan->failed |= number > INT32_MAX;
    return number;
}

void json_scan_skip(JsonScan *scan)
{
    for (uint64_t depth = 0; !scan->failed;) {
        int byte = json_scan_peek(scan);
        bool closes = byte == ']' || byte == '}';
        if (!depth && (closes || byte == ','))
            return;
        next_byte(scan);
        depth += (byte == '[' || byte == '{') - closes;
        if (byte == '"')
            while ((byte = next_byte(scan)) != '"' && byte != EOF)
                if (byte == '\\')
                    next_byte(scan);
    }
}
