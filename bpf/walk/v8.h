/* V8's part of the walker: notes which function each JavaScript frame runs.
 *
 * The way from a frame to its function leads through the closure, which moves at every scavenge, so it has
 * to be taken at sample time; and it costs three reads. They are made only at the first sight of a return
 * address or a BytecodeArray in an epoch. After that the daemon knows the frame by its address. */
#pragma once

#include "bpf/walk/env.h"
#include "bpf/walk/rules.h"
#include "bpf/walk/v8_types.h"

/* Leaves room for a note on each frame of a very deep stack. Later samples bring the other identities. */
#define V8_MAX_IDENTITIES 120
#define V8_MAX_FRAME_SIZE 0x100000
#define V8_MAX_FRAME_TYPE 63
#define V8_MAX_EXIT_FRAME_SIZE 512
#define V8_CHAIN_TURNS 3072
#define V8_CODE_PAGE_SHIFT 12
#define V8_EAGER_SHIFT 8

/* Laid over walk.scratch. */
struct __attribute__((may_alias)) v8_walk {
    __u64 isolate; /* a hash of the thread and its heap; 0 until the heap has been noted */
    __u64 identities;
    __u64 script; /* the last one read, since neighbouring frames mostly share theirs */
    __u64 ending; /* a full collection is under way: addresses say nothing */
    __u64 script_id;
    __u64 salt; /* a hash of all that makes an address new again */

    /* The frame to take notes of. */
    __u64 pc, sp, fp;
    __u64 always; /* note its identity even if it has been seen */
    __u64 closure;
    __u64 is_script; /* out: it looked like a JavaScript frame */

    __u64 search; /* where the search for a lost chain goes on; 0 while there is a chain */

    /* Reads land here: all the walker's functions together have only 512 bytes of stack. */
    union {
        __u64 word;
        __u32 heap[V8_STATE_TO_COUNT_MAX / sizeof(__u32) + 1];
        __u64 script[V8_SCRIPT_ID / WALK_WORD + 1];
        struct {
            __u64 script;
            __u8 between[V8_SHARED_SCRIPT_TO_ID - WALK_WORD];
            __u32 literal_id;
        } shared;
    } read;
};

_Static_assert(sizeof(struct v8_walk) <= sizeof(((struct walk *)0)->scratch), "it must fit");

WALK_INLINE struct v8_walk *v8_walk(struct walk *w)
{
    return (struct v8_walk *)w->scratch;
}

WALK_INLINE const struct v8_description *v8_described(struct walk *w)
{
    return (const struct v8_description *)w->runtime.words;
}

WALK_INLINE __u64 v8_mix(__u64 hash, __u64 value)
{
    hash = walk_mix(hash ^ value);
    return hash ^ (hash >> 32);
}

WALK_INLINE void v8_add_note(struct walk *w, enum v8_note_kind kind, __u32 number, __u64 first, __u64 second)
{
    walk_add_note(w, v8_walk(w)->fp, (__u32)kind << V8_NOTE_SHIFT | (number & V8_NOTE_NUMBER), first, second);
}

/* Returns 0 if it cannot be read. */
WALK_INLINE __u64 v8_word(struct walk *w, __u64 address)
{
    struct v8_walk *v8 = v8_walk(w);
    return walk_read(w, address, &v8->read.word, sizeof v8->read.word) ? v8->read.word : 0;
}

/* Finds the heap through the header of the page that the closure is on. */
WALK_FUNCTION(v8_note_heap)
{
    const struct v8_description *layout = v8_described(w);
    struct v8_walk *v8 = v8_walk(w);
    __u64 page = v8->closure & ~(V8_PAGE_SIZE - 1);
    __u64 metadata = layout->page_metadata ? v8_word(w, page + layout->page_metadata) : page;
    __u64 heap = v8_word(w, metadata + layout->metadata_heap);
    if (!heap || !walk_read(w, heap + layout->heap_state, v8->read.heap, sizeof v8->read.heap))
        return 1;

    __u64 index = layout->heap_state_to_count / sizeof(__u32);
    WALK_OPAQUE(index);
    if (index > V8_STATE_TO_COUNT_MAX / sizeof(__u32))
        return 1;
    __u64 epoch = v8_epoch_of(v8->read.heap[0], v8->read.heap[index]);
    v8->isolate = v8_mix(w->tid, heap) | 1;
    v8->salt = v8_mix(v8_mix(v8->isolate, epoch), layout->generation);
    v8->ending = epoch & V8_EPOCH_ENDING;
    v8_add_note(w, V8_NOTE_HEAP, w->tid, heap, epoch | (w->live ? 0 : V8_EPOCH_LATE));
    return 0;
}

