#include "daemon/runtimes/v8/stack.h"

/* In every version, the trampoline has built its frame within this many bytes, and takes it down later. */
#define TRAMPOLINE_PROLOGUE 256

/* Notes by the address of their frame. They are not in order: the kernel's and the daemon's may overlap. */
typedef struct {
    const struct walk_note *notes;
    uint32_t mask;
    uint16_t slots[4 * WALK_MAX_NOTES]; /* a note's index plus one */
} NoteIndex;

typedef struct {
    const V8StackContext *context;
    const Trace *trace;
    Namer *namer;
    NoteIndex index;
    bool in_handler; /* the frames so far are one bytecode handler */
} Stack;

static enum v8_note_kind kind_of(const struct walk_note *note)
{
    return note->small >> V8_NOTE_SHIFT;
}

const struct walk_note *v8_trace_heap(const Trace *trace)
{
    for (uint32_t i = 0; i < trace->note_count; i++)
        if (kind_of(&trace->notes[i]) == V8_NOTE_HEAP)
            return &trace->notes[i];
    return NULL;
}

static uint32_t first_slot(const NoteIndex *index, uint32_t at)
{
    return (walk_mix(at) >> 32) & index->mask;
}

static void index_notes(NoteIndex *index, const Trace *trace)
{
    uint32_t count = MIN(trace->note_count, WALK_MAX_NOTES);
    index->notes = trace->notes;
    index->mask = (2U << g_bit_storage(count)) - 1;
    memset(index->slots, 0, (index->mask + 1) * sizeof *index->slots);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t slot = first_slot(index, trace->notes[i].at);
        while (index->slots[slot])
            slot = (slot + 1) & index->mask;
        index->slots[slot] = i + 1;
    }
}

static V8Clues clues_at(const NoteIndex *index, uint32_t at)
{
    V8Clues clues = {0};
    for (uint32_t slot = first_slot(index, at); index->slots[slot]; slot = (slot + 1) & index->mask) {
        const struct walk_note *note = &index->notes[index->slots[slot] - 1];
        if (note->at != at)
            continue;
        if (kind_of(note) == V8_NOTE_IDENTITY) {
            clues.shared = note->word[0];
            clues.identity = note->word[1];
        } else if (kind_of(note) == V8_NOTE_SLOTS) {
            clues.offset = note->small & V8_NOTE_NUMBER;
            clues.bytecode = clues.offset ? note->word[0] : 0;
            clues.closure = note->word[1];
        }
        clues.tenant |= kind_of(note) == V8_NOTE_TENANT;
        clues.wasm |= kind_of(note) == V8_NOTE_WASM;
    }
    return clues;
}

static V8Clues clues_for(const NoteIndex *index, const struct walk_frame *frame)
{
    return frame->flags & WALK_FRAME_OWNS_FP ? clues_at(index, frame->fp) : (V8Clues){0};
}

static void push_site(Stack *stack, const V8Site *site)
{
    Frame *const *frames = v8_site_frames(site);
    for (unsigned i = 0; i < site->count; i++)
        stack->namer->push(stack->namer, frames[i]);
}

/* A function that we cannot name must not vanish: its callee would seem to be its caller's. */
static void push_unknown(Stack *stack, const V8Clues *clues)
{
    if (stack->trace->notes_cut && !clues->closure)
        stack->namer->truncate(stack->namer);
    else
        stack->namer->push(stack->namer, stack->context->unknown);
}

static void push_interpreted(Stack *stack, const V8Clues *clues)
{
    V8Isolate *isolate = stack->context->isolate;
    /* While it has the function compiled, the trampoline's frame is of another type. */
    if (!clues->closure && isolate && !stack->trace->notes_cut)
        return;

    uint64_t live_offset = stack->in_handler ? stack->trace->top->r[V8_OFFSET_REGISTER] : 0;
    const V8Site *cached = isolate && clues->bytecode && !live_offset
                               ? v8_isolate_cached(isolate, clues->bytecode + clues->offset)
                               : NULL;
    V8Site site = cached    ? *cached
                  : isolate ? v8_isolate_interpreted(isolate, clues, live_offset)
                            : (V8Site){0};
    if (site.count)
        push_site(stack, &site);
    else
        push_unknown(stack, clues);
}

