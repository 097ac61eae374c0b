#include "daemon/unwind/symbolic.h"

#include "bpf/walk/rules.h"

#include <string.h>

/* Keeps every sum of two offsets within 32 bits. */
#define LARGEST_OFFSET (1 << 28)
#define LARGEST_ADDEND 7

static const Value unknown = {.base = VALUE_UNKNOWN};

bool value_equal(Value a, Value b)
{
    return a.base != VALUE_UNKNOWN && a.base == b.base && a.loads == b.loads &&
           memcmp(a.offset, b.offset, sizeof a.offset) == 0;
}

Value value_add(Value value, int64_t amount)
{
    int64_t sum = (int64_t)((uint64_t)value.offset[value.loads] + (uint64_t)amount);
    if (value.base == VALUE_UNKNOWN || sum > LARGEST_OFFSET || sum < -LARGEST_OFFSET)
        return unknown;
    value.offset[value.loads] = (int32_t)sum;
    return value;
}

Value value_first_at(Value address)
{
    if (address.base >= WALK_REGISTERS || address.loads == VALUE_MAX_LOADS)
        return unknown;
    address.loads++;
    return address;
}

void symbolic_init(Symbolic *state)
{
    for (unsigned reg = 0; reg < WALK_REGISTERS; reg++)
        state->r[reg] = value_of(reg, 0);
    state->store_count = state->fresh_count = 0;
    state->overflowed = false;
}

void symbolic_set(Symbolic *state, unsigned reg, Value value)
{
    if (reg == WALK_SP && value.base == VALUE_UNKNOWN)
        value = value_of(VALUE_FRESH + state->fresh_count++, 0);
    state->r[reg] = value;
}

static bool is_below_first_sp(Value address)
{
    return address.base == WALK_SP && address.loads == 0 && address.offset[0] < 0;
}

Value symbolic_load(const Symbolic *state, Value address)
{
    for (unsigned i = 0; i < state->store_count; i++)
        if (value_equal(state->stores[i].address, address))
            return state->stores[i].value;
    return state->overflowed || is_below_first_sp(address) ? unknown : value_first_at(address);
}

static bool is_on_stack(const Symbolic *state, Value address)
{
    return address.base == WALK_SP || address.base == state->r[WALK_SP].base ||
           (address.base == WALK_FP && address.offset[0] >= 0);
}

void symbolic_store(Symbolic *state, Value address, Value value)
{
    for (unsigned i = 0; i < state->store_count; i++) {
        if (value_equal(state->stores[i].address, address)) {
            state->stores[i].value = value;
            return;
        }
    }
    bool was_unknown = address.base >= VALUE_FRESH || is_below_first_sp(address);
    bool is_of_no_use = value.base == VALUE_UNKNOWN || value.base == VALUE_CONSTANT;
    if (!is_on_stack(state, address) || (was_unknown && is_of_no_use))
        return;
    if (state->store_count < SYMBOLIC_MAX_STORES) {
        state->stores[state->store_count].address = address;
        state->stores[state->store_count++].value = value;
    } else if (!was_unknown) {
        state->overflowed = true;
    }
}

void symbolic_push(Symbolic *state, Value value)
{
    symbolic_set(state, WALK_SP, value_add(state->r[WALK_SP], -WALK_WORD));
    symbolic_store(state, state->r[WALK_SP], value);
}

Value symbolic_pop(Symbolic *state)
{
    Value value = symbolic_load(state, state->r[WALK_SP]);
    symbolic_set(state, WALK_SP, value_add(state->r[WALK_SP], WALK_WORD));
    return value;
}

static int8_t slot_of(union walk_rule rule, unsigned reg, Value value)
{
    if (value_equal(value, value_of(reg, 0)))
        return WALK_SLOT_SAME;
    if (value_equal(value, value_first_at(value_of(WALK_FP, 0))))
        return WALK_SLOT_AT_FP;
    int32_t distance = value.offset[0] - rule.offset;
    if (rule.kind != WALK_RULE_CFA || value.base != rule.base || value.loads != 1 || value.offset[1] != 0 ||
        distance >= 0 || distance < INT8_MIN * WALK_WORD || distance % WALK_WORD != 0)
        return WALK_SLOT_LOST;
    return (int8_t)(distance / WALK_WORD);
}

union walk_rule symbolic_rule(const Symbolic *state, Value return_address, Value fp)
{
    const union walk_rule none = {.kind = WALK_RULE_NONE, .generated = 1};
    if (return_address.base >= WALK_REGISTERS || return_address.offset[return_address.loads] != 0)
        return none;

    union walk_rule rule = {.kind = WALK_RULE_CFA, .generated = 1, .return_from = WALK_ON_STACK};
    rule.base = return_address.base;
    rule.offset = return_address.offset[0];
    if (return_address.loads == 0) {
        /* The caller's sp is lost with the pop. Code that does this is called from frames that own fp. */
        rule.return_from = return_address.base;
        rule.base = WALK_SP;
    } else if (return_address.loads == 1) {
        rule.offset += WALK_WORD;
    } else {
        uint32_t words = (uint32_t)return_address.offset[1] / WALK_WORD + 1;
        if (words > LARGEST_ADDEND)
            return none;
        rule.kind = WALK_RULE_DEREF;
        rule.addend = words;
    }
    if (rule.base != WALK_SP && rule.base != WALK_FP && rule.kind == WALK_RULE_DEREF)
        return none;
    rule.fp_slot = slot_of(rule, WALK_FP, fp);
    rule.bx_slot = slot_of(rule, WALK_BX, state->r[WALK_BX]);
    return rule;
}
