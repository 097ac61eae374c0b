/* Lengths of time and sizes, as people type them in options and files. Failures are usage errors. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* What some editors put at the start of a file. */
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* "50ms", "90s", "1.5h", "1h 30m", "7 days". A bare number other than 0 is refused. */
bool units_parse_duration(const char *text, int64_t *ns, GError **error);
/* "1G", "512 MiB", "1.5GB", "4096". Every multiple is a power of 1024. */
bool units_parse_size(const char *text, int64_t *bytes, GError **error);
