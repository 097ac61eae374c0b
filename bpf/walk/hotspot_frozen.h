/* Virtual threads. One that resumes gets only its newest frames back on the stack. The rest stay frozen in
 * a list of chunks in the Java heap, and a return barrier stands in for them.
 *
 *     carrier's frames | entry frame | (arguments) | barrier | thawed frames      <- the stack, top at right
 *                          `-> Continuation -> tail chunk -> parent chunk ...
 *
 * Frozen frames are laid out as on the stack, but the words that pointed into it count words from fp. */
#pragma once

#include "bpf/walk/hotspot_x86_64.h"

/* Which word of the entry frame holds the Continuation depends on the release. */
#define HOTSPOT_ENTRY_WORDS 3
/* What the stubs that thaw frames push, and lose to alignment, in pairs of words. */
#define HOTSPOT_THAW_PAIRS 4
/* A method has up to 255 arguments. */
#define HOTSPOT_MAX_ARGUMENT_PAIRS 128

/* ZGC keeps a pointer's address above its colours, shifted by one more for each place of its remap bit. */
#define HOTSPOT_REMAP_SHIFT 12
#define HOTSPOT_REMAP_BITS 4

WALK_INLINE __u64 hotspot_read_oop(struct walk *w, __u64 address)
{
    const struct hotspot_continuations *layout = &hotspot_vm(w)->continuations;
    if (layout->compressed) {
        __u64 narrow = hotspot_read(w, address, 4);
        return narrow ? layout->oop_base + (narrow << layout->oop_shift % 64) : 0;
    }
    __u64 oop = hotspot_read(w, address, 8);
    if (oop >> HOTSPOT_TAG_SHIFT)
        for (int bit = HOTSPOT_REMAP_SHIFT; bit < HOTSPOT_REMAP_SHIFT + HOTSPOT_REMAP_BITS; bit++)
            if (oop >> bit & 1)
                return oop >> (bit + 1);
    /* A coloured null has colours and nothing else. */
    return oop >> (HOTSPOT_REMAP_SHIFT + HOTSPOT_REMAP_BITS) ? oop : 0;
}

WALK_INLINE void hotspot_open_chunk(struct walk *w, __u64 chunk)
{
    const struct hotspot_continuations *layout = &hotspot_vm(w)->continuations;
    struct hotspot_state *state = hotspot_state(w);
    state->chunk = chunk;
    if (!chunk)
        return;
    __u64 words = hotspot_read(w, chunk + (layout->bottom ? layout->bottom : layout->size), 4);
    if (!layout->bottom)
        words -= hotspot_read(w, chunk + layout->argsize, 4);
    state->sp = chunk + layout->stack + hotspot_read(w, chunk + layout->sp, 4) * WALK_WORD;
    state->chunk_end = chunk + layout->stack + words * WALK_WORD;
    state->unextended_sp = state->sp;
}

WALK_INLINE __u64 hotspot_frozen_slot(struct walk *w, __u64 base, __s64 index)
{
    return hotspot_read(w, base + index * WALK_WORD, 8);
}

WALK_INLINE void hotspot_pass_frozen_interpreted(struct walk *w)
{
    struct hotspot_state *state = hotspot_state(w);
    __u64 link = state->sp - 2 * WALK_WORD, fp = link + hotspot_frozen_slot(w, link, 0) * WALK_WORD;
    hotspot_note_method(w, HOTSPOT_FROZEN, hotspot_frozen_slot(w, fp, HOTSPOT_SLOT_METHOD),
                        hotspot_frozen_slot(w, fp, HOTSPOT_SLOT_BYTECODE) & HOTSPOT_ADDRESS_MASK);
    __u64 above_locals = fp + (hotspot_frozen_slot(w, fp, HOTSPOT_SLOT_LOCALS) + 1) * WALK_WORD;
    state->sp = above_locals >= state->chunk_end ? state->chunk_end : fp + 2 * WALK_WORD;
    state->unextended_sp = fp + hotspot_frozen_slot(w, fp, HOTSPOT_SLOT_SENDER_SP) * WALK_WORD;
}

