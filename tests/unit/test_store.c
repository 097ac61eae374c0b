/* What the store answers. The expected answers come from reducing a plain profile of the same samples. */
#include "tests/support/random_load.h"
#include "tests/support/unit.h"

static const Query questions[] = {
    {.group = GROUP_STACK, .keep = KEEP_ALL, .types = QUERY_ALL_TYPES},
    {.group = GROUP_STACK, .keep = KEEP_COMM},
    {.group = GROUP_STACK, .focus = "f17"},
    {.group = GROUP_STACK, .step_ns = SECONDS(600)},
    {.group = GROUP_FUNCTION},
    {.group = GROUP_FUNCTION, .limit = 5},
    {.group = GROUP_FUNCTION, .limit = 5, .by_total = true},
    {.group = GROUP_FUNCTION, .limit = 3, .step_ns = SECONDS(120)},
    {.group = GROUP_FUNCTION, .keep = KEEP_TIERS},
    {.group = GROUP_FUNCTION, .keep = KEEP_VM_FRAMES},
    {.group = GROUP_FUNCTION, .types = 1 << SAMPLE_GC},
    {.group = GROUP_FUNCTION, .select[SELECT_PID] = VALUES("101", "103")},
    {.group = GROUP_FUNCTION, .select[SELECT_SERVICE] = VALUES("api")},
    {.group = GROUP_FUNCTION, .select[SELECT_LABEL] = VALUES("parity=odd")},
    {.group = GROUP_LINE, .select[SELECT_CONTAINER] = VALUES("cccc")},
    {.group = GROUP_LINE, .types = 1 << SAMPLE_DEOPT},
    {.group = GROUP_MODULE, .select[SELECT_UNIT] = VALUES("cron")},
    {.group = GROUP_PROCESS},
    {.group = GROUP_PROCESS, .types = 1 << SAMPLE_GC},
    {.group = GROUP_THREAD, .select[SELECT_COMM] = VALUES("api")},
    {.group = GROUP_SERVICE, .step_ns = SECONDS(60)},
    {.group = GROUP_UNIT},
    {.group = GROUP_CONTAINER},
    {.group = GROUP_LABEL, .group_label = "parity"},
};

static void check_answers(History *history, int64_t since_ns, int64_t until_ns)
{
    for (size_t i = 0; i < G_N_ELEMENTS(questions); i++) {
        Query query = questions[i];
        query.since_ns = since_ns;
        query.until_ns = until_ns;
        history_check(history, query);
    }
}

static void assert_period(Period period, int64_t since_ns, int64_t until_ns)
{
    assert_int_equal(period.since_ns, since_ns);
    assert_int_equal(period.until_ns, until_ns);
}

static Period covered(const Profile *profile)
{
    return (Period){profile->coverage.since_ns, profile->coverage.until_ns};
}

TEST(answers_hold_the_newest_samples)
{
    g_autoptr(History) history = history_open_with_truth();
    g_autoptr(RandomLoad) load = random_load_new(history, 1);
    random_load_run(load, SECONDS(3), 2000);
    check_answers(history, AT(0), 0);
}

TEST(answers_are_exact_across_levels_and_restarts)
{
    g_autoptr(History) history = history_open_with_truth();
    g_autoptr(RandomLoad) load = random_load_new(history, 2);
    random_load_run(load, SECONDS(4000), 2000);
    history_close(history);
    history_open(history);
    random_load_run(load, SECONDS(3333), 2000);
    check_answers(history, AT(0), 0);
    check_answers(history, AT(595), AT(7265));
    history_close(history);
    history_open(history);
    check_answers(history, AT(3600), AT(7200));
}

TEST(coarsening_after_two_days_loses_nothing_but_resolution)
{
    g_autoptr(History) history = history_open_with_truth();
    g_autoptr(RandomLoad) load = random_load_new(history, 3);
    random_load_run(load, SECONDS(600), 3000);
    Query moment = {.since_ns = AT(70), .until_ns = AT(80)};
    history_wait(history, 47 * NS_PER_HOUR);
    g_autoptr(Profile) fine = history_ask(history, moment);
    assert_period(covered(fine), AT(70), AT(80));

    history_wait(history, 2 * NS_PER_HOUR);
    for (moment.group = GROUP_STACK; moment.group <= GROUP_PROCESS; moment.group++) {
        g_autoptr(Profile) coarse = history_ask(history, moment);
        assert_period(covered(coarse), AT(60), AT(120));
        assert_int_equal(coarse->coverage.resolution_ns, NS_PER_MINUTE);
        assert_int_equal(coarse->coverage.selected.count, 300);
    }
    check_answers(history, AT(0), AT(600));
}

