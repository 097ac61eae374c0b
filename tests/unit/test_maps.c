#include "daemon/process/maps.h"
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_page_belongs_to_the_last_mapping_that_covered_it),
        cmocka_unit_test(only_executable_lines_of_proc_maps_count_and_paths_keep_their_spaces),
        cmocka_unit_test(mappings_past_the_limit_are_left_out),
        cmocka_unit_test(cutting_one_mapping_into_pieces_keeps_to_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
