/* Objects in the heap of a running isolate. Nothing read here is trusted, and any of it may move while it
 * is being read. Objects are tagged pointers; 0 is no object, and reading from it gives 0 again. */
#pragma once

#include "daemon/process/cursor.h"
#include "daemon/runtimes/v8/block_cache.h"
#include "daemon/runtimes/v8/budget.h"
#include "daemon/runtimes/v8/layout.h"

#define V8_MAP_SLOTS 64
#define V8_PAGE_SLOTS 64
#define V8_HEAD_SIZE 128
#define V8_NO_TYPE (-1)
#define V8_NO_EPOCH UINT64_MAX

typedef struct {
    const Memory *memory;
    V8Budget *budget;
    V8BlockCache *blocks; /* if set, `memory` is its own */
    const V8Layout *layout;
    uint64_t address;              /* of V8's own Heap */
    uint64_t epoch;                /* as last read */
    uint64_t pages[V8_PAGE_SLOTS]; /* some that have been found to be its own */
    uint64_t stream_map;           /* the map of what holds instructions, once some have been found */
    struct {
        uint64_t map;
        int32_t type;
    } maps[V8_MAP_SLOTS]; /* those of V8's internal objects never change */
} V8Heap;

/* The start of an object, taken in one read. Fields past the end of what could be read are 0. */
typedef struct {
    uint64_t tagged;
    int32_t type;
    uint8_t bytes[V8_HEAD_SIZE];
} V8Object;

/* Returns the object's instance type, or V8_NO_TYPE. Follows an object that has just been moved. */
int v8_object_read(V8Heap *heap, uint64_t tagged, V8Object *object);
uint64_t v8_object_word(const V8Object *object, uint64_t offset);
uint32_t v8_object_u32(const V8Object *object, uint64_t offset);

static inline int32_t v8_smi(uint64_t word)
{
    return (int32_t)(word >> V8_SMI_SHIFT);
}

/* The instance type of objects with this map, or V8_NO_TYPE. */
int v8_heap_map_type(V8Heap *heap, uint64_t map);
uint64_t v8_heap_field(V8Heap *heap, uint64_t tagged, uint64_t offset);
/* An element of a fixed array, weak or not, as a strong pointer; 0 if out of range. */
uint64_t v8_heap_element(V8Heap *heap, const V8Object *array, int64_t index);
/* The content of an array whose length counts bytes from `offset`; NULL if it is empty or unreadable. */
GBytes *v8_heap_bytes(V8Heap *heap, uint64_t array, uint32_t offset);

/* Has objects read through `blocks`, as they were at `time_ns` or later, until v8_heap_stop_caching. */
void v8_heap_start_caching(V8Heap *heap, V8BlockCache *blocks, uint64_t time_ns);
void v8_heap_stop_caching(V8Heap *heap);
/* The next reads will show the objects as they are now. */
void v8_heap_look_again(V8Heap *heap);

/* The epoch now, with V8_EPOCH_ENDING; V8_NO_EPOCH if the process has gone. */
uint64_t v8_heap_epoch(V8Heap *heap);
/* Has no full collection begun or ended since `heap->epoch` was `epoch`? If one has, it may have put anything
 * behind the pointers that were followed in the meantime. */
bool v8_heap_held_still(V8Heap *heap, uint64_t epoch);
/* Does the Heap look as the layout says? False too if it cannot be read. */
bool v8_heap_check(V8Heap *heap);
/* Does, or did, one of this heap's pages of code start at `page`? Nothing else gets their addresses. */
bool v8_heap_owns_page(V8Heap *heap, uint64_t page);

/* `bytes` may be NULL. */
Cursor v8_cursor_over(GBytes *bytes);
size_t v8_bytes_size(GBytes *bytes);
