#include "daemon/runtimes/v8/code.h"

enum {
    KIND_MASK = 15,
    MAX_CODE_PAGES = 16, /* the largest object that we look for spans this many */
    FIRST_SCAN_WORDS = 256,
    MAX_SCAN_WORDS = 4096,
    MAX_INLININGS = 2048,
    OUTER_FUNCTION = -1,
};

/* An entry of the table of inlinings. */
typedef struct {
    uint64_t position;
    int32_t literal, padding;
} InliningPosition;

static bool classify(const V8Layout *layout, int kind, V8CodeKind *out)
{
    int tier = kind - layout->kind_baseline;
    if (kind < layout->kind_builtin || tier > V8_CODE_TURBOFAN - V8_CODE_SPARKPLUG)
        return false;
    *out = tier >= 0                          ? V8_CODE_SPARKPLUG + tier
           : kind == layout->kind_builtin     ? V8_CODE_INTERPRETER
           : kind == layout->kind_builtin + 1 ? V8_CODE_REGEXP
                                              : V8_CODE_WASM_WRAPPER;
    return true;
}

bool v8_code_read(V8Heap *heap, uint64_t start, V8Code *code)
{
    const V8Layout *layout = heap->layout;
    V8Object object, data;
    uint64_t stream = start - layout->stream_instructions + V8_TAG;
    if (v8_object_read(heap, stream, &object) != layout->type_stream || object.tagged != stream)
        return false;
    if (layout->code_start &&
        (v8_object_read(heap, v8_object_word(&object, V8_STREAM_CODE), &object) != layout->type_code ||
         v8_object_word(&object, layout->code_start) != start))
        return false;

    *code = (V8Code){.start = start,
                     .size = v8_object_u32(&object, layout->code_size),
                     .optimization_id = -1,
                     .object = object.tagged,
                     .data = v8_object_word(&object, layout->code_deopt_data),
                     .table = v8_object_word(&object, layout->code_positions)};
    if (!code->size || code->size > MAX_CODE_PAGES * V8_PAGE_SIZE ||
        !classify(layout, v8_object_u32(&object, layout->code_flags) & KIND_MASK, &code->kind))
        return false;
    if (code->kind >= V8_CODE_MAGLEV && v8_object_read(heap, code->data, &data) != V8_NO_TYPE &&
        v8_heap_element(heap, &data, layout->deopt_shared))
        code->optimization_id = v8_smi(v8_heap_element(heap, &data, layout->deopt_id));
    return true;
}

/* The start of the heap's page that may hold `address`, or 0. A large object's page has one header. */
static uint64_t find_page(V8Heap *heap, uint64_t address)
{
    uint64_t page = address & ~(V8_PAGE_SIZE - 1);
    for (unsigned i = 0; i < MAX_CODE_PAGES && page; i++, page -= V8_PAGE_SIZE)
        if (v8_heap_owns_page(heap, page))
            return page;
    return 0;
}

static bool is_stream_map(V8Heap *heap, uint64_t word)
{
    if (heap->stream_map)
        return word == heap->stream_map;
    return v8_heap_map_type(heap, word) == heap->layout->type_stream;
}

V8CodeSearch v8_code_find(V8Heap *heap, uint64_t address, V8Code *code)
{
    uint64_t page = find_page(heap, address);
    if (!page)
        return V8_CODE_FOREIGN;

    /* The nearest header before a live instruction is its own: dead ones have been written over. */
    uint64_t words[MAX_SCAN_WORDS], end = address & ~(uint64_t)(V8_WORD - 1);
    for (size_t wanted = FIRST_SCAN_WORDS; end > page; wanted = MIN(4 * wanted, MAX_SCAN_WORDS)) {
        size_t count = MIN(wanted, (end - page) / V8_WORD);
        /* Older versions have a guard after the page's header. */
        while (count && !memory_read(heap->memory, end - count * V8_WORD, words, count * V8_WORD))
            count /= 2;
        if (!count)
            break;
        end -= count * V8_WORD;
        for (size_t i = count; i--;)
            if (is_stream_map(heap, words[i]) &&
                v8_code_read(heap, end + i * V8_WORD + heap->layout->stream_instructions, code)) {
                heap->stream_map = words[i];
                return address - code->start < code->size ? V8_CODE_FOUND : V8_CODE_GONE;
            }
    }
    return V8_CODE_GONE;
}

uint64_t v8_code_functions(V8Heap *heap, const V8Code *code, GArray *inlinings)
{
    const V8Layout *layout = heap->layout;
    V8Object data, literals;
    v8_object_read(heap, code->data, &data);
    uint64_t outer = v8_heap_element(heap, &data, layout->deopt_shared);
    if (layout->deopt_shared_wrapped)
        outer = v8_heap_field(heap, outer, V8_WRAPPED);

    g_autoptr(GBytes) table =
        v8_heap_bytes(heap, v8_heap_element(heap, &data, layout->deopt_inlinings), V8_ARRAY_DATA);
    size_t count = v8_bytes_size(table) / sizeof(InliningPosition);
    if (!count || count > MAX_INLININGS)
        return count ? 0 : outer;
    v8_object_read(heap, v8_heap_element(heap, &data, layout->deopt_literals), &literals);
    const InliningPosition *entries = g_bytes_get_data(table, NULL);
    for (size_t i = 0; i < count; i++) {
        int32_t literal = entries[i].literal;
        V8Inlining inlining = {literal == OUTER_FUNCTION ? outer : v8_heap_element(heap, &literals, literal),
                               v8_position_unpack(entries[i].position)};
        g_array_append_val(inlinings, inlining);
    }
    return outer;
}
