#include "daemon/model/clock.h"
#include "daemon/process/files.h"
#include "daemon/symbols/code_map.h"
#include "daemon/symbols/perf_map.h"
#include "tests/support/unit.h"

#include <fcntl.h>
#include <glib/gstdio.h>
#include <unistd.h>

#define UNSTAMPED (-1)

/* The test process publishes its own map, where profd looks for it. */
typedef struct {
    FrameTable *frames;
    Target *self;
    JitSymbols *symbols;
    char *path;
} World;

static void start_process(World *world, int64_t started_ns)
{
    jit_symbols_free(world->symbols);
    world->symbols = jit_symbols_new(world->frames, world->self, started_ns);
}

static int set_up(void **state)
{
    World *world = *state = g_new(World, 1);
    *world =
        (World){frame_table_new(), target_new(getpid()), NULL, g_strdup_printf("/tmp/perf-%d.map", getpid())};
    g_unlink(world->path);
    start_process(world, clock_now_ns(CLOCK_REALTIME_COARSE));
    return 0;
}

static int tear_down(void **state)
{
    g_autofree World *world = *state;
    g_unlink(world->path);
    g_free(world->path);
    jit_symbols_free(world->symbols);
    target_free(world->self);
    frame_table_free(world->frames);
    return 0;
}

/* File times have the coarse clock's grain. */
static void let_ticks_pass(void)
{
    g_usleep(60 * 1000);
}

static JitMoment now_with(int64_t map_size)
{
    return (JitMoment){clock_now_ns(CLOCK_MONOTONIC), map_size};
}

/* Returns the moment of a sample that is taken just afterwards. */
static JitMoment write_map(World *world, int flags, const char *text)
{
    AUTO_CLOSE int fd = open(world->path, O_WRONLY | O_CREAT | flags, 0600);
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    return now_with(lseek(fd, 0, SEEK_END));
}

static JitMoment append(World *world, const char *text)
{
    return write_map(world, O_APPEND, text);
}

static JitMoment rewrite(World *world, const char *text)
{
    int64_t size = write_map(world, O_TRUNC, text).map_size;
    let_ticks_pass();
    return now_with(size);
}

static const char *name_in(JitSymbols *symbols, uint64_t address, JitMoment moment)
{
    JitCode code;
    return jit_symbols_at(symbols, address, moment, &code) ? code.frame->info.name : "";
}

#define assert_name(address, moment, expected)                                                               \
    assert_string_equal(name_in(((World *)*state)->symbols, address, moment), expected)

TEST(numbers_may_be_spelled_in_any_usual_way)
{
    JitMoment moment = append(*state, "\xef\xbb\xbf"
                                      "a00 10 plain\n0xb00 0x10 both\n0XC00 10 upper\r\n\n"
                                      "0000000000000D00\t1A   two words\nnot a line\ne00 0 empty\nf00 10\n");
    assert_name(0xa0f, moment, "plain");
    assert_name(0xa10, moment, "");
    assert_name(0xb00, moment, "both");
    assert_name(0xc00, moment, "upper");
    assert_name(0xd19, moment, "two words");
    assert_name(0xe00, moment, "");
    assert_name(0xf00, moment, "");
}

TEST(v8_s_bytecode_is_not_kept)
{
    JitMoment moment = append(*state, "1000 378 JS:~entry a.js:1:1\n2036 378 JS:~unaligned a.js:1:1\n"
                                      "3000 6 LazyCompile:~short a.js:1\n4000 6 JS:*fast a.js:1:1\n");
    assert_name(0x1000, moment, "entry");
    assert_name(0x2036, moment, "");
    assert_name(0x3000, moment, "");
    assert_name(0x4000, moment, "fast");
}

TEST(a_sample_has_the_name_of_its_own_time)
{
    JitMoment first = append(*state, "100 100 first\n"), second = append(*state, "100 40 second\n");
    JitMoment third = append(*state, "140 40 third\n");
    assert_name(0x150, first, "first");
    assert_name(0x110, second, "second");
    assert_name(0x150, second, "");
    assert_name(0x150, third, "third");
    assert_name(0x150, first, "");
}

TEST(without_a_stamp_a_reused_address_is_unknown_until_the_map_is_older)
{
    append(*state, "100 100 first\n300 10 steady\n");
    JitMoment between = now_with(UNSTAMPED);
    append(*state, "100 40 second\n140 40 third\n");
    assert_name(0x110, between, "");
    assert_name(0x150, between, "");
    assert_name(0x300, between, "steady");
    assert_name(0x110, now_with(UNSTAMPED), "second");
}

TEST(a_torn_line_counts_once_it_is_whole)
{
    JitMoment torn = append(*state, "100 10 whole\n200 10 hal");
    assert_name(0x200, torn, "");
    assert_name(0x100, torn, "whole");
    assert_name(0x200, append(*state, "ves\n"), "halves");
}

