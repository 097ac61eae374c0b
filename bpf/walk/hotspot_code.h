/* Finds the blob of HotSpot's code cache that holds a pc, and takes the notes that name a frame. */
#pragma once

#include "bpf/walk/env.h"
#include "bpf/walk/hotspot_types.h"

#define HOTSPOT_CODE_WINDOW 64

/* Laid over the walk's scratch words. */
struct __attribute__((may_alias)) hotspot_state {
    __u32 has_epoch, epoch;
    __u32 has_code_epoch, code_epoch;
    __u64 last_stub; /* the depth of the last frame of a stub */

    /* The argument of hotspot_find_blob and hotspot_call_target, and their results. */
    __u64 pc;
    __u64 blob;
    __u32 compile_id; /* 0 for a stub */
    __u32 frame_size; /* in bytes, with the return address; 0 if the blob has none */
    __u64 deoptimized;
    __u64 target;

    /* The place in a virtual thread's frozen frames. */
    __u64 chunk, chunk_end, sp, unextended_sp;

    __u8 code[HOTSPOT_CODE_WINDOW];
};

_Static_assert(sizeof(struct hotspot_state) <= WALK_SCRATCH_WORDS * sizeof(__u64), "too large");

WALK_INLINE const struct hotspot_description *hotspot_vm(const struct walk *w)
{
    return (const struct hotspot_description *)w->runtime.words;
}

WALK_INLINE struct hotspot_state *hotspot_state(struct walk *w)
{
    return (struct hotspot_state *)w->scratch;
}

WALK_INLINE bool hotspot_is_code(const struct walk *w, __u64 pc)
{
    return pc >= hotspot_vm(w)->code_start && pc < hotspot_vm(w)->code_end;
}

WALK_INLINE bool hotspot_is_interpreter(const struct walk *w, __u64 pc)
{
    return pc >= hotspot_vm(w)->interpreter_start && pc < hotspot_vm(w)->interpreter_end;
}

/* These give 0 for what cannot be read. */
WALK_INLINE __u64 hotspot_read(struct walk *w, __u64 address, __u32 size)
{
    __u64 value = 0;
    return walk_read(w, address, &value, size) ? value : 0;
}

WALK_INLINE __u64 hotspot_slot(struct walk *w, __u64 base, __s64 index)
{
    __u64 value = 0;
    return walk_read_stack(w, base + index * WALK_WORD, &value) ? value : 0;
}

/* The nmethods that were last seen at each 64 bytes of code, which no two blobs share. There is no lock: an
 * entry stores key ^ value beside the value, so a torn one matches nothing. */
#define HOTSPOT_CACHE_BITS 13
#define HOTSPOT_CELL_SHIFT 6

union hotspot_cached {
    struct {
        __u32 compile_id;
        __u32 distance : 21; /* in words, from the blob to the end of the cell */
        __u32 frame_words : 11;
    };
    __u64 bits;
};

static struct hotspot_cache_entry {
    __u64 check, value;
} hotspot_cache[1 << HOTSPOT_CACHE_BITS];

/* A new code epoch retires all of a JVM's entries. */
WALK_INLINE __u64 hotspot_cache_key(struct walk *w)
{
    const struct hotspot_description *vm = hotspot_vm(w);
    struct hotspot_state *state = hotspot_state(w);
    if (!state->has_code_epoch) {
        state->code_epoch = vm->code_epoch ? hotspot_read(w, vm->code_epoch, 4) : 0;
        state->has_code_epoch = 1;
    }
    return state->pc >> HOTSPOT_CELL_SHIFT ^ (vm->salt + walk_mix(state->code_epoch));
}

WALK_INLINE struct hotspot_cache_entry *hotspot_cache_entry(__u64 key)
{
    return &hotspot_cache[walk_mix(key) >> (64 - HOTSPOT_CACHE_BITS)];
}

