/* The stack walk. The BPF program and the daemon each include this file once, and supply env.h's
 * functions and walk_find_rule. */
#pragma once

#include "bpf/walk/rules.h"
#include "bpf/walk/runtimes.h"

/* The rule for the code at `at`; WALK_RULE_MISSING leaves the rest of the walk to the daemon. */
WALK_PROVIDED union walk_rule walk_find_rule(struct walk *w);

/* Nothing executable lies below this, or at 2^56 and above. */
#define WALK_LOWEST_CODE 4096
#define WALK_ADDRESS_BITS 56

WALK_INLINE int walk_stop(struct walk *w, enum walk_end end)
{
    w->end = end;
    return 1;
}

/* Only the top frame has all its registers. */
WALK_INLINE bool walk_register(struct walk *w, __u64 number, __u64 *value)
{
    if (number == WALK_SP)
        *value = w->at.sp;
    else if (number == WALK_FP)
        *value = w->at.fp;
    else if (number == WALK_BX)
        *value = w->at.bx;
    else if (w->depth == 1)
        *value = w->top.r[number % WALK_REGISTERS];
    else
        return false;
    return true;
}

WALK_INLINE bool walk_restore(struct walk *w, int slot, __u64 cfa, __u64 *value)
{
    /* GCC's CFI goes on saying WALK_SLOT_AT_FP after the epilogue has popped fp. */
    if (slot == WALK_SLOT_SAME || (slot == WALK_SLOT_AT_FP && (w->at.fp < w->at.sp || w->at.fp >= cfa)))
        return true;
    if (slot == WALK_SLOT_LOST) {
        *value = 0;
        return true;
    }
    return walk_read_stack(w, slot == WALK_SLOT_AT_FP ? w->at.fp : cfa + (__s64)slot * WALK_WORD, value);
}

WALK_FUNCTION(walk_leave_signal_frame)
{
    struct walk_position caller = {.exact = 1};
    __u64 context = w->at.sp;
    if (!walk_read_stack(w, context + WALK_UCONTEXT_FP, &caller.fp) ||
        !walk_read_stack(w, context + WALK_UCONTEXT_BX, &caller.bx) ||
        !walk_read_stack(w, context + WALK_UCONTEXT_SP, &caller.sp) ||
        !walk_read_stack(w, context + WALK_UCONTEXT_PC, &caller.pc))
        return walk_stop(w, WALK_UNREADABLE);
    /* A handler returns to the trampoline's first instruction, which follows no call. */
    walk_current(w)->flags |= WALK_FRAME_EXACT;
    w->at = caller;
    return 0;
}

/* Code that keeps frame pointers marks its outermost frame with a zero one. In JIT code a zero may also be
 * mere data, unless the frame below has shown the convention to be kept. */
WALK_INLINE bool walk_is_outermost(struct walk *w)
{
    const __u64 linked = WALK_FRAME_GENERATED | WALK_FRAME_OWNS_FP;
    if (!w->rule.generated || w->depth < 2 || w->runtime.kind != WALK_RUNTIME_NONE)
        return false;
    return w->rule.kind == WALK_RULE_CFA ||
           (w->frames[(w->depth - 2) & (WALK_MAX_FRAMES - 1)].flags & linked) == linked;
}

