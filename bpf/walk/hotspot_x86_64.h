/* HotSpot's frames on x86-64, whole and half-built. Slots are in words.
 *
 *     interpreted                          compiled
 *        +1  return address                   sp + size  caller's sp
 *     fp  0  caller's fp                             -1  return address
 *        -1  caller's sp                             -2  caller's fp; fp itself holds anything
 *        -2  own sp while calling, else 0
 *        -3  Method                           sp         a multiple of 16
 *        -7  locals
 *        -8  bytecode pointer, as last saved
 *
 * Each hotspot_leave_ function notes the frame at `at` and moves to its caller. It returns a walk_step. */
#pragma once

#include "bpf/walk/hotspot_code.h"

enum hotspot_slot {
    HOTSPOT_SLOT_RETURN = 1,
    HOTSPOT_SLOT_SENDER_SP = -1,
    HOTSPOT_SLOT_LAST_SP = -2,
    HOTSPOT_SLOT_METHOD = -3,
    HOTSPOT_SLOT_LOCALS = -7,
    HOTSPOT_SLOT_BYTECODE = -8,
};

/* The interpreter's registers. */
enum hotspot_register {
    HOTSPOT_ENTRY_RETURN = WALK_RAX,
    HOTSPOT_ENTRY_METHOD = WALK_RBX,
    HOTSPOT_ENTRY_SENDER_SP = WALK_R13,
    HOTSPOT_BYTECODE = WALK_R13,
    HOTSPOT_EXIT_RETURN = WALK_R13,
    HOTSPOT_EXIT_SENDER_SP = WALK_RBX,
};

/* The first bytes of instructions, as little-endian numbers. */
enum hotspot_instruction {
    X86_PUSH_RBP = 0x55,
    X86_POP = 0x58, /* plus a register's number */
    X86_POP_MASK = 0xf8,
    X86_REX_B = 0x41, /* before it, for the upper eight */
    X86_POP_RBP = 0x5d,

    X86_CALL = 0xe8,
    X86_POP_R13 = 0x5d41,
    X86_MOV_R10_IMM64 = 0xba49,
    X86_JMP_RCX = 0xe1ff,

    X86_CALL_REGISTER = 0xd0ff,
    X86_CALL_REGISTER_MASK = 0xf8ff,
    X86_CALL_R10 = 0xd2ff41,
    X86_MOV_RBP_RSP = 0xec8b48,
    X86_MOV_RSP_RBX = 0xe38b48,
    X86_MOV_R13_RSP = 0xec8b4c,
    X86_LEA_R13_RSP = 0x6c8d4c,
    X86_SUB_RSP_IMM8 = 0xec8348,
    X86_SUB_RSP_IMM32 = 0xec8148,
    X86_ADD_RSP_IMM8 = 0xc48348,
    X86_STORE_RBP_DISP8 = 0x6c8948,
    X86_STORE_RBP_DISP32 = 0xac8948,
    X86_POST_CALL_NOP = 0x841f0f,
};

#define HOTSPOT_ALIGNMENT 16
/* The smallest frame of a compiled method that makes a call. */
#define HOTSPOT_MIN_CALLER_FRAME 32
/* How many words a stub may push without building a frame. */
#define HOTSPOT_MAX_PUSHES 24
#define HOTSPOT_MAX_STUB_FRAME 8192

/* `count` bytes, at most 8, of the code that was last read. */
WALK_INLINE __u64 hotspot_code_at(struct walk *w, __u32 offset, __u32 count)
{
    __u64 bytes = 0;
    for (__u32 i = 0; i < count; i++)
        bytes |= (__u64)hotspot_state(w)->code[offset + i] << 8 * i;
    return bytes;
}

WALK_INLINE bool hotspot_has_registers(const struct walk *w)
{
    return w->depth == 1;
}

