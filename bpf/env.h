/* The walker's surroundings in the kernel. */
#pragma once

#include "bpf/walk/walk.h"
#include "bpf/window.h"

/* One value, which holds all the buckets. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
} rules SEC(".maps");

const volatile __u64 rule_bucket_bits = 0;

/* One bit for each identity seen. Two that share a bit only cost the second its early wake-up. The daemon
 * clears the set when it fills. */
#define SIGHTING_BITS 20
__u8 sightings[(1 << SIGHTING_BITS) / 8];
__u32 sighting_count;

WALK_INLINE void walk_sighted(struct walk *w, __u64 identity)
{
    /* A new process's samples are urgent anyway, and the daemon may turn out not to want this one. */
    if (!w->description)
        return;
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

WALK_INLINE void salt_sights(struct walk *w)
{
    w->sight_salt = walk_mix(walk_mix(lost_era) >> 32 ^ w->image);
}

WALK_INLINE __u32 *sight_slot(__u64 salted)
{
    return &recent_keys[salted >> (64 - RECENT_KEY_BITS)];
}

WALK_INLINE bool has_been_sighted(const struct walk *w, __u64 key)
{
    return *sight_slot(key + w->sight_salt) == (__u32)(key + w->sight_salt);
}

WALK_INLINE bool walk_first_sight(struct walk *w, __u64 key)
{
    if (has_been_sighted(w, key))
        return false;
    *sight_slot(key + w->sight_salt) = key + w->sight_salt;
    return true;
}

WALK_INLINE bool holds(const struct walk_region *region, __u64 pc)
{
    return pc - region->start < region->end - region->start;
}

/* Makes the region that holds `wanted` the most recent one. Returns 0 if there is none. */
WALK_FUNCTION(find_region)
{
#pragma clang loop unroll(disable)
    for (__u64 i = 0; i < WALK_MAX_REGIONS && i < w->region_count; i++) {
        if (holds(&w->regions[i], w->wanted)) {
            w->recent[1] = w->recent[0];
            w->recent[0] = w->regions[i];
            return 1;
        }
    }
    return 0;
}

WALK_INLINE const struct walk_region *region_of(struct walk *w, __u64 pc)
{
    if (holds(&w->recent[1], pc))
        return &w->recent[1];
    w->wanted = pc;
    return holds(&w->recent[0], pc) || find_region(w) ? &w->recent[0] : NULL;
}

WALK_INLINE bool walk_is_code(struct walk *w, __u64 pc)
{
    return region_of(w, pc);
}

WALK_INLINE struct walk_memo *memo_at(struct walk *w, __u64 pc)
{
    return &w->memos[walk_mix(pc) >> (64 - WALK_MEMO_BITS)];
}

/* Of a plain rule's memo; that of any other rule has the complement. */
WALK_INLINE __u64 memo_key(const struct walk *w, __u64 pc)
{
    return pc ^ w->description;
}

WALK_INLINE bool is_plain_slot(__s8 slot)
{
    return (__u8)-slot <= WINDOW_MARGIN / WALK_WORD;
}

WALK_INLINE void write_memo(struct walk *w, __u64 pc, union walk_rule rule)
{
    struct walk_memo *memo = memo_at(w, pc);
    memo->key = ~memo_key(w, pc);
    memo->rule = rule;
    if (rule.kind != WALK_RULE_CFA || rule.generated || rule.return_from != WALK_ON_STACK ||
        (rule.base != WALK_SP && rule.base != WALK_FP) || !is_plain_slot(rule.fp_slot) ||
        !is_plain_slot(rule.bx_slot))
        return;
    memo->key = memo_key(w, pc);
    memo->plain.on_fp = -(rule.base == WALK_FP);
    memo->plain.flags = rule_owns_fp(rule) ? WALK_FRAME_OWNS_FP : 0;
}

/* Sets `rule` for the code at `at`. */
WALK_FUNCTION(look_up_rule)
{
    const struct walk_region *region = region_of(w, w->at.pc);
    w->rule.bits = 0;
    if (!region || (!region->file && w->irregular))
        return 0;
    if (!region->file) {
        w->generated_start = region->start;
        w->generated_size = region->end - region->start;
        w->rule = rule_frame_pointer(WALK_RULE_GUESS);
        return 0;
    }
    struct rule_cache cache = {bpf_map_lookup_elem(&rules, &(__u32){0}), rule_bucket_bits};
    if (!cache.buckets)
        return 0;
    union walk_rule rule = rule_find(&cache, region->file, w->at.pc - region->bias - !w->at.exact);
    /* The daemon checks a guess only at the top. Below it, code in a file gets an exact rule. */
    if (rule.kind == WALK_RULE_MISSING || (rule.kind == WALK_RULE_GUESS && (w->depth > 0 || w->irregular)))
        return 0;
    w->rule = rule;
    if (!w->at.exact && rule.kind != WALK_RULE_GUESS)
        write_memo(w, w->at.pc, rule);
    return 0;
}

WALK_INLINE union walk_rule walk_find_rule(struct walk *w)
{
    if (w->at.pc - w->generated_start < w->generated_size)
        return rule_frame_pointer(WALK_RULE_GUESS);
    const struct walk_memo *memo = memo_at(w, w->at.pc);
    if (memo->key == ~memo_key(w, w->at.pc) && !w->at.exact)
        return memo->rule;
    look_up_rule(w);
    return w->rule;
}
