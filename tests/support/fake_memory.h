/* A target's memory that is one buffer of the test's own. */
#pragma once

#include "daemon/process/memory.h"

typedef struct {
    Memory memory;
    uint64_t base;
    const uint8_t *bytes;
    size_t size;
} FakeMemory;

FakeMemory fake_memory(uint64_t base, const void *bytes, size_t size);
