#include "cli/comparison.h"

#include "proto/error.h"

#include <string.h>

#define OPTIONS_BASE_PERIOD (OPTION(BASE_OFFSET) | OPTION(BASE_SINCE) | OPTION(BASE_UNTIL))

/* A base that is given only one end is as long as the selection. */
static bool read_base_period(Selection *old, const Arguments *arguments, GError **error)
{
    Query *query = &old->query;
    const char *given = arguments_any(arguments, OPTIONS_BASE_PERIOD);
    if (!given)
        return true;
    if (argument(arguments, OPT_BASE_OFFSET) &&
        arguments_any(arguments, OPTION(BASE_SINCE) | OPTION(BASE_UNTIL)))
        return error_set_usage(error, "give either --base-offset, or --base-since and --base-until");
    if (!old->now_ns)
        return error_set(error, "the samples of %s have no times; leave out --%s", old->source->name, given);
    Period new = {query->since_ns ?: old->source->period.since_ns, query->until_ns ?: old->now_ns};
    int64_t offset_ns = 0, since_ns = 0, until_ns = 0, length_ns = new.until_ns - new.since_ns;
    if (!argument_duration(arguments, OPT_BASE_OFFSET, &offset_ns, error) ||
        !selection_read_time(old, arguments, OPT_BASE_SINCE, &since_ns, error) ||
        !selection_read_time(old, arguments, OPT_BASE_UNTIL, &until_ns, error))
        return false;
    if (!until_ns && since_ns)
        until_ns = since_ns < new.since_ns ? MIN(since_ns + length_ns, new.since_ns) : since_ns + length_ns;
    query->until_ns = CLAMP(until_ns ?: new.until_ns - offset_ns, 2, old->now_ns);
    query->since_ns = since_ns ?: MAX(query->until_ns - length_ns, 1);
    if (selection_check_period(old, query, error))
        return true;
    g_prefix_error(error, "the base: ");
    return false;
}

/* With no --label for the key, the new side is what has any other value of it. */
static bool add_other_values(GStrvBuilder *labels, const Selection *selection, const char *key, char **base,
                             GError **error)
{
    Query query = selection->query;
    query.group = GROUP_LABEL;
    query.group_label = (char *)key;
    query.limit = 0;
    g_autoptr(Profile) values = selection_run(selection, &query, error);
    if (!values)
        return false;
    char **given = query.select[SELECT_LABEL];
    guint found = 0, room = QUERY_MAX_VALUES - MIN(given ? g_strv_length(given) : 0, QUERY_MAX_VALUES);
    for (uint32_t i = 0; i < values->entries.count; i++) {
        const char *const *label = profile_tags(values, profile_entry(values, i)->tags)->labels;
        if (label && !g_strv_contains((const char *const *)base, *label)) {
            g_strv_builder_add(labels, *label);
            found++;
        }
    }
    if (!found)
        return error_set(
            error,
            "no samples in this period have another value of \"%s\" than the base's; take another period",
            key);
    return found <= room ||
           error_set(error, "\"%s\" has %u other values, and %u can be compared at once; choose with --label",
                     key, found, room);
}

static bool read_base_labels(Comparison *comparison, const Arguments *arguments, GError **error)
{
    char **base = argument_list(arguments, OPT_BASE_LABEL);
    if (!base)
        return true;
    size_t key_length = strcspn(base[0], "=");
    for (char **label = base; *label; label++)
        if (!key_length || !base[0][key_length] || strncmp(*label, base[0], key_length + 1) != 0)
            return error_set_usage(error, "--base-label takes KEY=VALUE, and one KEY; not \"%s\"", *label);
    g_autoptr(GStrvBuilder) old = g_strv_builder_new();
    g_autoptr(GStrvBuilder) new = g_strv_builder_new();
    g_strv_builder_addv(old, (const char **)base);
    bool new_has_key = false;
    for (char **label = argument_list(arguments, OPT_LABEL); label && *label; label++) {
        g_strv_builder_add(new, *label);
        if (strncmp(*label, base[0], key_length + 1) == 0)
            new_has_key = true;
        else
            g_strv_builder_add(old, *label);
    }
    g_autofree char *key = g_strndup(base[0], key_length);
    if (!new_has_key && !add_other_values(new, &comparison->new, key, base, error))
        return false;
    comparison->old.query.select[SELECT_LABEL] = comparison->old_labels = g_strv_builder_end(old);
    comparison->new.query.select[SELECT_LABEL] = comparison->new_labels = g_strv_builder_end(new);
    return true;
}

bool comparison_open(Comparison *comparison, const Arguments *arguments, GError **error)
{
    const char *base = arguments_any(arguments, OPTIONS_BASE_PERIOD | OPTION(BASE_LABEL));
    comparison->two_files = arguments->operand_count > 0;
    if (comparison->two_files ? arguments->operand_count != 2 || base || argument(arguments, OPT_INPUT)
                              : !base)
        return error_set_usage(error, "diff needs either two files, OLD NEW, or a base: --base-offset, "
                                      "--base-since, --base-until or --base-label");
    if (comparison->two_files && !selection_open(&comparison->old, arguments, arguments->operands[0], error))
        return false;
    if (!selection_open(&comparison->new, arguments, comparison->two_files ? arguments->operands[1] : NULL,
                        error))
        return false;
    comparison->old.allow_empty = comparison->new.allow_empty = false;
    if (comparison->two_files)
        return true;
    comparison->old = comparison->new;
    return read_base_period(&comparison->old, arguments, error) &&
           read_base_labels(comparison, arguments, error);
}

void comparison_clear(Comparison *comparison)
{
    if (comparison->two_files)
        selection_clear(&comparison->old);
    selection_clear(&comparison->new);
    g_strfreev(comparison->old_labels);
    g_strfreev(comparison->new_labels);
}
