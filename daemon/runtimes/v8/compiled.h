/* One piece of machine code that has been read: the frames for each address in it. */
#pragma once

#include "daemon/runtimes/v8/catalog.h"
#include "daemon/runtimes/v8/deopt.h"

#define V8_NAME_REGEXP "[regexp]"
#define V8_NAME_WASM "[wasm]"

typedef struct {
    V8Function *function;
    V8Position call; /* where in which of the code's functions it was inlined */
} V8Inlined;

typedef struct {
    V8Code code;
    /* It is known to have been at this address from the first of these epochs, in which it was read, to
     * the last; and `code` points to where its objects were in `current`. */
    int64_t first, last;
    uint64_t current;

    V8Function *function; /* NULL if it is not JavaScript, or unclaimed */
    V8Inlined *inlined;
    uint32_t inlined_count;
    GBytes *table;      /* source positions; or Sparkplug's steps, once its function has positions */
    GArray *safepoints; /* with `exits`: read when first needed */
    V8Exits exits;
    V8Sites sites;
    uint8_t idle_sweeps; /* since it was last used */
} V8Compiled;

/* NULL if it cannot be read. */
V8Compiled *v8_compiled_new(V8Catalog *catalog, const V8Code *code);
void v8_compiled_free(V8Compiled *compiled);
size_t v8_compiled_size(const V8Compiled *compiled);

/* JavaScript without deoptimisation data does not say whose it is: only a frame that runs it does. */
bool v8_code_is_anonymous(const V8Code *code);
/* Gives such code its function, which may be NULL. False if it is. */
bool v8_compiled_claim(V8Compiled *compiled, V8Function *function);
/* Is the same code still in place? Updates `code` and `current`. */
bool v8_compiled_refresh(V8Compiled *compiled, V8Heap *heap);

/* `offset` counts from the code's start: where it was interrupted, or else a return address. */
V8Site v8_compiled_site(V8Compiled *compiled, V8Catalog *catalog, const V8BytecodeSizes *sizes,
                        uint32_t offset, bool is_return);
/* The same for JavaScript, without keeping it: up to V8_MAX_INLINE_DEPTH frames. Returns how many, or 0. */
size_t v8_compiled_frames_at(V8Compiled *compiled, V8Catalog *catalog, const V8BytecodeSizes *sizes,
                             uint32_t offset, bool is_return, Frame **frames);
/* The frames, innermost first, for a position that the code records. Returns how many; 0 if it is bad. */
size_t v8_compiled_frames(const V8Compiled *compiled, FrameTable *table, V8Position position, Frame **frames,
                          size_t limit);