static void push_builtin(Stack *stack, const struct walk_frame *frame, const V8Builtin *builtin,
                         uint32_t offset)
{
    V8Isolate *isolate = stack->context->isolate;
    if (builtin->role != V8_ROLE_INTERPRETER || frame->flags & WALK_FRAME_EXACT)
        stack->namer->push(stack->namer, builtin->frame);

    V8Clues clues = clues_for(&stack->index, frame);
    bool is_interpreter = builtin->role == V8_ROLE_INTERPRETER;
    if (!is_interpreter && builtin->role != V8_ROLE_TENANT && !clues.tenant)
        return;
    V8Site site = {0};
    if (clues.bytecode || (is_interpreter && !(frame->flags & WALK_FRAME_EXACT))) {
        push_interpreted(stack, &clues);
        return;
    }
    if (isolate && !is_interpreter) {
        site = v8_isolate_somewhere(isolate, &clues, V8_TIER_SPARKPLUG);
    } else if (isolate && offset < TRAMPOLINE_PROLOGUE) {
        V8Clues callee = clues_at(&stack->index, V8_AT_CALLEE);
        site = v8_isolate_somewhere(isolate, &callee, V8_TIER_IGNITION);
    }
    push_site(stack, &site);
    if (!site.count && !is_interpreter && (clues.shared || clues.tenant))
        push_unknown(stack, &clues);
}

/* WebAssembly lies outside the heap. Its leaves and jump tables have no frame to say what they are, but no
 * other such code is called from V8's; unless a collection has taken the page away since. */
static bool is_wasm_leaf(V8Isolate *isolate, V8CodeSearch search)
{
    return search == V8_CODE_FOREIGN &&
           (uint32_t)v8_heap_epoch(&isolate->catalog.heap) == isolate->moment.epoch;
}

static void push_nameless(Stack *stack, const struct walk_frame *frame, const V8Clues *clues, bool is_wasm)
{
    Frame *published = stack->namer->machine_frame(stack->namer, frame);
    if (published != stack->context->unknown)
        stack->namer->push(stack->namer, published);
    else if (is_wasm)
        stack->namer->push(stack->namer, stack->context->wasm);
    else
        push_unknown(stack, clues);
}

/* Code that is neither a builtin nor in the cache. */
static void push_generated(Stack *stack, const struct walk_frame *frame)
{
    V8Isolate *isolate = stack->context->isolate;
    V8Clues clues = clues_for(&stack->index, frame);
    V8CodeSearch search = V8_CODE_GONE;
    V8Site site = isolate && !clues.wasm ? v8_isolate_compiled(isolate, frame, &clues, &search) : (V8Site){0};
    bool frameless = !(frame->flags & WALK_FRAME_OWNS_FP) ||
                     (frame->flags & WALK_FRAME_EXACT && !clues.shared && !clues.closure);
    push_site(stack, &site);
    if (site.interpreter && (clues.bytecode || !(frame->flags & WALK_FRAME_EXACT)))
        push_interpreted(stack, &clues);
    /* The first instructions of code that no frame has claimed yet count as the call's. */
    if (!site.count && !site.interpreter && !(search == V8_CODE_FOUND && frameless))
        push_nameless(stack, frame, &clues, clues.wasm || (frameless && is_wasm_leaf(isolate, search)));
}

void v8_stack_name(const V8StackContext *context, const Trace *trace, Namer *namer)
{
    Stack stack;
    stack.context = context;
    stack.trace = trace;
    stack.namer = namer;
    stack.in_handler = false;
    index_notes(&stack.index, trace);

    V8Isolate *isolate = context->isolate;
    for (uint32_t i = 0; isolate && i < trace->depth; i++)
        if (trace->frames[i].flags & WALK_FRAME_GENERATED)
            __builtin_prefetch(v8_isolate_slot(isolate, trace_address(&trace->frames[i])));

    /* Builtins are found by the pc itself: they are padded, and the deoptimiser returns to their starts. */
    for (const struct walk_frame *frame = trace->frames; frame < trace->frames + trace->depth; frame++) {
        uint64_t address = trace_address(frame);
        const V8Builtin *builtin = NULL;
        const V8Site *site;
        uint32_t offset;
        if (!(frame->flags & WALK_FRAME_GENERATED))
            namer->push_machine(namer, frame);
        else if (context->builtins &&
                 (builtin = v8_builtins_at(context->builtins, context->home, isolate ? isolate->builtins : 0,
                                           frame->pc, &offset)))
            push_builtin(&stack, frame, builtin, offset);
        else if (isolate && (site = v8_isolate_cached(isolate, address)) && site->count)
            push_site(&stack, site);
        else
            push_generated(&stack, frame);
        stack.in_handler = frame == trace->frames && builtin && builtin->role == V8_ROLE_HANDLER;
    }
}
