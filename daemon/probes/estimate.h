/* Accounts for the events that a probe did not report, by having the last few that it did stand for them. */
#pragma once

#include "bpf/probe_abi.h"
#include "daemon/model/sample.h"

/* Starts as zeros. */
typedef struct {
    Sample specimens[PROBE_SPECIMENS]; /* they own their strings and frames, and have no origin */
    unsigned count;
    unsigned next_kept, next_paid;
    double owed; /* events that nothing stands for yet */
} Estimate;

void estimate_clear(Estimate *estimate);

/* Copies the sample, in place of the oldest specimen. */
void estimate_keep(Estimate *estimate, const Sample *sample);
/* Adds samples for what is owed. Each has a count above 1, which marks it; so one event may stay owed. */
void estimate_pay(Estimate *estimate, int64_t time_ns, SampleSink sink);
