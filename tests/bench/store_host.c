#include "tests/bench/store_host.h"

#include <stdio.h>

#define SERVICES 6
#define PROCESSES_PER_SERVICE 10
#define LONG_LIVED (SERVICES * PROCESSES_PER_SERVICE)
#define SHORT_LIFE_SAMPLES 12
#define FIRST_PID 1000
#define PID_LIMIT (1 << 22)
/* Samples are made this many ticks ahead, so that the store's time can be told from the generator's. */
#define TICKS_AHEAD 9

typedef struct {
    uint64_t self;
    uint64_t total;
    uint64_t last_sample;
} Tally;

struct StoreHost {
    History *history;
    const StoreStacks *stacks;
    GRand *random;
    uint32_t frame_count;
    Frame **frames;     /* by program, then by the recording's FrameId; the short-lived one comes last */
    FrameId *functions; /* likewise, in `names` */
    Profile *names;
    Origin *running[STORE_HOST_CORES];
    int32_t next_pid;
    uint64_t ticks;
    uint64_t samples;
    Tally *by_function;
    uint64_t *by_pid;
    Sample ahead[TICKS_AHEAD][STORE_HOST_CORES];
    Frame *ahead_frames[TICKS_AHEAD][STORE_HOST_CORES][STORE_STACKS_MAX_DEPTH];
};

int64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

/* The runtime's own code is the same for all; each program has its scripts in a folder of its own. */
static void make_frames(StoreHost *host, const Profile *recording, unsigned program)
{
    for (FrameId id = 0; id < host->frame_count; id++) {
        FrameInfo info = *profile_frame(recording, id);
        g_autofree char *file = g_strdup_printf("/srv/%u%s", program, info.file ?: "");
        if (info.kind == FRAME_SCRIPT)
            info.file = file;
        FrameInfo function = frame_function(&info);
        size_t index = (size_t)program * host->frame_count + id;
        host->frames[index] = frame_ref(frame_table_intern(host->history->frames, &info));
        host->functions[index] = profile_intern_frame(host->names, &function);
    }
}

static unsigned program_of(unsigned core)
{
    return MIN(core / PROCESSES_PER_SERVICE, SERVICES);
}

static void start_process(StoreHost *host, unsigned core)
{
    g_autofree char *comm = g_strdup_printf("service-%u", program_of(core));
    origin_unref(host->running[core]);
    host->running[core] = history_origin(host->next_pid++, comm);
}

StoreHost *store_host_new(History *history, const Profile *recording, const StoreStacks *stacks)
{
    StoreHost *host = g_new0(StoreHost, 1);
    host->history = history;
    host->stacks = stacks;
    host->random = g_rand_new_with_seed(1);
    host->frame_count = recording->frames.count;
    host->frames = g_new(Frame *, (SERVICES + 1) * (size_t)host->frame_count);
    host->functions = g_new(FrameId, (SERVICES + 1) * (size_t)host->frame_count);
    host->names = profile_new();
    for (unsigned program = 0; program <= SERVICES; program++)
        make_frames(host, recording, program);
    host->by_function = g_new0(Tally, host->names->frames.count);
    host->by_pid = g_new0(uint64_t, PID_LIMIT);
    host->next_pid = FIRST_PID;
    for (unsigned core = 0; core < STORE_HOST_CORES; core++)
        start_process(host, core);
    return host;
}

void store_host_free(StoreHost *host)
{
    for (unsigned core = 0; core < STORE_HOST_CORES; core++)
        origin_unref(host->running[core]);
    g_rand_free(host->random);
    g_free(host->frames);
    g_free(host->functions);
    profile_free(host->names);
    g_free(host->by_function);
    g_free(host->by_pid);
    g_free(host);
}

