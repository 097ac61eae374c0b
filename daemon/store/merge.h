/* Makes one blob of several, and gives up detail as it is told. The total of each program never changes. */
#pragma once

#include "daemon/store/windows.h"

typedef struct {
    Part part;
    bool pool_small;      /* where a program has many processes, the small ones share a payload */
    bool pool_all;        /* where it has several, all do */
    bool forget_small;    /* list neither threads nor small processes */
    size_t max_bytes;     /* for stacks: if not 0, prune to about this size before compression */
    uint32_t rare_one_in; /* for functions: if not 0, fold those on fewer than one sample in so many */
    NameId pruned;        /* the function [pruned] */
} Merging;

/* `blobs` holds Blob. Adds what was given up to `losses`. */
GBytes *merge_blobs(const GPtrArray *blobs, const Merging *merging, ZSTD_CCtx *zstd, uint32_t *losses);
