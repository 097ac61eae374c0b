/* Runs a query over samples, wherever they are kept. The source hands over frames, stacks and tags once each,
 * keeps the ids, and adds amounts under them; the reducer selects, hides, merges, groups and limits.
 *
 * Interpreter machinery (FRAME_VM) is dropped from a stack, unless the stack holds nothing else.
 * The period is the source's to select, since only it knows what a window that straddles an end should do. */
#pragma once

#include "proto/query.h"

#define FRAME_NAME_OTHER "[other]"
#define TAGS_REJECTED UINT32_MAX
/* Of a table, counting a row once for each step. */
#define REDUCER_MAX_ROWS 400000
#define NOTE_MERGED_PAUSES                                                                                   \
    "short pauses of about the same length were merged, and have no time or process of their own"

typedef struct Reducer Reducer;

/* `query` must outlive the reducer. */
Reducer *reducer_new(const Query *query);
void reducer_free(Reducer *reducer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Reducer, reducer_free)

FrameId reducer_frame(Reducer *reducer, const FrameInfo *frame);
/* Builds a stack from STACK_ROOT towards its leaf. */
StackId reducer_push(Reducer *reducer, StackId parent, FrameId frame);
/* TAGS_REJECTED if the selectors leave these samples out; adding under that id does nothing. */
TagsId reducer_tags(Reducer *reducer, const Tags *tags);
/* Counts `entry->self`, under ids from the three functions above. */
void reducer_add(Reducer *reducer, const Entry *entry);

/* Where query_needs_stacks() is false, a source with rollups calls reducer_add() with STACK_ROOT for the
 * totals of each process or thread and, for GROUP_FUNCTION, this for each function of the selected ones. */
void reducer_add_function(Reducer *reducer, FrameId frame, int64_t time_ns, Amount self, Amount total);

/* A source with no end of stacks calls this now and then, to bound the reducer's memory. If it returns true,
 * every frame, stack and tags id is void. Tables stay exact up to REDUCER_MAX_ROWS, and then their coldest
 * rows become [other]; of stacks, the rarest end in [pruned]. Sums stay true. */
bool reducer_compact(Reducer *reducer);

/* Call once. Of the coverage, `selected`, `focused` and `marked` are set; the rest is the source's to fill
 * in. */
Profile *reducer_finish(Reducer *reducer);

/* Runs a query over a profile of stacks, period and coverage included. */
Profile *profile_reduce(const Profile *profile, const Query *query);
