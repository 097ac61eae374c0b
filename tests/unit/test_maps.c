#include "daemon/process/table.h"
#include "tests/support/unit.h"

#include <sys/sysmacros.h>

#define PAGE 4096

TEST(each_page_belongs_to_the_last_mapping_that_covered_it)
{
    enum {
        PAGES = 200
    };
    struct {
        bool mapped;
        uint64_t inode, offset;
    } truth[PAGES] = {0};
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    g_auto(Maps) maps = {0};
    maps_init(&maps);
    for (uint64_t round = 1; round < 2000; round++) {
        uint64_t first = g_rand_int_range(random, 0, PAGES - 20), count = g_rand_int_range(random, 1, 20);
        uint64_t inode = g_rand_boolean(random) ? round : 0;
        maps_add(&maps, &(MappedFile){.start = first * PAGE,
                                      .end = (first + count) * PAGE,
                                      .offset = PAGE,
                                      .inode = inode,
                                      .path = inode ? "/lib" : "//anon"});
        for (uint64_t i = 0; i < count; i++)
            truth[first + i] = (typeof(truth[0])){true, inode, (i + 1) * PAGE};

        for (uint64_t page = 0; page < PAGES; page++) {
            const Mapping *mapping = maps_find(&maps, page * PAGE);
            assert_int_equal(mapping != NULL, truth[page].mapped);
            assert_int_equal(mapping ? mapping->file.inode : 0, truth[page].inode);
            if (mapping && truth[page].inode)
                assert_int_equal(mapping->file.offset + page * PAGE - mapping->file.start,
                                 truth[page].offset);
        }
    }
}

static void add(void *maps, const MappedFile *file)
{
    maps_add(maps, file);
}

TEST(only_executable_lines_of_proc_maps_count_and_paths_keep_their_spaces)
{
    char text[] = "00400000-00401000 r--p 00000000 fe:01 77   /opt/my app/x\n"
                  "00401000-00402000 r-xp 00001000 fe:01 77   /opt/my app/x (deleted)\n"
                  "7f0000000000-7f0000001000 rwxp 00000000 00:00 0 \n"
                  "cut";
    g_auto(Maps) maps = {0};
    maps_init(&maps);
    maps_parse(text, add, &maps);
    assert_int_equal(maps.mappings->len, 2);
    assert_string_equal(maps_at(&maps, 0)->file.path, "/opt/my app/x (deleted)");
    assert_int_equal(maps_at(&maps, 0)->file.device, makedev(0xfe, 1));
    assert_int_equal(maps_at(&maps, 0)->file.offset, 0x1000);
    assert_int_equal(maps_at(&maps, 1)->kind, MAPPING_GENERATED);
}

TEST(mappings_past_the_limit_are_left_out)
{
    g_auto(Maps) maps = {0};
    maps_init(&maps);
    for (uint64_t i = 0; i < MAPS_LIMIT + 10; i++)
        maps_add(&maps, &(MappedFile){.start = 2 * i * PAGE, .end = (2 * i + 1) * PAGE, .path = ""});
    assert_int_equal(maps.mappings->len, MAPS_LIMIT);
}

TEST(cutting_one_mapping_into_pieces_keeps_to_the_limit)
{
    const uint64_t cuts = MAPS_LIMIT + 10;
    g_auto(Maps) maps = {0};
    maps_init(&maps);
    maps_add(&maps, &(MappedFile){.end = 2 * (cuts + 1) * PAGE, .inode = 1, .path = "/lib"});
    for (uint64_t i = 1; i <= cuts; i++)
        maps_add(&maps, &(MappedFile){.start = 2 * i * PAGE, .end = (2 * i + 1) * PAGE, .path = ""});
    assert_true(maps.mappings->len <= MAPS_LIMIT);
}

/* No real process has such a PID. */
#define FIRST_PID (1 << 23)

static Process *apply(ProcessTable *table, ProcessEvent event)
{
    Mapping *mapping;
    return process_table_apply(table, &event, &mapping);
}

static Process *start_with_mappings(ProcessTable *table, pid_t pid, uint64_t count, const char *path)
{
    Process *process = apply(table, (ProcessEvent){.kind = PROCESS_EXECED, .pid = pid});
    for (uint64_t i = 0; i < count; i++) {
        MappedFile file = {.start = i * PAGE, .end = (i + 1) * PAGE, .inode = i + 1, .path = path};
        apply(table, (ProcessEvent){.kind = PROCESS_MAPPED, .pid = pid, .file = file});
    }
    return process;
}

static Process *fork_of(ProcessTable *table, const Process *parent, pid_t pid)
{
    return apply(table, (ProcessEvent){.kind = PROCESS_FORKED, .pid = pid, .parent = parent->pid});
}

TEST(a_storm_of_large_forks_is_left_to_proc_and_small_ones_still_inherit)
{
    g_autoptr(ProcessTable) table = process_table_new(NULL, NULL);
    const Process *large = start_with_mappings(table, FIRST_PID, 1500, "/lib");
    const Process *small = start_with_mappings(table, FIRST_PID + 1, 200, "/lib");
    size_t copied = 0;
    for (pid_t pid = FIRST_PID + 2; pid < FIRST_PID + 5000; pid++) {
        const Process *child = fork_of(table, large, pid);
        assert_int_equal(child->maps.mappings->len, child->maps_are_whole ? 1500 : 0);
        copied += child->maps.mappings->len;
    }
    assert_in_range(copied * sizeof(Mapping), 1, 64 << 20);
    assert_int_equal(fork_of(table, small, FIRST_PID + 5000)->maps.mappings->len, 200);

    for (pid_t pid = FIRST_PID + 2; pid < FIRST_PID + 5000; pid++)
        apply(table, (ProcessEvent){.kind = PROCESS_EXECED, .pid = pid});
    assert_true(fork_of(table, large, FIRST_PID + 5001)->maps_are_whole);
}

TEST(processes_with_many_long_mappings_leave_room_for_a_modest_one)
{
    g_autoptr(ProcessTable) table = process_table_new(NULL, NULL);
    g_autofree char *path = g_strnfill(4000, 'x');
    size_t kept = 0;
    for (pid_t pid = FIRST_PID; pid < FIRST_PID + 100; pid++)
        kept += start_with_mappings(table, pid, 1000, path)->maps.mappings->len;
    assert_in_range(kept * strlen(path), 1, 128 << 20);
    assert_int_equal(start_with_mappings(table, FIRST_PID + 100, 1000, "/lib")->maps.mappings->len, 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_page_belongs_to_the_last_mapping_that_covered_it),
        cmocka_unit_test(only_executable_lines_of_proc_maps_count_and_paths_keep_their_spaces),
        cmocka_unit_test(mappings_past_the_limit_are_left_out),
        cmocka_unit_test(cutting_one_mapping_into_pieces_keeps_to_the_limit),
        cmocka_unit_test(a_storm_of_large_forks_is_left_to_proc_and_small_ones_still_inherit),
        cmocka_unit_test(processes_with_many_long_mappings_leave_room_for_a_modest_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
