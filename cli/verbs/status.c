#include "cli/verbs/verb.h"

#include "cli/answer.h"
#include "cli/client.h"
#include "cli/fields.h"
#include "cli/text.h"
#include "cli/when.h"
#include "proto/error.h"

#include <stdlib.h>

static void print_line(const char *heading, const char *format, ...) G_GNUC_PRINTF(2, 3);
static void print_line(const char *heading, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    g_autofree char *text = g_strdup_vprintf(format, values);
    va_end(values);
    g_autofree char *printable = text_printable(text);
    printf("%-9s %s\n", heading, printable);
}

static void print_reasons(const char *heading, json_t *reasons)
{
    g_autoptr(GString) line = g_string_new(NULL);
    for (void *at = json_object_iter(reasons); at; at = json_object_iter_next(reasons, at)) {
        json_int_t number = json_integer_value(json_object_iter_value(at));
        g_autofree char *count = text_count(number);
        if (number)
            g_string_append_printf(line, "%s%s %s", line->len ? ", " : "", count, json_object_iter_key(at));
    }
    print_line(heading, "%s", line->len ? line->str : "none");
}

static void print_history(const json_t *store)
{
    g_autofree char *size = g_format_size_full(field_integer(store, "bytes"), G_FORMAT_SIZE_IEC_UNITS);
    g_autofree char *cap = g_format_size_full(field_integer(store, "max_bytes"), G_FORMAT_SIZE_IEC_UNITS);
    json_int_t oldest_ns = CLAMP(field_integer(store, "oldest_ns"), 0, TIME_MAX_NS);
    g_autofree char *oldest =
        oldest_ns ? when_format(oldest_ns, "since %F %T %Z") : g_strdup("nothing saved yet");
    g_autofree char *retention =
        when_format_length(field_integer(store, "retention_seconds") * NS_PER_SECOND);
    print_line("history", "%s · store %s of %s · kept for %s", oldest, size, cap, retention);
}

static void print_rules(const json_t *rules)
{
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const json_t *rule = json_array_get(rules, i);
        const char *verb = field_flag(rule, "registered") ? "register" : "unregister";
        const char *comm = field_text(rule, "comm"), *unit = field_text(rule, "unit");
        if (comm || unit)
            print_line("rule", "%s --%s %s", verb, comm ? "comm" : "unit", comm ?: unit);
        else
            print_line("rule", "%s --pid %" JSON_INTEGER_FORMAT, verb, field_integer(rule, "pid"));
    }
}

static void print_pushes(const json_t *pushes)
{
    for (size_t i = 0; i < json_array_size(pushes); i++) {
        const json_t *push = json_array_get(pushes, i);
        g_autofree char *lag = when_format_length(MAX(field_integer(push, "lag_seconds"), 1) * NS_PER_SECOND);
        print_line("push", "%s · %s behind", field_text(push, "url") ?: "?", lag);
    }
}

static void print_text(const json_t *status)
{
    const json_t *problems = json_object_get(status, "problems");
    json_int_t uptime = field_integer(status, "uptime_seconds");
    double cpu_seconds = json_number_value(json_object_get(status, "cpu_seconds"));
    g_autofree char *up = when_format_length(MAX(uptime, 1) * NS_PER_SECOND);
    g_autofree char *samples = text_count(field_integer(status, "samples"));
    g_autofree char *memory =
        g_format_size_full(field_integer(status, "memory_bytes"), G_FORMAT_SIZE_IEC_UNITS);
    print_line("profd", "%s · %s · pid %" JSON_INTEGER_FORMAT " · up %s",
               json_array_size(problems) ? "UNWELL" : "healthy", field_text(status, "version") ?: "?",
               field_integer(status, "pid"), up);
    print_line("sampling", "%" JSON_INTEGER_FORMAT " Hz · register %s · introspection %s · probes %s",
               field_integer(status, "hz"), field_text(status, "register") ?: "?",
               field_flag(status, "introspect") ? "on" : "off", field_flag(status, "probes") ? "on" : "off");
    print_line("samples", "%s", samples);
    print_reasons("lost", json_object_get(status, "lost"));
    print_reasons("cut", json_object_get(status, "cut"));
    print_line("cost", "%.2f%% of a core (%.1f s) · %s of memory", 100 * cpu_seconds / (double)MAX(uptime, 1),
               cpu_seconds, memory);
    print_history(json_object_get(status, "store"));
    print_rules(json_object_get(status, "rules"));
    print_pushes(json_object_get(status, "pushes"));
    for (size_t i = 0; i < json_array_size(problems); i++)
        print_line("problem", "%s", json_string_value(json_array_get(problems, i)) ?: "?");
}

typedef struct {
    const char *name;
    const char *group; /* the object of the status that holds it, if any */
    const char *key;   /* NULL: the whole group, with its keys as the label `label` */
    const char *label;
    double scale;
    const char *help;
} Metric;

