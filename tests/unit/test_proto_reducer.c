/* The reducer against a count made the slow way, from flat stacks, on seeded random profiles. */
#include "tests/support/unit.h"

#include "proto/builder.h"
#include "proto/pprof.h"
#include "proto/reducer.h"
#include "proto/sample_type.h"

#include <string.h>

#define FUNCTIONS 12
#define MAX_DEPTH 8
#define SAMPLES 2000
#define START_NS (1700000000 * NS_PER_SECOND)
#define PERIOD_NS 1000000

static const char *const names[FUNCTIONS] = {"a", "b", "c", "d",   "e",   "f",
                                             "g", "h", "i", "vm1", "vm2", "vm3"};
static const char *const labels[][3] = {{"team=x", "version=41"}, {"team=x", "version=42"}, {"version=42"}};
static const Tags processes[] = {
    {.pid = 10,
     .tid = 10,
     .comm = "node",
     .service = "api.service",
     .unit = "api.service",
     .labels = labels[0]},
    {.pid = 11, .tid = 12, .comm = "node", .service = "web", .container = "abcdef", .labels = labels[1]},
    {.pid = 12, .tid = 12, .comm = "a-very-long-nam", .service = "web", .labels = labels[2]},
};

typedef struct {
    int process;
    int depth;
    int functions[MAX_DEPTH]; /* leaf first */
} Flat;

static bool is_machinery(int function)
{
    return g_str_has_prefix(names[function], "vm");
}

static Profile *make_profile(guint32 seed, Flat flats[SAMPLES])
{
    static FrameInfo frames[FUNCTIONS][2];
    for (int f = 0; f < FUNCTIONS; f++)
        for (int v = 0; v < 2; v++)
            frames[f][v] = (FrameInfo){.name = names[f],
                                       .file = "x.js",
                                       .tier = v ? "fast" : "slow",
                                       .start_line = 10 * f + 1,
                                       .line = 10 * f + 2 + v,
                                       .kind = FRAME_SCRIPT,
                                       .flags = (is_machinery(f) ? FRAME_VM : 0) | (v ? FRAME_INLINED : 0)};
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    g_autoptr(ProfileBuilder) builder = profile_builder_new(START_NS, 1000, 4);
    for (int i = 0; i < SAMPLES; i++) {
        Flat *flat = &flats[i];
        const FrameInfo *stack[MAX_DEPTH];
        *flat = (Flat){.process = g_rand_int_range(random, 0, 3),
                       .depth = g_rand_int_range(random, 1, MAX_DEPTH)};
        for (int d = 0; d < flat->depth; d++) {
            flat->functions[d] = g_rand_int_range(random, 0, FUNCTIONS);
            stack[d] = &frames[flat->functions[d]][g_rand_boolean(random)];
        }
        profile_builder_add(builder, &(BuilderSample){SAMPLE_CPU,
                                                      START_NS + (int64_t)i * PERIOD_NS,
                                                      {1, PERIOD_NS},
                                                      NULL,
                                                      &processes[flat->process],
                                                      stack,
                                                      flat->depth});
    }
    const FrameInfo *place = &frames[0][0];
    profile_builder_add(
        builder,
        &(BuilderSample){SAMPLE_GC, START_NS + 12345, {1, 777}, "scavenge", &processes[0], &place, 1});
    return profile_builder_finish(builder, START_NS + (int64_t)SAMPLES * PERIOD_NS);
}

static bool holds(const Flat *flat, int function)
{
    for (int d = 0; d < flat->depth; d++)
        if (flat->functions[d] == function)
            return true;
    return false;
}

static Flat without_machinery(const Flat *flat)
{
    Flat shown = {0};
    for (int d = 0; d < flat->depth; d++)
        if (!is_machinery(flat->functions[d]))
            shown.functions[shown.depth++] = flat->functions[d];
    return shown.depth ? shown : *flat;
}

static Entry row_named(const Profile *table, const char *name)
{
    for (uint32_t i = 0; i < table->entries.count; i++)
        if (g_str_equal(profile_leaf(table, profile_entry(table, i)->stack)->name, name))
            return *profile_entry(table, i);
    return (Entry){0};
}

