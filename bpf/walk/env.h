/* What the walker and its runtime parts may ask of their surroundings. The BPF program and the daemon
 * each define these functions.
 *
 * Code that is compiled for BPF keeps its state in `struct walk`, which the verifier does not track,
 * and is split into WALK_FUNCTIONs, which it checks once each. With the processor's mitigations a call
 * costs about 10 ns, so what runs for every frame is WALK_INLINE instead. */
#pragma once

#include "bpf/walk/types.h"

#define WALK_INLINE static inline __attribute__((always_inline))

#ifdef __bpf__
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

/* Defines `int name(struct walk *w)`; the body follows the macro. */
#define WALK_FUNCTION(name)                                                                                  \
    WALK_INLINE int name##_body(struct walk *w);                                                             \
    __attribute__((noinline)) int name(struct walk *w);                                                      \
    __attribute__((noinline)) int name(struct walk *w)                                                       \
    {                                                                                                        \
        return w ? name##_body(w) : 1;                                                                       \
    }                                                                                                        \
    static __attribute__((unused)) long name##_turn(__u32 index __attribute__((unused)), struct walk **w)    \
    {                                                                                                        \
        long stop = name##_body(*w);                                                                         \
        WALK_OPAQUE(stop); /* the verifier must see that this is 0 or 1, even where the compiler knows it */ \
        return stop != 0;                                                                                    \
    }                                                                                                        \
    WALK_INLINE int name##_body(struct walk *w)

/* Calls a WALK_FUNCTION until it returns other than 0, at most `limit` times. */
#define WALK_REPEAT(name, w, limit)                                                                          \
    do {                                                                                                     \
        struct walk *context = (w);                                                                          \
        bpf_loop(limit, name##_turn, &context, 0);                                                           \
    } while (0)

/* Keeps the compiler from dropping a bounds check that the verifier needs to see. */
#define WALK_OPAQUE(value) asm volatile("" : "+r"(value))
#define WALK_PROVIDED WALK_INLINE
#else
#define WALK_FUNCTION(name) static inline int name(struct walk *w)
#define WALK_REPEAT(name, w, limit)                                                                          \
    for (__u32 turn = 0; turn < (limit) && !name(w); turn++) {                                               \
    }
#define WALK_OPAQUE(value) (void)(value)
#define WALK_PROVIDED
#endif

/* Reads the target's memory as it is now. In BPF, `size` must be a constant. */
WALK_PROVIDED bool walk_read(struct walk *w, __u64 address, void *out, __u32 size);
/* Reads a word of the stack as it was at sample time. Far cheaper than walk_read. */
WALK_PROVIDED bool walk_read_stack(struct walk *w, __u64 address, __u64 *word);
/* Is this known to be the address of code? */
WALK_PROVIDED bool walk_is_code(struct walk *w, __u64 pc);
/* Sets `sighted` if this process has not shown this identity lately, so that the daemon reads what it
 * stands for while that still exists. */
WALK_PROVIDED void walk_sighted(struct walk *w, __u64 identity);
/* Is this well-mixed key new to this process? It may say so again of an old one, and wakes nobody. */
WALK_PROVIDED bool walk_first_sight(struct walk *w, __u64 key);

/* Spreads a number's low bits over the high ones: take a hash from the top. */
WALK_INLINE __u64 walk_mix(__u64 value)
{
    return value * 0x9e3779b97f4a7c15;
}

/* The frame being unwound. */
WALK_INLINE struct walk_frame *walk_current(struct walk *w)
{
    return &w->frames[(w->depth - 1) & (WALK_MAX_FRAMES - 1)];
}

WALK_INLINE bool walk_add_note(struct walk *w, __u64 at, __u32 small, __u64 first, __u64 second)
{
    __u64 index = w->note_count;
    WALK_OPAQUE(index);
    if (index >= WALK_MAX_NOTES) {
        w->notes_cut = 1;
        return false;
    }
    w->notes[index] = (struct walk_note){.at = (__u32)at, .small = small, .word = {first, second}};
    w->note_count = index + 1;
    return true;
}
