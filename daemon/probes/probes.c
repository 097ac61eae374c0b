#include "daemon/probes/probes.h"

#include "daemon/model/clock.h"
#include "proto/error.h"

#include <errno.h>

/* Attaching and detaching take about a millisecond of CPU. A process gets its probes at YOUNG_NS, so that
 * its warm-up is seen; but where such processes keep coming, only one in YOUNG_PERIOD_NS does, and the
 * others once they have shown that they last. */
#define YOUNG_NS (300 * CLOCK_MILLISECOND)
#define LASTING_NS (5 * CLOCK_SECOND)
#define YOUNG_PERIOD_NS (3 * CLOCK_SECOND)
#define YOUNG_BURST 16
#define IDLE_NS (60 * CLOCK_SECOND)
#define TIMER_ACCURACY_US 2000
#define NS_PER_US 1000

struct Probes {
    ProbeRack rack;
    GPtrArray *sets;
    unsigned started;
    int64_t young_paid_until_ns, settled_ns;
    sd_event_source *timer;
    int64_t due_ns;
    Capture *capture;
};

struct ProbeSet {
    Probes *probes;
    ProbeTarget target;
    int64_t born_ns, wished_ns; /* CLOCK_MONOTONIC */
    ProbeWish wish;
    bool is_started, was_refused;
    Probe each[PROBE_KINDS];
    Survey *survey;
};

struct Survey {
    ProbeSet *set; /* NULL once it is over, and has its report */
    RuntimeSurvey *study;
    int64_t due_ns;
    json_t *report;
};

static const char *const subjects[PROBE_KINDS] = {
    [PROBE_DEOPT] = "deopts",
    [PROBE_MINOR_GC] = "minor GC pauses",
    [PROBE_MAJOR_GC] = "major GC pauses",
    [PROBE_SURVEY] = "allocation sites",
};

static void wake_at(Probes *probes, int64_t due_ns)
{
    if (due_ns >= probes->due_ns)
        return;
    probes->due_ns = due_ns;
    sd_event_source_set_time(probes->timer, due_ns / NS_PER_US + 1);
    sd_event_source_set_enabled(probes->timer, SD_EVENT_ONESHOT);
}

static bool start_set(ProbeSet *set)
{
    unsigned limit = set->wish == PROBES_AT_ONCE ? PROBES_MAX_WITH_RECORDED : PROBES_MAX_PROCESSES;
    set->was_refused = !set->is_started && set->probes->started >= limit;
    if (set->was_refused)
        return false;
    set->probes->started += !set->is_started;
    set->is_started = true;
    for (ProbeKind kind = 0; kind < PROBE_SURVEY; kind++)
        probe_start(&set->each[kind]);
    return true;
}

static void end_survey(ProbeSet *set)
{
    Survey *survey = g_steal_pointer(&set->survey);
    if (!survey)
        return;
    Probe *probe = &set->each[PROBE_SURVEY];
    g_autofree char *problem = probe->failure ? probe_set_problem(set) : NULL;
    survey->report =
        json_pack("{so ss*}", "sites", set->target.class->survey_report(survey->study), "problem", problem);
    set->target.class->survey_free(survey->study);
    survey->set = NULL;
    probe_stop(probe);
}

static void stop_set(ProbeSet *set)
{
    end_survey(set);
    for (ProbeKind kind = 0; kind < PROBE_KINDS; kind++)
        probe_stop(&set->each[kind]);
    set->probes->started -= set->is_started;
    set->is_started = set->was_refused = false;
}

/* When the set should start; it may, if that is not in the future. */
static int64_t claim_start(ProbeSet *set, int64_t now_ns)
{
    Probes *probes = set->probes;
    if (set->wish == PROBES_AT_ONCE || now_ns >= set->born_ns + LASTING_NS)
        return now_ns;
    if (probes->young_paid_until_ns >= now_ns + YOUNG_BURST * YOUNG_PERIOD_NS)
        return set->born_ns + LASTING_NS;
    if (now_ns >= set->born_ns + YOUNG_NS)
        probes->young_paid_until_ns = MAX(probes->young_paid_until_ns, now_ns) + YOUNG_PERIOD_NS;
    return set->born_ns + YOUNG_NS;
}

