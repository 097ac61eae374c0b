/* One perf map: lines of start, size and name, which the process appends as it generates code. */
#pragma once

#include "daemon/symbols/jit.h"

typedef struct PerfMap PerfMap;

/* Takes over `fd`. What the file held before `started_ns` (wall clock) is an earlier process's. */
PerfMap *perf_map_new(FrameTable *frames, int fd, int64_t started_ns);
void perf_map_free(PerfMap *map);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PerfMap, perf_map_free)

int perf_map_fd(const PerfMap *map);
typedef enum {
    PERF_MAP_UNKNOWN,
    PERF_MAP_KNOWN,
    PERF_MAP_FIRST_USE, /* the line may be younger than the sample, but no other here has its address */
} PerfMapAnswer;
PerfMapAnswer perf_map_at(PerfMap *map, uint64_t address, JitMoment moment, JitCode *code);

/* Whether this process has written to it. */
bool perf_map_is_in_use(const PerfMap *map);
/* As of the last look-up. */
bool perf_map_is_deleted(const PerfMap *map);
