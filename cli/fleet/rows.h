/* ClickHouse's RowBinary: numbers are little-endian, and a varint gives the length of a string or an array.
 * Names travel in it as counted bytes, so nothing in them needs an escape. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* `size` is the column's, in bytes. */
void rows_put_number(GString *out, uint64_t value, size_t size);
void rows_put_length(GString *out, uint64_t length);
/* NULL is written as empty, in both. */
void rows_put_text(GString *out, const char *text);
void rows_put_texts(GString *out, const char *const *texts);

/* A reply being read. Past its end every value is 0 or empty, and `failed` is set. */
typedef struct {
    GBytes *bytes;
    const uint8_t *at;
    size_t left;
    bool failed;
    GPtrArray *owned;
} Rows;

/* Takes over `bytes`. */
Rows *rows_new(GBytes *bytes);
void rows_free(Rows *rows);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rows, rows_free)

/* Is there another row? Frees the texts of the last one. */
bool rows_next(Rows *rows);
void rows_rewind(Rows *rows);
bool rows_check(const Rows *rows, GError **error);

uint64_t rows_u64(Rows *rows);
/* Within 0 and TIME_MAX_NS. */
int64_t rows_time(Rows *rows);
/* At most the bytes that are left. */
size_t rows_length(Rows *rows);
/* Valid UTF-8; NULL if it is empty. */
const char *rows_text(Rows *rows);
const char *const *rows_texts(Rows *rows);
