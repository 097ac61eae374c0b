/* A V8 heap, laid out as Node 24's, that a test builds in a buffer of its own. */
#pragma once

#include "daemon/runtimes/v8/isolate.h"
#include "tests/support/fake_memory.h"

#define FAKE_V8_BASE UINT64_C(0x7f0000040000)
#define FAKE_V8_BYTES 32768
#define FAKE_V8_CODE_SIZE 256

/* Instance types of strings. */
enum {
    FAKE_V8_WIDE = 32,
    FAKE_V8_NARROW = 40,
    FAKE_V8_CONS = 41,
    FAKE_V8_EXTERNAL = 42,
    FAKE_V8_SLICED = 43,
    FAKE_V8_THIN = 45,
};

typedef struct {
    FakeMemory memory;
    V8Layout layout;
    RuntimeHome home;
    V8Isolate *isolate;
    uint64_t heap;
    size_t used; /* set it back to have addresses used again */
    int32_t scripts, literals, optimizations;
    uint64_t maps[512];
    uint8_t bytes[FAKE_V8_BYTES];
} FakeV8;

FakeV8 *fake_v8_new(void);
/* With the offsets of another version's row, and Node 24's constants. */
FakeV8 *fake_v8_new_as(const V8Layout *row);
void fake_v8_free(FakeV8 *v8);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FakeV8, fake_v8_free)

/* Objects are tagged pointers. */
uint64_t fake_v8_object(FakeV8 *v8, int type, size_t size);
void fake_v8_set(FakeV8 *v8, uint64_t object, size_t offset, uint64_t value, size_t size);
uint64_t fake_v8_get(FakeV8 *v8, uint64_t object, size_t offset);
uint64_t fake_v8_smi(int32_t value);
uint64_t fake_v8_string(FakeV8 *v8, const char *text);
/* A cons, sliced, thin or external string. */
uint64_t fake_v8_composite(FakeV8 *v8, int type, uint32_t length, uint64_t first, uint64_t second);
uint64_t fake_v8_bytes(FakeV8 *v8, const void *bytes, size_t size);

typedef struct {
    int32_t code_offset;
    V8Position position;
} FakeV8Entry;

uint64_t fake_v8_positions(FakeV8 *v8, const FakeV8Entry *entries, size_t count);

uint64_t fake_v8_script(FakeV8 *v8, const char *name, const char *source);
/* A SharedFunctionInfo, with 16 one-byte bytecodes and no positions for them. */
uint64_t fake_v8_function(FakeV8 *v8, uint64_t script, const char *name, int32_t start);
/* What the walker notes of its frame at first sight, when it is at its `offset`th bytecode. */
V8Clues fake_v8_clues(FakeV8 *v8, uint64_t function, uint32_t offset);

/* Each returns the first instruction. Sparkplug's code has 16 bytes for its prologue and for each bytecode.
 */
uint64_t fake_v8_sparkplug(FakeV8 *v8, uint64_t function);
/* From offset 64 to 128 it runs `inlined` at its start, called from `call` in the script. */
uint64_t fake_v8_turbofan(FakeV8 *v8, uint64_t function, uint64_t inlined, int32_t call);
/* No positions. A check at offset 8 and a call that returns to 32 are in `inlined`; from there it returns. */
uint64_t fake_v8_maglev(FakeV8 *v8, uint64_t function, uint64_t inlined);

/* Sets the number of full collections so far. */
void fake_v8_set_epoch(FakeV8 *v8, uint32_t epoch);
/* "name@file:line tier", outermost first, with ; between them and ~ after an approximate line. */
char *fake_v8_describe(V8Site site);
