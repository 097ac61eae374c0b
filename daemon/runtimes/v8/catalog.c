#include "daemon/runtimes/v8/catalog.h"

#include "bpf/walk/env.h"

#define ATTEMPTS 3

static guint identity_hash(gconstpointer key)
{
    return walk_mix(*(const uint64_t *)key) >> 32;
}

void v8_catalog_init(V8Catalog *catalog, const RuntimeHome *home, const V8Layout *layout, MapLoader *maps,
                     uint64_t heap)
{
    *catalog = (V8Catalog){
        .heap = {.memory = home->memory, .layout = layout, .address = heap},
        .home = home,
        .maps = {maps, home->target},
        .scripts = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)v8_script_free),
        .functions =
            g_hash_table_new_full(identity_hash, g_int64_equal, NULL, (GDestroyNotify)v8_function_free),
        .awaiting = g_ptr_array_new(),
    };
}

void v8_catalog_clear(V8Catalog *catalog)
{
    g_clear_pointer(&catalog->functions, g_hash_table_unref);
    g_clear_pointer(&catalog->scripts, g_hash_table_unref);
    g_clear_pointer(&catalog->awaiting, g_ptr_array_unref);
}

static V8Function *read_function(V8Catalog *catalog, const V8Object *shared, const V8Object *script_object,
                                 uint64_t identity, uint64_t epoch)
{
    void *id = GUINT_TO_POINTER(identity >> 32);
    V8Script *known = g_hash_table_lookup(catalog->scripts, id);
    V8Script *script = known ? known : v8_script_new(&catalog->heap, script_object, catalog->maps);
    V8Function *function =
        script ? v8_function_new(&catalog->heap, shared, script_object, identity, script) : NULL;
    if (!function || !v8_heap_held_still(&catalog->heap, epoch)) {
        v8_function_free(function);
        v8_script_free(known ? NULL : script);
        return NULL;
    }
    if (!known) {
        g_hash_table_insert(catalog->scripts, id, script);
        if (script->pending)
            g_ptr_array_add(catalog->awaiting, script);
    }
    function->read_in = (uint32_t)epoch;
    g_hash_table_insert(catalog->functions, &function->identity, function);
    return function;
}

static V8Function *load(V8Catalog *catalog, uint64_t tagged, uint64_t identity)
{
    V8Function *function = NULL;
    for (unsigned attempt = 0; !function && attempt < ATTEMPTS; attempt++) {
        uint64_t epoch = catalog->heap.epoch, found;
        V8Object shared, script;
        if (!v8_function_identify(&catalog->heap, tagged, &shared, &script, &found) || found != identity)
            break;
        function = read_function(catalog, &shared, &script, found, epoch);
    }
    return function;
}

static V8Function *look_up(V8Catalog *catalog, uint64_t identity, uint64_t shared)
{
    V8Function *function = g_hash_table_lookup(catalog->functions, &identity);
    if (!function && !(function = load(catalog, shared, identity)))
        return NULL;
    function->shared = shared;
    function->idle_sweeps = 0;
    return function;
}

V8Function *v8_catalog_find(V8Catalog *catalog, uint64_t identity, uint64_t shared, uint32_t epoch)
{
    V8Function *function = look_up(catalog, identity, shared);
    if (!function || (function->read_in > epoch && !v8_function_matches_source(function, &catalog->heap)))
        return NULL;
    function->read_in = 0;
    return function;
}

V8Function *v8_catalog_function_at(V8Catalog *catalog, uint64_t shared)
{
    V8Object object, script;
    uint64_t identity;
    return v8_function_identify(&catalog->heap, shared, &object, &script, &identity)
               ? look_up(catalog, identity, shared)
               : NULL;
}

bool v8_catalog_settle(V8Catalog *catalog)
{
    bool changed = false;
    for (guint i = catalog->awaiting->len; i--;) {
        V8Script *script = catalog->awaiting->pdata[i];
        changed |= v8_script_settle(script, &catalog->heap, catalog->maps);
        if (!script->pending)
            g_ptr_array_remove_index_fast(catalog->awaiting, i);
    }
    if (!changed)
        return false;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, catalog->functions);
    for (void *function; g_hash_table_iter_next(&iterator, NULL, &function);)
        v8_sites_clear(&((V8Function *)function)->sites);
    return true;
}

size_t v8_catalog_size(const V8Catalog *catalog)
{
    size_t size = 0;
    void *value;
    GHashTableIter iterator;
    for (g_hash_table_iter_init(&iterator, catalog->functions);
         g_hash_table_iter_next(&iterator, NULL, &value);)
        size += v8_function_size(value);
    for (g_hash_table_iter_init(&iterator, catalog->scripts);
         g_hash_table_iter_next(&iterator, NULL, &value);)
        size += v8_script_size(value);
    return size;
}

static gboolean function_is_idle(void *key G_GNUC_UNUSED, void *value, void *idle_sweeps)
{
    V8Function *function = value;
    if (function->idle_sweeps >= GPOINTER_TO_UINT(idle_sweeps))
        return !function->references;
    function->idle_sweeps++;
    return false;
}

static gboolean script_is_idle(void *key G_GNUC_UNUSED, void *value, void *context G_GNUC_UNUSED)
{
    const V8Script *script = value;
    return !script->references && !script->pending;
}

void v8_catalog_sweep(V8Catalog *catalog, unsigned idle_sweeps)
{
    g_hash_table_foreach_remove(catalog->functions, function_is_idle, GUINT_TO_POINTER(idle_sweeps));
    g_hash_table_foreach_remove(catalog->scripts, script_is_idle, NULL);
}
