#include "daemon/service/report.h"

#include "daemon/service/pushes.h"
#include "proto/message.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* The daemon is unwell once it has lately lost both this many samples and this share of them. */
#define UNWELL_LOST_SAMPLES 100
#define UNWELL_LOST_SHARE 0.01

typedef struct {
    json_t *groups[COUNTER_INFO + 1];
    Tally tally;
    uint64_t bpf_map_bytes;
} Counters;

static void add_counter(void *context, CounterGroup group, const char *name, uint64_t value)
{
    Counters *counters = context;
    if (counters->groups[group])
        json_object_set_new(counters->groups[group], name, json_integer((json_int_t)value));
    if (group == COUNTER_LOST)
        counters->tally.lost += value;
    else if (group == COUNTER_INFO && strcmp(name, "samples") == 0)
        counters->tally.samples = value;
    else if (group == COUNTER_INFO && strcmp(name, "bpf_map_bytes") == 0)
        counters->bpf_map_bytes = value;
}

void report_start_minute(State *state)
{
    Counters counters = {0};
    profiler_visit_counters(state->profiler, add_counter, &counters);
    state->minutes[0] = state->minutes[1];
    state->minutes[1] = counters.tally;
}

static double cpu_seconds(int who)
{
    struct rusage usage = {0};
    getrusage(who, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / G_USEC_PER_SEC;
}

static uint64_t resident_bytes(void)
{
    g_autofree char *pages = NULL; /* "SIZE RESIDENT ..." */
    if (!g_file_get_contents("/proc/self/statm", &pages, NULL, NULL))
        return 0;
    return strtoull(pages + strcspn(pages, " "), NULL, 10) * sysconf(_SC_PAGESIZE);
}

/* Takes `sentence`. Paths in it may hold any bytes. */
static void add_problem(json_t *problems, char *sentence)
{
    g_autofree char *valid = g_utf8_make_valid(sentence, -1);
    json_array_append_new(problems, json_string(valid));
    g_free(sentence);
}

static json_t *find_problems(const State *state, const StoreHealth *store, Tally now)
{
    json_t *problems = json_array();
    if (store->problem[0])
        add_problem(problems, g_strdup(store->problem));
    if (store->set_aside[0] && g_file_test(store->set_aside, G_FILE_TEST_EXISTS))
        add_problem(problems, g_strdup_printf("a damaged store was set aside as %s; move or delete it",
                                              store->set_aside));
    if (state->refused_config)
        add_problem(problems, g_strdup(state->refused_config));

    double lost = (double)(now.lost - state->minutes[0].lost);
    double share = lost / MAX(1, lost + (double)(now.samples - state->minutes[0].samples));
    if (lost >= UNWELL_LOST_SAMPLES && share >= UNWELL_LOST_SHARE)
        add_problem(problems, g_strdup_printf("%.1f%% of the last two minutes' samples were lost; lower hz, "
                                              "register fewer processes, or give profd more CPU",
                                              100 * share));
    return problems;
}

json_t *report_status(State *state)
{
    const Config *config = state->config;
    StoreHealth store = store_health(state->store);
    Counters counters = {.groups = {json_object(), json_object(), json_object()}};
    profiler_visit_counters(state->profiler, add_counter, &counters);
    add_counter(&counters, COUNTER_LOST, "not_saved", store.dropped_samples);
    counters.tally.lost -= store.dropped_samples; /* the store names that problem itself */

    json_t *problems = find_problems(state, &store, counters.tally);

    /* clang-format off */
    return json_pack("{ss si sI si ss sb sb sI so so so sf sI s{sI sI sI sI sI} so so so}",
        "version", PROFD_VERSION,
        "pid", (int)getpid(),
        "uptime_seconds", (json_int_t)(g_get_monotonic_time() - state->started_us) / G_USEC_PER_SEC,
        "hz", (int)config->hz,
        "register", register_policy_name(config->policy),
        "introspect", config->introspect,
        "probes", config->probes,
        "samples", (json_int_t)counters.tally.samples,
        "lost", counters.groups[COUNTER_LOST],
        "cut", counters.groups[COUNTER_CUT],
        "counters", counters.groups[COUNTER_INFO],
        "cpu_seconds", cpu_seconds(RUSAGE_SELF) + cpu_seconds(RUSAGE_CHILDREN),
        "memory_bytes", (json_int_t)resident_bytes() + (json_int_t)counters.bpf_map_bytes,
        "store",
            "bytes", (json_int_t)store.bytes,
            "max_bytes", (json_int_t)config->max_store_bytes,
            "oldest_ns", (json_int_t)store.oldest_ns,
            "retention_seconds", (json_int_t)(config->retention_ns / NS_PER_SECOND),
            "unsaved_bytes", (json_int_t)store.unsaved_bytes,
        "rules", rules_to_json(state->rules),
        "pushes", pushes_describe(state->pushes, clock_now_ns(CLOCK_REALTIME), problems),
        "problems", problems);
    /* clang-format on */
}

static void add_process(void *context, const ProcessReport *report)
{
    const Origin *origin = report->origin;
    json_t *labels = json_array();
    for (char **label = origin->labels; *label; label++)
        json_array_append_new(labels, json_string(*label));

    /* clang-format off */
    json_t *process = json_pack("{si sI ss ss? ss ss? ss? so sb sb sI sI}",
        "pid", (int)origin->pid,
        "started_ns", (json_int_t)origin->started_ns,
        "comm", origin->comm,
        "program", origin->program,
        "service", origin->service,
        "unit", origin->unit,
        "container", origin->container,
        "labels", labels,
        "exited", report->exited,
        "registered", report->registered,
        "samples", (json_int_t)report->samples,
        "named", (json_int_t)report->named);
    /* clang-format on */

    /* These may quote the process, in any bytes. */
    const char *const texts[][2] = {{"runtime", report->runtime},
                                    {"version", report->version},
                                    {"names_from", report->names_from},
                                    {"probes", report->probes},
                                    {"remedy", report->remedy}};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autofree char *valid = texts[i][1] ? g_utf8_make_valid(texts[i][1], -1) : NULL;
        json_object_set_new(process, texts[i][0], valid ? json_string(valid) : json_null());
    }
    json_array_append_new(context, process);
}

json_t *report_processes(State *state)
{
    json_t *processes = json_array();
    profiler_visit_processes(state->profiler, add_process, processes);
    return json_pack("{so}", "processes", processes);
}
