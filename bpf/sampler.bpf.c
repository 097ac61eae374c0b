/* Takes one sample at each timer tick: who is running, the kernel stack, and the user stack as far as the
 * rules at hand reach. */
#include "bpf/kernel_names.h"
#include "bpf/probe_trap_x86_64.h"
#include "bpf/send.h"
#include "bpf/shortcuts.h"
#include "bpf/task.h"
#include "bpf/x86_64.h"

/* The kernel lends its tracing helpers only to programs under a GPL-compatible licence. */
char licence[] SEC("license") = "Dual BSD/GPL";

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(key_size, sizeof(__u32)); /* the CPU */
    __uint(value_size, sizeof(struct workspace));
} workspaces SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, ABI_MAX_PROCESSES);
    __type(key, struct process_key);
    __type(value, struct process_description);
} processes SEC(".maps");

/* How much to copy of a stack whose end is unknown, such as a coroutine's. */
#define UNKNOWN_STACK_COPY (32 * 1024)
#define LARGEST_STACK (64 * 1024 * 1024)

/* The main thread's stack ends at its arguments. Any other's ends below its thread-local storage. */
WALK_INLINE void find_stack_end(struct walk *w)
{
    __u64 size = bpf_get_current_task_btf()->mm->start_stack - w->at.sp;
    if (w->thread_pointer - w->at.sp < size)
        size = w->thread_pointer - w->at.sp;
    w->stack_end = size > LARGEST_STACK ? 0 : w->at.sp + size;
}

WALK_INLINE void plan_stack_copy(struct workspace *s)
{
    __u64 start = (s->walk.at.sp - WALK_RED_ZONE) & ~(__u64)(STACK_CHUNK - 1);
    __u64 size = s->walk.stack_end ? s->walk.stack_end - start : UNKNOWN_STACK_COPY;
    if (size > ABI_MAX_STACK_COPY)
        size = ABI_MAX_STACK_COPY;
    s->user.stack_start = start;
    s->user.stack_size = (size + STACK_CHUNK - 1) & ~(__u64)(STACK_CHUNK - 1);
}

/* Reads `size` bytes or, failing that, up to the end of the page. Returns how many. */
WALK_INLINE __u32 read_some(void *out, __u32 size, __u64 address)
{
    if (bpf_probe_read_user(out, size, (const void *)address) == 0)
        return size;
    __u64 rest = PAGE_SIZE - address % PAGE_SIZE;
    WALK_OPAQUE(rest);
    return rest < size && bpf_probe_read_user(out, rest, (const void *)address) == 0 ? rest : 0;
}

WALK_INLINE void copy_top(struct workspace *s)
{
    s->record.flags |= RECORD_TOP;
    s->top.stack_size = read_some(s->top.stack, sizeof s->top.stack, s->walk.top.r[WALK_SP]);
    s->top.code_size = read_some(s->top.code, sizeof s->top.code, s->walk.top.pc - ABI_TOP_CODE_BEFORE);
}

/* A forked worker has its parent's runtime at the same addresses, and needs it from its first sample on. */
WALK_INLINE void inherit_runtime(struct workspace *s, struct task_struct *task)
{
    struct task_struct *leader = task->group_leader, *parent = leader->real_parent;
    if (!(leader->flags & PF_FORKNOEXEC) || parent->mm->start_stack != task->mm->start_stack ||
        parent->self_exec_id != task->self_exec_id)
        return;
    struct process_key key = {visible_pid(parent->group_leader), task_image(parent)};
    const struct process_description *process = bpf_map_lookup_elem(&processes, &key);
    if (process)
        s->walk.runtime = process->runtime;
}

WALK_INLINE void copy_description(struct walk *w, const struct process_description *process)
{
    w->description = w->region_count = w->generated_size = w->runtime.kind = w->irregular = 0;
    w->recent[0].end = w->recent[0].start;
    w->recent[1].end = w->recent[1].start;
    if (!process)
        return;
    w->description = process->serial;
    w->irregular = process->irregular;
    w->runtime = process->runtime;
    __u64 size = process->region_count * sizeof w->regions[0];
    WALK_OPAQUE(size);
    if (size <= sizeof w->regions && bpf_probe_read_kernel(w->regions, size, process->regions) == 0)
        w->region_count = process->region_count;
}

WALK_INLINE void adopt_description(struct workspace *s, const struct process_description *process)
{
    if (!process || process->serial != s->walk.description)
        copy_description(&s->walk, process);
    s->user.version = process ? process->version : 0;
    s->user.perf_map_size = process ? daemon_file_size(process->perf_map) : -1;
    s->walk.urgent = process && process->impatient;
    s->is_recorded = process ? process->streams & ~(1U << ABI_STREAM_HISTORY) : 0;
}

