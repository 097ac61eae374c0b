/* A seeded mix of processes, threads and stacks for a History, with recursion, tiers, lines and machinery. */
#pragma once

#include "tests/support/history.h"

typedef struct RandomLoad RandomLoad;

/* The processes have the PIDs 100 to 103: two of "api", one of "worker" and one of "cron". */
RandomLoad *random_load_new(History *history, uint32_t seed);
void random_load_free(RandomLoad *load);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RandomLoad, random_load_free)

/* Spreads CPU samples evenly over the time, with a deopt or a GC pause now and then. */
void random_load_run(RandomLoad *load, int64_t duration_ns, unsigned samples);
