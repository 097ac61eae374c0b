#include "daemon/runtimes/v8/code_index.h"

static int compare_addresses(gconstpointer left, gconstpointer right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

void v8_code_index_init(V8CodeIndex *index)
{
    index->by_start = g_tree_new(compare_addresses);
    index->replaced = g_ptr_array_new_with_free_func((GDestroyNotify)v8_compiled_free);
}

static gboolean free_code(void *key G_GNUC_UNUSED, void *compiled, void *context G_GNUC_UNUSED)
{
    v8_compiled_free(compiled);
    return false;
}

void v8_code_index_clear(V8CodeIndex *index)
{
    g_tree_foreach(index->by_start, free_code, NULL);
    g_clear_pointer(&index->by_start, g_tree_unref);
    g_clear_pointer(&index->replaced, g_ptr_array_unref);
}

static int place_range(gconstpointer key, gconstpointer context)
{
    const V8Code *code = key; /* its start is its first member */
    const Extent *range = context;
    return range->address + range->size <= code->start ? -1 : range->address >= code->start + code->size;
}

static V8Compiled *overlapping(const V8CodeIndex *index, Extent range)
{
    return g_tree_search(index->by_start, place_range, &range);
}

static void retire(V8CodeIndex *index, V8Compiled *compiled)
{
    g_tree_remove(index->by_start, &compiled->code.start);
    g_ptr_array_add(index->replaced, compiled);
}

static bool was_read_by(const V8Compiled *compiled, V8Moment moment)
{
    return compiled->first <= (int64_t)moment.epoch + moment.ending;
}

V8Compiled *v8_code_index_known(const V8CodeIndex *index, uint64_t address, V8Moment moment)
{
    V8Compiled *compiled = overlapping(index, (Extent){address, 1});
    return compiled && was_read_by(compiled, moment) && moment.epoch <= MAX(compiled->last, compiled->first)
               ? compiled
               : NULL;
}

static V8Compiled *load(V8CodeIndex *index, V8Catalog *catalog, uint64_t address, V8CodeSearch *search)
{
    V8Code code;
    uint64_t epoch = v8_heap_epoch(&catalog->heap);
    *search = epoch == V8_NO_EPOCH ? V8_CODE_GONE : v8_code_find(&catalog->heap, address, &code);
    V8Compiled *compiled = *search == V8_CODE_FOUND ? v8_compiled_new(catalog, &code) : NULL;
    if (!compiled || !v8_heap_held_still(&catalog->heap, epoch)) {
        v8_compiled_free(compiled);
        return NULL;
    }
    compiled->current = epoch;
    compiled->first = (uint32_t)epoch;
    compiled->last = compiled->first - 1;
    for (V8Compiled *old; (old = overlapping(index, (Extent){code.start, code.size}));)
        retire(index, old);
    g_tree_insert(index->by_start, &compiled->code.start, compiled);
    return compiled;
}

static bool can_be_of(const V8Compiled *compiled, const V8Function *function)
{
    return !function || !compiled->function || function == compiled->function;
}

/* Dead code lies intact until its place is needed, so finding it there proves nothing about the future.
 * Code is vouched for only up to the epoch of a sample that ran it. */
V8Compiled *v8_code_index_at(V8CodeIndex *index, V8Catalog *catalog, uint64_t address, V8Moment moment,
                             V8Function *function, V8CodeSearch *search)
{
    *search = V8_CODE_FOUND;
    V8Compiled *compiled = overlapping(index, (Extent){address, 1});
    if (compiled && !was_read_by(compiled, moment))
        return NULL;
    if (!compiled || !can_be_of(compiled, function) ||
        (moment.epoch > compiled->last && !v8_compiled_refresh(compiled, &catalog->heap)))
        compiled = load(index, catalog, address, search);
    if (!compiled || !was_read_by(compiled, moment) || !can_be_of(compiled, function))
        return NULL;
    compiled->used = true;
    if (moment.epoch <= compiled->last && compiled->function)
        return compiled;

    /* Two functions can compile to code of the same size, with nothing but the frame to tell it apart. */
    if (v8_code_is_anonymous(&compiled->code) && !v8_compiled_claim(compiled, function))
        return NULL;
    if (!moment.late)
        compiled->last = MAX(compiled->last, moment.epoch);
    return compiled;
}

void v8_code_index_free_replaced(V8CodeIndex *index)
{
    g_ptr_array_set_size(index->replaced, 0);
}

static gboolean clear_sites(void *key G_GNUC_UNUSED, void *compiled, void *context G_GNUC_UNUSED)
{
    v8_sites_clear(&((V8Compiled *)compiled)->sites);
    return false;
}

void v8_code_index_forget_frames(V8CodeIndex *index)
{
    g_tree_foreach(index->by_start, clear_sites, NULL);
}

static gboolean collect_idle(void *key G_GNUC_UNUSED, void *value, void *idle)
{
    V8Compiled *compiled = value;
    if (!compiled->used)
        g_ptr_array_add(idle, compiled);
    compiled->used = false;
    return false;
}

void v8_code_index_sweep(V8CodeIndex *index)
{
    g_autoptr(GPtrArray) idle = g_ptr_array_new();
    g_tree_foreach(index->by_start, collect_idle, idle);
    for (guint i = 0; i < idle->len; i++)
        retire(index, idle->pdata[i]);
    v8_code_index_free_replaced(index);
}

static gboolean add_size(void *key G_GNUC_UNUSED, void *compiled, void *size)
{
    *(size_t *)size += v8_compiled_size(compiled);
    return false;
}

size_t v8_code_index_size(const V8CodeIndex *index)
{
    size_t size = 0;
    g_tree_foreach(index->by_start, add_size, &size);
    for (guint i = 0; i < index->replaced->len; i++)
        size += v8_compiled_size(index->replaced->pdata[i]);
    return size;
}
