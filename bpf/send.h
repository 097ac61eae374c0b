/* Puts a finished sample into the ring buffer, and decides whether the daemon must wake for it. */
#pragma once

#include "bpf/abi.h"
#include "bpf/env.h"
#include "bpf/kernel.h"

/* One CPU's workspace: far too big for the BPF stack, or for a per-CPU map. */
struct workspace {
    struct record record;
    __u64 kernel[ABI_MAX_KERNEL_FRAMES];
    struct record_user user;
    struct record_top top;
    struct walk walk;
    __u64 is_recorded; /* the process, whichever stream this sample is of */
};

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

const volatile __u64 ring_size = 0;

/* A wake-up costs more than many samples, so urgent samples share one. */
#define QUIET_NS 4000000
#define LONGEST_WAIT_NS 64000000
#define WAITS_PER_AGE 128
__u64 quiet_until_ns;
__u64 wake_due_ns; /* 0 if no sample is waiting for one */
__u32 wake_sent;   /* cleared by the daemon once it has read */

__u64 lost[ABI_STREAMS];

#define STACK_CHUNK 2048
/* What a deferred sample may take of a ring that is filling up. */
#define SHORT_STACK_COPY (8 * 1024)

WALK_INLINE __u64 wake_flag(const struct workspace *s, __u64 waiting)
{
    __u64 now_ns = s->record.time_ns;
    if (s->walk.urgent || s->walk.sighted) {
        /* The longer a process has run, the less likely it is to exit in the next moments. But a recording
         * often lasts until its process does. */
        bool is_pressing = s->walk.urgent || s->is_recorded;
        __u64 wait_ns = is_pressing ? 0 : (now_ns - bpf_get_current_task_btf()->start_time) / WAITS_PER_AGE;
        __u64 due_ns = now_ns + (wait_ns < LONGEST_WAIT_NS ? wait_ns : LONGEST_WAIT_NS);
        if (!wake_due_ns || due_ns < wake_due_ns)
            wake_due_ns = due_ns;
    }
    bool is_due = wake_due_ns && now_ns >= wake_due_ns && now_ns >= quiet_until_ns;
    if (wake_sent || !(is_due || waiting > ring_size / 4))
        return BPF_RB_NO_WAKEUP;
    wake_due_ns = 0;
    wake_sent = 1;
    quiet_until_ns = now_ns + QUIET_NS;
    return BPF_RB_FORCE_WAKEUP;
}

WALK_INLINE __u32 append(struct bpf_dynptr *out, __u32 offset, void *part, __u64 size, __u64 limit)
{
    if (size == 0)
        return offset;
    WALK_OPAQUE(size);
    if (size > limit)
        return offset;
    bpf_dynptr_write(out, offset, part, size, 0);
    return offset + size;
}

/* A page that was never touched cannot be read; it arrives as zeros, and the pages above it still count. */
WALK_INLINE void append_stack(struct bpf_dynptr *out, __u32 offset, const struct record_user *user)
{
    for (__u32 done = 0; done < ABI_MAX_STACK_COPY && done < user->stack_size; done += STACK_CHUNK) {
        void *chunk = bpf_dynptr_data(out, offset + done, STACK_CHUNK);
        if (!chunk)
            break;
        bpf_probe_read_user(chunk, STACK_CHUNK, (const void *)(user->stack_start + done));
    }
}

__attribute__((noinline)) int send_sample(struct workspace *s);
__attribute__((noinline)) int send_sample(struct workspace *s)
{
    if (!s)
        return 0;
    __u64 waiting = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);
    if (waiting > ring_size / 4 * 3)
        s->user.stack_size = 0;
    else if (waiting > ring_size / 2 && s->user.stack_size > SHORT_STACK_COPY)
        s->user.stack_size = SHORT_STACK_COPY;

    __u64 head = sizeof s->record + s->record.kernel_depth * sizeof s->kernel[0];
    __u64 user = (s->record.flags & RECORD_USER) / RECORD_USER * sizeof s->user;
    __u64 frames = s->user.depth * sizeof s->walk.frames[0];
    __u64 notes = s->user.note_count * sizeof s->walk.notes[0];
    __u64 top = (s->record.flags & RECORD_TOP) / RECORD_TOP * sizeof s->top;

    struct bpf_dynptr out;
    if (bpf_ringbuf_reserve_dynptr(&ring, head + user + frames + notes + top + s->user.stack_size, 0, &out)) {
        bpf_ringbuf_discard_dynptr(&out, BPF_RB_NO_WAKEUP);
        lost_era++;
        __sync_fetch_and_add(&lost[s->record.stream % ABI_STREAMS], 1);
        return 0;
    }
    __u32 offset = append(&out, 0, &s->record, head, sizeof s->record + sizeof s->kernel);
    offset = append(&out, offset, &s->user, user, sizeof s->user);
    offset = append(&out, offset, s->walk.frames, frames, sizeof s->walk.frames);
    offset = append(&out, offset, s->walk.notes, notes, sizeof s->walk.notes);
    offset = append(&out, offset, &s->top, top, sizeof s->top);
    append_stack(&out, offset, &s->user);
    bpf_ringbuf_submit_dynptr(&out, wake_flag(s, waiting));
    return 0;
}
