/* JavaScript's strings are UTF-16 that need not be well formed, which GLib's converters refuse. */
#pragma once

#include <glib.h>
#include <stdint.h>

typedef struct {
    GString *text; /* UTF-8 */
    uint16_t lead; /* the first half of a surrogate pair, waiting for the second */
} Utf16Decoder;

/* NUL and half a pair become U+FFFD. */
void utf16_add(Utf16Decoder *decoder, uint16_t unit);
/* Call where the units end. */
void utf16_flush(Utf16Decoder *decoder);
