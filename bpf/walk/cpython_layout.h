/* What CPython's part of the walker and its reader in the daemon agree on: where the interpreter keeps
 * things, what a note holds, and how one code object is told from the next at the same address. */
#pragma once

#include "bpf/walk/env.h"

/* Offsets of fields. Those of `code_` and `string_` count from where the walker starts to read. */
struct cpython_layout {
    __u16 interpreter_next, interpreter_threads;
    __u16 thread_next, thread_interpreter, thread_id;
    __u16 thread_frame; /* to 3.12 it leads to a cframe, later to a frame */
    __u16 has_cframes, cframe_frame, cframe_previous;
    __u16 frame_code, frame_previous, frame_instruction, frame_owner;
    __u16 frame_copy; /* which thread's copy of the bytecode it runs; 0 if there are no copies */
    __u16 code_start; /* from the object's start, as are the next two */
    __u16 code_bytecode, code_copies;
    __u16 code_first_line, code_file, code_name, code_lines;
    __u16 code_version; /* 0 in 3.11, which has none */
    __u16 string_start; /* from the object's start; the length is there */
    __u16 string_state, string_kind_bit, string_ascii_text, string_wide_text;
};

struct __attribute__((may_alias)) cpython_description {
    __u64 interpreters; /* the address of the pointer to the newest interpreter */
    __u64 eval_loop;    /* its first instruction */
    /* A short cut past the list of threads: while `only_interpreter` is not 0, each thread keeps its state
     * at `slot` bytes from its thread pointer. */
    __u64 only_interpreter;
    __s64 slot;
    struct cpython_layout layout;
};
_Static_assert(sizeof(struct cpython_description) <= sizeof(__u64) * WALK_RUNTIME_WORDS, "too large");

/* There is one note for each Python frame, leaf first:
 *
 *   word[0]  the code object, or 0 to stand for a call of the eval loop that is running no frame
 *   word[1]  its identity
 *   small    how many bytes into the bytecode the frame is
 *   at       0, but in the oldest frame that a call of the eval loop runs: there it is an address in that
 *            call's machine frame, plus CPYTHON_NOTE_LAST */
#define CPYTHON_NOTE_LAST 1
/* In an identity: it covers the text of the name and of the file. */
#define CPYTHON_IDENTITY_TEXT 1

/* How much of each object is read. Every buffer holds CPYTHON_BUFFER_WORDS. */
#define CPYTHON_BUFFER_WORDS 32
#define CPYTHON_THREAD_BYTES 256
#define CPYTHON_CFRAME_BYTES 24
#define CPYTHON_FRAME_BYTES 80
#define CPYTHON_CODE_BYTES 80
#define CPYTHON_STRING_BYTES 128
#define CPYTHON_STRING_TAIL_BYTES 64

/* Bits of a string's state, from string_kind_bit up. */
#define CPYTHON_STRING_WIDTH 0x07
#define CPYTHON_STRING_COMPACT 0x08
#define CPYTHON_STRING_ASCII 0x10

typedef __u64 __attribute__((may_alias)) cpython_word;
/* Inlined away in BPF, which has no indirect calls. */
typedef bool (*cpython_read)(void *context, __u64 address, void *out, __u32 size);

/* The field at `offset`, in the low bits of the result. */
WALK_INLINE __u64 cpython_field(const cpython_word *buffer, __u64 offset)
{
    WALK_OPAQUE(offset);
    return buffer[(offset / WALK_WORD) % CPYTHON_BUFFER_WORDS] >> (offset % WALK_WORD * 8);
}

WALK_INLINE __u64 cpython_mix(__u64 hash, __u64 value)
{
    hash = walk_mix(hash ^ value);
    return hash ^ (hash >> 29);
}

/* From 3.12 an interpreter numbers its code objects; 0 where it does not. */
WALK_INLINE __u32 cpython_code_version(const struct cpython_layout *layout, const cpython_word *fields)
{
    return layout->code_version ? (__u32)cpython_field(fields, layout->code_version) : 0;
}

/* Without a version this is not enough: the allocator hands a new object and its strings the very addresses
 * of the last one's. */
WALK_INLINE __u64 cpython_identity(const struct cpython_layout *layout, __u64 code,
                                   const cpython_word *fields)
{
    __u64 hash = cpython_mix(code, (__u64)cpython_code_version(layout, fields) << 32);
    hash = cpython_mix(hash, (__u32)cpython_field(fields, layout->code_first_line));
    hash = cpython_mix(hash, cpython_field(fields, layout->code_name));
    hash = cpython_mix(hash, cpython_field(fields, layout->code_file));
    hash = cpython_mix(hash, cpython_field(fields, layout->code_lines));
    return hash & ~(__u64)CPYTHON_IDENTITY_TEXT;
}

WALK_INLINE __u64 cpython_identity_with_text(__u64 identity, __u64 name_hash, __u64 file_hash)
{
    return cpython_mix(cpython_mix(identity, name_hash), file_hash) | CPYTHON_IDENTITY_TEXT;
}

/* A hash of a string's length, its start and its end; 0 if it cannot be read. Overwrites `buffer`. */
WALK_INLINE __u64 cpython_hash_string(const struct cpython_layout *layout, __u64 string, cpython_word *buffer,
                                      cpython_read read, void *context)
{
    __u64 start = string + layout->string_start;
    if (!read(context, start, buffer, CPYTHON_STRING_BYTES))
        return 0;
    __u64 state = cpython_field(buffer, layout->string_state) >> (layout->string_kind_bit % 32);
    __u64 text = state & CPYTHON_STRING_ASCII ? layout->string_ascii_text : layout->string_wide_text;
    __u64 size = state & CPYTHON_STRING_COMPACT ? buffer[0] * (state & CPYTHON_STRING_WIDTH) : 0;
    __u64 hash = cpython_mix(0, buffer[0]);

    for (__u64 done = 0; done < CPYTHON_STRING_BYTES; done += WALK_WORD) {
        if (done >= size || text + done >= CPYTHON_STRING_BYTES)
            break;
        __u64 word = cpython_field(buffer, text + done);
        hash = cpython_mix(hash, size - done < WALK_WORD ? word << (64 - (size - done) * 8) : word);
    }
    if (text + size > CPYTHON_STRING_BYTES) {
        if (!read(context, start + text + size - CPYTHON_STRING_TAIL_BYTES, buffer,
                  CPYTHON_STRING_TAIL_BYTES))
            return 0;
        for (__u32 i = 0; i < CPYTHON_STRING_TAIL_BYTES / WALK_WORD; i++)
            hash = cpython_mix(hash, buffer[i]);
    }
    return hash | 1;
}
