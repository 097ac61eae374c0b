#include "daemon/probes/estimate.h"

#include <stdlib.h>

#define SMALLEST_COUNT 2
/* One pause in which the thread was preempted would otherwise be multiplied into seconds. */
#define MAX_TIMES_THE_MEDIAN 4

static void specimen_clear(Sample *specimen)
{
    for (uint32_t i = 0; i < specimen->depth; i++)
        frame_unref(specimen->frames[i]);
    g_free((void *)specimen->frames);
    g_free((char *)specimen->detail);
    g_free((char *)specimen->thread);
}

void estimate_clear(Estimate *estimate)
{
    for (unsigned i = 0; i < estimate->count; i++)
        specimen_clear(&estimate->specimens[i]);
    *estimate = (Estimate){0};
}

void estimate_keep(Estimate *estimate, const Sample *sample)
{
    Sample *specimen = &estimate->specimens[estimate->next_kept++ % PROBE_SPECIMENS];
    specimen_clear(specimen);
    estimate->count = MIN(estimate->count + 1, PROBE_SPECIMENS);
    *specimen = *sample;
    specimen->origin = NULL;
    specimen->detail = g_strdup(sample->detail);
    specimen->thread = g_strdup(sample->thread);
    specimen->frames = g_memdup2(sample->frames, sample->depth * sizeof(Frame *));
    for (uint32_t i = 0; i < sample->depth; i++)
        frame_ref(sample->frames[i]);
}

static int compare_weights(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static uint64_t median_weight(const Estimate *estimate)
{
    uint64_t weights[PROBE_SPECIMENS];
    for (unsigned i = 0; i < estimate->count; i++)
        weights[i] = estimate->specimens[i].weight_ns;
    qsort(weights, estimate->count, sizeof *weights, compare_weights);
    return weights[estimate->count / 2];
}

void estimate_pay(Estimate *estimate, int64_t time_ns, SampleSink sink)
{
    uint32_t left = (uint32_t)MIN(estimate->owed, UINT32_MAX);
    unsigned payers = MIN(estimate->count, left / SMALLEST_COUNT);
    if (estimate->count == 0 || payers == 0)
        return;
    estimate->owed -= left;
    uint64_t heaviest = MAX_TIMES_THE_MEDIAN * median_weight(estimate);
    for (; payers > 0; payers--) {
        Sample sample = estimate->specimens[estimate->next_paid++ % estimate->count];
        sample.time_ns = time_ns;
        sample.count = left / payers;
        sample.weight_ns = MIN(sample.weight_ns, heaviest) * sample.count;
        left -= sample.count;
        sink.add(sink.context, &sample);
    }
}
