#include "cli/selection.h"

#include "cli/fields.h"
#include "cli/fleet/endpoint.h"
#include "cli/progress.h"
#include "cli/when.h"
#include "proto/error.h"

#include <string.h>

#define DEFAULT_PERIOD_NS (60 * NS_PER_SECOND)
/* The newest minute or two have not come from every host yet. */
#define DEFAULT_FLEET_PERIOD_NS (300 * NS_PER_SECOND)
#define DEFAULT_WINDOW_NS (600 * NS_PER_SECOND)

/* Takes lists such as "12,34", and what `pgrep` and `pidof` print. */
static bool read_pids(Selection *selection, char **values, GError **error)
{
    g_autoptr(GStrvBuilder) pids = g_strv_builder_new();
    g_autofree char *joined = g_strjoinv(",", values);
    g_auto(GStrv) words = g_strsplit_set(joined, ", \t\r\n", 0);
    for (char **word = words; *word; word++) {
        if (**word && !g_ascii_string_to_unsigned(*word, 10, 1, G_MAXINT32, NULL, NULL))
            return error_set_usage(
                error, "--pid takes the number of a process, not \"%s\"; for a name, use --comm", *word);
        if (**word)
            g_strv_builder_add(pids, *word);
    }
    selection->query.select[SELECT_PID] = selection->pids = g_strv_builder_end(pids);
    return selection->pids[0] || error_set_usage(error, "the value of --pid is empty");
}

bool selection_read_processes(Selection *selection, const Arguments *arguments, GError **error)
{
    char ***select = selection->query.select;
    select[SELECT_COMM] = argument_list(arguments, OPT_COMM);
    select[SELECT_SERVICE] = argument_list(arguments, OPT_SERVICE);
    select[SELECT_UNIT] = argument_list(arguments, OPT_UNIT);
    select[SELECT_CONTAINER] = argument_list(arguments, OPT_CONTAINER);
    select[SELECT_HOST] = argument_list(arguments, OPT_HOST);
    select[SELECT_LABEL] = argument_list(arguments, OPT_LABEL);
    for (char **label = select[SELECT_LABEL]; label && *label; label++)
        if (!strchr(*label, '=') || **label == '=')
            return error_set_usage(error, "--label takes KEY=VALUE, not \"%s\"", *label);
    return !argument(arguments, OPT_PID) || read_pids(selection, argument_list(arguments, OPT_PID), error);
}

bool selection_read_time(const Selection *selection, const Arguments *arguments, OptionId id,
                         int64_t *time_ns, GError **error)
{
    if (!argument(arguments, id))
        return true;
    if (!selection->now_ns)
        return error_set(error, "the samples of %s have no times; leave out --%s", selection->source->name,
                         options[id].name);
    g_autoptr(GTimeZone) zone = g_time_zone_new_local();
    if (when_parse(argument(arguments, id), selection->now_ns, zone, time_ns, error))
        return true;
    g_prefix_error(error, "--%s: ", options[id].name);
    return false;
}

bool selection_check_period(const Selection *selection, const Query *query, GError **error)
{
    if (!query->since_ns)
        return true;
    g_autofree char *since = when_format(query->since_ns, "%F %T %Z");
    g_autofree char *until = when_format(query->until_ns, "%F %T %Z");
    if (selection->source->live && query->since_ns >= selection->now_ns)
        return error_set_usage(error, "the period starts at %s, which is not in the past", since);
    if (query->until_ns && query->until_ns <= query->since_ns)
        return error_set_usage(error, "the period ends (%s) before it starts (%s)", until, since);
    return true;
}

static bool read_period(Selection *selection, const Arguments *arguments, GError **error)
{
    Query *query = &selection->query;
    int64_t around_ns = 0, window_ns = DEFAULT_WINDOW_NS;
    const char *end = arguments_any(arguments, OPTION(SINCE) | OPTION(UNTIL));
    if (argument(arguments, OPT_AROUND) && end)
        return error_set_usage(error, "--around and --%s cannot be used together", end);
    if (argument(arguments, OPT_WINDOW) && !argument(arguments, OPT_AROUND))
        return error_set_usage(error, "--window needs --around");
    if (!selection_read_time(selection, arguments, OPT_SINCE, &query->since_ns, error) ||
        !selection_read_time(selection, arguments, OPT_UNTIL, &query->until_ns, error) ||
        !selection_read_time(selection, arguments, OPT_AROUND, &around_ns, error) ||
        !argument_duration(arguments, OPT_WINDOW, &window_ns, error))
        return false;
    if (around_ns) {
        query->since_ns = MAX(around_ns - window_ns / 2, 1);
        query->until_ns = MIN(around_ns + window_ns / 2, TIME_MAX_NS);
    }
    if (selection->source->live) {
        bool slides = !query->until_ns;
        query->until_ns = slides ? selection->now_ns : MIN(query->until_ns, selection->now_ns);
        int64_t length_ns = selection->source->fleet ? DEFAULT_FLEET_PERIOD_NS : DEFAULT_PERIOD_NS;
        query->since_ns = query->since_ns ?: MAX(query->until_ns - length_ns, 1);
        selection->window_ns = slides ? query->until_ns - query->since_ns : 0;
    }
    return selection_check_period(selection, query, error);
}

