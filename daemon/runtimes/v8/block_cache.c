#include "daemon/runtimes/v8/block_cache.h"

#include "daemon/model/clock.h"

#include <glib.h>
#include <string.h>

void v8_block_cache_empty(V8BlockCache *cache)
{
    if (cache->filled_ns)
        memset(cache->addresses, 0, sizeof cache->addresses);
    cache->filled_ns = 0;
}

static const uint8_t *block_at(V8BlockCache *cache, uint64_t address)
{
    size_t slot = address / V8_BLOCK_SIZE % V8_BLOCKS;
    if (cache->addresses[slot] != address) {
        if (!cache->filled_ns)
            cache->filled_ns = clock_now_ns(CLOCK_MONOTONIC);
        bool read = memory_read(cache->source, address, cache->blocks[slot], V8_BLOCK_SIZE);
        cache->addresses[slot] = read ? address : 0;
    }
    return cache->addresses[slot] ? cache->blocks[slot] : NULL;
}

static size_t read_cached(const Memory *memory, uint64_t address, void *out, size_t size)
{
    V8BlockCache *cache = (V8BlockCache *)memory;
    if (size > V8_BLOCK_SIZE / 2)
        return cache->source->read(cache->source, address, out, size);
    size_t done = 0;
    while (done < size) {
        size_t offset = (address + done) % V8_BLOCK_SIZE, count = MIN(size - done, V8_BLOCK_SIZE - offset);
        const uint8_t *block = block_at(cache, address + done - offset);
        if (!block)
            break;
        memcpy((uint8_t *)out + done, block + offset, count);
        done += count;
    }
    return done;
}

void v8_block_cache_begin(V8BlockCache *cache, const Memory *source, uint64_t tag, uint64_t time_ns)
{
    if (source != cache->source || tag != cache->tag || time_ns > cache->filled_ns)
        v8_block_cache_empty(cache);
    cache->memory.read = read_cached;
    cache->source = source;
    cache->tag = tag;
}