static void check_functions(const Profile *table, const Flat flats[SAMPLES], bool machinery, int focus)
{
    for (int f = 0; f < FUNCTIONS; f++) {
        uint64_t self = 0, total = 0;
        for (int i = 0; i < SAMPLES; i++) {
            Flat flat = machinery ? flats[i] : without_machinery(&flats[i]);
            bool counts = focus < 0 || holds(&flat, focus);
            self += counts && flat.functions[0] == f;
            total += counts && holds(&flat, f);
        }
        assert_int_equal(row_named(table, names[f]).self.count, self);
        assert_int_equal(row_named(table, names[f]).total.count, total);
        assert_int_equal(row_named(table, names[f]).total.weight_ns, total * PERIOD_NS);
    }
}

static uint64_t count_samples(const Profile *profile)
{
    uint64_t count = 0;
    for (uint32_t i = 0; i < profile->entries.count; i++)
        count += profile_entry(profile, i)->self.count;
    return count;
}

TEST(functions_have_the_counts_of_the_flat_stacks)
{
    static Flat flats[SAMPLES];
    for (guint32 seed = 0; seed < 12; seed++) {
        g_autoptr(Profile) profile = make_profile(seed, flats);
        int focus = seed % 3 ? -1 : 2;
        Query query = {.group = GROUP_FUNCTION,
                       .keep = seed % 2 ? KEEP_VM_FRAMES : 0,
                       .focus = focus < 0 ? NULL : "c (x.js:21)"};
        g_autoptr(Profile) table = profile_reduce(profile, &query);
        check_functions(table, flats, seed % 2, focus);
        assert_int_equal(table->coverage.selected.count, SAMPLES);
        assert_int_equal(table->coverage.focused.count, count_samples(table));
        for (uint32_t i = 1; i < table->entries.count; i++)
            assert_true(profile_entry(table, i - 1)->self.count >= profile_entry(table, i)->self.count);
    }
}

TEST(no_grouping_limit_or_step_loses_a_sample)
{
    static Flat flats[SAMPLES];
    g_autoptr(Profile) profile = make_profile(1, flats);
    for (Grouping group = 0; group < GROUP_COUNT; group++)
        for (uint32_t limit = 0; limit < 20; limit += 2) {
            Query query = {.group = group,
                           .group_label = "team",
                           .limit = limit,
                           .keep = KEEP_TIERS,
                           .since_ns = START_NS,
                           .step_ns = NS_PER_SECOND / 2};
            g_autoptr(Profile) answer = profile_reduce(profile, &query);
            assert_int_equal(count_samples(answer), SAMPLES);
            if (group == GROUP_STACK && limit)
                assert_true(answer->stacks.count <= 2 * (limit + 1));
        }
}

TEST(both_encodings_keep_stacks_lines_tiers_tags_times_and_events)
{
    static Flat flats[SAMPLES];
    g_autoptr(Profile) profile = make_profile(2, flats);
    profile_add_gap(profile, START_NS + 1, START_NS + 5);
    profile_add_note(profile, "an estimate");
    g_autoptr(GBytes) expected = pprof_encode(profile, PPROF_FILE);
    for (PprofForm form = PPROF_SOCKET; form <= PPROF_FILE_WITH_VM_FRAMES; form++) {
        g_autoptr(GBytes) bytes = pprof_encode(profile, form);
        g_autoptr(Profile) decoded =
            pprof_decode(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), NULL);
        assert_non_null(decoded);
        g_autoptr(GBytes) again = pprof_encode(decoded, PPROF_FILE);
        assert_true(g_bytes_equal(expected, again));
        g_autoptr(Profile) table = profile_reduce(decoded, &(Query){.group = GROUP_FUNCTION});
        check_functions(table, flats, false, -1);
        g_autoptr(Profile) pauses = profile_reduce(
            decoded, &(Query){.types = 1 << SAMPLE_GC, .keep = KEEP_ALL, .step_ns = QUERY_EXACT_TIMES});
        const Entry *pause = profile_entry(pauses, 0);
        assert_int_equal(pauses->entries.count, 1);
        assert_int_equal(pause->time_ns, START_NS + 12345);
        assert_int_equal(pause->self.weight_ns, 777);
        assert_string_equal(pause->detail, "scavenge");
        assert_string_equal(profile_leaf(pauses, pause->stack)->tier, "slow");
        assert_int_equal(profile_leaf(pauses, pause->stack)->line, 2);
        assert_string_equal(tags_label(profile_tags(pauses, pause->tags), "version"), "41");
        assert_int_equal(pauses->coverage.gaps->len, 1);
        assert_string_equal(pauses->coverage.notes->pdata[0], "an estimate");
    }
}

