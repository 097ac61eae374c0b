/* A thread's user-space registers on x86-64. */
#pragma once

#include "bpf/kernel.h"
#include "bpf/walk/env.h"

/* What the kernel saves on entry; ptrace has fixed its layout. */
struct saved_registers {
    __u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip, cs, flags, sp, ss;
};

#define USER_CODE_SEGMENT_64 0x33

WALK_INLINE bool is_kernel_address(__u64 address)
{
    return (__s64)address < 0;
}

/* The instruction that the timer interrupted. */
WALK_INLINE __u64 interrupted_pc(const void *context)
{
    return ((const struct saved_registers *)context)->ip;
}

/* Of the function whose entry a uprobe is on. */
WALK_INLINE __u64 second_argument(const void *context)
{
    return ((const struct saved_registers *)context)->si;
}

/* False for 32-bit code, which the walker cannot follow. */
WALK_INLINE bool read_user_registers(struct walk *w, struct task_struct *task)
{
    const struct saved_registers *s = (const void *)bpf_task_pt_regs(task);
    __u64 *r = w->top.r;
    r[WALK_RAX] = s->ax, r[WALK_RDX] = s->dx, r[WALK_RCX] = s->cx, r[WALK_RBX] = s->bx;
    r[WALK_RSI] = s->si, r[WALK_RDI] = s->di, r[WALK_RBP] = s->bp, r[WALK_RSP] = s->sp;
    r[WALK_R8] = s->r8, r[WALK_R9] = s->r9, r[WALK_R10] = s->r10, r[WALK_R11] = s->r11;
    r[WALK_R12] = s->r12, r[WALK_R13] = s->r13, r[WALK_R14] = s->r14, r[WALK_R15] = s->r15;
    w->top.pc = s->ip;
    w->thread_pointer = task->thread.fsbase;
    return (__u16)s->cs == USER_CODE_SEGMENT_64;
}