TEST(a_period_is_widened_to_whole_windows_and_says_so)
{
    g_autoptr(History) history = history_open_with_truth();
    history_burn(history, SECONDS(23), "main");
    g_autoptr(Profile) past = history_ask(history, (Query){.since_ns = AT(7), .until_ns = AT(11)});
    assert_period(covered(past), AT(5), AT(15));
    assert_int_equal(past->coverage.selected.count, 10 * HISTORY_HZ);

    g_autoptr(Profile) recent = history_ask(history, (Query){.since_ns = AT(22.5)});
    assert_period(covered(recent), AT(20), AT(23));
    assert_int_equal(recent->coverage.selected.count, 3 * HISTORY_HZ);
    assert_int_equal(recent->coverage.hz, HISTORY_HZ);
    assert_int_equal(recent->coverage.cpus, 4);
}

TEST(an_answer_about_the_past_does_not_change)
{
    g_autoptr(History) history = history_open_with_truth();
    history_burn(history, SECONDS(2), "main");
    uint64_t first = history_count(history, AT(0), AT(1.5));
    history_burn(history, SECONDS(130), "main");
    history_close(history);
    history_open(history);
    assert_int_equal(history_count(history, AT(0), AT(1.5)), first);
}

TEST(downtime_is_a_gap_and_idleness_is_not)
{
    g_autoptr(History) history = history_open_with_truth();
    history_burn(history, SECONDS(2), "main");
    history_wait(history, SECONDS(100));
    history_close(history);
    history->now_ns = AT(200);
    history_open(history);
    history_wait(history, SECONDS(47));
    history_burn(history, SECONDS(1), "main");

    g_autoptr(Profile) all = history_ask(history, (Query){.since_ns = AT(-1000), .until_ns = AT(1000)});
    assert_period(covered(all), AT(0), AT(248));
    assert_int_equal(all->coverage.gaps->len, 1);
    assert_period(g_array_index(all->coverage.gaps, Period, 0), AT(102), AT(200));

    g_autoptr(Profile) idle = history_ask(history, (Query){.since_ns = AT(231), .until_ns = AT(243)});
    assert_period(covered(idle), AT(231), AT(243));
    assert_int_equal(idle->coverage.gaps->len + idle->entries.count, 0);

    g_autoptr(Profile) before = history_ask(history, (Query){.since_ns = AT(-90), .until_ns = AT(-30)});
    assert_period(g_array_index(before->coverage.gaps, Period, 0), AT(-90), AT(-30));
}

TEST(lost_samples_count_in_their_period)
{
    g_autoptr(History) history = history_open_with_truth();
    SampleSink sink = store_sink(history->store);
    history_wait(history, SECONDS(6));
    sink.lose(sink.context, history->now_ns, 42);
    history_wait(history, SECONDS(200));
    for (Grouping group = GROUP_STACK; group <= GROUP_PROCESS; group++) {
        g_autoptr(Profile) all = history_ask(history, (Query){.group = group});
        g_autoptr(Profile) later = history_ask(history, (Query){.group = group, .since_ns = AT(10)});
        assert_int_equal(all->coverage.lost, 42);
        assert_int_equal(later->coverage.lost, 0);
    }
}

TEST(a_change_of_rate_keeps_cpu_time_true)
{
    g_autoptr(History) history = history_open_with_truth();
    history_burn(history, SECONDS(2), "main;slow");
    history->settings.hz = 1000;
    store_configure(history->store, &history->settings);
    history_burn(history, SECONDS(1), "main;fast");
    history_wait(history, SECONDS(120));
    g_autoptr(Profile) top = history_ask(history, (Query){.group = GROUP_FUNCTION});
    assert_int_equal(profile_find_leaf(top, "slow").self.weight_ns, SECONDS(2));
    assert_int_equal(profile_find_leaf(top, "fast").self.weight_ns, SECONDS(1));
    assert_int_equal(profile_find_leaf(top, "main").total.count, 1200);
    assert_int_equal(top->coverage.hz, 1000);
    assert_int_equal(top->coverage.notes->len, 1);
}

