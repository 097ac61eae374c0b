/* Compares two profiles whose functions may have moved in a deploy. */
#pragma once

#include "proto/profile.h"

/* Adds the frames, stacks and tags of `base` to the tables of `current`, where a function of `base` becomes
 * its match in `current`, if it has one. Returns the entries of `base` (Entry) under those ids. */
GArray *diff_align(Profile *current, const Profile *base);

typedef struct {
    FrameId frame; /* of `current` */
    Amount old_self, new_self;
    Amount old_total, new_total;
    double share_change; /* of self time, as a fraction of the selection */
    double cpu_change;   /* of self time, in cores or in seconds; 0 if the profiles carry no time */
    bool significant;    /* more than noise */
} DiffRow;

/* A row for each function of two profiles grouped by function, the largest change first. */
GArray *diff_functions(Profile *current, const Profile *base, bool by_cpu);

/* Could `old_count` of `old_all` samples and `new_count` of `new_all` differ by chance alone? */
bool diff_is_noise(uint64_t old_count, uint64_t old_all, uint64_t new_count, uint64_t new_all);
