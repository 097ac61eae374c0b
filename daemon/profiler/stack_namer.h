/* Names the frames of one sample: the kernel's, then the runtime's or the machine's. */
#pragma once

#include "daemon/profiler/machine_names.h"
#include "daemon/profiler/subject.h"

typedef struct StackNamer StackNamer;

typedef struct {
    Frame *const *frames; /* leaf first; valid until the next call */
    uint32_t depth;
    bool is_cut;
    bool has_unknown;
} NamedStack;

StackNamer *stack_namer_new(FrameTable *frames, Sampler *sampler);
void stack_namer_free(StackNamer *namer);
MachineNames *stack_namer_machine_names(StackNamer *namer);

/* `trace` is NULL for a sample without a user stack. `reader` is the runtime to name it with, or NULL. */
NamedStack stack_namer_name(StackNamer *namer, Subject *subject, Runtime *reader, const RawSample *sample,
                            const Trace *trace);
/* The stack of a process that is counted by name alone. */
NamedStack stack_namer_unregistered(StackNamer *namer);
