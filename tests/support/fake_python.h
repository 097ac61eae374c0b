/* A CPython 3.11 or 3.13 made of bytes, with one thread, for the walker and the reader to work on. */
#pragma once

#include "daemon/runtimes/cpython/stack.h"
#include "tests/support/fake_memory.h"

#define FAKE_PYTHON_BASE UINT64_C(0x7f0000000000)
#define FAKE_PYTHON_BYTES (32 << 10)

typedef struct {
    uint8_t bytes[FAKE_PYTHON_BYTES];
    FakeMemory memory;
    PythonSymbols symbols;
    PythonLayout layout;
    struct cpython_description description;
    uint64_t heap_top, frames_top, stack_top;
    uint64_t interpreter, thread, frame, cframe;

    struct walk walk; /* holds the machine frames, and after a sample its notes */
    Trace trace;
    FrameTable *frames;
    FunctionPool *functions;
    PythonNames names;
    size_t reads; /* by the walker, in the last sample */
} FakePython;

FakePython *fake_python_new(unsigned minor);
void fake_python_free(FakePython *python);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FakePython, fake_python_free)

void fake_python_poke(FakePython *python, uint64_t address, uint64_t value, size_t size);
/* Each instruction of a code object is on a line of its own, from line 11. Returns its address. */
uint64_t fake_python_code(FakePython *python, const char *name, const char *file);
/* Adds a thread state that belongs to some other thread, whose thread pointer is one word into it. */
void fake_python_add_thread(FakePython *python);

/* These grow the stack, root first. The functions of the interpreter's file are those that start with "_". */
void fake_python_call_native(FakePython *python, const char *name);
void fake_python_enter_eval_loop(FakePython *python);
uint64_t fake_python_call(FakePython *python, uint64_t code, unsigned instruction);

/* Runs the walker, and fills `trace`. */
void fake_python_sample(FakePython *python);
/* Names `trace`, root first, as "main;(hidden);function:line". */
char *fake_python_name(FakePython *python);
