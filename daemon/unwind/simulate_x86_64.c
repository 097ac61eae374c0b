/* A depth-first search through x86-64 code, on symbolic registers. Conditions are not evaluated: the
 * stack's shape at a point is the same on every path, so any path that reaches an exit will do. */
#include "daemon/unwind/simulate.h"

#include "bpf/walk/rules.h"
#include "daemon/unwind/symbolic.h"

#include <Zydis/Zydis.h>
#include <glib.h>

#define INSTRUCTION_BUDGET 4000
/* How much further to look for a certain answer once there is a doubtful one. */
#define SECOND_OPINION_BUDGET 60
/* How far to follow a new frame, to see whether the code returns with it still in place. */
#define NEW_FRAME_BUDGET 80
#define MAX_BRANCHES 24
#define VISIT_BITS 10
/* Twice, so that a loop's body can run once before its exit is taken. */
#define MAX_VISITS 2
#define SHORT_LOOP 24
#define MAX_ENTRY_BYTES 64
#define NO_REGISTER WALK_REGISTERS

typedef struct {
    ZydisDecoder decoder;
    const Memory *code;
    uint64_t start;
    size_t size;
    uint8_t bytes[256];
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
} Reader;

typedef struct {
    uint64_t pc;
    Symbolic state;
} Path;

typedef enum {
    PATH_GOES_ON,
    PATH_DEAD,
    PATH_SETTLED,
} PathStatus;

typedef struct {
    Reader reader;
    SimulateMode mode;
    Path path;
    Path branches[MAX_BRANCHES];
    unsigned branch_count;
    uint8_t visits[1 << VISIT_BITS];
    unsigned budget;
    Simulation result;
    bool built_frame; /* on this path, which `result` is of */
    bool copies_stack;
    unsigned counter; /* the register that says how far that copy has come, if it is under way */
} Search;

static void reader_init(Reader *reader, const Memory *code)
{
    ZydisDecoderInit(&reader->decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    reader->code = code;
    reader->start = reader->size = 0;
}

static bool decode_buffered(Reader *reader, uint64_t pc)
{
    uint64_t offset = pc - reader->start;
    ZydisDecoderContext context;
    return offset < reader->size &&
           ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&reader->decoder, &context, reader->bytes + offset,
                                                      reader->size - offset, &reader->instruction)) &&
           ZYAN_SUCCESS(ZydisDecoderDecodeOperands(&reader->decoder, &context, &reader->instruction,
                                                   reader->operands, reader->instruction.operand_count));
}

static bool decode(Reader *reader, uint64_t pc)
{
    if (decode_buffered(reader, pc))
        return true;
    reader->start = pc;
    reader->size = reader->code->read(reader->code, pc, reader->bytes, sizeof reader->bytes);
    return decode_buffered(reader, pc);
}

static unsigned register_number(ZydisRegister reg)
{
    static const uint8_t by_encoding[] = {WALK_RAX, WALK_RCX, WALK_RDX, WALK_RBX,
                                          WALK_RSP, WALK_RBP, WALK_RSI, WALK_RDI};
    unsigned encoding =
        ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg) - ZYDIS_REGISTER_RAX;
    return encoding < G_N_ELEMENTS(by_encoding) ? by_encoding[encoding] : MIN(encoding, NO_REGISTER);
}

static unsigned operand_register(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? register_number(operand->reg.value) : NO_REGISTER;
}

static Value register_value(const Symbolic *state, ZydisRegister reg)
{
    unsigned number = register_number(reg);
    return number == NO_REGISTER ? value_of(VALUE_UNKNOWN, 0) : state->r[number];
}

static Value address_of(const Symbolic *state, const ZydisDecodedOperand *operand)
{
    Value address = value_add(register_value(state, operand->mem.base), operand->mem.disp.value);
    if (operand->mem.index == ZYDIS_REGISTER_NONE)
        return address;
    Value index = register_value(state, operand->mem.index);
    return index.base == VALUE_CONSTANT ? value_add(address, (int64_t)index.offset[0] * operand->mem.scale)
                                        : value_of(VALUE_UNKNOWN, 0);
}

static Value read_operand(const Symbolic *state, const ZydisDecodedOperand *operand)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return value_add(value_of(VALUE_CONSTANT, 0), operand->imm.value.s);
    if (operand->size != 64)
        return value_of(VALUE_UNKNOWN, 0);
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY ? symbolic_load(state, address_of(state, operand))
                                                      : register_value(state, operand->reg.value);
}

