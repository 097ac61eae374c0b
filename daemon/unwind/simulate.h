/* Unwind rules for code that has no CFI, found by following its instructions from the pc to a point that
 * shows where the return address is: a return, a tail call, or the building of a frame. It needs neither
 * symbols nor the start of the function. */
#pragma once

#include "bpf/walk/types.h"
#include "daemon/process/memory.h"

typedef enum {
    /* Follow the code as far as it takes. */
    SIMULATE_THOROUGH,
    /* The code keeps the frame-pointer convention: a call, or a use of a slot below fp, proves a frame. */
    SIMULATE_CONVENTIONAL,
} SimulateMode;

typedef struct {
    union walk_rule rule; /* WALK_RULE_NONE if no path settles it */
    bool doubtful;        /* rests on an indirect jump, which may not be a tail call */
    uint32_t reach;       /* the rule holds for this many bytes from the pc; 0 if for these registers alone */
} Simulation;

/* `registers`, which may be NULL, settle how far a loop has come that moves the return address. */
Simulation simulate_from(const Memory *code, uint64_t pc, SimulateMode mode,
                         const struct walk_registers *registers);

/* False if the next few instructions cannot push a register and return to it. Decodes nothing. */
bool simulate_may_return_soon(const Memory *code, uint64_t pc);

/* Does the code run from `start` to `pc` in a straight line, and leave the stack alone? */
bool simulate_is_entry(const Memory *code, uint64_t start, uint64_t pc);
