#include "tests/support/fake_v8.h"

enum {
    TYPE_FIXED_ARRAY = 205,
    TYPE_ODDBALL = 131,
    BYTECODES = 16,
    METADATA = 64,
    LOCAL_HEAP = 192,
    HEAP = 256,
    MAPS = 1024,
    OBJECTS = 2048,
    DEOPT_HEADER = 12,
};

static const V8BytecodeSizes one_byte_each = {.size = {[0] = {[4] = 1}}};

static void put(FakeV8 *v8, uint64_t address, const void *bytes, size_t size)
{
    g_assert_cmpuint(address - FAKE_V8_BASE + size, <=, FAKE_V8_BYTES);
    memcpy(v8->bytes + (address - FAKE_V8_BASE), bytes, size);
}

void fake_v8_set(FakeV8 *v8, uint64_t object, size_t offset, uint64_t value, size_t size)
{
    put(v8, (object & ~(uint64_t)V8_TAG) + offset, &value, size);
}

static void set_word(FakeV8 *v8, uint64_t object, size_t offset, uint64_t value)
{
    fake_v8_set(v8, object, offset, value, sizeof value);
}

uint64_t fake_v8_get(FakeV8 *v8, uint64_t object, size_t offset)
{
    return v8_heap_field(&v8->isolate->catalog.heap, object, offset);
}

uint64_t fake_v8_smi(int32_t value)
{
    return (uint64_t)value << V8_SMI_SHIFT;
}

/* What Node 24 exports as v8dbg_* constants. */
static void add_constants(V8Layout *layout)
{
    layout->type_bytecode = 186;
    layout->type_code = 187;
    layout->type_debug_info = 154;
    layout->type_interpreter_data = 188;
    layout->type_scope_info = 280;
    layout->type_script = 167;
    layout->type_shared = 282;
    layout->type_table = 196;
    layout->type_stream = 192;
    layout->type_first_uncompiled = 175;
    layout->type_last_uncompiled = 178;
    layout->closure_shared = 32;
    layout->shared_name = 24;
    layout->shared_script = 40;
    layout->bytecode_data = 64;
    layout->stream_instructions = 32;
    layout->code_start = 40;
    layout->code_flags = 52;
    layout->code_size = 56;
    layout->kind_baseline = 10;
    layout->deopt_literals = 3;
    layout->deopt_id = 6;
    layout->deopt_shared = 7;
    layout->deopt_inlinings = 8;
}

FakeV8 *fake_v8_new_as(const V8Layout *row)
{
    FakeV8 *v8 = g_new0(FakeV8, 1);
    v8->memory = fake_memory(FAKE_V8_BASE, v8->bytes, sizeof v8->bytes);
    v8->layout = *row;
    add_constants(&v8->layout);
    v8->home = (RuntimeHome){.frames = frame_table_new(), .memory = &v8->memory.memory};
    v8->heap = FAKE_V8_BASE + HEAP;
    v8->used = OBJECTS;
    uint64_t metadata = FAKE_V8_BASE + (row->page_metadata ? METADATA : 0);
    set_word(v8, FAKE_V8_BASE, v8->layout.page_metadata, metadata);
    set_word(v8, metadata, v8->layout.metadata_heap, v8->heap);
    set_word(v8, v8->heap, v8->layout.heap_local, FAKE_V8_BASE + LOCAL_HEAP);
    set_word(v8, FAKE_V8_BASE + LOCAL_HEAP, 0, v8->heap);
    v8->isolate = v8_isolate_new(&v8->home, &v8->layout, NULL, v8->heap);
    v8->isolate->sizes = &one_byte_each;
    return v8;
}

FakeV8 *fake_v8_new(void)
{
    return fake_v8_new_as(v8_layout_row(13, 6));
}

void fake_v8_free(FakeV8 *v8)
{
    v8_isolate_free(v8->isolate);
    frame_table_free(v8->home.frames);
    g_free(v8);
}

void fake_v8_set_epoch(FakeV8 *v8, uint32_t epoch)
{
    set_word(v8, v8->heap, v8->layout.heap_full_count, (uint64_t)epoch << 32 | epoch);
}

