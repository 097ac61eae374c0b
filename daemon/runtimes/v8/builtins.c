#include "daemon/runtimes/v8/builtins.h"

#include "daemon/symbols/roles.h"

#include <stdlib.h>

enum {
    MAX_ISOLATE_SIZE = 256 << 10, /* before its Heap */
    MIN_COUNT = 1500,             /* more than there are roots, the only other long run of objects */
    MAX_SPAN = 8 << 20,
    LAST_SIZE = 4096, /* the table gives no end for the last one */
    MAX_KIND = 16,
    MAX_NAME = 128,
    SCAN_WORDS = 8192,
    MAX_SCANNED_BYTES = 256 << 20, /* of one section */
    RECENT_SLOTS = 256,
};

#define FIRST_NAME "DeoptimizationEntry_Eager"
/* The sizes of the prefixes and of the debugger's breaks, with which the list of bytecodes starts. */
static const uint8_t first_bytecode_sizes[] = {1, 1, 1, 1, 1, 2, 3, 4, 5, 5, 6};

/* A row of V8's builtin_metadata. */
typedef struct {
    uint64_t name;
    uint32_t kind, padding;
    uint64_t data;
} Metadata;

struct V8Builtins {
    V8Builtin *sorted;
    uint32_t count, span;
    uint64_t table_before_heap; /* from the isolate's table of entry points to its Heap */
    uint32_t first_id;
    uint64_t original; /* of the first builtin, in the binary; 0 if unknown */
    uint64_t metadata; /* its address in the binary */
    bool is_relocated; /* so that it has to be read from the process */
    V8BytecodeSizes sizes;
    struct {
        uint32_t offset;
        const V8Builtin *builtin;
    } recent[RECENT_SLOTS];
};

static const struct {
    const char *pattern;
    V8Role role;
} roles[] = {
    {"InterpreterEntryTrampoline*", V8_ROLE_INTERPRETER},
    {"InterpreterEnterAt*", V8_ROLE_TENANT},
    {"BaselineOrInterpreterEnterAt*", V8_ROLE_TENANT},
    {"InterpreterOnStackReplacement_ToBaseline", V8_ROLE_TENANT},
    {"BaselineLeaveFrame", V8_ROLE_TENANT},
};

/* The words of the Isolate up to its Heap, which points back at it among its first fields. */
static GArray *read_isolate(V8Heap *heap)
{
    uint64_t fields[32];
    if (!memory_read(heap->memory, heap->address, fields, sizeof fields))
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
        uint64_t size = heap->address - fields[i];
        if (size < 2 * MIN_COUNT * V8_WORD || size > MAX_ISOLATE_SIZE || size % V8_WORD)
            continue;
        g_autoptr(GArray) words = g_array_new(false, false, V8_WORD);
        g_array_set_size(words, size / V8_WORD);
        if (memory_read(heap->memory, fields[i], words->data, size))
            return g_steal_pointer(&words);
    }
    return NULL;
}

/* The entry points are followed by as many Code objects. Returns their number, and sets `first`. */
static size_t find_entry_table(const uint64_t *words, size_t length, size_t *first)
{
    size_t run = 0, end = 0;
    for (; end < length && run < MIN_COUNT; end++)
        run = v8_is_object(words[end]) ? run + 1 : 0;
    end -= run;
    if (run < MIN_COUNT || !end)
        return 0;
    size_t start = end;
    while (start && words[start - 1] % V8_CODE_ALIGNMENT == 0 &&
           words[start - 1] - words[end - 1] + MAX_SPAN < 2 * MAX_SPAN)
        start--;
    *first = start;
    return end - start < MIN_COUNT ? 0 : end - start;
}

static bool file_holds(const RuntimeHome *home, uint64_t address, const void *expected, size_t size)
{
    uint8_t bytes[MAX_NAME];
    return memory_read(binary_memory(home->binary), address, bytes, size) && !memcmp(bytes, expected, size);
}

/* The table's first two rows are the deoptimiser's entries: of one kind, and with no data. */
static uint64_t scan_for_metadata(const RuntimeHome *home, const Memory *memory, Extent range, Extent strings)
{
    enum {
        ROW_WORDS = sizeof(Metadata) / V8_WORD,
        OVERLAP = 2 * ROW_WORDS
    };
    g_autofree uint64_t *words = g_new(uint64_t, SCAN_WORDS + OVERLAP);
    range.size = MIN(range.size, MAX_SCANNED_BYTES);
    for (uint64_t at = range.address; extent_holds(range, at); at += SCAN_WORDS * V8_WORD) {
        size_t count = memory->read(memory, at, words, (SCAN_WORDS + OVERLAP) * V8_WORD) / V8_WORD;
        for (size_t i = 0; i + OVERLAP <= count; i++) {
            const uint64_t *row = words + i, *next = row + ROW_WORDS;
            if (row[1] - 1 < MAX_KIND && row[1] == next[1] && !row[2] && !next[2] &&
                extent_holds(strings, row[0] - home->bias) &&
                file_holds(home, row[0] - home->bias, FIRST_NAME, sizeof FIRST_NAME))
                return at + i * V8_WORD;
        }
        if (count < SCAN_WORDS)
            break;
    }
    return 0;
}

