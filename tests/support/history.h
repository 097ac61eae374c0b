/* A store in a temporary directory, with a clock of its own, and the samples and questions to put to it. */
#pragma once

#include "daemon/store/store.h"
#include "daemon/store/windows.h"

/* A whole hour: 2026-01-01 00:00 UTC. */
#define HISTORY_START_NS (INT64_C(1767225600) * NS_PER_SECOND)
#define HISTORY_HZ 100

#define AT(seconds) (HISTORY_START_NS + (int64_t)((seconds)*1000) * (NS_PER_SECOND / 1000))
#define SECONDS(count) ((count)*NS_PER_SECOND)
#define VALUES(...) ((char *[]){__VA_ARGS__, NULL})

typedef struct {
    char *directory;
    sd_event *loop;
    FrameTable *frames;
    StoreSettings settings;
    Store *store;
    int64_t now_ns;
    Profile *truth; /* if set, gets every sample too, with its exact time */
} History;

/* Seven days and 1 GiB; not yet open. */
History *history_new_in(const char *parent);
/* In memory, so that syncs cost nothing. */
History *history_new(void);
/* Removes the directory. */
void history_free(History *history);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(History, history_free)

/* Aborts on failure. */
void history_open(History *history);
History *history_open_with_truth(void);
void history_close(History *history);
char *history_path(const History *history);

/* Its service and unit are named after its command, and its label "parity" after its PID. */
Origin *history_origin(int32_t pid, const char *comm);
/* Stamps the sample with the clock. A CPU sample needs no count or weight. */
void history_add(History *history, Sample sample);
/* `stack` is function names, root first, between semicolons. */
void history_add_stack(History *history, Sample sample, const char *stack);
/* One sample in each period, from the process 7. */
void history_burn(History *history, int64_t duration_ns, const char *stack);
/* Lets time pass, with ticks, no faster than the writer keeps up. */
void history_wait(History *history, int64_t duration_ns);

Profile *history_try_ask(History *history, Query query, GError **error);
/* Aborts on failure. */
Profile *history_ask(History *history, Query query);
/* All CPU samples in the period. */
uint64_t history_count(History *history, int64_t since_ns, int64_t until_ns);

/* Asserts that the answer is not empty, and is what the reducer makes of the truth. */
void history_check(History *history, Query query);

/* The row or stack whose leaf has this name; zeros if there is none. */
Entry profile_find_leaf(const Profile *profile, const char *name);
