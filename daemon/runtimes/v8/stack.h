/* Names the frames of one trace. */
#pragma once

#include "daemon/runtimes/v8/builtins.h"
#include "daemon/runtimes/v8/isolate.h"

typedef struct {
    const RuntimeHome *home;
    V8Builtins *builtins; /* NULL until an isolate of this binary has been met */
    V8Isolate *isolate;   /* NULL if the trace has no JavaScript frame; else entered */
    Frame *unknown, *wasm;
    V8BlockCache *blocks;
} V8StackContext;

/* The note that says which heap the trace ran on, and when; NULL if there is none. */
const struct walk_note *v8_trace_heap(const Trace *trace);

void v8_stack_name(const V8StackContext *context, const Trace *trace, Namer *namer);
