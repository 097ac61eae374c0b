#include "cli/verbs/verb.h"

#include "cli/answer.h"
#include "cli/client.h"
#include "cli/fields.h"
#include "cli/selection.h"
#include "cli/table.h"
#include "cli/text.h"

#include <stdlib.h>

static int compare_processes(gconstpointer left, gconstpointer right)
{
    const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;
    return COMPARE(field_integer(b, "samples"), field_integer(a, "samples"))
               ?: COMPARE(field_integer(a, "pid"), field_integer(b, "pid"));
}

/* The busiest first. */
static json_t *select_processes(const json_t *all, const Query *query)
{
    g_autoptr(GPtrArray) selected = g_ptr_array_new();
    for (size_t i = 0; i < json_array_size(all); i++)
        if (selection_has_process(query, json_array_get(all, i)))
            g_ptr_array_add(selected, json_array_get(all, i));
    g_ptr_array_sort(selected, compare_processes);
    json_t *list = json_array();
    for (guint i = 0; i < MIN(selected->len, query->limit ?: selected->len); i++)
        json_array_append(list, selected->pdata[i]);
    return list;
}

static void add_process(Table *table, const json_t *process)
{
    json_int_t samples = field_integer(process, "samples");
    const char *version = field_text(process, "version");
    table_add(table, "%" JSON_INTEGER_FORMAT, field_integer(process, "pid"));
    table_add(table, "%s", field_text(process, "comm") ?: "-");
    table_add(table, "%s", field_flag(process, "exited") ? "exited" : "running");
    table_add(table, "%" JSON_INTEGER_FORMAT, samples);
    if (samples && field_flag(process, "registered"))
        table_add_share(table, (double)field_integer(process, "named") / (double)samples);
    else
        table_add(table, "-");
    table_add(table, "%s%s%s", field_text(process, "runtime") ?: "-", version ? " " : "", version ?: "");
    table_add(table, "%s", !field_flag(process, "registered") ? "unregistered" : field_text(process, "names_from") ?: "symbols");
    table_add(table, "%s", field_text(process, "service") ?: "-");
    table_add(table, "%s", field_text(process, "program") ?: "-");
}

/* Each remedy once, after all the processes that it is for. */
static void print_remedies(const json_t *processes)
{
    g_autoptr(json_t) pids_by_remedy = json_object();
    for (size_t i = 0; i < json_array_size(processes); i++) {
        const json_t *process = json_array_get(processes, i);
        const char *remedy = field_text(process, "remedy");
        if (remedy && !json_object_get(pids_by_remedy, remedy))
            json_object_set_new(pids_by_remedy, remedy, json_array());
        if (remedy)
            json_array_append(json_object_get(pids_by_remedy, remedy), json_object_get(process, "pid"));
    }
    if (json_object_size(pids_by_remedy))
        putchar('\n');
    for (void *at = json_object_iter(pids_by_remedy); at; at = json_object_iter_next(pids_by_remedy, at)) {
        g_autofree char *remedy = text_printable(json_object_iter_key(at));
        json_dumpf(json_object_iter_value(at), stdout, JSON_EMBED);
        printf(": %s\n", remedy);
    }
}

static int run(const Arguments *arguments, GError **error)
{
    g_auto(Selection) selection = {0};
    if (!selection_read_processes(&selection, arguments, error) ||
        !argument_number(arguments, OPT_LIMIT, 0, G_MAXINT32, &selection.query.limit, error))
        return EXIT_FAILURE;
    g_autoptr(json_t) reply = client_call_once(argument(arguments, OPT_SOCKET), MESSAGE_PS, NULL, error);
    if (!reply)
        return EXIT_FAILURE;
    g_autoptr(json_t) processes = select_processes(json_object_get(reply, "processes"), &selection.query);
    if (argument(arguments, OPT_JSON)) {
        answer_print_json(json_pack("{sO}", "processes", processes));
        return EXIT_SUCCESS;
    }
    g_autoptr(Table) table =
        table_new(">PID\tCOMM\tSTATE\t>SAMPLES\t>NAMED\tRUNTIME\tNAMES FROM\tSERVICE\tPROGRAM");
    for (size_t i = 0; i < json_array_size(processes); i++)
        add_process(table, json_array_get(processes, i));
    table_print(table, stdout);
    print_remedies(processes);
    if (!json_array_size(processes))
        text_report("note: no such process has been sampled; one appears here once it has run on a CPU");
    return EXIT_SUCCESS;
}

const Verb verb_ps = {
    .name = "ps",
    .summary = "List the sampled processes, and how much of each is named",
    .options = OPTIONS_PROCESSES | OPTION(LIMIT),
    .details = "NAMED is the share of samples with a whole stack and no unknown frame. Where it is low, a "
               "line below the\n"
               "table says what would help.\n",
    .examples = "  profctl ps\n"
                "  profctl ps --comm node --json\n",
    .run = run,
};