/* In position-independent code the table is relocated, so that only the process has its pointers. Else it
 * is in .rodata, which is large: that is read from the file, to leave the process's pages alone. */
static uint64_t find_metadata(const RuntimeHome *home, Extent strings, const V8Builtins *earlier,
                              const Memory **memory)
{
    *memory = earlier && !earlier->is_relocated ? binary_memory(home->binary) : home->memory;
    uint64_t address = earlier ? earlier->metadata + home->bias : 0;
    if (earlier && scan_for_metadata(home, *memory, (Extent){address, V8_WORD}, strings) == address)
        return address;
    *memory = home->memory;
    address = 0;
    static const char *const relocated[] = {".data.rel.ro", ".data"};
    Extent range;
    for (size_t i = 0; !address && i < G_N_ELEMENTS(relocated); i++)
        if (binary_section(home->binary, relocated[i], &range))
            address =
                scan_for_metadata(home, *memory, (Extent){range.address + home->bias, range.size}, strings);
    if (!address && !home->bias) {
        *memory = binary_memory(home->binary);
        address = scan_for_metadata(home, *memory, strings, strings);
    }
    return address;
}

/* The interpreter's trampoline finds the table among the isolate's external references, and so do we. */
static void read_bytecode_sizes(V8Builtins *builtins, const RuntimeHome *home, const GArray *isolate,
                                Extent strings, size_t bytecodes)
{
    for (size_t i = 0; i < isolate->len; i++) {
        uint64_t address = g_array_index(isolate, uint64_t, i) - home->bias;
        if (!extent_holds(strings, address) ||
            !file_holds(home, address, first_bytecode_sizes, sizeof first_bytecode_sizes))
            continue;
        for (size_t scale = 0; scale < G_N_ELEMENTS(builtins->sizes.size); scale++)
            memory_read(binary_memory(home->binary), address + scale * bytecodes, builtins->sizes.size[scale],
                        bytecodes);
        return;
    }
}

