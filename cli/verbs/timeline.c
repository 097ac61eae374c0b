#include "cli/verbs/verb.h"

#include "cli/answer.h"
#include "cli/describe.h"
#include "cli/selection.h"
#include "cli/table.h"
#include "cli/text.h"
#include "cli/when.h"
#include "proto/error.h"
#include "proto/reducer.h"

#include <math.h>
#include <stdlib.h>

#define DEFAULT_STEPS 30
#define MAX_STEPS 20000
#define DEFAULT_NAMES 3
/* A spike's culprit may be far from the hottest over the whole period. */
#define ROWS_ASKED_FOR 2000
#define BAR_COLUMNS 24
#define EIGHTHS 8

typedef struct {
    Period period;
    double seconds; /* with data */
    Amount sum;
    GPtrArray *rows; /* Entry, hottest first */
} Step;

static double step_cores(const Step *step, Amount amount)
{
    return step->seconds > 0 ? amount_seconds(amount) / step->seconds : 0;
}

static int compare_rows(gconstpointer left, gconstpointer right)
{
    const Entry *a = *(const Entry *const *)left, *b = *(const Entry *const *)right;
    return COMPARE(amount_size(b->self), amount_size(a->self));
}

static void clear_step(gpointer step)
{
    g_ptr_array_unref(((Step *)step)->rows);
}

static GArray *gather_steps(const Profile *profile, const Query *query, uint32_t names)
{
    GArray *steps = g_array_new(FALSE, FALSE, sizeof(Step));
    g_array_set_clear_func(steps, clear_step);
    for (int64_t since = query->since_ns; since < query->until_ns; since += query->step_ns) {
        Step step = {.period = {since, since + query->step_ns}, .rows = g_ptr_array_new()};
        step.seconds = coverage_seconds_in(&profile->coverage, step.period);
        g_array_append_val(steps, step);
    }
    for (uint32_t i = 0; i < profile->entries.count && steps->len; i++) {
        const Entry *row = profile_entry(profile, i);
        const FrameInfo *frame = profile_leaf(profile, row->stack);
        Step *step = &g_array_index(
            steps, Step, CLAMP((row->time_ns - query->since_ns) / query->step_ns, 0, steps->len - 1));
        amount_add(&step->sum, row->self);
        if (!frame || !g_str_equal(frame->name, FRAME_NAME_OTHER))
            g_ptr_array_add(step->rows, (gpointer)row);
    }
    for (guint i = 0; i < steps->len; i++) {
        GPtrArray *rows = g_array_index(steps, Step, i).rows;
        g_ptr_array_sort(rows, compare_rows);
        g_ptr_array_set_size(rows, MIN(rows->len, names ?: rows->len));
    }
    return steps;
}

static void add_bar(Table *table, double fraction)
{
    static const char *const ends[EIGHTHS] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
    int eighths = (int)ceil(fraction * BAR_COLUMNS * EIGHTHS);
    g_autoptr(GString) bar = g_string_new(NULL);
    for (int column = 0; column < eighths / EIGHTHS; column++)
        g_string_append(bar, "█");
    table_add(table, "%s%s", bar->str, ends[eighths % EIGHTHS]);
}

static void add_names(Table *table, const Profile *profile, const Query *query, const Step *step)
{
    g_autoptr(GString) names = g_string_new(step->seconds > 0 ? "" : "no data");
    for (guint i = 0; i < step->rows->len; i++) {
        const Entry *row = step->rows->pdata[i];
        g_autofree char *name = describe_row(profile, row, query);
        if (i == 0 || step_cores(step, row->self) >= TABLE_LEAST_CORES)
            g_string_append_printf(names, "%s%s %.2f", names->len ? " · " : "", name,
                                   step_cores(step, row->self));
    }
    table_add(table, "%s", names->str);
}

static void print_steps(const Profile *profile, const Query *query, const GArray *steps)
{
    double peak = 0;
    for (const Step *step = (void *)steps->data; step < (Step *)(void *)steps->data + steps->len; step++)
        peak = MAX(peak, step_cores(step, step->sum));
    const char *clock = query->step_ns % NS_PER_SECOND   ? "%T.%f"
                        : query->step_ns % NS_PER_MINUTE ? "%T"
                                                         : "%R";
    g_autofree char *format =
        g_strconcat(query->until_ns - query->since_ns > NS_PER_DAY ? "%F " : "", clock, NULL);
    g_autoptr(Table) table = table_new("TIME\t>CORES\t\tHOTTEST, IN CORES");
    for (guint i = 0; i < steps->len; i++) {
        const Step *step = &g_array_index(steps, Step, i);
        g_autofree char *time = when_format(step->period.since_ns, format);
        table_add(table, "%.*s", (int)strcspn(time, ".") + (int)strlen(".000"), time);
        table_add(table, step->seconds > 0 ? "%.2f" : "-", step_cores(step, step->sum));
        add_bar(table, peak > 0 ? step_cores(step, step->sum) / peak : 0);
        add_names(table, profile, query, step);
    }
    table_print(table, stdout);
}

