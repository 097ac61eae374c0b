#include "daemon/runtimes/cpython/objects.h"

#include "daemon/model/frames.h"
#include "daemon/process/cursor.h"

#define CODE_TYPE_NAME "code"
#define REPLACEMENT_CHARACTER 0xfffd
/* A count of references leaves these bits alone; the link of a free list, which takes its place, does not. */
#define POINTER_BITS UINT64_C(0x0000ffff00000000)
/* Without the GIL an object has two counts, and the shared one has flags in its low bits. */
#define LOCAL_COUNT 12
#define SHARED_COUNT 16
#define SHARED_COUNT_SHIFT 2

typedef struct {
    const PythonLayout *layout;
    const Memory *memory;
} Heap;

static bool heap_read(void *context, __u64 address, void *out, __u32 size)
{
    return memory_read(((const Heap *)context)->memory, address, out, size);
}

/* A freed object keeps most of its fields, while its strings go to other uses. The type is known by its name
 * because a program that embeds Python may hold its own copy of PyCode_Type. */
static bool is_live_code(Heap *heap, uint64_t address)
{
    cpython_word header[CPYTHON_BUFFER_WORDS] = {0};
    char name[sizeof CODE_TYPE_NAME];
    if (!heap_read(heap, address, header, SHARED_COUNT + 2 * WALK_WORD))
        return false;

    bool referenced =
        heap->layout->free_threaded
            ? cpython_field(header, LOCAL_COUNT) || cpython_field(header, SHARED_COUNT) >> SHARED_COUNT_SHIFT
            : (uint32_t)header[0] && !(header[0] & POINTER_BITS);
    uint64_t type = cpython_field(header, heap->layout->object_type);
    return referenced &&
           heap_read(heap, memory_word(heap->memory, type + python_layout_type_name(heap->layout)), name,
                     sizeof name) &&
           memcmp(name, CODE_TYPE_NAME, sizeof name) == 0;
}

/* Fills `fields`, and checks that they make this identity. */
static bool has_identity(Heap *heap, uint64_t address, uint64_t identity, cpython_word *fields)
{
    const struct cpython_layout *layout = &heap->layout->walk;
    if (!heap_read(heap, address + layout->code_start, fields, CPYTHON_CODE_BYTES))
        return false;

    uint64_t found = cpython_identity(layout, address, fields);
    if (identity & CPYTHON_IDENTITY_TEXT) {
        cpython_word buffer[CPYTHON_BUFFER_WORDS] = {0};
        uint64_t name = cpython_field(fields, layout->code_name),
                 file = cpython_field(fields, layout->code_file);
        uint64_t name_hash = cpython_hash_string(layout, name, buffer, heap_read, heap);
        found = cpython_identity_with_text(found, name_hash,
                                           cpython_hash_string(layout, file, buffer, heap_read, heap));
    }
    return found == identity;
}

/* A string has 1, 2 or 4 bytes for each character, after its header or, in a subclass, behind a pointer. */
static char *read_string(Heap *heap, uint64_t address)
{
    const struct cpython_layout *layout = &heap->layout->walk;
    cpython_word header[CPYTHON_BUFFER_WORDS] = {0};
    uint64_t start = address + layout->string_start;
    if (!heap_read(heap, start, header, layout->string_ascii_text))
        return NULL;

    uint64_t state = cpython_field(header, layout->string_state) >> layout->string_kind_bit;
    uint64_t text = start + layout->string_wide_text;
    if (!(state & CPYTHON_STRING_COMPACT))
        text = memory_word(heap->memory, text);
    else if (state & CPYTHON_STRING_ASCII)
        text = start + layout->string_ascii_text;

    uint8_t bytes[FRAME_MAX_TEXT * sizeof(gunichar)];
    size_t width = state & CPYTHON_STRING_WIDTH, size = MIN(header[0], FRAME_MAX_TEXT) * width;
    if ((width != 1 && width != 2 && width != 4) || (size && !heap_read(heap, text, bytes, size)))
        return NULL;

    GString *string = g_string_sized_new(size);
    for (Cursor cursor = cursor_over(bytes, size); cursor_left(&cursor);) {
        gunichar character = cursor_uint(&cursor, width);
        g_string_append_unichar(string, character && g_unichar_validate(character) ? character
                                                                                   : REPLACEMENT_CHARACTER);
    }
    return g_string_free(string, FALSE);
}

/* After the header of a bytes object come its size, its hash and its contents. */
static GBytes *read_bytes(Heap *heap, uint64_t address, size_t limit)
{
    uint64_t body = address + heap->layout->object_type + WALK_WORD;
    uint64_t size = memory_word(heap->memory, body);
    g_autofree uint8_t *bytes = size <= limit ? g_malloc(size) : NULL;
    if (!bytes || !heap_read(heap, body + 2 * WALK_WORD, bytes, size))
        return g_bytes_new(NULL, 0);
    return g_bytes_new_take(g_steal_pointer(&bytes), size);
}

bool python_code_read(PythonCode *code, const PythonLayout *layout, const Memory *memory, uint64_t address,
                      uint64_t identity, size_t max_line_table)
{
    Heap heap = {layout, memory};
    cpython_word fields[CPYTHON_BUFFER_WORDS] = {0};
    if (!has_identity(&heap, address, identity, fields))
        return false;

    code->name = read_string(&heap, cpython_field(fields, layout->walk.code_name));
    code->file = read_string(&heap, cpython_field(fields, layout->walk.code_file));
    code->first_line = MAX((int32_t)cpython_field(fields, layout->walk.code_first_line), 0);
    code->line_table = read_bytes(&heap, cpython_field(fields, layout->walk.code_lines), max_line_table);
    /* The process ran on meanwhile. If the same object is alive now, it held its strings all along. */
    return code->name && code->file && is_live_code(&heap, address) &&
           has_identity(&heap, address, identity, fields);
}

void python_code_clear(PythonCode *code)
{
    g_clear_pointer(&code->name, g_free);
    g_clear_pointer(&code->file, g_free);
    g_clear_pointer(&code->line_table, g_bytes_unref);
}
