/* Node.js: JavaScript frames read from V8's own heap. docs/node.md says how. */
#pragma once

#include "daemon/runtimes/v8/stack.h"

extern const RuntimeClass v8_class;

/* Enters the isolate that the trace ran in, if any. */
V8StackContext v8_enter(Runtime *runtime, const Trace *trace);
