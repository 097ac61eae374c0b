/* A timer can fire while the kernel deals with a uprobe, when the thread's registers are half-way between
 * two instructions. This puts them back where the program itself would have them. */
#pragma once

#include "bpf/probe_abi.h"
#include "bpf/send.h"
#include "bpf/task.h"

#define OUT_OF_LINE_SLOT_SIZE 128
#define LONGEST_INSTRUCTION 15

/* An instruction that the kernel cannot emulate runs from a copy. */
WALK_INLINE bool leave_out_of_line_slot(struct walk *w, struct task_struct *task)
{
    if (!bpf_core_field_exists(task->utask) || !task->utask)
        return false;
    __u64 slot = task->utask->xol_vaddr;
    if (!slot || w->top.pc - slot >= OUT_OF_LINE_SLOT_SIZE)
        return false;
    w->top.pc += task->utask->vaddr - slot;
    return true;
}

/* The pc is one past the breakpoint both before the kernel has begun and after it has emulated `push %rbp`,
 * which moves sp first. Only the stack tells which: until then, the return address is on top. */
WALK_INLINE void leave_breakpoint(struct walk *w, __u64 entry)
{
    if (w->top.pc - entry <= 1 && walk_read(w, w->top.r[WALK_SP], w->scratch, WALK_WORD))
        w->top.pc = entry + (w->scratch[0] == w->top.r[WALK_FP]);
}

/* The kernel's frames of such a sample are the profiler's own, and are left out. */
WALK_INLINE void leave_probe(struct workspace *s, struct task_struct *task,
                             const struct process_description *process)
{
    struct walk *w = &s->walk;
    bool out_of_line = leave_out_of_line_slot(w, task);
    if (!process || !s->record.kernel_depth)
        return;
    for (int i = 0; i < PROBES_PER_PROCESS; i++) {
        if (w->top.pc - process->probed[i] > LONGEST_INSTRUCTION)
            continue;
        s->record.kernel_depth = 0;
        if (!out_of_line)
            leave_breakpoint(w, process->probed[i]);
        return;
    }
}
