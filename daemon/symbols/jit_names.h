/* Each runtime's way of spelling a function in a perf map or jitdump, turned into a frame. */
#pragma once

#include "daemon/model/frames.h"

#define JIT_MAX_NAME 4096 /* what a longer name has beyond this is not read */

/* Takes `name` apart in place. */
Frame *jit_name_to_frame(FrameTable *frames, char *name);