static const Metric metrics[] = {
    {"samples_total", NULL, "samples", NULL, 1, "Samples taken."},
    {"lost_samples_total", "lost", NULL, "reason", 1, "Samples and events that were lost."},
    {"cut_stacks_total", "cut", NULL, "reason", 1, "Samples whose stack could not be finished."},
    {"cpu_seconds_total", NULL, "cpu_seconds", NULL, 1, "CPU time of the daemon and its children."},
    {"memory_bytes", NULL, "memory_bytes", NULL, 1, "Resident memory and BPF maps."},
    {"uptime_seconds", NULL, "uptime_seconds", NULL, 1, "Time since the daemon started."},
    {"sampling_hertz", NULL, "hz", NULL, 1, "Samples a second on each CPU."},
    {"store_bytes", "store", "bytes", NULL, 1, "Size of the history."},
    {"store_max_bytes", "store", "max_bytes", NULL, 1, "Size that the history may reach."},
    {"store_unsaved_bytes", "store", "unsaved_bytes", NULL, 1, "History that waits in memory for the disk."},
    {"store_oldest_timestamp_seconds", "store", "oldest_ns", NULL, 1.0 / NS_PER_SECOND,
     "Start of the history."},
    {"internal", "counters", NULL, "name", 1, "Figures for diagnosis, whose names may change."},
    {"problems", NULL, "problems", NULL, 1, "Things that are wrong; profctl status names them."},
};

static void print_heading(const char *name, const char *help)
{
    printf("# HELP profd_%s %s\n# TYPE profd_%s %s\n", name, help, name,
           g_str_has_suffix(name, "_total") ? "counter" : "gauge");
}

static void print_metric(const Metric *metric, json_t *status)
{
    json_t *group = metric->group ? json_object_get(status, metric->group) : status;
    print_heading(metric->name, metric->help);
    if (metric->key) {
        const json_t *value = json_object_get(group, metric->key);
        printf("profd_%s %.15g\n", metric->name,
               json_is_array(value) ? (double)json_array_size(value)
                                    : metric->scale * json_number_value(value));
        return;
    }
    for (void *at = json_object_iter(group); at; at = json_object_iter_next(group, at)) {
        g_autofree char *label =
            g_strcanon(g_strdup(json_object_iter_key(at)), G_CSET_a_2_z G_CSET_DIGITS, '_');
        printf("profd_%s{%s=\"%s\"} %.15g\n", metric->name, metric->label, label,
               json_number_value(json_object_iter_value(at)));
    }
}

static void print_prometheus(json_t *status)
{
    for (size_t i = 0; i < G_N_ELEMENTS(metrics); i++)
        print_metric(&metrics[i], status);
    print_heading("push_lag_seconds", "How far a forwarder is behind.");
    const json_t *pushes = json_object_get(status, "pushes");
    for (size_t i = 0; i < json_array_size(pushes); i++) {
        const json_t *push = json_array_get(pushes, i);
        g_autoptr(GString) url = g_string_new(NULL);
        text_append_printable(url, field_text(push, "url") ?: "");
        g_string_replace(url, "\\", "\\\\", 0);
        g_string_replace(url, "\"", "\\\"", 0);
        printf("profd_push_lag_seconds{url=\"%s\"} %" JSON_INTEGER_FORMAT "\n", url->str,
               field_integer(push, "lag_seconds"));
    }
}

static int run(const Arguments *arguments, GError **error)
{
    if (argument(arguments, OPT_JSON) && argument(arguments, OPT_PROMETHEUS)) {
        error_set_usage(error, "--json and --prometheus cannot be used together");
        return EXIT_USAGE;
    }
    g_autoptr(json_t) status = client_call_once(argument(arguments, OPT_SOCKET), MESSAGE_STATUS, NULL, error);
    if (!status)
        return EXIT_FAILURE;
    if (argument(arguments, OPT_JSON))
        answer_print_json(json_incref(status));
    else if (argument(arguments, OPT_PROMETHEUS))
        print_prometheus(status);
    else
        print_text(status);
    const char *problem = json_string_value(json_array_get(json_object_get(status, "problems"), 0));
    if (!problem || !argument(arguments, OPT_CHECK))
        return EXIT_SUCCESS;
    error_set(error, "profd is unwell: %s", problem);
    return EXIT_FAILURE;
}

const Verb verb_status = {
    .name = "status",
    .summary = "Show the daemon's health and cost",
    .options = OPTION(CHECK) | OPTION(PROMETHEUS),
    .examples = "  profctl status\n"
                "  profctl status --check > /dev/null || echo unwell\n"
                "  profctl status --prometheus > /var/lib/node_exporter/profd.prom\n",
    .run = run,
};
