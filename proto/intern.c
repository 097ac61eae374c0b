#include "proto/intern.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

#define FIRST_CAPACITY 16
#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

void intern_init(InternTable *table, size_t record_size, size_t key_size)
{
    *table = (InternTable){.record_size = record_size, .key_size = key_size, .capacity = FIRST_CAPACITY};
    table->records = g_malloc_n(FIRST_CAPACITY, record_size);
    table->slots = g_new0(uint32_t, 2 * FIRST_CAPACITY);
}

void intern_clear(InternTable *table)
{
    g_free(table->records);
    g_free(table->slots);
    *table = (InternTable){0};
}

static inline uint64_t word_at(const void *key, uint32_t offset)
{
    uint64_t word;
    memcpy(&word, (const char *)key + offset, sizeof word);
    return word;
}

static inline uint32_t first_slot(const InternTable *table, const void *key)
{
    uint64_t hash = 0;
    for (uint32_t offset = 0; offset < table->key_size; offset += sizeof hash) {
        hash = (hash ^ word_at(key, offset)) * GOLDEN_RATIO;
        hash ^= hash >> 32;
    }
    return ((hash * GOLDEN_RATIO) >> 32) & (2 * table->capacity - 1);
}

static inline bool same_key(const InternTable *table, const void *a, const void *b)
{
    for (uint32_t offset = 0; offset < table->key_size; offset += sizeof(uint64_t))
        if (word_at(a, offset) != word_at(b, offset))
            return false;
    return true;
}

/* The slot that holds the key, or the empty one where it belongs. */
static inline uint32_t *find_slot(const InternTable *table, const void *key)
{
    uint32_t slot = first_slot(table, key);
    while (table->slots[slot] && !same_key(table, key, intern_at(table, table->slots[slot] - 1)))
        slot = (slot + 1) & (2 * table->capacity - 1);
    return &table->slots[slot];
}

static void grow(InternTable *table)
{
    g_assert(table->capacity < UINT32_MAX / 4);
    table->capacity *= 2;
    g_free(table->slots);
    table->records = g_realloc_n(table->records, table->capacity, table->record_size);
    table->slots = g_new0(uint32_t, 2 * (size_t)table->capacity);
    for (uint32_t index = 0; index < table->count; index++) {
        uint32_t slot = first_slot(table, intern_at(table, index));
        while (table->slots[slot])
            slot = (slot + 1) & (2 * table->capacity - 1);
        table->slots[slot] = index + 1;
    }
}

uint32_t intern(InternTable *table, const void *key)
{
    uint32_t *slot = find_slot(table, key);
    if (*slot)
        return *slot - 1;
    if (table->count == table->capacity) {
        grow(table);
        slot = find_slot(table, key);
    }
    char *record = intern_at(table, table->count);
    memcpy(record, key, table->key_size);
    memset(record + table->key_size, 0, table->record_size - table->key_size);
    *slot = ++table->count;
    return table->count - 1;
}

uint32_t intern_find(const InternTable *table, const void *key)
{
    return *find_slot(table, key) - 1;
}
