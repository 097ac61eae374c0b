/* One window of a host's history, as the forwarder takes it from the daemon.
 *
 * A parcel is a profile of all stacks of every type, with all their tags, whose coverage is the window. Its
 * entries without a stack are the GC pauses once more, each with its own time. */
#pragma once

#include "proto/query.h"

#define PARCEL_NS (60 * NS_PER_SECOND)
/* The daemon's coarsest window, which a parcel holds whole. */
#define PARCEL_MAX_NS NS_PER_HOUR

static inline int64_t parcel_floor(int64_t time_ns)
{
    return time_ns - time_ns % PARCEL_NS;
}

/* It covers more than was asked for if the daemon keeps that period in longer windows. */
Profile *parcel_read(const char *socket_path, Period period, GError **error);
/* The stretches of Period in which sampling ran. */
GArray *parcel_runs(const Profile *parcel);

/* The entries of `stacks`, as an array of Entry, with about `limit` of them for CPU samples at most. Rare
 * stacks are drawn by lot, and each takes the samples of its neighbours that were not: every thread's sum
 * stays exact, and every function's expected share. Equal profiles give equal results. */
GArray *parcel_thin(const Profile *stacks, uint32_t limit, bool *thinned);
