#include "daemon/runtimes/cpython/lines.h"
#include "daemon/runtimes/cpython/threads.h"
#include "tests/support/fake_python.h"
#include "tests/support/unit.h"

#define EVAL "(_PyEval_EvalFrameDefault)"
#define WHOLE "main;outer:11;middle:12;" EVAL ";qsort;inner:13;" EVAL
/* Tests run on 3.11 and 3.13, for the two kinds of chain: with cframes, and with entry frames. */

#define assert_named(python, expected)                                                                       \
    do {                                                                                                     \
        g_autofree char *named = fake_python_name(python);                                                   \
        assert_string_equal(named, expected);                                                                \
    } while (0)

static uint64_t call(FakePython *python, const char *name, unsigned instruction)
{
    uint64_t code = fake_python_code(python, name, "job.py");
    fake_python_call(python, code, instruction);
    return code;
}

/* The stack WHOLE, sampled. `inner` receives the leaf's code object. */
static FakePython *sorting(unsigned minor, uint64_t *inner)
{
    FakePython *python = fake_python_new(minor);
    fake_python_call_native(python, "main");
    fake_python_enter_eval_loop(python);
    call(python, "outer", 0);
    call(python, "middle", 1);
    fake_python_call_native(python, "qsort");
    fake_python_enter_eval_loop(python);
    uint64_t code = call(python, "inner", 2);
    if (inner)
        *inner = code;
    fake_python_sample(python);
    return python;
}

TEST(python_frames_stand_at_the_call_of_the_eval_loop_that_runs_them)
{
    for (unsigned minor = 11; minor <= 13; minor += 2) {
        g_autoptr(FakePython) python = sorting(minor, NULL);
        assert_named(python, WHOLE);
        fake_python_add_thread(python);
        fake_python_sample(python);
        assert_named(python, WHOLE);
    }
}

TEST(helpers_are_hidden_for_the_eval_loop_but_not_for_a_builtin)
{
    g_autoptr(FakePython) python = sorting(13, NULL);
    const char *natives[] = {"_PyObject_Vectorcall", "python3+0x40", "_PyLong_New", "_builtin_sum",
                             "_PyLong_New"};
    for (size_t i = 0; i < G_N_ELEMENTS(natives); i++)
        fake_python_call_native(python, natives[i]);
    fake_python_sample(python);
    assert_named(python,
                 WHOLE ";(_PyObject_Vectorcall);(python3+0x40);(_PyLong_New);_builtin_sum;_PyLong_New");
}

TEST(a_sample_from_before_the_description_is_cut_at_the_eval_loop)
{
    g_autoptr(FakePython) python = sorting(13, NULL);
    fake_python_call_native(python, "memcpy");
    fake_python_sample(python);
    python->trace.described = false;
    python->trace.note_count = 0;
    assert_named(python, "[truncated];" EVAL ";memcpy");
}

TEST(a_thread_that_runs_no_python_is_whole)
{
    for (unsigned minor = 11; minor <= 13; minor += 2) {
        g_autoptr(FakePython) python = fake_python_new(minor);
        fake_python_call_native(python, "start_thread");
        fake_python_call_native(python, "worker");
        fake_python_sample(python);
        assert_false(python->trace.notes_cut);
        assert_named(python, "start_thread;worker");
    }
}

TEST(python_frames_outlast_a_machine_walk_that_was_cut)
{
    for (unsigned minor = 11; minor <= 13; minor += 2) {
        g_autoptr(FakePython) python = sorting(minor, NULL);
        python->trace.depth = 2;
        python->trace.end = WALK_NO_RULE;
        assert_named(python, "[truncated];outer:11;middle:12;[unknown];qsort;inner:13;" EVAL);
    }
}

TEST(a_cframe_that_is_not_filled_in_yet_adds_no_frame)
{
    g_autoptr(FakePython) python = sorting(11, NULL);
    uint64_t stale = python->frame;
    fake_python_enter_eval_loop(python);
    fake_python_poke(python, python->cframe + python->layout.walk.cframe_frame, stale - 96, sizeof stale);
    python->description.eval_loop = python->walk.frames[0].pc;
    fake_python_sample(python);
    assert_named(python, WHOLE ";" EVAL);
}

TEST(a_cycle_of_frames_ends_in_a_cut_stack)
{
    for (unsigned minor = 11; minor <= 13; minor += 2) {
        g_autoptr(FakePython) python = sorting(minor, NULL);
        fake_python_poke(python, python->frame + python->layout.walk.frame_previous, python->frame, 8);
        fake_python_sample(python);
        g_autofree char *named = fake_python_name(python);
        assert_true(g_str_has_prefix(named, "[truncated];inner:13;inner:13;"));
        assert_null(strstr(named, "main"));
    }
}

