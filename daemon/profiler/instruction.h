/* As much of an instruction as it takes to step through code. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint32_t size;   /* 1 for a byte that starts no instruction */
    uint64_t target; /* of a direct call or jump; else 0 */
} Instruction;

Instruction instruction_decode(const uint8_t *bytes, size_t size, uint64_t address);