static void advance_set(ProbeSet *set, int64_t now_ns)
{
    if (set->wish != PROBES_UNWANTED && !set->is_started) {
        int64_t start_ns = claim_start(set, now_ns);
        if (start_ns > now_ns)
            wake_at(set->probes, start_ns);
        else
            start_set(set);
    }
    for (ProbeKind kind = 0; set->is_started && kind < PROBE_KINDS; kind++)
        wake_at(set->probes, probe_advance(&set->each[kind], now_ns));
    if (set->survey)
        wake_at(set->probes, set->survey->due_ns);
}

static int on_timer(sd_event_source *source G_GNUC_UNUSED, uint64_t now_us G_GNUC_UNUSED, void *context)
{
    Probes *probes = context;
    /* A process may have ended, and a survey must hear of a site's past before it reads its present. */
    capture_flush(probes->capture);
    probes->due_ns = INT64_MAX;
    int64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
    for (guint i = 0; i < probes->sets->len; i++) {
        ProbeSet *set = probes->sets->pdata[i];
        if (set->survey && now_ns >= set->survey->due_ns)
            set->survey->due_ns = now_ns + set->target.class->survey_work(set->survey->study);
        advance_set(set, now_ns);
    }
    return 0;
}

Probes *probes_new(sd_event *loop, Capture *capture)
{
    Sampler *sampler = capture_sampler(capture);
    Probes *probes = g_new0(Probes, 1);
    probes->rack.attacher = attacher_new(sampler);
    probes->rack.meters = sampler_meters(sampler);
    probes->sets = g_ptr_array_new();
    probes->due_ns = INT64_MAX;
    probes->settled_ns = clock_now_ns(CLOCK_MONOTONIC);
    probes->capture = capture;
    int result = sd_event_add_time(loop, &probes->timer, CLOCK_MONOTONIC, UINT64_MAX, TIMER_ACCURACY_US,
                                   on_timer, probes);
    if (result >= 0)
        return probes;
    probes_free(probes);
    errno = -result;
    return NULL;
}

void probes_free(Probes *probes)
{
    if (!probes)
        return;
    sd_event_source_disable_unref(probes->timer);
    attacher_free(probes->rack.attacher);
    g_ptr_array_unref(probes->sets);
    g_free(probes);
}

static bool is_idle(const ProbeSet *set)
{
    return set->wish == PROBES_IF_IT_LASTS && !set->survey &&
           set->wished_ns + IDLE_NS < set->probes->settled_ns;
}

/* For each process that waits for a place, one idle process gives up its own. */
static void make_room(Probes *probes)
{
    unsigned waiting = 0;
    for (guint i = 0; i < probes->sets->len; i++) {
        ProbeSet *set = probes->sets->pdata[i];
        waiting += set->was_refused && !is_idle(set);
    }
    for (guint i = 0; waiting && i < probes->sets->len; i++) {
        ProbeSet *set = probes->sets->pdata[i];
        if (!is_idle(set))
            continue;
        waiting -= set->is_started;
        probe_set_wish(set, PROBES_UNWANTED);
    }
}

void probes_settle(Probes *probes)
{
    int64_t now_ns = probes->settled_ns = clock_now_ns(CLOCK_MONOTONIC);
    if (probes->started >= PROBES_MAX_PROCESSES)
        make_room(probes);
    for (guint i = 0; i < probes->sets->len; i++) {
        ProbeSet *set = probes->sets->pdata[i];
        advance_set(set, now_ns);
        for (ProbeKind kind = 0; kind < PROBE_KINDS; kind++)
            probe_settle(&set->each[kind]);
    }
}

unsigned probes_count(const Probes *probes)
{
    return probes->started;
}

ProbeSet *probe_set_new(Probes *probes, const ProbeTarget *target)
{
    ProbeSet *set = g_new0(ProbeSet, 1);
    set->probes = probes;
    set->target = *target;
    set->born_ns = MIN(target->started_ns - clock_to_wall_ns(CLOCK_MONOTONIC), clock_now_ns(CLOCK_MONOTONIC));
    const ProbeSite *sites = target->class->sites(target->home);
    for (ProbeKind kind = 0; kind < PROBE_KINDS; kind++)
        set->each[kind] = (Probe){.rack = &probes->rack,
                                  .site = &sites[kind],
                                  .home = target->home,
                                  .maps = target->maps,
                                  .sink = target->sink};
    g_ptr_array_add(probes->sets, set);
    return set;
}

void probe_set_free(ProbeSet *set)
{
    if (!set)
        return;
    stop_set(set);
    g_ptr_array_remove_fast(set->probes->sets, set);
    g_free(set);
}

