/* What merge.c, which matches series up, needs of the code that merges their payloads. */
#pragma once

#include "daemon/store/merge.h"

typedef struct {
    SeriesKey target;
    const Series *series;
    guint blob;
} Source;

/* The payloads that become that of `series`. */
typedef struct {
    const Series *series;
    const Source *sources;
    size_t count;
} Group;

/* These return true if they gave something up. */
bool merge_pauses(const Group *group, BlobWriter *writer);
bool merge_functions(const Group *group, uint64_t min_total, NameId pruned, BlobWriter *writer);

typedef struct StackMerger StackMerger;

/* `series` lists all that will be merged, among which the size is shared out. */
StackMerger *stack_merger_new(const GPtrArray *blobs, const GArray *series, const Merging *merging);
void stack_merger_free(StackMerger *merger);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StackMerger, stack_merger_free)

void stack_merger_merge(StackMerger *merger, const Group *group, BlobWriter *writer);
const StoredFrame *stack_merger_frames(const StackMerger *merger);