WALK_INLINE int walk_leave_frame(struct walk *w)
{
    union walk_rule rule = w->rule;
    __u64 cfa = 0, pc = 0, fp = w->at.fp, bx = w->at.bx;
    if (!walk_register(w, rule.base, &cfa))
        return walk_stop(w, WALK_NO_RULE);
    if (cfa == 0 && walk_is_outermost(w))
        return walk_stop(w, WALK_WHOLE);
    cfa += rule.offset;
    if (rule.kind == WALK_RULE_DEREF) {
        if (!walk_read_stack(w, cfa, &cfa))
            return walk_stop(w, WALK_UNREADABLE);
        cfa += (__u64)rule.addend * WALK_WORD;
    }
    /* Runtimes that switch stacks link them by frame pointers, so those alone may lead downwards. */
    if (cfa < w->at.sp && !rule_owns_fp(rule))
        return walk_stop(w, WALK_NO_RULE);
    if (!walk_restore(w, rule.bx_slot, cfa, &bx) || !walk_restore(w, rule.fp_slot, cfa, &fp))
        return walk_stop(w, WALK_UNREADABLE);
    if (rule.return_from != WALK_ON_STACK) {
        if (!walk_register(w, rule.return_from, &pc))
            return walk_stop(w, WALK_NO_RULE);
    } else if (cfa == w->at.sp || !walk_read_stack(w, cfa - WALK_WORD, &pc)) {
        return walk_stop(w, WALK_UNREADABLE);
    }
    w->at = (struct walk_position){.pc = pc, .sp = cfa, .fp = fp, .bx = bx};
    if (rule.kind == WALK_RULE_PROLOGUE) {
        w->rule = rule_frameless();
        w->rule_pc = pc;
    }
    return 0;
}

/* Adds the frame at `at`, and finds its rule. */
WALK_INLINE int walk_enter_frame(struct walk *w)
{
    __u64 index = w->depth;
    WALK_OPAQUE(index);
    if (w->at.pc < WALK_LOWEST_CODE || w->at.pc >> WALK_ADDRESS_BITS)
        return walk_stop(w, WALK_NO_RULE);
    if (index >= WALK_MAX_FRAMES)
        return walk_stop(w, WALK_TOO_DEEP);
    if (w->at.exact || w->at.pc != w->rule_pc) {
        w->rule = walk_find_rule(w);
        w->rule_pc = w->at.exact ? 0 : w->at.pc;
    }
    union walk_rule rule = w->rule;
    if (rule.kind == WALK_RULE_MISSING)
        return walk_stop(w, WALK_DEFERRED);

    __u64 flags = (w->at.exact ? WALK_FRAME_EXACT : 0) | (rule.generated ? WALK_FRAME_GENERATED : 0) |
                  (rule_owns_fp(rule) ? WALK_FRAME_OWNS_FP : 0);
    w->frames[index] = (struct walk_frame){w->at.pc, flags, (__u32)w->at.sp, (__u32)w->at.fp};
    w->depth = index + 1;
    return 0;
}

/* Adds one frame and moves to its caller. Returns 1 once `end` is set. */
WALK_INLINE int walk_one_frame(struct walk *w, enum walk_runtime_kind only)
{
    if (walk_enter_frame(w))
        return 1;
    if (w->rule.generated) {
        enum walk_step step = walk_runtime_step(w, only);
        if (step == WALK_STEP_DONE)
            return 0;
        if (step == WALK_STEP_STOP) {
            /* The daemon enters a deferred frame again. */
            w->depth -= w->end == WALK_DEFERRED;
            return 1;
        }
    }
    __u32 kind = w->rule.kind;
    if (kind == WALK_RULE_ROOT)
        return walk_stop(w, WALK_WHOLE);
    if (kind == WALK_RULE_NONE)
        return walk_stop(w, WALK_NO_RULE);
    if (kind == WALK_RULE_SIGNAL)
        return walk_leave_signal_frame(w);
    if (kind == WALK_RULE_GUESS && w->depth == 1)
        w->guessed = 1;
    return walk_leave_frame(w);
}

/* Readies `w` for a walk from the registers in `top`. */
WALK_INLINE void walk_start(struct walk *w)
{
    w->at = (struct walk_position){w->top.pc, w->top.r[WALK_SP], w->top.r[WALK_FP], w->top.r[WALK_BX], 1};
    w->depth = w->guessed = 0;
    w->scratch[0] = w->scratch[1] = w->scratch[2] = w->scratch[3] = 0;
}

/* Walks from `at` until `end` is set. `turn` is a WALK_FUNCTION around walk_one_frame. */
#define WALK_RUN(turn, w)                                                                                    \
    do {                                                                                                     \
        (w)->end = WALK_RUNNING;                                                                             \
        (w)->rule_pc = 0;                                                                                    \
        WALK_REPEAT(turn, w, WALK_MAX_FRAMES + 1);                                                           \
    } while (0)
