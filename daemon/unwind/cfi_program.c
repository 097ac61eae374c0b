#include "daemon/unwind/cfi_program.h"

#include <dwarf.h>

#define MAX_REMEMBERED 16
#define PRIMARY_MASK 0xc0
#define LARGEST_ADDEND (7 * WALK_WORD)

typedef struct {
    enum {
        PLACE_SAME,
        PLACE_UNDEFINED,
        PLACE_OFFSET,
        PLACE_REGISTER,
        PLACE_AT_FP,
        PLACE_OTHER
    } kind;
    int64_t value;
} Place;

enum {
    COLUMN_FP,
    COLUMN_BX,
    COLUMN_PC,
    COLUMN_IGNORED,
    COLUMNS
};

typedef struct {
    uint64_t cfa_register;
    int64_t cfa_offset;
    Cursor cfa_expression; /* in force if it has bytes */
    Place places[COLUMNS];
} State;

typedef struct {
    const Fde *fde;
    State state, initial, remembered[MAX_REMEMBERED];
    unsigned remembered_count;
} Machine;

static unsigned column_of(uint64_t reg)
{
    return reg == WALK_FP   ? COLUMN_FP
           : reg == WALK_BX ? COLUMN_BX
           : reg == WALK_PC ? COLUMN_PC
                            : COLUMN_IGNORED;
}

static int64_t factored(const Machine *machine, uint64_t value)
{
    return (int64_t)(value * (uint64_t)machine->fde->data_factor);
}

/* Functions that realign the stack save fp where the new fp points; no other expression matters. */
static Place expression_place(Cursor *program)
{
    Cursor expression = cursor_slice(program, cursor_uleb(program));
    bool at_fp = cursor_uint(&expression, 1) == DW_OP_breg0 + WALK_FP && cursor_sleb(&expression) == 0 &&
                 cursor_left(&expression) == 0;
    return (Place){at_fp ? PLACE_AT_FP : PLACE_OTHER, 0};
}

/* An instruction whose first operand is a register, and which says where that is saved. */
static void set_place(Machine *machine, uint8_t opcode, uint64_t reg, Cursor *program)
{
    Place *place = &machine->state.places[column_of(reg)];
    switch (opcode) {
    case DW_CFA_offset_extended:
        *place = (Place){PLACE_OFFSET, factored(machine, cursor_uleb(program))};
        break;
    case DW_CFA_offset_extended_sf:
        *place = (Place){PLACE_OFFSET, factored(machine, cursor_sleb(program))};
        break;
    case DW_CFA_restore_extended:
        *place = machine->initial.places[column_of(reg)];
        break;
    case DW_CFA_undefined:
        *place = (Place){PLACE_UNDEFINED, 0};
        break;
    case DW_CFA_same_value:
        *place = (Place){PLACE_SAME, 0};
        break;
    case DW_CFA_register:
        *place = (Place){PLACE_REGISTER, (int64_t)cursor_uleb(program)};
        break;
    case DW_CFA_expression:
        *place = expression_place(program);
        break;
    case DW_CFA_val_expression:
        cursor_take(program, cursor_uleb(program));
        *place = (Place){PLACE_OTHER, 0};
        break;
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
    case DW_CFA_GNU_negative_offset_extended:
        cursor_uleb(program);
        *place = (Place){PLACE_OTHER, 0};
        break;
    default:
        program->failed = true;
    }
}

static bool set_cfa(Machine *machine, uint8_t opcode, Cursor *program)
{
    State *state = &machine->state;
    if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_sf || opcode == DW_CFA_def_cfa_register) {
        state->cfa_register = cursor_uleb(program);
        state->cfa_expression = (Cursor){0};
    }
    if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_offset)
        state->cfa_offset = (int64_t)cursor_uleb(program);
    else if (opcode == DW_CFA_def_cfa_sf || opcode == DW_CFA_def_cfa_offset_sf)
        state->cfa_offset = factored(machine, cursor_sleb(program));
    else if (opcode == DW_CFA_def_cfa_expression)
        state->cfa_expression = cursor_slice(program, cursor_uleb(program));
    else
        return opcode == DW_CFA_def_cfa_register;
    return true;
}

/* Runs one instruction. Returns by how many code units it advances. */
static uint64_t run_instruction(Machine *machine, Cursor *program)
{
    uint8_t opcode = cursor_uint(program, 1), operand = opcode & ~PRIMARY_MASK;
    switch (opcode & PRIMARY_MASK ? opcode & PRIMARY_MASK : opcode) {
    case DW_CFA_advance_loc:
        return operand;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        return cursor_uint(program, 1u << (opcode - DW_CFA_advance_loc1));
    case DW_CFA_offset:
        set_place(machine, DW_CFA_offset_extended, operand, program);
        break;
    case DW_CFA_restore:
        set_place(machine, DW_CFA_restore_extended, operand, program);
        break;
    case DW_CFA_remember_state:
        if (machine->remembered_count < MAX_REMEMBERED)
            machine->remembered[machine->remembered_count++] = machine->state;
        else
            program->failed = true;
        break;
    case DW_CFA_restore_state:
        if (machine->remembered_count > 0)
            machine->state = machine->remembered[--machine->remembered_count];
        else
            program->failed = true;
        break;
    case DW_CFA_GNU_args_size:
        cursor_uleb(program);
        break;
    case DW_CFA_nop:
        break;
    default:
        if (!set_cfa(machine, opcode, program))
            set_place(machine, opcode, cursor_uleb(program), program);
    }
    return 0;
}

