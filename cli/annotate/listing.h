/* An outline with its source text, as the "functions" of `annotate --json`. The terminal and the page draw
 * from the same. */
#pragma once

#include "cli/annotate/outline.h"

typedef struct {
    const GArray *runners;
    char **folders;
    bool whole; /* long functions and cold inlined ones are not cut down to their sampled lines */
} ListingSettings;

/* Adds a note to the outline's profile for each file that is missing or has changed. */
json_t *listing_new(Outline *outline, const ListingSettings *settings);

/* Adds "self_share", "total_share", and "heat", which goes by `own_share`. */
void listing_add_shares(json_t *row, double self_share, double total_share, double own_share);
