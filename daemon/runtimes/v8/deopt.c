#include "daemon/runtimes/v8/deopt.h"

enum {
    MAX_SAFEPOINTS = 1 << 16,
    MAGLEV_HEADER_SIZE = 16,

    /* Indices into DeoptimizationData. Some count from the table of inlinings. */
    TRANSLATIONS = 0,
    EXIT_START = 1,
    EAGER_COUNT = 2,
    FIRST_ENTRY = 4,
    ENTRY_SIZE = 3,
    ENTRY_TRANSLATION = 1,

    /* Opcodes. The first two begin a function's frame, the next two a JavaScript builtin's. */
    LAST_FUNCTION_FRAME = 1,
    LAST_SCRIPT_FRAME = 3,
    MAX_OPERANDS = 6,
    TRANSLATION_WINDOW = 4096,
};

GArray *v8_safepoints_read(V8Heap *heap, const V8Code *code)
{
    GArray *safepoints = g_array_new(false, false, sizeof(V8Safepoint));
    uint64_t table = code->start + code->size, length_at = table + heap->layout->safepoint_length;
    struct {
        uint32_t length;
        uint32_t has_deopts : 1, registers_size : 3, pc_size : 3, index_size : 3;
    } header;
    if (!memory_read(heap->memory, length_at, &header, sizeof header) || !header.has_deopts ||
        header.length > MAX_SAFEPOINTS)
        return safepoints;

    bool maglev = code->kind == V8_CODE_MAGLEV; /* its entries also count the pushed registers */
    size_t rest = header.registers_size + maglev;
    size_t size = header.length * (2 * header.pc_size + header.index_size + rest);
    g_autofree uint8_t *bytes = g_malloc(size);
    if (!size || !memory_read(heap->memory, maglev ? table + MAGLEV_HEADER_SIZE : length_at + sizeof header,
                              bytes, size))
        return safepoints;
    for (Cursor cursor = cursor_over(bytes, size); cursor_left(&cursor); cursor_take(&cursor, rest)) {
        V8Safepoint safepoint = {.pc = cursor_uint(&cursor, header.pc_size)};
        safepoint.deopt_index = (int32_t)(cursor_uint(&cursor, header.index_size) - 1);
        safepoint.trampoline = (int32_t)(cursor_uint(&cursor, header.pc_size) - 1);
        g_array_append_val(safepoints, safepoint);
    }
    v8_budget_keep(heap->budget, safepoints->len * sizeof(V8Safepoint));
    return safepoints;
}

const V8Safepoint *v8_safepoints_find(const GArray *safepoints, uint32_t pc)
{
    for (size_t i = 0; i < safepoints->len; i++) {
        const V8Safepoint *safepoint = &g_array_index(safepoints, V8Safepoint, i);
        if (safepoint->pc == pc || safepoint->trampoline == (int32_t)pc)
            return safepoint;
    }
    return NULL;
}

bool v8_exits_read(V8Heap *heap, const V8Code *code, V8Exits *exits)
{
    V8Object data;
    if (code->optimization_id < 0 || v8_object_read(heap, code->data, &data) == V8_NO_TYPE)
        return false;
    exits->start = v8_smi(v8_heap_element(heap, &data, heap->layout->deopt_inlinings + EXIT_START));
    exits->eager_count = v8_smi(v8_heap_element(heap, &data, heap->layout->deopt_inlinings + EAGER_COUNT));
    return exits->start && exits->start <= code->size;
}

/* A translation is a list of opcodes with their operands. It may say "the next N are those of my basis",
 * an earlier translation, at the same places; so the two are read in step. */
typedef struct {
    const char *operand_counts;
    unsigned opcode_count; /* the last opcode is the match; bytes above it are short forms of it */
    Cursor own, basis;
    uint64_t matching; /* opcodes still to be taken from the basis */
    uint64_t behind;   /* opcodes by which the basis lags */
    int32_t operands[MAX_OPERANDS];
} Translation;

