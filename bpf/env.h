/* The walker's surroundings in the kernel. */
#pragma once

#include "bpf/walk/walk.h"

struct rule_cache rules __attribute__((aligned(64)));

/* One bit for each identity seen. Two that share a bit only cost the second its early wake-up. The daemon
 * clears the set when it fills. */
#define SIGHTING_BITS 20
__u8 sightings[(1 << SIGHTING_BITS) / 8];
__u32 sighting_count;

WALK_INLINE bool walk_read(struct walk *w __attribute__((unused)), __u64 address, void *out, __u32 size)
{
    return bpf_probe_read_user(out, size, (const void *)address) == 0;
}

/* The window is aligned, so it never reaches into a page that the word is not in. */
WALK_INLINE bool walk_read_stack(struct walk *w, __u64 address, __u64 *word)
{
    __u64 start = address & ~(__u64)(WALK_WINDOW_SIZE - 1);
    if (start != w->window_start) {
        w->window_start = ~0ull;
        if (!walk_read(w, start, w->window, WALK_WINDOW_SIZE))
            return false;
        w->window_start = start;
    }
    *word = *(__u64 *)&w->window[address & (WALK_WINDOW_SIZE - WALK_WORD)];
    return true;
}

WALK_INLINE void walk_sighted(struct walk *w, __u64 identity)
{
    __u64 bit = walk_mix(walk_mix(identity) >> 7 ^ identity ^ (__u64)w->image << 32) >> (64 - SIGHTING_BITS);
    __u8 *byte = &sightings[bit / 8], mask = 1 << bit % 8;
    if (*byte & mask)
        return;
    *byte |= mask;
    sighting_count++;
    w->sighted = 1;
}

/* The low half of the last key in each slot. */
#define RECENT_KEY_BITS 16
__u32 recent_keys[1 << RECENT_KEY_BITS];
/* Counts lost samples. Each takes its first sights with it, so every key is new again after it. */
__u32 lost_era;

WALK_INLINE bool walk_first_sight(struct walk *w, __u64 key)
{
    key += walk_mix(walk_mix(lost_era) >> 32 ^ w->image);
    __u32 *slot = &recent_keys[key >> (64 - RECENT_KEY_BITS)];
    if (*slot == (__u32)key)
        return false;
    *slot = (__u32)key;
    return true;
}

WALK_INLINE bool holds(const struct walk_region *region, __u64 pc)
{
    return pc - region->start < region->end - region->start;
}

/* Makes the region that holds the pc the most recent one. Returns 0 if there is none. */
WALK_FUNCTION(find_region)
{
    for (__u64 i = 0; i < WALK_MAX_REGIONS && i < w->region_count; i++) {
        if (holds(&w->regions[i], w->at.pc)) {
            w->recent[1] = w->recent[0];
            w->recent[0] = w->regions[i];
            return 1;
        }
    }
    return 0;
}

WALK_INLINE union walk_rule walk_find_rule(struct walk *w)
{
    const union walk_rule missing = {.bits = 0};
    const struct walk_region *region = &w->recent[0];
    if (holds(&w->recent[1], w->at.pc))
        region = &w->recent[1];
    else if (!holds(region, w->at.pc) && !find_region(w))
        return missing;
    if (!region->file)
        return w->irregular ? missing : rule_frame_pointer(WALK_RULE_GUESS);

    union walk_rule rule = rule_find(&rules, region->file, w->at.pc - region->bias - !w->at.exact);
    /* The daemon checks a guess only at the top. Below it, code in a file gets an exact rule. */
    return rule.kind == WALK_RULE_GUESS && (w->depth > 0 || w->irregular) ? missing : rule;
}
