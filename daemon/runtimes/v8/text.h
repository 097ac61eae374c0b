/* V8's strings: sequential, cons, sliced, thin and external, of one or two bytes a character. */
#pragma once

#include "daemon/runtimes/v8/heap.h"

/* Takes a run of UTF-16 units (`wide`) or of Latin-1 bytes. */
typedef void (*V8TextVisitor)(void *context, const void *units, size_t count, bool wide);

/* Visits the characters of `string` in [from, to), or up to its end. False if it is no readable string. */
bool v8_text_visit(V8Heap *heap, uint64_t string, uint32_t from, uint32_t to, V8TextVisitor visit,
                   void *context);

/* Those characters as UTF-8, with U+FFFD for NUL and half a surrogate pair; NULL as above. */
char *v8_text_read(V8Heap *heap, uint64_t string, uint32_t from, uint32_t to);

/* The same for a field that may hold no string, which gives ""; NULL if it holds one that cannot be read. */
char *v8_text_read_optional(V8Heap *heap, uint64_t field, uint32_t limit);

static inline uint16_t v8_text_unit(const void *units, size_t index, bool wide)
{
    return wide ? ((const uint16_t *)units)[index] : ((const uint8_t *)units)[index];
}
