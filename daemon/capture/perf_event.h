/* Every perf event that the daemon opens. Each function returns a descriptor, or -1 with errno set:
 * ENODEV means that the CPU is offline. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <sys/types.h>

/* From now on a helper opens the events, and this process lacks CAP_SYS_ADMIN: see helper.h. Returns a
 * socket to watch for a hang-up, which stays open until the process exits. */
int perf_event_start_helper(GError **error);

/* A cpu-clock event that overflows every `period_ns` while the CPU is busy. It starts disabled. */
int perf_event_open_timer(int cpu, uint64_t period_ns);

/* An event that reports executable mappings, forks, execs, names and exits. Its records end with their
 * CLOCK_MONOTONIC time, a poller wakes after every `wakeup_bytes`, and reading it gives a count and its time
 * enabled. */
int perf_event_open_sideband(int cpu, uint32_t wakeup_bytes);

/* An entry probe at `offset` of the open file, in all threads of one process. It starts disabled.
 * EOPNOTSUPP means that the kernel has no uprobes. */
int perf_event_open_uprobe(pid_t pid, int file, uint64_t offset);

/* Explains errno after one of the above has failed. Returns false. */
gboolean perf_event_explain(GError **error, int cpu);
