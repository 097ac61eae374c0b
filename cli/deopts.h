/* Deopts, summed by where and why they happened. */
#pragma once

#include "proto/query.h"

/* One thread deopted this often at one place, for one reason: V8 keeps making code that fails again. */
#define DEOPT_LOOP_COUNT 5

/* Pointers are into the profile. */
typedef struct {
    const FrameInfo *place;     /* its line is the deopt's */
    const FrameInfo *optimized; /* whose code it was: another function if that one was inlined */
    const char *detail;
    uint64_t count;
    uint64_t most_in_a_thread;
} DeoptSite;

/* The query for the deopts of a selection, which the rest of this file takes the answer to. */
Query deopts_query(const Query *selected);

/* DeoptSite, the most frequent first. */
GArray *deopts_rank(const Profile *deopts);
/* From each StackId of `tree` that has deopts to an array as above. A deopt goes to the node with its very
 * stack if that is among `nodes`, and else to the first of them with its function. Adds frames to `tree`. */
GHashTable *deopts_by_node(const Profile *deopts, Profile *tree, const GArray *nodes);

bool deopt_is_lazy(const DeoptSite *site);
bool deopt_is_loop(const DeoptSite *site);
const char *deopt_reason(const DeoptSite *site);
/* "deopted 14 times at app.js:52 with reason 'not a Smi'" */
char *deopt_describe(const DeoptSite *site);
/* {"name", "file", "line", "reason", "count", ...} */
json_t *deopt_json(const DeoptSite *site);
