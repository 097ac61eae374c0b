/* Who is running, in the terms of the daemon's own PID namespace. */
#pragma once

#include "bpf/abi.h"
#include "bpf/kernel.h"
#include "bpf/walk/env.h"

#include <bpf/bpf_core_read.h>

/* Set by `introduce`. */
__u64 daemon_files;
__u64 daemon_namespace;
__u32 daemon_level;

struct pid_at_level {
    __u32 number;
    __u64 namespace;
};

/* Through plain reads: the verifier lets no typed pointer move by a variable amount. */
WALK_INLINE struct pid_at_level read_pid(struct task_struct *task, __u32 level)
{
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    struct upid *entry =
        (void *)pid + bpf_core_field_offset(pid->numbers) + (__u64)level * bpf_core_type_size(struct upid);
    return (struct pid_at_level){BPF_CORE_READ(entry, nr), (__u64)BPF_CORE_READ(entry, ns)};
}

/* 0 for a task outside the daemon's namespace. */
WALK_INLINE __u32 visible_pid(struct task_struct *task)
{
    if (daemon_level == 0)
        return task->pid;
    if (task->thread_pid->level < daemon_level)
        return 0;
    struct pid_at_level seen = read_pid(task, daemon_level);
    return seen.namespace == daemon_namespace ? seen.number : 0;
}

WALK_INLINE __u32 own_pid(struct task_struct *task)
{
    __u32 level = task->thread_pid->level;
    return level == 0 ? (__u32)task->pid : read_pid(task, level).number;
}

WALK_INLINE __u32 task_image(struct task_struct *task)
{
    return walk_mix(task->group_leader->start_time + (task->self_exec_id << 48)) >> 32 | 1;
}

/* What follows its first NUL may be left over from a longer name. */
WALK_INLINE void task_name(struct task_struct *task, char name[static ABI_COMM_SIZE])
{
    __builtin_memcpy(name, __builtin_assume_aligned(task->comm, sizeof(__u64)), ABI_COMM_SIZE);
    name[ABI_COMM_SIZE - 1] = 0;
}

WALK_INLINE bool task_in_exec(struct task_struct *task)
{
    return BPF_CORE_READ_BITFIELD(task, in_execve);
}

/* The size, right now, of a file that the daemon has open; -1 on failure. */
WALK_INLINE __s64 daemon_file_size(__s32 descriptor)
{
    if (descriptor < 0)
        return -1;
    struct file **table = BPF_CORE_READ((struct files_struct *)daemon_files, fdt, fd);
    struct file *file = NULL;
    if (bpf_probe_read_kernel(&file, sizeof file, table + descriptor) || !file)
        return -1;
    return BPF_CORE_READ(file, f_inode, i_size);
}

/* The daemon runs this once, in its own context. */
SEC("raw_tp")
int introduce(void *context __attribute__((unused)))
{
    struct task_struct *task = bpf_get_current_task_btf();
    daemon_files = (__u64)task->files;
    daemon_level = task->thread_pid->level;
    daemon_namespace = read_pid(task, daemon_level).namespace;
    return 0;
}
