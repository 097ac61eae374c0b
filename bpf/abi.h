/* What the BPF program and the daemon tell each other. */
#pragma once

#include "bpf/probe_abi.h"
#include "bpf/walk/types.h"

#define ABI_MAX_PROCESSES 8192
#define ABI_MAX_KERNEL_FRAMES 127
#define ABI_COMM_SIZE 16

/* Each set of timers is a stream, named by its BPF cookie. The others than history are recordings. */
#define ABI_STREAM_HISTORY 0
#define ABI_STREAMS 16

struct process_key {
    __u32 pid;   /* in the daemon's PID namespace */
    __u32 image; /* changes at exec and when the PID is reused, so no entry is ever taken for another's */
};

/* A process without one of these has every sample deferred, which is how the daemon hears of it. */
struct process_description {
    __u64 serial;  /* well mixed, and never the same twice */
    __u32 streams; /* a bit for each stream that wants its stacks */
    __u32 version;
    __s32 perf_map;  /* the daemon's descriptor of it, or -1 */
    __u16 irregular; /* see struct walk */
    __u16 impatient; /* every sample is urgent: the daemon has yet to look inside, or waits for the runtime */
    __u64 probed[PROBES_PER_PROCESS]; /* where it may have uprobes */
    struct walk_runtime runtime;
    __u64 region_count;
    struct walk_region regions[WALK_MAX_REGIONS]; /* those that samples have needed */
};

enum record_flag {
    RECORD_USER = 1 << 0,      /* a `record_user` follows; without it the thread has no user stack, or... */
    RECORD_UNWANTED = 1 << 1,  /* ...the process is not registered */
    RECORD_TOP = 1 << 2,       /* a `record_top` follows that */
    RECORD_DESCRIBED = 1 << 3, /* the runtime's parts of the walker ran */
    RECORD_NOTES_CUT = 1 << 4,
    RECORD_IN_EXEC = 1 << 5, /* between two programs: `image` may be either's */
    RECORD_EVENT = 1 << 6,   /* from a uprobe, for all streams: see struct probe_hit */
};

/* A sample in the ring buffer. What follows it, each part only if present:
 *
 *     __u64 kernel[kernel_depth] | record_user | frames[depth] | notes[note_count] | record_top | stack */
struct record {
    __u64 time_ns;
    __u32 pid, tid;
    __u32 image;
    __u16 stream;
    __u8 flags;
    __u8 kernel_depth;
    char thread[ABI_COMM_SIZE];
};

struct record_user {
    __s64 perf_map_size; /* -1 if not watched */
    struct walk_registers top;
    struct walk_position at; /* where the walk ended */
    __u64 stack_start;       /* of the copy, for a deferred walk */
    __u32 stack_size;
    __u32 version; /* of the description that was used */
    __u16 depth, note_count;
    __u32 end; /* enum walk_end */
};

#define ABI_TOP_STACK_SIZE 512
#define ABI_TOP_CODE_SIZE 96
#define ABI_TOP_CODE_BEFORE 32

/* What the daemon needs to check a guess at the top frame. */
struct record_top {
    __u32 stack_size, code_size;
    __u8 stack[ABI_TOP_STACK_SIZE]; /* from sp */
    __u8 code[ABI_TOP_CODE_SIZE];   /* from ABI_TOP_CODE_BEFORE before the pc */
};

#define ABI_MAX_STACK_COPY (128 * 1024)
