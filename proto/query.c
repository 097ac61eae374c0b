#include "proto/query.h"

#include "proto/error.h"
#include "proto/sample_type.h"

#include <string.h>

static const char *const grouping_names[GROUP_COUNT] = {
    [GROUP_STACK] = "stack",     [GROUP_FUNCTION] = "function", [GROUP_LINE] = "line",
    [GROUP_MODULE] = "module",   [GROUP_PROCESS] = "process",   [GROUP_THREAD] = "thread",
    [GROUP_SERVICE] = "service", [GROUP_UNIT] = "unit",         [GROUP_CONTAINER] = "container",
    [GROUP_HOST] = "host",       [GROUP_LABEL] = "label",
};

static const char *const selector_names[SELECT_COUNT] = {
    [SELECT_PID] = "pid",     [SELECT_COMM] = "comm",           [SELECT_SERVICE] = "service",
    [SELECT_UNIT] = "unit",   [SELECT_CONTAINER] = "container", [SELECT_HOST] = "host",
    [SELECT_LABEL] = "label",
};

const char *grouping_name(Grouping group)
{
    return grouping_names[group];
}

const char *selector_name(Selector selector)
{
    return selector_names[selector];
}

bool query_wants_type(const Query *query, unsigned type)
{
    return type < SAMPLE_TYPE_COUNT && ((query->types ? query->types : 1u << SAMPLE_CPU) & (1u << type));
}

static bool unit_matches(const char *unit, const char *value)
{
    if (!unit || !g_str_has_prefix(unit, value))
        return false;
    const char *rest = unit + strlen(value);
    return !*rest || g_str_equal(rest, ".service");
}

static bool matches(Selector selector, const char *value, const Tags *tags)
{
    switch (selector) {
    case SELECT_PID:
        return g_ascii_strtoll(value, NULL, 10) == tags->pid;
    case SELECT_COMM:
        return tags->comm && (g_str_equal(tags->comm, value) || (strlen(tags->comm) == QUERY_COMM_LENGTH &&
                                                                 g_str_has_prefix(value, tags->comm)));
    case SELECT_SERVICE:
        return unit_matches(tags->service, value);
    case SELECT_UNIT:
        return unit_matches(tags->unit, value);
    case SELECT_CONTAINER:
        return tags->container && g_str_has_prefix(tags->container, value);
    case SELECT_HOST:
        return g_strcmp0(tags->host, value) == 0;
    default:
        return tags->labels && g_strv_contains(tags->labels, value);
    }
}

/* Does one of the values that start with the first `length` bytes of `prefix` match? */
static bool any_matches(Selector selector, char **values, const char *prefix, size_t length, const Tags *tags)
{
    for (; *values; values++)
        if (strncmp(*values, prefix, length) == 0 && matches(selector, *values, tags))
            return true;
    return false;
}

bool query_selects(const Query *query, const Tags *tags)
{
    for (Selector selector = 0; selector < SELECT_LABEL; selector++) {
        char **values = query->select[selector];
        if (values && *values && !any_matches(selector, values, "", 0, tags))
            return false;
    }
    char **labels = query->select[SELECT_LABEL];
    for (char **label = labels; label && *label; label++)
        if (!any_matches(SELECT_LABEL, labels, *label, strcspn(*label, "=") + 1, tags))
            return false;
    return true;
}

bool query_focuses_on(const Query *query, const FrameInfo *frame)
{
    const char *name = query->focus;
    if (!name || !g_str_has_prefix(name, frame->name))
        return false;
    FrameInfo function = frame_function(frame);
    g_autofree char *label = frame_label(frame);
    g_autofree char *function_label = frame_label(&function);
    return g_str_equal(name, frame->name) || g_str_equal(name, label) || g_str_equal(name, function_label);
}

bool query_needs_stacks(const Query *query)
{
    if (query->focus)
        return true;
    if (query->group == GROUP_FUNCTION)
        return (query->keep & (KEEP_TIERS | KEEP_VM_FRAMES)) || (query->types & ~(1u << SAMPLE_CPU));
    return query->group < GROUP_PROCESS;
}

