/* The walker runs here on the fake's bytes, not in the daemon's surroundings. */
#define walk_read fake_python_walk_read
#define walk_sighted fake_python_walk_sighted

#include "tests/support/fake_python.h"

#include "bpf/walk/cpython.h"

#include <string.h>

#define MODULE "python3"
#define THREAD_POINTER (FAKE_PYTHON_BASE + 0x1000)
#define HEAP (FAKE_PYTHON_BASE + 0x2000)
#define FRAMES (FAKE_PYTHON_BASE + 0x5000)
#define FRAME_BYTES 96
#define MACHINE_FRAME_BYTES 128
#define FIRST_LINE 10
#define ASCII_STATE 0x64 /* one byte a character, compact, ASCII */

/* The entries of 3.13's _Py_DebugOffsets that are read: where each is, and what it says. */
static const uint16_t published[][2] = {
    {40, 632}, {64, 264},  {72, 344}, {168, 8},   {176, 16},  {184, 72},  {192, 152},
    {232, 8},  {248, 56},  {264, 70}, {280, 112}, {296, 128}, {304, 136}, {312, 68},
    {328, 96}, {344, 200}, {360, 8},  {544, 32},  {552, 16},  {560, 40},
};

static FakePython *python_of(struct walk *w)
{
    return (FakePython *)((char *)w - offsetof(FakePython, walk));
}

bool walk_read(struct walk *w, __u64 address, void *out, __u32 size)
{
    python_of(w)->reads++;
    return memory_read(&python_of(w)->memory.memory, address, out, size);
}

void walk_sighted(struct walk *w, __u64 identity G_GNUC_UNUSED)
{
    w->urgent = 1;
}

static void put(FakePython *python, uint64_t address, const void *bytes, size_t size)
{
    g_assert_true(address - FAKE_PYTHON_BASE <= FAKE_PYTHON_BYTES - size);
    memcpy(python->bytes + (address - FAKE_PYTHON_BASE), bytes, size);
}

void fake_python_poke(FakePython *python, uint64_t address, uint64_t value, size_t size)
{
    put(python, address, &value, size);
}

static void put_word(FakePython *python, uint64_t address, uint64_t value)
{
    put(python, address, &value, sizeof value);
}

static uint64_t allocate(FakePython *python, size_t size)
{
    uint64_t address = python->heap_top;
    python->heap_top += (size + 15) / 16 * 16;
    g_assert_true(python->heap_top <= FRAMES);
    return address;
}

static void make_image(FakePython *python, unsigned minor)
{
    python->symbols = (PythonSymbols){.runtime = FAKE_PYTHON_BASE,
                                      .version = FAKE_PYTHON_BASE + 0x400,
                                      .code_type = FAKE_PYTHON_BASE + 0x440};
    uint64_t type = python->symbols.code_type;
    put_word(python, python->symbols.version, 0x030000f0 | minor << 16);
    put_word(python, type + 24, type + 64);
    put_word(python, type + 32, minor == 11 ? 184 : 200);
    put(python, type + 64, "code", sizeof "code");
    if (minor == 11)
        return;
    put(python, FAKE_PYTHON_BASE, "xdebugpy", strlen("xdebugpy"));
    for (size_t i = 0; i < G_N_ELEMENTS(published); i++)
        put_word(python, FAKE_PYTHON_BASE + published[i][0], published[i][1]);
}

void fake_python_add_thread(FakePython *python)
{
    const struct cpython_layout *layout = &python->layout.walk;
    uint64_t thread = allocate(python, CPYTHON_THREAD_BYTES), next = 0;
    uint64_t head = python->interpreter + layout->interpreter_threads;
    memory_read(&python->memory.memory, head, &next, sizeof next);
    put_word(python, thread + layout->thread_next, next);
    put_word(python, thread + layout->thread_interpreter, python->interpreter);
    put_word(python, thread + layout->thread_id, next ? thread + WALK_WORD : THREAD_POINTER);
    put_word(python, head, thread);
    python->thread = next ? python->thread : thread;
}

FakePython *fake_python_new(unsigned minor)
{
    FakePython *python = g_new0(FakePython, 1);
    const Memory *memory = &python->memory.memory;
    python->memory = fake_memory(FAKE_PYTHON_BASE, python->bytes, sizeof python->bytes);
    python->heap_top = HEAP;
    python->frames_top = FRAMES;
    python->stack_top = FAKE_PYTHON_BASE + FAKE_PYTHON_BYTES;
    make_image(python, minor);
    g_assert_true(python_layout_read(&python->layout, memory, &python->symbols, NULL));

    python->description =
        (struct cpython_description){.interpreters = FAKE_PYTHON_BASE + python->layout.runtime_interpreters,
                                     .layout = python->layout.walk};
    python->interpreter = allocate(python, 512);
    put_word(python, python->description.interpreters, python->interpreter);
    fake_python_add_thread(python);
    if (python->layout.walk.has_cframes) {
        python->cframe = allocate(python, CPYTHON_CFRAME_BYTES);
        put_word(python, python->thread + python->layout.walk.thread_frame, python->cframe);
    }

    python->frames = frame_table_new();
    python->functions = function_pool_new(python->frames);
    python->names = (PythonNames){python->frames, machinery_new(python->frames, MODULE),
                                  code_cache_new(python->functions, &python->layout, memory)};
    return python;
}

void fake_python_free(FakePython *python)
{
    code_cache_free(python->names.codes);
    machinery_free(python->names.machinery);
    function_pool_free(python->functions);
    frame_table_free(python->frames);
    g_free(python);
}

