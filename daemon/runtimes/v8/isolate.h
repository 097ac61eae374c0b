/* One isolate, which is to say one thread's JavaScript: turns what the walker noted of a frame into frames.
 * An address that has been met in this epoch costs one look at a cache. */
#pragma once

#include "bpf/walk/env.h"
#include "daemon/runtimes/v8/code_index.h"

/* What a sample says of one machine frame. Each part is 0 if it was not noted. */
typedef struct {
    uint64_t shared, identity;
    uint64_t closure, bytecode;
    uint32_t offset;
    bool wasm, tenant;
} V8Clues;

typedef struct {
    uint64_t address; /* of an instruction or a bytecode */
    V8Site site;      /* its key counts down the uses of a rough one */
} V8CacheEntry;

typedef struct {
    V8Catalog catalog;
    V8CodeIndex codes;
    const V8BytecodeSizes *sizes;
    uint32_t tid;
    uint64_t builtins; /* where its first one is */
    V8Moment moment;   /* of the sample in hand */

    /* These hold for `epoch`. */
    uint32_t epoch;
    V8CacheEntry *cache;
    unsigned cache_bits;
    uint32_t cache_fills;
    GHashTable *owners; /* a BytecodeArray, or a return address whose code is gone -> V8Function */

    bool needs_identities; /* the walker took it for granted that we know something that we do not */
    uint32_t epochs;       /* begun since the last tick */
    uint32_t idle_ticks, ticks_since_sweep;
    size_t size, size_limit; /* of its caches, as last measured */
} V8Isolate;

V8Isolate *v8_isolate_new(const RuntimeHome *home, const V8Layout *layout, MapLoader *maps, uint64_t heap);
void v8_isolate_free(V8Isolate *isolate);

/* Call before naming a sample's frames. */
void v8_isolate_enter(V8Isolate *isolate, V8Moment moment);
/* Call about once a second: bounds the caches. */
void v8_isolate_tick(V8Isolate *isolate);

/* The sites below have no frames if the function is not known, and last until the next of the calls above. */

/* An interpreted frame. `live_offset` is a register that may hold a newer offset than the frame; or 0. */
V8Site v8_isolate_interpreted(V8Isolate *isolate, const V8Clues *clues, uint64_t live_offset);
/* A frame of machine code in the heap, or else, as `search` will say, not. */
V8Site v8_isolate_compiled(V8Isolate *isolate, const struct walk_frame *frame, const V8Clues *clues,
                           V8CodeSearch *search);
/* A function that a builtin is entering or leaving, at no line in particular. */
V8Site v8_isolate_somewhere(V8Isolate *isolate, const V8Clues *clues, V8Tier tier);

/* The site for an instruction or a bytecode, if it is in the cache; else NULL. */
static inline V8CacheEntry *v8_isolate_slot(V8Isolate *isolate, uint64_t address)
{
    return &isolate->cache[walk_mix(address) >> (64 - isolate->cache_bits)];
}

static inline const V8Site *v8_isolate_cached(V8Isolate *isolate, uint64_t address)
{
    V8CacheEntry *entry = v8_isolate_slot(isolate, address);
    if (entry->address != address || isolate->moment.ending || isolate->moment.late)
        return NULL;
    return entry->site.rough && !entry->site.key-- ? NULL : &entry->site;
}
