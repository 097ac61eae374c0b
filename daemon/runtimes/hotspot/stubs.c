#include "daemon/runtimes/hotspot/stubs.h"

#include "proto/error.h"

#include <string.h>

#define MAX_INTERPRETER (2 * 1024 * 1024)
#define MAX_STUBS 4096
#define MAX_NAME 96
#define LAST_CODELET "deoptimization entry points"

/* pop rax; lea r14, [rsp + rcx * 8 - 8] */
static const uint8_t pop_return[] = {0x58, 0x4c, 0x8d, 0x74, 0xcc, 0xf8};
/* push rax; push rbp; mov rbp, rsp; push r13 */
static const uint8_t push_return[] = {0x50, 0x55, 0x48, 0x8b, 0xec, 0x41, 0x55};

/* Stubs that only link calls. The others do work of their own, such as copying an array, and stay visible. */
static const char *const linking_stubs[] = {"call_stub", "call stub", "Cont thaw", "cont_", "Interpreter"};

void stubs_init(Stubs *stubs)
{
    *stubs = (Stubs){.list = g_array_new(false, false, sizeof(Stub))};
}

void stubs_clear(Stubs *stubs)
{
    g_clear_pointer(&stubs->list, g_array_unref);
}

static bool find_entry(const Cursor *codelet, uint32_t offset, struct hotspot_entry *entry)
{
    const uint8_t *pop = memmem(codelet->bytes, codelet->size, pop_return, sizeof pop_return);
    const uint8_t *push = memmem(codelet->bytes, codelet->size, push_return, sizeof push_return);
    if (!pop || !push || push < pop)
        return false;
    *entry = (struct hotspot_entry){offset, pop - codelet->bytes, push - codelet->bytes};
    return true;
}

/* Returns the number of entries that build a frame. */
static unsigned list_codelets(Stubs *stubs, Jvm *jvm, uint64_t start, Cursor *code)
{
    const HotspotLayout *layout = &jvm->layout;
    unsigned entries = 0;
    for (size_t offset = 0; offset < code->size && stubs->list->len < MAX_STUBS;) {
        uint64_t size = jvm_field(code, offset + layout->queue.codelet_size, 4);
        Stub stub = {start + offset, start + offset + size,
                     jvm_field(code, offset + layout->queue.codelet_name, 8)};
        cursor_seek(code, offset);
        Cursor codelet = cursor_slice(code, size);
        if (codelet.failed || size == 0)
            break;
        g_array_append_val(stubs->list, stub);
        struct hotspot_entry entry;
        if (find_entry(&codelet, offset, &entry) && entries++ < HOTSPOT_MAX_ENTRIES)
            jvm->description.entries[entries - 1] = entry;
        offset += size;
    }
    return entries;
}

/* A codelet takes all the room left while it is being written, and is then cut to size. */
static bool is_finished(const Stubs *stubs, const Jvm *jvm)
{
    char name[sizeof LAST_CODELET + 1] = "";
    if (stubs->list->len > 0)
        hotspot_peek_text(jvm->memory, g_array_index(stubs->list, Stub, stubs->list->len - 1).name, name,
                          sizeof name);
    return strcmp(name, LAST_CODELET) == 0;
}

RuntimeState stubs_read_interpreter(Stubs *stubs, Jvm *jvm, GError **error)
{
    uint64_t queue = hotspot_peek_pointer(jvm->memory, jvm->layout.vm.interpreter);
    uint64_t start = hotspot_peek_pointer(jvm->memory, queue + jvm->layout.queue.buffer);
    size_t size = MIN(hotspot_peek(jvm->memory, queue + jvm->layout.queue.end, 4), MAX_INTERPRETER);
    g_autofree uint8_t *bytes = g_malloc(size + 1);
    Cursor code = cursor_over(bytes, jvm->memory->read(jvm->memory, start, bytes, size));
    g_array_set_size(stubs->list, 0);
    stubs->newest = 0;
    unsigned entries = list_codelets(stubs, jvm, start, &code);
    if (!is_finished(stubs, jvm))
        return RUNTIME_STARTING;
    if (entries != HOTSPOT_MAX_ENTRIES) {
        error_set(error, "this JVM's interpreter builds its frames in an unknown way");
        return RUNTIME_UNSUPPORTED;
    }
    jvm->description.interpreter_start = start;
    jvm->description.interpreter_end = start + size;
    return RUNTIME_READY;
}

static int compare_starts(const void *left, const void *right)
{
    const Stub *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

bool stubs_update(Stubs *stubs, const Jvm *jvm)
{
    /* A StubCodeDesc. New ones go to the front, and have no end until their code is written. */
    struct {
        uint64_t next, group, name, start, end;
    } row;
    if (!jvm->symbols.stub_list)
        return false;
    uint64_t known = stubs->newest, address = hotspot_peek_pointer(jvm->memory, jvm->symbols.stub_list);
    for (unsigned i = 0; i < MAX_STUBS && address && address != known; i++, address = row.next) {
        if (stubs->list->len == MAX_STUBS || !memory_read(jvm->memory, address, &row, sizeof row))
            break;
        if (row.start < jvm->description.code_start || row.end > jvm->description.code_end ||
            row.end <= row.start)
            continue;
        if (stubs->newest == known)
            stubs->newest = address;
        Stub stub = {row.start, row.end, row.name};
        g_array_append_val(stubs->list, stub);
    }
    if (stubs->newest == known)
        return false;
    g_array_sort(stubs->list, compare_starts);
    return true;
}

static int compare_with_pc(const void *pc, const void *element)
{
    const Stub *stub = element;
    return (*(const uint64_t *)pc >= stub->end) - (*(const uint64_t *)pc < stub->start);
}

const Stub *stubs_find(const Stubs *stubs, uint64_t pc)
{
    return stubs->list->len ? bsearch(&pc, stubs->list->data, stubs->list->len, sizeof(Stub), compare_with_pc)
                            : NULL;
}

Frame *stubs_frame(const Jvm *jvm, uint64_t pc, uint64_t name, bool is_blob)
{
    char text[MAX_NAME];
    hotspot_peek_text(jvm->memory, name, text, sizeof text);
    if (!text[0])
        return NULL;
    bool is_codelet = pc >= jvm->description.interpreter_start && pc < jvm->description.interpreter_end;
    g_autofree char *full = g_strconcat(is_codelet ? "Interpreter: " : "", text, NULL);
    /* A stripped JVM lists no stubs, which leaves the blob that holds them to stand for their work. */
    bool links = is_blob && !g_str_has_prefix(full, "StubRoutines");
    for (size_t i = 0; i < G_N_ELEMENTS(linking_stubs); i++)
        links |= g_str_has_prefix(full, linking_stubs[i]);
    const FrameInfo info = {
        .name = full, .module = jvm->module, .kind = FRAME_NATIVE, .flags = links ? FRAME_VM : 0};
    return frame_table_intern(jvm->frames, &info);
}
