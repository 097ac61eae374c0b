/* Names the walker's notes. What is known of a function is kept once, however many workers run it; each
 * process keeps only which of its code objects is which function. */
#pragma once

#include "daemon/model/frames.h"
#include "daemon/runtimes/cpython/layout.h"

typedef struct FunctionPool FunctionPool;
typedef struct CodeCache CodeCache;

FunctionPool *function_pool_new(FrameTable *frames);
void function_pool_free(FunctionPool *pool);

/* The arguments must outlive the cache. */
CodeCache *code_cache_new(FunctionPool *pool, const PythonLayout *layout, const Memory *memory);
void code_cache_free(CodeCache *cache);

/* Call about once a second: renews the allowance of bytes to read, and forgets what has long been unused. */
void code_cache_refill(CodeCache *cache);
/* Borrowed until the next sweep; NULL if the code object went before it could be read. */
Frame *code_cache_frame(CodeCache *cache, const struct walk_note *note);
