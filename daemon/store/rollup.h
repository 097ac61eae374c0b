/* Self and total by function, summed over a sequence of stacks, by the reducer's rules: a recursive function
 * counts once a stack, and interpreter machinery only in a stack that holds nothing else. */
#pragma once

#include "daemon/store/blob.h"

typedef struct Rollup Rollup;

Rollup *rollup_new(const StoredFrame *frames, uint32_t count);
void rollup_free(Rollup *rollup);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Rollup, rollup_free)

/* Takes time for the frames that are not shared with the stack before, and none for the others. */
void rollup_add(Rollup *rollup, const Stack *stack);
/* Writes the sums as the payload of `series`, and starts afresh. */
void rollup_write(Rollup *rollup, BlobWriter *writer, const Series *series);
