#include "daemon/runtimes/v8/text.h"
#include "tests/support/fake_v8.h"
#include "tests/support/unit.h"

/* f starts on line 1 and calls on lines 2 and 3; g starts on line 6, and has its body on line 7. */
#define SOURCE "function f() {\n  g();\n  g();\n}\n\nconst g = () =>\n 1;"
enum {
    F_START = 10,
    FIRST_CALL = 17,
    SECOND_CALL = 24,
    G_START = 42,
    G_BODY = 49
};

typedef struct {
    FakeV8 *v8;
    uint64_t script, f, g;
} Program;

static Program program_in(FakeV8 *v8)
{
    uint64_t script = fake_v8_script(v8, "file:///app/a%20b.mjs", SOURCE);
    uint64_t f = fake_v8_function(v8, script, "f", F_START);
    return (Program){v8, script, f, fake_v8_function(v8, script, "g", G_START)};
}

static void record_positions(Program program)
{
    FakeV8 *v8 = program.v8;
    FakeV8Entry f[] = {{-1, {F_START, -1}}, {2, {FIRST_CALL, -1}}, {9, {SECOND_CALL, -1}}};
    FakeV8Entry g[] = {{-1, {G_START, -1}}, {4, {G_BODY, -1}}};
    fake_v8_set(v8, fake_v8_get(v8, program.f, V8_SHARED_DATA), v8->layout.bytecode_positions,
                fake_v8_positions(v8, f, G_N_ELEMENTS(f)), V8_WORD);
    fake_v8_set(v8, fake_v8_get(v8, program.g, V8_SHARED_DATA), v8->layout.bytecode_positions,
                fake_v8_positions(v8, g, G_N_ELEMENTS(g)), V8_WORD);
}

#define assert_site(site, expected)                                                                          \
    do {                                                                                                     \
        g_autofree char *described = fake_v8_describe(site);                                                 \
        g_autoptr(GString) shorter = g_string_new(described);                                                \
        g_string_replace(shorter, "@/app/a b.mjs", "", 0);                                                   \
        assert_string_equal(shorter->str, expected);                                                         \
    } while (0)

static V8Site interpreted(FakeV8 *v8, uint32_t epoch, V8Clues clues)
{
    v8_isolate_enter(v8->isolate, (V8Moment){.epoch = epoch});
    return v8_isolate_interpreted(v8->isolate, &clues, 0);
}

static V8Site compiled_with(FakeV8 *v8, uint32_t epoch, uint64_t pc, uint8_t flags, V8Clues clues)
{
    V8CodeSearch search;
    struct walk_frame frame = {.pc = pc, .flags = flags | WALK_FRAME_GENERATED | WALK_FRAME_OWNS_FP};
    v8_isolate_enter(v8->isolate, (V8Moment){.epoch = epoch});
    const V8Site *cached = v8_isolate_cached(v8->isolate, trace_address(&frame));
    return cached ? *cached : v8_isolate_compiled(v8->isolate, &frame, &clues, &search);
}

static V8Site running(FakeV8 *v8, uint32_t epoch, uint64_t pc, V8Clues clues)
{
    return compiled_with(v8, epoch, pc, WALK_FRAME_EXACT, clues);
}

static void assert_text(FakeV8 *v8, uint64_t string, uint32_t from, uint32_t to, const char *expected)
{
    g_autofree char *text = v8_text_read(&v8->isolate->catalog.heap, string, from, to);
    assert_string_equal(text ? text : "unreadable", expected);
}

TEST(strings_of_every_representation_are_read_in_any_part)
{
    g_autoptr(FakeV8) v8 = fake_v8_new();
    uint64_t letters = fake_v8_string(v8, "abcdef"), wide = fake_v8_string(v8, "é𠮷");
    uint64_t external = fake_v8_composite(v8, FAKE_V8_EXTERNAL, 2, 0, letters - V8_TAG + 16 + 4);
    uint64_t slice = fake_v8_composite(v8, FAKE_V8_SLICED, 3, letters, fake_v8_smi(1));
    uint64_t thin = fake_v8_composite(v8, FAKE_V8_THIN, 3, wide, 0);
    uint64_t cons =
        fake_v8_composite(v8, FAKE_V8_CONS, 8, fake_v8_composite(v8, FAKE_V8_CONS, 6, slice, thin), external);
    assert_text(v8, cons, 0, 100, "bcdé𠮷ef");
    assert_text(v8, cons, 2, 7, "dé𠮷e");
    assert_text(v8, cons, 3, 5, "é\xef\xbf\xbd");
}

