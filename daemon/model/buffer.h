/* Bytes being encoded. Unlike GByteArray it appends inline: a sample takes dozens of appends. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <string.h>

#define VARINT_MAX_BYTES 10

typedef struct {
    uint8_t *data;
    size_t size;
    size_t capacity;
} Buffer;

static inline void buffer_clear(Buffer *buffer)
{
    g_free(buffer->data);
    *buffer = (Buffer){0};
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Buffer, buffer_clear)

/* Makes room for `more` bytes, and returns where they go. */
static inline uint8_t *buffer_reserve(Buffer *buffer, size_t more)
{
    if (G_UNLIKELY(more >= buffer->capacity - buffer->size)) {
        buffer->capacity = 2 * buffer->capacity + more + 1;
        buffer->data = g_realloc(buffer->data, buffer->capacity);
    }
    return buffer->data + buffer->size;
}

static inline void buffer_append(Buffer *buffer, const void *bytes, size_t size)
{
    if (size)
        memcpy(buffer_reserve(buffer, size), bytes, size);
    buffer->size += size;
}

/* With its terminator; NULL is written as "". */
static inline void buffer_string(Buffer *buffer, const char *text)
{
    buffer_append(buffer, text ? text : "", text ? strlen(text) + 1 : 1);
}

static inline void buffer_uleb(Buffer *buffer, uint64_t value)
{
    uint8_t *out = buffer_reserve(buffer, VARINT_MAX_BYTES);
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        out[size++] = value | 0x80;
    out[size++] = value;
    buffer->size += size;
}

/* Codes `value` so that it is small when near `base`, on either side. */
static inline uint64_t delta_encode(uint64_t value, uint64_t base)
{
    uint64_t delta = value - base;
    return (delta << 1) ^ -(delta >> 63);
}

static inline uint64_t delta_decode(uint64_t code, uint64_t base)
{
    return base + ((code >> 1) ^ -(code & 1));
}