static uint64_t map_of(FakeV8 *v8, int type)
{
    if (!v8->maps[type]) {
        size_t count = 0;
        for (size_t i = 0; i < G_N_ELEMENTS(v8->maps); i++)
            count += v8->maps[i] != 0;
        v8->maps[type] = FAKE_V8_BASE + MAPS + count * 2 * V8_WORD + V8_TAG;
        fake_v8_set(v8, v8->maps[type], V8_MAP_TYPE, type, sizeof(uint16_t));
    }
    return v8->maps[type];
}

uint64_t fake_v8_object(FakeV8 *v8, int type, size_t size)
{
    uint64_t object = FAKE_V8_BASE + v8->used + V8_TAG;
    size = (size + V8_WORD - 1) / V8_WORD * V8_WORD;
    g_assert_cmpuint(v8->used + size, <=, FAKE_V8_BYTES);
    memset(v8->bytes + v8->used, 0, size);
    v8->used += size;
    set_word(v8, object, 0, map_of(v8, type));
    return object;
}

uint64_t fake_v8_composite(FakeV8 *v8, int type, uint32_t length, uint64_t first, uint64_t second)
{
    uint64_t string = fake_v8_object(v8, type, 32);
    fake_v8_set(v8, string, 12, length, sizeof length);
    set_word(v8, string, 16, first);
    set_word(v8, string, 24, second);
    return string;
}

uint64_t fake_v8_string(FakeV8 *v8, const char *text)
{
    bool wide = !g_str_is_ascii(text);
    long length = strlen(text);
    g_autofree gunichar2 *units = wide ? g_utf8_to_utf16(text, -1, NULL, &length, NULL) : NULL;
    uint64_t string = fake_v8_object(v8, wide ? FAKE_V8_WIDE : FAKE_V8_NARROW, 16 + (length << wide));
    fake_v8_set(v8, string, 12, length, sizeof(uint32_t));
    put(v8, string - V8_TAG + 16, wide ? (const void *)units : text, length << wide);
    return string;
}

static uint64_t array_of(FakeV8 *v8, int type, size_t length, const void *bytes, size_t size)
{
    uint64_t array = fake_v8_object(v8, type, V8_ARRAY_DATA + size);
    set_word(v8, array, V8_ARRAY_LENGTH, fake_v8_smi(length));
    put(v8, array - V8_TAG + V8_ARRAY_DATA, bytes, size);
    return array;
}

uint64_t fake_v8_bytes(FakeV8 *v8, const void *bytes, size_t size)
{
    return array_of(v8, v8->layout.type_table, size, bytes, size);
}

static uint64_t fixed_array(FakeV8 *v8, const uint64_t *words, size_t length)
{
    return array_of(v8, TYPE_FIXED_ARRAY, length, words, length * V8_WORD);
}

static uint64_t pack_position(V8Position position)
{
    return (uint64_t)(position.offset + 1) << 1 | (uint64_t)(position.inlining + 1) << 31;
}

static void append_zigzag(GByteArray *bytes, int64_t value)
{
    uint64_t bits = value < 0 ? -2 * value - 1 : 2 * value;
    do {
        uint8_t byte = (bits & 0x7f) | (bits > 0x7f ? 0x80 : 0);
        g_byte_array_append(bytes, &byte, 1);
    } while (bits >>= 7);
}

uint64_t fake_v8_positions(FakeV8 *v8, const FakeV8Entry *entries, size_t count)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    int64_t code_offset = -1, position = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t step = entries[i].code_offset - code_offset;
        append_zigzag(bytes, i % 2 ? step : -step - 1);
        append_zigzag(bytes, (int64_t)pack_position(entries[i].position) - position);
        code_offset = entries[i].code_offset;
        position = pack_position(entries[i].position);
    }
    return fake_v8_bytes(v8, bytes->data, bytes->len);
}

uint64_t fake_v8_script(FakeV8 *v8, const char *name, const char *source)
{
    uint64_t script = fake_v8_object(v8, v8->layout.type_script, 144);
    set_word(v8, script, V8_SCRIPT_SOURCE, fake_v8_string(v8, source));
    set_word(v8, script, V8_SCRIPT_NAME,
             name ? fake_v8_string(v8, name) : fake_v8_object(v8, TYPE_ODDBALL, 16));
    set_word(v8, script, V8_SCRIPT_ID, fake_v8_smi(++v8->scripts));
    return script;
}

