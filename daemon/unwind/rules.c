#include "daemon/unwind/rules.h"

#include "daemon/unwind/cfi.h"
#include "daemon/unwind/simulate.h"

#define PAGE (RULE_CELLS * RULE_CELLS)
/* A gap in the CFI of this size is a runtime's builtins, or a whole program: code that keeps frame
 * pointers. Smaller ones are stubs in assembly, which rarely do. */
#define LARGE_GAP (64 * 1024)
#define GUESSED_PAGES 64
/* The dynamic linker's entry code has no CFI, and is no longer than this. */
#define ENTRY_CODE_SIZE 128

/* The newest entry goes first, and the oldest falls out. */
static void insert_cells(struct rule_cache *cache, uint32_t file, bool coarse, uint64_t first, uint64_t last,
                         union walk_rule rule)
{
    uint64_t span = rule_span(file, coarse, first);
    uint64_t key = (span << RULE_CELL_BITS | first % RULE_CELLS) << RULE_CELL_BITS | last % RULE_CELLS;
    struct rule_entry entry = {key ^ walk_mix(rule.bits), rule.bits};
    struct rule_entry *bucket = rule_ways(cache, span);
    unsigned way = 0;
    while (way < RULE_WAYS - 1 && bucket[way].check != entry.check)
        way++;
    for (; way > 0; way--)
        bucket[way] = bucket[way - 1];
    bucket[0] = entry;
}

void rules_insert(struct rule_cache *cache, uint32_t file, uint64_t address, uint64_t start, uint64_t end,
                  union walk_rule rule)
{
    uint64_t first = MAX(start, address - address % PAGE), last = MIN(end - 1, address | (PAGE - 1));
    uint64_t first_block = first / RULE_CELLS, last_block = last / RULE_CELLS;
    if (first_block == last_block) {
        insert_cells(cache, file, false, first, last, rule);
        return;
    }
    if (first % RULE_CELLS != 0) {
        insert_cells(cache, file, false, first, first | (RULE_CELLS - 1), rule);
        first_block++;
    }
    if (last % RULE_CELLS != RULE_CELLS - 1) {
        insert_cells(cache, file, false, last - last % RULE_CELLS, last, rule);
        last_block--;
    }
    if (first_block <= last_block)
        insert_cells(cache, file, true, first_block, last_block, rule);
}

/* Lets the kernel guess in the whole pages around `address`. Exact rules, being fine, override these. */
static void insert_guesses(struct rule_cache *cache, uint32_t file, uint64_t address, CfiRow gap)
{
    uint64_t first = address / PAGE / GUESSED_PAGES * GUESSED_PAGES;
    for (uint64_t page = first; page < first + GUESSED_PAGES; page++)
        if (page * PAGE >= gap.start && page < gap.end / PAGE)
            insert_cells(cache, file, true, page * RULE_CELLS, page * RULE_CELLS + RULE_CELLS - 1,
                         rule_frame_pointer(WALK_RULE_GUESS));
}

static union walk_rule simulate(struct rule_cache *cache, Binary *binary, uint64_t pc, uint64_t address,
                                const RuleWitness *witness)
{
    Simulation found =
        simulate_from(binary_memory(binary), pc, SIMULATE_THOROUGH, witness ? &witness->walk->top : NULL);
    /* The jump was no tail call: it goes on in the caller's own frame, as on-stack replacement does. */
    if (found.doubtful && witness && !witness->leads_to_code(witness->walk, found.rule)) {
        bool frameless = witness->leads_to_code(witness->walk, rule_frameless());
        found = (Simulation){frameless ? rule_frameless() : rule_frame_pointer(WALK_RULE_CFA), true, 0};
    }
    /* Code with no way out is a loop or a call that never returns; either has a frame. */
    if (found.rule.kind == WALK_RULE_NONE)
        found.rule = rule_frame_pointer(WALK_RULE_CFA);
    uint64_t last = MIN(pc + (found.reach - 1), address | (RULE_CELLS - 1));
    if (found.reach > 0)
        insert_cells(cache, binary_id(binary), false, address, MAX(last, address), found.rule);
    return found.rule;
}

union walk_rule rules_for(struct rule_cache *cache, Binary *binary, uint64_t pc, bool interrupted,
                          const RuleWitness *witness)
{
    uint64_t address = pc - !interrupted, function = 0;
    uint32_t file = binary_id(binary);
    union walk_rule rule = rule_find(cache, file, address);
    if (rule.kind == WALK_RULE_GUESS)
        return simulate(cache, binary, pc, address, witness);
    if (rule.kind != WALK_RULE_MISSING)
        return rule;

    CfiRow row;
    if (!cfi_find(cfi_of(binary), binary_memory(binary), address, &row, &function)) {
        uint64_t entry = binary_entry_point(binary);
        if (row.end - row.start >= LARGE_GAP)
            insert_guesses(cache, file, address, row);
        if (entry < row.start || address - entry >= ENTRY_CODE_SIZE)
            return simulate(cache, binary, pc, address, witness);
        row = (CfiRow){address, address + 1, {.kind = WALK_RULE_ROOT}};
    }
    rules_insert(cache, file, address, row.start, row.end, row.rule);
    return row.rule;
}