TEST(a_file_that_is_cut_short_is_refused)
{
    static Flat flats[SAMPLES];
    g_autoptr(Profile) profile = make_profile(3, flats);
    g_autoptr(GBytes) bytes = pprof_encode(profile, PPROF_FILE);
    for (size_t size = 2; size < g_bytes_get_size(bytes); size += 997) {
        g_autoptr(GError) error = NULL;
        assert_null(pprof_decode(g_bytes_get_data(bytes, NULL), size, &error));
        assert_non_null(strstr(error->message, "cut short"));
    }
}

TEST(a_period_of_a_file_has_its_own_samples_and_ends)
{
    static Flat flats[SAMPLES];
    g_autoptr(Profile) profile = make_profile(4, flats);
    Query query = {.since_ns = START_NS + NS_PER_SECOND / 4, .until_ns = START_NS + NS_PER_SECOND};
    g_autoptr(Profile) part = profile_reduce(profile, &query);
    assert_int_equal(part->coverage.since_ns, START_NS + 3 * NS_PER_SECOND / 10);
    assert_int_equal(part->coverage.until_ns, query.until_ns);
    assert_int_equal(count_samples(part), 700);
}

static unsigned selected_processes(Selector selector, char *first, char *second)
{
    Query query = {0};
    query.select[selector] = (char *[]){first, second, NULL};
    unsigned set = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(processes); i++)
        set |= (unsigned)query_selects(&query, &processes[i]) << i;
    return set;
}

TEST(selectors_match_as_documented)
{
    assert_int_equal(selected_processes(SELECT_PID, "10", "12"), 0x5);
    assert_int_equal(selected_processes(SELECT_COMM, "nod", NULL), 0);
    assert_int_equal(selected_processes(SELECT_COMM, "a-very-long-name", NULL), 0x4);
    assert_int_equal(selected_processes(SELECT_SERVICE, "api", NULL), 0x1);
    assert_int_equal(selected_processes(SELECT_UNIT, "ap", NULL), 0);
    assert_int_equal(selected_processes(SELECT_CONTAINER, "abc", NULL), 0x2);
    assert_int_equal(selected_processes(SELECT_LABEL, "version=41", "version=42"), 0x7);
    assert_int_equal(selected_processes(SELECT_LABEL, "team=x", "version=42"), 0x2);
}

/* Each of `count` stacks is distinct: main, then its number in base 100. */
static Profile *reduce_many(const Query *query, unsigned count, unsigned *compactions)
{
    g_autoptr(Reducer) reducer = reducer_new(query);
    FrameId frames[101];
    for (unsigned i = 0; i < count; i++) {
        bool compacted = i % 1000 == 0 && reducer_compact(reducer);
        *compactions += compacted;
        for (unsigned f = 0; (compacted || i == 0) && f <= 100; f++) {
            g_autofree char *name = f < 100 ? g_strdup_printf("f%u", f) : g_strdup("main");
            frames[f] = reducer_frame(reducer, &(FrameInfo){.name = name});
        }
        StackId stack = reducer_push(reducer, STACK_ROOT, frames[100]);
        for (unsigned rest = i, digit = 0; digit < 3; digit++, rest /= 100)
            stack = reducer_push(reducer, stack, frames[rest % 100]);
        reducer_add(reducer, &(Entry){.stack = stack, .self = {1, 1}});
    }
    return reducer_finish(reducer);
}

TEST(a_million_distinct_stacks_stay_apart)
{
    unsigned compactions = 0;
    g_autoptr(Profile) stacks = reduce_many(&(Query){0}, 1000000, &compactions);
    assert_int_equal(stacks->entries.count, 1000000);
    assert_int_equal(stacks->coverage.notes->len, 0);
}

TEST(compaction_keeps_tables_exact_and_totals_true)
{
    unsigned compactions = 0;
    g_autoptr(Profile) table =
        reduce_many(&(Query){.group = GROUP_FUNCTION, .focus = "main"}, 300000, &compactions);
    assert_true(compactions > 0);
    assert_int_equal(row_named(table, "main").total.count, 300000);
    assert_int_equal(row_named(table, "f29").self.count, 10000);
    assert_int_equal(row_named(table, "f99").total.count, 300000 - 30 * 99 * 99);
    compactions = 0;
    g_autoptr(Profile) stacks = reduce_many(&(Query){.limit = 500}, 300000, &compactions);
    assert_true(compactions > 0);
    assert_int_equal(count_samples(stacks), 300000);
}

