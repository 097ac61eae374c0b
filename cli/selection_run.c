/* The part of a selection that asks the source: running a query, and finding out what a name means. */
#include "cli/selection.h"

#include "cli/describe.h"
#include "cli/progress.h"
#include "cli/text.h"
#include "cli/when.h"
#include "proto/error.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define SUGGESTIONS 5

static Profile *ask(const Selection *selection, const Query *query, GError **error)
{
    G_GNUC_UNUSED g_autoptr(Progress) progress = progress_start("querying");
    return source_query(selection->source, query, error);
}

/* Is the one selected PID neither running nor anywhere in the history? */
static bool is_unknown_pid(const Selection *selection, const Query *query)
{
    char **pids = query->select[SELECT_PID];
    if (!selection->source->live || selection->source->fleet || !pids || pids[1] ||
        kill((pid_t)strtol(pids[0], NULL, 10), 0) == 0 || errno != ESRCH)
        return false;
    g_autoptr(Profile) ever =
        ask(selection, &(Query){.group = GROUP_PROCESS, .select[SELECT_PID] = pids}, NULL);
    return ever && !ever->entries.count;
}

/* Appends what the period does hold, in the terms of the first selector; false if it holds nothing. */
static bool append_others(GString *out, const Selection *selection, const Query *query)
{
    static const Grouping groups[SELECT_COUNT] = {GROUP_PROCESS,   GROUP_PROCESS, GROUP_SERVICE, GROUP_UNIT,
                                                  GROUP_CONTAINER, GROUP_HOST,    GROUP_LABEL};
    Selector selector = 0;
    while (selector < SELECT_COUNT && !query->select[selector])
        selector++;
    if (selector == SELECT_COUNT)
        return false;
    const char *value = query->select[selector][0];
    g_autofree char *key = g_strndup(value, strcspn(value, "="));
    Query wider = {.since_ns = query->since_ns,
                   .until_ns = query->until_ns,
                   .group = groups[selector],
                   .group_label = key,
                   .limit = SUGGESTIONS};
    g_autoptr(Profile) others = ask(selection, &wider, NULL);
    if (!others || !others->entries.count)
        return false;
    g_string_append_printf(out, "nothing that ran matches (waiting is not sampled); the busiest by %s: ",
                           selector == SELECT_LABEL ? key : grouping_name(wider.group));
    for (uint32_t i = 0; i < others->entries.count; i++) {
        g_autofree char *name = describe_row(others, profile_entry(others, i), &wider);
        g_string_append_printf(out, "%s%s", i ? ", " : "", name);
    }
    return true;
}

static char *explain_empty(const Selection *selection, const Query *query, const Coverage *coverage)
{
    const Source *source = selection->source;
    g_autofree char *title = selection_title(selection, query);
    GString *out = g_string_new(NULL);
    g_string_printf(out, "no samples from %s", title);
    Period asked = {query->since_ns ?: source->period.since_ns, query->until_ns ?: source->period.until_ns};
    if (query->since_ns || query->until_ns) {
        g_autofree char *period = when_format_period(asked, true);
        g_string_append_printf(out, " in the period %s", period);
    }
    g_string_append(out, ": ");
    if (append_others(out, selection, query))
        return g_string_free(out, FALSE);
    g_autofree char *recorded = when_format_period(source->period, true);
    if (!source->live && (query->since_ns || query->until_ns))
        g_string_append_printf(out, "it covers %s", recorded);
    else if (!source->live)
        g_string_append(out, "nothing ran on a CPU while it was recorded");
    else if (coverage_seconds(coverage) > 0)
        g_string_append(out, "the CPUs were idle; take a longer period with --since");
    else if (source->fleet)
        g_string_append(out, "no host has sent that period; a minute arrives up to a minute after its end");
    else
        g_string_append(out, "profd was not running then, or no longer keeps that period; `profctl status` "
                             "says where its history starts");
    return g_string_free(out, FALSE);
}

Profile *selection_run(const Selection *selection, const Query *query, GError **error)
{
    g_autoptr(Profile) profile = ask(selection, query, error);
    if (!profile || profile->entries.count || amount_size(profile->coverage.selected))
        return g_steal_pointer(&profile);
    if (is_unknown_pid(selection, query)) {
        error_set(error,
                  "no such PID: process %s is not running, and profd has no samples of it; see `profctl ps`",
                  query->select[SELECT_PID][0]);
        return NULL;
    }
    g_autofree char *cause = explain_empty(selection, query, &profile->coverage);
    if (!selection->allow_empty) {
        error_set(error, "%s", cause);
        return NULL;
    }
    text_report("note: %s", cause);
    profile_add_note(profile, cause);
    return g_steal_pointer(&profile);
}

typedef enum {
    MATCH_NONE,
    MATCH_PART,      /* anywhere in its label, in any case */
    MATCH_LAST_PART, /* "run" for "Worker.run" or "ns::run(int)" */
    MATCH_EXACT,
} Match;

static Match match_function(const FrameInfo *frame, const char *label, const char *name)
{
    if (query_focuses_on(&(Query){.focus = (char *)name}, frame))
        return MATCH_EXACT;
    for (const char *at = frame->name; (at = strstr(at, name)); at++)
        if ((at == frame->name || strchr(".: ", at[-1])) && strchr("(<", at[strlen(name)]))
            return MATCH_LAST_PART;
    return strcasestr(label, name) ? MATCH_PART : MATCH_NONE;
}

/* The labels of the functions that match best, hottest first. */
static GPtrArray *find_functions(const Profile *functions, const char *name, Match *best)
{
    GPtrArray *labels = g_ptr_array_new_with_free_func(g_free);
    for (uint32_t i = 0; i < functions->entries.count; i++) {
        const FrameInfo *frame = profile_leaf(functions, profile_entry(functions, i)->stack);
        g_autofree char *label = frame ? frame_label(frame) : NULL;
        Match match = frame ? match_function(frame, label, name) : MATCH_NONE;
        if (match > *best)
            g_ptr_array_set_size(labels, 0);
        *best = MAX(*best, match);
        if (match != MATCH_NONE && match == *best)
            g_ptr_array_add(labels, g_steal_pointer(&label));
    }
    return labels;
}

bool selection_focus(Selection *selection, const char *name, GError **error)
{
    Query query = selection->query;
    query.group = GROUP_FUNCTION;
    query.limit = 0;
    query.by_total = true;
    Selection strict = *selection;
    strict.allow_empty = false;
    if (!*name)
        return error_set_usage(error, "the function's name is empty");
    g_autoptr(Profile) functions = selection_run(&strict, &query, error);
    if (!functions)
        return false;
    Match best = MATCH_NONE;
    g_autoptr(GPtrArray) labels = find_functions(functions, name, &best);
    guint count = labels->len;
    if (!count)
        return error_set(
            error, "no function like \"%s\" was sampled; `profctl top -n 0` lists those that were", name);
    selection->query.focus = selection->focus = g_strdup(best == MATCH_EXACT ? name : labels->pdata[0]);
    if (count == 1)
        return true;
    g_ptr_array_set_size(labels, MIN(count, SUGGESTIONS));
    g_ptr_array_add(labels, NULL);
    g_autofree char *list = g_strjoinv("\", \"", (char **)labels->pdata);
    const char *more = count > SUGGESTIONS ? ", …" : "";
    if (best != MATCH_EXACT)
        return error_set(error, "%u functions are like \"%s\"; name one of \"%s\"%s", count, name, list,
                         more);
    text_report("note: %u functions are named \"%s\", and count as one: \"%s\"%s", count, name, list, more);
    return true;
}
