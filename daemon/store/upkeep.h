/* Keeps the history within its retention and its size: sums windows up, coarsens, prunes, expires, and frees
 * names. It works in short steps, so that the writer can take new samples and queries in between. */
#pragma once

#include "daemon/store/store.h"
#include "daemon/store/windows.h"

typedef struct {
    Db *db;
    Names *names;
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
    StoreSettings settings;
    int64_t now_ns; /* the end of the newest window */
    /* The running time since saves began to fail. Unless it is 0, steps only free room. */
    int64_t unsaved_ns;

    int64_t cleared_ns; /* no window ends before this */
    double expansion;   /* how many times larger the stacks pruned last were before compression */
    bool sweeping;
    bool names_orphaned;  /* something has been expired or folded since the last sweep began */
    uint32_t names_swept; /* how many it left */
    int64_t swept_ns;
} Upkeep;

typedef enum {
    UPKEEP_DONE,
    UPKEEP_MORE,
    UPKEEP_URGENT, /* the store is over its size */
    UPKEEP_FAILED,
} UpkeepState;

/* Takes over a file from an earlier run. */
void upkeep_resume(Upkeep *upkeep);
/* Needs that nothing is unsaved, unless `unsaved_ns` says so. */
UpkeepState upkeep_step(Upkeep *upkeep, GError **error);
/* One of the things that a step does, inside a transaction: merges a level's oldest stacks into the next. */
bool upkeep_coarsen_stacks(Upkeep *upkeep, unsigned level, bool prune);