TEST(a_string_that_holds_itself_is_unreadable)
{
    g_autoptr(FakeV8) v8 = fake_v8_new();
    uint64_t next = FAKE_V8_BASE + v8->used + V8_TAG;
    assert_text(v8, fake_v8_composite(v8, FAKE_V8_CONS, 10, next, next), 0, 100, "unreadable");
}

TEST(a_string_is_followed_to_where_a_collection_has_moved_it)
{
    g_autoptr(FakeV8) v8 = fake_v8_new();
    uint64_t old = fake_v8_string(v8, "stale");
    fake_v8_set(v8, old, 0, fake_v8_string(v8, "moved") - V8_TAG, V8_WORD);
    assert_text(v8, old, 0, 100, "moved");
}

TEST(both_encodings_of_position_tables_give_the_last_entry_at_or_before_an_offset)
{
    /* Offset 10 in the script from the function's entry; 20 from code offset 4; 15 from 70. */
    static const uint8_t signed_form[] = {0x01, 44, 0x0a, 40, 0x85, 0x01, 19};
    static const uint8_t flagged_form[] = {0x02, 44, 0x17, 40, 0x8a, 0x02, 19};
    const V8Layout *layouts[] = {v8_layout_row(11, 3), v8_layout_row(14, 6)};
    for (size_t i = 0; i < 2; i++) {
        Cursor table = cursor_over(i ? flagged_form : signed_form, sizeof signed_form);
        bool is_last;
        assert_int_equal(v8_position_at(layouts[i], table, 3, NULL).offset, 10);
        assert_int_equal(v8_position_at(layouts[i], table, 4, NULL).offset, 20);
        assert_int_equal(v8_position_at(layouts[i], table, 69, &is_last).offset, 20);
        assert_false(is_last);
        assert_int_equal(v8_position_at(layouts[i], table, 70, &is_last).offset, 15);
        assert_true(is_last);
    }
}

TEST(a_prefixed_bytecode_is_one_step_of_sparkplug_s_table)
{
    V8BytecodeSizes sizes = {.size = {{[9] = 2}, {[9] = 3}, {[9] = 5}}};
    static const uint8_t bytecode[] = {9, 0, 0, 9, 0, 0, 1, 9, 0, 0, 0, 0, 9, 0},
                         lengths[] = {10, 4, 0, 4, 4};
    static const int32_t expected[][2] = {{9, V8_NO_OFFSET}, {10, 0}, {13, 0}, {14, 6}, {18, 12}};
    g_autoptr(GBytes) steps = v8_baseline_steps(cursor_over(lengths, sizeof lengths),
                                                cursor_over(bytecode, sizeof bytecode), &sizes);
    for (size_t i = 0; i < G_N_ELEMENTS(expected); i++)
        assert_int_equal(v8_baseline_offset(v8_cursor_over(steps), expected[i][0]), expected[i][1]);
}

TEST(each_offset_lies_in_its_line)
{
    enum {
        MOST_LINES = 100
    };
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    uint32_t starts[MOST_LINES + 1] = {0};
    for (uint32_t count = 1; count <= MOST_LINES; count++) {
        starts[count] = starts[count - 1] + g_rand_int_range(random, 1, 2 << g_rand_int_range(random, 0, 20));
        g_autofree V8Lines *lines = v8_lines_new(starts, count);
        for (uint32_t i = 0; i < count; i++) {
            assert_int_equal(v8_lines_find(lines, starts[i]).index, i);
            assert_int_equal(v8_lines_find(lines, starts[i + 1] - 1).start, starts[i]);
        }
        assert_int_equal(v8_lines_find(lines, UINT32_MAX).index, count - 1);
    }
}

TEST(a_heap_that_is_not_as_the_layout_says_fails_the_check)
{
    g_autoptr(FakeV8) v8 = fake_v8_new();
    assert_true(v8_heap_check(&v8->isolate->catalog.heap));
    v8->layout.heap_local -= V8_WORD;
    assert_false(v8_heap_check(&v8->isolate->catalog.heap));
}

