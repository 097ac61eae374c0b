/* The daemon has functions of these names too. */
#define walk_read fake_jvm_read
#define walk_read_stack fake_jvm_read_stack
#define walk_sighted fake_jvm_sighted

#include "tests/support/fake_jvm.h"

#include "bpf/walk/hotspot.h"

#include <string.h>

enum {
    EPOCH = FAKE_JVM_BASE,
    ENTRY_PC = FAKE_JVM_BASE + 8,
    SEGMENT_MAP = FAKE_JVM_BASE + 0x20,
    STACK = FAKE_JVM_BASE + 0x40,
    CODE = FAKE_JVM_BASE + 0x200,
    INTERPRETER = CODE + 0x200,
    CALL_STUB_RETURN = CODE + 0x280,
    BARRIER = CODE + 0x2a0,
    METASPACE = CODE + 0x300,
    NATIVE_CALLER = FAKE_JVM_BASE + FAKE_JVM_SIZE,

    SEGMENT_SHIFT = 6,
    BYTECODES = 12,
    FRAME_WORDS = 4,
    /* In the nmethod. */
    INSTRUCTIONS = 0x80,
    RETURN_POINT = 0x20,
    METADATA = 0x100,
    SCOPES = 0x120,
    PCS = 0x140,
    NMETHOD_END = 0x160,
};

static const HotspotLayout layout = {
    .heap = {.block_size = 8, .block_used = 4},
    .blob = {.name = 0,
             .header_size = 8,
             .frame_size = 12,
             .frame_complete = 16,
             .code = 24,
             .mutable_data = 32,
             .mutable_size = 40,
             .relocation_size = 44},
    .nmethod = {.method = 48,
                .compile_id = 56,
                .level = 60,
                .original_pc = 64,
                .deopt_handler = 68,
                .deopt_mh_handler = 72,
                .metadata = 76,
                .scopes = 80,
                .pcs = 88,
                .dependencies = 92,
                .immutable_data = 96,
                .immutable_size = 104,
                .size = 112},
    .pc_desc = {.pc = 0, .scope = 4, .size = 8},
    .method = {.constant = 0, .pool = 0, .words = 8, .flags = 12, .code_size = 14, .name = 16, .size = 24},
    .pool =
        {.holder = 0, .source_file = 8, .size = 16, .class_name = 0, .symbol_length = 0, .symbol_text = 2},
};

static FakeJvm *fake_of(struct walk *w)
{
    return (FakeJvm *)((char *)w - offsetof(FakeJvm, walk));
}

bool walk_read(struct walk *w, __u64 address, void *out, __u32 size)
{
    return memory_read(&fake_of(w)->memory.memory, address, out, size);
}

bool walk_read_stack(struct walk *w, __u64 address, __u64 *word)
{
    return walk_read(w, address, word, sizeof *word);
}

void walk_sighted(struct walk *w, __u64 identity G_GNUC_UNUSED)
{
    w->urgent = 1;
}

void fake_jvm_put(FakeJvm *fake, uint64_t address, uint64_t value, size_t size)
{
    memcpy(fake->bytes + (address - FAKE_JVM_BASE), &value, size);
}

static uint64_t allocate(FakeJvm *fake, size_t size)
{
    uint64_t address = fake->next_free;
    fake->next_free += (size + 7) & ~7ul;
    g_assert(fake->next_free <= FAKE_JVM_BASE + FAKE_JVM_SIZE);
    return address;
}

static uint64_t add_symbol(FakeJvm *fake, const char *text)
{
    size_t length = strlen(text);
    uint64_t symbol = allocate(fake, layout.pool.symbol_text + length);
    fake_jvm_put(fake, symbol, length, 2);
    for (size_t i = 0; i < length; i++)
        fake_jvm_put(fake, symbol + layout.pool.symbol_text + i, text[i], 1);
    return symbol;
}

/* Writes a compressed number, and returns the address after it. */
static uint64_t put_number(FakeJvm *fake, uint64_t address, uint32_t value)
{
    unsigned excluded = fake->jvm.layout.zero_excluded, low = 192 - excluded;
    for (; value >= low; value = (value - low) / 64)
        fake_jvm_put(fake, address++, excluded + low + (value - low) % 64, 1);
    fake_jvm_put(fake, address, excluded + value, 1);
    return address + 1;
}

static uint64_t put_long_line(FakeJvm *fake, uint64_t address, unsigned bytecodes, unsigned lines)
{
    fake_jvm_put(fake, address, 0xff, 1);
    return put_number(fake, put_number(fake, address + 1, 2 * bytecodes), 2 * lines);
}

