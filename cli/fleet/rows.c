#include "cli/fleet/rows.h"

#include "proto/error.h"
#include "proto/profile.h"

#include <string.h>

#define VARINT_MORE 0x80
#define VARINT_BITS 7

void rows_put_number(GString *out, uint64_t value, size_t size)
{
    uint64_t little = GUINT64_TO_LE(value);
    g_string_append_len(out, (const char *)&little, (gssize)size);
}

void rows_put_length(GString *out, uint64_t length)
{
    for (; length >= VARINT_MORE; length >>= VARINT_BITS)
        g_string_append_c(out, length | VARINT_MORE);
    g_string_append_c(out, length);
}

void rows_put_text(GString *out, const char *text)
{
    rows_put_length(out, strlen(text ?: ""));
    g_string_append(out, text ?: "");
}

void rows_put_texts(GString *out, const char *const *texts)
{
    rows_put_length(out, texts ? g_strv_length((GStrv)texts) : 0);
    for (; texts && *texts; texts++)
        rows_put_text(out, *texts);
}

Rows *rows_new(GBytes *bytes)
{
    Rows *rows = g_new(Rows, 1);
    *rows = (Rows){bytes, .owned = g_ptr_array_new_with_free_func(g_free)};
    rows_rewind(rows);
    return rows;
}

void rows_free(Rows *rows)
{
    if (!rows)
        return;
    g_bytes_unref(rows->bytes);
    g_ptr_array_unref(rows->owned);
    g_free(rows);
}

bool rows_next(Rows *rows)
{
    g_ptr_array_set_size(rows->owned, 0);
    return rows->left && !rows->failed;
}

void rows_rewind(Rows *rows)
{
    rows->at = g_bytes_get_data(rows->bytes, &rows->left);
}

bool rows_check(const Rows *rows, GError **error)
{
    return !rows->failed || error_set(error, "the server's answer is cut short, or is not ClickHouse's");
}

static const uint8_t *take(Rows *rows, size_t size)
{
    if ((rows->failed |= size > rows->left))
        return NULL;
    rows->at += size;
    rows->left -= size;
    return rows->at - size;
}

uint64_t rows_u64(Rows *rows)
{
    uint64_t value = 0;
    const uint8_t *bytes = take(rows, sizeof value);
    if (bytes)
        memcpy(&value, bytes, sizeof value);
    return GUINT64_FROM_LE(value);
}

int64_t rows_time(Rows *rows)
{
    uint64_t time_ns = rows_u64(rows);
    return (rows->failed |= time_ns > TIME_MAX_NS) ? 0 : (int64_t)time_ns;
}

size_t rows_length(Rows *rows)
{
    uint64_t length = 0;
    const uint8_t *byte = NULL;
    for (unsigned shift = 0; shift < 32 && (byte = take(rows, 1)); shift += VARINT_BITS) {
        length |= (uint64_t)(*byte & ~VARINT_MORE) << shift;
        if (!(*byte & VARINT_MORE))
            break;
    }
    return (rows->failed |= !byte || (*byte & VARINT_MORE) || length > rows->left) ? 0 : length;
}

const char *rows_text(Rows *rows)
{
    size_t length = rows_length(rows);
    if (!length)
        return NULL;
    char *text = g_utf8_make_valid((const char *)take(rows, length), (gssize)length);
    g_ptr_array_add(rows->owned, text);
    return text;
}

const char *const *rows_texts(Rows *rows)
{
    size_t count = rows_length(rows);
    const char **texts = g_new0(const char *, count + 1);
    g_ptr_array_add(rows->owned, texts);
    for (size_t i = 0; i < count; i++)
        texts[i] = rows_text(rows) ?: "";
    return texts;
}