TEST(a_line_is_approximate_until_v8_records_positions)
{
    g_autoptr(FakeV8) v8 = fake_v8_new();
    Program program = program_in(v8);
    assert_site(interpreted(v8, 0, fake_v8_clues(v8, program.f, 9)), "f:1~ ignition");
    record_positions(program);
    assert_site(interpreted(v8, 0, fake_v8_clues(v8, program.f, 9)), "f:3 ignition");
    assert_site(interpreted(v8, 0, fake_v8_clues(v8, program.f, 8)), "f:2 ignition");
}

TEST(a_source_that_was_being_moved_is_read_at_a_later_sample)
{
    g_autoptr(FakeV8) v8 = fake_v8_new();
    Program program = program_in(v8);
    uint64_t source = fake_v8_get(v8, program.script, V8_SCRIPT_SOURCE), map = fake_v8_get(v8, source, 0);
    fake_v8_set(v8, source, 0, source - V8_TAG, V8_WORD);
    assert_site(interpreted(v8, 0, fake_v8_clues(v8, program.g, 0)), "g:0~ ignition");
    fake_v8_set(v8, source, 0, map, V8_WORD);
    assert_site(interpreted(v8, 0, fake_v8_clues(v8, program.g, 0)), "g:6~ ignition");
}

TEST(bytecode_is_known_by_its_address_for_one_epoch_only)
{
    g_autoptr(FakeV8) v8 = fake_v8_new();
    V8Clues clues = fake_v8_clues(v8, program_in(v8).f, 0),
            bare = {.bytecode = clues.bytecode, .offset = clues.offset};
    assert_site(interpreted(v8, 0, clues), "f:1~ ignition");
    assert_site(interpreted(v8, 0, bare), "f:1~ ignition");
    fake_v8_set_epoch(v8, 1);
    assert_site(interpreted(v8, 1, bare), "");
    assert_true(v8->isolate->needs_identities);
}

TEST(a_function_that_has_given_its_address_to_another_is_unknown)
{
    g_autoptr(FakeV8) v8 = fake_v8_new();
    uint64_t script = fake_v8_script(v8, NULL, SOURCE);
    size_t used = v8->used;
    V8Clues clues = fake_v8_clues(v8, fake_v8_function(v8, script, "f", F_START), 0);
    fake_v8_set_epoch(v8, 1);
    v8->used = used;
    assert_int_equal(fake_v8_function(v8, script, "g", G_START), clues.shared);
    assert_site(interpreted(v8, 0, clues), "");
    assert_site(interpreted(v8, 1, fake_v8_clues(v8, clues.shared, 0)), "g@<eval>:6~ ignition");
}

TEST(a_name_read_after_a_collection_counts_only_if_the_source_has_it)
{
    g_autoptr(FakeV8) v8 = fake_v8_new();
    Program program = program_in(v8);
    fake_v8_set_epoch(v8, 1);
    uint64_t scope = fake_v8_get(v8, program.g, v8->layout.shared_name);
    fake_v8_set(v8, fake_v8_get(v8, scope, v8->layout.scope_variables), 16, 'h', 1);
    assert_site(interpreted(v8, 0, fake_v8_clues(v8, program.f, 0)), "f:1~ ignition");
    assert_site(interpreted(v8, 0, fake_v8_clues(v8, program.g, 0)), "");
}

TEST(optimised_code_is_named_from_its_address_with_what_it_inlined)
{
    g_autoptr(FakeV8) v8 = fake_v8_new();
    Program program = program_in(v8);
    uint64_t code = fake_v8_turbofan(v8, program.f, program.g, SECOND_CALL);
    assert_site(running(v8, 0, code + 63, (V8Clues){0}), "f:1 turbofan");
    assert_site(running(v8, 0, code + 64, (V8Clues){0}), "f:3 turbofan;g:6 turbofan");
    assert_site(compiled_with(v8, 0, code + 128, 0, (V8Clues){0}), "f:3 turbofan;g:6 turbofan");
    assert_site(running(v8, 0, code + FAKE_V8_CODE_SIZE, (V8Clues){0}), "");
}

