/* The scripts and functions of one isolate that have been read, by their identities. */
#pragma once

#include "daemon/runtimes/runtime.h"
#include "daemon/runtimes/v8/function.h"

typedef struct {
    V8Heap heap;
    const RuntimeHome *home;
    V8MapSource maps;
    GHashTable *scripts, *functions;
    GPtrArray *awaiting; /* the scripts that are pending */
} V8Catalog;

void v8_catalog_init(V8Catalog *catalog, const RuntimeHome *home, const V8Layout *layout, MapLoader *maps,
                     uint64_t heap);
void v8_catalog_clear(V8Catalog *catalog);

/* The function with this identity, which a sample from `epoch` found at `shared`; NULL if it is not known
 * and no longer there.
 *
 * One that is first read after a later collection may be dead, and the place of its name taken by another
 * string. So it is held back until its source bears the name out, or a sample shows that it was alive. */
V8Function *v8_catalog_find(V8Catalog *catalog, uint64_t identity, uint64_t shared, uint32_t epoch);
/* The function of a SharedFunctionInfo that something alive points to now; NULL for a builtin. */
V8Function *v8_catalog_function_at(V8Catalog *catalog, uint64_t shared);

/* Settles the pending scripts. If that returns true, frames made so far are out of date,
 * and those that the functions held have been dropped. */
bool v8_catalog_settle(V8Catalog *catalog);

size_t v8_catalog_size(const V8Catalog *catalog);
/* Frees what nothing refers to, and has lain unused through `idle_sweeps` earlier sweeps. */
void v8_catalog_sweep(V8Catalog *catalog, unsigned idle_sweeps);
