/* Bytes that the kernel copied at sample time, standing in for the memory that they came from. */
#pragma once

#include "daemon/process/memory.h"

typedef struct {
    Memory memory;
    uint64_t start;
    const uint8_t *bytes;
    size_t size;
    const Memory *elsewhere; /* asked for what the copy lacks; may be NULL */
} Snapshot;

Snapshot snapshot_of(uint64_t start, const void *bytes, size_t size, const Memory *elsewhere);
