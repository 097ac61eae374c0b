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
    table->slot_count = 2 * FIRST_CAPACITY;
    table->slots = g_new0(InternSlot, table->slot_count);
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

static inline uint32_t hash_key(const InternTable *table, const void *key)
{
    uint64_t hash = 0;
    for (uint32_t offset = 0; offset < table->key_size; offset += sizeof hash) {
        hash = (hash ^ word_at(key, offset)) * GOLDEN_RATIO;
        hash ^= hash >> 32;
    }
    return (hash * GOLDEN_RATIO) >> 32;
}

static inline bool same_key(const InternTable *table, const void *a, const void *b)
{
    for (uint32_t offset = 0; offset < table->key_size; offset += sizeof(uint64_t))
        if (word_at(a, offset) != word_at(b, offset))
            return false;
    return true;
}

/* The slot that holds the key, or the empty one where it belongs. */
static inline InternSlot *find_slot(const InternTable *table, const void *key, uint32_t hash)
{
    for (uint32_t place = hash;; place++) {
        InternSlot *slot = &table->slots[place & (table->slot_count - 1)];
        if (!slot->record || (slot->hash == hash && same_key(table, key, intern_at(table, slot->record - 1))))
            return slot;
    }
}

static void grow_slots(InternTable *table)
{
    uint32_t count = 2 * table->slot_count;
    InternSlot *slots = g_new0(InternSlot, count);
    for (const InternSlot *old = table->slots; old < table->slots + table->slot_count; old++) {
        if (!old->record)
            continue;
        uint32_t place = old->hash & (count - 1);
        while (slots[place].record)
            place = (place + 1) & (count - 1);
        slots[place] = *old;
    }
    g_free(table->slots);
    table->slots = slots;
    table->slot_count = count;
}

uint32_t intern_append(InternTable *table, const void *key)
{
    if (table->count == table->capacity) {
        g_assert(table->capacity < UINT32_MAX / 4);
        table->capacity *= 2;
        table->records = g_realloc_n(table->records, table->capacity, table->record_size);
    }
    char *record = intern_at(table, table->count);
    memcpy(record, key, table->key_size);
    memset(record + table->key_size, 0, table->record_size - table->key_size);
    return table->count++;
}

uint32_t intern(InternTable *table, const void *key)
{
    uint32_t hash = hash_key(table, key);
    InternSlot *slot = find_slot(table, key, hash);
    if (slot->record)
        return slot->record - 1;
    *slot = (InternSlot){hash, intern_append(table, key) + 1};
    if (++table->indexed > table->slot_count / 2)
        grow_slots(table);
    return table->count - 1;
}

uint32_t intern_find(const InternTable *table, const void *key)
{
    return find_slot(table, key, hash_key(table, key))->record - 1;
}
