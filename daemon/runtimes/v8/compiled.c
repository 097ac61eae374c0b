#include "daemon/runtimes/v8/compiled.h"

/* Bounds what a huge function, run everywhere, can make us keep. */
#define MAX_SITES 16384
/* In a site's key: it is not for an offset, but for what leads up to a deoptimisation point. */
#define BEFORE_DEOPT_POINT (1U << 31)

static V8Tier tier_of(const V8Compiled *compiled)
{
    return V8_TIER_SPARKPLUG + (compiled->code.kind - V8_CODE_SPARKPLUG);
}

static V8Function *hold(V8Function *function)
{
    if (function)
        function->references++;
    return function;
}

static void release(V8Function *function)
{
    if (function)
        function->references--;
}

bool v8_code_is_anonymous(const V8Code *code)
{
    return code->kind >= V8_CODE_SPARKPLUG && code->optimization_id < 0;
}

static bool read_functions(V8Compiled *compiled, V8Catalog *catalog)
{
    g_autoptr(GArray) inlinings = g_array_new(false, false, sizeof(V8Inlining));
    uint64_t outer = v8_code_functions(&catalog->heap, &compiled->code, inlinings);
    compiled->function = hold(v8_catalog_function_at(catalog, outer));
    compiled->inlined = g_new0(V8Inlined, inlinings->len);
    compiled->inlined_count = inlinings->len;
    const V8Inlining *entries = (const V8Inlining *)inlinings->data;
    for (uint32_t i = 0; i < inlinings->len; i++) {
        uint32_t same = 0;
        while (entries[same].shared != entries[i].shared)
            same++;
        V8Function *function =
            same < i ? compiled->inlined[same].function : v8_catalog_function_at(catalog, entries[i].shared);
        compiled->inlined[i] = (V8Inlined){hold(function), entries[i].call};
    }
    return compiled->function;
}

V8Compiled *v8_compiled_new(V8Catalog *catalog, const V8Code *code)
{
    V8Compiled *compiled = g_new0(V8Compiled, 1);
    compiled->code = *code;
    if (code->optimization_id >= 0 && !read_functions(compiled, catalog)) {
        v8_compiled_free(compiled);
        return NULL;
    }
    if (code->optimization_id >= 0)
        compiled->table = v8_heap_bytes(&catalog->heap, code->table, V8_ARRAY_DATA);
    return compiled;
}

bool v8_compiled_claim(V8Compiled *compiled, V8Function *function)
{
    if (!compiled->function)
        compiled->function = hold(function);
    return function;
}

void v8_compiled_free(V8Compiled *compiled)
{
    if (!compiled)
        return;
    release(compiled->function);
    for (uint32_t i = 0; i < compiled->inlined_count; i++)
        release(compiled->inlined[i].function);
    g_free(compiled->inlined);
    g_bytes_unref(compiled->table);
    g_clear_pointer(&compiled->safepoints, g_array_unref);
    v8_sites_clear(&compiled->sites);
    g_free(compiled);
}

size_t v8_compiled_size(const V8Compiled *compiled)
{
    return 2 * sizeof *compiled + compiled->inlined_count * sizeof(V8Inlined) +
           v8_bytes_size(compiled->table) +
           (compiled->safepoints ? compiled->safepoints->len * sizeof(V8Safepoint) : 0) +
           v8_sites_size(&compiled->sites);
}

bool v8_compiled_refresh(V8Compiled *compiled, V8Heap *heap)
{
    uint64_t epoch = heap->epoch;
    V8Code now;
    if (!v8_code_read(heap, compiled->code.start, &now) || now.size != compiled->code.size ||
        now.kind != compiled->code.kind)
        return false;
    /* Node 18 takes the data from code as it deopts. What was read before holds until the next collection. */
    if (now.optimization_id != compiled->code.optimization_id)
        return now.optimization_id < 0 && compiled->current == epoch && !(epoch & V8_EPOCH_ENDING);
    compiled->code = now;
    compiled->current = epoch;
    return true;
}

size_t v8_compiled_frames(const V8Compiled *compiled, FrameTable *table, V8Position position, Frame **frames,
                          size_t limit)
{
    for (size_t count = 0; count < limit;) {
        if (position.inlining == V8_NOT_INLINED) {
            frames[count++] =
                v8_function_frame(compiled->function, table, tier_of(compiled), position.offset, 0);
            return count;
        }
        if ((uint32_t)position.inlining >= compiled->inlined_count ||
            !compiled->inlined[position.inlining].function)
            break;
        const V8Inlined *inlined = &compiled->inlined[position.inlining];
        frames[count++] =
            v8_function_frame(inlined->function, table, tier_of(compiled), position.offset, FRAME_INLINED);
        position = inlined->call;
    }
    return 0;
}

