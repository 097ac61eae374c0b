/* Which functions of two profiles are the same one, whatever a deploy did to their folders, their lines and
 * the numbers that compilers put in their names. */
#pragma once

#include "proto/profile.h"

typedef struct {
    Profile *functions; /* a frame for each function */
    FrameId *old;       /* for each frame of that side, its function */
    FrameId *new;
} Matches;

/* Takes stacks, or tables of functions. A function that is in `new` is named as it is there. */
Matches *matches_new(const Profile *old, const Profile *new);
void matches_free(Matches *matches);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Matches, matches_free)
