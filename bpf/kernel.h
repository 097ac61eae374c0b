/* The fields of kernel structures that the BPF program reads. libbpf finds their real offsets at load time,
 * so the build needs nothing from any kernel. */
#pragma once

#include <linux/types.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct inode {
    long long i_size;
};

struct file {
    struct inode *f_inode;
};

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct mm_struct {
    unsigned long start_stack;
};

struct thread_struct {
    unsigned long fsbase;
};

struct uprobe_task {
    unsigned long vaddr, xol_vaddr;
};

struct task_struct {
    unsigned int flags;
    struct mm_struct *mm;
    unsigned in_execve : 1;
    int pid, tgid;
    struct task_struct *group_leader, *real_parent;
    struct pid *thread_pid;
    __u64 start_time;
    __u64 self_exec_id;
    char comm[16];
    struct files_struct *files;
    struct uprobe_task *utask;
    struct thread_struct thread;
};

#pragma clang attribute pop

#define PF_IO_WORKER 0x00000010
#define PF_FORKNOEXEC 0x00000040
#define PF_USER_WORKER 0x00004000
#define PF_KTHREAD 0x00200000
