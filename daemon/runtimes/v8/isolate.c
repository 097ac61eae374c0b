#include "daemon/runtimes/v8/isolate.h"

enum {
    FIRST_CACHE_BITS = 8,
    LAST_CACHE_BITS = 14,
    ROUGH_USES = 32,
    MAX_OWNERS = 1 << 16,

    /* A hard sweep comes when the caches have grown by half since the last. Otherwise mild ones come often:
     * freeing much at once would leave the heap full of holes. */
    FIRST_SIZE_LIMIT = 3 << 20,
    MAX_SIZE = 24 << 20,
    TICKS_PER_MEASURE = 4,
    TICKS_PER_SWEEP = 60,
    IDLE_SWEEPS_MILD = 4,
    IDLE_SWEEPS_HARD = 1,
};

V8Isolate *v8_isolate_new(const RuntimeHome *home, const V8Layout *layout, MapLoader *maps, uint64_t heap)
{
    V8Isolate *isolate = g_new0(V8Isolate, 1);
    v8_catalog_init(&isolate->catalog, home, layout, maps, heap);
    v8_code_index_init(&isolate->codes);
    isolate->cache_bits = FIRST_CACHE_BITS;
    isolate->cache = g_new0(V8CacheEntry, 1 << FIRST_CACHE_BITS);
    isolate->owners = g_hash_table_new(NULL, NULL);
    isolate->size_limit = FIRST_SIZE_LIMIT;
    return isolate;
}

void v8_isolate_free(V8Isolate *isolate)
{
    if (!isolate)
        return;
    g_hash_table_unref(isolate->owners);
    g_free(isolate->cache);
    v8_code_index_clear(&isolate->codes);
    v8_catalog_clear(&isolate->catalog);
    g_free(isolate);
}

static void empty_cache(V8Isolate *isolate)
{
    memset(isolate->cache, 0, sizeof(V8CacheEntry) << isolate->cache_bits);
    isolate->cache_fills = 0;
    v8_code_index_free_replaced(&isolate->codes);
}

static void grow_cache(V8Isolate *isolate)
{
    g_autofree V8CacheEntry *old = isolate->cache;
    size_t count = (size_t)1 << isolate->cache_bits++;
    isolate->cache = g_new0(V8CacheEntry, 2 * count);
    for (size_t i = 0; i < count; i++)
        if (old[i].address)
            *v8_isolate_slot(isolate, old[i].address) = old[i];
}

static bool is_settled(const V8Isolate *isolate)
{
    return !isolate->moment.ending && !isolate->moment.late;
}

static V8Site remember(V8Isolate *isolate, uint64_t address, V8Site site)
{
    if (!is_settled(isolate))
        return site;
    V8CacheEntry *entry = v8_isolate_slot(isolate, address);
    isolate->cache_fills += !entry->address;
    *entry = (V8CacheEntry){address, site};
    entry->site.key = ROUGH_USES;
    return site;
}

void v8_isolate_enter(V8Isolate *isolate, V8Moment moment)
{
    isolate->moment = moment;
    isolate->idle_ticks = 0;
    if (is_settled(isolate) && moment.epoch != isolate->epoch) {
        isolate->epoch = moment.epoch;
        isolate->epochs++;
        v8_heap_epoch(&isolate->catalog.heap);
        empty_cache(isolate);
        g_hash_table_remove_all(isolate->owners);
    }
    if (isolate->catalog.awaiting->len && v8_catalog_settle(&isolate->catalog)) {
        v8_code_index_forget_frames(&isolate->codes);
        empty_cache(isolate);
    }
    if (isolate->cache_fills > (1U << isolate->cache_bits) / 4 && isolate->cache_bits < LAST_CACHE_BITS)
        grow_cache(isolate);
}

static size_t measure(V8Isolate *isolate)
{
    isolate->size = v8_catalog_size(&isolate->catalog) + v8_code_index_size(&isolate->codes);
    return isolate->size;
}

static gboolean owner_is_idle(void *key G_GNUC_UNUSED, void *function, void *idle_sweeps)
{
    return ((V8Function *)function)->idle_sweeps >= GPOINTER_TO_UINT(idle_sweeps);
}

static void sweep(V8Isolate *isolate, unsigned idle_sweeps)
{
    /* What is in the cache is used without being marked so; emptying it has that done again. */
    empty_cache(isolate);
    g_hash_table_foreach_remove(isolate->owners, owner_is_idle, GUINT_TO_POINTER(idle_sweeps));
    v8_code_index_sweep(&isolate->codes, idle_sweeps);
    v8_catalog_sweep(&isolate->catalog, idle_sweeps);
}

void v8_isolate_tick(V8Isolate *isolate)
{
    isolate->epochs = 0;
    if (isolate->idle_ticks++ > TICKS_PER_MEASURE || ++isolate->ticks_since_sweep % TICKS_PER_MEASURE)
        return;
    bool has_room = measure(isolate) < isolate->size_limit;
    if (has_room && isolate->ticks_since_sweep < TICKS_PER_SWEEP)
        return;
    sweep(isolate, has_room ? IDLE_SWEEPS_MILD : IDLE_SWEEPS_HARD);
    if (measure(isolate) > MAX_SIZE)
        sweep(isolate, IDLE_SWEEPS_HARD);
    isolate->needs_identities = true;
    isolate->size_limit = CLAMP(measure(isolate) * 3 / 2, FIRST_SIZE_LIMIT, MAX_SIZE);
    isolate->ticks_since_sweep = 0;
}

