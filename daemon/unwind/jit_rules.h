/* Unwind rules for JIT code. The code may be replaced at any moment, so a rule is remembered under the
 * bytes around its pc, and the kernel never gets one. */
#pragma once

#include "daemon/unwind/simulate.h"

#define JIT_RULE_BITS 12

/* Ready when zeroed. */
typedef struct {
    struct {
        uint64_t key;
        Simulation found;
    } entries[1 << JIT_RULE_BITS];
} JitRules;

Simulation jit_rules_find(JitRules *rules, const Memory *code, uint64_t pc, SimulateMode mode);
