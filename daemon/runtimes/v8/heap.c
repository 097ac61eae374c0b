#include "daemon/runtimes/v8/heap.h"

#define WEAK_TAG 2
#define LAST_HEAP_STATE 4
/* Far above the tables of the largest functions that V8 compiles to machine code. */
#define MAX_ARRAY_BYTES (4 << 20)

int v8_heap_map_type(V8Heap *heap, uint64_t map)
{
    if (!v8_is_object(map))
        return V8_NO_TYPE;
    size_t slot = map / V8_WORD % V8_MAP_SLOTS;
    if (heap->maps[slot].map != map) {
        uint16_t type;
        if (!memory_read(heap->memory, map - V8_TAG + V8_MAP_TYPE, &type, sizeof type))
            return V8_NO_TYPE;
        heap->maps[slot].map = map;
        heap->maps[slot].type = type;
    }
    return heap->maps[slot].type;
}

static int read_head(V8Heap *heap, uint64_t tagged, V8Object *object)
{
    *object = (V8Object){.tagged = tagged, .type = V8_NO_TYPE};
    if (v8_is_object(tagged) &&
        heap->memory->read(heap->memory, tagged - V8_TAG, object->bytes, sizeof object->bytes) >= V8_WORD)
        object->type = v8_heap_map_type(heap, v8_object_word(object, 0));
    return object->type;
}

int v8_object_read(V8Heap *heap, uint64_t tagged, V8Object *object)
{
    /* A collector that moves an object leaves the new address, untagged, in place of its map. */
    if (read_head(heap, tagged, object) == V8_NO_TYPE && v8_object_word(object, 0))
        read_head(heap, v8_object_word(object, 0) + V8_TAG, object);
    return object->type;
}

static uint64_t object_number(const V8Object *object, uint64_t offset, size_t size)
{
    Cursor cursor = cursor_over(object->bytes, sizeof object->bytes);
    cursor_seek(&cursor, offset);
    return cursor_uint(&cursor, size);
}

uint64_t v8_object_word(const V8Object *object, uint64_t offset)
{
    return object_number(object, offset, sizeof(uint64_t));
}

uint32_t v8_object_u32(const V8Object *object, uint64_t offset)
{
    return object_number(object, offset, sizeof(uint32_t));
}

uint64_t v8_heap_field(V8Heap *heap, uint64_t tagged, uint64_t offset)
{
    return v8_is_object(tagged) ? memory_word(heap->memory, tagged - V8_TAG + offset) : 0;
}

uint64_t v8_heap_element(V8Heap *heap, const V8Object *array, int64_t index)
{
    if (index < 0 || index >= v8_smi(v8_object_word(array, V8_ARRAY_LENGTH)))
        return 0;
    uint64_t offset = V8_ARRAY_DATA + index * V8_WORD;
    uint64_t word =
        offset < V8_HEAD_SIZE ? v8_object_word(array, offset) : v8_heap_field(heap, array->tagged, offset);
    return word & ~(uint64_t)WEAK_TAG;
}

GBytes *v8_heap_bytes(V8Heap *heap, uint64_t array, uint32_t offset)
{
    V8Object head;
    if (v8_object_read(heap, array, &head) == V8_NO_TYPE)
        return NULL;
    uint64_t length = v8_object_word(&head, V8_ARRAY_LENGTH);
    int64_t size = v8_smi(length);
    if ((uint32_t)length || size <= 0 || size > MAX_ARRAY_BYTES)
        return NULL;
    if (offset + size <= V8_HEAD_SIZE)
        return g_bytes_new(head.bytes + offset, size);
    g_autofree void *data = g_malloc(size);
    if (!memory_read(heap->memory, head.tagged - V8_TAG + offset, data, size))
        return NULL;
    v8_budget_keep(heap->budget, size);
    return g_bytes_new_take(g_steal_pointer(&data), size);
}

void v8_heap_start_caching(V8Heap *heap, V8BlockCache *blocks, uint64_t time_ns)
{
    v8_block_cache_begin(blocks, heap->memory, heap->address + heap->epoch, time_ns);
    heap->blocks = blocks;
    heap->memory = &blocks->memory;
}

void v8_heap_stop_caching(V8Heap *heap)
{
    heap->memory = heap->blocks->source;
    heap->blocks = NULL;
}

void v8_heap_look_again(V8Heap *heap)
{
    if (heap->blocks)
        v8_block_cache_empty(heap->blocks);
}

typedef struct {
    uint32_t state, full_count, count;
} Counters;

static bool read_counters(V8Heap *heap, Counters *counters)
{
    uint32_t fields[V8_STATE_TO_COUNT_MAX / sizeof(uint32_t) + 2];
    const Memory *live = heap->blocks ? heap->blocks->source : heap->memory;
    if (!memory_read(live, heap->address + heap->layout->heap_state, fields, sizeof fields))
        return false;
    size_t full = (heap->layout->heap_full_count - heap->layout->heap_state) / sizeof(uint32_t);
    *counters = (Counters){.state = fields[0], .full_count = fields[full], .count = fields[full + 1]};
    return true;
}

uint64_t v8_heap_epoch(V8Heap *heap)
{
    Counters counters;
    uint64_t before = heap->epoch;
    heap->epoch =
        read_counters(heap, &counters) ? v8_epoch_of(counters.state, counters.full_count) : V8_NO_EPOCH;
    if (heap->epoch != before)
        v8_heap_look_again(heap);
    return heap->epoch;
}

bool v8_heap_held_still(V8Heap *heap, uint64_t epoch)
{
    return v8_heap_epoch(heap) == epoch && epoch != V8_NO_EPOCH;
}

bool v8_heap_check(V8Heap *heap)
{
    /* The main thread's LocalHeap, a few fields before the counters, points back at the Heap. */
    uint64_t local = memory_word(heap->memory, heap->address + heap->layout->heap_local);
    Counters counters;
    return heap->address && memory_word(heap->memory, local) == heap->address &&
           read_counters(heap, &counters) && counters.state <= LAST_HEAP_STATE &&
           counters.full_count <= counters.count;
}

bool v8_heap_owns_page(V8Heap *heap, uint64_t page)
{
    const V8Layout *layout = heap->layout;
    uint64_t *known = &heap->pages[page / V8_PAGE_SIZE % V8_PAGE_SLOTS];
    if (*known == page)
        return true;
    uint64_t metadata =
        layout->page_metadata ? memory_word(heap->memory, page + layout->page_metadata) : page;
    if (metadata && memory_word(heap->memory, metadata + layout->metadata_heap) == heap->address)
        *known = page;
    return *known == page;
}

Cursor v8_cursor_over(GBytes *bytes)
{
    return cursor_over(bytes ? g_bytes_get_data(bytes, NULL) : NULL, v8_bytes_size(bytes));
}

size_t v8_bytes_size(GBytes *bytes)
{
    return bytes ? g_bytes_get_size(bytes) : 0;
}
