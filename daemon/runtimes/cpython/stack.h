/* Weaves a sample's Python frames into its machine frames. */
#pragma once

#include "daemon/runtimes/cpython/functions.h"
#include "daemon/runtimes/cpython/machinery.h"
#include "daemon/runtimes/runtime.h"

typedef struct {
    FrameTable *frames;
    Machinery *machinery;
    CodeCache *codes;
} PythonNames;

/* Returns false if it cut the stack at a call of the eval loop whose Python frames it does not have. */
bool python_stack_name(const PythonNames *names, const Trace *trace, Namer *namer);
