#include "daemon/symbols/kernel.h"
#include "tests/support/sandbox.h"
#include "tests/support/unit.h"

#include <inttypes.h>

#define TEXT UINT64_C(0xffffffff81000000)
#define MODULES UINT64_C(0xffffffffc0000000)

static const char kallsyms[] = "0000000000001000 A fixed_percpu_data\n"
                               "ffffffff81000000 T _stext\n"
                               "ffffffff81000000 T startup_64\n"
                               "ffffffff81000000 T _text\n"
                               "ffffffff810000f0 t __pfx_copy_page\n"
                               "ffffffff81000100 t copy_page.isra.0\n"
                               "ffffffff81000200 T _etext\n"
                               "ffffffff82000000 t freed_at_boot\n"
                               "ffffffffc0000100 t ext4_write\t[ext4]\n"
                               "ffffffffc0000200 d ext4_table\t[ext4]\n"
                               "ffffffffc0000000 t ext4_read\t[ext4]\n"
                               "ffffffffc0100000 t bpf_prog_1_filter\t[bpf]\n";

typedef struct {
    Sandbox *box;
    FrameTable *frames;
    KernelSymbols *symbols;
} World;

static int set_up(void **state)
{
    World *world = *state = g_new(World, 1);
    *world = (World){sandbox_new(), frame_table_new(), NULL};
    g_autofree char *path = sandbox_path(world->box, "kallsyms");
    world->symbols = kernel_symbols_new(world->frames, path);
    sandbox_write(world->box, "kallsyms", kallsyms);
    sandbox_write(world->box, "modules", "ext4 4096 1 - Live 0xffffffffc0000000\n");
    return 0;
}

static int tear_down(void **state)
{
    g_autofree World *world = *state;
    kernel_symbols_free(world->symbols);
    frame_table_free(world->frames);
    sandbox_free(world->box);
    return 0;
}

static const char *name_at(World *world, uint64_t address)
{
    return kernel_symbols_at(world->symbols, address)->info.name;
}

TEST(code_is_named_and_the_rest_is_unknown)
{
    World *world = *state;
    assert_string_equal(name_at(world, TEXT), "startup_64");
    assert_string_equal(name_at(world, TEXT + 0x1ff), "copy_page");
    assert_string_equal(name_at(world, TEXT + 0x200), FRAME_NAME_UNKNOWN);
    assert_string_equal(name_at(world, TEXT + 0x1000000), FRAME_NAME_UNKNOWN);
    assert_string_equal(name_at(world, MODULES + 0xff), "ext4_read");
    assert_string_equal(kernel_symbols_at(world->symbols, MODULES + 0x100)->info.module, "ext4");
    assert_string_equal(name_at(world, MODULES + 0x200), FRAME_NAME_UNKNOWN);
    assert_true(kernel_symbols_is_fixed(world->symbols, TEXT));
    assert_false(kernel_symbols_is_fixed(world->symbols, MODULES));
}

TEST(programs_come_and_go)
{
    World *world = *state;
    uint64_t program = MODULES + 0x100000;
    assert_string_equal(name_at(world, program + 8), "bpf_prog_1_filter");
    kernel_symbols_note(world->symbols, program, 64, NULL);
    assert_string_equal(name_at(world, program + 8), FRAME_NAME_UNKNOWN);
    kernel_symbols_note(world->symbols, program, 64, "bpf_prog_2_probe");
    assert_string_equal(name_at(world, program + 8), "bpf_prog_2_probe");
    assert_string_equal(name_at(world, program + 64), FRAME_NAME_UNKNOWN);
}

TEST(a_module_that_takes_another_s_place_is_noticed)
{
    World *world = *state;
    assert_string_equal(name_at(world, MODULES), "ext4_read");
    sandbox_run(world->box, "sed -i s/ext4/xfs/g kallsyms modules; sleep 1.1");
    assert_string_equal(name_at(world, MODULES), "xfs_read");
}

TEST(hidden_addresses_name_nothing)
{
    World *world = *state;
    sandbox_run(world->box, "sed -i 's/^[0-9a-f]*/0000000000000000/' kallsyms");
    assert_string_equal(name_at(world, TEXT), FRAME_NAME_UNKNOWN);
}

TEST(random_names_survive_packing)
{
    enum {
        COUNT = 5000
    };
    World *world = *state;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GString) name = g_string_new("f");
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    uint64_t starts[COUNT + 1] = {TEXT};
    for (int i = 0; i < COUNT; i++) {
        g_string_truncate(name, g_rand_int_range(random, 1, name->len + 1));
        for (int added = g_rand_int_range(random, 0, 20); added > 0; added--)
            g_string_append_c(name, g_rand_int_range(random, 'a', 'd'));
        g_ptr_array_add(names, g_strdup(name->str));
        g_string_append_printf(text, "%" PRIx64 " T %s\n", starts[i], name->str);
        starts[i + 1] = starts[i] + (1 << g_rand_int_range(random, 0, 17));
    }
    g_string_append_printf(text, "%" PRIx64 " T _etext\n", starts[COUNT]);
    sandbox_write(world->box, "kallsyms", text->str);
    for (int i = 0; i < COUNT; i++) {
        assert_string_equal(name_at(world, starts[i]), names->pdata[i]);
        assert_string_equal(name_at(world, starts[i + 1] - 1), names->pdata[i]);
    }
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(code_is_named_and_the_rest_is_unknown),
        CASE(programs_come_and_go),
        CASE(a_module_that_takes_another_s_place_is_noticed),
        CASE(hidden_addresses_name_nothing),
        CASE(random_names_survive_packing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