static json_t *with_load(json_t *json, const Step *step, Amount amount)
{
    json_object_set_new(json, "samples", json_integer(amount.count));
    json_object_set_new(json, "cores", step->seconds > 0 ? json_real(step_cores(step, amount)) : json_null());
    return json;
}

static void print_json(const Profile *profile, const Query *query, const GArray *steps)
{
    json_t *answer = answer_json(profile, query), *list = json_array();
    for (guint i = 0; i < steps->len; i++) {
        const Step *step = &g_array_index(steps, Step, i);
        json_t *hottest = json_array();
        for (guint n = 0; n < step->rows->len; n++) {
            const Entry *row = step->rows->pdata[n];
            json_array_append_new(hottest,
                                  with_load(answer_row_name_json(profile, row, query), step, row->self));
        }
        json_t *json = json_pack("{so so so}", "since", answer_time_json(step->period.since_ns), "until",
                                 answer_time_json(step->period.until_ns), "hottest", hottest);
        json_array_append_new(list, with_load(json, step, step->sum));
    }
    json_object_set_new(answer, "step_seconds", json_real((double)query->step_ns / NS_PER_SECOND));
    json_object_set_new(answer, "rows", list);
    answer_print_json(answer);
}

static Profile *run_steps(const Selection *selection, Query *query, int64_t step_ns, GError **error)
{
    Period all = selection->source->period;
    *query = selection->query;
    query->step_ns = step_ns;
    query->since_ns = selection_first_step(selection);
    if (selection->source->live && step_ns % NS_PER_MINUTE == 0) /* rows start at round times */
        query->since_ns = MAX(query->since_ns - query->since_ns % step_ns, 1);
    query->until_ns = all.until_ns ? MIN(query->until_ns ?: all.until_ns, all.until_ns) : query->until_ns;
    if ((query->until_ns - query->since_ns) / step_ns <= MAX_STEPS)
        return selection_run(selection, query, error);
    error_set_usage(error, "that would be more than %d rows; give a longer --step or a shorter period",
                    MAX_STEPS);
    return NULL;
}

/* A step that cut through the source's windows would show spikes that never were. */
static Profile *run_whole_windows(const Selection *selection, Query *query, int64_t step_ns, GError **error)
{
    g_autoptr(Profile) profile = run_steps(selection, query, step_ns, error);
    int64_t window_ns = profile ? profile->coverage.resolution_ns : 0;
    if (!window_ns || step_ns % window_ns == 0)
        return g_steal_pointer(&profile);
    step_ns += window_ns - step_ns % window_ns;
    g_autofree char *window = when_format_length(window_ns);
    g_autofree char *step = when_format_length(step_ns);
    text_report("note: these samples are kept in windows of %s, so a step is %s", window, step);
    return run_steps(selection, query, step_ns, error);
}

static int run(const Arguments *arguments, GError **error)
{
    bool json = argument(arguments, OPT_JSON);
    int64_t step_ns = 0;
    g_auto(Selection) selection = {.query = {.group = GROUP_SERVICE, .limit = json ? 0 : DEFAULT_NAMES}};
    if (!selection_read_grouping(&selection, arguments, error) ||
        !argument_duration(arguments, OPT_STEP, &step_ns, error) ||
        !selection_open(&selection, arguments, NULL, error))
        return EXIT_FAILURE;
    if (!selection.now_ns) {
        error_set(error, "the samples of %s have no times; `profctl record` makes files that do",
                  selection.source->name);
        return EXIT_FAILURE;
    }
    uint32_t names = selection.query.limit;
    selection.query.limit = names ? MAX(names, ROWS_ASKED_FOR) : 0;
    Query query;
    g_autoptr(Profile) profile =
        run_whole_windows(&selection, &query, step_ns ?: selection_step(&selection, DEFAULT_STEPS), error);
    if (!profile)
        return EXIT_FAILURE;
    g_autoptr(GArray) steps = gather_steps(profile, &query, names);
    if (json) {
        print_json(profile, &query, steps);
    } else {
        answer_print_header(profile, &query, stdout);
        print_steps(profile, &query, steps);
    }
    return EXIT_SUCCESS;
}

const Verb verb_timeline = {
    .name = "timeline",
    .summary = "Show the cores used over time, to find a spike",
    .options = OPTIONS_READING | OPTION(BY) | OPTION(STEP) | OPTION(LIMIT) | OPTION(FOCUS),
    .details = "Each row names its three hottest services; --by and -n change what, and how many.\n",
    .examples = "  profctl timeline --since 12h\n"
                "  profctl timeline --around 03:12 --step 10s --by function --service api\n"
                "  profctl timeline --since 1d --focus parseQuery\n",
    .run = run,
};