static void write_operand(Symbolic *state, const ZydisDecodedOperand *operand, Value value)
{
    if (operand->size != 64 && !(operand->size == 32 && value.base == VALUE_CONSTANT))
        value = value_of(VALUE_UNKNOWN, 0);
    unsigned reg = operand_register(operand);
    if (reg != NO_REGISTER)
        symbolic_set(state, reg, value);
    else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
        symbolic_store(state, address_of(state, operand), value);
}

static void forget_outputs(Symbolic *state, const Reader *reader)
{
    for (unsigned i = 0; i < reader->instruction.operand_count; i++)
        if (reader->operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            write_operand(state, &reader->operands[i], value_of(VALUE_UNKNOWN, 0));
}

static void add_operand(Symbolic *state, const ZydisDecodedOperand *operands, int sign)
{
    Value amount = read_operand(state, &operands[1]);
    write_operand(state, &operands[0],
                  amount.base == VALUE_CONSTANT
                      ? value_add(read_operand(state, &operands[0]), (int64_t)sign * amount.offset[0])
                      : value_of(VALUE_UNKNOWN, 0));
}

/* Everything but changes of control. */
static void execute(Symbolic *state, const Reader *reader)
{
    const ZydisDecodedOperand *operands = reader->operands;
    switch (reader->instruction.mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
        symbolic_push(state, read_operand(state, &operands[0]));
        break;
    case ZYDIS_MNEMONIC_POP:
        write_operand(state, &operands[0], symbolic_pop(state));
        break;
    case ZYDIS_MNEMONIC_LEAVE:
        symbolic_set(state, WALK_SP, state->r[WALK_FP]);
        symbolic_set(state, WALK_FP, symbolic_pop(state));
        break;
    case ZYDIS_MNEMONIC_MOV:
        write_operand(state, &operands[0], read_operand(state, &operands[1]));
        break;
    case ZYDIS_MNEMONIC_LEA:
        write_operand(state, &operands[0], address_of(state, &operands[1]));
        break;
    case ZYDIS_MNEMONIC_ADD:
        add_operand(state, operands, 1);
        break;
    case ZYDIS_MNEMONIC_SUB:
        add_operand(state, operands, -1);
        break;
    case ZYDIS_MNEMONIC_XOR: {
        unsigned reg = operand_register(&operands[0]);
        bool clears = reg != NO_REGISTER && reg == operand_register(&operands[1]);
        write_operand(state, &operands[0], value_of(clears ? VALUE_CONSTANT : VALUE_UNKNOWN, 0));
        break;
    }
    default:
        forget_outputs(state, reader);
    }
}

static PathStatus settle(Search *search, union walk_rule rule, bool doubtful)
{
    if (search->built_frame)
        return PATH_SETTLED;
    if (rule.kind == WALK_RULE_NONE || (doubtful && search->result.doubtful))
        return PATH_DEAD;
    search->result.rule = rule;
    search->result.doubtful = doubtful;
    if (!doubtful)
        return PATH_SETTLED;
    search->budget = MIN(search->budget, SECOND_OPINION_BUDGET);
    return PATH_DEAD;
}

static PathStatus settle_framed(Search *search)
{
    return settle(search, rule_frame_pointer(WALK_RULE_CFA), false);
}

/* At a return or a tail call, the return address is on top of the stack. */
static PathStatus leave_code(Search *search, bool doubtful)
{
    const Symbolic *state = &search->path.state;
    return settle(search, symbolic_rule(state, symbolic_load(state, state->r[WALK_SP]), state->r[WALK_FP]),
                  doubtful);
}

/* Code that returns with the frame that it built has built it for its caller, as V8's baseline prologue does.
 * What was taken for its own return address is then that caller's. */
static PathStatus return_with_new_frame(Search *search)
{
    const Symbolic *state = &search->path.state;
    union walk_rule *built = &search->result.rule;
    union walk_rule own = symbolic_rule(state, symbolic_load(state, state->r[WALK_SP]), value_of(WALK_FP, 0));
    if (own.kind == WALK_RULE_CFA && built->kind == WALK_RULE_CFA && built->base == WALK_SP) {
        own.kind = WALK_RULE_PROLOGUE;
        own.base = WALK_SP;
        own.offset = built->offset - WALK_WORD;
        *built = own;
    }
    return PATH_SETTLED;
}

/* Either the first frame's fp has just been popped, or a frame is being built under its return address. */
static PathStatus after_fp_changed(Search *search)
{
    const Symbolic *state = &search->path.state;
    Value fp = state->r[WALK_FP];
    if (search->built_frame || value_equal(fp, value_first_at(value_of(WALK_FP, 0))))
        return settle_framed(search);
    if (fp.base != state->r[WALK_SP].base || fp.loads != state->r[WALK_SP].loads)
        return PATH_GOES_ON;
    Value saved = symbolic_load(state, fp);
    if (!value_equal(saved, value_of(WALK_FP, 0)) && !(saved.base == WALK_SP && saved.loads == 1))
        return PATH_GOES_ON;
    PathStatus status =
        settle(search, symbolic_rule(state, symbolic_load(state, value_add(fp, WALK_WORD)), saved), false);
    if (status != PATH_SETTLED || search->mode != SIMULATE_THOROUGH)
        return status;
    search->built_frame = true;
    search->branch_count = 0;
    search->budget = NEW_FRAME_BUDGET;
    return PATH_GOES_ON;
}

static bool proves_frame(const Search *search)
{
    const Reader *reader = &search->reader;
    if (search->mode != SIMULATE_CONVENTIONAL ||
        !value_equal(search->path.state.r[WALK_FP], value_of(WALK_FP, 0)))
        return false;
    for (unsigned i = 0; i < reader->instruction.operand_count_visible; i++) {
        const ZydisDecodedOperand *operand = &reader->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == ZYDIS_REGISTER_RBP &&
            operand->mem.disp.value < 0)
            return true;
    }
    return reader->instruction.mnemonic == ZYDIS_MNEMONIC_CALL;
}

