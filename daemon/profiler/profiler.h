/* Everything from the timer tick to a named sample, behind one object that lives on the event loop. */
#pragma once

#include "daemon/model/sample.h"

#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>
#include <systemd/sd-event.h>

typedef struct Profiler Profiler;
typedef struct Recording Recording;
typedef struct CodeHeat CodeHeat;
typedef struct Survey Survey;

typedef struct {
    unsigned hz;
    unsigned buffer_hz; /* the rate that the buffer is sized for, once, at the start */
    bool introspect;
    bool probes;
    const char *const *labels; /* "key=value"; copied; may be NULL */
    /* Are this process's stacks wanted? `interpreted`: it holds a known language runtime. */
    bool (*is_registered)(void *context, const Origin *origin, bool interpreted);
    void *context;
} ProfilerSettings;

/* Sampling has started when this returns. `frames` and `history` must outlive the profiler. */
Profiler *profiler_new(sd_event *loop, FrameTable *frames, const ProfilerSettings *settings,
                       SampleSink history, GError **error);
void profiler_free(Profiler *profiler);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Profiler, profiler_free)

/* On failure the running settings stay. */
bool profiler_configure(Profiler *profiler, const ProfilerSettings *settings, GError **error);
/* Asks `is_registered` again for every process. */
void profiler_registration_changed(Profiler *profiler);
/* Delivers every sample taken so far. */
void profiler_flush(Profiler *profiler);

/* Calls `tick` about once a second, after a flush, so that periodic work costs no wake-up of its own. */
void profiler_on_tick(Profiler *profiler, void (*tick)(void *context), void *context);

/* The live process with this PID, borrowed until the loop runs again; NULL if there is none. */
Origin *profiler_find_process(Profiler *profiler, pid_t pid);

typedef struct {
    pid_t pid; /* with all its threads and descendants, registered or not */
    unsigned hz;
    bool introspect;
    bool from_exec;      /* `pid` is a launcher that is about to exec: leave out what it does until then */
    CodeHeat *code_heat; /* is shown each sample too; may be NULL */
} RecordingSettings;

/* A recording has timers of its own, so that history is sampled as if it were not there. */
Recording *profiler_start_recording(Profiler *profiler, const RecordingSettings *settings, SampleSink sink,
                                    GError **error);
/* Delivers the last samples, and frees the recording. */
void profiler_stop_recording(Profiler *profiler, Recording *recording);

/* Watches a process's allocation sites. Stopping frees the survey, and gives the reply to
 * MESSAGE_SITES_STOP; the process may have exited meanwhile. */
Survey *profiler_start_survey(Profiler *profiler, pid_t pid, GError **error);
json_t *profiler_stop_survey(Profiler *profiler, Survey *survey);

/* One sampled process, as `profctl ps` shows it. Strings other than the origin's may be NULL. */
typedef struct {
    const Origin *origin;
    bool exited;
    bool registered;
    const char *runtime; /* "node" */
    const char *version;
    const char *names_from; /* "introspection", "perf map", "jitdump" */
    const char *probes;     /* "on", "in spells", ... */
    const char *remedy;     /* set if little is named, or something is unavailable */
    uint64_t samples;
    uint64_t named; /* samples with a whole stack and no unknown frame */
} ProcessReport;

void profiler_visit_processes(Profiler *profiler, void (*visit)(void *context, const ProcessReport *report),
                              void *context);

typedef enum {
    COUNTER_LOST, /* samples or events that never arrived, by reason */
    COUNTER_CUT,  /* samples whose stack is [truncated], by reason */
    COUNTER_INFO, /* "samples", "deferred", "processes", "cpus", "bpf_map_bytes", ... */
} CounterGroup;

/* Visits every counter, zero or not. Names are lower_snake_case. */
void profiler_visit_counters(Profiler *profiler,
                             void (*visit)(void *context, CounterGroup group, const char *name,
                                           uint64_t value),
                             void *context);