/* Notes one frame, or moves to the next chunk. Leaves `chunk` 0 once it has seen them all. */
WALK_FUNCTION(hotspot_pass_frozen)
{
    struct hotspot_state *state = hotspot_state(w);
    if (!state->chunk || w->notes_cut)
        return 1;
    if (state->sp + 2 * WALK_WORD >= state->chunk_end) {
        hotspot_open_chunk(w, hotspot_read_oop(w, state->chunk + hotspot_vm(w)->continuations.parent));
        return 0;
    }
    state->pc = hotspot_frozen_slot(w, state->sp, -1);
    if (hotspot_is_interpreter(w, state->pc)) {
        hotspot_pass_frozen_interpreted(w);
        return 0;
    }
    if (hotspot_find_blob(w) || !state->frame_size)
        return 1;
    hotspot_note_blob(w, HOTSPOT_FROZEN, state->unextended_sp);
    state->sp = state->unextended_sp += state->frame_size;
    return 0;
}

/* Sets `pc` and `frame_size` to those of an entry frame. */
WALK_INLINE bool hotspot_find_entry_code(struct walk *w)
{
    hotspot_state(w)->pc = hotspot_read(w, hotspot_vm(w)->continuations.entry_pc, 8);
    return hotspot_find_blob(w) == 0;
}

/* An entry frame ends in a return address. It holds a null for the enclosing entry, then an object whose tail
 * chunk points back at it. Sets `chunk` if there is one at `sp`; else moves `sp` up. */
WALK_FUNCTION(hotspot_try_entry)
{
    const struct hotspot_continuations *layout = &hotspot_vm(w)->continuations;
    struct hotspot_state *state = hotspot_state(w);
    bool returns = hotspot_is_code(w, hotspot_slot(w, state->sp + state->frame_size, -1));
    for (int i = 1; returns && i < HOTSPOT_ENTRY_WORDS; i++) {
        __u64 continuation = hotspot_slot(w, state->sp, i);
        __u64 tail = hotspot_read_oop(w, continuation + layout->tail);
        if (tail && !hotspot_slot(w, state->sp, i - 1) &&
            hotspot_read_oop(w, tail + layout->owner) == continuation) {
            state->chunk = tail;
            return 1;
        }
    }
    state->sp += HOTSPOT_ALIGNMENT;
    return 0;
}

WALK_INLINE bool hotspot_find_entry(struct walk *w, __u64 from, __u32 tries)
{
    struct hotspot_state *state = hotspot_state(w);
    state->chunk = 0;
    state->sp = (from + HOTSPOT_ALIGNMENT - 1) & -HOTSPOT_ALIGNMENT;
    WALK_REPEAT(hotspot_try_entry, w, tries);
    return state->chunk != 0;
}

WALK_INLINE enum walk_step hotspot_leave_barrier(struct walk *w)
{
    struct hotspot_state *state = hotspot_state(w);
    hotspot_note(w, HOTSPOT_STUB, 0, 0);
    /* By the time the daemon looks, the chunks hold other frames. */
    if (!w->live || !hotspot_find_entry_code(w) ||
        !hotspot_find_entry(w, w->at.sp, HOTSPOT_MAX_ARGUMENT_PAIRS))
        return hotspot_stop(w, WALK_NO_RULE);
    __u64 entry_pc = state->pc, entry = state->sp;
    hotspot_open_chunk(w, state->chunk);
    WALK_REPEAT(hotspot_pass_frozen, w, 2 * WALK_MAX_NOTES);
    if (state->chunk)
        return hotspot_stop(w, w->notes_cut ? WALK_TOO_DEEP : WALK_UNREADABLE);
    return hotspot_move(w, entry_pc, entry, 0);
}

/* While frames are being thawed they are in neither place, and the stack is the carrier's alone. The stubs
 * that do it have no return address: they start at the entry frame, then make as much room as rbx says. */
WALK_INLINE enum walk_step hotspot_leave_thaw(struct walk *w)
{
    struct hotspot_state *state = hotspot_state(w);
    hotspot_note(w, HOTSPOT_STUB, 0, 0);
    if (hotspot_find_entry_code(w) && (hotspot_find_entry(w, w->at.sp + w->at.bx, HOTSPOT_THAW_PAIRS) ||
                                       hotspot_find_entry(w, w->at.sp, HOTSPOT_THAW_PAIRS)))
        return hotspot_move(w, state->pc, state->sp, 0);
    return hotspot_stop(w, WALK_NO_RULE);
}
