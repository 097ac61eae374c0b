/* Damages a whole Node process, its program included, and asks of it all that the daemon does. The first byte
 * chooses the build. Each later step is what to do (1 byte), where (2) and with what (8). The program is read
 * at the first step that is no damage. */
#include "daemon/runtimes/v8/probe_sites.h"
#include "daemon/runtimes/v8/v8.h"
#include "daemon/symbols/binary_private.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/fake_node.h"
#include "tests/support/sandbox.h"

#include <inttypes.h>

#define MAX_STEPS 64
#define FROM_BEFORE 0x8000

typedef enum {
    STEP_WRITE,
    STEP_POINT,
    STEP_TICK,
    STEP_SAMPLE,
    STEP_EVENT,
    STEP_DIGEST,
    STEP_SCAN,
    STEP_REPORT,
    STEPS
} Step;

typedef struct {
    Namer namer;
    const FakeNode *sound;
    FakeNode node;
    FakeMemory memory;
    RuntimeHome home;
    Runtime *runtime;
    RuntimeSurvey *survey;
} World;

static void check(Namer *namer G_GNUC_UNUSED, Frame *frame)
{
    g_assert_true(g_utf8_validate(frame->info.name, -1, NULL));
}

static Frame *machine_frame(Namer *namer, const struct walk_frame *frame G_GNUC_UNUSED)
{
    return frame_table_intern(((World *)namer)->home.frames, &(FrameInfo){.name = FRAME_NAME_UNKNOWN});
}

static void push_machine(Namer *namer G_GNUC_UNUSED, const struct walk_frame *frame G_GNUC_UNUSED)
{
}

static void truncate_stack(Namer *namer G_GNUC_UNUSED)
{
}

static uint64_t place_in(const FakeNode *node, unsigned part, uint64_t offset)
{
    Extent extent = node->parts[part % FAKE_NODE_PARTS];
    return extent.address + offset % extent.size;
}

static void damage(FakeNode *node, Step step, unsigned part, unsigned where, uint64_t value)
{
    uint64_t offset = place_in(node, part, where) - FAKE_NODE_BASE;
    size_t size = (size_t)1 << part / FAKE_NODE_PARTS % 4;
    if (step == STEP_POINT) {
        value = place_in(node, value >> 16, (uint16_t)value) / V8_WORD * V8_WORD + size % 2;
        size = V8_WORD;
    }
    memcpy(node->bytes + offset / size * size, &value, size);
}

static bool describe(World *world)
{
    struct walk_runtime description;
    return v8_class.describe(world->runtime, &description, NULL) == RUNTIME_READY;
}

static bool start(World *world)
{
    ElfFile *file = elf_file_from_bytes(world->node.bytes, FAKE_NODE_PROGRAM_BYTES);
    if (!file)
        return false;
    world->home.binary = binary_new(world->home.frames, file, "/nonexistent/node", 1);
    world->runtime = v8_class.create(&world->home);
    return describe(world) && v8_class.probes->sites(&world->home);
}

static void read_event(World *world, const Trace *trace, ProbeKind kind, unsigned object)
{
    struct probe_hit hit = {0};
    /* The probe copied its object earlier, maybe before the damage. */
    const FakeNode *then = object & FROM_BEFORE ? world->sound : &world->node;
    memcpy(hit.object,
           then->bytes + (place_in(then, FAKE_NODE_OBJECTS, object % FROM_BEFORE) - FAKE_NODE_BASE),
           sizeof hit.object);
    RuntimeEvent event = {0};
    if (!v8_class.probes->read_event(world->runtime, kind, &hit, trace, &event))
        return;
    g_assert_true(g_str_is_ascii(event.detail) && event.depth <= EVENT_MAX_FRAMES);
    for (uint32_t i = 0; i < event.depth; i++)
        check(&world->namer, event.frames[i]);
}

/* The bytes of `choices`: the code, the epoch, the number of notes, the frame's flags, the kind of event, its
 * second argument, and two for its object. */
