#include "tests/bench/store_replay.h"

#include "tests/bench/store_host.h"

#include <malloc.h>
#include <stdio.h>

#define OWN_MAPPING_BYTES (256 << 10)
#define HZ 997
#define SAMPLES (60 * HZ)

static double status_megabytes(const char *key)
{
    g_autofree char *status = NULL;
    const char *line =
        g_file_get_contents("/proc/self/status", &status, NULL, NULL) ? strstr(status, key) : NULL;
    if (!line)
        g_error("/proc/self/status has no %s", key);
    return g_ascii_strtod(line + strlen(key), NULL) / 1024;
}

/* Returns the resident size, from which the peak now starts. */
static double reset_peak(void)
{
    malloc_trim(0);
    g_file_set_contents_full("/proc/self/clear_refs", "5", -1, G_FILE_SET_CONTENTS_NONE, 0, NULL);
    return status_megabytes("VmRSS:");
}

static GArray *pick_samples(History *history, const Profile *recording, const StoreStacks *stacks,
                            Origin *origin)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autofree Frame **known = g_new(Frame *, recording->frames.count);
    for (FrameId id = 0; id < recording->frames.count; id++)
        known[id] = frame_ref(frame_table_intern(history->frames, profile_frame(recording, id)));
    GArray *samples = g_array_new(FALSE, FALSE, sizeof(Sample));
    while (samples->len < SAMPLES) {
        FrameId ids[STORE_STACKS_MAX_DEPTH];
        uint32_t depth = store_stacks_recorded(stacks, random, ids);
        Frame **frames = g_new(Frame *, depth);
        for (uint32_t i = 0; i < depth; i++)
            frames[i] = known[ids[i]];
        g_array_append_vals(samples, &(Sample){.origin = origin, .frames = frames, .depth = depth}, 1);
    }
    return samples;
}

/* Returns the CPU time of all threads. */
static int64_t add_samples(History *history, const GArray *samples, unsigned count, int64_t period_ns)
{
    int64_t start = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    for (unsigned i = 0; i < count; i++) {
        history_add(history, g_array_index(samples, Sample, i));
        history_wait(history, period_ns);
    }
    return clock_ns(CLOCK_PROCESS_CPUTIME_ID) - start;
}

void store_replay(const Profile *recording, const StoreStacks *stacks, const char *directory)
{
    g_autoptr(History) history = history_new_in(directory);
    g_autoptr(Origin) origin = history_origin(1, "node");
    g_autoptr(GArray) samples = pick_samples(history, recording, stacks, origin);
    mallopt(M_ARENA_MAX, 1); /* as the daemon does */
    mallopt(M_MMAP_THRESHOLD, OWN_MAPPING_BYTES);
    double before = reset_peak();
    history->settings.hz = HZ;
    history_open(history);
    for (unsigned minute = 1; minute <= 2; minute++) {
        int64_t spent = add_samples(history, samples, SAMPLES, NS_PER_MINUTE / SAMPLES + 1);
        printf("one process, minute %u: %.2f us and %.1f bytes a sample, %.1f MB more resident at the peak\n",
               minute, spent / 1000.0 / SAMPLES,
               (double)store_health(history->store).bytes / SAMPLES / minute,
               status_megabytes("VmHWM:") - before);
    }
    int64_t spent = add_samples(history, samples, NS_PER_HOUR / HISTORY_WINDOW_NS, HISTORY_WINDOW_NS);
    printf("one sample in each window: %.4f%% of a core\n", 100.0 * spent / NS_PER_HOUR);
    for (guint i = 0; i < samples->len; i++)
        g_free((gpointer)g_array_index(samples, Sample, i).frames);
}
