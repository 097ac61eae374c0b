/* Damages a sound heap and names samples from it, in turns. Each step of the input is what to do (1 byte),
 * where (2) and with what (8). Damage can point any field at any object, so heaps get cycles too. */
#include "daemon/runtimes/v8/stack.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/fake_v8.h"

typedef enum {
    STEP_WRITE,
    STEP_POINT,
    STEP_COLLECT,
    STEP_TICK,
    STEP_INTERPRET,
    STEP_SAMPLE,
    STEPS
} Step;

typedef struct {
    Namer namer;
    FakeV8 *v8;
    Frame *unknown;
    V8Clues clues[2];
    uint64_t codes[3];
    V8BlockCache blocks;
} World;

static void check(Namer *namer G_GNUC_UNUSED, Frame *frame)
{
    g_assert_true(frame->references > 0 && g_utf8_validate(frame->info.name, -1, NULL));
}

static Frame *machine_frame(Namer *namer, const struct walk_frame *frame G_GNUC_UNUSED)
{
    return ((World *)namer)->unknown;
}

static void truncate_stack(Namer *namer G_GNUC_UNUSED)
{
}

static void build(World *world)
{
    FakeV8 *v8 = world->v8;
    uint64_t script = fake_v8_script(v8, "a.js", "function f() {\r\n g();\n}\nconst g = () => '\u2028';");
    uint64_t letters = fake_v8_string(v8, "letters");
    uint64_t name =
        fake_v8_composite(v8, FAKE_V8_CONS, 10, fake_v8_composite(v8, FAKE_V8_THIN, 7, letters, 0),
                          fake_v8_composite(v8, FAKE_V8_SLICED, 3, letters, fake_v8_smi(2)));
    fake_v8_set(v8, script, V8_SCRIPT_NAME, name, V8_WORD);
    uint64_t f = fake_v8_function(v8, script, "f", 10), g = fake_v8_function(v8, script, "g", 34);
    FakeV8Entry entries[] = {{-1, {10, V8_NOT_INLINED}}, {3, {17, V8_NOT_INLINED}}};
    world->clues[0] = fake_v8_clues(v8, f, 0);
    world->clues[1] = fake_v8_clues(v8, g, 0);
    fake_v8_set(v8, world->clues[0].bytecode, v8->layout.bytecode_positions,
                fake_v8_positions(v8, entries, G_N_ELEMENTS(entries)), V8_WORD);
    world->codes[0] = fake_v8_sparkplug(v8, f);
    world->codes[1] = fake_v8_turbofan(v8, f, g, 17);
    world->codes[2] = fake_v8_maglev(v8, f, g);
}

/* The bytes of `choices`: the epoch, the moment's flags, the function, its notes, the frame's flags, the
 * code. */
static void sample(World *world, Step step, uint16_t where, Cursor choices)
{
    FakeV8 *v8 = world->v8;
    uint32_t epoch = cursor_uint(&choices, 1) % 4, when = cursor_uint(&choices, 1);
    v8_isolate_enter(v8->isolate, (V8Moment){.epoch = epoch, .ending = when & 1, .late = when & 2});
    V8Clues clues = world->clues[cursor_uint(&choices, 1) % 2];
    uint32_t note_count = cursor_uint(&choices, 1) % 3;
    clues.closure = FAKE_V8_BASE + where % v8->used / V8_WORD * V8_WORD + V8_TAG;
    if (step == STEP_INTERPRET) {
        clues.shared *= note_count > 0;
        clues.offset += where % 32;
        g_free(fake_v8_describe(v8_isolate_interpreted(v8->isolate, &clues, cursor_uint(&choices, 1))));
        return;
    }
    struct walk_note notes[] = {
        {0, V8_NOTE_IDENTITY << V8_NOTE_SHIFT, {clues.shared, clues.identity}},
        {0, V8_NOTE_SLOTS << V8_NOTE_SHIFT | clues.offset, {clues.bytecode, clues.closure}}};
    struct walk_frame frame = {.flags = cursor_uint(&choices, 1) | WALK_FRAME_GENERATED};
    frame.pc = world->codes[cursor_uint(&choices, 1) % 3] + where % (FAKE_V8_CODE_SIZE + 16);
    struct walk_registers top = {.pc = frame.pc};
    Trace trace = {.top = &top, .frames = &frame, .depth = 1, .notes = notes, .note_count = note_count};
    V8StackContext context = {
        .home = &v8->home, .isolate = v8->isolate, .unknown = world->unknown, .wasm = world->unknown};
    v8_heap_start_caching(&v8->isolate->catalog.heap, &world->blocks, when & 4 ? 0 : UINT64_MAX);
    v8_stack_name(&context, &trace, &world->namer);
    v8_heap_stop_caching(&v8->isolate->catalog.heap);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(FakeV8) v8 = fake_v8_new();
    World world = {.namer = {.push = check, .machine_frame = machine_frame, .truncate = truncate_stack},
                   .v8 = v8};
    world.unknown = frame_ref(frame_table_intern(v8->home.frames, &(FrameInfo){.name = FRAME_NAME_UNKNOWN}));
    build(&world);
    for (Cursor input = cursor_over(data, size); cursor_left(&input);) {
        unsigned what = cursor_uint(&input, 1), where = cursor_uint(&input, 2);
        uint64_t value = cursor_uint(&input, sizeof value), offset = where % v8->used;
        Step step = what % STEPS;
        if (step == STEP_WRITE)
            fake_v8_set(v8, FAKE_V8_BASE, offset, value, what / STEPS % V8_WORD + 1);
        else if (step == STEP_POINT)
            fake_v8_set(v8, FAKE_V8_BASE, offset / V8_WORD * V8_WORD,
                        FAKE_V8_BASE + value % v8->used / V8_WORD * V8_WORD + what / STEPS % 2, V8_WORD);
        else if (step == STEP_COLLECT)
            fake_v8_set_epoch(v8, value % 4);
        else if (step != STEP_TICK)
            sample(&world, step, where, cursor_over(&value, sizeof value));
        else {
            v8->isolate->size_limit = 0;
            v8_isolate_tick(v8->isolate);
            frame_table_sweep(v8->home.frames);
        }
    }
    return 0;
}