WALK_INLINE bool v8_read_script_id(struct walk *w, __u64 shared, __u64 script)
{
    struct v8_walk *v8 = v8_walk(w);
    __u64 *fields = v8->read.script;
    if (script == v8->script)
        return true;
    if (!walk_read(w, script - V8_TAG, fields, sizeof v8->read.script))
        return false;
    /* Before V8 12, a debugger or coverage puts a DebugInfo between a function and its script. */
    if (fields[V8_DEBUG_INFO_SHARED / WALK_WORD] == shared &&
        !walk_read(w, fields[V8_DEBUG_INFO_SCRIPT / WALK_WORD] - V8_TAG, fields, sizeof v8->read.script))
        return false;
    v8->script = script;
    v8->script_id = fields[V8_SCRIPT_ID / WALK_WORD] >> V8_SMI_SHIFT;
    return true;
}

WALK_FUNCTION(v8_note_identity)
{
    const struct v8_description *layout = v8_described(w);
    struct v8_walk *v8 = v8_walk(w);
    __u64 shared = v8_word(w, v8->closure - V8_TAG + layout->closure_shared);
    if (!v8_is_object(shared) ||
        !walk_read(w, shared - V8_TAG + layout->shared_script, &v8->read.shared, sizeof v8->read.shared))
        return 1;
    __u64 identity = v8->read.shared.literal_id, script = v8->read.shared.script;
    if (!v8_is_object(script) || !v8_read_script_id(w, shared, script))
        return 1;

    identity |= v8->script_id << 32;
    v8->identities++;
    v8_add_note(w, V8_NOTE_IDENTITY, 0, shared, identity);
    /* The top of the stack wanders through builtins; a return address on a new page is new code. */
    walk_sighted(w, v8_mix(v8_mix(v8->isolate, identity), v8->always ? 0 : v8->pc >> V8_CODE_PAGE_SHIFT));
    return 0;
}

/* Slots below sp have not been written yet, and read as 0. */
WALK_INLINE __u64 v8_slot(struct walk *w, __u64 below_fp)
{
    __u64 address = v8_walk(w)->fp - below_fp, word;
    return address >= v8_walk(w)->sp && walk_read_stack(w, address, &word) ? word : 0;
}

/* Does an address stand for one function, in the epoch of this sample? */
WALK_INLINE bool v8_knows_addresses(struct walk *w)
{
    return v8_walk(w)->isolate && !v8_walk(w)->ending;
}

/* `bytecode` is 0 but for an interpreted frame. */
WALK_INLINE __u64 v8_sight_key(struct walk *w, __u64 pc, __u64 bytecode)
{
    return v8_mix(v8_walk(w)->salt + walk_mix(bytecode), pc);
}

WALK_INLINE bool v8_wants_identity(struct walk *w, __u64 bytecode)
{
    struct v8_walk *v8 = v8_walk(w);
    if (!w->live || v8->identities >= V8_MAX_IDENTITIES)
        return false;
    return v8->always || v8->ending || walk_first_sight(w, v8_sight_key(w, v8->pc, bytecode));
}

/* Optimised code may have anything in these two slots; the daemon tells the tiers apart by the pc. */
WALK_INLINE bool v8_looks_interpreted(__u64 offset_slot, __u64 bytecode_slot)
{
    return !(__u32)offset_slot && (offset_slot >> V8_SMI_SHIFT) - 1 < V8_NOTE_NUMBER &&
           v8_is_object(bytecode_slot);
}

WALK_INLINE int v8_note_frame(struct walk *w)
{
    const struct v8_description *layout = v8_described(w);
    struct v8_walk *v8 = v8_walk(w);
    v8->is_script = 0;
    /* In rising order, as the stack is cheapest to read. */
    __u64 smi = v8_slot(w, V8_FP_OFFSET), bytecode = v8_slot(w, V8_FP_BYTECODE);
    v8->closure = v8_slot(w, V8_FP_CLOSURE);
    __u64 context = v8_slot(w, V8_FP_CONTEXT);
    if (!v8_is_object(context)) {
        if (context <= 2 * V8_MAX_FRAME_TYPE && (layout->wasm_frame_types >> (context / 2) & 1))
            v8_add_note(w, V8_NOTE_WASM, 0, 0, 0);
        return 0;
    }
    if (!v8_is_object(v8->closure) || (!v8->isolate && v8_note_heap(w)))
        return 0;
    v8->is_script = 1;

    bool interpreted = v8_looks_interpreted(smi, bytecode);
    if (interpreted || !w->live)
        v8_add_note(w, V8_NOTE_SLOTS, interpreted ? smi >> V8_SMI_SHIFT : 0, bytecode, v8->closure);
    if (v8_wants_identity(w, interpreted ? bytecode : 0) && !v8_note_identity(w) && layout->eager &&
        !v8->always)
        w->urgent = 1;
    return 0;
}

