/* Every perf event that the daemon opens. Each function returns a descriptor, or -1 with errno set:
 * ENODEV means that the CPU is offline. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* A cpu-clock event that overflows every `period_ns` while the CPU is busy. It starts disabled. */
int perf_event_open_timer(int cpu, uint64_t period_ns);

/* An event that reports executable mappings, forks, execs, names and exits. Its records end with their
 * CLOCK_MONOTONIC time, each one wakes a poller, and reading it gives a count and its time enabled. */
int perf_event_open_sideband(int cpu);

/* Explains errno after one of the above has failed. Returns false. */
gboolean perf_event_explain(GError **error, int cpu);