/* Do the objects that `code` points to hold for the epoch that was last read? */
static bool is_current(V8Compiled *compiled, V8Heap *heap)
{
    return (compiled->current == heap->epoch && !(heap->epoch & V8_EPOCH_ENDING)) ||
           v8_compiled_refresh(compiled, heap);
}

static bool has_exits(V8Compiled *compiled, V8Heap *heap)
{
    if (compiled->safepoints)
        return true;
    if (!is_current(compiled, heap) || !v8_exits_read(heap, &compiled->code, &compiled->exits))
        return false;
    g_autoptr(GArray) safepoints = v8_safepoints_read(heap, &compiled->code);
    if (v8_heap_held_still(heap, compiled->current))
        compiled->safepoints = g_steal_pointer(&safepoints);
    return compiled->safepoints;
}

static V8Function *function_at(V8Compiled *compiled, V8Catalog *catalog, uint64_t shared)
{
    if (compiled->function->shared == shared)
        return compiled->function;
    for (uint32_t i = 0; i < compiled->inlined_count; i++)
        if (compiled->inlined[i].function && compiled->inlined[i].function->shared == shared)
            return compiled->inlined[i].function;
    return v8_catalog_function_at(catalog, shared);
}

static size_t frames_of_deopt_point(V8Compiled *compiled, V8Catalog *catalog, int32_t index, bool exact,
                                    Frame **frames)
{
    V8DeoptFrame found[V8_MAX_INLINE_DEPTH];
    size_t count = is_current(compiled, &catalog->heap)
                       ? v8_deopt_frames(&catalog->heap, &compiled->code, index, found)
                       : 0;
    if (!v8_heap_held_still(&catalog->heap, compiled->current))
        return 0;
    for (size_t i = 0; i < count; i++) {
        V8Function *function = function_at(compiled, catalog, found[i].shared);
        if (!function || (i == 0 && function != compiled->function))
            return 0;
        int32_t offset = v8_function_source_offset(function, &catalog->heap, found[i].bytecode_offset);
        uint8_t flags = (i ? FRAME_INLINED : 0) | (!exact && i == count - 1 ? FRAME_APPROXIMATE : 0);
        frames[count - 1 - i] =
            v8_function_frame(function, catalog->home->frames, tier_of(compiled), offset, flags);
    }
    return count;
}

/* Maglev records no positions for its slow paths, which follow the body, and in some versions none at all.
 * A call still has its own deoptimisation point; any other instruction is given the next one. */
static size_t frames_without_position(V8Compiled *compiled, V8Catalog *catalog, uint32_t offset,
                                      bool is_return, Frame **frames)
{
    V8Heap *heap = &catalog->heap;
    if (!has_exits(compiled, heap))
        return 0;
    const V8Safepoint *own = is_return ? v8_safepoints_find(compiled->safepoints, offset) : NULL;
    if (own && own->deopt_index != V8_NO_DEOPT)
        return frames_of_deopt_point(compiled, catalog, own->deopt_index, true, frames);

    int32_t index = v8_deopt_point_after(heap, &compiled->code, compiled->exits, compiled->safepoints,
                                         offset - (is_return && offset > compiled->exits.start));
    V8Site site;
    if (index == V8_NO_DEOPT)
        return 0;
    if (v8_sites_find(&compiled->sites, BEFORE_DEOPT_POINT | index, &site)) {
        memcpy(frames, v8_site_frames(&site), site.count * sizeof *frames);
        return site.count;
    }
    size_t count = frames_of_deopt_point(compiled, catalog, index, false, frames);
    if (count)
        v8_sites_add(&compiled->sites, BEFORE_DEOPT_POINT | index, frames, count);
    return count;
}

/* When code is thrown away, return addresses into it are changed to its exits, which have no positions. */
static V8Position position_past_table(V8Compiled *compiled, V8Heap *heap, uint32_t offset, V8Position last)
{
    if (!has_exits(compiled, heap) || offset < compiled->exits.start)
        return last;
    const V8Safepoint *safepoint = v8_safepoints_find(compiled->safepoints, offset);
    return safepoint ? v8_position_at(heap->layout, v8_cursor_over(compiled->table), safepoint->pc - 1, NULL)
                     : (V8Position){V8_NO_OFFSET, V8_NOT_INLINED};
}

