#include "cli/verbs/verb.h"

#include "cli/answer.h"
#include "cli/comparison.h"
#include "cli/describe.h"
#include "cli/diff.h"
#include "cli/output.h"
#include "cli/table.h"
#include "proto/error.h"

#include <stdlib.h>

#define DEFAULT_ROWS 20

typedef struct {
    Comparison comparison;
    Profile *old;
    Profile *new;
    DiffMeasure cpu; /* how CPU time is compared */
    unsigned by_cpu;
    unsigned by_total;
} Diff;

static void diff_clear(Diff *diff)
{
    comparison_clear(&diff->comparison);
    profile_free(diff->old);
    profile_free(diff->new);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Diff, diff_clear)

/* Stacks for `format`, or without one, functions. */
static Profile *run_side(Selection *selection, const Format *format, GError **error)
{
    selection->query.group = GROUP_FUNCTION;
    if (format)
        selection_shape(selection, format);
    selection->query.step_ns = 0;
    return selection_run(selection, &selection->query, error);
}

static bool run_sides(Diff *diff, const Format *format, GError **error)
{
    if (!(diff->new = run_side(&diff->comparison.new, format, error)))
        return false;
    /* History answers in whole windows: one that two adjacent periods share is left to the newer. */
    Query *old = &diff->comparison.old.query;
    int64_t covered_ns = diff->new->coverage.since_ns;
    if (diff->comparison.new.source->live && old->until_ns <= diff->comparison.new.query.since_ns &&
        old->since_ns < covered_ns)
        old->until_ns = MIN(old->until_ns, covered_ns);
    if (!(diff->old = run_side(&diff->comparison.old, format, error)))
        g_prefix_error(error, "the base: ");
    return diff->old;
}

static bool has_cpu_time(const Diff *diff)
{
    return diff->old->coverage.selected.weight_ns && diff->new->coverage.selected.weight_ns;
}

static void print_headers(const Diff *diff, FILE *out)
{
    fputs("old: ", out);
    answer_print_header(diff->old, &diff->comparison.old.query, out);
    fputs("new: ", out);
    answer_print_header(diff->new, &diff->comparison.new.query, out);
}

/* What the two sides, taken together, could make a reader get wrong. */
static void add_notes(const Diff *diff)
{
    const Coverage *old = &diff->old->coverage, *new = &diff->new->coverage;
    if (!diff->by_cpu && has_cpu_time(diff) &&
        diff_is_significant(old, old->selected, new, new->selected, diff->cpu)) {
        g_autofree char *note = g_strdup_printf(
            "CPU time as a whole went from %.2f to %.2f %s, which shares do not show; `diff --by cpu` does",
            diff_measure(old, old->selected, diff->cpu), diff_measure(new, new->selected, diff->cpu),
            diff->cpu == DIFF_CORES ? "cores" : "seconds");
        profile_add_note(diff->new, note);
    }
    int64_t overlap_ns = MIN(old->until_ns, new->until_ns) - MAX(old->since_ns, new->since_ns);
    if (!diff->comparison.two_files && !diff->comparison.old_labels && overlap_ns > 0)
        profile_add_note(diff->new, "the two periods overlap, so changes look smaller than they are");
}

static void print_rows(const Diff *diff, const GArray *rows)
{
    const Coverage *old = &diff->old->coverage, *new = &diff->new->coverage;
    const char *cpu = !has_cpu_time(diff)       ? ""
                      : diff->cpu == DIFF_CORES ? ">OLD CORES\t>NEW CORES\t>CHANGE\t"
                                                : ">OLD CPU\t>NEW CPU\t>CHANGE\t";
    g_autofree char *headings =
        g_strconcat(diff->by_total ? ">OLD TOTAL\t>NEW TOTAL" : ">OLD SELF\t>NEW SELF", "\t>CHANGE\t", cpu,
                    "FUNCTION", NULL);
    const char *unit = diff->cpu == DIFF_CORES ? "" : "s";
    g_autoptr(Table) table = table_new(headings);
    for (guint i = 0; i < rows->len; i++) {
        const DiffRow *row = &g_array_index(rows, DiffRow, i);
        Amount before = diff->by_total ? row->old_total : row->old_self,
               after = diff->by_total ? row->new_total : row->new_self;
        table_add_share(table, coverage_share(old, before));
        table_add_share(table, coverage_share(new, after));
        table_add(table, "%+.1f", 100 * (coverage_share(new, after) - coverage_share(old, before)));
        if (*cpu) {
            table_add(table, "%.2f%s", diff_measure(old, before, diff->cpu), unit);
            table_add(table, "%.2f%s", diff_measure(new, after, diff->cpu), unit);
            table_add(table, "%+.2f%s",
                      diff_measure(new, after, diff->cpu) - diff_measure(old, before, diff->cpu), unit);
        }
        g_autofree char *label = frame_label(profile_frame(diff->new, row->frame));
        table_add(table, "%s%s", label,
                  !row->significant       ? "  (noise)"
                  : !row->old_total.count ? "  (new)"
                  : !row->new_total.count ? "  (gone)"
                                          : "");
    }
    if (rows->len)
        table_print(table, stdout);
    else
        puts("No change beyond noise.");
}

static json_t *side_json(const Coverage *coverage, Amount self, Amount total, bool by_total)
{
    json_t *json = json_pack("{sf sf}", "share", coverage_share(coverage, by_total ? total : self), "cores",
                             coverage_cores(coverage, by_total ? total : self));
    answer_add_amounts(json, self, total);
    return json;
}