/* The sign is in the lowest bit. */
static int32_t signed_operand(uint32_t bits)
{
    return bits & 1 ? -(int32_t)(bits >> 1) : (int32_t)(bits >> 1);
}

static unsigned read_operands(Translation *translation, Cursor *from, unsigned opcode)
{
    if (opcode >= translation->opcode_count)
        from->failed = true;
    for (int i = 0; !from->failed && i < translation->operand_counts[opcode] - '0'; i++)
        translation->operands[i] = signed_operand(cursor_uleb(from));
    return opcode;
}

static unsigned next_opcode(Translation *translation)
{
    if (!translation->matching) {
        unsigned opcode = cursor_uint(&translation->own, 1), match = translation->opcode_count - 1;
        if (opcode < match) {
            translation->behind++;
            return read_operands(translation, &translation->own, opcode);
        }
        translation->matching = opcode == match ? cursor_uleb(&translation->own) : opcode - match - 1;
    }
    translation->matching--;
    for (; translation->behind; translation->behind--)
        read_operands(translation, &translation->basis, cursor_uint(&translation->basis, 1));
    return read_operands(translation, &translation->basis, cursor_uint(&translation->basis, 1));
}

static Cursor read_window(V8Heap *heap, const V8Object *array, int64_t index, uint8_t *window)
{
    int64_t size = MIN(v8_smi(v8_object_word(array, V8_ARRAY_LENGTH)) - index, TRANSLATION_WINDOW);
    bool read = index >= 0 && size > 0 &&
                memory_read(heap->memory, array->tagged - V8_TAG + V8_ARRAY_DATA + index, window, size);
    return cursor_over(window, read ? size : 0);
}

size_t v8_deopt_frames(V8Heap *heap, const V8Code *code, int32_t deopt_index,
                       V8DeoptFrame frames[V8_MAX_INLINE_DEPTH])
{
    const V8Layout *layout = heap->layout;
    V8Object data, translations, literals;
    if (!layout->translation_operands || deopt_index < 0 ||
        v8_object_read(heap, code->data, &data) == V8_NO_TYPE)
        return 0;
    int64_t entry = layout->deopt_inlinings + FIRST_ENTRY + (int64_t)deopt_index * ENTRY_SIZE;
    if (entry >= v8_smi(v8_object_word(&data, V8_ARRAY_LENGTH)))
        return 0;
    int64_t index = v8_smi(v8_heap_element(heap, &data, entry + ENTRY_TRANSLATION));
    v8_object_read(heap, v8_heap_element(heap, &data, TRANSLATIONS), &translations);
    v8_object_read(heap, v8_heap_element(heap, &data, layout->deopt_literals), &literals);

    uint8_t own[TRANSLATION_WINDOW], basis[TRANSLATION_WINDOW];
    Translation translation = {.operand_counts = layout->translation_operands,
                               .opcode_count = strlen(layout->translation_operands),
                               .own = read_window(heap, &translations, index, own),
                               .behind = 1};
    /* It begins with the distance to its basis, the number of its frames, and how many are JavaScript's. */
    cursor_take(&translation.own, 1);
    uint32_t distance = cursor_uleb(&translation.own);
    cursor_uleb(&translation.own);
    int32_t wanted = signed_operand(cursor_uleb(&translation.own));
    if (distance)
        translation.basis = read_window(heap, &translations, index - distance, basis);

    size_t count = 0;
    while (wanted > 0) {
        unsigned opcode = next_opcode(&translation);
        if (translation.own.failed || translation.basis.failed || count == V8_MAX_INLINE_DEPTH)
            return 0;
        wanted -= opcode <= LAST_SCRIPT_FRAME;
        if (opcode <= LAST_FUNCTION_FRAME)
            frames[count++] =
                (V8DeoptFrame){.bytecode_offset = translation.operands[0],
                               .shared = v8_heap_element(heap, &literals, translation.operands[1])};
    }
    return count;
}