TEST(a_long_recording_lengthens_its_steps_and_keeps_every_sample)
{
    g_autoptr(ProfileBuilder) builder = profile_builder_new(START_NS, 10, 1);
    const FrameInfo *frame = &(FrameInfo){.name = "work"};
    for (int64_t i = 0; i < 200000; i++)
        profile_builder_add(
            builder,
            &(BuilderSample){
                SAMPLE_CPU, START_NS + i * NS_PER_SECOND / 10, {1, 1}, NULL, &processes[0], &frame, 1});
    g_autoptr(Profile) profile = profile_builder_finish(builder, START_NS + 20000 * NS_PER_SECOND);
    assert_int_equal(profile->step_ns, NS_PER_SECOND);
    assert_int_equal(profile->entries.count, 20000);
    assert_int_equal(count_samples(profile), 200000);
}

TEST(a_table_with_many_steps_keeps_the_hottest_of_each_and_every_sum)
{
    enum {
        STEPS = 1000,
        ROWS = 1000
    };
    Query query = {.group = GROUP_FUNCTION, .since_ns = START_NS, .step_ns = NS_PER_MINUTE};
    g_autoptr(Reducer) reducer = reducer_new(&query);
    for (unsigned step = 0; step < STEPS; step++) {
        for (unsigned row = 0; row < ROWS; row++) {
            char name[16];
            g_snprintf(name, sizeof name, "f%u", row);
            Amount amount = {.count = row == step ? 2 : 1};
            reducer_add_function(reducer, reducer_frame(reducer, &(FrameInfo){.name = name}),
                                 START_NS + step * NS_PER_MINUTE, amount, amount);
        }
        reducer_compact(reducer);
    }
    g_autoptr(Profile) table = reducer_finish(reducer);
    assert_in_range(table->entries.count, REDUCER_MAX_ROWS / 2, REDUCER_MAX_ROWS * 3 / 2);
    assert_non_null(strstr(table->coverage.notes->pdata[0], FRAME_NAME_OTHER));
    unsigned sums[STEPS] = {0}, hottest = 0;
    for (uint32_t i = 0; i < table->entries.count; i++) {
        const Entry *row = profile_entry(table, i);
        sums[(row->time_ns - START_NS) / NS_PER_MINUTE] += row->self.count;
        hottest += row->self.count == 2 && profile_leaf(table, row->stack)->kind != FRAME_MARKER;
    }
    assert_int_equal(hottest, STEPS);
    for (unsigned step = 0; step < STEPS; step++)
        assert_int_equal(sums[step], ROWS + 1);
}

enum {
    PAUSES = 1000000,
    ONE_RARE_IN = 1000
};

/* Many more pauses than an answer holds, one a second. `make` gives each its kind and length. */
static Profile *reduce_pauses(Entry (*make)(int64_t number))
{
    static const Query query = {
        .group = GROUP_PROCESS, .types = 1 << SAMPLE_GC, .step_ns = QUERY_EXACT_TIMES};
    g_autoptr(Reducer) reducer = reducer_new(&query);
    for (int64_t i = 0; i < PAUSES; i++) {
        Entry pause = make(i);
        pause.type = SAMPLE_GC;
        pause.time_ns = START_NS + i * NS_PER_SECOND;
        reducer_add(reducer, &pause);
        reducer_compact(reducer);
    }
    return reducer_finish(reducer);
}

static Entry rarely_long(int64_t number)
{
    return (Entry){.self = {1, number % ONE_RARE_IN ? NS_PER_MS + number : NS_PER_SECOND}};
}

TEST(of_very_many_pauses_the_long_ones_stay_apart)
{
    g_autoptr(Profile) table = reduce_pauses(rarely_long);
    assert_in_range(table->entries.count, REDUCER_MAX_ROWS / 2, REDUCER_MAX_ROWS * 3 / 2);
    assert_int_equal(count_samples(table), PAUSES);
    unsigned apart = 0;
    for (uint32_t i = 0; i < table->entries.count; i++)
        apart += profile_entry(table, i)->self.count == 1 &&
                 profile_entry(table, i)->self.weight_ns == NS_PER_SECOND;
    assert_int_equal(apart, PAUSES / ONE_RARE_IN);
}

static Entry rarely_of_a_short_kind(int64_t number)
{
    if (number % ONE_RARE_IN)
        return (Entry){.detail = "long", .self = {1, NS_PER_SECOND}};
    return (Entry){.detail = "short", .self = {1, NS_PER_MS - number / ONE_RARE_IN}};
}