static json_t *headers_json(const Diff *diff)
{
    json_t *answer = answer_json(diff->new, &diff->comparison.new.query);
    json_object_set_new(answer, "base", answer_json(diff->old, &diff->comparison.old.query));
    return answer;
}

static void print_json(const Diff *diff, const GArray *rows)
{
    json_t *answer = headers_json(diff), *list = json_array();
    for (guint i = 0; i < rows->len; i++) {
        const DiffRow *row = &g_array_index(rows, DiffRow, i);
        json_t *json = answer_frame_json(profile_frame(diff->new, row->frame));
        json_object_update_new(
            json,
            json_pack("{sf sb so so}", "change", row->change, "significant", row->significant, "old",
                      side_json(&diff->old->coverage, row->old_self, row->old_total, diff->by_total), "new",
                      side_json(&diff->new->coverage, row->new_self, row->new_total, diff->by_total)));
        json_array_append_new(list, json);
    }
    json_object_set_new(answer, "measure",
                        json_string(!diff->by_cpu             ? "share"
                                    : diff->cpu == DIFF_CORES ? "cores"
                                                              : "seconds"));
    json_object_set_new(answer, "rows", list);
    answer_print_json(answer);
}

static bool list_changes(Diff *diff, const Arguments *arguments, GError **error)
{
    uint32_t limit = argument(arguments, OPT_JSON) ? 0 : DEFAULT_ROWS;
    if (!argument_number(arguments, OPT_LIMIT, 0, G_MAXINT32, &limit, error) || !run_sides(diff, NULL, error))
        return false;
    if (diff->by_cpu && !has_cpu_time(diff))
        return error_set(error, "collapsed stacks hold counts, not CPU time; leave out --by cpu");
    add_notes(diff);
    g_autoptr(GArray) rows =
        diff_functions(diff->new, diff->old, diff->by_cpu ? diff->cpu : DIFF_SHARE, diff->by_total);
    guint shown = 0;
    while (shown < MIN(rows->len, limit ?: rows->len) &&
           (argument(arguments, OPT_ALL) || g_array_index(rows, DiffRow, shown).significant))
        shown++;
    g_array_set_size(rows, shown);
    if (argument(arguments, OPT_JSON)) {
        print_json(diff, rows);
    } else {
        print_headers(diff, stdout);
        print_rows(diff, rows);
    }
    return true;
}

static bool draw_changes(Diff *diff, const Arguments *arguments, GError **error)
{
    const char *path = argument(arguments, OPT_DIFF_OUTPUT);
    const char *for_list =
        arguments_any(arguments, OPTION(DIFF_BY) | OPTION(SORT) | OPTION(LIMIT) | OPTION(ALL));
    if (for_list)
        return error_set_usage(error, "--%s is for the list of changes, not for a flame graph", for_list);
    const char *name = argument(arguments, OPT_DIFF_FORMAT);
    const Format *format = format_choose(name, path, NULL, NULL);
    if (!format || !format->differential)
        return error_set_usage(error, "%s cannot show a difference; write an .html or .svg file",
                               name ?: path);
    if (!output_check(path, format, error) || !run_sides(diff, format, error))
        return false;
    add_notes(diff);
    print_headers(diff, stderr);
    if (argument(arguments, OPT_JSON) && !output_is_standard(path))
        answer_print_json(headers_json(diff));
    g_autoptr(GArray) base = diff_align(diff->new, diff->old);
    g_autofree char *old = selection_title(&diff->comparison.old, &diff->comparison.old.query);
    g_autofree char *new = selection_title(&diff->comparison.new, &diff->comparison.new.query);
    g_autofree char *title = g_str_equal(old, new) ? g_strdup(new) : g_strconcat(new, " against ", old, NULL);
    Report report = {.title = title, .profile = diff->new, .base_entries = base, .base = diff->old};
    return output_write(path, format, &report, error);
}

static int run(const Arguments *arguments, GError **error)
{
    g_auto(Diff) diff = {0};
    if (!argument_choice(arguments, OPT_DIFF_BY, &diff.by_cpu, error) ||
        !argument_choice(arguments, OPT_SORT, &diff.by_total, error) ||
        !comparison_open(&diff.comparison, arguments, error))
        return EXIT_FAILURE;
    diff.cpu = diff.comparison.two_files ? DIFF_SECONDS : DIFF_CORES;
    bool drawn = arguments_any(arguments, OPTION(DIFF_OUTPUT) | OPTION(DIFF_FORMAT));
    return (drawn ? draw_changes : list_changes)(&diff, arguments, error) ? EXIT_SUCCESS : EXIT_FAILURE;
}

const Verb verb_diff = {
    .name = "diff",
    .summary = "Show what changed between two periods, versions or files",
    .operands = "[OLD NEW]",
    .max_operands = 2,
    .options = OPTIONS_READING | OPTION(DIFF_BY) | OPTION(SORT) | OPTION(LIMIT) | OPTION(ALL) |
               OPTION(BASE_OFFSET) | OPTION(BASE_SINCE) | OPTION(BASE_UNTIL) | OPTION(BASE_LABEL) |
               OPTION(DIFF_OUTPUT) | OPTION(DIFF_FORMAT),
    .details =
        "Functions match across a deploy, whatever happened to their folders, lines and lambda numbers.\n"
        "Changes that chance could explain are left out. With -o it draws a differential flame graph.\n",
    .examples = "  profctl diff --around 03:12 --base-offset 1d\n"
                "  profctl diff --service api --since 1h --label version=42 --base-label version=41\n"
                "  profctl diff before.pprof after.pprof --by cpu\n"
                "  profctl diff --since 10m --base-since 'yesterday 09:00' -o change.html\n",
    .run = run,
};
