/* Blocks of a process's memory, kept for the few samples that are named together. The objects of one
 * function or one piece of code lie side by side, and a read costs more than a block's bytes do. */
#pragma once

#include "daemon/process/memory.h"

#define V8_BLOCK_SIZE 1024
#define V8_BLOCKS 64

/* Starts as zeros. */
typedef struct {
    Memory memory; /* reads `source` through the cache */
    const Memory *source;
    uint64_t tag;
    uint64_t filled_ns; /* CLOCK_MONOTONIC, before the oldest block was read; 0 if there is none */
    uint64_t addresses[V8_BLOCKS];
    uint8_t blocks[V8_BLOCKS][V8_BLOCK_SIZE];
} V8BlockCache;

/* From now on, reads show `source` as it was at `time_ns` or later, and never as it was under another `tag`.
 */
void v8_block_cache_begin(V8BlockCache *cache, const Memory *source, uint64_t tag, uint64_t time_ns);
void v8_block_cache_empty(V8BlockCache *cache);
