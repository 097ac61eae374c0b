#include "daemon/symbols/name_list.h"

#include "daemon/process/cursor.h"

#define NAMES_PER_BLOCK 64

/* Each record is the distance from the record before it (ULEB128), how many bytes its name shares with that
 * one's, and the rest of the name. A block's first record shares nothing. */
typedef struct {
    uint64_t address;
    uint64_t offset;
} Block;

struct NameList {
    GByteArray *records;
    GArray *blocks;
    size_t count;
    ListedName last;
};

NameList *name_list_new(void)
{
    NameList *list = g_new0(NameList, 1);
    list->records = g_byte_array_new();
    list->blocks = g_array_new(false, false, sizeof(Block));
    return list;
}

void name_list_free(NameList *list)
{
    if (!list)
        return;
    g_byte_array_unref(list->records);
    g_array_unref(list->blocks);
    g_free(list);
}

void name_list_append(NameList *list, uint64_t address, const char *name)
{
    if (list->count && address <= list->last.address)
        return;
    if (list->count++ % NAMES_PER_BLOCK == 0) {
        Block block = {address, list->records->len};
        g_array_append_val(list->blocks, block);
        list->last = (ListedName){.address = address};
    }
    uint8_t head[sizeof address * 2], size = 0, shared = 0;
    uint64_t distance = address - list->last.address;
    for (; distance >= 0x80; distance >>= 7)
        head[size++] = distance | 0x80;
    head[size++] = distance;
    while (list->last.name[shared] && list->last.name[shared] == name[shared])
        shared++;
    head[size++] = shared;

    list->last.address = address;
    g_strlcpy(list->last.name, name, sizeof list->last.name);
    const char *rest = list->last.name + shared;
    g_byte_array_append(list->records, head, size);
    g_byte_array_append(list->records, (const uint8_t *)rest, strlen(rest) + 1);
}

bool name_list_find(const NameList *list, uint64_t address, ListedName *found)
{
    const Block *blocks = (const Block *)list->blocks->data;
    size_t low = 0, high = list->blocks->len;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (blocks[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0)
        return false;

    Cursor records =
        cursor_over(list->records->data, low < list->blocks->len ? blocks[low].offset : list->records->len);
    cursor_seek(&records, blocks[low - 1].offset);
    found->address = blocks[low - 1].address;
    while (cursor_left(&records)) {
        uint64_t next = found->address + cursor_uleb(&records);
        if (next > address)
            break;
        found->address = next;
        size_t shared = cursor_uint(&records, 1);
        g_strlcpy(found->name + shared, cursor_string(&records), sizeof found->name - shared);
    }
    return true;
}