static void sample(World *world, Step step, unsigned where, Cursor choices)
{
    const FakeNode *node = &world->node;
    struct walk_frame frame = {.pc =
                                   node->codes[cursor_uint(&choices, 1) % G_N_ELEMENTS(node->codes)] + where};
    struct walk_note notes[] = {
        {0, V8_NOTE_HEAP << V8_NOTE_SHIFT, {node->heap, cursor_uint(&choices, 1) % 2}},
        {0, V8_NOTE_IDENTITY << V8_NOTE_SHIFT, {node->clues.shared, node->clues.identity}},
        {0, V8_NOTE_SLOTS << V8_NOTE_SHIFT | node->clues.offset, {node->clues.bytecode, 0}}};
    struct walk_registers top = {.pc = frame.pc, .r[WALK_ARGUMENT_3] = frame.pc};
    Trace trace = {.top = &top, .frames = &frame, .depth = 1, .notes = notes, .described = true};
    trace.note_count = cursor_uint(&choices, 1) % (G_N_ELEMENTS(notes) + 1);
    frame.flags = cursor_uint(&choices, 1);
    ProbeKind kind = cursor_uint(&choices, 1) % PROBE_SURVEY;
    top.r[WALK_ARGUMENT_2] = cursor_uint(&choices, 1);
    if (step == STEP_EVENT) {
        read_event(world, &trace, kind, cursor_uint(&choices, 2));
        return;
    }
    v8_class.top_code_start(world->runtime, &trace);
    v8_class.name_stack(world->runtime, &trace, &world->namer);
    if (v8_class.locate_code(world->runtime, &trace, &frame, &(RuntimeCode){0}))
        v8_class.name_instruction(world->runtime, &trace, &frame, &frame, &world->namer);
}

static void survey(World *world, Step step, unsigned where, uint64_t feedback)
{
    const RuntimeProbes *probes = v8_class.probes;
    const FakeNode *node = &world->node;
    if (!world->survey)
        world->survey = probes->survey_new(&world->home);
    if (step == STEP_DIGEST) {
        uint64_t site =
            where < G_N_ELEMENTS(node->sites) ? node->sites[where] : place_in(node, FAKE_NODE_OBJECTS, where);
        probes->survey_note(world->survey, &(struct walk_note){.word = {site, feedback}}, 1);
    } else if (step == STEP_SCAN) {
        probes->survey_work(world->survey);
    } else {
        json_t *sites = probes->survey_report(world->survey);
        for (size_t i = 0; i < json_array_size(sites); i++)
            g_assert_true(json_is_string(json_object_get(json_array_get(sites, i), "name")));
        json_decref(sites);
        probes->survey_free(g_steal_pointer(&world->survey));
    }
}

static void run(World *world, Cursor input)
{
    for (unsigned count = 0; count < MAX_STEPS && cursor_left(&input); count++) {
        unsigned what = cursor_uint(&input, 1), where = cursor_uint(&input, 2);
        uint64_t value = cursor_uint(&input, sizeof value);
        Step step = what % STEPS;
        if (step <= STEP_POINT)
            damage(&world->node, step, what / STEPS, where, value);
        else if (!world->runtime && !start(world))
            return;
        else if (step >= STEP_DIGEST)
            survey(world, step, where, value);
        else if (step != STEP_TICK)
            sample(world, step, where, cursor_over(&value, sizeof value));
        else if (describe(world))
            frame_table_sweep(world->home.frames);
    }
}

static const FakeNode *sound_node(unsigned choice)
{
    static FakeNode nodes[2 * FAKE_NODE_VERSIONS];
    choice %= G_N_ELEMENTS(nodes);
    if (!nodes[choice].heap) {
        fake_node_build(&nodes[choice], choice / 2, choice % 2);
        g_autofree char *maps = g_strdup_printf("%" PRIx64 "-%" PRIx64 " rw-p 00000000 00:00 0\n",
                                                FAKE_NODE_BASE, FAKE_V8_BASE + FAKE_V8_BYTES);
        sandbox_write_bytes(sandbox_shared(), "maps", maps, strlen(maps));
    }
    return &nodes[choice];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Cursor input = cursor_over(data, size);
    g_autoptr(FrameTable) frames = frame_table_new();
    g_autoptr(Target) target = sandbox_target(sandbox_shared());
    World world = {.namer = {check, machine_frame, push_machine, truncate_stack},
                   .sound = sound_node(cursor_uint(&input, 1))};
    world.node = *world.sound;
    world.memory = fake_memory(FAKE_NODE_BASE, world.node.bytes, sizeof world.node.bytes);
    world.home = (RuntimeHome){
        .frames = frames, .target = target, .memory = &world.memory.memory, .bias = world.node.bias};
    run(&world, input);
    g_clear_pointer(&world.survey, v8_class.probes->survey_free);
    g_clear_pointer(&world.runtime, v8_class.destroy);
    binary_free(world.home.binary);
    return 0;
}
