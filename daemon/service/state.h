/* The parts of a running daemon. The daemon owns them; the server answers from them. */
#pragma once

#include "daemon/config.h"
#include "daemon/model/clock.h"
#include "daemon/profiler/profiler.h"
#include "daemon/service/rules.h"
#include "daemon/store/store.h"

typedef struct {
    uint64_t samples;
    uint64_t lost;
} Tally;

typedef struct {
    Config *config;
    Rules *rules;
    Store *store;
    Profiler *profiler;
    json_t *pushes; /* see pushes.h */
    unsigned cpus;
    int64_t started_us;   /* monotonic */
    char *refused_config; /* why the last reload failed; NULL if it did not */
    Tally minutes[2];     /* the counters at the start of the last minute, and of this one */
} State;

/* Brings every sample taken so far into the store. */
static inline void state_flush(State *state)
{
    int64_t now_ns = clock_now_ns(CLOCK_REALTIME);
    profiler_flush(state->profiler);
    store_tick(state->store, now_ns);
}
