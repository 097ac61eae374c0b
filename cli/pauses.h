/* Sums of GC pauses. */
#pragma once

#include "proto/query.h"

/* The query for each single pause of a selection. An entry of its answer stands for several where they
 * are estimates, or where history has been coarsened. */
Query pauses_query(const Query *selected);

static inline uint64_t pause_length_ns(const Entry *pause)
{
    return pause->self.weight_ns / MAX(pause->self.count, 1);
}

typedef struct {
    const char *kind; /* the profile's */
    Amount amount;
    uint64_t p99_ns, max_ns; /* the first by the nearest rank */
} PauseKind;

/* PauseKind, the one that took longest first. */
GArray *pauses_by_kind(const Profile *pauses);
/* Pointers to the entries of at least `min_ns`, in order of time; only the longest if there are more than
 * `limit`, unless that is 0. Sets `all` to how many there were. */
GPtrArray *pauses_select(const Profile *pauses, uint64_t min_ns, uint32_t limit, guint *all);