json_t *query_to_json(const Query *query)
{
    json_t *select = json_object();
    for (Selector selector = 0; selector < SELECT_COUNT; selector++) {
        if (!query->select[selector])
            continue;
        json_t *values = json_array();
        for (char **value = query->select[selector]; *value; value++) {
            g_autofree char *valid = g_utf8_make_valid(*value, -1);
            json_array_append_new(values, json_string(valid));
        }
        json_object_set_new(select, selector_names[selector], values);
    }
    g_autofree char *label = query->group_label ? g_utf8_make_valid(query->group_label, -1) : NULL;
    g_autofree char *focus = query->focus ? g_utf8_make_valid(query->focus, -1) : NULL;
    return json_pack("{sI sI sI so ss ss* ss* sI sI sb sI sb}", "types", (json_int_t)query->types, "since_ns",
                     (json_int_t)query->since_ns, "until_ns", (json_int_t)query->until_ns, "select", select,
                     "group", grouping_names[query->group], "group_label", label, "focus", focus, "keep",
                     (json_int_t)query->keep, "limit", (json_int_t)query->limit, "by_total", query->by_total,
                     "step_ns", (json_int_t)query->step_ns, "focus_only", query->focus_only);
}

static int find_name(const char *const *names, int count, const char *name)
{
    while (count-- > 0 && !g_str_equal(names[count], name))
        ;
    return count;
}

/* A selector that is not understood is refused: skipping it would answer another question. */
static bool read_selectors(Query *query, json_t *select, GError **error)
{
    if (!json_is_object(select))
        return error_set(error, "bad query: the selectors are not an object");
    for (void *at = json_object_iter(select); at; at = json_object_iter_next(select, at)) {
        const json_t *values = json_object_iter_value(at);
        int selector = find_name(selector_names, SELECT_COUNT, json_object_iter_key(at));
        if (selector < 0 || !json_is_array(values) || json_array_size(values) > QUERY_MAX_VALUES)
            return error_set(error, "bad query: a selector is unknown, or has more than %d values",
                             QUERY_MAX_VALUES);
        query->select[selector] = g_new0(char *, json_array_size(values) + 1);
        for (size_t i = 0; i < json_array_size(values); i++)
            if (!(query->select[selector][i] = g_strdup(json_string_value(json_array_get(values, i)))))
                return error_set(error, "bad query: a value of \"%s\" is not text", selector_names[selector]);
    }
    return true;
}

static bool read_query(Query *query, const json_t *json, GError **error)
{
    json_int_t types = 0, since = 0, until = 0, keep = 0, limit = 0, step = 0;
    const char *group = grouping_names[GROUP_STACK], *label = NULL, *focus = NULL;
    json_t *select = NULL;
    int by_total = 0, focus_only = 0;
    json_error_t problem;
    if (json_unpack_ex((json_t *)json, &problem, 0, "{s?I s?I s?I s?o s?s s?s s?s s?I s?I s?b s?I s?b}",
                       "types", &types, "since_ns", &since, "until_ns", &until, "select", &select, "group",
                       &group, "group_label", &label, "focus", &focus, "keep", &keep, "limit", &limit,
                       "by_total", &by_total, "step_ns", &step, "focus_only", &focus_only) < 0)
        return error_set(error, "bad query: %s", problem.text);
    int grouping = find_name(grouping_names, GROUP_COUNT, group);
    if (grouping < 0 || (grouping == GROUP_LABEL && !label))
        return error_set(error, "bad query: unknown grouping");
    if ((uint64_t)since > TIME_MAX_NS || (uint64_t)until > TIME_MAX_NS || (uint64_t)step > TIME_MAX_NS ||
        (until && until < since))
        return error_set(error, "bad query: the period or the step is out of range");
    if ((uint64_t)types > UINT32_MAX || (uint64_t)keep > KEEP_ALL || (uint64_t)limit > UINT32_MAX)
        return error_set(error, "bad query: a number is out of range");
    *query = (Query){.types = types,
                     .since_ns = since,
                     .until_ns = until,
                     .group = grouping,
                     .group_label = g_strdup(label),
                     .focus = g_strdup(focus),
                     .focus_only = focus_only,
                     .keep = keep,
                     .limit = limit,
                     .by_total = by_total,
                     .step_ns = step};
    return !select || read_selectors(query, select, error);
}

Query *query_from_json(const json_t *json, GError **error)
{
    g_autoptr(Query) query = g_new0(Query, 1);
    return read_query(query, json, error) ? g_steal_pointer(&query) : NULL;
}

void query_free(Query *query)
{
    if (!query)
        return;
    for (Selector selector = 0; selector < SELECT_COUNT; selector++)
        g_strfreev(query->select[selector]);
    g_free(query->group_label);
    g_free(query->focus);
    g_free(query);
}
