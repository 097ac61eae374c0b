/* Takes events and raw samples in order, and gives named samples to each stream's sink. It is the profiler
 * without its clock and its timers. */
#pragma once

#include "daemon/capture/capture.h"
#include "daemon/profiler/profiler.h"
#include "daemon/profiler/reports.h"
#include "daemon/profiler/stack_namer.h"
#include "daemon/unwind/unwinder.h"

typedef struct {
    SampleSink sink; /* `add` is NULL while the stream is stopped */
    uint64_t period_ns;
    uint64_t started_ns; /* earlier samples are a former stream's */
    bool introspect;
    CodeHeat *code_heat; /* may be NULL */
} PipelineStream;

typedef struct {
    uint64_t samples, deferred, too_costly, lost, events_lost, probe_hits;
    uint64_t cut[WALK_NO_RULE + 1]; /* by how the walk ended; under WALK_WHOLE, by the runtime's reader */
} PipelineCounters;

typedef struct {
    Capture *capture;
    SubjectWorld world;
    ProcessTable *processes;
    Unwinder *unwinder;
    StackNamer *namer;
    Reports *exited;
    Probes *probes;
    bool wants_probes;

    PipelineStream streams[ABI_STREAMS];
    bool (*is_registered)(void *context, const Origin *origin, bool interpreted);
    void *registration_context;
    int64_t to_wall_ns;
    uint64_t to_wall_read_ns;
    PipelineCounters counters;
} Pipeline;

/* The handler for a capture that is to feed `pipeline`, which is set up once that capture exists. */
CaptureHandler pipeline_handler(Pipeline *pipeline);
void pipeline_init(Pipeline *pipeline, Capture *capture, FrameTable *frames);
void pipeline_clear(Pipeline *pipeline);

/* Asks again whether the process is registered, and tells the kernel what it wants of it. */
void pipeline_reconsider(Pipeline *pipeline, Subject *subject);
/* Looks at a process that may not have been sampled yet, so that its runtime is known and probed. */
Subject *pipeline_open(Pipeline *pipeline, Process *process);

/* Finishes and repairs the walk of a sample that has a user stack. `reader` may be NULL. */
void pipeline_unwind(Pipeline *pipeline, Subject *subject, Runtime *reader, const RawSample *sample,
                     Trace *trace);
