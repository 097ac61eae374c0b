#include "daemon/runtimes/v8/site.h"

#include <string.h>

#define GROWTH 4

static uint32_t lower_bound(const V8Sites *sites, uint32_t key)
{
    uint32_t low = 0, high = sites->count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (sites->sorted[middle].key < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool v8_sites_find(const V8Sites *sites, uint32_t key, V8Site *site)
{
    uint32_t index = lower_bound(sites, key);
    if (index == sites->count || sites->sorted[index].key != key)
        return false;
    *site = sites->sorted[index];
    return true;
}

V8Site v8_sites_add(V8Sites *sites, uint32_t key, Frame *const *frames, size_t count)
{
    V8Site site = {.key = key, .count = count};
    if (count == 1)
        site.one = frames[0];
    else
        site.many = g_memdup2(frames, count * sizeof *frames);
    for (size_t i = 0; i < count; i++)
        frame_ref(frames[i]);

    uint32_t index = lower_bound(sites, key);
    if (sites->count % GROWTH == 0)
        sites->sorted = g_renew(V8Site, sites->sorted, sites->count + GROWTH);
    memmove(sites->sorted + index + 1, sites->sorted + index, (sites->count - index) * sizeof site);
    sites->sorted[index] = site;
    sites->count++;
    sites->frame_count += count;
    return site;
}

void v8_sites_clear(V8Sites *sites)
{
    for (uint32_t i = 0; i < sites->count; i++) {
        const V8Site *site = &sites->sorted[i];
        for (size_t j = 0; j < site->count; j++)
            frame_unref(v8_site_frames(site)[j]);
        if (site->count != 1)
            g_free(site->many);
    }
    g_free(sites->sorted);
    *sites = (V8Sites){0};
}

size_t v8_sites_size(const V8Sites *sites)
{
    /* About one site in three is the first to hold its frame. */
    return sites->count * (sizeof(V8Site) + sizeof(Frame) / 2) + sites->frame_count * sizeof(Frame *);
}
