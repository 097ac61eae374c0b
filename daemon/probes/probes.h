/* The uprobes of all processes: decides when each process gets them, and keeps their time. They are
 * descriptors of the daemon's, so the kernel takes them out however it ends. */
#pragma once

#include "daemon/capture/capture.h"
#include "daemon/probes/probe.h"

/* The kernel detaches one probe at a time, which the daemon's exit has to wait for; so there are few, but
 * for those that somebody has asked for. */
#define PROBES_MAX_PROCESSES 64
#define PROBES_MAX_WITH_RECORDED (PROBE_METERS / PROBES_PER_PROCESS)

typedef struct Probes Probes;
typedef struct ProbeSet ProbeSet; /* those of one process */
typedef struct Survey Survey;

/* Returns NULL with errno set. */
Probes *probes_new(sd_event *loop, Capture *capture);
/* After every set has been freed. */
void probes_free(Probes *probes);

/* Delivers the estimates that are due. */
void probes_settle(Probes *probes);
/* How many processes have probes. */
unsigned probes_count(const Probes *probes);

/* All that it points to outlives the set. */
typedef struct {
    const RuntimeProbes *class;
    const RuntimeHome *home;
    Maps *maps;
    int64_t started_ns; /* wall clock */
    SampleSink sink;    /* for estimates, which come without an origin */
} ProbeTarget;

typedef enum {
    PROBES_UNWANTED,
    PROBES_IF_IT_LASTS, /* a process that is gone in a moment is not worth the attaching */
    PROBES_AT_ONCE,
} ProbeWish;

ProbeSet *probe_set_new(Probes *probes, const ProbeTarget *target);
void probe_set_free(ProbeSet *set);
/* Call again at each of its samples: a process that has none for long may have to give up its place. */
void probe_set_wish(ProbeSet *set, ProbeWish wish);

/* Where in the process its probes may be. */
void probe_set_addresses(const ProbeSet *set, __u64 addresses[PROBES_PER_PROCESS]);
/* For `profctl ps`: "on", "on, with sites", "in spells", or NULL. */
const char *probe_set_state(const ProbeSet *set);
/* What is unavailable and why; NULL if nothing is. */
char *probe_set_problem(const ProbeSet *set);

/* Which probe was hit. False if it is none of this set's, or has been stopped since. */
bool probe_set_kind_of(const ProbeSet *set, const struct probe_hit *hit, ProbeKind *kind);
/* Call with what each hit turned out to be. */
void probe_set_note_event(ProbeSet *set, ProbeKind kind, const struct probe_hit *hit, const Sample *sample);
void probe_set_note_survey(ProbeSet *set, const struct walk_note *notes, size_t count);

/* Starts to study the process's allocation sites. The survey may outlive the set. */
Survey *survey_start(ProbeSet *set, GError **error);
/* Frees the survey, and returns the body of the reply to MESSAGE_SITES_STOP. */
json_t *survey_finish(Survey *survey);