static Source *open_source(const Arguments *arguments, const char *path, GError **error)
{
    const char *url = argument(arguments, OPT_FLEET);
    bool local = path || argument(arguments, OPT_SOCKET);
    if (url && path) {
        error_set_usage(error, "--fleet cannot be used with a file");
        return NULL;
    }
    url = url ?: local ? NULL : g_getenv(FLEET_VARIABLE);
    if (url && *url)
        return source_new_fleet(url, argument(arguments, OPT_CREDENTIALS_FILE),
                                argument(arguments, OPT_CA_FILE), error);
    if (!path && argument(arguments, OPT_HOST)) {
        error_set_usage(error, "--host needs --fleet URL, or $" FLEET_VARIABLE);
        return NULL;
    }
    G_GNUC_UNUSED g_autoptr(Progress) progress = path ? progress_start("reading") : NULL;
    return path ? source_new_file(path, error) : source_new_daemon(argument(arguments, OPT_SOCKET));
}

bool selection_open(Selection *selection, const Arguments *arguments, const char *path, GError **error)
{
    char **inputs = argument_list(arguments, OPT_INPUT);
    if (inputs && inputs[1])
        return error_set_usage(error, "-i takes one file; `profctl diff OLD NEW` compares two");
    selection->allow_empty = argument(arguments, OPT_JSON);
    selection->query.keep = (argument(arguments, OPT_TIERS) ? KEEP_TIERS : 0) |
                            (argument(arguments, OPT_VM_FRAMES) ? KEEP_VM_FRAMES : 0);
    if (!selection_read_processes(selection, arguments, error) ||
        !(selection->source = open_source(arguments, path ?: argument(arguments, OPT_INPUT), error)))
        return false;
    selection->now_ns = selection->source->live ? when_now() : selection->source->period.until_ns;
    return read_period(selection, arguments, error) &&
           (!argument(arguments, OPT_FOCUS) ||
            selection_focus(selection, argument(arguments, OPT_FOCUS), error));
}

void selection_clear(Selection *selection)
{
    source_free(selection->source);
    g_free(selection->focus);
    g_strfreev(selection->pids);
}

bool selection_read_grouping(Selection *selection, const Arguments *arguments, GError **error)
{
    Query *query = &selection->query;
    const char *by = argument(arguments, OPT_BY);
    if (!argument_number(arguments, OPT_LIMIT, 0, G_MAXINT32, &query->limit, error))
        return false;
    if (!by)
        return true;
    size_t prefix = strlen("label:");
    if (g_ascii_strncasecmp(by, "label:", prefix) == 0 && by[prefix]) {
        query->group = GROUP_LABEL;
        query->group_label = (char *)by + prefix;
        return true;
    }
    for (query->group = GROUP_FUNCTION; query->group < GROUP_LABEL; query->group++)
        if (g_ascii_strcasecmp(by, grouping_name(query->group)) == 0)
            return true;
    return error_set_usage(error, "--by takes %s, not \"%s\"", options[OPT_BY].help, by);
}

int64_t selection_step(const Selection *selection, uint32_t steps)
{
    /* In tenths of a second. */
    static const int64_t round_steps[] = {1,    2,    5,    10,    20,    50,    100,    300,    600,
                                          1200, 3000, 6000, 18000, 36000, 72000, 216000, 432000, 864000};
    const Period *all = &selection->source->period;
    int64_t length =
        (selection->query.until_ns ?: all->until_ns) - MAX(selection->query.since_ns, all->since_ns);
    int64_t finest = selection->source->step_ns, step = 0;
    if (!finest)
        return 0;
    for (size_t i = 0; i < G_N_ELEMENTS(round_steps) && (!step || step < length / steps); i++)
        step = round_steps[i] * NS_PER_SECOND / 10;
    step = MAX(step, length / steps);
    return step + (finest - step % finest) % finest;
}

int64_t selection_first_step(const Selection *selection)
{
    const Source *source = selection->source;
    int64_t offset_ns = MAX(selection->query.since_ns - source->period.since_ns, 0);
    /* History answers with every window that touches the period; a file with the steps that start in it. */
    if (!source->live)
        offset_ns += source->step_ns - 1;
    return MAX(source->period.since_ns + offset_ns - offset_ns % source->step_ns, 1);
}

void selection_shape(Selection *selection, const Format *format)
{
    Query *query = &selection->query;
    query->group = GROUP_STACK;
    query->types = format->types;
    query->keep |= format->keep;
    query->limit = format->limit;
    query->step_ns = format->steps ? selection_step(selection, format->steps) : 0;
    if (format == &format_pprof && !selection->source->live)
        query->step_ns = QUERY_EXACT_TIMES;
    else if (query->step_ns)
        query->since_ns = selection_first_step(selection);
}

char *selection_title(const Selection *selection, const Query *query)
{
    g_autoptr(GString) title = g_string_new(selection->source->name);
    for (Selector selector = 0; selector < SELECT_COUNT; selector++)
        for (char **value = query->select[selector]; value && *value; value++)
            g_string_append_printf(title, " · %s %s", selector_name(selector), *value);
    if (query->focus)
        g_string_append_printf(title, " · in %s", query->focus);
    return g_utf8_make_valid(title->str, -1);
}

bool selection_has_process(const Query *query, const json_t *process)
{
    const json_t *list = json_object_get(process, "labels");
    g_autofree const char **labels = g_new0(const char *, json_array_size(list) + 1);
    for (size_t i = 0; i < json_array_size(list); i++)
        labels[i] = json_string_value(json_array_get(list, i));
    return query_selects(query, &(Tags){.pid = (int32_t)field_integer(process, "pid"),
                                        .comm = field_text(process, "comm"),
                                        .service = field_text(process, "service"),
                                        .unit = field_text(process, "unit"),
                                        .container = field_text(process, "container"),
                                        .labels = labels});
}
