/* Turns a batch into the blobs that are stored. */
#pragma once

#include "daemon/store/batch.h"
#include "daemon/store/names.h"

/* A packed batch. Immutable, and counted atomically: queries read those that wait for the disk. */
typedef struct {
    Span span;
    int64_t window_ns;
    uint64_t samples;
    uint64_t lost;
    GBytes *parts[PART_COUNT]; /* all NULL if nothing happened */
} Pack;

Pack *pack_new(const Batch *batch, Names *names, ZSTD_CCtx *zstd);
Pack *pack_ref(Pack *pack);
void pack_unref(Pack *pack);
size_t pack_bytes(const Pack *pack);
