/* The frames that places in the code stand for. Every Java frame of every sample is looked up here, so it
 * is a direct-mapped table whose entries fill a cache line each. */
#pragma once

#include "bpf/walk/env.h"
#include "daemon/model/frames.h"

#include <stdbool.h>

#define SITE_NEAR_FRAMES 4

typedef struct {
    uint64_t word[2];
    uint32_t epoch;
} SiteKey;

typedef struct {
    uint64_t word[2];
    uint32_t epoch;
    uint32_t count; /* 0 if the entry is free */
    Frame **far;    /* all the frames, if `near` is too small */
    Frame *near[SITE_NEAR_FRAMES];
} Site;

typedef struct {
    Site *table;
    unsigned bits;
    unsigned added; /* since the table last grew */
} Sites;

void sites_init(Sites *sites);
void sites_clear(Sites *sites);

/* Keeps references to the frames, which are leaf first. */
void sites_add(Sites *sites, SiteKey key, Frame *const *frames, uint32_t count);

static inline Site *sites_slot(const Sites *sites, SiteKey key)
{
    return &sites->table[walk_mix(walk_mix(key.word[0]) >> 13 ^ key.word[1]) >> (64 - sites->bits)];
}

/* Valid until the next sites_add. */
static inline const Site *sites_find(const Sites *sites, SiteKey key)
{
    const Site *site = sites_slot(sites, key);
    bool same = site->word[0] == key.word[0] && site->word[1] == key.word[1] && site->epoch == key.epoch;
    return same && site->count ? site : NULL;
}

static inline Frame *const *site_frames(const Site *site)
{
    return site->far ? site->far : site->near;
}
