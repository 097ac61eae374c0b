/* Passes runs of ordinary callers in tight loops, with the result that the walker would have had.
 *
 * A tick finds the caches and the branch predictor cold, so a frame costs what it touches: the walker's own
 * step is some hundred instructions and two misses in the rule cache. These loops stop at anything unusual,
 * and leave it to that step. */
#pragma once

#include "bpf/env.h"

/* The verifier follows every turn of a loop. */
#define SHORTCUT_FRAMES 16

/* A register is restored from a slot below the cfa, or else keeps its value. */
WALK_INLINE __u64 restore_plain(const struct walk *w, __u64 cfa_offset, __s64 slot, __u64 value)
{
    __u64 is_saved = slot >> 63;
    WALK_OPAQUE(is_saved); /* or the compiler makes a branch of it */
    return (window_word(w, cfa_offset + slot * WALK_WORD) & is_saved) | (value & ~is_saved);
}

WALK_FUNCTION(pass_plain_frames)
{
    __u64 pc = w->at.pc, sp = w->at.sp, fp = w->at.fp;
#pragma clang loop unroll(disable)
    for (int i = 0; i < SHORTCUT_FRAMES; i++) {
        const struct walk_memo *memo = memo_at(w, pc);
        __u64 depth = w->depth, on_fp = memo->plain.on_fp;
        __u64 cfa = ((fp & on_fp) | (sp & ~on_fp)) + memo->plain.offset;
        WALK_OPAQUE(depth);
        if (memo->key != memo_key(w, pc) || depth >= WALK_MAX_FRAMES || cfa <= sp ||
            !window_hold(w, cfa - WINDOW_MARGIN, WINDOW_MARGIN))
            break;
        w->frames[depth] = (struct walk_frame){pc, memo->plain.flags, (__u32)sp, (__u32)fp};
        w->depth = depth + 1;
        __u64 offset = cfa - w->window_start;
        w->at.bx = restore_plain(w, offset, memo->plain.bx_slot, w->at.bx);
        fp = restore_plain(w, offset, memo->plain.fp_slot, fp);
        pc = window_word(w, offset - WALK_WORD);
        sp = cfa;
    }
    w->at.pc = pc, w->at.sp = sp, w->at.fp = fp;
    return 0;
}

/* Is this a return address in compiled JavaScript whose function the daemon has been told in this epoch? */
WALK_INLINE bool is_known_script(struct walk *w, __u64 pc)
{
    return pc - w->generated_start < w->generated_size && has_been_sighted(w, v8_sight_key(w, pc, 0));
}

WALK_FUNCTION(pass_script_frames)
{
    __u64 pc = w->at.pc, sp = w->at.sp, fp = w->at.fp;
#pragma clang loop unroll(disable)
    for (int i = 0; i < SHORTCUT_FRAMES; i++) {
        __u64 depth = w->depth;
        WALK_OPAQUE(depth);
        if (!is_known_script(w, pc) || depth >= WALK_MAX_FRAMES || fp < sp ||
            !window_hold(w, fp - V8_FP_OFFSET, V8_FP_OFFSET + 2 * WALK_WORD))
            break;
        /* A copy of the interpreter may have been sighted while its frame was changing tiers. */
        __u64 offset = fp - w->window_start;
        if (v8_looks_interpreted(window_word(w, offset - V8_FP_OFFSET),
                                 window_word(w, offset - V8_FP_BYTECODE)))
            break;
        w->frames[depth] =
            (struct walk_frame){pc, WALK_FRAME_GENERATED | WALK_FRAME_OWNS_FP, (__u32)sp, (__u32)fp};
        w->depth = depth + 1;
        w->at.bx = 0;
        sp = fp + 2 * WALK_WORD;
        pc = window_word(w, offset + WALK_WORD);
        fp = window_word(w, offset);
    }
    w->at.pc = pc, w->at.sp = sp, w->at.fp = fp;
    return 0;
}

WALK_INLINE void take_shortcuts(struct walk *w)
{
    /* After a prologue's helper, the caller's rule is given, and is not that of its address. */
    if (w->at.exact || (w->rule_pc == w->at.pc && w->rule.bits == rule_frameless().bits))
        return;
    if (w->runtime.kind == WALK_RUNTIME_V8 && v8_knows_addresses(w) && is_known_script(w, w->at.pc))
        pass_script_frames(w);
    if (memo_at(w, w->at.pc)->key == memo_key(w, w->at.pc))
        pass_plain_frames(w);
}
