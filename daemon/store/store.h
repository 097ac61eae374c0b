/* The history: samples go in on the main thread, and reduced profiles come back on it. The disk is touched by
 * other threads alone. docs/history.md describes behaviour and format. */
#pragma once

#include "daemon/model/sample.h"
#include "proto/query.h"

#include <systemd/sd-event.h>

/* A lower cap counts as this one. */
#define STORE_MIN_BYTES (UINT64_C(1) << 20)

typedef struct Store Store;
typedef struct StoreQuery StoreQuery;

typedef struct {
    int64_t retention_ns;
    uint64_t max_bytes;
    unsigned hz; /* the sampling rate and the number of CPUs, for the headers of answers */
    unsigned cpus;
} StoreSettings;

/* Creates `directory` if need be, and locks it. Fails if another daemon has it, or if the store is from a
 * newer version. A damaged store is set aside, and one that cannot be written yet is kept in memory; both are
 * logged, as every later trouble is. Times are wall clock; the history starts at `now_ns`. Block signals
 * first: this starts a thread. */
Store *store_open(sd_event *loop, const char *directory, const StoreSettings *settings, int64_t now_ns,
                  GError **error);
/* Saves everything up to the last tick or sample. Queries under way are dropped without a call. Close the
 * store before freeing the FrameTable. */
void store_close(Store *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Store, store_close)

void store_configure(Store *store, const StoreSettings *settings);
SampleSink store_sink(Store *store);
/* Says that every sample before `now_ns` has been delivered. Call it after each profiler_flush(): about once
 * a second, before a query, and before closing. More than 10 s without it are a gap. */
void store_tick(Store *store, int64_t now_ns);

/* The callee owns `profile`. Exactly one of `profile` and `error` is NULL. */
typedef void StoreAnswer(void *context, Profile *profile, const GError *error);

/* Answers later, from the loop, with everything up to the last tick. The query is copied. */
StoreQuery *store_query(Store *store, const Query *query, StoreAnswer *answer, void *context);
/* For a query that has not been answered: stops the work, and the answer never comes. */
void store_query_cancel(StoreQuery *query);

/* Waits until all closed windows are saved, or have failed to be, and upkeep has nothing left to do. */
void store_settle(Store *store);

typedef struct {
    uint64_t bytes;           /* on disk */
    int64_t oldest_ns;        /* 0 if nothing is stored */
    uint64_t unsaved_bytes;   /* waiting in memory because writes fail */
    uint64_t dropped_samples; /* since the start, because the disk did not take them in time */
    char problem[512];        /* why history is not being saved now; empty if all is well */
    char set_aside[512];      /* the path of a damaged store that this run moved away; else empty */
} StoreHealth;

/* Never waits for the disk. */
StoreHealth store_health(Store *store);