static uint64_t make_string(FakePython *python, const char *text)
{
    const struct cpython_layout *layout = &python->layout.walk;
    uint64_t string = allocate(python, layout->string_start + layout->string_ascii_text + strlen(text) + 1);
    uint64_t start = string + layout->string_start;
    put_word(python, start, strlen(text));
    put_word(python, start + layout->string_state, ASCII_STATE);
    put(python, start + layout->string_ascii_text, text, strlen(text) + 1);
    return string;
}

uint64_t fake_python_code(FakePython *python, const char *name, const char *file)
{
    static const uint8_t table[] = {0xd8, 0, 0, 0xd8, 0, 0, 0xd8, 0, 0};
    static uint32_t version;
    const struct cpython_layout *layout = &python->layout.walk;
    uint64_t code = allocate(python, layout->code_bytecode + 8), fields = code + layout->code_start;
    uint64_t lines = allocate(python, 32 + sizeof table);

    put_word(python, lines + 16, sizeof table);
    put(python, lines + 32, table, sizeof table);
    put_word(python, code, 1);
    put_word(python, code + 8, python->symbols.code_type);
    fake_python_poke(python, fields + layout->code_first_line, FIRST_LINE, sizeof(uint32_t));
    if (layout->code_version)
        fake_python_poke(python, fields + layout->code_version, ++version, sizeof version);
    put_word(python, fields + layout->code_name, make_string(python, name));
    put_word(python, fields + layout->code_file, make_string(python, file));
    put_word(python, fields + layout->code_lines, lines);
    return code;
}

/* A machine frame's pc is where the fake keeps its name. */
void fake_python_call_native(FakePython *python, const char *name)
{
    struct walk *w = &python->walk;
    uint64_t text = allocate(python, strlen(name) + 1);
    put(python, text, name, strlen(name) + 1);
    python->stack_top -= MACHINE_FRAME_BYTES;
    memmove(w->frames + 1, w->frames, w->depth++ * sizeof *w->frames);
    w->frames[0] = (struct walk_frame){.pc = text, .sp = (uint32_t)python->stack_top};
}

static void link_frame(FakePython *python, uint64_t frame)
{
    const struct cpython_layout *layout = &python->layout.walk;
    put_word(python, frame + layout->frame_previous, python->frame);
    put_word(python,
             layout->has_cframes ? python->cframe + layout->cframe_frame
                                 : python->thread + layout->thread_frame,
             frame);
    python->frame = frame;
}

void fake_python_enter_eval_loop(FakePython *python)
{
    const struct cpython_layout *layout = &python->layout.walk;
    fake_python_call_native(python, "_PyEval_EvalFrameDefault");
    uint64_t local = python->stack_top + 16;
    if (layout->has_cframes) {
        put_word(python, local + layout->cframe_previous, python->cframe);
        put_word(python, python->thread + layout->thread_frame, local);
        python->cframe = local;
    } else {
        fake_python_poke(python, local + layout->frame_owner, CPYTHON_OWNER_ENTRY, 1);
        link_frame(python, local);
    }
}

uint64_t fake_python_call(FakePython *python, uint64_t code, unsigned instruction)
{
    const struct cpython_layout *layout = &python->layout.walk;
    uint64_t frame = python->frames_top;
    python->frames_top += FRAME_BYTES;
    put_word(python, frame + layout->frame_code, code);
    put_word(python, frame + layout->frame_instruction, code + layout->code_bytecode + 2 * instruction);
    link_frame(python, frame);
    return frame;
}

void fake_python_sample(FakePython *python)
{
    struct walk *w = &python->walk;
    python->reads = w->note_count = w->notes_cut = 0;
    w->top.pc = w->frames[0].pc;
    w->thread_pointer = THREAD_POINTER;
    memcpy(w->runtime.words, &python->description, sizeof python->description);
    cpython_finish(w);
    python->trace = (Trace){.top = &w->top,
                            .frames = w->frames,
                            .depth = w->depth,
                            .notes = w->notes,
                            .note_count = w->note_count,
                            .described = true,
                            .notes_cut = w->notes_cut,
                            .end = WALK_WHOLE};
}

typedef struct {
    Namer namer;
    FakePython *python;
    GString *text;
} TextNamer;

static void push(Namer *namer, Frame *frame)
{
    const FrameInfo *info = &frame->info;
    g_autofree char *text = info->flags & FRAME_VM       ? g_strdup_printf("(%s);", info->name)
                            : info->kind == FRAME_SCRIPT ? g_strdup_printf("%s:%u;", info->name, info->line)
                                                         : g_strdup_printf("%s;", info->name);
    g_string_prepend(((TextNamer *)namer)->text, text);
}

static Frame *machine_frame(Namer *namer, const struct walk_frame *frame)
{
    FakePython *python = ((TextNamer *)namer)->python;
    char name[64] = "";
    python->memory.memory.read(&python->memory.memory, frame->pc, name, sizeof name - 1);
    bool own = name[0] == '_' || g_str_has_prefix(name, MODULE);
    return frame_table_intern(python->frames, &(FrameInfo){.name = name, .module = own ? MODULE : "libc"});
}

static void push_machine(Namer *namer, const struct walk_frame *frame)
{
    push(namer, machine_frame(namer, frame));
}

static void mark_truncated(Namer *namer)
{
    g_string_prepend(((TextNamer *)namer)->text, FRAME_NAME_TRUNCATED ";");
}

char *fake_python_name(FakePython *python)
{
    TextNamer namer = {{.push = push,
                        .machine_frame = machine_frame,
                        .push_machine = push_machine,
                        .truncate = mark_truncated},
                       python,
                       g_string_new(NULL)};
    python_stack_name(&python->names, &python->trace, &namer.namer);
    return g_string_free(g_string_truncate(namer.text, MAX(namer.text->len, 1) - 1), FALSE);
}