TEST(a_cycle_of_threads_ends_in_a_cut_stack)
{
    g_autoptr(FakePython) python = sorting(13, NULL);
    uint64_t other = python->heap_top;
    fake_python_add_thread(python);
    fake_python_poke(python, other + python->layout.walk.thread_next, other, sizeof other);
    fake_python_sample(python);
    assert_named(python, "[truncated];" EVAL);
}

TEST(a_code_object_that_was_freed_before_it_was_read_is_unknown)
{
    const uint64_t first_words[] = {0, FAKE_PYTHON_BASE + 64}; /* no references; a free list's link */
    for (size_t i = 0; i < G_N_ELEMENTS(first_words); i++) {
        uint64_t inner = 0;
        g_autoptr(FakePython) python = sorting(13, &inner);
        fake_python_poke(python, inner, first_words[i], sizeof *first_words);
        assert_named(python, "main;outer:11;middle:12;" EVAL ";qsort;[unknown];" EVAL);
    }
}

/* The new object and its strings lie exactly where the old ones did. */
static void replace_code(FakePython *python, uint64_t code, const char *name, const char *file)
{
    uint64_t top = python->heap_top;
    python->heap_top = code;
    fake_python_code(python, name, file);
    python->heap_top = top;
}

TEST(a_function_that_has_not_been_sampled_for_ten_minutes_is_forgotten)
{
    g_autoptr(FakePython) python = sorting(13, NULL);
    assert_named(python, WHOLE);
    Frame *frame = frame_ref(code_cache_frame(python->names.codes, &python->trace.notes[0]));
    for (int second = 0; second < 600; second++) {
        assert_true(frame->references > 1);
        code_cache_refill(python->names.codes);
    }
    assert_int_equal(frame->references, 1);
    assert_named(python, WHOLE);
}

TEST(each_user_of_an_address_has_its_own_name)
{
    for (unsigned minor = 11; minor <= 13; minor += 2) {
        uint64_t inner = 0;
        g_autoptr(FakePython) python = sorting(minor, &inner);
        assert_named(python, WHOLE);
        replace_code(python, inner, "other", "job.py");
        assert_named(python, WHOLE);
        fake_python_sample(python);
        assert_named(python, "main;outer:11;middle:12;" EVAL ";qsort;other:13;" EVAL);

        replace_code(python, inner, "third", "job.py");
        fake_python_sample(python);
        replace_code(python, inner, "other", "job.py");
        assert_named(python, "main;outer:11;middle:12;" EVAL ";qsort;[unknown];" EVAL);
    }
}

TEST(without_versions_any_change_to_a_file_name_is_a_new_identity)
{
    g_autoptr(FakePython) python = fake_python_new(11);
    g_autofree char *file = g_strnfill(160, 'a');
    fake_python_enter_eval_loop(python);
    uint64_t code = fake_python_code(python, "f", file);
    fake_python_call(python, code, 0);
    fake_python_sample(python);
    uint64_t first = python->trace.notes[0].word[1];

    for (size_t i = 0; file[i]; i++) {
        file[i] = 'b';
        replace_code(python, code, "f", file);
        file[i] = 'a';
        fake_python_sample(python);
        assert_int_not_equal(python->trace.notes[0].word[1], first);
    }
}

TEST(neighbouring_frames_share_a_read)
{
    const unsigned depth = 30;
    g_autoptr(FakePython) python = fake_python_new(13);
    fake_python_enter_eval_loop(python);
    for (unsigned i = 0; i < depth; i++)
        call(python, "f", 0);
    fake_python_sample(python);
    assert_int_equal(python->trace.note_count, depth);
    assert_in_range(python->reads, depth, depth + depth / 2);
}

