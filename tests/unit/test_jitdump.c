#include "daemon/model/clock.h"
#include "daemon/symbols/jitdump.h"
#include "tests/support/unit.h"

#include <sys/mman.h>
#include <unistd.h>

/* As in the specification, tools/perf/Documentation/jitdump-specification.txt of Linux. */
typedef struct {
    uint32_t magic, version, size, machine, padding, pid;
    uint64_t time, flags;
} Header;

typedef struct {
    uint32_t type, size;
    uint64_t time;
    uint32_t pid, tid;
    uint64_t fields[5];
} Record;

enum {
    LOAD,
    MOVE,
    DEBUG_INFO
};

typedef struct {
    FrameTable *frames;
    JitDump *dump;
    int fd;
    GByteArray *unwritten;
} World;

static int set_up(void **state)
{
    World *world = *state = g_new(World, 1);
    *world = (World){frame_table_new(), NULL, memfd_create("dump", 0), g_byte_array_new()};
    world->dump = jitdump_new(world->frames, world->fd);
    Header header = {.magic = 0x4A695444, .version = 1, .size = sizeof header};
    g_byte_array_append(world->unwritten, (const uint8_t *)&header, sizeof header);
    return 0;
}

static int tear_down(void **state)
{
    g_autofree World *world = *state;
    jitdump_free(world->dump);
    frame_table_free(world->frames);
    g_byte_array_unref(world->unwritten);
    return 0;
}

static uint64_t now(void)
{
    return clock_now_ns(CLOCK_MONOTONIC);
}

static void add_load(World *world, uint64_t time_ns, uint64_t start, uint32_t size, const char *name)
{
    size_t fixed = offsetof(Record, fields[4]);
    Record record = {LOAD, fixed + strlen(name) + 1 + size, time_ns, .fields = {start, start, size}};
    g_autofree uint8_t *code = g_malloc0(size);
    g_byte_array_append(world->unwritten, (const uint8_t *)&record, fixed);
    g_byte_array_append(world->unwritten, (const uint8_t *)name, strlen(name) + 1);
    g_byte_array_append(world->unwritten, code, size);
}

static void add_record(World *world, Record record)
{
    g_byte_array_append(world->unwritten, (const uint8_t *)&record, sizeof record);
}

static void flush(World *world, size_t most)
{
    size_t size = MIN(most, world->unwritten->len);
    assert_int_equal(write(world->fd, world->unwritten->data, size), size);
    g_byte_array_remove_range(world->unwritten, 0, size);
}

static const char *name_at(World *world, uint64_t address, uint64_t time_ns)
{
    JitCode code;
    return jitdump_at(world->dump, address, time_ns, &code) ? code.frame->info.name : "";
}

TEST(records_count_from_their_own_time)
{
    World *world = *state;
    add_load(world, 10, 0x1000, 200000, "large");
    add_record(world, (Record){DEBUG_INFO, sizeof(Record), .time = 15});
    add_load(world, 20, 0x1000, 16, "small");
    add_record(world, (Record){MOVE, sizeof(Record), 30, .fields = {0x500, 0x1000, 0x500, 16}});
    flush(world, SIZE_MAX);
    assert_string_equal(name_at(world, 0x1000, 5), "");
    assert_string_equal(name_at(world, 0x1000, 19), "large");
    assert_string_equal(name_at(world, 0x1000, 20), "small");
    assert_string_equal(name_at(world, 0x1000, 19), "");
    assert_string_equal(name_at(world, 0x50f, 30), "small");
    assert_string_equal(name_at(world, 0x1000, 30), "");
}

TEST(a_file_cut_at_any_byte_gives_the_whole_records)
{
    World *world = *state;
    add_load(world, 10, 0x100, 16, "first");
    size_t after_second = world->unwritten->len;
    add_load(world, 20, 0x200, 16, "other");
    after_second = world->unwritten->len - after_second;
    while (world->unwritten->len) {
        assert_string_equal(name_at(world, 0x100, now()),
                            world->unwritten->len > after_second ? "" : "first");
        assert_string_equal(name_at(world, 0x200, now()), "");
        flush(world, 1);
    }
    assert_string_equal(name_at(world, 0x200, now()), "other");
}

TEST(with_another_clock_only_a_reused_address_is_in_doubt)
{
    World *world = *state;
    uint64_t wall = clock_now_ns(CLOCK_REALTIME), sampled = now();
    add_load(world, wall, 0x100, 16, "steady");
    add_load(world, wall, 0x200, 16, "first");
    add_load(world, wall, 0x200, 16, "second");
    flush(world, SIZE_MAX);
    assert_string_equal(name_at(world, 0x100, sampled), "steady");
    assert_string_equal(name_at(world, 0x200, sampled), "");
    assert_string_equal(name_at(world, 0x200, now()), "second");
}

TEST(after_damage_nothing_is_certain)
{
    World *world = *state;
    add_load(world, 10, 0x100, 16, "first");
    add_record(world, (Record){LOAD, .size = 3, .time = 20});
    flush(world, SIZE_MAX);
    assert_string_equal(name_at(world, 0x100, now()), "");
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(records_count_from_their_own_time),
        CASE(a_file_cut_at_any_byte_gives_the_whole_records),
        CASE(with_another_clock_only_a_reused_address_is_in_doubt),
        CASE(after_damage_nothing_is_certain),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
