/* Where one build of CPython keeps things: from a table for 3.11 and 3.12, and from 3.13 from the offsets
 * that it publishes at the start of _PyRuntime. */
#pragma once

#include "bpf/walk/cpython_layout.h"
#include "daemon/process/memory.h"

#include <glib.h>

/* Addresses of exported data; 0 where it is missing. */
typedef struct {
    uint64_t version, runtime, code_type;
} PythonSymbols;

typedef struct {
    struct cpython_layout walk;
    uint16_t runtime_interpreters;
    uint16_t object_type; /* the last word of an object's header */
    bool free_threaded;
    char version[16];
} PythonLayout;

/* `image` is the interpreter's file. Fills in `version` even for a build that it refuses. */
bool python_layout_read(PythonLayout *layout, const Memory *image, const PythonSymbols *symbols,
                        GError **error);

/* Where a type object has its name. */
uint16_t python_layout_type_name(const PythonLayout *layout);
