#include "daemon/service/rules.h"

#include "proto/error.h"
#include "proto/message.h"
#include "proto/query.h"

#include <stdio.h>
#include <string.h>

#define MAX_NAME 255 /* systemd's limit for a unit */

typedef struct {
    Selector field; /* SELECT_PID, SELECT_COMM or SELECT_UNIT */
    char name[MAX_NAME + 1];
    int32_t pid;
    int64_t started_ns;
    bool registered;
} Rule;

struct Rules {
    char *path;
    GArray *list; /* Rule, oldest first */
};

static json_t *list_to_json(const GArray *list, bool with_pids)
{
    json_t *array = json_array();
    for (guint i = 0; i < list->len; i++) {
        const Rule *rule = &g_array_index(list, Rule, i);
        if (rule->field == SELECT_PID && !with_pids)
            continue;
        json_t *value = rule->field == SELECT_PID ? json_integer(rule->pid) : json_string(rule->name);
        json_array_append_new(
            array, json_pack("{sosb}", selector_name(rule->field), value, "registered", rule->registered));
    }
    return array;
}

static bool append(GArray *list, const Rule *rule, GError **error)
{
    for (guint i = list->len; i-- > 0;) {
        const Rule *old = &g_array_index(list, Rule, i);
        if (old->field == rule->field && old->pid == rule->pid && strcmp(old->name, rule->name) == 0)
            g_array_remove_index(list, i);
    }
    if (list->len >= RULES_MAX)
        return error_set(error, "there are already %d rules, the most that profd keeps", RULES_MAX);
    g_array_append_vals(list, rule, 1);
    return true;
}

static bool append_name(GArray *list, const char *field, const char *name, bool registered, GError **error)
{
    Rule rule = {.field = strcmp(field, "unit") == 0 ? SELECT_UNIT : SELECT_COMM, .registered = registered};
    if (!name || !*name || g_strlcpy(rule.name, name, sizeof rule.name) > MAX_NAME)
        return error_set_usage(error, "a %s must have 1 to %d bytes", field, MAX_NAME);
    return append(list, &rule, error);
}

static bool read_file(Rules *rules, GError **error)
{
    json_error_t cause;
    g_autoptr(json_t) saved = json_load_file(rules->path, 0, &cause);
    if (!json_is_array(saved))
        return error_set(error, "%s", saved ? "it is no list" : cause.text);
    for (size_t i = 0; i < json_array_size(saved); i++) {
        const json_t *item = json_array_get(saved, i);
        const char *field = json_object_get(item, "unit") ? "unit" : "comm";
        if (!append_name(rules->list, field, json_string_value(json_object_get(item, field)),
                         json_is_true(json_object_get(item, "registered")), error))
            return false;
    }
    return true;
}

Rules *rules_load(const char *state_dir)
{
    Rules *rules = g_new0(Rules, 1);
    rules->path = g_build_filename(state_dir, "rules.json", NULL);
    rules->list = g_array_new(FALSE, FALSE, sizeof(Rule));
    g_autoptr(GError) error = NULL;
    if (g_file_test(rules->path, G_FILE_TEST_EXISTS) && !read_file(rules, &error)) {
        g_autofree char *aside = g_strconcat(rules->path, ".damaged", NULL);
        g_warning("cannot use %s: %s; moving it to %s, so register again", rules->path, error->message,
                  aside);
        g_array_set_size(rules->list, 0);
        rename(rules->path, aside);
    }
    return rules;
}

void rules_free(Rules *rules)
{
    if (!rules)
        return;
    g_free(rules->path);
    g_array_unref(rules->list);
    g_free(rules);
}

bool rules_add_name(Rules *rules, const char *field, const char *name, bool registered, GError **error)
{
    g_autoptr(GArray) list = g_array_copy(rules->list);
    if (!append_name(list, field, name, registered, error))
        return false;
    g_autoptr(json_t) saved = list_to_json(list, false);
    g_autofree char *text = json_dumps(saved, JSON_INDENT(1));
    if (!g_file_set_contents(rules->path, text, -1, error)) {
        g_prefix_error(error, "cannot save the rule: ");
        return false;
    }
    g_array_unref(rules->list);
    rules->list = g_steal_pointer(&list);
    return true;
}

bool rules_add_process(Rules *rules, const Origin *origin, bool registered, GError **error)
{
    Rule rule = {SELECT_PID, .pid = origin->pid, .started_ns = origin->started_ns, .registered = registered};
    return append(rules->list, &rule, error);
}

static bool matches(const Rule *rule, const Origin *origin)
{
    if (rule->field == SELECT_PID)
        return origin->pid == rule->pid && origin->started_ns == rule->started_ns;
    /* A name means here what it means in a query. */
    Query query = {0};
    char *names[] = {(char *)rule->name, NULL};
    query.select[rule->field] = names;
    return query_selects(&query, &(Tags){.comm = origin->comm, .unit = origin->unit});
}

void rules_prune(Rules *rules, const Origin *(*find)(void *context, int32_t pid), void *context)
{
    for (guint i = rules->list->len; i-- > 0;) {
        const Rule *rule = &g_array_index(rules->list, Rule, i);
        if (rule->field != SELECT_PID)
            continue;
        const Origin *origin = find(context, rule->pid);
        if (!origin || !matches(rule, origin))
            g_array_remove_index(rules->list, i);
    }
}

bool rules_decide(const Rules *rules, const Origin *origin, bool by_default)
{
    for (guint i = rules->list->len; i-- > 0;) {
        const Rule *rule = &g_array_index(rules->list, Rule, i);
        if (matches(rule, origin))
            return rule->registered;
    }
    return by_default;
}

json_t *rules_to_json(const Rules *rules)
{
    return list_to_json(rules->list, true);
}