void fake_jvm_define(FakeJvm *fake, uint64_t address, const char *class, const char *name, unsigned line)
{
    enum {
        WORDS = 7
    };
    uint64_t holder = allocate(fake, 8), pool = allocate(fake, layout.pool.size + 3 * 8);
    fake_jvm_put(fake, holder, add_symbol(fake, class), 8);
    fake_jvm_put(fake, pool, holder, 8);
    fake_jvm_put(fake, pool + layout.pool.source_file, 2, 2);
    fake_jvm_put(fake, pool + layout.pool.size + 8, add_symbol(fake, name), 8);
    fake_jvm_put(fake, pool + layout.pool.size + 16, add_symbol(fake, "Source.java"), 8);

    uint64_t constant = address + 8, lines = constant + layout.method.size + BYTECODES;
    fake_jvm_put(fake, address, constant, 8);
    fake_jvm_put(fake, constant, pool, 8);
    fake_jvm_put(fake, constant + layout.method.words, WORDS, 4);
    fake_jvm_put(fake, constant + layout.method.flags, 1, 1);
    fake_jvm_put(fake, constant + layout.method.code_size, BYTECODES, 2);
    fake_jvm_put(fake, constant + layout.method.name, 1, 2);
    lines = put_long_line(fake, lines, 0, line);
    fake_jvm_put(fake, lines, 4 << 3 | 1, 1);
    fake_jvm_put(fake, put_long_line(fake, lines + 1, 4, 300), 0, 1);
}

static void place_tables(FakeJvm *fake)
{
    uint64_t at = fake->nmethod;
    if (!fake->jvm.layout.compact_blobs) {
        fake_jvm_put(fake, at + layout.blob.code, at + INSTRUCTIONS, 8);
        fake_jvm_put(fake, at + layout.nmethod.metadata, METADATA, 4);
        fake_jvm_put(fake, at + layout.nmethod.scopes, at + SCOPES, 8);
        fake_jvm_put(fake, at + layout.nmethod.pcs, PCS, 4);
        fake_jvm_put(fake, at + layout.nmethod.dependencies, NMETHOD_END, 4);
        fake->scopes = at + SCOPES;
        return;
    }
    fake_jvm_put(fake, at + layout.blob.code, INSTRUCTIONS, 4);
    fake_jvm_put(fake, at + layout.blob.mutable_data, at + METADATA - 8, 8);
    fake_jvm_put(fake, at + layout.blob.relocation_size, 8, 4);
    fake_jvm_put(fake, at + layout.blob.mutable_size, 3 * 8, 4);
    fake_jvm_put(fake, at + layout.nmethod.immutable_data, at + PCS, 8);
    fake_jvm_put(fake, at + layout.nmethod.scopes, NMETHOD_END - PCS, 4);
    fake_jvm_put(fake, at + layout.nmethod.immutable_size, 2 * (NMETHOD_END - PCS), 4);
    fake->scopes = at + NMETHOD_END;
}

static void compile(FakeJvm *fake)
{
    uint64_t at = fake->nmethod = CODE + layout.heap.block_size;
    for (unsigned segment = 0; segment < (INTERPRETER - CODE) >> SEGMENT_SHIFT; segment++)
        fake_jvm_put(fake, SEGMENT_MAP + segment, segment, 1);
    fake_jvm_put(fake, CODE + layout.heap.block_used, 1, 1);
    fake_jvm_put(fake, at + layout.blob.header_size, layout.nmethod.size, 4);
    fake_jvm_put(fake, at + layout.blob.frame_size, FRAME_WORDS, 4);
    fake_jvm_put(fake, at + layout.blob.frame_complete, 12, 2);
    fake_jvm_put(fake, at + layout.nmethod.method, fake->outer, 8);
    fake_jvm_put(fake, at + layout.nmethod.compile_id, 1, 4);
    fake_jvm_put(fake, at + layout.nmethod.level, 4, 1);
    place_tables(fake);

    fake_jvm_put(fake, at + METADATA, fake->outer, 8);
    fake_jvm_put(fake, at + METADATA + 8, fake->inner, 8);
    /* At 1, the first method at bytecode 5; at 4, the second at bytecode 9, called from there. */
    const uint32_t numbers[] = {0, 0, 1, 5 + 1, 1, 2, 9 + 1};
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        put_number(fake, fake->scopes + i, numbers[i]);
    fake_jvm_put(fake, at + PCS + layout.pc_desc.size, RETURN_POINT, 4);
    fake_jvm_put(fake, at + PCS + layout.pc_desc.size + layout.pc_desc.scope, 4, 4);
}

static void build_stack(FakeJvm *fake)
{
    const uint64_t sender_sp = STACK + FRAME_WORDS * 8, fp = sender_sp + 10 * 8, stub_fp = fp + 4 * 8;
    fake_jvm_put(fake, sender_sp - 16, fp, 8);
    fake_jvm_put(fake, sender_sp - 8, INTERPRETER + 0x40, 8);
    fake_jvm_put(fake, fp - 8 * 8, fake->main + 8 + layout.method.size + 4, 8);
    fake_jvm_put(fake, fp - 3 * 8, fake->main, 8);
    fake_jvm_put(fake, fp - 8, fp + 16, 8);
    fake_jvm_put(fake, fp, stub_fp, 8);
    fake_jvm_put(fake, fp + 8, CALL_STUB_RETURN, 8);
    fake_jvm_put(fake, stub_fp + 8, NATIVE_CALLER, 8);
    fake->walk.at = (struct walk_position){.pc = fake->nmethod + INSTRUCTIONS + RETURN_POINT, .sp = STACK};
}

