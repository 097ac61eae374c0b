/* Registers and stack slots in terms of what they held when a simulation began. */
#pragma once

#include "bpf/walk/types.h"

#include <stdint.h>

enum {
    /* Bases below this are the first values of registers. */
    VALUE_CONSTANT = WALK_REGISTERS,
    VALUE_UNKNOWN,
    /* From here on, stack pointers that moved by an unknown amount: pushes and pops still pair up. */
    VALUE_FRESH,
};

#define VALUE_MAX_LOADS 2

/* base + offset[0]; then, for each load, the word there + the next offset. */
typedef struct {
    uint16_t base;
    uint16_t loads;
    int32_t offset[VALUE_MAX_LOADS + 1];
} Value;

#define SYMBOLIC_MAX_STORES 24

typedef struct {
    Value r[WALK_REGISTERS];
    struct {
        Value address, value;
    } stores[SYMBOLIC_MAX_STORES];
    uint16_t store_count;
    uint16_t fresh_count;
    bool overflowed; /* a store was forgotten, so no load can be trusted */
} Symbolic;

static inline Value value_of(unsigned base, int32_t offset)
{
    return (Value){.base = base, .offset = {offset}};
}

bool value_equal(Value a, Value b);
Value value_add(Value value, int64_t amount);
/* What was at this address when the simulation began. */
Value value_first_at(Value address);

void symbolic_init(Symbolic *state);
void symbolic_set(Symbolic *state, unsigned reg, Value value);
Value symbolic_load(const Symbolic *state, Value address);
void symbolic_store(Symbolic *state, Value address, Value value);
void symbolic_push(Symbolic *state, Value value);
Value symbolic_pop(Symbolic *state);

/* The rule under which the first frame's caller has this return address and fp, and the present bx. */
union walk_rule symbolic_rule(const Symbolic *state, Value return_address, Value fp);
