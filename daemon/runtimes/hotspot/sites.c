#include "daemon/runtimes/hotspot/sites.h"

#include <string.h>

#define FIRST_BITS 8
#define MAX_BITS 14

static void allocate(Sites *sites, unsigned bits)
{
    *sites = (Sites){.table = g_aligned_alloc0(1 << bits, sizeof(Site), 64), .bits = bits};
}

static void release(Site *site)
{
    for (uint32_t i = 0; i < site->count; i++)
        frame_unref(site_frames(site)[i]);
    g_free(site->far);
}

void sites_init(Sites *sites)
{
    allocate(sites, FIRST_BITS);
}

void sites_clear(Sites *sites)
{
    for (size_t i = 0; i < (size_t)1 << sites->bits; i++)
        release(&sites->table[i]);
    g_aligned_free(sites->table);
}

/* The slot is the top bits of a hash, so entries that were apart stay apart. */
static void grow(Sites *sites)
{
    Sites old = *sites;
    allocate(sites, old.bits + 1);
    for (const Site *site = old.table; site < old.table + (1 << old.bits); site++)
        if (site->count)
            *sites_slot(sites, (SiteKey){{site->word[0], site->word[1]}, site->epoch}) = *site;
    g_aligned_free(old.table);
}

void sites_add(Sites *sites, SiteKey key, Frame *const *frames, uint32_t count)
{
    if (sites->bits < MAX_BITS && ++sites->added > 1u << (sites->bits - 1))
        grow(sites);
    Site *site = sites_slot(sites, key);
    release(site);
    *site = (Site){.word = {key.word[0], key.word[1]}, .epoch = key.epoch, .count = count};
    if (count > SITE_NEAR_FRAMES)
        site->far = g_new(Frame *, count);
    for (uint32_t i = 0; i < count; i++)
        (site->far ? site->far : site->near)[i] = frame_ref(frames[i]);
}
