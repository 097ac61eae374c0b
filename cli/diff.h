/* Compares two profiles whose functions may have moved in a deploy. */
#pragma once

#include "proto/profile.h"

/* Adds the frames, stacks and tags of `base` to the tables of `current`, where a function of `base` becomes
 * its match in `current`, if it has one. Returns the entries of `base` (Entry) under those ids. */
GArray *diff_align(Profile *current, const Profile *base);

typedef enum {
    DIFF_SHARE,
    DIFF_CORES,   /* for periods, which may differ in length */
    DIFF_SECONDS, /* for files, which tend to hold the same job */
} DiffMeasure;

typedef struct {
    FrameId frame; /* of `current` */
    Amount old_self, new_self;
    Amount old_total, new_total;
    double change;    /* in the measure that was asked for */
    bool significant; /* more than noise */
} DiffRow;

double diff_measure(const Coverage *coverage, Amount amount, DiffMeasure measure);
bool diff_is_significant(const Coverage *old, Amount old_amount, const Coverage *new, Amount new_amount,
                         DiffMeasure measure);

/* A row for each function of two tables of functions: first what is significant, the largest change first. */
GArray *diff_functions(Profile *current, const Profile *base, DiffMeasure measure, bool by_total);

/* Could `old_count` of `old_all` samples and `new_count` of `new_all` differ by chance alone? */
bool diff_is_noise(uint64_t old_count, uint64_t old_all, uint64_t new_count, uint64_t new_all);
