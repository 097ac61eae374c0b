/* What the walker knows of x86-64. */
#pragma once

#include <linux/types.h>

/* In DWARF's numbering. */
enum walk_register {
    WALK_RAX,
    WALK_RDX,
    WALK_RCX,
    WALK_RBX,
    WALK_RSI,
    WALK_RDI,
    WALK_RBP,
    WALK_RSP,
    WALK_R8,
    WALK_R9,
    WALK_R10,
    WALK_R11,
    WALK_R12,
    WALK_R13,
    WALK_R14,
    WALK_R15,
    WALK_REGISTERS,

    WALK_PC = WALK_REGISTERS,
    WALK_SP = WALK_RSP,
    WALK_FP = WALK_RBP,
    WALK_BX = WALK_RBX, /* the dynamic linker's trampolines keep their frame in it */
    WALK_ARGUMENT_1 = WALK_RDI,
    WALK_ARGUMENT_2 = WALK_RSI,
    WALK_ARGUMENT_3 = WALK_RDX,
};

struct walk_registers {
    __u64 r[WALK_REGISTERS];
    __u64 pc;
};

#define WALK_WORD 8
/* Signal handlers leave this much below sp alone, and CFI may point into it. */
#define WALK_RED_ZONE 128

/* Where a ucontext_t keeps the interrupted registers. */
#define WALK_UCONTEXT_FP 120
#define WALK_UCONTEXT_BX 128
#define WALK_UCONTEXT_SP 160
#define WALK_UCONTEXT_PC 168
