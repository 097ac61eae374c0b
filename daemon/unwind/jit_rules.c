#include "daemon/unwind/jit_rules.h"

#include "bpf/abi.h"
#include "bpf/walk/env.h"

#include <glib.h>

Simulation jit_rules_find(JitRules *rules, uint64_t process, const Memory *code, uint64_t pc,
                          SimulateMode mode)
{
    uint64_t words[(ABI_TOP_CODE_SIZE - ABI_TOP_CODE_BEFORE) / sizeof(uint64_t)] = {0};
    code->read(code, pc, words, sizeof words);
    uint64_t key = pc << 1 | mode;
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        key = walk_mix(key ^ key >> 32) + words[i];
    key |= 1;

    typeof(rules->entries[0]) *entry = &rules->entries[walk_mix(key + process) >> (64 - JIT_RULE_BITS)];
    if (entry->key != key || entry->process != process) {
        entry->process = process;
        entry->key = key;
        entry->found = simulate_from(code, pc, mode, NULL);
    }
    return entry->found;
}
