#include "cli/verbs/verb.h"

#include "cli/answer.h"
#include "cli/describe.h"
#include "cli/neighbours.h"
#include "cli/selection.h"
#include "cli/table.h"
#include "proto/error.h"

#include <inttypes.h>
#include <stdlib.h>

#define DEFAULT_ROWS 15

static json_t *list_json(const Profile *profile, const GArray *list, uint32_t limit)
{
    json_t *rows = json_array();
    for (guint i = 0; i < MIN(list->len, limit); i++) {
        const Neighbour *neighbour = &g_array_index(list, Neighbour, i);
        json_t *row = answer_frame_json(profile_frame(profile, neighbour->frame));
        json_object_set_new(row, "samples", json_integer(neighbour->amount.count));
        json_object_set_new(row, "seconds", json_real(amount_seconds(neighbour->amount)));
        json_array_append_new(rows, row);
    }
    return rows;
}

static void print_json(const Profile *profile, const Query *query, const Neighbours *found, uint32_t limit)
{
    json_t *answer = answer_json(profile, query),
           *function = answer_frame_json(profile_frame(profile, found->frame));
    answer_add_amounts(function, found->self, found->total);
    json_object_set_new(answer, "function", function);
    json_object_set_new(answer, "callers", list_json(profile, found->callers, limit));
    json_object_set_new(answer, "callees", list_json(profile, found->callees, limit));
    answer_print_json(answer);
}

static void add_row(Table *table, const Coverage *coverage, Amount amount, Amount whole, const char *name)
{
    table_add_share(table, (double)amount_size(amount) / (double)amount_size(whole));
    table_add_share(table, coverage_share(coverage, amount));
    table_add_cores(table, coverage_cores(coverage, amount));
    table_add(table, "%" PRIu64, amount.count);
    table_add(table, "%s", name);
}

static void print_list(const Profile *profile, const Neighbours *found, bool callers, uint32_t limit)
{
    const GArray *list = callers ? found->callers : found->callees;
    g_autoptr(Table) table = table_new(callers ? ">OF IT\t>OF ALL\t>CORES\t>SAMPLES\tCALLERS"
                                               : ">OF IT\t>OF ALL\t>CORES\t>SAMPLES\tCALLEES");
    if (!callers)
        add_row(table, &profile->coverage, found->self, found->total, "[self]");
    for (guint i = 0; i < MIN(list->len, limit); i++) {
        const Neighbour *neighbour = &g_array_index(list, Neighbour, i);
        g_autofree char *label = frame_label(profile_frame(profile, neighbour->frame));
        add_row(table, &profile->coverage, neighbour->amount, found->total, label);
    }
    putchar('\n');
    table_print(table, stdout);
    if (list->len > limit)
        printf("and %u more; -n 0 lists them\n", list->len - limit);
}

static int run(const Arguments *arguments, GError **error)
{
    bool json = argument(arguments, OPT_JSON);
    uint32_t limit = json ? 0 : DEFAULT_ROWS;
    g_auto(Selection) selection = {0};
    if (!argument_number(arguments, OPT_LIMIT, 0, G_MAXINT32, &limit, error) ||
        !selection_open(&selection, arguments, NULL, error) ||
        !selection_focus(&selection, arguments->operands[0], error))
        return EXIT_FAILURE;
    g_autoptr(Profile) profile = selection_run(&selection, &selection.query, error);
    if (!profile)
        return EXIT_FAILURE;
    g_autoptr(Neighbours) found = neighbours_new(profile, &selection.query);
    if (!found) {
        error_set(error, "the stacks of %s were too rare to keep; `profctl top` still has its totals",
                  selection.focus);
        return EXIT_FAILURE;
    }
    if (json) {
        print_json(profile, &selection.query, found, limit ?: UINT32_MAX);
    } else {
        answer_print_header(profile, &selection.query, stdout);
        print_list(profile, found, true, limit ?: UINT32_MAX);
        print_list(profile, found, false, limit ?: UINT32_MAX);
    }
    return EXIT_SUCCESS;
}

const Verb verb_callers = {
    .name = "callers",
    .summary = "Show who calls a function, and whom it calls",
    .operands = "FUNC",
    .min_operands = 1,
    .max_operands = 1,
    .options = OPTIONS_READING | OPTION(LIMIT),
    .details = "FUNC is a name, a row as `top` prints it, or any part of one that fits a single function.\n",
    .examples = "  profctl callers parseQuery\n"
                "  profctl callers 'render (/srv/app/view.js:40)' --around 03:12\n"
                "  profctl callers memcpy -i profd.pprof\n",
    .run = run,
};
