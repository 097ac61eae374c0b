#include "cli/verbs/verb.h"

#include "cli/answer.h"
#include "cli/deopts.h"
#include "cli/describe.h"
#include "cli/events.h"
#include "cli/table.h"
#include "cli/text.h"

#include <inttypes.h>
#include <stdlib.h>

#define DEFAULT_ROWS 20

static void print_sites(const GArray *sites, bool estimated)
{
    g_autoptr(Table) table = table_new(">COUNT\tLOOP\tKIND\tREASON\tPLACE");
    for (guint i = 0; i < sites->len; i++) {
        const DeoptSite *site = &g_array_index(sites, DeoptSite, i);
        g_autofree char *place = describe_line(site->place), *outer = describe_line(site->optimized);
        table_add(table, "%s%" PRIu64, estimated ? "~" : "", site->count);
        table_add(table, deopt_is_loop(site) ? "loop" : "-");
        table_add(table, deopt_is_lazy(site) ? "lazy" : "eager");
        table_add(table, "%s", deopt_reason(site));
        if (site->optimized == site->place)
            table_add(table, "%s", place);
        else
            table_add(table, "%s, inlined in %s", place, outer);
    }
    table_print(table, stdout);
}

static int run(const Arguments *arguments, GError **error)
{
    bool json = argument(arguments, OPT_JSON);
    uint32_t limit = json ? 0 : DEFAULT_ROWS;
    g_auto(Selection) selection = {0};
    if (!argument_number(arguments, OPT_LIMIT, 0, G_MAXINT32, &limit, error) ||
        !selection_open(&selection, arguments, NULL, error))
        return EXIT_FAILURE;
    Query query = deopts_query(&selection.query);
    g_autoptr(Profile) profile = events_run(&selection, &query, arguments, "deopts", error);
    if (!profile)
        return EXIT_FAILURE;
    g_autoptr(GArray) sites = deopts_rank(profile);
    guint all = sites->len;
    g_array_set_size(sites, MIN(all, limit ?: all));
    if (json) {
        json_t *rows = json_array(), *answer = events_json(profile, &query);
        for (guint i = 0; i < sites->len; i++)
            json_array_append_new(rows, deopt_json(&g_array_index(sites, DeoptSite, i)));
        json_object_set_new(answer, "rows", rows);
        answer_print_json(answer);
        return EXIT_SUCCESS;
    }
    answer_print_header(profile, &query, stdout);
    if (all)
        print_sites(sites, events_are_estimated(profile));
    if (sites->len < all)
        text_report("note: these are %u of %u places; -n 0 shows all", sites->len, all);
    return EXIT_SUCCESS;
}

const Verb verb_deopts = {
    .name = "deopts",
    .summary = "Show where and why Node threw optimised code away",
    .options = (OPTIONS_READING & ~OPTION(VM_FRAMES)) | OPTION(LIMIT) | OPTION(FOCUS),
    .details =
        "An eager deopt is a failed check; a lazy one hits code that was waiting for a call. A few are "
        "normal while a\n"
        "program warms up. LOOP marks a place where one thread deopted " G_STRINGIFY(
            DEOPT_LOOP_COUNT) " times or more.\n",
    .examples = "  profctl deopts --service api --since 1h\n"
                "  profctl deopts -i profd.pprof --json\n",
    .run = run,
};