WALK_INLINE __u64 hotspot_cell_end(__u64 pc)
{
    return ((pc >> HOTSPOT_CELL_SHIFT) + 1) << HOTSPOT_CELL_SHIFT;
}

WALK_INLINE bool hotspot_block_is_used(struct walk *w, __u64 blob)
{
    const struct hotspot_blob_fields *fields = &hotspot_vm(w)->blob;
    return hotspot_read(w, blob - fields->block_size + fields->block_used, 1) == 1;
}

WALK_INLINE bool hotspot_recall(struct walk *w)
{
    struct hotspot_state *state = hotspot_state(w);
    __u64 key = hotspot_cache_key(w);
    const struct hotspot_cache_entry *entry = hotspot_cache_entry(key);
    union hotspot_cached cached = {.bits = *(const volatile __u64 *)&entry->value};
    if ((entry->check ^ cached.bits) != key)
        return false;
    state->blob = hotspot_cell_end(state->pc) - (__u64)cached.distance * WALK_WORD;
    state->compile_id = cached.compile_id;
    state->frame_size = cached.frame_words * WALK_WORD;
    if (hotspot_vm(w)->code_epoch)
        return true;
    /* A freed nmethod keeps its header while the rest of its memory is reused, so its id alone is no proof.
     */
    return hotspot_read(w, state->blob + hotspot_vm(w)->blob.compile_id, 4) == cached.compile_id &&
           hotspot_block_is_used(w, state->blob);
}

WALK_INLINE void hotspot_remember(struct walk *w)
{
    const struct hotspot_state *state = hotspot_state(w);
    __u64 key = hotspot_cache_key(w), distance = (hotspot_cell_end(state->pc) - state->blob) / WALK_WORD;
    union hotspot_cached cached = {{state->compile_id, distance, state->frame_size / WALK_WORD}};
    if (cached.distance == distance && cached.frame_words == state->frame_size / WALK_WORD)
        *hotspot_cache_entry(key) = (struct hotspot_cache_entry){key ^ cached.bits, cached.bits};
}

#define HOTSPOT_FREE_SEGMENT 0xff
/* A hop goes up to 254 segments, but less in a block that was joined from freed ones. */
#define HOTSPOT_MAX_HOPS 96
#define HOTSPOT_MAX_FRAME_WORDS (1 << 17)

/* Sets `blob` by the segment map. Returns 0 on success. */
WALK_INLINE int hotspot_find_block(struct walk *w)
{
    const struct hotspot_description *vm = hotspot_vm(w);
    struct hotspot_state *state = hotspot_state(w);
    __u64 start = 0, map = 0;
    for (int i = 0; i < HOTSPOT_MAX_HEAPS; i++) {
        if (vm->heaps[i].start <= state->pc && vm->heaps[i].start > start) {
            start = vm->heaps[i].start;
            map = vm->heaps[i].segment_map;
        }
    }
    __u64 shift = vm->segment_shift % 64, segment = (state->pc - start) >> shift;
    for (int i = 0; i < HOTSPOT_MAX_HOPS; i++) {
        __u8 hop = HOTSPOT_FREE_SEGMENT;
        if (!walk_read(w, map + segment, &hop, 1) || hop == HOTSPOT_FREE_SEGMENT)
            return 1;
        if (hop == 0) {
            state->blob = start + (segment << shift) + vm->blob.block_size;
            return !hotspot_block_is_used(w, state->blob);
        }
        segment -= hop;
    }
    return 1;
}

/* When a frame is deoptimised, its return address is set to a handler of the nmethod. So a cell that holds
 * one is never cached. */