WALK_INLINE void finish_walk(struct walk *w, enum walk_runtime_kind only)
{
    /* A guess that leads nowhere was wrong: fp holds something else. The daemon starts over. */
    if (w->guessed && w->depth == 1 && w->runtime.kind == WALK_RUNTIME_NONE) {
        walk_start(w);
        w->end = WALK_DEFERRED;
    }
    if (w->end == WALK_DEFERRED)
        find_stack_end(w);
    walk_runtime_finish(w, only);
}

WALK_FUNCTION(take_turn)
{
    if (walk_one_frame(w, WALK_RUNTIME_ANY))
        return 1;
    take_shortcuts(w);
    return 0;
}

WALK_FUNCTION(walk_user_stack)
{
    WALK_RUN(take_turn, w);
    finish_walk(w, WALK_RUNTIME_ANY);
    return 0;
}

WALK_INLINE void begin_walk(struct workspace *s, struct task_struct *task)
{
    struct walk *w = &s->walk;
    w->tid = own_pid(task);
    w->image = s->record.image;
    w->live = 1;
    w->note_count = w->notes_cut = 0;
    w->window_size = 0;
    salt_sights(w);
    w->end = WALK_NO_RULE;
    walk_start(w);
}

WALK_INLINE void end_walk(struct workspace *s)
{
    struct walk *w = &s->walk;
    s->record.flags |= RECORD_USER | w->notes_cut * RECORD_NOTES_CUT;
    if (w->runtime.kind != WALK_RUNTIME_NONE)
        s->record.flags |= RECORD_DESCRIBED;
    if (w->guessed || w->depth == 0)
        copy_top(s);
    if (w->end == WALK_DEFERRED) {
        plan_stack_copy(s);
        /* A file that is not open yet may soon be gone, and so may the process. */
        w->urgent |= !walk_is_code(w, w->at.pc);
    }
    s->user.top = w->top;
    s->user.at = w->at;
    s->user.depth = w->depth;
    s->user.note_count = w->note_count;
    s->user.end = w->end;
}

WALK_INLINE void take_user_stack(struct workspace *s, struct task_struct *task,
                                 const struct process_description *process)
{
    bool walkable = read_user_registers(&s->walk, task);
    leave_probe(s, task, process);
    begin_walk(s, task);
    if (walkable)
        walk_user_stack(&s->walk);
    end_walk(s);
}

WALK_INLINE void begin_record(struct workspace *s, struct task_struct *task, struct process_key key,
                              __u64 stream)
{
    s->record = (struct record){bpf_ktime_get_ns(), key.pid, visible_pid(task), key.image, stream, 0, 0, ""};
    task_name(task, s->record.thread);
    s->user.depth = s->user.note_count = s->user.stack_size = s->walk.urgent = s->walk.sighted = 0;
}

WALK_INLINE bool has_user_stack(struct workspace *s, struct task_struct *task)
{
    if (!task_in_exec(task))
        return task->mm && !(task->flags & (PF_KTHREAD | PF_IO_WORKER | PF_USER_WORKER));
    s->record.flags |= RECORD_IN_EXEC;
    return false;
}

SEC("perf_event")
int on_tick(void *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u32 cpu = bpf_get_smp_processor_id();
    struct process_key key = {visible_pid(task->group_leader), task_image(task)};
    struct workspace *s = bpf_map_lookup_elem(&workspaces, &cpu);
    if (!s || key.pid == 0) /* idle, or out of the daemon's sight */
        return 0;

    __u64 stream = bpf_get_attach_cookie(context) % ABI_STREAMS;
    const struct process_description *process = bpf_map_lookup_elem(&processes, &key);
    bool wanted = !process || process->streams >> stream & 1;
    if (!wanted && stream != ABI_STREAM_HISTORY)
        return 0;

    begin_record(s, task, key, stream);
    if (!wanted) {
        s->record.flags = RECORD_UNWANTED;
        return send_sample(s);
    }
    if (is_kernel_address(interrupted_pc(context))) {
        long size = bpf_get_stack(context, s->kernel, sizeof s->kernel, 0);
        s->record.kernel_depth = size > 0 ? (__u64)size / sizeof s->kernel[0] : 0;
    }
    if (has_user_stack(s, task)) {
        adopt_description(s, process);
        if (!process)
            inherit_runtime(s, task);
        take_user_stack(s, task, process);
    }
    return send_sample(s);
}

#include "bpf/probes.h"
