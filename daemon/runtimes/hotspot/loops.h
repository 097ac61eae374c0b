/* Finds where a loop closes in compiled code. */
#pragma once

#include "daemon/process/memory.h"

#define LOOP_MAX_TAIL 64

/* If the code from `start` jumps back to before it within `size` bytes, the length up to the end of that
 * jump; else 0. */
size_t loop_tail_length(const Memory *memory, uint64_t start, size_t size);
