/* A record of the ring buffer, taken apart in place. */
#pragma once

#include "bpf/abi.h"

#include <stddef.h>

typedef struct {
    const struct record *head;
    const __u64 *kernel;
    const struct record_user *user; /* NULL without a user stack, as is all that follows */
    const struct walk_frame *frames;
    const struct walk_note *notes;
    const struct record_top *top; /* may be NULL */
    const __u8 *stack;
} RawSample;

bool raw_sample_parse(RawSample *sample, const void *bytes, size_t size);
