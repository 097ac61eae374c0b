/* An array of records in which equal keys share one index. A GHashTable would cost an allocation a record,
 * and a profile holds millions. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define INTERN_ABSENT UINT32_MAX

typedef struct {
    uint32_t hash;
    uint32_t record; /* its index + 1, or 0 */
} InternSlot;

typedef struct {
    char *records;
    uint32_t count;
    uint32_t capacity;
    uint32_t record_size;
    uint32_t key_size; /* the key is a record's first bytes: a multiple of 8, with any padding zeroed */
    uint32_t indexed;
    uint32_t slot_count; /* a power of two, at least twice `indexed` */
    InternSlot *slots;
} InternTable;

void intern_init(InternTable *table, size_t record_size, size_t key_size);
void intern_clear(InternTable *table);
/* The index of the record with this key; a new record is zero after its key. Records move as it grows. */
uint32_t intern(InternTable *table, const void *key);
/* The same, but INTERN_ABSENT if there is none. */
uint32_t intern_find(const InternTable *table, const void *key);

/* Adds a record that the two functions above will not find. */
uint32_t intern_append(InternTable *table, const void *key);

static inline void *intern_at(const InternTable *table, uint32_t index)
{
    return table->records + (size_t)index * table->record_size;
}
