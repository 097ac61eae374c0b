#pragma once

#include <glib.h>
#include <stdbool.h>

bool gzip_recognise(const void *data, size_t size);
GBytes *gzip_compress(const void *data, size_t size);
/* Fails once more than `limit` bytes have come out. */
GBytes *gzip_expand(const void *data, size_t size, size_t limit, GError **error);
