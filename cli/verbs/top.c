#include "cli/verbs/verb.h"

#include "cli/answer.h"
#include "cli/live/live.h"
#include "cli/selection.h"

#include <stdlib.h>
#include <unistd.h>

#define DEFAULT_ROWS 20

static bool is_interactive(const Arguments *arguments)
{
    return !argument(arguments, OPT_ONCE) && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) &&
           g_strcmp0(g_getenv("TERM") ?: "dumb", "dumb") != 0;
}

static int run(const Arguments *arguments, GError **error)
{
    bool json = argument(arguments, OPT_JSON);
    bool live = !json && is_interactive(arguments);
    g_auto(Selection) selection = {
        .query = {.group = GROUP_FUNCTION, .limit = json || live ? 0 : DEFAULT_ROWS}};
    Query *query = &selection.query;
    unsigned by_total = false;
    if (!selection_read_grouping(&selection, arguments, error) ||
        !argument_choice(arguments, OPT_SORT, &by_total, error) ||
        !selection_open(&selection, arguments, NULL, error))
        return EXIT_FAILURE;
    query->by_total = by_total;

    if (live)
        return live_run(&selection, error) ? EXIT_SUCCESS : EXIT_FAILURE;
    g_autoptr(Profile) profile = selection_run(&selection, query, error);
    if (!profile)
        return EXIT_FAILURE;
    if (json) {
        answer_print_json(answer_top_json(profile, query));
    } else {
        answer_print_header(profile, query, stdout);
        answer_print_rows(profile, query, stdout);
    }
    return EXIT_SUCCESS;
}

const Verb verb_top = {
    .name = "top",
    .summary = "Show the hottest functions, lines, processes or services",
    .options = OPTIONS_READING | OPTION(BY) | OPTION(SORT) | OPTION(LIMIT) | OPTION(ONCE) | OPTION(FOCUS),
    .details = "SELF is the share spent in a function itself; TOTAL adds what it calls. On a terminal the "
               "view is live.\n"
               "A table has 20 rows, and JSON all of them, unless -n says otherwise.\n",
    .examples = "  profctl top\n"
                "  profctl top --by service --around 03:12\n"
                "  profctl top --service api --by line --since 10m -n 5\n"
                "  profctl top -i profd.pprof --json\n",
    .run = run,
};