static bool take_bytes(Cursor *cursor, const uint8_t *expected, size_t size)
{
    const uint8_t *bytes = cursor_take(cursor, size);
    return bytes && memcmp(bytes, expected, size) == 0;
}

/* A PLT's entries are 16 bytes each, and push a word part-way:  + (((pc & 15) >= N) << 3) */
static bool apply_plt_expression(Cursor expression, uint64_t address, CfiRow *row)
{
    static const uint8_t before[] = {DW_OP_breg0 + WALK_PC, 0, DW_OP_lit15, DW_OP_and};
    static const uint8_t after[] = {DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus};
    enum {
        ENTRY_SIZE = 16
    };
    if (!take_bytes(&expression, before, sizeof before))
        return false;
    uint64_t pushed_from = cursor_uint(&expression, 1) - DW_OP_lit0;
    if (!take_bytes(&expression, after, sizeof after))
        return false;
    row->rule.offset += address % ENTRY_SIZE >= pushed_from ? WALK_WORD : 0;
    row->start = address;
    row->end = address + 1;
    return true;
}

/* What follows `register + offset` in a CFA expression. */
static bool apply_expression(Cursor expression, uint64_t address, CfiRow *row)
{
    if (cursor_left(&expression) == 0 || apply_plt_expression(expression, address, row))
        return !expression.failed;
    if (cursor_uint(&expression, 1) != DW_OP_deref)
        return false;
    uint64_t addend = 0;
    if (cursor_left(&expression) > 0)
        addend = cursor_uint(&expression, 1) == DW_OP_plus_uconst ? cursor_uleb(&expression) : UINT64_MAX;
    row->rule.kind = WALK_RULE_DEREF;
    row->rule.addend = addend / WALK_WORD;
    return addend <= LARGEST_ADDEND && addend % WALK_WORD == 0 && cursor_left(&expression) == 0;
}

static int8_t slot_of(Place place)
{
    if (place.kind == PLACE_SAME || place.kind == PLACE_AT_FP)
        return place.kind == PLACE_SAME ? WALK_SLOT_SAME : WALK_SLOT_AT_FP;
    if (place.kind != PLACE_OFFSET || place.value >= 0 || place.value < INT8_MIN * WALK_WORD)
        return WALK_SLOT_LOST;
    return (int8_t)(place.value / WALK_WORD);
}

static bool make_rule(const State *state, uint64_t address, CfiRow *row)
{
    Cursor expression = state->cfa_expression;
    uint64_t base = expression.size ? cursor_uint(&expression, 1) - DW_OP_breg0 : state->cfa_register;
    int64_t offset = expression.size ? cursor_sleb(&expression) : state->cfa_offset;
    Place pc = state->places[COLUMN_PC];
    bool on_stack = pc.kind == PLACE_OFFSET && pc.value == -WALK_WORD;
    bool in_register = pc.kind == PLACE_REGISTER && (uint64_t)pc.value < WALK_REGISTERS;
    if (base >= WALK_REGISTERS || offset < INT32_MIN / 2 || offset > INT32_MAX / 2 ||
        !(on_stack || in_register))
        return false;
    row->rule = (union walk_rule){
        .kind = WALK_RULE_CFA,
        .base = base,
        .offset = (int32_t)offset,
        .fp_slot = slot_of(state->places[COLUMN_FP]),
        .bx_slot = slot_of(state->places[COLUMN_BX]),
        .return_from = on_stack ? WALK_ON_STACK : pc.value,
    };
    return !expression.size || apply_expression(expression, address, row);
}

CfiRow cfi_program_run(const Fde *fde, uint64_t address)
{
    CfiRow row = {fde->start, fde->end, {.kind = WALK_RULE_SIGNAL}};
    if (fde->is_signal_frame)
        return row;

    Machine machine = {.fde = fde};
    Cursor common = fde->common_program, program = fde->program;
    while (cursor_left(&common) > 0)
        run_instruction(&machine, &common);
    machine.initial = machine.state;
    while (cursor_left(&program) > 0) {
        uint64_t advance = run_instruction(&machine, &program) * fde->code_factor;
        if (advance > address - row.start) {
            row.end = row.start + MIN(advance, row.end - row.start);
            break;
        }
        row.start += advance;
    }

    bool intact = !common.failed && !program.failed;
    if (intact && machine.state.places[COLUMN_PC].kind == PLACE_UNDEFINED)
        row.rule = (union walk_rule){.kind = WALK_RULE_ROOT};
    else if (!intact || !make_rule(&machine.state, address, &row))
        row.rule = (union walk_rule){.kind = WALK_RULE_NONE};
    return row;
}