static int compare_offsets(const void *left, const void *right)
{
    const V8Builtin *a = left, *b = right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

/* An isolate with its own copy still reaches the original through Code objects that all isolates share. */
static uint64_t find_original(const RuntimeHome *home, V8Heap *heap, uint64_t entry, uint64_t code)
{
    Extent text;
    uint64_t start = heap->layout->code_start ? v8_heap_field(heap, code, heap->layout->code_start) : entry;
    return binary_section(home->binary, ".text", &text) && extent_holds(text, start - home->bias)
               ? start - home->bias
               : 0;
}

static void list_builtins(V8Builtins *builtins, const uint64_t *entries, const Metadata *rows, uint64_t bias)
{
    for (uint32_t id = 0; id < builtins->count; id++)
        if (entries[id] < entries[builtins->first_id])
            builtins->first_id = id;
    /* The handlers come last, and are the only builtins of their kind. */
    uint32_t handler_kind = rows[builtins->count - 1].kind;
    builtins->sorted = g_new(V8Builtin, builtins->count);
    for (uint32_t id = 0; id < builtins->count; id++)
        builtins->sorted[id] =
            (V8Builtin){.offset = entries[id] - entries[builtins->first_id],
                        .role = rows[id].kind == handler_kind ? V8_ROLE_HANDLER : V8_ROLE_PLAIN,
                        .name = rows[id].name - bias};
    qsort(builtins->sorted, builtins->count, sizeof(V8Builtin), compare_offsets);
    builtins->span = builtins->sorted[builtins->count - 1].offset + LAST_SIZE;
}

static bool are_same(const V8Builtins *a, const V8Builtins *b)
{
    if (a->count != b->count || a->table_before_heap != b->table_before_heap || a->first_id != b->first_id ||
        a->original != b->original || memcmp(&a->sizes, &b->sizes, sizeof a->sizes) != 0)
        return false;
    for (uint32_t i = 0; i < a->count; i++) {
        const V8Builtin *left = &a->sorted[i], *right = &b->sorted[i];
        if (left->offset != right->offset || left->name != right->name ||
            (left->role == V8_ROLE_HANDLER) != (right->role == V8_ROLE_HANDLER))
            return false;
    }
    return true;
}

V8Builtins *v8_builtins_read(const RuntimeHome *home, V8Heap *heap, V8Builtins *earlier)
{
    Extent strings;
    g_autoptr(GArray) isolate = read_isolate(heap);
    if (!isolate || !binary_section(home->binary, ".rodata", &strings))
        return NULL;
    const uint64_t *words = (const uint64_t *)isolate->data;
    const Memory *memory = NULL;
    size_t first = 0, count = find_entry_table(words, isolate->len, &first);
    uint64_t metadata = count ? find_metadata(home, strings, earlier, &memory) : 0;
    g_autofree Metadata *rows = g_new(Metadata, count);
    if (!metadata || !memory_read(memory, metadata, rows, count * sizeof *rows))
        return NULL;

    V8Builtins *builtins = g_rc_box_new0(V8Builtins);
    builtins->count = count;
    builtins->table_before_heap = (isolate->len - first) * V8_WORD;
    builtins->metadata = metadata - home->bias;
    builtins->is_relocated = memory == home->memory;
    list_builtins(builtins, words + first, rows, home->bias);
    size_t entry = first + builtins->first_id;
    if (entry + count < isolate->len)
        builtins->original = find_original(home, heap, words[entry], words[entry + count]);
    /* These come from the file, and the search for them is long. */
    if (earlier && earlier->sizes.size[0][0])
        builtins->sizes = earlier->sizes;
    else
        read_bytecode_sizes(builtins, home, isolate, strings, heap->layout->bytecode_count);
    if (!earlier || !are_same(builtins, earlier))
        return builtins;
    v8_builtins_unref(builtins);
    return v8_builtins_ref(earlier);
}

V8Builtins *v8_builtins_ref(V8Builtins *builtins)
{
    return g_rc_box_acquire(builtins);
}

static void builtins_clear(void *data)
{
    V8Builtins *builtins = data;
    for (uint32_t i = 0; i < builtins->count; i++)
        frame_unref(builtins->sorted[i].frame);
    g_free(builtins->sorted);
}

void v8_builtins_unref(V8Builtins *builtins)
{
    if (builtins)
        g_rc_box_release_full(builtins, builtins_clear);
}

uint64_t v8_builtins_locate(const V8Builtins *builtins, V8Heap *heap)
{
    uint64_t entry = heap->address - builtins->table_before_heap + builtins->first_id * V8_WORD, base;
    return memory_read(heap->memory, entry, &base, sizeof base) ? base : 0;
}

static void name_builtin(V8Builtin *builtin, const RuntimeHome *home)
{
    char own[MAX_NAME] = "";
    const Memory *file = binary_memory(home->binary);
    file->read(file, builtin->name, own, sizeof own - 1);
    for (size_t i = 0; i < G_N_ELEMENTS(roles); i++)
        if (g_pattern_match_simple(roles[i].pattern, own))
            builtin->role = roles[i].role;
    g_autofree char *name = g_strconcat("Builtins_", own, NULL);
    FrameInfo info = {.name = name,
                      .module = binary_name(home->binary),
                      .kind = FRAME_NATIVE,
                      .flags = role_of_v8_builtin(own)};
    builtin->frame = frame_ref(frame_table_intern(home->frames, &info));
}

static const V8Builtin *search(V8Builtins *builtins, const RuntimeHome *home, uint32_t offset)
{
    V8Builtin *found = builtins->sorted;
    for (uint32_t count = builtins->count; count > 1; count -= count / 2)
        if (found[count / 2].offset <= offset)
            found += count / 2;
    if (!found->frame)
        name_builtin(found, home);
    return found;
}

const V8Builtin *v8_builtins_at(V8Builtins *builtins, const RuntimeHome *home, uint64_t base,
                                uint64_t address, uint32_t *within)
{
    uint64_t offset = address - base;
    if (!base || offset >= builtins->span) {
        offset = address - home->bias - builtins->original;
        if (!builtins->original || offset >= builtins->span)
            return NULL;
    }
    size_t slot = (offset ^ offset >> 8) % RECENT_SLOTS;
    if (!builtins->recent[slot].builtin || builtins->recent[slot].offset != offset) {
        builtins->recent[slot].offset = offset;
        builtins->recent[slot].builtin = search(builtins, home, offset);
    }
    *within = offset - builtins->recent[slot].builtin->offset;
    return builtins->recent[slot].builtin;
}

const V8BytecodeSizes *v8_builtins_bytecode_sizes(const V8Builtins *builtins)
{
    return &builtins->sizes;
}
