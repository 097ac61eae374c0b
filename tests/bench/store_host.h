/* A generated host with 64 busy cores at 99 Hz: six services of ten processes, each service with functions of
 * its own, and four cores of processes that live for 120 ms. It keeps the true totals of what it makes. */
#pragma once

#include "tests/bench/store_stacks.h"
#include "tests/support/history.h"

#define STORE_HOST_CORES 64
#define STORE_HOST_HZ 99

typedef struct StoreHost StoreHost;

StoreHost *store_host_new(History *history, const Profile *recording, const StoreStacks *stacks);
void store_host_free(StoreHost *host);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StoreHost, store_host_free)

/* Each sample counts `copies` times in the true totals. Returns the store's CPU time, in all its threads. */
int64_t store_host_run(StoreHost *host, unsigned seconds, unsigned copies);

/* These take a table of everything, and print and return how many rows are not true. */
unsigned store_host_check_functions(const StoreHost *host, const Profile *table);
unsigned store_host_check_processes(const StoreHost *host, const Profile *table);

int64_t clock_ns(clockid_t clock);