static Sample make_sample(StoreHost *host, unsigned core, unsigned copies, Frame **frames)
{
    FrameId ids[STORE_STACKS_MAX_DEPTH];
    uint32_t depth = store_stacks_next(host->stacks, host->random, ids);
    size_t base = (size_t)program_of(core) * host->frame_count;
    bool all_machinery = true, has_leaf = false;
    for (uint32_t i = 0; i < depth; i++) {
        frames[i] = host->frames[base + ids[i]];
        all_machinery &= (frames[i]->info.flags & FRAME_VM) != 0;
    }
    host->samples++;
    for (uint32_t i = 0; i < depth; i++) {
        Tally *tally = &host->by_function[host->functions[base + ids[i]]];
        if (tally->last_sample == host->samples || (frames[i]->info.flags & FRAME_VM && !all_machinery))
            continue;
        *tally = (Tally){tally->self + (has_leaf ? 0 : copies), tally->total + copies, host->samples};
        has_leaf = true;
    }
    host->by_pid[host->running[core]->pid] += copies;
    return (Sample){.origin = origin_ref(host->running[core]), .frames = frames, .depth = depth};
}

static void make_ahead(StoreHost *host, unsigned copies)
{
    for (unsigned tick = 0; tick < TICKS_AHEAD; tick++, host->ticks++) {
        for (unsigned core = 0; core < STORE_HOST_CORES; core++) {
            if (core >= LONG_LIVED && (host->ticks + core) % SHORT_LIFE_SAMPLES == 0)
                start_process(host, core);
            host->ahead[tick][core] = make_sample(host, core, copies, host->ahead_frames[tick][core]);
        }
    }
}

static void add_ahead(StoreHost *host)
{
    for (unsigned tick = 0; tick < TICKS_AHEAD; tick++) {
        for (unsigned core = 0; core < STORE_HOST_CORES; core++) {
            history_add(host->history, host->ahead[tick][core]);
            origin_unref(host->ahead[tick][core].origin);
        }
        host->history->now_ns += NS_PER_SECOND / STORE_HOST_HZ;
    }
}

int64_t store_host_run(StoreHost *host, unsigned seconds, unsigned copies)
{
    int64_t spent = -clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    for (unsigned second = 0; second < seconds; second++) {
        int64_t end = host->history->now_ns + NS_PER_SECOND;
        for (unsigned tick = 0; tick < STORE_HOST_HZ; tick += TICKS_AHEAD) {
            spent += clock_ns(CLOCK_THREAD_CPUTIME_ID);
            make_ahead(host, copies);
            spent -= clock_ns(CLOCK_THREAD_CPUTIME_ID);
            add_ahead(host);
        }
        history_wait(host->history, end - host->history->now_ns);
    }
    return spent + clock_ns(CLOCK_PROCESS_CPUTIME_ID);
}

unsigned store_host_check_functions(const StoreHost *host, const Profile *table)
{
    uint32_t count = host->names->frames.count;
    g_autofree Tally *stored = g_new0(Tally, count);
    for (uint32_t i = 0; i < table->entries.count; i++) {
        const Entry *row = profile_entry(table, i);
        FrameId id = profile_intern_frame(host->names, profile_leaf(table, row->stack));
        if (id < count)
            stored[id] = (Tally){.self = row->self.count, .total = row->total.count};
    }
    unsigned wrong = 0, common = 0, wrong_common = 0;
    for (FrameId id = 0; id < count; id++) {
        const Tally *truth = &host->by_function[id];
        bool is_wrong = stored[id].self != truth->self || stored[id].total != truth->total;
        bool is_common = truth->total * 10000 > table->coverage.selected.count;
        wrong += is_wrong;
        common += is_common;
        wrong_common += is_wrong && is_common;
    }
    printf("functions: %u of %u not exact; of the %u above 0.01%%, %u\n", wrong, count, common, wrong_common);
    return wrong_common;
}

unsigned store_host_check_processes(const StoreHost *host, const Profile *table)
{
    unsigned count = 0, right = 0;
    for (int32_t pid = FIRST_PID; pid < host->next_pid; pid++)
        count += host->by_pid[pid] > 0;
    for (uint32_t i = 0; i < table->entries.count; i++) {
        const Entry *row = profile_entry(table, i);
        right += row->self.count == host->by_pid[profile_tags(table, row->tags)->pid];
    }
    printf("processes: %u of %u not exact\n", count - right, count);
    return count - right;
}
