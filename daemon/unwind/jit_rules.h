/* Unwind rules for JIT code. The code may be replaced at any moment, so a rule is remembered under the
 * bytes around its pc, and the kernel never gets one. Those bytes need not hold all that the rule rests on,
 * so no process gets another's. */
#pragma once

#include "daemon/unwind/simulate.h"

#define JIT_RULE_BITS 12

/* Ready when zeroed. */
typedef struct {
    struct {
        uint64_t process, key;
        Simulation found;
    } entries[1 << JIT_RULE_BITS];
} JitRules;

/* `process` is any number that tells it from all others. */
Simulation jit_rules_find(JitRules *rules, uint64_t process, const Memory *code, uint64_t pc,
                          SimulateMode mode);
