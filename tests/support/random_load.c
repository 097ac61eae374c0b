#include "tests/support/random_load.h"

#define FUNCTIONS 60
#define PLACES 3
#define MAX_DEPTH 24
#define PROCESSES 4

struct RandomLoad {
    History *history;
    GRand *random;
    Origin *origins[PROCESSES];
    Frame *frames[FUNCTIONS][PLACES];
};

static Frame *make_frame(FrameTable *table, unsigned function, unsigned place)
{
    static const char *const tiers[PLACES] = {"ignition", "turbofan", NULL};
    g_autofree char *name = g_strdup_printf("f%u", function % (FUNCTIONS - 5)); /* some share a name */
    g_autofree char *file = g_strdup_printf("/srv/app/%u.js", function % 7);
    FrameInfo info = {.name = name, .kind = FRAME_NATIVE, .module = "libc.so.6"};
    if (function % 10 == 9)
        info.flags = FRAME_VM;
    else if (function % 10 == 8)
        info.flags = FRAME_GC;
    else if (function % 10 != 7)
        info = (FrameInfo){name,
                           file,
                           NULL,
                           tiers[place],
                           10 * function + 2,
                           place ? 10 * function + 3 * place - 2 : 0,
                           FRAME_SCRIPT,
                           place == 1 ? FRAME_INLINED : 0};
    return frame_ref(frame_table_intern(table, &info));
}

RandomLoad *random_load_new(History *history, uint32_t seed)
{
    static const char *const commands[PROCESSES] = {"api", "api", "worker", "cron"};
    RandomLoad *load = g_new(RandomLoad, 1);
    load->history = history;
    load->random = g_rand_new_with_seed(seed);
    for (unsigned i = 0; i < PROCESSES; i++)
        load->origins[i] = history_origin(100 + i, commands[i]);
    load->origins[2]->container = g_strnfill(64, 'c');
    for (unsigned i = 0; i < FUNCTIONS * PLACES; i++)
        load->frames[i / PLACES][i % PLACES] = make_frame(history->frames, i / PLACES, i % PLACES);
    return load;
}

void random_load_free(RandomLoad *load)
{
    for (unsigned i = 0; i < PROCESSES; i++)
        origin_unref(load->origins[i]);
    g_rand_free(load->random);
    g_free(load);
}

/* Below `count`, and mostly low. */
static unsigned skewed(RandomLoad *load, unsigned count)
{
    double uniform = g_rand_double(load->random);
    return uniform * uniform * uniform * count;
}

static void add_one(RandomLoad *load)
{
    Frame *frames[MAX_DEPTH];
    Sample sample = {.origin = load->origins[skewed(load, PROCESSES)], .frames = frames};
    sample.depth = g_rand_int_range(load->random, 1, MAX_DEPTH + 1);
    for (unsigned i = sample.depth, function = 2; i-- > 0;) {
        function = (function * 7 + 3 * skewed(load, 6) + i / MAX_DEPTH) % FUNCTIONS;
        frames[i] = load->frames[function][skewed(load, PLACES)];
    }
    if (skewed(load, 2)) {
        sample.tid = sample.origin->pid + 1000;
        sample.thread = "pool";
    }
    history_add(load->history, sample);

    unsigned event = g_rand_int_range(load->random, 0, 50);
    sample.type = event < 2 ? SAMPLE_GC : SAMPLE_DEOPT;
    sample.detail = (const char *[]){"scavenge", "mark-compact", "eager: not a Smi"}[MIN(event, 2)];
    sample.weight_ns = event < 2 ? 1000 + skewed(load, 80000000) : 0;
    if (event < 3)
        history_add(load->history, sample);
}

void random_load_run(RandomLoad *load, int64_t duration_ns, unsigned samples)
{
    int64_t end = load->history->now_ns + duration_ns;
    for (unsigned i = 0; i < samples; i++) {
        add_one(load);
        history_wait(load->history, time_floor(duration_ns / samples, 1000));
    }
    history_wait(load->history, end - load->history->now_ns);
}