TEST(a_release_or_a_layout_that_is_not_known_is_refused)
{
    const struct {
        uint64_t at, value;
        const char *message;
    } cases[] = {
        {0x400, 0x031000f0, "3.16.0 is not a release"},
        {0x400, 0x030d00a3, "3.13.0 is not a release"},
        {0x400, 0x030a00f0, "3.10.0 is not a release"},
        {0, 0, "unknown way"},
        {0x440 + 32, 216, "unknown way"},
        {248, 4000, "unknown way"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(FakePython) python = fake_python_new(13);
        g_autoptr(GError) error = NULL;
        PythonLayout layout;
        fake_python_poke(python, FAKE_PYTHON_BASE + cases[i].at, cases[i].value, sizeof(uint64_t));
        assert_false(python_layout_read(&layout, &python->memory.memory, &python->symbols, &error));
        assert_non_null(strstr(error->message, cases[i].message));
    }
}

TEST(the_short_cut_is_the_one_word_that_all_threads_agree_on)
{
    g_autoptr(FakePython) python = sorting(13, NULL);
    uint64_t threads[6];
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++) {
        threads[i] = python->heap_top;
        fake_python_add_thread(python);
        fake_python_poke(python, threads[i] + WALK_WORD + 200, threads[i], sizeof *threads);
        fake_python_poke(python, threads[i] + WALK_WORD + 216, threads[i], sizeof *threads);
    }
    python_threads_find_slot(&python->description, &python->memory.memory);
    assert_int_equal(python->description.only_interpreter, 0);

    fake_python_poke(python, threads[2] + WALK_WORD + 216, 0, sizeof *threads);
    python_threads_find_slot(&python->description, &python->memory.memory);
    assert_int_equal(python->description.only_interpreter, python->interpreter);
    assert_int_equal(python->description.slot, 200);

    fake_python_sample(python);
    assert_named(python, "[truncated];" EVAL);
    fake_python_poke(python, python->walk.thread_pointer + 200, python->thread, sizeof *threads);
    fake_python_sample(python);
    assert_named(python, WHOLE);
}

/* The table and the lines are what CPython 3.11 reports for one function. */
TEST(a_line_table_gives_the_lines_that_python_does)
{
    static const uint8_t table[] = {0x80, 0x00, 0xd8, 0x09, 0x0a, 0xf0, 0x4e, 0x02, 0x00, 0x0a, 0x0b, 0xf1,
                                    0x4f, 0x02, 0x47, 0x01, 0x0a, 0x0b, 0x80, 0x41, 0xf0, 0x50, 0x02, 0x03,
                                    0x05, 0x11, 0xdd, 0x08, 0x09, 0x89, 0x03, 0x8c, 0x03, 0x88, 0x03, 0xe0,
                                    0x0f, 0x10, 0x88, 0x08, 0xf8, 0x88, 0x71, 0x88, 0x08, 0x88, 0x08, 0x88,
                                    0x08, 0x88, 0x08, 0x88, 0x08, 0x88, 0x08, 0x88, 0x08, 0x88, 0x08};
    static const LineRun expected[] = {{2, 1},   {4, 2},   {6, 73}, {12, 2}, {14, 74},
                                       {42, 75}, {46, 77}, {48, 0}, {66, 77}};
    g_autoptr(GArray) runs = python_lines_decode(table, sizeof table, 1);
    assert_int_equal(runs->len, G_N_ELEMENTS(expected));
    assert_memory_equal(runs->data, expected, sizeof expected);
    for (uint32_t i = 0; i < runs->len; i++) {
        assert_int_equal(python_lines_find(expected, runs->len, expected[i].end - 2), i);
        assert_int_equal(python_lines_find(expected, runs->len, expected[i].end), i + 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(python_frames_stand_at_the_call_of_the_eval_loop_that_runs_them),
        cmocka_unit_test(helpers_are_hidden_for_the_eval_loop_but_not_for_a_builtin),
        cmocka_unit_test(a_sample_from_before_the_description_is_cut_at_the_eval_loop),
        cmocka_unit_test(a_thread_that_runs_no_python_is_whole),
        cmocka_unit_test(python_frames_outlast_a_machine_walk_that_was_cut),
        cmocka_unit_test(a_cframe_that_is_not_filled_in_yet_adds_no_frame),
        cmocka_unit_test(a_cycle_of_frames_ends_in_a_cut_stack),
        cmocka_unit_test(a_cycle_of_threads_ends_in_a_cut_stack),
        cmocka_unit_test(a_code_object_that_was_freed_before_it_was_read_is_unknown),
        cmocka_unit_test(a_function_that_has_not_been_sampled_for_ten_minutes_is_forgotten),
        cmocka_unit_test(each_user_of_an_address_has_its_own_name),
        cmocka_unit_test(without_versions_any_change_to_a_file_name_is_a_new_identity),
        cmocka_unit_test(neighbouring_frames_share_a_read),
        cmocka_unit_test(a_release_or_a_layout_that_is_not_known_is_refused),
        cmocka_unit_test(the_short_cut_is_the_one_word_that_all_threads_agree_on),
        cmocka_unit_test(a_line_table_gives_the_lines_that_python_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