TEST(pauses_keep_their_times_and_summed_ones_their_tail)
{
    g_autoptr(History) history = history_open_with_truth();
    g_autoptr(Origin) origin = history_origin(7, "node");
    const unsigned count = 5000;
    for (unsigned i = 0; i < count; i++) { /* 1 us to 5 ms, shuffled, and one of 80 ms */
        uint64_t length = i == 1234 ? 80000000 : 1000 * (1 + i * 7919 % count);
        history_add_stack(history,
                          (Sample){SAMPLE_GC, .weight_ns = length, .detail = "major", .origin = origin},
                          "main;allocate");
        history_wait(history, NS_PER_SECOND / 10);
    }
    Query query = {AT(0), .types = 1 << SAMPLE_GC, .group = GROUP_PROCESS, .step_ns = QUERY_EXACT_TIMES};
    history_check(history, query);

    history_wait(history, 3 * NS_PER_HOUR);
    g_autoptr(Profile) summed = history_ask(history, query);
    assert_in_range(summed->entries.count, 32, 300);
    uint64_t all = 0, above_4ms = 0;
    int64_t longest_at = 0;
    for (uint32_t i = 0; i < summed->entries.count; i++) {
        const Entry *entry = profile_entry(summed, i);
        all += entry->self.count;
        above_4ms += entry->self.weight_ns / entry->self.count > 4000000 ? entry->self.count : 0;
        longest_at =
            entry->self.count == 1 && entry->self.weight_ns == 80000000 ? entry->time_ns : longest_at;
    }
    assert_int_equal(all, count);
    assert_in_range(above_4ms, 850, 1150);
    assert_int_equal(longest_at, AT(123.4));
}

TEST(estimates_are_called_estimates)
{
    g_autoptr(History) history = history_open_with_truth();
    g_autoptr(Origin) origin = history_origin(7, "node");
    history_add_stack(history, (Sample){SAMPLE_DEOPT, .count = 40, .detail = "wrong map", .origin = origin},
                      "f");
    g_autoptr(Profile) deopts = history_ask(history, (Query){.types = 1 << SAMPLE_DEOPT});
    assert_int_equal(profile_find_leaf(deopts, "f").self.count, 40);
    assert_non_null(strstr(deopts->coverage.notes->pdata[0], "estimates"));
}

TEST(many_distinct_stacks_stay_apart_and_frames_are_let_go)
{
    g_autoptr(History) history = history_new();
    history_open(history);
    g_autoptr(Origin) origin = history_origin(7, "wide");
    const unsigned count = 100000; /* several batches, in one window */
    for (unsigned i = 0; i < count; i++) {
        g_autofree char *stack = g_strdup_printf("main;a%u;b%u", i % 30011, i / 30011);
        history_add_stack(history, (Sample){.origin = origin}, stack);
        history->now_ns += 1000;
        if (i % 10000 == 0)
            frame_table_sweep(history->frames);
    }
    g_autoptr(Profile) stacks = history_ask(history, (Query){0});
    assert_int_equal(stacks->entries.count, count);
    assert_int_equal(stacks->coverage.selected.count, count);
    store_settle(history->store);
    assert_int_equal(frame_table_intern(history->frames, &(FrameInfo){.name = "main"})->references, 0);
}

static void count_answer(void *context, Profile *profile, const GError *error)
{
    assert_null(error);
    profile_free(profile);
    ++*(unsigned *)context;
}

static void add_calls(History *history, uint32_t count, const FrameInfo *caller, const FrameInfo *callee)
{
    g_autoptr(Origin) origin = history_origin(7, "native");
    Frame *frames[] = {frame_table_intern(history->frames, callee),
                       frame_table_intern(history->frames, caller)};
    while (count--)
        history_add(history, (Sample){.origin = origin, .frames = frames, .depth = G_N_ELEMENTS(frames)});
}

TEST(a_native_function_has_one_sum_whatever_its_source_files)
{
    /* Before its DWARF was read; at a line of its own file; at a line of a header. */
    static const FrameInfo parse[] = {{.name = "parse"},
                                      {.name = "parse", .file = "parse.c", .start_line = 10, .line = 12},
                                      {.name = "parse", .file = "table.h", .start_line = 10, .line = 40}};
    static const FrameInfo start = {.name = "start"}, rival = {.name = "rival"};
    g_autoptr(History) history = history_open_with_truth();
    add_calls(history, 20, &start, &parse[0]);
    add_calls(history, 20, &start, &parse[1]);
    add_calls(history, 20, &parse[1], &parse[2]);
    add_calls(history, 50, &start, &rival);
    history_wait(history, SECONDS(1));

    g_autoptr(Profile) top = history_ask(history, (Query){.group = GROUP_FUNCTION, .limit = 1});
    assert_int_equal(profile_find_leaf(top, "parse").self.count, 60);
    assert_int_equal(profile_find_leaf(top, "parse").total.count, 60);
}

