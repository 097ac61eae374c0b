/* Who calls the function in focus, and whom it calls. A sample counts once for each, even in a recursion. */
#pragma once

#include "proto/query.h"

typedef struct {
    FrameId frame;
    Amount amount;
} Neighbour;

typedef struct {
    FrameId frame; /* the function; the one on the most samples if several have its name */
    Amount self;
    Amount total;
    GArray *callers; /* Neighbour, hottest first */
    GArray *callees;
} Neighbours;

/* `profile` answers `query`, which asks for stacks and has a focus. NULL if no stack holds it. */
Neighbours *neighbours_new(const Profile *profile, const Query *query);
void neighbours_free(Neighbours *neighbours);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Neighbours, neighbours_free)