TEST(code_made_again_at_the_same_address_is_not_taken_for_the_old)
{
    g_autoptr(FakeV8) v8 = fake_v8_new();
    Program program = program_in(v8);
    uint64_t other = fake_v8_function(v8, program.script, "other", G_START);
    V8Clues clues = fake_v8_clues(v8, program.f, 0);
    size_t used = v8->used;
    uint64_t code = fake_v8_turbofan(v8, program.f, program.g, FIRST_CALL);
    assert_site(running(v8, 0, code + 64, clues), "f:2 turbofan;g:6 turbofan");

    fake_v8_set_epoch(v8, 2);
    v8->used = used;
    assert_int_equal(fake_v8_turbofan(v8, program.f, other, FIRST_CALL), code);
    assert_site(running(v8, 0, code + 65, clues), "f:2 turbofan;g:6 turbofan");
    /* Nothing shows which of the two ran in between. */
    assert_site(running(v8, 1, code + 64, clues), "f:1~ ?");
    assert_site(running(v8, 2, code + 64, clues), "f:2 turbofan;other:6 turbofan");
}

TEST(code_that_is_still_there_is_named_however_late_the_sample_is_read)
{
    g_autoptr(FakeV8) v8 = fake_v8_new();
    Program program = program_in(v8);
    uint64_t code = fake_v8_turbofan(v8, program.f, program.g, FIRST_CALL);
    running(v8, 0, code, (V8Clues){0});
    fake_v8_set_epoch(v8, 9);
    assert_site(running(v8, 5, code + 64, (V8Clues){0}), "f:2 turbofan;g:6 turbofan");
}

TEST(sparkplug_s_code_takes_its_function_from_the_frame)
{
    g_autoptr(FakeV8) v8 = fake_v8_new();
    Program program = program_in(v8);
    record_positions(program);
    uint64_t code = fake_v8_sparkplug(v8, program.f);
    assert_site(running(v8, 0, code, (V8Clues){0}), "");
    assert_site(running(v8, 0, code + 16 * 10, fake_v8_clues(v8, program.f, 0)), "f:3 sparkplug");
    assert_site(running(v8, 0, code + 16 * 10 - 1, (V8Clues){0}), "f:2 sparkplug");
    assert_site(running(v8, 0, code, (V8Clues){0}), "f:1 sparkplug");
}

TEST(maglev_s_code_without_positions_is_named_from_its_deoptimisation_points)
{
    g_autoptr(FakeV8) v8 = fake_v8_new();
    Program program = program_in(v8);
    record_positions(program);
    uint64_t code = fake_v8_maglev(v8, program.f, program.g);
    assert_site(compiled_with(v8, 0, code + 32, 0, (V8Clues){0}), "f:2 maglev;g:7 maglev");
    assert_site(running(v8, 0, code + 2, (V8Clues){0}), "f:2 maglev;g:6~ maglev");
    assert_site(running(v8, 0, code + 20, (V8Clues){0}), "f:2 maglev;g:7~ maglev");
    assert_site(running(v8, 0, code + 32, (V8Clues){0}), "f:1~ maglev");
}

TEST(the_caches_stay_small_while_scripts_come_and_go)
{
    g_autoptr(FakeV8) v8 = fake_v8_new();
    g_autofree char *source = g_strnfill(4000, '\n');
    size_t used = v8->used, largest = 0;
    for (uint32_t epoch = 0; epoch < 3000; epoch++) {
        v8->used = used;
        fake_v8_set_epoch(v8, epoch);
        uint64_t function = fake_v8_function(v8, fake_v8_script(v8, NULL, source), "f", 0);
        assert_int_equal(interpreted(v8, epoch, fake_v8_clues(v8, function, 0)).count, 1);
        if (epoch % 10 == 0)
            v8_isolate_tick(v8->isolate);
        largest = MAX(largest, v8_catalog_size(&v8->isolate->catalog));
    }
    /* All of them would take 48 MB. */
    assert_in_range(largest, 1, 10 << 20);
}

TEST(a_process_that_has_used_up_its_budget_is_not_read_until_the_next_second)
{
    g_autoptr(FakeV8) v8 = fake_v8_new();
    V8Budget budget;
    uint64_t word;
    v8_budget_init(&budget, &v8->memory.memory);
    v8_budget_keep(&budget, 15 << 20);
    assert_true(memory_read(&budget.memory, FAKE_V8_BASE, &word, sizeof word));
    v8_budget_keep(&budget, 1 << 20);
    assert_false(memory_read(&budget.memory, FAKE_V8_BASE, &word, sizeof word));
    v8_budget_init(&budget, budget.target);
    assert_true(memory_read(&budget.memory, FAKE_V8_BASE, &word, sizeof word));
}

