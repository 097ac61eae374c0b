/* CPython's part of the walker: a note for each Python frame of the running thread.
 *
 *   interpreter ─► thread state ─► frame ─► frame ─► entry ─► frame ─► entry        from 3.13
 *                       │          └── one call of the eval loop ──┘
 *                       └─► cframe ───────────────────────► cframe ─► root          to 3.12
 *
 * Entry frames and cframes are local variables of the eval loop, so their addresses say which machine frame
 * runs which Python frames. A thread's state is the one that bears its thread pointer, which is what
 * pthread_self returns in glibc and musl; that holds with or without the GIL, and after a fork. */
#pragma once

#include "bpf/walk/cpython_layout.h"

/* Interpreters, thread states and frames looked at for one sample. */
#define CPYTHON_MAX_TURNS 8192
/* A frame's owner: the thread's stack of frames, or from this value up, the eval loop itself. */
#define CPYTHON_OWNER_THREAD 0
#define CPYTHON_OWNER_ENTRY 3
/* From 3.14 the low bits of a frame's reference to its code say how it is counted. */
#define CPYTHON_REFERENCE_TAGS 3
/* The eval loop links its cframe and fills it in within this many bytes of its start. */
#define CPYTHON_PROLOGUE_BYTES 1024
#define CPYTHON_PAGE 4096
#define CPYTHON_RUN_WORDS 64
#define CPYTHON_RUN_BYTES (CPYTHON_RUN_WORDS * WALK_WORD)

enum cpython_phase {
    CPYTHON_AT_INTERPRETER,
    CPYTHON_AT_THREAD,
    CPYTHON_AT_FRAME,
};

struct __attribute__((may_alias)) cpython_walk {
    __u64 phase;
    __u64 interpreter; /* the next to search; the main one is last */
    __u64 thread, frame;
    __u64 cframe, outer_cframe;
    __u64 outer_frame, outer_previous; /* the fields of outer_cframe */
    __u64 first_note;                  /* of this call of the eval loop */
    __u64 run_start, run_size;         /* what `run` holds */
    __u64 code, identity;              /* the last that was identified */
    __u64 file, file_hash;
};
_Static_assert(sizeof(struct cpython_walk) <= sizeof(__u64) * WALK_SCRATCH_WORDS, "too large");

/* They borrow the stack window, which the finished walk no longer needs. */
struct cpython_buffers {
    cpython_word run[CPYTHON_RUN_WORDS + CPYTHON_BUFFER_WORDS]; /* neighbouring frames */
    cpython_word object[CPYTHON_BUFFER_WORDS];
};
_Static_assert(sizeof(struct cpython_buffers) <= WALK_WINDOW_SIZE, "too large");

WALK_INLINE const struct cpython_description *cpython_description_of(const struct walk *w)
{
    return (const struct cpython_description *)w->runtime.words;
}

WALK_INLINE const struct cpython_layout *cpython_layout_of(const struct walk *w)
{
    return &cpython_description_of(w)->layout;
}

WALK_INLINE struct cpython_walk *cpython_walk_of(struct walk *w)
{
    return (struct cpython_walk *)w->scratch;
}

WALK_INLINE struct cpython_buffers *cpython_buffers_of(struct walk *w)
{
    return (struct cpython_buffers *)w->window;
}

WALK_INLINE bool cpython_read_target(void *w, __u64 address, void *out, __u32 size)
{
    return walk_read(w, address, out, size);
}

/* Sets `identity` for `code`, or to 0. */
WALK_FUNCTION(cpython_identify)
{
    const struct cpython_layout *layout = cpython_layout_of(w);
    struct cpython_walk *walk = cpython_walk_of(w);
    cpython_word *object = cpython_buffers_of(w)->object;

    walk->identity = 0;
    if (!walk_read(w, walk->code + layout->code_start, object, CPYTHON_CODE_BYTES))
        return 0;
    walk->identity = cpython_identity(layout, walk->code, object);
    /* Subinterpreters come and go, and each counts versions from 1. */
    if (cpython_code_version(layout, object) && !walk->interpreter)
        return 0;

    __u64 name = cpython_field(object, layout->code_name), file = cpython_field(object, layout->code_file);
    if (file != walk->file) {
        walk->file = file;
        walk->file_hash = cpython_hash_string(layout, file, object, cpython_read_target, w);
    }
    __u64 name_hash = cpython_hash_string(layout, name, object, cpython_read_target, w);
    if (name_hash && walk->file_hash)
        walk->identity = cpython_identity_with_text(walk->identity, name_hash, walk->file_hash);
    return 0;
}

/* A thread's frames lie end to end, callers below, so one read fetches several. Those of generators and
 * entry frames lie elsewhere, and are read singly. */