/* A function that is being entered has no frame yet, but its closure is in a register. */
WALK_FUNCTION(v8_note_callee)
{
    struct v8_walk *v8 = v8_walk(w);
    v8->closure = w->top.r[V8_CLOSURE_REGISTER];
    v8->fp = V8_AT_CALLEE;
    return !v8_is_object(v8->closure) || (!v8->isolate && v8_note_heap(w)) || v8_note_identity(w);
}

/* The deoptimiser makes up return addresses that are the starts of builtins, after their padding. Such a
 * builtin goes on with the function whose frame is at fp, whatever its instructions seem to say. */
WALK_INLINE bool v8_is_continuation(struct walk *w)
{
    return !w->at.exact && w->at.pc % V8_CODE_ALIGNMENT == 0 &&
           (__u8)v8_word(w, w->at.pc - 1) == V8_CODE_PADDING;
}

WALK_INLINE enum walk_step v8_step(struct walk *w)
{
    struct v8_walk *v8 = v8_walk(w);
    bool owns_fp = walk_current(w)->flags & WALK_FRAME_OWNS_FP;
    bool is_tenant = !owns_fp && v8_is_continuation(w);
    v8->pc = w->at.pc;
    v8->sp = w->at.sp;
    v8->fp = w->at.fp;
    /* If the top code has no frame after all, this one is its caller's, whose pc we will not come across. */
    v8->always = w->at.exact || is_tenant;
    if (owns_fp || is_tenant)
        v8_note_frame(w);
    if (is_tenant && v8->is_script) {
        v8_add_note(w, V8_NOTE_TENANT, 0, 0, 0);
        walk_current(w)->flags |= WALK_FRAME_OWNS_FP;
        w->rule = rule_frame_pointer(WALK_RULE_CFA);
        w->rule_pc = 0;
        return WALK_STEP_DEFAULT;
    }
    if (w->depth > 1 || !w->live)
        return WALK_STEP_DEFAULT;

    if (!owns_fp || v8->fp - v8->sp < V8_FP_OFFSET)
        v8_note_callee(w);
    if (owns_fp && v8->isolate) {
        __u64 place = v8_described(w)->eager ? v8_mix(v8->salt, v8->pc >> V8_EAGER_SHIFT)
                                             : v8->pc >> V8_CODE_PAGE_SHIFT;
        walk_sighted(w, v8_mix(v8->isolate, place));
    }
    return WALK_STEP_DEFAULT;
}

/* Is there a frame at `fp` through which V8 called C++? */
WALK_INLINE bool v8_is_exit_frame(struct walk *w, __u64 fp)
{
    __u64 sp, marker;
    return walk_read_stack(w, fp - V8_FP_EXIT_SP, &sp) && fp - sp - 1 < V8_MAX_EXIT_FRAME_SIZE &&
           walk_read_stack(w, fp - V8_FP_CONTEXT, &marker) && !(marker & 1) &&
           marker - 1 < 2 * V8_MAX_FRAME_TYPE;
}

/* One turn along the chain of frame pointers. Where native code has reused the register, it searches the
 * stack for the frame that called out of V8. A false find is harmless: no frame will ask for its notes. */
WALK_FUNCTION(v8_follow_chain)
{
    struct v8_walk *v8 = v8_walk(w);
    __u64 caller;
    if (v8->search) {
        v8->fp = v8->search;
        v8->search += WALK_WORD;
        if (v8->fp == w->stack_end || !walk_read_stack(w, v8->fp - V8_FP_EXIT_SP, &caller))
            return 1;
        if (v8_is_exit_frame(w, v8->fp)) {
            v8->search = 0;
            v8->sp = v8->fp;
        }
        return 0;
    }
    if (v8->fp - v8->sp >= V8_MAX_FRAME_SIZE || !walk_read_stack(w, v8->fp, &caller) || caller <= v8->fp) {
        v8->search = v8->sp + V8_FP_EXIT_SP;
        return 0;
    }
    v8_note_frame(w);
    /* A link that is sure needs no search, should the chain break further up. */
    __u64 pc;
    if (v8->is_script || (walk_read_stack(w, v8->fp + WALK_WORD, &pc) && walk_is_code(w, pc)))
        v8->sp = v8->fp;
    v8->fp = caller;
    return w->notes_cut;
}

WALK_INLINE void v8_finish(struct walk *w)
{
    struct v8_walk *v8 = v8_walk(w);
    if (w->end != WALK_DEFERRED)
        return;
    v8->sp = w->at.sp;
    v8->fp = w->at.fp;
    /* The daemon may never get as far as these frames, so none is marked as seen. */
    v8->always = 1;
    v8->search = 0;
    WALK_REPEAT(v8_follow_chain, w, V8_CHAIN_TURNS);
}
