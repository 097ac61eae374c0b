#include "daemon/probes/probe.h"

#include "daemon/model/clock.h"

#include <errno.h>

#define COUNTING_NS (30 * CLOCK_MILLISECOND)
/* A spell lasts about this long, since hits go on until the kernel has got round to detaching. */
#define SPELL_NS (80 * CLOCK_MILLISECOND)
/* Rests double, since a storm's first rate is seldom its last, until the hits are down to this many a
 * second. */
#define HITS_PER_SECOND 80
#define RETURNING_NS (50 * CLOCK_MILLISECOND)
#define SHORTEST_REST_NS CLOCK_SECOND
#define LONGEST_REST_NS (15 * CLOCK_SECOND)

Probe *probe_of_cookie(const ProbeRack *rack, uint64_t cookie)
{
    return rack->meters[cookie % PROBE_METERS].cookie == cookie ? rack->owners[cookie % PROBE_METERS] : NULL;
}

static void set_credit(struct probe_meter *meter, uint64_t credit_ns)
{
    meter->full_at_ns = clock_now_ns(CLOCK_MONOTONIC) + PROBE_FULL_CREDIT - credit_ns;
    __atomic_store_n(&meter->tripped, 0, __ATOMIC_RELEASE);
}

/* There are enough for all the processes that may be probed. */
static struct probe_meter *take_meter(Probe *probe)
{
    ProbeRack *rack = probe->rack;
    while (rack->owners[++rack->last_cookie % PROBE_METERS]) {
    }
    size_t index = rack->last_cookie % PROBE_METERS;
    rack->owners[index] = probe;
    rack->meters[index] = (struct probe_meter){.cookie = rack->last_cookie, .order = probe->site->order};
    return &rack->meters[index];
}

static void attach(Probe *probe, uint64_t credit_ns)
{
    const RuntimeHome *home = probe->home;
    uint64_t address = probe->site->address + home->bias;
    const Mapping *mapping = maps_find(probe->maps, address);
    int file = mapping && mapping->binary == home->binary
                   ? target_open_mapped(home->target, &mapping->file, NULL)
                   : -1;
    probe->state = file < 0 ? PROBE_OFF : PROBE_ON;
    probe->failure = file < 0 ? ENOENT : 0;
    if (file < 0)
        return;
    probe->meter = take_meter(probe);
    set_credit(probe->meter, credit_ns);
    probe->attachment =
        attacher_start(probe->rack->attacher, target_pid(home->target), file,
                       address - mapping->file.start + mapping->file.offset, probe->meter->cookie);
}

static void detach(Probe *probe)
{
    attacher_end(probe->rack->attacher, g_steal_pointer(&probe->attachment));
    if (!probe->meter)
        return;
    probe->rack->owners[probe->meter - probe->rack->meters] = NULL;
    g_steal_pointer(&probe->meter)->cookie = 0;
}

void probe_start(Probe *probe)
{
    if (probe->state == PROBE_OFF && !probe->failure && probe->site->address)
        attach(probe, PROBE_FULL_CREDIT);
}

void probe_stop(Probe *probe)
{
    detach(probe);
    if (probe->estimate)
        estimate_clear(probe->estimate);
    g_clear_pointer(&probe->estimate, g_free);
    probe->state = PROBE_OFF;
}

void probe_keep_specimen(Probe *probe, const Sample *sample)
{
    if (!probe->estimate)
        probe->estimate = g_new0(Estimate, 1);
    estimate_keep(probe->estimate, sample);
}

/* The CPU time that the process has used since the last call; 0 once it has gone. */
static int64_t take_cpu_ns(Probe *probe)
{
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(target_pid(probe->home->target), &clock) != 0 || clock_gettime(clock, &used) != 0)
        return 0;
    int64_t before_ns = probe->cpu_ns;
    probe->cpu_ns = used.tv_sec * CLOCK_SECOND + used.tv_nsec;
    return MAX(probe->cpu_ns - before_ns, 0);
}

static void collect_missed(Probe *probe)
{
    double missed = 0;
    if (probe->meter && probe->meter->missed) {
        uint64_t counted = __atomic_exchange_n(&probe->meter->missed, 0, __ATOMIC_RELAXED);
        probe->counted += counted;
        missed = (double)counted;
    } else if (probe->state >= PROBE_RESTING) {
        missed = probe->events_per_cpu_ns * (double)take_cpu_ns(probe);
    }
    if (probe->estimate)
        probe->estimate->owed += missed;
}

void probe_settle(Probe *probe)
{
    collect_missed(probe);
    if (probe->estimate && probe->estimate->owed >= 1)
        estimate_pay(probe->estimate, clock_now_ns(CLOCK_REALTIME), probe->sink);
}

static void begin_counting(Probe *probe, int64_t now_ns)
{
    collect_missed(probe);
    take_cpu_ns(probe);
    probe->counted = 0;
    probe->state = PROBE_COUNTING;
    probe->due_ns = now_ns + COUNTING_NS;
}

static void end_counting(Probe *probe, int64_t now_ns)
{
    collect_missed(probe);
    int64_t cpu_ns = take_cpu_ns(probe), length_ns = now_ns - probe->due_ns + COUNTING_NS;
    if (probe->counted * PROBE_EVENT_NS < (uint64_t)length_ns || cpu_ns == 0) {
        set_credit(probe->meter, PROBE_LOW_CREDIT);
        probe->state = PROBE_ON;
        return;
    }
    detach(probe);
    probe->events_per_cpu_ns = (double)probe->counted / (double)cpu_ns;
    double hits = (double)probe->counted * SPELL_NS / (double)length_ns;
    double needed_ns = MIN(hits / HITS_PER_SECOND * CLOCK_SECOND, LONGEST_REST_NS);
    probe->rest_ns = MAX(MIN((int64_t)needed_ns, 2 * probe->rest_ns), SHORTEST_REST_NS);
    probe->state = PROBE_RESTING;
    probe->due_ns = now_ns + probe->rest_ns;
}

int64_t probe_advance(Probe *probe, int64_t now_ns)
{
    int outcome = probe->attachment ? attachment_state(probe->attachment) : 0;
    if (probe->state == PROBE_RETURNING && outcome == 0)
        probe->state = PROBE_ON;
    if (outcome && outcome != EINPROGRESS) {
        probe_stop(probe);
        probe->failure = outcome;
    } else if (probe->state == PROBE_ON && probe->meter->tripped) {
        begin_counting(probe, now_ns);
    } else if (probe->state == PROBE_COUNTING && now_ns >= probe->due_ns) {
        end_counting(probe, now_ns);
    } else if (probe->state == PROBE_RESTING && now_ns >= probe->due_ns) {
        collect_missed(probe);
        attach(probe, PROBE_LOW_CREDIT);
        if (probe->attachment)
            probe->state = PROBE_RETURNING;
    }
    if (probe->state == PROBE_RETURNING)
        probe->due_ns = now_ns + RETURNING_NS;
    return probe->state >= PROBE_COUNTING ? probe->due_ns : INT64_MAX;
}
