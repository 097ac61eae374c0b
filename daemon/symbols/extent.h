/* A range of addresses. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t address, size;
} Extent;

static inline bool extent_holds(Extent extent, uint64_t address)
{
    return address >= extent.address && address - extent.address < extent.size;
}
