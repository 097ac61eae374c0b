/* The uprobes' program: sends a runtime's event as a sample. It goes on from sampler.bpf.c, whose maps and
 * walk it shares. */
#pragma once

#include "bpf/probe_abi.h"

/* This program can be interrupted by the timer's, and on some kernels preempted by itself. */
struct probe_workspace {
    __u64 is_taken;
    struct workspace space;
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct probe_workspace));
} probe_workspaces SEC(".maps");

struct probe_meter meters[PROBE_METERS];

WALK_INLINE struct probe_workspace *take_workspace(void)
{
    for (__u32 i = 0; i < PROBE_WORKSPACE_TRIES; i++) {
        __u32 index = bpf_get_smp_processor_id() + i;
        struct probe_workspace *workspace = bpf_map_lookup_elem(&probe_workspaces, &index);
        if (workspace && __sync_val_compare_and_swap(&workspace->is_taken, 0, 1) == 0)
            return workspace;
    }
    return NULL;
}

/* Returns what credit is left. Threads that race here get an event for free. */
WALK_INLINE __u64 charge(struct probe_meter *meter, __u64 now_ns)
{
    __u64 used = (meter->full_at_ns > now_ns ? meter->full_at_ns - now_ns : 0) + PROBE_EVENT_NS;
    meter->full_at_ns = now_ns + used;
    if (used < PROBE_FULL_CREDIT)
        return PROBE_FULL_CREDIT - used;
    meter->tripped = 1;
    return 0;
}

/* Laid over walk.scratch. */
struct __attribute__((may_alias)) probe_list {
    __u64 next, item; /* a node, as it lies in memory */
    __u64 field, value;
};

WALK_FUNCTION(note_list_node)
{
    struct probe_list *list = (struct probe_list *)w->scratch;
    return !list->next || !walk_read(w, list->next, list, 2 * WALK_WORD) ||
           !walk_read(w, list->item + list->field, &list->value, WALK_WORD) ||
           !walk_add_note(w, 0, 0, list->item, list->value);
}

WALK_INLINE void take_list(struct walk *w, const struct probe_order *order)
{
    struct probe_list *list = (struct probe_list *)w->scratch;
    list->field = order->field;
    if (walk_read(w, w->top.r[WALK_ARGUMENT_1] + order->where, &list->next, WALK_WORD))
        WALK_REPEAT(note_list_node, w, WALK_MAX_NOTES);
}

WALK_INLINE void take_object(struct walk *w, const struct probe_order *order, struct probe_hit *hit)
{
    __u64 *address = &w->scratch[WALK_SCRATCH_WORDS - 1];
    *address = w->top.r[WALK_ARGUMENT_1];
    if (order->field)
        walk_read(w, *address + order->field, address, sizeof *address);
    walk_read(w, *address, hit->object, sizeof hit->object);
}

/* No other runtime has probes. */
WALK_FUNCTION(take_probed_turn)
{
    return walk_one_frame(w, WALK_RUNTIME_V8);
}

WALK_FUNCTION(walk_probed_stack)
{
    WALK_RUN(take_probed_turn, w);
    finish_walk(w, WALK_RUNTIME_V8);
    return 0;
}

WALK_INLINE void take_event(struct workspace *s, struct task_struct *task, struct probe_meter *meter)
{
    struct walk *w = &s->walk;
    struct probe_hit *hit = (struct probe_hit *)s->kernel;
    read_user_registers(w, task);
    begin_walk(s, task);
    if (meter->order.take == PROBE_TAKE_LIST) {
        take_list(w, &meter->order);
    } else {
        take_object(w, &meter->order, hit);
        __u64 credit = charge(meter, s->record.time_ns);
        hit->is_specimen = credit <= PROBE_LOW_CREDIT;
        w->urgent |= meter->order.urgent || !credit;
        /* What the hit refers to may not outlast the quiet period. The budget bounds these wake-ups. */
        if (meter->order.urgent)
            quiet_until_ns = 0;
        if (meter->order.take == PROBE_TAKE_STACK_FROM) {
            w->at.pc = w->top.r[meter->order.where % WALK_REGISTERS];
            w->at.exact = 0;
        }
        walk_probed_stack(w);
    }
    end_walk(s);
}

__attribute__((noinline)) int begin_event(struct workspace *s);
__attribute__((noinline)) int begin_event(struct workspace *s)
{
    if (!s)
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    struct process_key key = {visible_pid(task->group_leader), task_image(task)};
    begin_record(s, task, key, ABI_STREAM_HISTORY);
    s->record.flags = RECORD_EVENT;
    s->record.kernel_depth = sizeof(struct probe_hit) / sizeof s->kernel[0];
    adopt_description(s, bpf_map_lookup_elem(&processes, &key));
    return 0;
}

SEC("uprobe")
int on_probe(void *context)
{
    __u64 cookie = bpf_get_attach_cookie(context);
    struct probe_meter *meter = &meters[cookie % PROBE_METERS];
    if (meter->cookie != cookie ||
        (meter->order.ignore != PROBE_IGNORE_NONE && (__u32)second_argument(context) == meter->order.ignore))
        return 0;
    struct probe_workspace *workspace = meter->tripped ? NULL : take_workspace();
    if (!workspace) {
        __sync_fetch_and_add(&meter->missed, 1);
        return 0;
    }
    struct workspace *s = &workspace->space;
    *(struct probe_hit *)s->kernel = (struct probe_hit){.cookie = cookie};
    begin_event(s);
    take_event(s, bpf_get_current_task_btf(), meter);
    if (meter->order.take != PROBE_TAKE_LIST || s->user.note_count)
        send_sample(s);
    __sync_lock_test_and_set(&workspace->is_taken, 0);
    return 0;
}