WALK_INLINE bool hotspot_callee_is_native(const struct walk *w)
{
    return w->depth > 1 && !(w->frames[(w->depth - 2) % WALK_MAX_FRAMES].flags & WALK_FRAME_GENERATED);
}

/* Compiled code hands some stubs their arguments by pushing them, and pops them right after the call. Given
 * the 8 bytes after such a call, this is how far sp is below the frame. */
WALK_INLINE __u64 hotspot_pushed_arguments(__u64 code)
{
    __u64 size = 0;
    for (int i = 0; i < 2; i++, code >>= 8) {
        if ((__u8)code == X86_REX_B)
            code >>= 8;
        if ((code & X86_POP_MASK) != X86_POP)
            break;
        size += WALK_WORD;
    }
    return size;
}

/* Sets `target` to where the call before `pc` goes, or to 0 if that is unknown. Fails if there is none. */
WALK_FUNCTION(hotspot_call_target)
{
    enum {
        FAR_CALL = 13,
        NEAR_CALL = 5
    };
    struct hotspot_state *state = hotspot_state(w);
    state->target = 0;
    if (!hotspot_is_code(w, state->pc) || !walk_read(w, state->pc - FAR_CALL, state->code, FAR_CALL))
        return 1;
    if (hotspot_code_at(w, 0, 2) == X86_MOV_R10_IMM64 && hotspot_code_at(w, FAR_CALL - 3, 3) == X86_CALL_R10)
        state->target = hotspot_code_at(w, 2, 8);
    else if (hotspot_code_at(w, FAR_CALL - NEAR_CALL, 1) == X86_CALL)
        state->target = state->pc + (__s32)hotspot_code_at(w, FAR_CALL - 4, 4);
    else
        return (hotspot_code_at(w, FAR_CALL - 2, 2) & X86_CALL_REGISTER_MASK) != X86_CALL_REGISTER;
    return 0;
}

/* The interpreter pushes its return addresses, so they follow no call. */
WALK_INLINE bool hotspot_is_return(struct walk *w, __u64 pc)
{
    hotspot_state(w)->pc = pc;
    return hotspot_is_interpreter(w, pc) || hotspot_call_target(w) == 0;
}

/* The first instructions of an interpreted method, up to the one that sets fp:
 *
 *     ...; pop rax; ...; push rax; push rbp; mov rbp, rsp */
WALK_INLINE enum walk_step hotspot_leave_entry(struct walk *w, const struct hotspot_entry *entry,
                                               __u64 offset)
{
    __u64 pc = w->top.r[HOTSPOT_ENTRY_RETURN];
    if (offset <= entry->pop || offset > entry->push)
        pc = hotspot_slot(w, w->at.sp, offset == entry->push + 2u);
    hotspot_note_method(w, 0, w->top.r[HOTSPOT_ENTRY_METHOD], 0);
    return hotspot_move(w, pc, w->top.r[HOTSPOT_ENTRY_SENDER_SP], w->at.fp);
}

/* The last ones, after the method has given up its frame:
 *
 *     leave; pop r13; mov rsp, rbx; ...; jmp r13 */
WALK_INLINE enum walk_step hotspot_leave_exit(struct walk *w)
{
    __u64 code = hotspot_read(w, w->at.pc, 8);
    __u64 pc = w->top.r[HOTSPOT_EXIT_RETURN], sp = w->top.r[HOTSPOT_EXIT_SENDER_SP];
    if ((__u16)code == X86_POP_R13 && (code >> 16 & 0xffffff) == X86_MOV_RSP_RBX)
        pc = hotspot_slot(w, w->at.sp, 0);
    else if ((code & 0xffffff) != X86_MOV_RSP_RBX && (sp != w->at.sp || hotspot_is_interpreter(w, pc)))
        return WALK_STEP_DEFAULT;
    if (!hotspot_is_code(w, pc))
        return WALK_STEP_DEFAULT;
    hotspot_note(w, HOTSPOT_STUB, 0, 0);
    return hotspot_move(w, pc, sp, w->at.fp);
}

