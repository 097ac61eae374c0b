/* Sorts the interpreter's own native functions by what they are to a Python programmer. */
#pragma once

#include "daemon/model/frames.h"

typedef enum {
    ROLE_LIBRARY, /* a builtin, the compiler, the collector, or code outside the interpreter: shown */
    ROLE_EVAL_LOOP,
    ROLE_CALL,      /* passes a call on: hidden */
    ROLE_PRIMITIVE, /* arithmetic, lookups, allocation: hidden when it works for hidden code */
    ROLE_UNNAMED,   /* stripped: hidden like a primitive, but it may be a piece of the eval loop */
} Role;

typedef struct Machinery Machinery;

/* `module` is the name of the interpreter's file. */
Machinery *machinery_new(FrameTable *frames, const char *module);
void machinery_free(Machinery *machinery);

Role machinery_role(Machinery *machinery, Frame *frame);
/* The same frame with FRAME_VM. Borrowed until the next sweep. */
Frame *machinery_hidden(Machinery *machinery, Frame *frame);
/* Stands for each trampoline of `-X perf`, whose name in the perf map would repeat a Python frame. */
Frame *machinery_trampoline(const Machinery *machinery);
