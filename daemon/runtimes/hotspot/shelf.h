/* A map from 64-bit keys to blocks of memory, which forgets those not asked for lately to keep to a size. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* The first member of each item. */
typedef struct {
    uint64_t key;
    uint32_t size; /* what the item takes up */
} ShelfItem;

typedef struct {
    GHashTable *recent, *older;
    size_t recent_size, budget;
} Shelf;

void shelf_init(Shelf *shelf, size_t budget, GDestroyNotify free_item);
void shelf_clear(Shelf *shelf);

/* An item is valid until the next call of either. */
void *shelf_find(Shelf *shelf, uint64_t key);
/* Takes the item, in place of any that shelf_find has just returned for its key. */
void shelf_add(Shelf *shelf, ShelfItem *item);
