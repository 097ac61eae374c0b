#include "daemon/runtimes/v8/utf16.h"

#include <stdbool.h>

enum {
    HALF_BITS = 10,
    HALF_MASK = (1 << HALF_BITS) - 1,
    FIRST_LEAD = 0xd800,
    FIRST_TRAIL = 0xdc00,
    FIRST_PAIRED = 0x10000,
    FIRST_NON_ASCII = 0x80,
    REPLACEMENT = 0xfffd,
};

void utf16_flush(Utf16Decoder *decoder)
{
    if (decoder->lead)
        g_string_append_unichar(decoder->text, REPLACEMENT);
    decoder->lead = 0;
}

void utf16_add(Utf16Decoder *decoder, uint16_t unit)
{
    bool is_trail = (unit & ~HALF_MASK) == FIRST_TRAIL;
    if (is_trail && decoder->lead) {
        gunichar halves = (decoder->lead & HALF_MASK) << HALF_BITS | (unit & HALF_MASK);
        g_string_append_unichar(decoder->text, FIRST_PAIRED + halves);
        decoder->lead = 0;
        return;
    }
    utf16_flush(decoder);
    if (unit && unit < FIRST_NON_ASCII)
        g_string_append_c(decoder->text, unit);
    else if ((unit & ~HALF_MASK) == FIRST_LEAD)
        decoder->lead = unit;
    else
        g_string_append_unichar(decoder->text, !unit || is_trail ? REPLACEMENT : unit);
}
