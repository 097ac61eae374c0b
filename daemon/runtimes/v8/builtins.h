/* V8's embedded builtins, found through an isolate's own table of their entry points. That needs no
 * symbols, and also finds the copy that V8 may place beside an isolate's code. */
#pragma once

#include "daemon/runtimes/runtime.h"
#include "daemon/runtimes/v8/positions.h"

typedef enum {
    V8_ROLE_PLAIN,
    V8_ROLE_INTERPRETER, /* its frame is an interpreted function's */
    V8_ROLE_HANDLER,     /* runs one bytecode, whose offset it starts with in a register */
    V8_ROLE_TENANT,      /* jumped to from a function, whose frame it takes over */
} V8Role;

typedef struct {
    uint32_t offset; /* from the first builtin */
    V8Role role;
    uint64_t name; /* its address in the binary */
    Frame *frame;
} V8Builtin;

typedef struct V8Builtins V8Builtins;

/* NULL if the tables are not there, or not yet. `earlier`, which may be NULL, is another process's of this
 * binary. It says where to look, and is the result if this process's own tables agree with it. */
V8Builtins *v8_builtins_read(const RuntimeHome *home, V8Heap *heap, V8Builtins *earlier);
V8Builtins *v8_builtins_ref(V8Builtins *builtins);
void v8_builtins_unref(V8Builtins *builtins);

/* Where the isolate of this heap has its first builtin; 0 if that cannot be read. */
uint64_t v8_builtins_locate(const V8Builtins *builtins, V8Heap *heap);
/* The builtin at `address`, in the copy at `base` (which may be 0) or in the binary; else NULL. Sets the
 * offset `within` it. */
const V8Builtin *v8_builtins_at(V8Builtins *builtins, const RuntimeHome *home, uint64_t base,
                                uint64_t address, uint32_t *within);
const V8BytecodeSizes *v8_builtins_bytecode_sizes(const V8Builtins *builtins);
