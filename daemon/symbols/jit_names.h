/* Each runtime's way of spelling a function in a perf map or jitdump, turned into a frame. */
#pragma once

#include "daemon/model/frames.h"

#include <stdbool.h>

#define JIT_MAX_NAME 4096 /* what a longer name has beyond this is not read */

/* V8 also announces bytecode, which lies in its heap, is never sampled, and rarely has an address twice.
 * `name` need not end in a NUL, but in a newline at least. */
bool jit_is_bytecode(uint64_t start, uint64_t size, const char *name);

/* Takes `name` apart in place. */
Frame *jit_name_to_frame(FrameTable *frames, char *name);
