#include "daemon/runtimes/hotspot/shelf.h"

/* What the allocator and the hash table spend on an item. */
#define OVERHEAD 40

void shelf_init(Shelf *shelf, size_t budget, GDestroyNotify free_item)
{
    *shelf = (Shelf){
        .recent = g_hash_table_new_full(g_int64_hash, g_int64_equal, free_item, NULL),
        .older = g_hash_table_new_full(g_int64_hash, g_int64_equal, free_item, NULL),
        .budget = budget,
    };
}

void shelf_clear(Shelf *shelf)
{
    g_clear_pointer(&shelf->recent, g_hash_table_unref);
    g_clear_pointer(&shelf->older, g_hash_table_unref);
}

void *shelf_find(Shelf *shelf, uint64_t key)
{
    void *item = g_hash_table_lookup(shelf->recent, &key);
    if (!item && g_hash_table_steal_extended(shelf->older, &key, &item, NULL))
        shelf_add(shelf, item);
    return item;
}

void shelf_add(Shelf *shelf, ShelfItem *item)
{
    if (shelf->recent_size > shelf->budget / 2) {
        GHashTable *emptied = shelf->older;
        g_hash_table_remove_all(emptied);
        shelf->older = shelf->recent;
        shelf->recent = emptied;
        shelf->recent_size = 0;
        g_hash_table_remove(shelf->older, item);
    }
    shelf->recent_size += item->size + OVERHEAD;
    g_hash_table_add(shelf->recent, item);
}
