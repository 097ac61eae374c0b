/* The names that one process publishes for its generated code, in a perf map or a jitdump. */
#pragma once

#include "daemon/symbols/binary.h"

typedef struct JitSymbols JitSymbols;

/* When a sample was taken. Perf-map lines carry no time, so the kernel notes the map's size instead. */
typedef struct {
    uint64_t time_ns; /* CLOCK_MONOTONIC */
    int64_t map_size; /* -1 if the kernel was not watching the map yet */
} JitMoment;

typedef struct {
    uint64_t start, size;
    Frame *frame; /* borrowed until the next sweep */
} JitCode;

/* A file last written before `started_ns` (wall clock) is an earlier process's, and is not used.
 * `target` must outlive the result. */
JitSymbols *jit_symbols_new(FrameTable *frames, Target *target, int64_t started_ns);
/* For a forked child, which runs the code that its parent had at `moment`. Cheap: most children exec. */
JitSymbols *jit_symbols_fork(JitSymbols *parent, Target *child, int64_t started_ns, JitMoment moment);
void jit_symbols_free(JitSymbols *symbols);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(JitSymbols, jit_symbols_free)

bool jit_is_dump_path(const char *path);
void jit_symbols_add_dump(JitSymbols *symbols, const MappedFile *file);

/* Looks for the perf map if none is open, at a limited rate. Returns its descriptor, which stays the
 * module's and stays open until it is freed, or -1. */
int jit_symbols_find_map(JitSymbols *symbols, uint64_t now_ns);

/* The code that held `address` at that moment; false if that is unknown or in doubt. Moments come in
 * nearly rising order. */
bool jit_symbols_at(JitSymbols *symbols, uint64_t address, JitMoment moment, JitCode *code);

/* "perf map", "jitdump", or NULL while the process has published nothing. */
const char *jit_symbols_source(const JitSymbols *symbols);