WALK_INLINE void hotspot_inspect_nmethod(struct walk *w)
{
    const struct hotspot_blob_fields *fields = &hotspot_vm(w)->blob;
    struct hotspot_state *state = hotspot_state(w);
    bool has_handler = false;
    state->compile_id = hotspot_read(w, state->blob + fields->compile_id, 4);
    for (int i = 0; i < 2; i++) {
        __u32 handler = hotspot_read(w, state->blob + fields->deopt_handlers[i], 4);
        handler += fields->relative ? state->blob : 0;
        state->deoptimized |= handler == (__u32)state->pc;
        has_handler |= (handler ^ (__u32)state->pc) >> HOTSPOT_CELL_SHIFT == 0;
    }
    if (!has_handler)
        hotspot_remember(w);
    walk_sighted(w, state->blob + state->compile_id);
}

WALK_FUNCTION(hotspot_find_blob)
{
    const struct hotspot_blob_fields *fields = &hotspot_vm(w)->blob;
    struct hotspot_state *state = hotspot_state(w);
    state->deoptimized = 0;
    if (hotspot_recall(w))
        return 0;
    if (!hotspot_is_code(w, state->pc) || hotspot_find_block(w))
        return 1;
    __u32 frame_words = hotspot_read(w, state->blob + fields->frame_size, 4);
    state->frame_size = frame_words < HOTSPOT_MAX_FRAME_WORDS ? frame_words * WALK_WORD : 0;
    state->compile_id = 0;
    if (hotspot_read(w, state->blob + fields->header_size, 2) == fields->nmethod_size)
        hotspot_inspect_nmethod(w);
    return 0;
}

/* The daemon goes on in the epoch of the sample, which is in any note that the kernel took. */
WALK_INLINE __u32 hotspot_epoch(struct walk *w)
{
    struct hotspot_state *state = hotspot_state(w);
    if (!state->has_epoch) {
        state->epoch =
            !w->live && w->note_count ? w->notes[0].small : hotspot_read(w, hotspot_vm(w)->epoch, 4);
        state->has_epoch = 1;
    }
    return state->epoch;
}

WALK_INLINE void hotspot_note(struct walk *w, __u64 tag, __u64 address, __u64 detail)
{
    walk_add_note(w, w->at.sp, hotspot_epoch(w), tag << HOTSPOT_TAG_SHIFT | (address & HOTSPOT_ADDRESS_MASK),
                  detail);
}

WALK_INLINE void hotspot_note_method(struct walk *w, __u64 tag, __u64 method, __u64 bytecode)
{
    walk_sighted(w, method ^ (__u64)hotspot_epoch(w) << HOTSPOT_TAG_SHIFT);
    hotspot_note(w, tag | HOTSPOT_INTERPRETED, method, bytecode);
}

/* Notes the blob just found, whose frame starts at `sp`. */
WALK_INLINE void hotspot_note_blob(struct walk *w, __u64 tag, __u64 sp)
{
    const struct hotspot_blob_fields *fields = &hotspot_vm(w)->blob;
    struct hotspot_state *state = hotspot_state(w);
    if (!state->compile_id) {
        state->last_stub = w->depth;
        hotspot_note(w, tag | HOTSPOT_STUB, state->blob, hotspot_read(w, state->blob + fields->name, 8));
        return;
    }
    __u64 pc = state->pc;
    if (state->deoptimized) {
        __u64 slot = sp + hotspot_read(w, state->blob + fields->original_pc, 4);
        pc = tag & HOTSPOT_FROZEN ? hotspot_read(w, slot, 8) : hotspot_slot(w, slot, 0);
    }
    hotspot_note(w, tag | HOTSPOT_COMPILED, state->blob,
                 (__u64)state->compile_id << 32 | (__u32)(pc - state->blob));
}

WALK_INLINE enum walk_step hotspot_move(struct walk *w, __u64 pc, __u64 sp, __u64 fp)
{
    w->at = (struct walk_position){.pc = pc, .sp = sp, .fp = fp};
    return WALK_STEP_DONE;
}

WALK_INLINE enum walk_step hotspot_stop(struct walk *w, enum walk_end end)
{
    w->end = end;
    return WALK_STEP_STOP;
}
