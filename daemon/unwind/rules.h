/* Works out the unwind rules that samples turn out to need, and puts them where the kernel finds them. */
#pragma once

#include "bpf/walk/rules.h"
#include "daemon/symbols/binary.h"

/* Gives `rule` to as much of [start, end) as lies in the page of `address`, which must be inside it. */
void rules_insert(struct rule_cache *cache, uint32_t file, uint64_t address, uint64_t start, uint64_t end,
                  union walk_rule rule);

/* The sample that calls for a rule, which can settle what the code alone leaves open. */
typedef struct {
    struct walk *walk;
    /* Would this rule take its top frame to an address that is code? */
    bool (*leads_to_code)(struct walk *walk, union walk_rule rule);
} RuleWitness;

/* The exact rule at `pc`, an address of the file's own: an interrupted instruction, or else a return
 * address. `witness` is NULL below the top frame. Never WALK_RULE_MISSING or WALK_RULE_GUESS. */
union walk_rule rules_for(struct rule_cache *cache, Binary *binary, uint64_t pc, bool interrupted,
                          const RuleWitness *witness);