/* Before it had a place of its own, it followed the function's name and that name's slot. */
static int32_t position_in_scope(const V8Layout *layout)
{
    return layout->scope_position ?: layout->scope_variables + 2 * V8_WORD;
}

uint64_t fake_v8_function(FakeV8 *v8, uint64_t script, const char *name, int32_t start)
{
    const V8Layout *layout = &v8->layout;
    uint64_t scope = fake_v8_object(v8, layout->type_scope_info, 64);
    set_word(v8, scope, layout->scope_flags, 1 << 12);
    set_word(v8, scope, position_in_scope(layout), fake_v8_smi(start));
    set_word(v8, scope, layout->scope_variables, fake_v8_string(v8, name));

    uint64_t bytecode = fake_v8_object(v8, layout->type_bytecode, layout->bytecode_data + BYTECODES);
    set_word(v8, bytecode, V8_ARRAY_LENGTH, fake_v8_smi(BYTECODES));
    memset(v8->bytes + v8->used - BYTECODES, 4, BYTECODES);

    uint64_t shared = fake_v8_object(v8, layout->type_shared, 72);
    set_word(v8, shared, V8_SHARED_DATA, bytecode);
    set_word(v8, shared, layout->shared_name, scope);
    set_word(v8, shared, layout->shared_script, script);
    fake_v8_set(v8, shared, layout->shared_script + V8_SHARED_SCRIPT_TO_ID, ++v8->literals, sizeof(int32_t));
    return shared;
}

V8Clues fake_v8_clues(FakeV8 *v8, uint64_t function, uint32_t offset)
{
    uint64_t script = fake_v8_get(v8, function, v8->layout.shared_script);
    uint32_t literal = fake_v8_get(v8, function, v8->layout.shared_script + V8_SHARED_SCRIPT_TO_ID);
    return (V8Clues){.shared = function,
                     .identity = fake_v8_get(v8, script, V8_SCRIPT_ID) | literal,
                     .bytecode = fake_v8_get(v8, function, V8_SHARED_DATA),
                     .offset = v8->layout.bytecode_data - V8_TAG + offset};
}

static uint64_t add_code(FakeV8 *v8, V8CodeKind kind, uint64_t data, uint64_t table)
{
    const V8Layout *layout = &v8->layout;
    uint64_t stream =
        fake_v8_object(v8, layout->type_stream, layout->stream_instructions + FAKE_V8_CODE_SIZE + 32);
    uint64_t code = fake_v8_object(v8, layout->type_code, 96),
             start = stream - V8_TAG + layout->stream_instructions;
    set_word(v8, stream, V8_STREAM_CODE, code);
    set_word(v8, code, layout->code_deopt_data, data);
    set_word(v8, code, layout->code_positions, table);
    set_word(v8, code, layout->code_start, start);
    fake_v8_set(v8, code, layout->code_flags, layout->kind_baseline + kind - V8_CODE_SPARKPLUG,
                sizeof(uint32_t));
    fake_v8_set(v8, code, layout->code_size, FAKE_V8_CODE_SIZE, sizeof(uint32_t));
    return start;
}

uint64_t fake_v8_sparkplug(FakeV8 *v8, uint64_t function)
{
    uint8_t lengths[FAKE_V8_CODE_SIZE / 16];
    memset(lengths, 16, sizeof lengths);
    return add_code(v8, V8_CODE_SPARKPLUG, fake_v8_get(v8, function, V8_SHARED_DATA),
                    fake_v8_bytes(v8, lengths, sizeof lengths));
}

static int32_t start_of(FakeV8 *v8, uint64_t function)
{
    return v8_smi(
        fake_v8_get(v8, fake_v8_get(v8, function, v8->layout.shared_name), position_in_scope(&v8->layout)));
}