TEST(cancelled_queries_get_no_answer)
{
    g_autoptr(History) history = history_open_with_truth();
    history_burn(history, SECONDS(1), "main");
    unsigned answers = 0, unwanted = 0;
    for (unsigned i = 0; i < 20; i++) {
        store_query_cancel(store_query(history->store, &(Query){0}, count_answer, &unwanted));
        store_query(history->store, &(Query){0}, count_answer, &answers);
    }
    while (answers < 20)
        assert_true(sd_event_run(history->loop, 60 * G_USEC_PER_SEC) > 0);
    for (unsigned i = 0; i < 20; i++)
        store_query(history->store, &(Query){0}, count_answer, &unwanted);
    history_close(history);
    assert_int_equal(unwanted, 0);
}

TEST(pauses_stay_apart_when_the_period_starts_inside_their_window)
{
    g_autoptr(History) history = history_open_with_truth();
    g_autoptr(Origin) origin = history_origin(7, "node");
    for (unsigned i = 1; i <= 3; i++) {
        history_wait(history, NS_PER_SECOND);
        Sample pause = {
            .origin = origin, .type = SAMPLE_GC, .detail = "scavenge", .count = 1, .weight_ns = i * 1000000};
        history_add_stack(history, pause, "main");
    }
    history_wait(history, SECONDS(10));
    g_autoptr(Profile) pauses = history_ask(history, (Query){.since_ns = AT(4),
                                                             .types = 1 << SAMPLE_GC,
                                                             .group = GROUP_PROCESS,
                                                             .step_ns = QUERY_EXACT_TIMES});
    assert_int_equal(pauses->entries.count, 3);
    for (uint32_t i = 0; i < 3; i++)
        assert_int_equal(profile_entry(pauses, i)->time_ns,
                         AT(profile_entry(pauses, i)->self.weight_ns / 1000000));
}

TEST(a_limited_table_counts_the_markers_that_it_does_not_list)
{
    g_autoptr(History) history = history_open_with_truth();
    history_burn(history, SECONDS(3), FRAME_NAME_TRUNCATED ";hot");
    history_burn(history, SECONDS(2), "main;" FRAME_NAME_UNKNOWN ";hot");
    history_burn(history, SECONDS(1), "main;warm");
    g_autoptr(Profile) top = history_ask(history, (Query){.group = GROUP_FUNCTION, .limit = 1});
    assert_int_equal(top->entries.count, 1);
    assert_int_equal(top->coverage.marked[MARKER_TRUNCATED].count, 3 * HISTORY_HZ);
    assert_int_equal(top->coverage.marked[MARKER_UNKNOWN].count, 2 * HISTORY_HZ);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_hold_the_newest_samples),
        cmocka_unit_test(answers_are_exact_across_levels_and_restarts),
        cmocka_unit_test(coarsening_after_two_days_loses_nothing_but_resolution),
        cmocka_unit_test(a_period_is_widened_to_whole_windows_and_says_so),
        cmocka_unit_test(an_answer_about_the_past_does_not_change),
        cmocka_unit_test(downtime_is_a_gap_and_idleness_is_not),
        cmocka_unit_test(lost_samples_count_in_their_period),
        cmocka_unit_test(a_change_of_rate_keeps_cpu_time_true),
        cmocka_unit_test(pauses_keep_their_times_and_summed_ones_their_tail),
        cmocka_unit_test(estimates_are_called_estimates),
        cmocka_unit_test(many_distinct_stacks_stay_apart_and_frames_are_let_go),
        cmocka_unit_test(a_native_function_has_one_sum_whatever_its_source_files),
        cmocka_unit_test(cancelled_queries_get_no_answer),
        cmocka_unit_test(pauses_stay_apart_when_the_period_starts_inside_their_window),
        cmocka_unit_test(a_limited_table_counts_the_markers_that_it_does_not_list),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
