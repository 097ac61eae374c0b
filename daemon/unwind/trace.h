/* The user-space half of one sample: finished and repaired, but not yet named. */
#pragma once

#include "bpf/walk/types.h"

#include <stdint.h>

typedef struct {
    uint64_t time_ns; /* CLOCK_MONOTONIC */
    const struct walk_registers *top;
    const struct walk_frame *frames; /* leaf first */
    uint32_t depth;
    const struct walk_note *notes; /* in the order taken: the kernel's, then the daemon's */
    uint32_t note_count;
    bool described; /* the kernel knew the runtime, so that its parts of the walker ran at sample time */
    bool notes_cut;
    enum walk_end end;
} Trace;

/* An address inside the instruction that the frame is running: for a caller, its call. */
static inline uint64_t trace_address(const struct walk_frame *frame)
{
    return frame->pc - !(frame->flags & WALK_FRAME_EXACT);
}
