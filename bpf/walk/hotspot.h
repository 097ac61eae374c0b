/* HotSpot's part of the walker: it unwinds every frame in the code cache, and notes what names it. */
#pragma once

#include "bpf/walk/hotspot_frozen.h"

#ifdef __bpf__
WALK_INLINE enum walk_step hotspot_simulate(struct walk *w __attribute__((unused)))
{
    return WALK_STEP_STOP;
}
#else
#include "daemon/unwind/simulate.h"

typedef struct {
    Memory memory;
    struct walk *walk;
} HotspotCode;

static inline size_t hotspot_read_code(const Memory *memory, uint64_t address, void *out, size_t size)
{
    return walk_read(((const HotspotCode *)memory)->walk, address, out, size) ? size : 0;
}

/* For a state that the kernel deferred: has the walker follow a rule worked out from the instructions. */
WALK_INLINE enum walk_step hotspot_simulate(struct walk *w)
{
    HotspotCode code = {{hotspot_read_code}, w};
    Simulation found =
        simulate_from(&code.memory, w->at.pc, SIMULATE_THOROUGH, hotspot_has_registers(w) ? &w->top : NULL);
    hotspot_state(w)->pc = w->at.pc;
    hotspot_note_blob(w, 0, w->at.sp);
    if (found.rule.kind == WALK_RULE_NONE || found.doubtful)
        return hotspot_stop(w, WALK_NO_RULE);
    w->end = WALK_RUNNING;
    w->rule = found.rule;
    w->rule_pc = 0;
    return WALK_STEP_DEFAULT;
}
#endif

/* The first 8 bytes of the names of blobs that have a shape of their own. */
#define HOTSPOT_NAME_ADAPTERS 0x204932432f433249ull       /* "I2C/C2I adapters" */
#define HOTSPOT_NAME_METHOD_HANDLES 0x6148646f6874654dull /* "MethodHandles adapters" */
#define HOTSPOT_NAME_UPCALL 0x735f6c6c61637075ull         /* "upcall_stub" */
#define HOTSPOT_NAME_UNWIND 0x655f646e69776e75ull         /* "unwind_exception Runtime1 stub" */

WALK_FUNCTION(hotspot_leave_other_blob)
{
    struct hotspot_state *state = hotspot_state(w);
    __u64 name = hotspot_read(w, hotspot_read(w, state->blob + hotspot_vm(w)->blob.name, 8), 8);
    bool is_adapter = name == HOTSPOT_NAME_ADAPTERS || name == HOTSPOT_NAME_METHOD_HANDLES;
    if (is_adapter && hotspot_has_registers(w))
        return hotspot_leave_adapter(w, name != HOTSPOT_NAME_ADAPTERS || hotspot_adapter_has_sender_sp(w));
    if (!w->at.exact && name == HOTSPOT_NAME_UNWIND)
        return hotspot_leave_unwinding(w);
    if (!w->at.exact && name == HOTSPOT_NAME_UPCALL) {
        hotspot_note_blob(w, 0, 0);
        return hotspot_leave_call_stub(w);
    }
    if (!is_adapter && (w->at.exact || hotspot_is_return(w, w->at.pc)))
        return hotspot_leave_stub(w);
    hotspot_note_blob(w, 0, 0);
    return hotspot_stop(w, WALK_NO_RULE);
}

WALK_INLINE enum walk_step hotspot_leave_blob(struct walk *w)
{
    struct hotspot_state *state = hotspot_state(w);
    state->pc = w->at.pc;
    if (hotspot_find_blob(w))
        return hotspot_stop(w, WALK_NO_RULE);
    if (w->at.exact && state->compile_id)
        return hotspot_leave_interrupted(w);
    if (!w->at.exact && state->compile_id && hotspot_may_be_in_barrier(w))
        return hotspot_stop(w, WALK_DEFERRED);
    if (!w->at.exact && state->frame_size)
        return hotspot_leave_caller(w);
    return hotspot_leave_other_blob(w);
}

WALK_INLINE enum walk_step hotspot_step(struct walk *w)
{
    const struct hotspot_description *vm = hotspot_vm(w);
    __u64 pc = w->at.pc;
    if (!hotspot_is_code(w, pc))
        return WALK_STEP_DEFAULT;
    if (hotspot_is_interpreter(w, pc))
        return hotspot_leave_interpreted(w);
    if (pc == vm->call_stub_return) {
        hotspot_note(w, HOTSPOT_STUB, 0, 0);
        return hotspot_leave_call_stub(w);
    }
    if (pc == vm->continuations.barrier)
        return hotspot_leave_barrier(w);
    if (pc >= vm->continuations.thaw && pc < vm->continuations.thaw_end)
        return hotspot_leave_thaw(w);
    enum walk_step step = hotspot_leave_blob(w);
    return step == WALK_STEP_STOP && w->end == WALK_DEFERRED ? hotspot_simulate(w) : step;
}

WALK_INLINE void hotspot_finish(struct walk *w)
{
    if (w->end == WALK_DEFERRED && !w->note_count)
        hotspot_note(w, HOTSPOT_EPOCH, 0, 0);
}
