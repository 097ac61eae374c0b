/* The bounds-checked reader for foreign bytes. A read past the end gives zeros and sets `failed` for good,
 * so a parser checks once, after a run of reads. Numbers are little-endian. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    const uint8_t *bytes;
    size_t size;
    size_t position;
    bool failed;
} Cursor;

static inline Cursor cursor_over(const void *bytes, size_t size)
{
    return (Cursor){.bytes = bytes, .size = size};
}

static inline size_t cursor_left(const Cursor *cursor)
{
    return cursor->failed ? 0 : cursor->size - cursor->position;
}

static inline void cursor_seek(Cursor *cursor, uint64_t position)
{
    if (position > cursor->size)
        cursor->failed = true;
    else
        cursor->position = position;
}

/* Returns the next `size` bytes, or NULL. */
static inline const uint8_t *cursor_take(Cursor *cursor, uint64_t size)
{
    if (cursor->failed || size > cursor->size - cursor->position) {
        cursor->failed = true;
        return NULL;
    }
    cursor->position += size;
    return cursor->bytes + cursor->position - size;
}

/* A cursor over the next `size` bytes. */
static inline Cursor cursor_slice(Cursor *cursor, uint64_t size)
{
    const uint8_t *bytes = cursor_take(cursor, size);
    return (Cursor){.bytes = bytes, .size = bytes ? size : 0, .failed = !bytes};
}

/* An unsigned number of 1 to 8 bytes. */
static inline uint64_t cursor_uint(Cursor *cursor, size_t size)
{
    uint64_t value = 0;
    const uint8_t *bytes = cursor_take(cursor, size);
    if (bytes)
        memcpy(&value, bytes, size);
    return value;
}

static inline uint64_t cursor_leb128(Cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint64_t byte = cursor_uint(cursor, 1);
        value |= (byte & 0x7f) << shift;
        if (byte & 0x80)
            continue;
        if (is_signed && (byte & 0x40) && shift + 7 < 64)
            value |= ~UINT64_C(0) << (shift + 7);
        return value;
    }
    cursor->failed = true;
    return 0;
}

static inline uint64_t cursor_uleb(Cursor *cursor)
{
    return cursor_leb128(cursor, false);
}

static inline int64_t cursor_sleb(Cursor *cursor)
{
    return (int64_t)cursor_leb128(cursor, true);
}

/* A string that ends inside the buffer, or "". */
static inline const char *cursor_string(Cursor *cursor)
{
    size_t left = cursor_left(cursor);
    size_t length = left ? strnlen((const char *)cursor->bytes + cursor->position, left) : 0;
    const char *text = (const char *)cursor_take(cursor, length + 1);
    return text ? text : "";
}