TEST(a_block_buffered_writer_s_coming_lines_are_used_unless_the_address_is_reused)
{
    g_autofree char *padding = g_strnfill(4096 - strlen("100 10 old\n\n200 10 pend"), '#');
    g_autofree char *block = g_strdup_printf("100 10 old\n%s\n200 10 pend", padding);
    JitMoment flushed = append(*state, block);
    append(*state, "ing\n100 20 new\n300 10 later\n");
    assert_name(0x200, flushed, "pending");
    assert_name(0x110, flushed, "");
    assert_name(0x100, flushed, "old");
}

TEST(a_map_rewritten_to_the_same_size_gives_the_new_names)
{
    assert_name(0x100, append(*state, "100 10 aaaa\n"), "aaaa");
    JitMoment before = now_with(strlen("100 10 aaaa\n"));
    let_ticks_pass();
    JitMoment after = rewrite(*state, "100 10 bbbb\n");
    assert_name(0x100, before, "aaaa");
    assert_name(0x100, after, "bbbb");
    assert_name(0x100, rewrite(*state, "100 10 cccc\n200 10 longer\n"), "cccc");
}

TEST(a_map_replaced_by_another_file_gives_the_new_names)
{
    World *world = *state;
    JitMoment moment = append(world, "100 10 old\n");
    assert_name(0x100, moment, "old");
    g_unlink(world->path);
    assert_name(0x100, now_with(moment.map_size), "old");
    append(world, "300 10 other\n100 10 new\n");
    let_ticks_pass();
    assert_name(0x100, now_with(moment.map_size), "new");
}

TEST(a_late_map_is_found)
{
    World *world = *state;
    assert_name(0x100, now_with(UNSTAMPED), "");
    assert_null(jit_symbols_source(world->symbols));
    append(world, "100 10 late\n");
    assert_name(0x100, now_with(UNSTAMPED), "late");
    assert_string_equal(jit_symbols_source(world->symbols), "perf map");
}

static void leave_stale_map(World *world, const char *text)
{
    append(world, text);
    let_ticks_pass();
    start_process(world, clock_now_ns(CLOCK_REALTIME_COARSE));
}

TEST(a_stale_map_counts_only_from_where_this_process_appends)
{
    World *world = *state;
    leave_stale_map(world, "100 10 stale\n");
    assert_name(0x100, now_with(UNSTAMPED), "");
    assert_null(jit_symbols_source(world->symbols));
    JitMoment moment = append(world, "200 10 fresh\n");
    assert_name(0x100, moment, "");
    assert_name(0x200, moment, "fresh");
}

TEST(a_stale_map_that_is_emptied_counts_from_its_start)
{
    leave_stale_map(*state, "100 10 stale\n");
    assert_name(0x100, now_with(UNSTAMPED), "");
    assert_name(0x100, rewrite(*state, "100 10 fresh\n200 10 more\n"), "fresh");
}

TEST(a_stale_map_that_python_has_already_added_to_gives_only_python_s_names)
{
    leave_stale_map(*state, "100 10 stale\n200 b py::old:a.py\n");
    JitMoment moment = append(*state, "200 b py::new:b.py\n");
    assert_name(0x100, moment, "");
    assert_name(0x200, moment, "new");
}

TEST(a_child_keeps_the_names_of_the_moment_it_was_forked)
{
    World *world = *state;
    g_autoptr(Target) gone = target_new(getpid());
    target_retire(gone);
    JitMoment forked = append(world, "100 10 inherited\n");
    g_autoptr(JitSymbols) child = jit_symbols_fork(world->symbols, gone, 0, forked);
    JitMoment later = append(world, "200 10 parent's own\n");
    assert_name(0x200, later, "parent's own");
    g_clear_pointer(&world->symbols, jit_symbols_free);
    assert_string_equal(name_in(child, 0x100, now_with(UNSTAMPED)), "inherited");
    assert_string_equal(name_in(child, 0x200, now_with(UNSTAMPED)), "");
}

TEST(holes_and_endless_lines_are_passed_over)
{
    World *world = *state;
    g_autofree char *endless = g_strnfill(200000, 'a');
    append(world, "100 10 ");
    append(world, endless);
    append(world, " 10 not a line\n200 10 before\n");
    assert_int_equal(truncate(world->path, INT64_C(100) << 30), 0);
    JitMoment moment = append(world, "300 10 after\n");
    assert_name(0x200, moment, "before");
    assert_name(0x300, moment, "after");
    assert_int_equal(strlen(name_in(world->symbols, 0x100, moment)), FRAME_MAX_TEXT);
}

TEST(a_huge_backlog_gives_its_latest_lines_at_once_and_the_rest_in_time)
{
    g_autoptr(GString) lines = g_string_new("1000000 10 earliest\n");
    for (int i = 0; lines->len < 32 << 20; i++)
        g_string_append_printf(lines, "%x 100 an earlier function of the same address %d\n", i % 999 * 256,
                               i);
    append(*state, lines->str);
    JitMoment moment = append(*state, "100 100 latest\n");
    assert_name(0x100, moment, "latest");
    for (int tries = 0; !*name_in(((World *)*state)->symbols, 0x1000000, moment) && tries < 5000; tries++)
        g_usleep(10 * 1000);
    assert_name(0x1000000, moment, "earliest");
    assert_name(0x100, moment, "latest");
}

