#include "daemon/profiler/stack_namer.h"

/* Inlined and hidden frames come on top of the walker's, so there is room for more than it takes. */
#define MAX_NAMED_FRAMES (ABI_MAX_KERNEL_FRAMES + 4 * WALK_MAX_FRAMES)

struct StackNamer {
    Namer interface;
    MachineNames *machine;
    Frame *unknown, *truncated, *unregistered;

    /* Of the sample in hand. */
    Subject *subject;
    JitMoment moment;
    bool is_recorded;
    NamedStack stack;
    Frame *frames[MAX_NAMED_FRAMES + 1];
};

static void push(Namer *interface, Frame *frame)
{
    StackNamer *namer = (StackNamer *)interface;
    if (namer->stack.is_cut || namer->stack.depth == MAX_NAMED_FRAMES) {
        namer->stack.is_cut = true;
        return;
    }
    __builtin_prefetch(&frame->store_slot); /* the sink will want it */
    namer->frames[namer->stack.depth++] = frame;
    namer->stack.has_unknown |= frame == namer->unknown;
}

/* A published name outranks a file's offset, since a stripped runtime publishes its builtins too. */
static NativeName name_machine(StackNamer *namer, const struct walk_frame *frame)
{
    Process *process = namer->subject->process;
    uint64_t address = trace_address(frame);
    const Mapping *mapping = maps_find(&process->maps, address);
    NativeName found = {.function = namer->unknown};
    if (mapping && mapping->kind == MAPPING_BINARY)
        found = machine_names_native(namer->machine, mapping, process->target, frame, namer->is_recorded);
    JitCode code;
    if (!found.is_symbol && frame->flags & WALK_FRAME_GENERATED &&
        subject_jit_code(namer->subject, address, namer->moment, &code))
        found.function = code.frame;
    return found;
}

static Frame *machine_frame(Namer *interface, const struct walk_frame *frame)
{
    return name_machine((StackNamer *)interface, frame).function;
}

static void push_machine(Namer *interface, const struct walk_frame *frame)
{
    NativeName name = name_machine((StackNamer *)interface, frame);
    for (Frame *const *inlined = name.inlined; inlined && *inlined; inlined++)
        push(interface, *inlined);
    push(interface, name.function);
}

static void truncate_stack(Namer *interface)
{
    ((StackNamer *)interface)->stack.is_cut = true;
}

static Frame *marker(FrameTable *frames, const char *name)
{
    return frame_ref(frame_table_intern(frames, &(FrameInfo){.name = name, .kind = FRAME_MARKER}));
}

StackNamer *stack_namer_new(FrameTable *frames, Sampler *sampler)
{
    StackNamer *namer = g_new0(StackNamer, 1);
    namer->interface = (Namer){push, machine_frame, push_machine, truncate_stack};
    namer->machine = machine_names_new(frames, sampler);
    namer->unknown = marker(frames, FRAME_NAME_UNKNOWN);
    namer->truncated = marker(frames, FRAME_NAME_TRUNCATED);
    namer->unregistered = marker(frames, FRAME_NAME_UNREGISTERED);
    return namer;
}

void stack_namer_free(StackNamer *namer)
{
    if (!namer)
        return;
    machine_names_free(namer->machine);
    frame_unref(namer->unknown);
    frame_unref(namer->truncated);
    frame_unref(namer->unregistered);
    g_free(namer);
}

MachineNames *stack_namer_machine_names(StackNamer *namer)
{
    return namer->machine;
}

static void name_user_stack(StackNamer *namer, Runtime *reader, const Trace *trace)
{
    if (reader)
        reader->class->name_stack(reader, trace, &namer->interface);
    else
        for (uint32_t i = 0; i < trace->depth; i++)
            push_machine(&namer->interface, &trace->frames[i]);
    namer->stack.is_cut |= trace->end != WALK_WHOLE;
}

NamedStack stack_namer_name(StackNamer *namer, Subject *subject, Runtime *reader, const RawSample *sample,
                            const Trace *trace)
{
    namer->subject = subject;
    namer->is_recorded = sample->head->stream != ABI_STREAM_HISTORY;
    namer->stack = (NamedStack){.frames = namer->frames};
    /* Below the interrupted instruction come return addresses, which may lie just past their function. */
    for (unsigned i = 0; i < sample->head->kernel_depth; i++)
        push(&namer->interface, machine_names_kernel(namer->machine, sample->kernel[i] - (i > 0)));
    if (trace) {
        namer->moment = (JitMoment){trace->time_ns, sample->user->perf_map_size};
        name_user_stack(namer, reader, trace);
    }
    if (namer->stack.is_cut)
        namer->frames[namer->stack.depth++] = namer->truncated;
    if (namer->stack.depth == 0)
        push(&namer->interface, namer->unknown);
    return namer->stack;
}

NamedStack stack_namer_unregistered(StackNamer *namer)
{
    return (NamedStack){.frames = &namer->unregistered, .depth = 1};
}
