/* Machine code in V8's heap, found from an address inside it: the function's own pointer may lead to other
 * code by then, after on-stack replacement or a deoptimisation. */
#pragma once

#include "daemon/runtimes/v8/positions.h"

typedef enum {
    V8_CODE_INTERPRETER, /* a copy of the trampoline, under --interpreted-frames-native-stack */
    V8_CODE_REGEXP,
    V8_CODE_WASM_WRAPPER,
    V8_CODE_SPARKPLUG,
    V8_CODE_MAGLEV,
    V8_CODE_TURBOFAN,
} V8CodeKind;

/* The objects that it points to hold for the epoch in which it was read. */
typedef struct {
    uint64_t start;
    uint32_t size; /* of the instructions; the safepoint table follows them */
    V8CodeKind kind;
    int32_t optimization_id; /* unique in the isolate; -1 for code without deoptimisation data */
    uint64_t object;         /* the Code */
    uint64_t data;           /* DeoptimizationData, or Sparkplug's bytecode */
    uint64_t table;          /* source positions, or Sparkplug's bytecode offsets */
} V8Code;

typedef enum {
    V8_CODE_FOUND,
    V8_CODE_GONE,    /* nothing is there now, or the process cannot be read */
    V8_CODE_FOREIGN, /* the address is not in this heap at all */
} V8CodeSearch;

V8CodeSearch v8_code_find(V8Heap *heap, uint64_t address, V8Code *code);
/* Reads the code whose first instruction is at `start`. */
bool v8_code_read(V8Heap *heap, uint64_t start, V8Code *code);

/* What optimised code was made from. Functions are SharedFunctionInfos. */
typedef struct {
    uint64_t shared;
    V8Position call; /* where it was inlined */
} V8Inlining;

/* Returns the outermost function, or 0, and appends to `inlinings` (of V8Inlining) in V8's numbering. */
uint64_t v8_code_functions(V8Heap *heap, const V8Code *code, GArray *inlinings);