static size_t optimized_frames(V8Compiled *compiled, V8Catalog *catalog, uint32_t offset, bool is_return,
                               Frame **frames)
{
    bool is_last;
    V8Position position =
        v8_position_at(catalog->heap.layout, v8_cursor_over(compiled->table), offset - is_return, &is_last);
    if (is_last && compiled->code.kind == V8_CODE_MAGLEV) {
        size_t count = frames_without_position(compiled, catalog, offset, is_return, frames);
        if (count || !compiled->table)
            return count;
    } else if (is_last && is_return) {
        position = position_past_table(compiled, &catalog->heap, offset, position);
    }
    return v8_compiled_frames(compiled, catalog->home->frames, position, frames, V8_MAX_INLINE_DEPTH);
}

static GBytes *read_steps(const V8Compiled *compiled, V8Heap *heap, const V8BytecodeSizes *sizes)
{
    V8Object array;
    if (v8_object_read(heap, compiled->code.data, &array) == heap->layout->type_interpreter_data)
        array.tagged = v8_object_word(&array, V8_WRAPPED);
    g_autoptr(GBytes) table = v8_heap_bytes(heap, compiled->code.table, V8_ARRAY_DATA);
    g_autoptr(GBytes) bytecode = v8_heap_bytes(heap, array.tagged, heap->layout->bytecode_data);
    if (!table || !bytecode || !v8_heap_held_still(heap, compiled->current))
        return NULL;
    return v8_baseline_steps(v8_cursor_over(table), v8_cursor_over(bytecode), sizes);
}

static size_t sparkplug_frames(V8Compiled *compiled, V8Catalog *catalog, const V8BytecodeSizes *sizes,
                               uint32_t address, Frame **frames)
{
    V8Heap *heap = &catalog->heap;
    if (!v8_function_has_positions(compiled->function, heap))
        return 0;
    if (!compiled->table && is_current(compiled, heap))
        compiled->table = read_steps(compiled, heap, sizes);
    if (!compiled->table)
        return 0;
    int32_t bytecode_offset = v8_baseline_offset(v8_cursor_over(compiled->table), address);
    frames[0] = v8_function_frame(compiled->function, catalog->home->frames, V8_TIER_SPARKPLUG,
                                  v8_function_source_offset(compiled->function, heap, bytecode_offset), 0);
    return 1;
}

static V8Site other_site(V8Compiled *compiled, FrameTable *table)
{
    V8Site site = {.interpreter = compiled->code.kind == V8_CODE_INTERPRETER};
    if (site.interpreter || v8_sites_find(&compiled->sites, 0, &site))
        return site;
    bool regexp = compiled->code.kind == V8_CODE_REGEXP;
    Frame *frame = frame_table_intern(table, &(FrameInfo){.name = regexp ? V8_NAME_REGEXP : "[wasm wrapper]",
                                                          .flags = regexp ? 0 : FRAME_VM});
    return v8_sites_add(&compiled->sites, 0, &frame, 1);
}

size_t v8_compiled_frames_at(V8Compiled *compiled, V8Catalog *catalog, const V8BytecodeSizes *sizes,
                             uint32_t offset, bool is_return, Frame **frames)
{
    return compiled->code.kind == V8_CODE_SPARKPLUG
               ? sparkplug_frames(compiled, catalog, sizes, offset - is_return, frames)
               : optimized_frames(compiled, catalog, offset, is_return, frames);
}

V8Site v8_compiled_site(V8Compiled *compiled, V8Catalog *catalog, const V8BytecodeSizes *sizes,
                        uint32_t offset, bool is_return)
{
    if (compiled->code.kind < V8_CODE_SPARKPLUG)
        return other_site(compiled, catalog->home->frames);
    V8Site site;
    if (v8_sites_find(&compiled->sites, offset - is_return, &site))
        return site;
    Frame *frames[V8_MAX_INLINE_DEPTH];
    size_t count = compiled->sites.count >= MAX_SITES
                       ? 0
                       : v8_compiled_frames_at(compiled, catalog, sizes, offset, is_return, frames);
    return count ? v8_sites_add(&compiled->sites, offset - is_return, frames, count)
                 : v8_function_rough_site(compiled->function, catalog->home->frames, tier_of(compiled));
}
