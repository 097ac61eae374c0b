/* What V8's part of the walker and its reader in the daemon tell each other. */
#pragma once

#include "bpf/walk/types.h"

/* A JavaScript frame. Other frames of V8's have their type, shifted left by one, in place of the context.
 *
 *   fp +  8   return address
 *   fp        the caller's fp
 *   fp -  8   Context
 *   fp - 16   JSFunction
 *   fp - 24   argument count
 *   fp - 32   BytecodeArray     (Ignition and Sparkplug)
 *   fp - 40   offset into it    (Ignition; counts from the tagged pointer)
 */
#define V8_FP_CONTEXT 8
#define V8_FP_CLOSURE 16
#define V8_FP_BYTECODE 32
#define V8_FP_OFFSET 40
/* In a frame that calls out to C++: where its stack ends. */
#define V8_FP_EXIT_SP 16

/* Where a function is given its closure, and a bytecode handler its offset. */
#define V8_CLOSURE_REGISTER WALK_RDI
#define V8_OFFSET_REGISTER WALK_R9

#define V8_CODE_ALIGNMENT 32
#define V8_CODE_PADDING 0xcc

#define V8_TAG 1
#define V8_TAG_MASK 7
#define V8_SMI_SHIFT 32
#define V8_PAGE_SIZE 0x40000ULL
#define V8_STATE_MARK_COMPACT 2

#define V8_SCRIPT_ID 64
#define V8_DEBUG_INFO_SHARED 8
#define V8_DEBUG_INFO_SCRIPT 24
/* From a SharedFunctionInfo's script to its literal id. */
#define V8_SHARED_SCRIPT_TO_ID 20

/* Laid over walk_runtime.words. Offsets count from an object's untagged start. */
struct __attribute__((may_alias)) v8_description {
    __u64 wasm_frame_types; /* a bit for each */
    __u32 closure_shared;
    __u32 shared_script;
    __u32 page_metadata; /* 0 if the page's header is its metadata */
    __u32 metadata_heap;
    __u32 heap_state;
    __u32 heap_state_to_count;
    __u32 generation; /* changed to have every identity sent again */
    __u32 eager;      /* wake the daemon for every new address, not just for new functions */
};

/* The kind is in the top bits of walk_note.small, and a number in the rest. */
enum v8_note_kind {
    V8_NOTE_HEAP,     /* one a sample: thread id; the Heap; its epoch and V8_EPOCH_ flags */
    V8_NOTE_IDENTITY, /* the SharedFunctionInfo; script id << 32 | function literal id */
    V8_NOTE_SLOTS,    /* the frame's offset, BytecodeArray and JSFunction, whatever those slots hold */
    V8_NOTE_WASM,
    V8_NOTE_TENANT, /* the builtin that is said to own this frame is only using it */
};
/* In place of a frame's address: the identity is of the closure in the register, if that holds one. */
#define V8_AT_CALLEE 1
#define V8_NOTE_SHIFT 28
#define V8_NOTE_NUMBER ((1U << V8_NOTE_SHIFT) - 1)

/* An epoch is the number of full collections so far. Only those move or free code, bytecode and
 * SharedFunctionInfos, so within one epoch an address of theirs means one thing. */
#define V8_EPOCH_ENDING (1ULL << 32) /* the collection that ends it is under way */
#define V8_EPOCH_LATE (1ULL << 33)   /* read by the daemon, some time after the sample */
#define V8_STATE_TO_COUNT_MAX 40

static inline __attribute__((always_inline)) bool v8_is_object(__u64 word)
{
    return (word & V8_TAG_MASK) == V8_TAG;
}

static inline __attribute__((always_inline)) __u64 v8_epoch_of(__u32 state, __u32 count)
{
    return state == V8_STATE_MARK_COMPACT ? V8_EPOCH_ENDING | (count ? count - 1 : 0) : count;
}
