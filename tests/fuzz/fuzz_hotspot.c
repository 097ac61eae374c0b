/* HotSpot's walker and reader. The input says where a sample starts, then damages a sound JVM: each three
 * bytes are a place and a new value. It is also read, as it is, for the tables and lists of a starting JVM.
 */
#include "tests/fuzz/fuzz.h"
#include "tests/support/fake_jvm.h"

enum {
    MODERN = 1,
    EXACT = 2,
    MOVED = 4,
    COMPRESSED = 8,
    LATE_BARRIERS = 16
};

static uint64_t take_address(Cursor *input)
{
    return FAKE_JVM_BASE + cursor_uint(input, 2) % FAKE_JVM_SIZE;
}

static void sample_damaged(Cursor *input)
{
    unsigned choices = cursor_uint(input, 1);
    g_autoptr(FakeJvm) fake = fake_jvm_new(choices & MODERN);
    struct walk *w = &fake->walk;
    fake->jvm.description.continuations.compressed = !!(choices & COMPRESSED);
    fake->jvm.description.barriers_move_sp = !!(choices & LATE_BARRIERS);
    w->at.exact = !!(choices & EXACT);
    if (choices & MOVED) {
        __u64 *registers[] = {&w->at.pc,           &w->at.sp,           &w->at.fp,
                              &w->top.r[WALK_RAX], &w->top.r[WALK_RBX], &w->top.r[WALK_R13]};
        for (size_t i = 0; i < G_N_ELEMENTS(registers); i++)
            *registers[i] = take_address(input);
    }
    /* Twice, so that the second sample meets what the first has cached. */
    for (size_t left = cursor_left(input) / 2, turn = 0; turn < 2; turn++, left = 0) {
        while (cursor_left(input) > left) {
            uint64_t address = take_address(input);
            fake_jvm_put(fake, address, cursor_uint(input, 1), 1);
        }
        fake_jvm_sample(fake);
        g_autofree char *names = fake_jvm_name(fake);
        g_assert(g_utf8_validate(names, -1, NULL));
    }
}

/* With the input at address 0, its small numbers are pointers into itself. */
static void start_on(const uint8_t *data, size_t size)
{
    FakeMemory memory = fake_memory(0, data, size);
    HotspotLayout layout;
    hotspot_layout_parse(&layout, &memory.memory, 0, size / 2, NULL);

    Jvm jvm = {.memory = &memory.memory, .symbols = {.stub_list = 8}};
    jvm.layout = (HotspotLayout){
        .vm = {.interpreter = 16, .perf_data = 24},
        .cache = {.heaps = 32, .start = 40, .end = 48, .heap_array = 8},
        .queue = {.end = 8, .codelet_size = 8},
    };
    Stubs stubs;
    stubs_init(&stubs);
    jvm_describe(&jvm);
    stubs_read_interpreter(&stubs, &jvm, NULL);
    stubs_update(&stubs, &jvm);
    stubs_find(&stubs, size);
    stubs_clear(&stubs);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Cursor input = cursor_over(data, size);
    sample_damaged(&input);
    start_on(data, size);
    return 0;
}