/* WALK_STEP_DEFAULT if the interpreter is not between two frames. */
WALK_FUNCTION(hotspot_leave_frameless_interpreter)
{
    const struct hotspot_description *vm = hotspot_vm(w);
    for (int i = 0; i < HOTSPOT_MAX_ENTRIES; i++) {
        __u64 offset = w->at.pc - vm->interpreter_start - vm->entries[i].start;
        if (offset <= vm->entries[i].push + 2u)
            return hotspot_leave_entry(w, &vm->entries[i], offset);
    }
    return hotspot_leave_exit(w);
}

/* The interpreter also runs with no frame of its own, as when an exception has just left one. Then fp may be
 * that of a frame further up, with compiled ones in between. Such a frame is in a call, far above sp. */
WALK_INLINE bool hotspot_fp_is_current(struct walk *w)
{
    __s64 last_sp = hotspot_slot(w, w->at.fp, HOTSPOT_SLOT_LAST_SP);
    if (last_sp == 0 || w->at.sp > w->at.fp + HOTSPOT_SLOT_LAST_SP * WALK_WORD)
        return true;
    if (last_sp < 0) /* newer versions count words from fp */
        last_sp = w->at.fp + (__u64)last_sp * WALK_WORD;
    return (__u64)last_sp < w->at.sp + HOTSPOT_MIN_CALLER_FRAME ||
           (__u64)last_sp == w->top.r[HOTSPOT_ENTRY_SENDER_SP];
}

/* A slot of the frame at fp, or `otherwise` if it has yet to be pushed. */
WALK_INLINE __u64 hotspot_pushed(struct walk *w, enum hotspot_slot slot, __u64 otherwise)
{
    bool pending = hotspot_has_registers(w) && w->at.sp > w->at.fp + (__s64)slot * WALK_WORD;
    return pending ? otherwise : hotspot_slot(w, w->at.fp, slot);
}

WALK_FUNCTION(hotspot_leave_interpreted)
{
    if (hotspot_has_registers(w) && hotspot_leave_frameless_interpreter(w) == WALK_STEP_DONE)
        return WALK_STEP_DONE;
    /* Upwards, so that no part of the stack is copied twice. */
    __u64 bytecode = hotspot_pushed(w, HOTSPOT_SLOT_BYTECODE, 0) & HOTSPOT_ADDRESS_MASK;
    __u64 method = hotspot_pushed(w, HOTSPOT_SLOT_METHOD, w->top.r[HOTSPOT_ENTRY_METHOD]);
    bool is_current = (w->depth > 1 && !hotspot_callee_is_native(w)) || hotspot_fp_is_current(w);
    __u64 sp = hotspot_pushed(w, HOTSPOT_SLOT_SENDER_SP, w->top.r[HOTSPOT_ENTRY_SENDER_SP]);
    __u64 fp = hotspot_slot(w, w->at.fp, 0), pc = hotspot_slot(w, w->at.fp, HOTSPOT_SLOT_RETURN);
    if (w->at.fp < w->at.sp || !is_current || !hotspot_is_code(w, pc))
        return hotspot_stop(w, WALK_NO_RULE);

    __s64 distance = w->top.r[HOTSPOT_BYTECODE] - bytecode;
    if (hotspot_has_registers(w) && distance == (__s16)distance)
        bytecode |= (__u64)distance << HOTSPOT_TAG_SHIFT;
    hotspot_note_method(w, 0, method, bytecode);
    return hotspot_move(w, pc, sp, fp);
}

/* Leaves the blob just found, if the word below `sp` can be its return address. */
WALK_INLINE enum walk_step hotspot_return_below(struct walk *w, __u64 tag, __u64 sp, bool fp_saved)
{
    __u64 pc = hotspot_slot(w, sp, -1);
    if (sp == w->at.sp || !hotspot_is_code(w, pc))
        return hotspot_stop(w, WALK_DEFERRED);
    hotspot_note_blob(w, tag, w->at.sp);
    return hotspot_move(w, pc, sp, fp_saved ? hotspot_slot(w, sp, -2) : w->at.fp);
}

