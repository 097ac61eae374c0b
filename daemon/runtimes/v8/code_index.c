#include "daemon/runtimes/v8/code_index.h"

/* Apart from the code, so that a search touches a few cache lines. */
typedef struct {
    uint64_t end;
    V8Compiled *compiled;
} Place;

static Place *place_at(const V8CodeIndex *index, guint number)
{
    return &g_array_index(index->places, Place, number);
}

void v8_code_index_init(V8CodeIndex *index)
{
    index->places = g_array_new(false, false, sizeof(Place));
    index->replaced = g_ptr_array_new_with_free_func((GDestroyNotify)v8_compiled_free);
}

void v8_code_index_clear(V8CodeIndex *index)
{
    for (guint i = 0; i < index->places->len; i++)
        v8_compiled_free(place_at(index, i)->compiled);
    g_clear_pointer(&index->places, g_array_unref);
    g_clear_pointer(&index->replaced, g_ptr_array_unref);
}

static guint first_ending_after(const V8CodeIndex *index, uint64_t address)
{
    guint low = 0, high = index->places->len;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (place_at(index, middle)->end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static V8Compiled *holding(const V8CodeIndex *index, uint64_t address)
{
    guint number = first_ending_after(index, address);
    V8Compiled *compiled = number < index->places->len ? place_at(index, number)->compiled : NULL;
    return compiled && compiled->code.start <= address ? compiled : NULL;
}

void v8_code_index_add(V8CodeIndex *index, V8Compiled *compiled)
{
    Place place = {compiled->code.start + compiled->code.size, compiled};
    guint first = first_ending_after(index, compiled->code.start), after = first;
    for (; after < index->places->len && place_at(index, after)->compiled->code.start < place.end; after++)
        g_ptr_array_add(index->replaced, place_at(index, after)->compiled);
    if (after == first)
        g_array_insert_val(index->places, first, place);
    else
        g_array_remove_range(index->places, first + 1, after - first - 1);
    *place_at(index, first) = place;
}

static bool was_read_by(const V8Compiled *compiled, V8Moment moment)
{
    return compiled->first <= (int64_t)moment.epoch + moment.ending;
}

V8Compiled *v8_code_index_known(const V8CodeIndex *index, uint64_t address, V8Moment moment)
{
    V8Compiled *compiled = holding(index, address);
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
    v8_code_index_add(index, compiled);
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
    V8Compiled *compiled = holding(index, address);
    if (compiled && !was_read_by(compiled, moment))
        return NULL;
    if (!compiled || !can_be_of(compiled, function) ||
        (moment.epoch > compiled->last && !v8_compiled_refresh(compiled, &catalog->heap)))
        compiled = load(index, catalog, address, search);
    if (!compiled || !was_read_by(compiled, moment) || !can_be_of(compiled, function))
        return NULL;
    compiled->idle_sweeps = 0;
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

void v8_code_index_forget_frames(V8CodeIndex *index)
{
    for (guint i = 0; i < index->places->len; i++)
        v8_sites_clear(&place_at(index, i)->compiled->sites);
}

void v8_code_index_sweep(V8CodeIndex *index, unsigned idle_sweeps)
{
    guint kept = 0;
    for (guint i = 0; i < index->places->len; i++) {
        Place place = *place_at(index, i);
        if (place.compiled->idle_sweeps++ < idle_sweeps)
            *place_at(index, kept++) = place;
        else
            g_ptr_array_add(index->replaced, place.compiled);
    }
    g_array_set_size(index->places, kept);
    v8_code_index_free_replaced(index);
}

size_t v8_code_index_size(const V8CodeIndex *index)
{
    size_t size = 0;
    for (guint i = 0; i < index->places->len; i++)
        size += v8_compiled_size(place_at(index, i)->compiled);
    for (guint i = 0; i < index->replaced->len; i++)
        size += v8_compiled_size(index->replaced->pdata[i]);
    return size;
}