static V8Function *noted_function(V8Isolate *isolate, const V8Clues *clues)
{
    if (!clues->shared)
        return NULL;
    return v8_catalog_find(&isolate->catalog, clues->identity, clues->shared,
                           isolate->moment.epoch + isolate->moment.ending);
}

/* The closure has had time to move. What is at its address now counts only if it runs the frame's bytecode,
 * or if the caller checks it in another way. */
static V8Function *closure_function(V8Isolate *isolate, uint64_t closure, uint64_t bytecode)
{
    V8Heap *heap = &isolate->catalog.heap;
    V8Object shared, own;
    if (!closure ||
        v8_object_read(heap, v8_heap_field(heap, closure, heap->layout->closure_shared), &shared) !=
            heap->layout->type_shared ||
        (bytecode && (!v8_function_bytecode(heap, &shared, &own) || own.tagged != bytecode)))
        return NULL;
    V8Function *function = v8_catalog_function_at(&isolate->catalog, shared.tagged);
    return (uint32_t)v8_heap_epoch(heap) == isolate->moment.epoch ? function : NULL;
}

static void set_owner(V8Isolate *isolate, uint64_t address, V8Function *function)
{
    if (is_settled(isolate) && g_hash_table_size(isolate->owners) < MAX_OWNERS)
        g_hash_table_insert(isolate->owners, GSIZE_TO_POINTER(address), function);
}

static V8Function *owner_of(V8Isolate *isolate, uint64_t address)
{
    bool holds = !isolate->moment.late && isolate->moment.epoch == isolate->epoch;
    V8Function *function = holds ? g_hash_table_lookup(isolate->owners, GSIZE_TO_POINTER(address)) : NULL;
    if (function)
        function->idle_sweeps = 0;
    return function;
}

static V8Function *interpreted_function(V8Isolate *isolate, const V8Clues *clues)
{
    V8Function *function =
        clues->shared ? noted_function(isolate, clues) : owner_of(isolate, clues->bytecode);
    if (function && !clues->shared)
        return function;
    if (!function && !clues->shared)
        function = closure_function(isolate, clues->closure, clues->bytecode);
    if (function)
        set_owner(isolate, clues->bytecode, function);
    isolate->needs_identities |= !function;
    return function;
}

V8Site v8_isolate_interpreted(V8Isolate *isolate, const V8Clues *clues, uint64_t live_offset)
{
    V8Heap *heap = &isolate->catalog.heap;
    FrameTable *frames = isolate->catalog.home->frames;
    V8Function *function = clues->bytecode ? interpreted_function(isolate, clues) : NULL;
    if (!function)
        return (V8Site){0};
    uint32_t first = heap->layout->bytecode_data - V8_TAG, offset = clues->offset;
    if (!v8_function_has_positions(function, heap))
        return remember(isolate, clues->bytecode + offset,
                        v8_function_rough_site(function, frames, V8_TIER_IGNITION));

    if (live_offset - first < function->bytecode_length)
        offset = live_offset;
    /* A function's stack check has the offset before its first bytecode. */
    uint32_t key = offset - first < function->bytecode_length ? offset - first : function->bytecode_length;
    V8Site site;
    if (!v8_sites_find(&function->sites, key, &site)) {
        int32_t source =
            v8_function_source_offset(function, heap, key < function->bytecode_length ? (int32_t)key : -1);
        Frame *frame = v8_function_frame(function, frames, V8_TIER_IGNITION, source, 0);
        site = v8_sites_add(&function->sites, key, &frame, 1);
    }
    return remember(isolate, clues->bytecode + offset, site);
}

V8Site v8_isolate_compiled(V8Isolate *isolate, const struct walk_frame *frame, const V8Clues *clues,
                           V8CodeSearch *search)
{
    uint64_t address = trace_address(frame);
    V8Catalog *catalog = &isolate->catalog;
    V8Function *function = noted_function(isolate, clues);
    if (isolate->moment.late)
        function = closure_function(isolate, clues->closure, 0);
    V8Compiled *compiled =
        v8_code_index_at(&isolate->codes, catalog, address, isolate->moment, function, search);
    /* Without an epoch, nothing but the function in the frame shows that this is the code that ran. */
    if (compiled && isolate->moment.late && compiled->code.kind >= V8_CODE_SPARKPLUG && !function &&
        clues->closure)
        return (V8Site){0};
    if (compiled)
        return remember(isolate, address,
                        v8_compiled_site(compiled, catalog, isolate->sizes, frame->pc - compiled->code.start,
                                         address != frame->pc));

    /* The code has gone, and with it the lines and whatever was inlined. Its function is still certain. */
    if (isolate->moment.late)
        return (V8Site){0};
    if (function)
        set_owner(isolate, address, function);
    else if (!clues->shared)
        function = owner_of(isolate, address);
    isolate->needs_identities |= !function && *search != V8_CODE_FOREIGN && frame->flags & WALK_FRAME_OWNS_FP;
    return function ? remember(isolate, address,
                               v8_function_rough_site(function, catalog->home->frames, V8_TIER_UNKNOWN))
                    : (V8Site){0};
}

V8Site v8_isolate_somewhere(V8Isolate *isolate, const V8Clues *clues, V8Tier tier)
{
    V8Function *function = noted_function(isolate, clues);
    return function ? v8_function_rough_site(function, isolate->catalog.home->frames, tier) : (V8Site){0};
}
