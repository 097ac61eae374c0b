#include "daemon/runtimes/cpython/stack.h"

#include <string.h>

/* Far more than the eval loop's machine frame takes. A wider step leads to another stack. */
#define MAX_EVAL_FRAME_BYTES (64 << 10)
#define NOWHERE UINT32_MAX

/* The notes of the Python frames that one call of the eval loop runs: from `first` up to `end`. */
typedef struct {
    uint16_t first, end;
} Call;

typedef struct {
    Frame *frame; /* NULL for a trampoline */
    Call call;    /* all 0 if it has none */
    uint8_t role;
    bool hidden;
} Slot;

typedef struct {
    const PythonNames *names;
    const Trace *trace;
    Namer *namer;
    Slot *slots; /* one for each machine frame */
    uint32_t depth;
    uint32_t note_count;
    uint32_t placed; /* the notes from here on belong to none of the machine frames */
} Weave;

static Call call_from(const Weave *weave, uint32_t first)
{
    uint32_t end = first + 1;
    while (end < weave->note_count && !weave->trace->notes[end - 1].at)
        end++;
    return (Call){first, end};
}

/* Calls come in the order of the stack but for those of subinterpreters, so the search starts at `from`. */
static uint32_t find_holder(const Weave *weave, uint32_t address, uint32_t from)
{
    const struct walk_frame *frames = weave->trace->frames;
    for (uint32_t tried = 0, i = from; tried + 1 < weave->depth; tried++, i++) {
        if (i + 1 >= weave->depth)
            i = 0;
        uint32_t size = frames[i + 1].sp - frames[i].sp;
        if (address - frames[i].sp < size && size <= MAX_EVAL_FRAME_BYTES)
            return i;
    }
    return NOWHERE;
}

static void place_calls(Weave *weave)
{
    for (uint32_t holder = 0; weave->placed < weave->note_count;) {
        Call call = call_from(weave, weave->placed);
        uint32_t at = weave->trace->notes[call.end - 1].at;
        holder = at ? find_holder(weave, at - CPYTHON_NOTE_LAST, holder) : NOWHERE;
        if (holder == NOWHERE || weave->slots[holder].call.end)
            return;
        weave->slots[holder].call = call;
        weave->placed = call.end;
    }
}

static bool is_generated(const Weave *weave, uint32_t index)
{
    return weave->trace->frames[index].flags & WALK_FRAME_GENERATED;
}

static void assign_roles(Weave *weave)
{
    for (uint32_t i = 0; i < weave->depth; i++) {
        Slot *slot = &weave->slots[i];
        if (is_generated(weave, i) && i > 0 && slot[-1].role == ROLE_EVAL_LOOP) {
            slot->role = ROLE_CALL;
            continue;
        }
        slot->frame = weave->namer->machine_frame(weave->namer, &weave->trace->frames[i]);
        if (slot->call.end)
            slot->role = ROLE_EVAL_LOOP;
        else if (is_generated(weave, i) && !slot->frame->info.module)
            slot->role = ROLE_PRIMITIVE; /* CPython's own JIT, or a trampoline on top */
        else
            slot->role = machinery_role(weave->names->machinery, slot->frame);
    }

    bool hidden = false;
    for (uint32_t i = weave->depth; i-- > 0;) {
        Role role = weave->slots[i].role;
        hidden = role == ROLE_EVAL_LOOP || role == ROLE_CALL ||
                 (hidden && (role == ROLE_PRIMITIVE || role == ROLE_UNNAMED));
        weave->slots[i].hidden = hidden;
    }
}

/* The first machine frame that may run Python frames of which there are no notes, or the depth. */
static uint32_t find_break(const Weave *weave)
{
    const Trace *trace = weave->trace;
    bool complete = trace->described && !trace->notes_cut && weave->placed == weave->note_count;
    uint32_t past_calls = 0, loops = 0;
    for (uint32_t i = 0; i < weave->depth; i++) {
        loops += weave->slots[i].role == ROLE_EVAL_LOOP;
        if (weave->slots[i].call.end)
            past_calls = i + 1;
    }

    bool innermost = true;
    for (uint32_t i = 0; i < weave->depth; i++) {
        const Slot *slot = &weave->slots[i];
        bool may_be_eval_loop = slot->role == ROLE_UNNAMED && i >= past_calls && i + 1 < weave->depth;
        if (may_be_eval_loop && !complete && trace->end == WALK_WHOLE)
            return i;
        if (slot->role != ROLE_EVAL_LOOP)
            continue;
        /* The innermost call may be in its prologue or epilogue, where it runs no frame. */
        bool between_frames = innermost && (i < past_calls || (complete && i == 0 && loops == 1));
        if (!slot->call.end && !between_frames)
            return i;
        if (trace->notes_cut && weave->note_count && slot->call.end == weave->note_count)
            return i;
        innermost = false;
    }
    return weave->depth;
}

static void push_unknown(const Weave *weave)
{
    FrameInfo info = {.name = FRAME_NAME_UNKNOWN, .kind = FRAME_MARKER};
    weave->namer->push(weave->namer, frame_table_intern(weave->names->frames, &info));
}

static void push_call(const Weave *weave, Call call)
{
    for (uint32_t i = call.first; i < call.end; i++) {
        const struct walk_note *note = &weave->trace->notes[i];
        if (!note->word[0])
            continue;
        Frame *frame = code_cache_frame(weave->names->codes, note);
        if (frame)
            weave->namer->push(weave->namer, frame);
        else
            push_unknown(weave);
    }
}

/* The eval loop works for the Python frames that it runs, so it goes on top of them. */
static void push_slot(const Weave *weave, uint32_t index)
{
    const Slot *slot = &weave->slots[index];
    if (!slot->frame)
        weave->namer->push(weave->namer, machinery_trampoline(weave->names->machinery));
    else if (slot->hidden)
        weave->namer->push(weave->namer, machinery_hidden(weave->names->machinery, slot->frame));
    else
        weave->namer->push_machine(weave->namer, &weave->trace->frames[index]);
    push_call(weave, slot->call);
}

/* Python frames are known even where the machine frames between them are not: [unknown] stands for those.
 * `adjoins` says that the last machine frame pushed runs the first of them. */
static void push_unplaced(const Weave *weave, bool adjoins)
{
    for (uint32_t first = weave->placed; first < weave->note_count; adjoins = false) {
        Call call = call_from(weave, first);
        if (!adjoins)
            push_unknown(weave);
        push_call(weave, call);
        first = call.end;
    }
}

bool python_stack_name(const PythonNames *names, const Trace *trace, Namer *namer)
{
    Slot slots[WALK_MAX_FRAMES];
    Weave weave = {.names = names,
                   .trace = trace,
                   .namer = namer,
                   .slots = slots,
                   .depth = MIN(trace->depth, WALK_MAX_FRAMES),
                   .note_count = MIN(trace->note_count, WALK_MAX_NOTES)};
    memset(slots, 0, weave.depth * sizeof *slots);
    place_calls(&weave);
    assign_roles(&weave);

    uint32_t stop = find_break(&weave);
    bool broken = stop < weave.depth, placed_beyond = false;
    for (uint32_t i = 0; i < weave.depth; i++) {
        if (i <= stop)
            push_slot(&weave, i);
        else
            placed_beyond |= slots[i].call.end != 0;
    }
    /* After the outermost machine frame there is no place for more. */
    if (!placed_beyond && (broken || trace->end != WALK_WHOLE))
        push_unplaced(&weave, broken && slots[stop].role == ROLE_EVAL_LOOP);
    if (broken || weave.placed < weave.note_count)
        namer->truncate(namer);
    return !broken;
}