/* A switch jumps through an indexed table, or adds a table's entry to its base just before the jump. */
static bool is_switch(const Reader *reader, uint64_t pc)
{
    enum {
        REX_W = 0x48,
        REX_MASK = 0xf8,
        ADD_TO_RM = 0x01,
        ADD_TO_REG = 0x03,
        BOTH_REGISTERS = 0xc0
    };
    const ZydisDecodedOperand *target = &reader->operands[0];
    if (target->type == ZYDIS_OPERAND_TYPE_MEMORY)
        return target->mem.index != ZYDIS_REGISTER_NONE;
    uint8_t add[3];
    if (!memory_read(reader->code, pc - sizeof add, add, sizeof add) || (add[0] & REX_MASK) != REX_W ||
        (add[1] != ADD_TO_RM && add[1] != ADD_TO_REG) || add[2] < BOTH_REGISTERS)
        return false;
    unsigned sum =
        add[1] == ADD_TO_RM ? (add[0] & 1) << 3 | (add[2] & 7) : (add[0] & 4) << 1 | (add[2] >> 3 & 7);
    return ZYDIS_REGISTER_RAX + sum == target->reg.value;
}

static PathStatus branch(Search *search, uint64_t pc)
{
    const Reader *reader = &search->reader;
    if (reader->operands[0].type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
        /* One of a switch's cases follows it. */
        return is_switch(reader, pc) ? PATH_GOES_ON : leave_code(search, true);

    uint8_t *visits = &search->visits[walk_mix(pc) >> (64 - VISIT_BITS)];
    if (*visits == MAX_VISITS)
        return PATH_DEAD;
    ++*visits;
    uint64_t next = search->path.pc, target = next + reader->operands[0].imm.value.u;
    bool always = reader->instruction.mnemonic == ZYDIS_MNEMONIC_JMP;
    /* A short loop may move the return address, so it runs once. */
    bool taken = always || (*visits == 1 && pc - target < SHORT_LOOP);
    if (!always && search->branch_count < MAX_BRANCHES) {
        search->branches[search->branch_count] = search->path;
        search->branches[search->branch_count++].pc = taken ? next : target;
    }
    search->path.pc = taken ? target : next;
    return PATH_GOES_ON;
}

/* A store to [sp + 8 * counter] is a loop that copies the stack, and may move the return address. */
static void note_stack_copy(Search *search)
{
    const ZydisDecodedOperand *target = &search->reader.operands[0];
    if (target->type != ZYDIS_OPERAND_TYPE_MEMORY || target->mem.base != ZYDIS_REGISTER_RSP ||
        target->mem.index == ZYDIS_REGISTER_NONE || search->copies_stack)
        return;
    unsigned reg = register_number(target->mem.index);
    search->copies_stack = true;
    if (reg != NO_REGISTER && value_equal(search->path.state.r[reg], value_of(reg, 0)))
        search->counter = reg;
}

static PathStatus step(Search *search)
{
    Reader *reader = &search->reader;
    Symbolic *state = &search->path.state;
    uint64_t pc = search->path.pc;
    if (!decode(reader, pc))
        return PATH_DEAD;
    search->path.pc += reader->instruction.length;
    if (proves_frame(search))
        return settle_framed(search);

    ZydisMnemonic mnemonic = reader->instruction.mnemonic;
    if (mnemonic == ZYDIS_MNEMONIC_INT3 || mnemonic == ZYDIS_MNEMONIC_UD2 || mnemonic == ZYDIS_MNEMONIC_HLT)
        return PATH_DEAD;
    if (mnemonic == ZYDIS_MNEMONIC_RET)
        return search->built_frame ? return_with_new_frame(search) : leave_code(search, false);
    if (mnemonic == ZYDIS_MNEMONIC_CALL) {
        symbolic_set(state, WALK_RAX, value_of(VALUE_UNKNOWN, 0));
        return search->built_frame ? PATH_DEAD : PATH_GOES_ON;
    }
    if (mnemonic == ZYDIS_MNEMONIC_JMP || reader->instruction.meta.category == ZYDIS_CATEGORY_COND_BR)
        return branch(search, pc);

    bool sets_fp =
        mnemonic == ZYDIS_MNEMONIC_LEAVE ||
        (reader->instruction.operand_count > 0 && operand_register(&reader->operands[0]) == WALK_FP &&
         reader->operands[0].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE);
    if (mnemonic == ZYDIS_MNEMONIC_MOV)
        note_stack_copy(search);
    execute(state, reader);
    return sets_fp ? after_fp_changed(search) : PATH_GOES_ON;
}

static bool is_as_at_first(const Symbolic *state)
{
    return state->store_count == 0 && value_equal(state->r[WALK_SP], value_of(WALK_SP, 0)) &&
           value_equal(state->r[WALK_FP], value_of(WALK_FP, 0));
}

static bool went_straight_on(const Reader *reader)
{
    return reader->instruction.mnemonic != ZYDIS_MNEMONIC_JMP &&
           reader->instruction.mnemonic != ZYDIS_MNEMONIC_CALL;
}

/* Starts from `path`. */
static void run(Search *search)
{
    uint64_t pc = search->path.pc;
    search->branch_count = 0;
    search->built_frame = search->copies_stack = false;
    search->counter = NO_REGISTER;
    memset(search->visits, 0, sizeof search->visits);
    search->result = (Simulation){.rule = {.kind = WALK_RULE_NONE, .generated = 1}, .reach = 1};

    bool unchanged = true;
    for (search->budget = INSTRUCTION_BUDGET; search->budget > 0; search->budget--) {
        uint64_t before = search->path.pc;
        PathStatus status = step(search);
        unchanged = unchanged && status == PATH_GOES_ON && search->path.pc > before &&
                    went_straight_on(&search->reader) && is_as_at_first(&search->path.state);
        if (unchanged)
            search->result.reach = search->path.pc - pc + 1;
        if (status == PATH_SETTLED || (status == PATH_DEAD && search->branch_count == 0))
            break;
        if (status == PATH_DEAD)
            search->path = search->branches[--search->branch_count];
    }
    union walk_rule rule = search->result.rule;
    if (search->copies_stack || rule.return_from != WALK_ON_STACK ||
        (rule.base != WALK_SP && rule.base != WALK_FP))
        search->result.reach = 1;
}

Simulation simulate_from(const Memory *code, uint64_t pc, SimulateMode mode,
                         const struct walk_registers *registers)
{
    Search search;
    reader_init(&search.reader, code);
    search.mode = mode;
    search.path.pc = pc;
    symbolic_init(&search.path.state);
    run(&search);
    if (search.counter == NO_REGISTER || !registers || rule_owns_fp(search.result.rule))
        return search.result;

    search.path.pc = pc;
    symbolic_init(&search.path.state);
    symbolic_set(&search.path.state, search.counter,
                 value_add(value_of(VALUE_CONSTANT, 0), (int64_t)registers->r[search.counter]));
    run(&search);
    search.result.reach = 0;
    return search.result;
}

bool simulate_may_return_soon(const Memory *code, uint64_t pc)
{
    enum {
        RET = 0xc3,
        PUSH = 0x50,
        PUSH_MASK = 0xf8,
        LONGEST_EPILOGUE = 24
    };
    uint8_t bytes[LONGEST_EPILOGUE];
    if (!memory_read(code, pc, bytes, sizeof bytes))
        return true;
    for (size_t i = 1; i < sizeof bytes; i++)
        if (bytes[i] == RET && (bytes[i - 1] & PUSH_MASK) == PUSH)
            return true;
    return false;
}

bool simulate_is_entry(const Memory *code, uint64_t start, uint64_t pc)
{
    if (pc - start > MAX_ENTRY_BYTES)
        return false;
    Reader reader;
    reader_init(&reader, code);
    Symbolic state;
    symbolic_init(&state);
    for (; start < pc; start += reader.instruction.length) {
        if (!decode(&reader, start) || !went_straight_on(&reader))
            return false;
        execute(&state, &reader);
        if (!is_as_at_first(&state))
            return false;
    }
    return start == pc;
}