void probe_set_wish(ProbeSet *set, ProbeWish wish)
{
    set->wished_ns = set->probes->settled_ns;
    if (wish == set->wish)
        return;
    set->wish = wish;
    for (ProbeKind kind = 0; kind < PROBE_KINDS; kind++)
        probe_settle(&set->each[kind]);
    if (wish == PROBES_UNWANTED)
        stop_set(set);
    else
        advance_set(set, clock_now_ns(CLOCK_MONOTONIC));
}

void probe_set_addresses(const ProbeSet *set, __u64 addresses[PROBES_PER_PROCESS])
{
    for (ProbeKind kind = 0; kind < PROBE_KINDS; kind++) {
        uint64_t address = set->each[kind].site->address;
        addresses[kind] = address ? address + set->target.home->bias : 0;
    }
}

const char *probe_set_state(const ProbeSet *set)
{
    const char *state = NULL;
    for (const Probe *probe = set->each; probe < set->each + PROBE_KINDS; probe++) {
        if (probe->state >= PROBE_COUNTING)
            return "in spells";
        if (probe->attachment && attachment_state(probe->attachment) == EINPROGRESS)
            return NULL;
        if (probe->state == PROBE_ON)
            state = probe == &set->each[PROBE_SURVEY] ? "on, with sites" : "on";
    }
    return state;
}

static char *cause_of(const Probe *probe)
{
    if (!probe->site->address)
        return g_strdup("its binary is stripped of the symbols for them; install its debug symbols");
    if (probe->failure == EOPNOTSUPP)
        return g_strdup("this kernel has no uprobes (CONFIG_UPROBE_EVENTS)");
    if (probe->failure && probe->failure != ESRCH)
        return g_strdup_printf("cannot attach a uprobe: %s", g_strerror(probe->failure));
    return NULL;
}

char *probe_set_problem(const ProbeSet *set)
{
    if (set->was_refused)
        return g_strdup_printf("deopts and GC pauses are unavailable: %d processes have probes, which is the "
                               "limit; unregister some",
                               PROBES_MAX_PROCESSES);
    g_autoptr(GString) lacking = g_string_new(NULL);
    g_autofree char *first_cause = NULL;
    for (ProbeKind kind = 0; kind < PROBE_KINDS; kind++) {
        g_autofree char *cause = cause_of(&set->each[kind]);
        if (cause)
            g_string_append_printf(lacking, "%s%s", first_cause ? ", " : "", subjects[kind]);
        if (!first_cause)
            first_cause = g_steal_pointer(&cause);
    }
    return first_cause ? g_strdup_printf("%s are unavailable: %s", lacking->str, first_cause) : NULL;
}

bool probe_set_kind_of(const ProbeSet *set, const struct probe_hit *hit, ProbeKind *kind)
{
    const Probe *probe = probe_of_cookie(&set->probes->rack, hit->cookie);
    for (*kind = 0; *kind < PROBE_KINDS; ++*kind)
        if (probe == &set->each[*kind])
            return true;
    return false;
}

void probe_set_note_event(ProbeSet *set, ProbeKind kind, const struct probe_hit *hit, const Sample *sample)
{
    Probe *probe = &set->each[kind];
    if (!hit->is_specimen)
        return;
    probe_keep_specimen(probe, sample);
    if (probe->state != PROBE_COUNTING)
        wake_at(set->probes, probe_advance(probe, clock_now_ns(CLOCK_MONOTONIC)));
}

void probe_set_note_survey(ProbeSet *set, const struct walk_note *notes, size_t count)
{
    set->target.class->survey_note(set->survey->study, notes, count);
}

Survey *survey_start(ProbeSet *set, GError **error)
{
    Probe *probe = &set->each[PROBE_SURVEY];
    if (set->survey) {
        error_set(error, "somebody else is asking about its allocation sites; wait for them to finish");
        return NULL;
    }
    if (start_set(set))
        probe_start(probe);
    if (probe->state == PROBE_OFF) {
        g_autofree char *problem = probe_set_problem(set);
        error_set(error, "%s", problem ?: "it has exited");
        return NULL;
    }
    Survey *survey = set->survey = g_new0(Survey, 1);
    survey->set = set;
    survey->study = set->target.class->survey_new(set->target.home);
    wake_at(set->probes, survey->due_ns);
    return survey;
}

json_t *survey_finish(Survey *survey)
{
    if (survey->set)
        end_survey(survey->set);
    json_t *report = survey->report;
    g_free(survey);
    return report;
}