WALK_INLINE const cpython_word *cpython_read_frame(struct walk *w)
{
    struct cpython_walk *walk = cpython_walk_of(w);
    struct cpython_buffers *buffers = cpython_buffers_of(w);
    __u64 frame = walk->frame, end = frame + CPYTHON_FRAME_BYTES;

    if (frame < walk->run_start || end > walk->run_start + walk->run_size) {
        /* Stay within the frame's own pages: its neighbours may not be mapped. */
        __u64 start = end - CPYTHON_RUN_BYTES, page = frame - frame % CPYTHON_PAGE;
        if (walk->run_start - frame > CPYTHON_PAGE)
            return walk_read(w, frame, buffers->object, CPYTHON_FRAME_BYTES) ? buffers->object : 0;
        walk->run_start = start > page ? start : page;
        walk->run_size = CPYTHON_RUN_BYTES;
        if (!walk_read(w, walk->run_start, buffers->run, CPYTHON_RUN_BYTES)) {
            walk->run_size = 0;
            return 0;
        }
    }
    return &buffers->run[(frame - walk->run_start) / WALK_WORD % CPYTHON_RUN_WORDS];
}

/* Without the GIL, each thread specialises a copy of its own: an array of them follows a count. */
WALK_INLINE __u64 cpython_bytecode(struct walk *w, __u64 code, __u32 copy)
{
    const struct cpython_layout *layout = cpython_layout_of(w);
    __u64 address = code + layout->code_bytecode;
    if (copy && walk_read(w, code + layout->code_copies, &address, sizeof address))
        walk_read(w, address + WALK_WORD * (1 + (__u64)copy), &address, sizeof address);
    return address;
}

/* Ends the notes of the call of the eval loop that has `local` among its variables. */
WALK_INLINE void cpython_close_call(struct walk *w, __u64 local)
{
    struct cpython_walk *walk = cpython_walk_of(w);
    if (w->note_count == walk->first_note)
        walk_add_note(w, local | CPYTHON_NOTE_LAST, 0, 0, 0);
    else
        w->notes[(w->note_count - 1) % WALK_MAX_NOTES].at = (__u32)local | CPYTHON_NOTE_LAST;
    walk->first_note = w->note_count;
}

/* Reads a cframe as the outer one. Past the root, the outer one is empty. */
WALK_INLINE bool cpython_read_cframe(struct walk *w, __u64 cframe)
{
    const struct cpython_layout *layout = cpython_layout_of(w);
    struct cpython_walk *walk = cpython_walk_of(w);
    cpython_word *object = cpython_buffers_of(w)->object;
    bool read = cframe && walk_read(w, cframe, object, CPYTHON_CFRAME_BYTES);

    walk->outer_cframe = cframe;
    walk->outer_frame = read ? cpython_field(object, layout->cframe_frame) : 0;
    walk->outer_previous = read ? cpython_field(object, layout->cframe_previous) : 0;
    return read || !cframe;
}

WALK_INLINE bool cpython_next_cframe(struct walk *w)
{
    struct cpython_walk *walk = cpython_walk_of(w);
    walk->cframe = walk->outer_cframe;
    walk->frame = walk->outer_frame;
    return cpython_read_cframe(w, walk->outer_previous);
}

/* The chain of frames broke off. Returns whether the walk is over. */
WALK_INLINE int cpython_break_off(struct walk *w)
{
    struct cpython_walk *walk = cpython_walk_of(w);
    if (!cpython_layout_of(w)->has_cframes)
        return 1;
    /* A cframe is linked before it is filled in: what it led to was left over on the stack. */
    if (walk->first_note == 0 && w->top.pc - cpython_description_of(w)->eval_loop < CPYTHON_PROLOGUE_BYTES) {
        w->note_count = 0;
        w->notes_cut = 0;
        cpython_close_call(w, walk->cframe);
        return !cpython_next_cframe(w);
    }
    cpython_close_call(w, walk->cframe);
    return 1;
}

WALK_INLINE int cpython_visit_frame(struct walk *w)
{
    const struct cpython_layout *layout = cpython_layout_of(w);
    struct cpython_walk *walk = cpython_walk_of(w);
    const cpython_word *fields = walk->frame ? cpython_read_frame(w) : 0;
    if (!fields)
        return cpython_break_off(w);

    __u64 frame = walk->frame;
    __u64 code = cpython_field(fields, layout->frame_code) & ~(__u64)CPYTHON_REFERENCE_TAGS;
    __u64 instruction = cpython_field(fields, layout->frame_instruction);
    __u32 copy = layout->frame_copy ? (__u32)cpython_field(fields, layout->frame_copy) : 0;
    __u8 owner = (__u8)cpython_field(fields, layout->frame_owner);
    walk->frame = cpython_field(fields, layout->frame_previous);

    if (owner >= CPYTHON_OWNER_ENTRY) {
        /* 3.15 ends every chain with a frame that no call of the eval loop owns. */
        if (!layout->has_cframes && (walk->frame || w->note_count != walk->first_note))
            cpython_close_call(w, frame);
        return 0;
    }
    if (owner == CPYTHON_OWNER_THREAD && frame - walk->run_start >= walk->run_size) {
        walk->run_start = frame;
        walk->run_size = 0;
    }
    if (code != walk->code) {
        walk->code = code;
        cpython_identify(w);
        walk_sighted(w, walk->identity);
    }
    __u32 offset = (__u32)(instruction - cpython_bytecode(w, code, copy));
    if (!code || !walk_add_note(w, 0, offset, code, walk->identity))
        return cpython_break_off(w);
    return 0;
}

