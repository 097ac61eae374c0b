/* Turns what the kernel sent into a true stack of machine frames: finishes a deferred walk from the copy of
 * the stack, checks and repairs a guessed top, and cuts off whatever cannot be trusted. */
#pragma once

#include "bpf/walk/rules.h"
#include "daemon/capture/raw_sample.h"
#include "daemon/process/maps.h"
#include "daemon/unwind/trace.h"

typedef struct Unwinder Unwinder;

/* The process that a sample came from. */
typedef struct {
    Maps *maps; /* those that a walk passes through are marked `needed` */
    const Memory *memory;
    const struct walk_runtime *runtime;
    bool plain;     /* its generated code pushes nothing but fp before it has a frame */
    bool irregular; /* its generated code does not keep the frame-pointer convention */
    /* The first instruction of the generated code at the top of a trace, or 0. May be NULL. */
    uint64_t (*top_code_start)(void *context, const Trace *trace);
    void *context;
} UnwindScene;

Unwinder *unwinder_new(struct rule_cache *rules);
void unwinder_free(Unwinder *unwinder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Unwinder, unwinder_free)

/* The sample must have a user stack. The trace lasts as long as the sample, and until the next call. */
void unwinder_run(Unwinder *unwinder, const UnwindScene *scene, const RawSample *sample, Trace *trace);