/* Compiled code that was interrupted. If sp is out of alignment, either the return address is on top, or a
 * word that has been pushed for a moment. Three other states are told by their instructions:
 *
 *     push rbp; [mov rbp, rsp;] HERE sub rsp, N
 *     sub rsp, N; HERE mov [rsp + N - 8], rbp
 *     add rsp, N; HERE pop rbp */
WALK_FUNCTION(hotspot_leave_interrupted)
{
    enum {
        PC = 8,
        SUB_LENGTH = 7,
        CALL_LENGTH = 5
    };
    const struct hotspot_state *state = hotspot_state(w);
    __u64 sp = w->at.sp, above = sp + state->frame_size;
    if (!walk_read(w, w->at.pc - PC, hotspot_state(w)->code, 3 * PC))
        return hotspot_stop(w, WALK_DEFERRED);
    __u64 next = hotspot_code_at(w, PC, 3);
    if (sp % HOTSPOT_ALIGNMENT && hotspot_is_code(w, hotspot_slot(w, sp, 0)))
        return hotspot_return_below(w, HOTSPOT_EDGE, sp + WALK_WORD, false);
    if (sp % HOTSPOT_ALIGNMENT)
        return hotspot_return_below(w, 0, above + WALK_WORD, true);

    bool builds = next == X86_SUB_RSP_IMM8 || next == X86_SUB_RSP_IMM32 || next == X86_MOV_RBP_RSP;
    bool pushed = state->code[PC - 1] == X86_PUSH_RBP || hotspot_code_at(w, PC - 3, 3) == X86_MOV_RBP_RSP;
    if (state->code[PC] == X86_POP_RBP || (builds && pushed))
        return hotspot_return_below(w, HOTSPOT_EDGE, sp + 2 * WALK_WORD, true);
    if ((next == X86_STORE_RBP_DISP8 || next == X86_STORE_RBP_DISP32) &&
        hotspot_code_at(w, PC - SUB_LENGTH, 3) == X86_SUB_RSP_IMM32)
        return hotspot_return_below(w, HOTSPOT_EDGE, above, false);

    __u64 after_call =
        state->code[PC] == X86_CALL ? hotspot_code_at(w, PC + CALL_LENGTH, 4) : hotspot_code_at(w, PC, 4);
    return hotspot_return_below(w, 0, above + hotspot_pushed_arguments(after_call), true);
}

/* For compiled code that has called native code. A method's native wrapper keeps fp, and the compilers mark
 * their ordinary calls with a no-op. */
WALK_INLINE bool hotspot_may_be_in_barrier(struct walk *w)
{
    return hotspot_vm(w)->barriers_move_sp && hotspot_callee_is_native(w) &&
           w->at.fp + 2 * WALK_WORD != w->at.sp + hotspot_state(w)->frame_size &&
           hotspot_read(w, w->at.pc, 3) != X86_POST_CALL_NOP;
}

/* A blob with a frame of a fixed size, in a call. */
WALK_INLINE enum walk_step hotspot_leave_caller(struct walk *w)
{
    const struct hotspot_state *state = hotspot_state(w);
    __u64 sp = w->at.sp + state->frame_size;
    if (state->compile_id && state->last_stub == w->depth - 1)
        sp += hotspot_pushed_arguments(hotspot_read(w, w->at.pc, 4));
    return hotspot_return_below(w, 0, sp, true);
}

