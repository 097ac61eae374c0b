/* The cache of unwind rules: written by the daemon, read by both walkers, in memory that they share.
 *
 * An entry gives one rule to a run of cells in one span of a file's code. A fine span is 64 cells of one
 * byte, a coarse span 64 cells of 64 bytes, so any range within a page takes three entries at most.
 *
 *     key:  | file (25) | coarse (1) | span number (26) | first cell (6) | last cell (6) |
 *
 * There is no lock. An entry stores key ^ hash(rule) beside the rule, so a torn one matches nothing. */
#pragma once

#include "bpf/walk/env.h"

#define RULE_FEWEST_BUCKET_BITS 12
#define RULE_WAYS 8
#define RULE_CELL_BITS 6
#define RULE_CELLS (1 << RULE_CELL_BITS)
#define RULE_SPAN_BITS 26
#define RULE_FILE_MASK ((1u << 25) - 1)

struct rule_entry {
    __u64 check;
    __u64 rule;
};

struct rule_bucket {
    struct rule_entry ways[RULE_WAYS];
};

struct rule_cache {
    struct rule_bucket *buckets;
    __u64 bits; /* there are 1 << bits */
};

/* The key's upper part, for a cell: an address if fine, an address / 64 if coarse. */
WALK_INLINE __u64 rule_span(__u32 file, bool coarse, __u64 cell)
{
    __u64 number = (cell >> RULE_CELL_BITS) & ((1u << RULE_SPAN_BITS) - 1);
    return ((__u64)(file & RULE_FILE_MASK) << 1 | coarse) << RULE_SPAN_BITS | number;
}

WALK_INLINE struct rule_entry *rule_ways(const struct rule_cache *cache, __u64 span)
{
    return cache->buckets[walk_mix(span) >> (64 - cache->bits)].ways;
}

WALK_INLINE __u64 rule_probe(const struct rule_cache *cache, __u32 file, bool coarse, __u64 cell)
{
    __u64 span = rule_span(file, coarse, cell);
    const struct rule_entry *bucket = rule_ways(cache, span);
    cell %= RULE_CELLS;
    for (int way = 0; way < RULE_WAYS; way++) {
        __u64 rule = *(const volatile __u64 *)&bucket[way].rule;
        if (!rule) /* entries fill a bucket from its start */
            break;
        __u64 key = bucket[way].check ^ walk_mix(rule);
        if (key >> (2 * RULE_CELL_BITS) == span && (key >> RULE_CELL_BITS) % RULE_CELLS <= cell &&
            cell <= key % RULE_CELLS)
            return rule;
    }
    return 0;
}

/* WALK_RULE_MISSING if the cache has none. A fine entry overrides a coarse one. */
WALK_INLINE union walk_rule rule_find(const struct rule_cache *cache, __u32 file, __u64 address)
{
    __u64 bits = rule_probe(cache, file, false, address);
    return (union walk_rule){.bits = bits ? bits : rule_probe(cache, file, true, address >> RULE_CELL_BITS)};
}

/* The rule of a frame that starts with `push fp; mov fp, sp`. */
WALK_INLINE union walk_rule rule_frame_pointer(enum walk_rule_kind kind)
{
    union walk_rule rule = {.bits = 0};
    rule.offset = 2 * WALK_WORD;
    rule.fp_slot = -2;
    rule.bx_slot = WALK_SLOT_LOST;
    rule.kind = kind;
    rule.base = WALK_FP;
    rule.return_from = WALK_ON_STACK;
    rule.generated = 1;
    return rule;
}

/* The rule of code that has pushed nothing since it was called. */
WALK_INLINE union walk_rule rule_frameless(void)
{
    union walk_rule rule = {.bits = 0};
    rule.offset = WALK_WORD;
    rule.kind = WALK_RULE_CFA;
    rule.base = WALK_SP;
    rule.return_from = WALK_ON_STACK;
    rule.generated = 1;
    return rule;
}

WALK_INLINE bool rule_owns_fp(union walk_rule rule)
{
    return rule.base == WALK_FP && rule.offset == 2 * WALK_WORD &&
           (rule.kind == WALK_RULE_CFA || rule.kind == WALK_RULE_GUESS);
}
