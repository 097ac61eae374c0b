/* The reducer's last step: from all the selected stacks to what the query asked for. */
#pragma once

#include "proto/query.h"

/* Adds a row to `rows` for each function, line or module of `stacks`; returns the row of each frame. */
StackId *shrink_to_rows(const Profile *stacks, const Query *query, Profile *rows);
/* The hottest rows, in order, as a new profile. */
Profile *shrink_rank(const Profile *rows, const Query *query);
/* Takes `rows`; returns at most `limit` of them, the hottest of each step, and the rest summed as [other].
 * With exact times it keeps each kind's longest events, and merges others of about the same length. */
Profile *shrink_fold(Profile *rows, const Query *query, uint32_t limit);
/* Takes `stacks`; returns it or a copy with no unused node, and about `limit` nodes at most (0: any number).
 */
Profile *shrink_prune(Profile *stacks, uint32_t limit);
