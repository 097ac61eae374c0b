#include "cli/verbs/verb.h"

#include "cli/answer.h"
#include "cli/describe.h"
#include "cli/events.h"
#include "cli/pauses.h"
#include "cli/sites.h"
#include "cli/table.h"
#include "cli/text.h"
#include "cli/when.h"
#include "proto/error.h"

#include <inttypes.h>
#include <stdlib.h>

#define DEFAULT_TRIGGERS 10
#define DEFAULT_EVENTS 50

/* What is shown: the sums by kind, then either the triggers or single pauses. */
typedef struct {
    Query query;
    Profile *pauses, *functions;
    GArray *kinds;
    GArray *triggers;  /* Entry, of `functions` */
    GPtrArray *events; /* of `pauses` */
    guint event_count; /* before the limit */
} Answer;

static void answer_clear(Answer *answer)
{
    profile_free(answer->pauses);
    profile_free(answer->functions);
    g_clear_pointer(&answer->kinds, g_array_unref);
    g_clear_pointer(&answer->triggers, g_array_unref);
    g_clear_pointer(&answer->events, g_ptr_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Answer, answer_clear)

static int compare_triggers(gconstpointer left, gconstpointer right)
{
    const Entry *a = left, *b = right;
    return COMPARE(b->self.weight_ns, a->self.weight_ns) ?: COMPARE(a->stack, b->stack);
}

/* The answer has a row for each function and kind. */
static GArray *sum_triggers(const Profile *functions, uint32_t limit)
{
    g_autofree Amount *sums = g_new0(Amount, functions->stacks.count);
    for (uint32_t i = 0; i < functions->entries.count; i++)
        amount_add(&sums[profile_entry(functions, i)->stack], profile_entry(functions, i)->self);
    GArray *triggers = g_array_new(FALSE, FALSE, sizeof(Entry));
    for (StackId stack = STACK_ROOT + 1; stack < functions->stacks.count; stack++)
        if (sums[stack].count)
            g_array_append_vals(triggers, &(Entry){.stack = stack, .self = sums[stack]}, 1);
    g_array_sort(triggers, compare_triggers);
    return g_array_set_size(triggers, MIN(triggers->len, limit ?: triggers->len));
}

static bool ask(Answer *answer, const Selection *selection, const Arguments *arguments, GError **error)
{
    bool lists = argument(arguments, OPT_EVENTS) || argument(arguments, OPT_MIN_PAUSE);
    uint32_t limit = argument(arguments, OPT_JSON) ? 0 : lists ? DEFAULT_EVENTS : DEFAULT_TRIGGERS;
    int64_t min_ns = 0;
    answer->query = pauses_query(&selection->query);
    if (!argument_number(arguments, OPT_LIMIT, 0, G_MAXINT32, &limit, error) ||
        !argument_duration(arguments, OPT_MIN_PAUSE, &min_ns, error) ||
        !(answer->pauses = events_run(selection, &answer->query, arguments, "GC pauses", error)))
        return false;
    answer->kinds = pauses_by_kind(answer->pauses);
    if (lists) {
        answer->events = pauses_select(answer->pauses, min_ns, limit, &answer->event_count);
        return true;
    }
    Query by_function = answer->query;
    by_function.group = GROUP_FUNCTION;
    by_function.step_ns = 0;
    answer->functions = source_query(selection->source, &by_function, error);
    answer->triggers = answer->functions ? sum_triggers(answer->functions, limit) : NULL;
    return answer->triggers;
}

static json_t *with_amount(json_t *row, Amount amount)
{
    json_object_update_new(row, json_pack("{sI sf}", "count", (json_int_t)amount.count, "total_ms",
                                          time_in_ms(amount.weight_ns)));
    return row;
}

static json_t *event_json(const Profile *pauses, const Entry *pause)
{
    const Tags *tags = profile_tags(pauses, pause->tags);
    return json_pack("{so ss? sf sI si ss?}", "time", answer_time_json(pause->time_ns), "kind", pause->detail,
                     "ms", time_in_ms(pause_length_ns(pause)), "count", (json_int_t)pause->self.count, "pid",
                     tags->pid, "comm", tags->comm);
}

static void print_json(const Answer *answer)
{
    json_t *json = events_json(answer->pauses, &answer->query), *rows = json_array(), *list = json_array();
    for (guint i = 0; i < answer->kinds->len; i++) {
        const PauseKind *kind = &g_array_index(answer->kinds, PauseKind, i);
        json_t *row = json_pack("{ss sf sf}", "kind", kind->kind, "p99_ms", time_in_ms(kind->p99_ns),
                                "max_ms", time_in_ms(kind->max_ns));
        json_array_append_new(rows, with_amount(row, kind->amount));
    }
    for (guint i = 0; answer->triggers && i < answer->triggers->len; i++) {
        const Entry *trigger = &g_array_index(answer->triggers, Entry, i);
        json_t *row = answer_frame_json(profile_leaf(answer->functions, trigger->stack));
        json_array_append_new(list, with_amount(row, trigger->self));
    }
    for (guint i = 0; answer->events && i < answer->events->len; i++)
        json_array_append_new(list, event_json(answer->pauses, answer->events->pdata[i]));
    json_object_set_new(json, "rows", rows);
    json_object_set_new(json, answer->events ? "events" : "triggers", list);
    answer_print_json(json);
}

static void add_amount(Table *table, const Answer *answer, Amount amount)
{
    const char *about = events_are_estimated(answer->pauses) ? "~" : "";
    table_add(table, "%s%" PRIu64, about, amount.count);
    table_add(table, "%s%.1f", about, time_in_ms(amount.weight_ns));
}

static void print_kinds(const Answer *answer)
{
    g_autoptr(Table) table = table_new(">COUNT\t>TOTAL MS\t>P99 MS\t>MAX MS\tKIND");
    for (guint i = 0; i < answer->kinds->len; i++) {
        const PauseKind *kind = &g_array_index(answer->kinds, PauseKind, i);
        add_amount(table, answer, kind->amount);
        table_add(table, "%.2f", time_in_ms(kind->p99_ns));
        table_add(table, "%.2f", time_in_ms(kind->max_ns));
        table_add(table, "%s", kind->kind);
    }
    table_print(table, stdout);
    putchar('\n');
}

static void print_triggers(const Answer *answer)
{
    g_autoptr(Table) table = table_new(">COUNT\t>TOTAL MS\tTRIGGERED BY");
    for (guint i = 0; i < answer->triggers->len; i++) {
        const Entry *trigger = &g_array_index(answer->triggers, Entry, i);
        g_autofree char *label = frame_label(profile_leaf(answer->functions, trigger->stack));
        add_amount(table, answer, trigger->self);
        table_add(table, "%s", label);
    }
    table_print(table, stdout);
}

static void print_events(const Answer *answer)
{
    g_autoptr(Table) table = table_new("ENDED\t>MS\tKIND\tPROCESS");
    for (guint i = 0; i < answer->events->len; i++) {
        const Entry *pause = answer->events->pdata[i];
        g_autofree char *time = when_format(pause->time_ns, "%F %T");
        g_autofree char *process = describe_row(answer->pauses, pause, &answer->query);
        g_autofree char *repeats =
            pause->self.count > 1 ? g_strdup_printf(" (%" PRIu64 " like it)", pause->self.count) : NULL;
        table_add(table, "%s.%03d", time, (int)(pause->time_ns % NS_PER_SECOND / NS_PER_MS));
        table_add(table, "%.2f", time_in_ms(pause_length_ns(pause)));
        table_add(table, "%s%s", pause->detail ?: FRAME_NAME_UNKNOWN, repeats ?: "");
        table_add(table, "%s", process);
    }
    table_print(table, stdout);
    if (answer->events->len < answer->event_count)
        text_report("note: these are the %u longest of %u; -n 0 shows all", answer->events->len,
                    answer->event_count);
}

static void print_text(const Answer *answer)
{
    answer_print_header(answer->pauses, &answer->query, stdout);
    if (!answer->kinds->len)
        return;
    print_kinds(answer);
    if (answer->events)
        print_events(answer);
    else
        print_triggers(answer);
}

static int run(const Arguments *arguments, GError **error)
{
    if (argument(arguments, OPT_SITES))
        return sites_run(arguments, error) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (argument(arguments, OPT_DURATION)) {
        error_set_usage(error, "--duration goes with --sites; for a past period, use --since");
        return EXIT_FAILURE;
    }
    g_auto(Selection) selection = {0};
    g_auto(Answer) answer = {0};
    if (!selection_open(&selection, arguments, NULL, error) || !ask(&answer, &selection, arguments, error))
        return EXIT_FAILURE;
    if (argument(arguments, OPT_JSON))
        print_json(&answer);
    else
        print_text(&answer);
    return EXIT_SUCCESS;
}

const Verb verb_gc = {
    .name = "gc",
    .summary = "Show Node's GC pauses, what triggers them, and its pretenuring",
    .options = (OPTIONS_READING & ~OPTION(VM_FRAMES)) | OPTION(LIMIT) | OPTION(FOCUS) | OPTION(EVENTS) |
               OPTION(MIN_PAUSE) | OPTION(SITES) | OPTION(DURATION),
    .details =
        "With --sites it watches one process, for 10s by default. V8 puts a memento behind each object "
        "of a site that it\n"
        "is weighing: RATIO is the share of them that a collection found alive.\n",
    .examples = "  profctl gc --service api --since 1h\n"
                "  profctl gc --events --min 50ms --around 03:12\n"
                "  profctl gc --sites --pid 4242 --duration 10s\n",
    .run = run,
};