/* On the way into the interpreter, an adapter notes the caller's sp in r13, moves sp, and jumps to rcx. */
WALK_FUNCTION(hotspot_adapter_has_sender_sp)
{
    if (!walk_read(w, w->at.pc, hotspot_state(w)->code, HOTSPOT_CODE_WINDOW))
        return false;
    for (__u32 i = 0; i + 3 <= HOTSPOT_CODE_WINDOW; i++) {
        __u64 bytes = hotspot_code_at(w, i, 3);
        if (bytes == X86_MOV_R13_RSP || bytes == X86_LEA_R13_RSP)
            return false;
        if ((__u16)bytes == X86_JMP_RCX)
            return true;
    }
    return false;
}

/* Adapters build no frame, and hold the return address in rax while they move the stack. */
WALK_INLINE enum walk_step hotspot_leave_adapter(struct walk *w, bool has_sender_sp)
{
    __u64 pc = w->top.r[HOTSPOT_ENTRY_RETURN], sp = w->at.sp;
    if (!hotspot_is_return(w, pc)) {
        pc = hotspot_slot(w, sp, 0);
        sp += WALK_WORD;
        if (!hotspot_is_return(w, pc))
            return hotspot_stop(w, WALK_NO_RULE);
    }
    hotspot_note_blob(w, 0, 0);
    return hotspot_move(w, pc, has_sender_sp ? w->top.r[HOTSPOT_ENTRY_SENDER_SP] : sp, w->at.fp);
}

/* Is the word below `sp` the return address of a call into the blob just found? */
WALK_INLINE bool hotspot_called_from_below(struct walk *w, __u64 sp)
{
    struct hotspot_state *state = hotspot_state(w);
    state->pc = hotspot_slot(w, sp, -1);
    return hotspot_call_target(w) == 0 && state->target >= state->blob && state->target <= w->at.pc;
}

/* Hand-written stubs say nothing about their frames. Most build one on fp; the rest only push. */
WALK_FUNCTION(hotspot_leave_stub)
{
    struct hotspot_state *state = hotspot_state(w);
    __u64 sp = w->at.sp, above_fp = w->at.fp + 2 * WALK_WORD;
    bool has_frame = w->at.fp - sp < HOTSPOT_MAX_STUB_FRAME && hotspot_called_from_below(w, above_fp);
    /* The top word of a frame that has not been filled in may be left over from some other call. */
    if (w->at.exact && sp % HOTSPOT_ALIGNMENT &&
        (has_frame ? hotspot_called_from_below(w, sp + WALK_WORD)
                   : hotspot_is_return(w, hotspot_slot(w, sp, 0))))
        return hotspot_return_below(w, 0, sp + WALK_WORD, false);
    if (has_frame || above_fp == sp + state->frame_size)
        return hotspot_return_below(w, 0, above_fp, true);
    for (int pushes = 0; pushes < HOTSPOT_MAX_PUSHES; pushes++) {
        sp += WALK_WORD;
        if (!hotspot_called_from_below(w, sp))
            continue;
        /* The interpreter needs its fp back, and only the stub's instructions tell where that is. */
        if (hotspot_is_interpreter(w, state->pc))
            break;
        return hotspot_return_below(w, 0, sp, false);
    }
    return hotspot_stop(w, WALK_DEFERRED);
}

/* A method that lets an exception go removes its frame and jumps here. The stub aligns sp for its call. */
WALK_INLINE enum walk_step hotspot_leave_unwinding(struct walk *w)
{
    bool aligned = hotspot_read(w, w->at.pc, 3) == X86_ADD_RSP_IMM8;
    return hotspot_return_below(w, 0, w->at.sp + (aligned ? 2 : 1) * WALK_WORD, false);
}

/* A stub through which native code calls Java. */
WALK_INLINE enum walk_step hotspot_leave_call_stub(struct walk *w)
{
    __u64 fp = w->at.fp;
    if (fp < w->at.sp)
        return hotspot_stop(w, WALK_NO_RULE);
    return hotspot_move(w, hotspot_slot(w, fp, HOTSPOT_SLOT_RETURN), fp + 2 * WALK_WORD,
                        hotspot_slot(w, fp, 0));
}
