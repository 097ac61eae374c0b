/* What HotSpot's reader in the daemon and its part of the walker tell each other. */
#pragma once

#include "bpf/walk/types.h"

/* Profiled code, other compiled code, and stubs. */
#define HOTSPOT_MAX_HEAPS 3
/* Java and native methods, each plain and synchronized. */
#define HOTSPOT_MAX_ENTRIES 4

struct hotspot_heap {
    __u64 start;
    __u64 segment_map; /* a byte for each segment: how many to go back towards the start of its block */
};

/* Interpreter code that builds a frame. In between, it keeps the return address in a register. */
struct hotspot_entry {
    __u32 start;     /* from the start of the interpreter */
    __u16 pop, push; /* from `start`: where it takes the return address off the stack, and puts it back */
};

/* Offsets in a code blob. */
struct hotspot_blob_fields {
    __u16 name, header_size, frame_size;
    __u16 compile_id, original_pc, deopt_handlers[2]; /* these are in nmethods alone */
    __u16 nmethod_size;                               /* the header size that marks an nmethod */
    __u8 block_size, block_used;                      /* of the heap's own header, just before the blob */
    __u8 relative;                                    /* the handlers are offsets, not addresses */
};

/* All zero in a JVM that has no virtual threads, or no symbols. */
struct hotspot_continuations {
    __u64 thaw, thaw_end; /* the stubs that move frames from the heap to the stack */
    __u64 barrier;        /* one of them: the return address that stands for frames still in the heap */
    __u64 entry_pc;       /* of a variable that holds a pc in the method that enters a continuation */
    __u64 oop_base;
    __u8 compressed, oop_shift;
    __u8 tail;                                            /* offset in a Continuation */
    __u8 owner, parent, sp, bottom, size, argsize, stack; /* in a StackChunk; it has `bottom` or `argsize` */
};

struct __attribute__((may_alias)) hotspot_description {
    __u64 salt; /* tells this JVM's entries in the cache of code from those of others */
    __u64 code_start, code_end;
    __u64 interpreter_start, interpreter_end;
    __u64 call_stub_return;
    __u64 epoch;      /* the address of a count that goes up as classes are unloaded */
    __u64 code_epoch; /* of one that goes up between an nmethod's last run and its reuse; 0 if unknown */
    struct hotspot_heap heaps[HOTSPOT_MAX_HEAPS];
    struct hotspot_entry entries[HOTSPOT_MAX_ENTRIES];
    struct hotspot_continuations continuations;
    struct hotspot_blob_fields blob;
    __u8 segment_shift;
    __u8 barriers_move_sp; /* compiled code saves registers below its frame when it calls the collector */
};

_Static_assert(sizeof(struct hotspot_description) <= WALK_RUNTIME_WORDS * sizeof(__u64), "too large");

/* Each frame in the code cache has one note; a return barrier's is followed by those of the frames in the
 * heap. `small` is the epoch, and word[0] an address under these tags.
 *
 *     kind         word[0]      word[1]
 *     INTERPRETED  Method       saved bytecode pointer, or 0; above it, the live one's distance from it
 *     COMPILED     nmethod      offset of the pc in the nmethod; above it, the compile id
 *     STUB         blob, or 0   address of the blob's name */
enum hotspot_note_tag {
    HOTSPOT_STUB,
    HOTSPOT_INTERPRETED,
    HOTSPOT_COMPILED,
    HOTSPOT_EPOCH, /* of no frame: the first note of a walk that was deferred before it took any */
    HOTSPOT_KIND_MASK = 3,

    HOTSPOT_FROZEN = 1 << 2, /* a frame in the heap */
    HOTSPOT_EDGE = 1 << 3,   /* in a prologue or epilogue, so in no inlined method */
};

#define HOTSPOT_TAG_SHIFT 48
#define HOTSPOT_ADDRESS_MASK ((1ull << HOTSPOT_TAG_SHIFT) - 1)