TEST(cached_blocks_serve_only_samples_that_are_older_than_they_are)
{
    g_autoptr(FakeV8) v8 = fake_v8_new();
    g_autofree V8BlockCache *blocks = g_new0(V8BlockCache, 1);
    V8Heap *heap = &v8->isolate->catalog.heap;
    v8->used = 3 * V8_BLOCK_SIZE - 24;
    uint64_t string = fake_v8_string(v8, "across two blocks");
    const struct {
        uint64_t time_ns;
        uint32_t epoch;
        const char *seen;
    } samples[] = {{1, 0, "0cross two blocks"},
                   {2, 0, "0cross two blocks"},
                   {3, 1, "2cross two blocks"},
                   {INT64_MAX, 1, "3cross two blocks"}};
    for (size_t i = 0; i < G_N_ELEMENTS(samples); i++) {
        fake_v8_set(v8, string, 16, '0' + i, 1);
        fake_v8_set_epoch(v8, samples[i].epoch);
        v8_heap_epoch(heap);
        v8_heap_start_caching(heap, blocks, samples[i].time_ns);
        assert_text(v8, string, 0, 100, samples[i].seen);
        v8_heap_stop_caching(heap);
    }
}

TEST(lines_end_at_each_of_javascript_s_terminators_and_at_nothing_else)
{
    g_autoptr(FakeV8) v8 = fake_v8_new();
    /* In UTF-16, U+010A and U+0A05 each hold a line feed's byte. All have 16 units, and end on line 3. */
    const char *sources[] = {"a\r\nbbbbbbbbbb\r\nc", "a\rbbbbbbbbbbbb\nc", "\u010a\u0a05\nbbbbbbbbbbb\nc",
                             "a\u2028bbbbbbbbbbbb\u2029c"};
    for (size_t i = 0; i < G_N_ELEMENTS(sources); i++) {
        uint64_t function = fake_v8_function(v8, fake_v8_script(v8, "s", sources[i]), "c", 15);
        assert_site(interpreted(v8, 0, fake_v8_clues(v8, function, 0)), "c@s:3~ ignition");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strings_of_every_representation_are_read_in_any_part),
        cmocka_unit_test(a_string_that_holds_itself_is_unreadable),
        cmocka_unit_test(a_string_is_followed_to_where_a_collection_has_moved_it),
        cmocka_unit_test(both_encodings_of_position_tables_give_the_last_entry_at_or_before_an_offset),
        cmocka_unit_test(a_prefixed_bytecode_is_one_step_of_sparkplug_s_table),
        cmocka_unit_test(each_offset_lies_in_its_line),
        cmocka_unit_test(a_heap_that_is_not_as_the_layout_says_fails_the_check),
        cmocka_unit_test(a_line_is_approximate_until_v8_records_positions),
        cmocka_unit_test(a_source_that_was_being_moved_is_read_at_a_later_sample),
        cmocka_unit_test(bytecode_is_known_by_its_address_for_one_epoch_only),
        cmocka_unit_test(a_function_that_has_given_its_address_to_another_is_unknown),
        cmocka_unit_test(a_name_read_after_a_collection_counts_only_if_the_source_has_it),
        cmocka_unit_test(optimised_code_is_named_from_its_address_with_what_it_inlined),
        cmocka_unit_test(code_made_again_at_the_same_address_is_not_taken_for_the_old),
        cmocka_unit_test(code_that_is_still_there_is_named_however_late_the_sample_is_read),
        cmocka_unit_test(sparkplug_s_code_takes_its_function_from_the_frame),
        cmocka_unit_test(maglev_s_code_without_positions_is_named_from_its_deoptimisation_points),
        cmocka_unit_test(the_caches_stay_small_while_scripts_come_and_go),
        cmocka_unit_test(cached_blocks_serve_only_samples_that_are_older_than_they_are),
        cmocka_unit_test(lines_end_at_each_of_javascript_s_terminators_and_at_nothing_else),
        cmocka_unit_test(a_process_that_has_used_up_its_budget_is_not_read_until_the_next_second),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
