/* A process that has been sampled: its runtime, its published names, and what the kernel is told of it. */
#pragma once

#include "daemon/capture/sampler.h"
#include "daemon/probes/probes.h"
#include "daemon/process/table.h"
#include "daemon/profiler/allowance.h"
#include "daemon/runtimes/runtime.h"
#include "daemon/symbols/jit.h"

/* What all subjects share. */
typedef struct {
    FrameTable *frames;
    BinaryCache *binaries;
    Sampler *sampler;
    bool introspect;
    void *owner;
} SubjectWorld;

typedef struct {
    const SubjectWorld *world;
    Process *process;
    uint32_t image; /* the kernel's name for it; 0 until its first sample */
    bool is_open;   /* its files are opened as they are mapped */
    bool registered;
    bool registration_is_settled;

    const RuntimeClass *runtime_class;
    RuntimeHome home;
    Runtime *runtime;
    RuntimeState runtime_state;
    char *runtime_problem;
    bool had_second_look;
    struct walk_runtime described; /* what the walker is told */
    uint64_t described_ns;
    unsigned patience; /* samples left for which a starting runtime is waited on */
    ProbeSet *probes;  /* NULL until they are first wanted */

    JitSymbols *jit;
    int perf_map;
    bool met_generated_code;

    /* Unwinding by frame pointers through generated code: see subject_count_walk. */
    bool irregular;
    uint64_t walk_balance;
    unsigned walk_changes;

    bool is_stale; /* the kernel's description */
    uint32_t version;
    GArray *regions; /* as the kernel has them */

    Allowance allowance;
    uint64_t samples, named;
    uint64_t maps_read_ns;
} Subject;

/* Becomes the process's watcher, and opens nothing yet. `parent` is the subject that it was forked from at
 * `forked_ns`, or NULL. */
Subject *subject_new(const SubjectWorld *world, Process *process, Subject *parent, uint64_t forked_ns);
void subject_free(Subject *subject);

/* Opens the process's files and looks for a runtime among them. */
void subject_open_mappings(Subject *subject);
/* Takes in a new mapping. Returns true if the kernel had taken its addresses for other code. */
bool subject_add_mapping(Subject *subject, Mapping *mapping);

/* Brings the runtime's reader up to date for a sample taken at `time_ns`. */
void subject_follow_runtime(Subject *subject, uint64_t time_ns);
/* The reader, if it is ready to name frames. */
Runtime *subject_reader(const Subject *subject);
/* Starts over after `introspect` has changed. */
void subject_reset_runtime(Subject *subject);

/* The name that the process has published for this address, if any. */
bool subject_jit_code(Subject *subject, uint64_t address, JitMoment moment, JitCode *code);

/* Notes whether a walk through generated code came out whole. */
void subject_count_walk(Subject *subject, bool whole);

/* Tells the kernel whatever has changed. */
void subject_publish(Subject *subject);
