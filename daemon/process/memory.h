/* Bytes that someone else controls, by address: a process's memory, a file, or a test's buffer. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct Memory Memory;
struct Memory {
    /* Returns how many bytes it could read from the start of the range. */
    size_t (*read)(const Memory *memory, uint64_t address, void *out, size_t size);
};

static inline bool memory_read(const Memory *memory, uint64_t address, void *out, size_t size)
{
    return memory->read(memory, address, out, size) == size;
}

/* 0 if it cannot be read. */
static inline uint64_t memory_word(const Memory *memory, uint64_t address)
{
    uint64_t word = 0;
    return memory_read(memory, address, &word, sizeof word) ? word : 0;
}
