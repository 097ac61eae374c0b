/* The stack walker's data. The walker is compiled twice, for BPF and for the host; both see these types. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#include "bpf/walk/x86_64.h"

#define WALK_MAX_FRAMES 1024
#define WALK_MAX_NOTES 1024
#define WALK_MAX_REGIONS 64
#define WALK_RUNTIME_WORDS 32
#define WALK_SCRATCH_WORDS 32

enum walk_frame_flag {
    WALK_FRAME_EXACT = 1 << 0,     /* pc is where the thread was interrupted, not a return address */
    WALK_FRAME_GENERATED = 1 << 1, /* the code has no CFI: JIT code, or a runtime's embedded builtins */
    WALK_FRAME_OWNS_FP = 1 << 2,   /* fp points at this frame; without it, fp is some caller's or anything */
};

/* A machine frame. Stack addresses keep their low half, which tells the frames of one stack apart. */
struct walk_frame {
    __u64 pc : 56;
    __u64 flags : 8;
    __u32 sp;
    __u32 fp;
};

/* Something that a runtime's part of the walker read at sample time, for its reader in the daemon. */
struct walk_note {
    __u32 at; /* low half of the stack address that it belongs to */
    __u32 small;
    __u64 word[2];
};

enum walk_rule_kind {
    WALK_RULE_MISSING,  /* the daemon has not been asked yet */
    WALK_RULE_CFA,      /* cfa = base + offset */
    WALK_RULE_DEREF,    /* cfa = *(base + offset) + 8 * addend: a realigned stack */
    WALK_RULE_PROLOGUE, /* as WALK_RULE_CFA, in a helper that has yet to build the frame of its caller */
    WALK_RULE_SIGNAL,   /* the caller's registers are in a ucontext at sp */
    WALK_RULE_ROOT,     /* the outermost frame */
    WALK_RULE_GUESS,    /* no CFI here: presume a frame pointer, and let the daemon check */
    WALK_RULE_NONE,     /* the caller cannot be found */
};

#define WALK_SLOT_SAME 0   /* the register still holds the caller's value */
#define WALK_SLOT_AT_FP 1  /* saved where fp points */
#define WALK_SLOT_LOST 2   /* not to be had */
#define WALK_ON_STACK 0x1f /* the return address is just below the cfa */

/* How to get from a frame to its caller's. The cfa is the caller's sp. */
union walk_rule {
    struct {
        __s32 offset;
        __s8 fp_slot; /* if negative, in words from the cfa; else a WALK_SLOT_ */
        __s8 bx_slot;
        __u16 kind : 3;
        __u16 base : 4;        /* a register */
        __u16 return_from : 5; /* a register, or WALK_ON_STACK */
        __u16 generated : 1;   /* worked out from instructions, not from CFI */
        __u16 addend : 3;
    };
    __u64 bits;
};

/* Executable memory. Rules are keyed by `file` and by pc - bias; file 0 is generated code. */
struct walk_region {
    __u64 start, end, bias;
    __u32 file;
    __u32 padding;
};

enum walk_runtime_kind {
    WALK_RUNTIME_NONE,
    WALK_RUNTIME_V8,
    WALK_RUNTIME_HOTSPOT,
    WALK_RUNTIME_CPYTHON,
    WALK_RUNTIME_ANY,
};

/* A runtime as its reader describes it to the walker. Each runtime lays a struct of its own over `words`. */
struct walk_runtime {
    __u64 kind;
    __u64 words[WALK_RUNTIME_WORDS];
};

enum walk_end {
    WALK_RUNNING,
    WALK_WHOLE,    /* reached the outermost frame */
    WALK_DEFERRED, /* stopped at a frame that only the daemon can unwind */
    WALK_TOO_DEEP,
    WALK_UNREADABLE, /* the stack could not be read */
    WALK_NO_RULE,    /* code that cannot be unwound, or an address that is no code */
};

/* The registers that the walker follows from frame to frame. */
struct walk_position {
    __u64 pc, sp, fp, bx;
    __u64 exact; /* see WALK_FRAME_EXACT */
};

#define WALK_WINDOW_SIZE 2048
#define WALK_MEMO_BITS 10

/* The rule of a return address that this CPU has met lately. */
struct walk_memo {
    __u64 key;
    union {
        union walk_rule rule;
        struct { /* an ordinary function's, in a form that needs no branches */
            __s32 offset;
            __s8 fp_slot, bx_slot;
            __s8 on_fp; /* all ones if the base is fp; else it is sp */
            __u8 flags; /* of its frames */
        } plain;
    };
};

struct walk {
    struct walk_position at;
    struct walk_registers top; /* true of the first frame alone */
    __u64 thread_pointer;      /* the base of thread-local storage */
    __u64 stack_end;           /* for the runtimes' finish, after a deferred walk; 0 if unknown */
    __u32 tid;                 /* in the thread's own PID namespace */
    __u32 image;               /* tells this program run from others, for walk_sighted */
    __u32 live;    /* 1 at sample time; 0 when the daemon finishes the walk, and the heap has moved on */
    __u32 urgent;  /* set to have the daemon look at this sample at once */
    __u32 sighted; /* or soon */
    __u32 end;     /* enum walk_end */
    __u32 depth;   /* frames so far; frames[depth - 1] is the one being unwound */
    __u32 note_count;
    __u32 notes_cut; /* there were more than WALK_MAX_NOTES */
    struct walk_runtime runtime;
    __u64 scratch[WALK_SCRATCH_WORDS]; /* the runtime's; the first four words start each walk as 0 */

    union walk_rule rule; /* of the frame being unwound */
    __u64 rule_pc;        /* the return address that `rule` was found for */
    __u32 guessed;        /* the top frame was unwound by WALK_RULE_GUESS */
    __u32 irregular;      /* this process's generated code keeps no frame pointers: never guess */

    /* The kernel's own, down to the frames. */
    __u64 wanted;      /* an address: a function that is verified alone takes nothing but the walk */
    __u64 description; /* the serial of the one that `runtime` and `regions` are from; 0 for none */
    __u64 sight_salt;
    __u64 generated_start, generated_size; /* the region of generated code that was last met */
    __u64 window_start, window_size;       /* the part of the stack that is in `window` */
    __u8 window[WALK_WINDOW_SIZE];
    struct walk_region recent[2]; /* a stack goes back and forth between few regions */
    __u64 region_count;
    struct walk_region regions[WALK_MAX_REGIONS];
    struct walk_memo memos[1 << WALK_MEMO_BITS];

    struct walk_frame frames[WALK_MAX_FRAMES];
    struct walk_note notes[WALK_MAX_NOTES];
};

/* What a runtime's step function did with a frame of generated code. */
enum walk_step {
    WALK_STEP_DEFAULT, /* nothing, or took notes: unwind it by its rule or its frame pointer */
    WALK_STEP_DONE,    /* moved `at` to the caller */
    WALK_STEP_STOP,    /* set `end`; WALK_DEFERRED has the daemon call again, with `live` 0 */
};
