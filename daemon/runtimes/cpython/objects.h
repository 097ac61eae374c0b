/* Reads a code object out of a running interpreter. */
#pragma once

#include "daemon/runtimes/cpython/layout.h"

/* Longer tables are left unread: the function is named, without lines. */
#define PYTHON_MAX_LINE_TABLE (1 << 20)

typedef struct {
    char *name; /* qualified */
    char *file;
    uint32_t first_line;
    GBytes *line_table; /* may be empty */
} PythonCode;

/* False unless the object that the walker saw is still alive there. */
bool python_code_read(PythonCode *code, const PythonLayout *layout, const Memory *memory, uint64_t address,
                      uint64_t identity, size_t max_line_table);
void python_code_clear(PythonCode *code);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PythonCode, python_code_clear)