/* Turns to the frames of the thread state in `object`, if it is this thread's and has any. */
WALK_INLINE bool cpython_enter_thread(struct walk *w)
{
    const struct cpython_layout *layout = cpython_layout_of(w);
    struct cpython_walk *walk = cpython_walk_of(w);
    const cpython_word *object = cpython_buffers_of(w)->object;

    if (cpython_field(object, layout->thread_id) != w->thread_pointer)
        return false;
    walk->frame = cpython_field(object, layout->thread_frame);
    if (layout->has_cframes && !(cpython_read_cframe(w, walk->frame) && cpython_next_cframe(w)))
        return false;
    if (!walk->frame && !walk->outer_frame)
        return false;
    walk->phase = CPYTHON_AT_FRAME;
    return true;
}

WALK_INLINE int cpython_visit_thread(struct walk *w)
{
    struct cpython_walk *walk = cpython_walk_of(w);
    cpython_word *object = cpython_buffers_of(w)->object;

    if (!walk->thread) {
        walk->phase = CPYTHON_AT_INTERPRETER;
        return 0;
    }
    if (!walk_read(w, walk->thread, object, CPYTHON_THREAD_BYTES))
        return 1;
    walk->thread = cpython_field(object, cpython_layout_of(w)->thread_next);
    cpython_enter_thread(w);
    return 0;
}

WALK_INLINE int cpython_visit_interpreter(struct walk *w)
{
    const struct cpython_layout *layout = cpython_layout_of(w);
    struct cpython_walk *walk = cpython_walk_of(w);
    __u64 interpreter = walk->interpreter;

    if (!interpreter)
        return 1;
    walk->phase = CPYTHON_AT_THREAD;
    return !walk_read(w, interpreter + layout->interpreter_threads, &walk->thread, sizeof walk->thread) ||
           !walk_read(w, interpreter + layout->interpreter_next, &walk->interpreter,
                      sizeof walk->interpreter);
}

WALK_FUNCTION(cpython_advance)
{
    struct cpython_walk *walk = cpython_walk_of(w);

    if (walk->phase == CPYTHON_AT_INTERPRETER)
        return cpython_visit_interpreter(w);
    if (walk->phase == CPYTHON_AT_THREAD)
        return cpython_visit_thread(w);
    if (walk->frame != walk->outer_frame)
        return cpython_visit_frame(w);

    if (cpython_layout_of(w)->has_cframes) {
        cpython_close_call(w, walk->cframe);
        if (!cpython_next_cframe(w))
            return 1;
    }
    /* A thread that has called into a subinterpreter has frames in both. */
    if (!walk->frame)
        walk->phase = CPYTHON_AT_INTERPRETER;
    return 0;
}

/* Returns whether the slot settles which frames the thread has. */
WALK_INLINE bool cpython_take_short_cut(struct walk *w)
{
    const struct cpython_description *description = cpython_description_of(w);
    cpython_word *object = cpython_buffers_of(w)->object;
    __u64 thread = 0;

    if (!description->only_interpreter ||
        !walk_read(w, w->thread_pointer + description->slot, &thread, sizeof thread))
        return false;
    if (!thread)
        return true;
    return walk_read(w, thread, object, CPYTHON_THREAD_BYTES) &&
           cpython_field(object, description->layout.thread_interpreter) == description->only_interpreter &&
           cpython_enter_thread(w);
}

/* Sets notes_cut unless it got to the end of the thread's frames. */
WALK_FUNCTION(cpython_finish)
{
    struct cpython_walk *walk = cpython_walk_of(w);

    w->window_size = 0;
    *walk = (struct cpython_walk){.phase = CPYTHON_AT_INTERPRETER, .first_note = w->note_count};
    if (cpython_take_short_cut(w) ||
        walk_read(w, cpython_description_of(w)->interpreters, &walk->interpreter, sizeof walk->interpreter))
        WALK_REPEAT(cpython_advance, w, CPYTHON_MAX_TURNS);
    if (walk->phase != CPYTHON_AT_INTERPRETER || walk->interpreter)
        w->notes_cut = 1;
    return 0;
}