TEST(a_kind_of_pause_that_is_always_short_keeps_its_longest)
{
    g_autoptr(Profile) table = reduce_pauses(rarely_of_a_short_kind);
    uint64_t longest = 0;
    for (uint32_t i = 0; i < table->entries.count; i++) {
        const Entry *pause = profile_entry(table, i);
        if (g_str_equal(pause->detail, "short"))
            longest = MAX(longest, pause->self.weight_ns / pause->self.count);
    }
    assert_int_equal(longest, NS_PER_MS);
    assert_int_equal(count_samples(table), PAUSES);
}

TEST(cut_stacks_that_may_have_lost_the_focus_are_counted)
{
    const FrameInfo outer = {.name = "outer"}, inner = {.name = "inner"};
    const FrameInfo cut = {.name = FRAME_NAME_TRUNCATED, .kind = FRAME_MARKER};
    const FrameInfo *stacks[][2] = {{&inner, &outer}, {&inner, &cut}, {&inner, &inner}};
    g_autoptr(ProfileBuilder) builder = profile_builder_new(START_NS, 1000, 4);
    for (unsigned i = 0; i < G_N_ELEMENTS(stacks); i++)
        profile_builder_add(
            builder,
            &(BuilderSample){SAMPLE_CPU, START_NS, {1 << i, PERIOD_NS}, NULL, &processes[0], stacks[i], 2});
    g_autoptr(Profile) profile = profile_builder_finish(builder, START_NS + NS_PER_SECOND);
    const Query queries[] = {{.group = GROUP_STACK, .focus = "outer"},
                             {.group = GROUP_FUNCTION, .focus = "outer"},
                             {.group = GROUP_SERVICE, .focus = "outer", .step_ns = NS_PER_SECOND}};
    for (unsigned i = 0; i < G_N_ELEMENTS(queries); i++) {
        g_autoptr(Profile) answer = profile_reduce(profile, &queries[i]);
        assert_int_equal(answer->coverage.focused.count, 1);
        assert_int_equal(answer->coverage.marked[MARKER_TRUNCATED].count, 2);
    }
}

TEST(stacks_that_come_in_every_step_are_pruned_below_their_limit)
{
    enum {
        STEPS = 150,
        STACKS = 20000
    };
    Query query = {.since_ns = START_NS, .step_ns = NS_PER_MINUTE, .limit = STACKS, .keep = KEEP_LINES};
    g_autoptr(Reducer) reducer = reducer_new(&query);
    for (int64_t step = 0; step < STEPS; step++) {
        for (uint32_t line = 1; line <= STACKS; line++) {
            FrameId frame = reducer_frame(reducer, &(FrameInfo){.name = "f", .line = line});
            reducer_add(reducer, &(Entry){.stack = reducer_push(reducer, STACK_ROOT, frame),
                                          .time_ns = START_NS + step * NS_PER_MINUTE,
                                          .self = {1, line}});
        }
        reducer_compact(reducer);
    }
    g_autoptr(Profile) stacks = reducer_finish(reducer);
    assert_in_range(stacks->entries.count * sizeof(Entry), 1, 160 << 20);
    assert_int_equal(count_samples(stacks), STEPS * STACKS);
    assert_non_null(strstr(stacks->coverage.notes->pdata[0], FRAME_NAME_PRUNED));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(functions_have_the_counts_of_the_flat_stacks),
        cmocka_unit_test(no_grouping_limit_or_step_loses_a_sample),
        cmocka_unit_test(both_encodings_keep_stacks_lines_tiers_tags_times_and_events),
        cmocka_unit_test(a_file_that_is_cut_short_is_refused),
        cmocka_unit_test(a_period_of_a_file_has_its_own_samples_and_ends),
        cmocka_unit_test(selectors_match_as_documented),
        cmocka_unit_test(a_million_distinct_stacks_stay_apart),
        cmocka_unit_test(compaction_keeps_tables_exact_and_totals_true),
        cmocka_unit_test(a_long_recording_lengthens_its_steps_and_keeps_every_sample),
        cmocka_unit_test(a_table_with_many_steps_keeps_the_hottest_of_each_and_every_sum),
        cmocka_unit_test(of_very_many_pauses_the_long_ones_stay_apart),
        cmocka_unit_test(a_kind_of_pause_that_is_always_short_keeps_its_longest),
        cmocka_unit_test(cut_stacks_that_may_have_lost_the_focus_are_counted),
        cmocka_unit_test(stacks_that_come_in_every_step_are_pruned_below_their_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
