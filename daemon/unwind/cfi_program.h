/* Runs a function's CFI program up to one address, and boils the result down to a walker's rule. */
#pragma once

#include "bpf/walk/types.h"
#include "daemon/unwind/eh_frame.h"

typedef struct {
    uint64_t start, end; /* the addresses that share the rule */
    union walk_rule rule;
} CfiRow;

/* `address` must lie in the FDE's code. A program that is damaged, or says more than a rule can, gives
 * WALK_RULE_NONE. */
CfiRow cfi_program_run(const Fde *fde, uint64_t address);
