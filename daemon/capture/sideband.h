/* The kernel's reports of mappings, forks, execs and exits: one ring for each CPU, merged by time. */
#pragma once

#include "daemon/process/cursor.h"
#include "daemon/process/event.h"

#include <linux/perf_event.h>

typedef struct Sideband Sideband;

Sideband *sideband_new(int cpus, GError **error);
void sideband_free(Sideband *sideband);

/* Readable when a ring is half full, and at the first few events after sideband_arm. */
int sideband_fd(const Sideband *sideband);
void sideband_arm(Sideband *sideband);
/* Have any events been read since the last call? If so, takes back sideband_arm. */
bool sideband_hush_if_busy(Sideband *sideband);

/* Listens on a CPU, in place of any earlier ring. Returns false with errno set. */
bool sideband_open_cpu(Sideband *sideband, int cpu);
/* False for a CPU that is not listened on. Its events die for good when a CPU goes offline. */
bool sideband_cpu_is_alive(Sideband *sideband, int cpu);

/* The next event up to `time_ns`, valid until the next call; NULL if there is none. */
const ProcessEvent *sideband_next(Sideband *sideband, uint64_t time_ns);
/* Is an exec of this process, or a new process with its PID, among the events not yet handed out? */
bool sideband_foresees_replacement(Sideband *sideband, pid_t pid);

/* The caller frees the event's path. False for what is of no interest: threads, and processes outside our
 * PID namespace, whose PID reads 0. */
bool sideband_parse_event(const struct perf_event_header *header, Cursor body, ProcessEvent *event);