/* Against a map that keeps every byte's owner. */
TEST(random_pieces_end_those_that_they_meet)
{
    enum {
        SPACE = 20000,
        ROUNDS = 30000,
        GAP = ROUNDS
    };
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(CodeMap) map = code_map_new();
    g_autofree uint32_t *owners = g_new0(uint32_t, SPACE);
    for (uint32_t round = 1; round < ROUNDS; round++) {
        uint32_t size = g_rand_int_range(random, 1, round % 500 ? 24 : 3000);
        uint32_t start = g_rand_int_range(random, 0, SPACE - size), last_owner = owners[start + size - 1];
        bool was_used = false;
        for (uint32_t i = start; i < start + size; owners[i++] = round)
            was_used |= owners[i] != 0;
        for (uint32_t i = start + size; last_owner && i < SPACE && owners[i] == last_owner; i++)
            owners[i] = GAP;
        code_map_add(map, (CodePiece){.start = start, .size = size, .born = round, .name_hash = round});
        assert_int_equal(code_map_find(map, start)->is_reused, was_used);

        uint32_t probe = g_rand_int_range(random, 0, SPACE);
        const CodePiece *piece = code_map_find(map, probe);
        assert_int_equal(piece ? piece->born : 0, owners[probe] % GAP);
    }
    assert_in_range(code_map_count(map), 1, SPACE / 4);
}

TEST(a_map_s_memory_follows_its_pieces_when_large_ones_replace_small)
{
    g_autoptr(CodeMap) map = code_map_new();
    for (uint32_t size = 1; size <= 16; size *= 16)
        for (uint64_t start = 0; start < 16000; start += size)
            code_map_add(map, (CodePiece){.start = start, .size = size});
    assert_int_equal(code_map_count(map), 1000);
    assert_in_range(code_map_bytes(map), 1, 3 * 1000 * sizeof(CodePiece));
}

TEST(a_map_full_of_bytecode_keeps_the_code_near_samples)
{
    World *world = *state;
    g_autoptr(CodeMap) map = code_map_new();
    Frame *frame = frame_table_intern(world->frames, &(FrameInfo){.name = "hot"});
    code_map_add(map, (CodePiece){.start = 0x1000, .size = 1, .frame = frame_ref(frame), .is_named = true});
    code_map_add(map, (CodePiece){.start = 0x2000, .size = 1});
    for (uint64_t i = 0; i < 2 * CODE_MAP_MAX_PIECES; i++)
        code_map_add(map, (CodePiece){.start = UINT32_MAX + i, .size = 1, .born = i});
    assert_non_null(code_map_find(map, 0x2000));
    assert_null(code_map_find(map, UINT32_MAX));
}

TEST(a_full_map_keeps_the_newest_and_the_sampled)
{
    World *world = *state;
    g_autoptr(CodeMap) map = code_map_new();
    Frame *frame = frame_table_intern(world->frames, &(FrameInfo){.name = "hot"});
    code_map_add(map, (CodePiece){.start = 1, .size = 1, .frame = frame_ref(frame), .is_named = true});
    uint64_t last = 3 * CODE_MAP_MAX_PIECES;
    for (uint64_t start = 2; start <= last; start++)
        code_map_add(map, (CodePiece){.start = start, .size = 1, .born = start});
    assert_in_range(code_map_count(map), CODE_MAP_MAX_PIECES / 4, CODE_MAP_MAX_PIECES);
    assert_non_null(code_map_find(map, last - 1000));
    assert_non_null(code_map_find(map, 1));
    code_map_add(map, (CodePiece){.start = 1, .size = 1, .name_hash = 1});
    assert_int_equal(frame->references, 0);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(numbers_may_be_spelled_in_any_usual_way),
        CASE(v8_s_bytecode_is_not_kept),
        CASE(a_sample_has_the_name_of_its_own_time),
        CASE(without_a_stamp_a_reused_address_is_unknown_until_the_map_is_older),
        CASE(a_torn_line_counts_once_it_is_whole),
        CASE(a_block_buffered_writer_s_coming_lines_are_used_unless_the_address_is_reused),
        CASE(a_map_rewritten_to_the_same_size_gives_the_new_names),
        CASE(a_map_replaced_by_another_file_gives_the_new_names),
        CASE(a_late_map_is_found),
        CASE(a_stale_map_counts_only_from_where_this_process_appends),
        CASE(a_stale_map_that_is_emptied_counts_from_its_start),
        CASE(a_stale_map_that_python_has_already_added_to_gives_only_python_s_names),
        CASE(a_child_keeps_the_names_of_the_moment_it_was_forked),
        CASE(holes_and_endless_lines_are_passed_over),
        CASE(a_huge_backlog_gives_its_latest_lines_at_once_and_the_rest_in_time),
        CASE(random_pieces_end_those_that_they_meet),
        CASE(a_map_s_memory_follows_its_pieces_when_large_ones_replace_small),
        CASE(a_map_full_of_bytecode_keeps_the_code_near_samples),
        CASE(a_full_map_keeps_the_newest_and_the_sampled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
