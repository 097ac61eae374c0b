#include "daemon/runtimes/v8/builtins.h"
#include "daemon/symbols/binary_private.h"
#include "tests/support/fake_node.h"
#include "tests/support/unit.h"

typedef struct {
    FakeNode node;
    FakeMemory memory;
    V8Layout layout;
    RuntimeHome home;
    V8Heap heap;
} World;

static int set_up(void **state)
{
    World *world = *state = g_new0(World, 1);
    FakeNode *node = &world->node;
    fake_node_build(node, 1, true);
    world->memory = fake_memory(FAKE_NODE_BASE, node->bytes, sizeof node->bytes);
    world->home =
        (RuntimeHome){.frames = frame_table_new(), .memory = &world->memory.memory, .bias = node->bias};
    ElfFile *file = elf_file_from_bytes(node->bytes, FAKE_NODE_PROGRAM_BYTES);
    world->home.binary = binary_new(world->home.frames, file, "/nonexistent/node", 1);
    world->heap = (V8Heap){.memory = world->home.memory, .layout = &world->layout, .address = node->heap};
    return !v8_layout_read(&world->layout, world->home.binary, NULL);
}

static int tear_down(void **state)
{
    g_autofree World *world = *state;
    binary_free(world->home.binary);
    frame_table_free(world->home.frames);
    return 0;
}

static const char *first_name(World *world, V8Builtins *builtins)
{
    uint32_t within;
    uint64_t base = v8_builtins_locate(builtins, &world->heap);
    return v8_builtins_at(builtins, &world->home, base, base, &within)->frame->info.name;
}

TEST(processes_whose_tables_agree_share_them)
{
    World *world = *state;
    V8Builtins *first = v8_builtins_read(&world->home, &world->heap, NULL);
    V8Builtins *second = v8_builtins_read(&world->home, &world->heap, first);
    assert_non_null(first);
    assert_ptr_equal(second, first);
    v8_builtins_unref(first);
    v8_builtins_unref(second);
}

TEST(an_earlier_process_s_spoilt_table_names_nothing_of_a_later_one)
{
    World *world = *state;
    uint64_t *entry = (uint64_t *)(world->node.bytes + FAKE_NODE_PROGRAM_BYTES), sound = world->node.codes[3];
    while (*entry != sound)
        entry++;
    *entry += 100 * V8_CODE_ALIGNMENT;
    V8Builtins *spoilt = v8_builtins_read(&world->home, &world->heap, NULL);
    assert_string_not_equal(first_name(world, spoilt), "Builtins_DeoptimizationEntry_Eager");

    *entry = sound;
    V8Builtins *own = v8_builtins_read(&world->home, &world->heap, spoilt);
    assert_string_equal(first_name(world, own), "Builtins_DeoptimizationEntry_Eager");
    v8_builtins_unref(spoilt);
    v8_builtins_unref(own);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(processes_whose_tables_agree_share_them),
        CASE(an_earlier_process_s_spoilt_table_names_nothing_of_a_later_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
