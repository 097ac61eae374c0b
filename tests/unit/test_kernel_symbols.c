#include "daemon/symbols/kernel.h"
#include "tests/support/unit.h"

#define TEXT UINT64_C(0xffffffff81000000)
#define MODULES UINT64_C(0xffffffffc0000000)

typedef struct {
    FrameTable *frames;
    KernelSymbols *symbols;
    const char *answer;
    unsigned questions;
    bool is_fixed;
} World;

static const char *look_up(void *context, uint64_t address G_GNUC_UNUSED)
{
    World *world = context;
    world->questions++;
    return world->answer;
}

static int set_up(void **state)
{
    World *world = *state = g_new0(World, 1);
    world->frames = frame_table_new();
    world->symbols = kernel_symbols_new(world->frames, look_up, world);
    return 0;
}

static int tear_down(void **state)
{
    g_autofree World *world = *state;
    kernel_symbols_free(world->symbols);
    frame_table_free(world->frames);
    return 0;
}

/* `answer` is what the kernel would say if it were asked. */
static const FrameInfo *at(World *world, uint64_t address, const char *answer)
{
    world->answer = answer;
    return &kernel_symbols_at(world->symbols, address, &world->is_fixed)->info;
}

TEST(one_question_names_a_whole_function)
{
    World *world = *state;
    assert_string_equal(at(world, TEXT + 0x110, "copy_page.isra.0+0x10/0x100")->name, "copy_page");
    assert_true(world->is_fixed);
    assert_string_equal(at(world, TEXT + 0x100, "")->name, "copy_page");
    assert_string_equal(at(world, TEXT + 0x1ff, "")->module, "kernel");
    assert_true(world->is_fixed);
    assert_int_equal(world->questions, 1);
    assert_string_equal(at(world, TEXT + 0x200, "0xffffffff81000200")->name, FRAME_NAME_UNKNOWN);
    assert_false(world->is_fixed);
}

TEST(programs_come_and_go)
{
    World *world = *state;
    const FrameInfo *old = at(world, MODULES + 8, "bpf_prog_0123456789abcdef_filter+0x8/0x40");
    assert_string_equal(old->module, "bpf");
    assert_false(world->is_fixed);
    kernel_symbols_note(world->symbols, MODULES, 64, NULL);
    assert_string_equal(at(world, MODULES + 8, "0x0")->name, FRAME_NAME_UNKNOWN);
    kernel_symbols_note(world->symbols, MODULES, 64, "bpf_prog_2_probe");
    assert_string_equal(at(world, MODULES + 8, "later+0x8/0x40")->name, "bpf_prog_2_probe");
    assert_string_equal(at(world, MODULES + 64, "0x0")->name, FRAME_NAME_UNKNOWN);
    assert_string_equal(at(world, TEXT, "bpf_prog_load+0x0/0x40")->module, "kernel");
}

TEST(a_module_that_takes_another_s_place_is_noticed)
{
    World *world = *state;
    assert_string_equal(at(world, MODULES, "ext4_read+0x0/0x100 [ext4]")->module, "ext4");
    assert_false(world->is_fixed);
    g_usleep(G_USEC_PER_SEC * 11 / 10);
    assert_string_equal(at(world, MODULES, "xfs_read+0x0/0x80 [xfs]")->name, "xfs_read");
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(one_question_names_a_whole_function),
        CASE(programs_come_and_go),
        CASE(a_module_that_takes_another_s_place_is_noticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
