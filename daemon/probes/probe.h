/* One probe in one process, kept within its budget.
 *
 *     ON ── its credit runs out ──► COUNTING ── still too fast ──► RESTING
 *      ▲◄───── it has slowed down ─────┘                              │
 *      └◄──────────────────── a few seconds later ────────────────────┘
 *
 * While it counts, it learns how many events go with a second of the process's CPU time. That rate, not the
 * wall clock, fills the rest: a process that falls idle is charged nothing. */
#pragma once

#include "daemon/probes/attacher.h"
#include "daemon/probes/estimate.h"
#include "daemon/process/maps.h"
#include "daemon/runtimes/probes.h"

typedef struct Probe Probe;

/* What all probes share. */
typedef struct {
    Attacher *attacher;
    struct probe_meter *meters;
    Probe *owners[PROBE_METERS];
    uint64_t last_cookie;
} ProbeRack;

typedef enum {
    PROBE_OFF,
    PROBE_ON, /* or about to be */
    PROBE_COUNTING,
    PROBE_RESTING,
    PROBE_RETURNING, /* the rest goes on until the kernel has attached it again */
} ProbeState;

/* Its owner sets the first fields, and zeroes the rest. */
struct Probe {
    ProbeRack *rack;
    const ProbeSite *site;
    const RuntimeHome *home;
    Maps *maps;
    SampleSink sink; /* for estimates */

    ProbeState state;
    int failure;     /* why it could not be attached; it then stays off */
    int64_t due_ns;  /* CLOCK_MONOTONIC, while it counts or rests */
    int64_t rest_ns; /* the length of the last */
    Attachment *attachment;
    struct probe_meter *meter;

    Estimate *estimate; /* NULL until there is a specimen */
    uint64_t counted;   /* since the counting began */
    int64_t cpu_ns;     /* the process's, when it began or when the rest was last accounted for */
    double events_per_cpu_ns;
};

/* Does nothing if it has been started, has failed, or has no address. */
void probe_start(Probe *probe);
void probe_stop(Probe *probe);

/* The probe that a hit came from; NULL if it has been stopped since. */
Probe *probe_of_cookie(const ProbeRack *rack, uint64_t cookie);
void probe_keep_specimen(Probe *probe, const Sample *sample);

/* Moves on to the next state if it is time. Returns when to call again at the latest, or INT64_MAX. */
int64_t probe_advance(Probe *probe, int64_t now_ns);
/* Gives the sink estimates for all that has been missed so far. */
void probe_settle(Probe *probe);