static struct hotspot_description describe(bool modern)
{
    return (struct hotspot_description){
        .salt = (uint64_t)g_random_int() << 32 | g_random_int(),
        .code_start = CODE,
        .code_end = METASPACE,
        .interpreter_start = INTERPRETER,
        .interpreter_end = CALL_STUB_RETURN,
        .call_stub_return = CALL_STUB_RETURN,
        .epoch = EPOCH,
        .heaps = {{CODE, SEGMENT_MAP}},
        .entries = {{0, 4, 8}},
        .continuations = {.thaw = BARRIER - 8,
                          .barrier = BARRIER,
                          .thaw_end = BARRIER + 8,
                          .entry_pc = ENTRY_PC,
                          .tail = 8,
                          .owner = 8,
                          .parent = 16,
                          .sp = 24,
                          .bottom = 28,
                          .stack = 32},
        .blob = {layout.blob.name,
                 layout.blob.header_size,
                 layout.blob.frame_size,
                 layout.nmethod.compile_id,
                 layout.nmethod.original_pc,
                 {layout.nmethod.deopt_handler, layout.nmethod.deopt_mh_handler},
                 layout.nmethod.size,
                 layout.heap.block_size,
                 layout.heap.block_used,
                 modern},
        .segment_shift = SEGMENT_SHIFT,
    };
}

FakeJvm *fake_jvm_new(bool modern)
{
    enum {
        METHOD_SIZE = 64
    };
    FakeJvm *fake = g_new0(FakeJvm, 1);
    fake->memory = fake_memory(FAKE_JVM_BASE, fake->bytes, sizeof fake->bytes);
    fake->jvm =
        (Jvm){&fake->memory.memory, frame_table_new(), "libjvm.so", layout, .description = describe(modern)};
    fake->jvm.layout.compact_blobs = fake->jvm.layout.zero_excluded = modern;
    java_names_init(&fake->names, &fake->jvm);

    fake->next_free = METASPACE;
    fake->main = allocate(fake, METHOD_SIZE);
    fake->outer = allocate(fake, METHOD_SIZE);
    fake->inner = allocate(fake, METHOD_SIZE);
    fake_jvm_define(fake, fake->main, "App", "main", 10);
    fake_jvm_define(fake, fake->outer, "App", "outer", 20);
    fake_jvm_define(fake, fake->inner, "lib/Text", "inner", 5000);
    compile(fake);
    build_stack(fake);
    fake_jvm_put(fake, ENTRY_PC, fake->walk.at.pc, 8);
    return fake;
}

void fake_jvm_free(FakeJvm *fake)
{
    java_names_clear(&fake->names);
    frame_table_free(fake->jvm.frames);
    g_free(fake);
}

static void increment(FakeJvm *fake, uint64_t address)
{
    fake_jvm_put(fake, address, hotspot_peek(fake->jvm.memory, address, 4) + 1, 4);
}

void fake_jvm_count_unloading(FakeJvm *fake)
{
    increment(fake, EPOCH);
}

void fake_jvm_recompile(FakeJvm *fake)
{
    increment(fake, fake->nmethod + layout.nmethod.compile_id);
}

bool fake_jvm_sample(FakeJvm *fake)
{
    struct walk *w = &fake->walk;
    const struct walk_position start = w->at;
    memcpy(w->runtime.words, &fake->jvm.description, sizeof fake->jvm.description);
    memset(w->scratch, 0, sizeof w->scratch);
    w->depth = w->note_count = w->notes_cut = w->urgent = 0;
    w->live = 1;
    do
        w->frames[w->depth++] =
            (struct walk_frame){w->at.pc, WALK_FRAME_GENERATED | w->at.exact, w->at.sp, w->at.fp};
    while (hotspot_step(w) == WALK_STEP_DONE && w->at.pc != NATIVE_CALLER && w->depth < WALK_MAX_FRAMES);
    bool whole = w->at.pc == NATIVE_CALLER;
    w->at = start;
    return whole;
}

typedef struct {
    Namer namer;
    GPtrArray *names;
} Collector;

static void collect(Namer *namer, Frame *frame)
{
    g_ptr_array_insert(((Collector *)namer)->names, 0,
                       g_strdup_printf("%s:%u", frame->info.name, frame->info.line));
}

static void ignore_machine_frame(Namer *namer G_GNUC_UNUSED, const struct walk_frame *frame G_GNUC_UNUSED)
{
}

static void collect_cut(Namer *namer)
{
    g_ptr_array_insert(((Collector *)namer)->names, 0, g_strdup(FRAME_NAME_TRUNCATED));
}

char *fake_jvm_name(FakeJvm *fake)
{
    const struct walk *w = &fake->walk;
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    Collector collector = {{.push = collect, .push_machine = ignore_machine_frame, .truncate = collect_cut},
                           names};
    Trace trace = {.top = &w->top,
                   .frames = w->frames,
                   .depth = w->depth,
                   .notes = w->notes,
                   .note_count = w->note_count};
    java_names_push_stack(&fake->names, &trace, &collector.namer);
    g_ptr_array_add(names, NULL);
    return g_strjoinv(";", (char **)names->pdata);
}