static void fill_deopt_header(FakeV8 *v8, uint64_t *data, uint64_t function, uint64_t inlined, int32_t call)
{
    const V8Layout *layout = &v8->layout;
    uint64_t weak_literals[] = {inlined | 2, function | 2};
    uint64_t inlining[] = {pack_position((V8Position){call, V8_NOT_INLINED}), 0};
    data[layout->deopt_literals] = fixed_array(v8, weak_literals, G_N_ELEMENTS(weak_literals));
    data[layout->deopt_id] = fake_v8_smi(v8->optimizations++);
    data[layout->deopt_shared] = fake_v8_object(v8, TYPE_FIXED_ARRAY, 16);
    set_word(v8, data[layout->deopt_shared], V8_WRAPPED, function);
    if (!layout->deopt_shared_wrapped)
        data[layout->deopt_shared] = function;
    data[layout->deopt_inlinings] = fake_v8_bytes(v8, inlining, sizeof inlining);
}

uint64_t fake_v8_turbofan(FakeV8 *v8, uint64_t function, uint64_t inlined, int32_t call)
{
    uint64_t data[DEOPT_HEADER] = {0};
    fill_deopt_header(v8, data, function, inlined, call);
    V8Position outer = {start_of(v8, function), V8_NOT_INLINED};
    FakeV8Entry entries[] = {{0, outer}, {64, {start_of(v8, inlined), 0}}, {128, outer}};
    return add_code(v8, V8_CODE_TURBOFAN, fixed_array(v8, data, G_N_ELEMENTS(data)),
                    fake_v8_positions(v8, entries, G_N_ELEMENTS(entries)));
}

uint64_t fake_v8_maglev(FakeV8 *v8, uint64_t function, uint64_t inlined)
{
    enum {
        FRAME = 1,
        BEGIN = 14,
        SLOT = 40,
        MATCH_TWO = 47,
        SECOND = 16,
        EXITS = FAKE_V8_CODE_SIZE - 8
    };
    /* Signed operands are doubled. The second translation takes its outer frame and a slot from the first. */
    /* clang-format off */
    static const uint8_t translations[] = {
        BEGIN, 0, 4, 4,  FRAME, 6, 2, 0, 1,  SLOT, 2,  FRAME, 2, 0, 0, 1,
        BEGIN, SECOND, 4, 4,  MATCH_TWO,  FRAME, 10, 0, 0, 1};
    static const uint8_t instructions[33] = {
        0x90, 0x90, 0x90, 0x90, 0x90, 0x90, 0x90, 0x90, 0x0f, 0x80, EXITS - 14, 0, 0, 0, /* jo exit */
        0x90, 0x90, 0x90, 0x90, 0x90, 0x90, 0x90, 0x90, 0x90, 0x90, 0x90, 0x90, 0x90,
        0xe8, 0, 0, 0, 0, 0xc3};                                                         /* call; ret */
    /* One entry, with numbers of one byte: the return address, the point and the trampoline plus one. */
    static const uint8_t safepoints[] = {0, 0, 0, 0,  1, 0, 0, 0,  0x91, 0, 0, 0,  0, 0, 0, 0,  32, 2, EXITS + 5, 0};
    /* clang-format on */
    uint64_t data[DEOPT_HEADER + 6] = {fake_v8_bytes(v8, translations, sizeof translations)};
    fill_deopt_header(v8, data, function, inlined, 0);
    data[v8->layout.deopt_inlinings + 1] = fake_v8_smi(EXITS);
    data[v8->layout.deopt_inlinings + 2] = fake_v8_smi(1);
    data[DEOPT_HEADER + 4] = fake_v8_smi(SECOND);
    uint64_t start = add_code(v8, V8_CODE_MAGLEV, fixed_array(v8, data, G_N_ELEMENTS(data)), 0);
    put(v8, start, instructions, sizeof instructions);
    put(v8, start + FAKE_V8_CODE_SIZE, safepoints, sizeof safepoints);
    return start;
}

char *fake_v8_describe(V8Site site)
{
    GString *text = g_string_new(NULL);
    for (unsigned i = site.count; i--;) {
        const FrameInfo *info = &v8_site_frames(&site)[i]->info;
        g_string_append_printf(text, "%s@%s:%u%s %s%s", info->name, info->file ? info->file : "", info->line,
                               info->flags & FRAME_APPROXIMATE ? "~" : "", info->tier ? info->tier : "?",
                               i ? ";" : "");
    }
    return g_string_free(text, false);
}
