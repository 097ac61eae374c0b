#include "proto/gzip.h"

#include "proto/error.h"

#define ZLIB_CONST
#include <string.h>
#include <zlib.h>

#define GZIP_WINDOW (MAX_WBITS + 16) /* the 16 asks for a gzip header */
#define MEMORY_LEVEL 8
#define BLOCK_SIZE (1u << 16)

bool gzip_recognise(const void *data, size_t size)
{
    return size >= 2 && memcmp(data, "\x1f\x8b", 2) == 0;
}

/* zlib counts in 32 bits, so it is fed and drained by blocks. Returns its last status. */
static int pump(z_stream *stream, bool compress, const Bytef *end, GString *out, size_t limit)
{
    int status = Z_OK;
    while (status == Z_OK && out->len <= limit) {
        size_t done = out->len;
        g_string_set_size(out, done + BLOCK_SIZE);
        stream->next_out = (Bytef *)out->str + done;
        stream->avail_out = BLOCK_SIZE;
        stream->avail_in = MIN((size_t)(end - stream->next_in), BLOCK_SIZE);
        bool last = stream->next_in + stream->avail_in == end;
        status = compress ? deflate(stream, last ? Z_FINISH : Z_NO_FLUSH) : inflate(stream, Z_NO_FLUSH);
        g_string_set_size(out, done + BLOCK_SIZE - stream->avail_out);
        if (!compress && status == Z_STREAM_END && gzip_recognise(stream->next_in, end - stream->next_in))
            status = inflateReset(stream);
    }
    return status;
}

GBytes *gzip_compress(const void *data, size_t size)
{
    z_stream stream = {.next_in = data};
    GString *out = g_string_new(NULL);
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL, Z_DEFAULT_STRATEGY) !=
        Z_OK)
        g_error("out of memory");
    pump(&stream, true, stream.next_in + size, out, G_MAXSIZE);
    deflateEnd(&stream);
    return g_string_free_to_bytes(out);
}

GBytes *gzip_expand(const void *data, size_t size, size_t limit, GError **error)
{
    z_stream stream = {.next_in = data};
    g_autoptr(GString) out = g_string_new(NULL);
    if (inflateInit2(&stream, GZIP_WINDOW) != Z_OK)
        g_error("out of memory");
    int status = pump(&stream, false, stream.next_in + size, out, limit);
    inflateEnd(&stream);
    if (out->len > limit)
        error_set(error, "it expands to more than %zu MiB, which is the limit", limit >> 20);
    else if (status != Z_STREAM_END)
        error_set(error, "its gzip data is %s", status == Z_BUF_ERROR ? "cut short" : "damaged");
    else
        return g_string_free_to_bytes(g_steal_pointer(&out));
    return NULL;
}
