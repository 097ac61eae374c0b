/* The table of functions that a Go program carries for its own tracebacks, even when it is stripped. */
#pragma once

#include "daemon/symbols/elf_file.h"

/* NULL unless the file was built by Go 1.18 or later and has a function there. The caller frees the name. */
char *go_function_at(const ElfFile *file, uint64_t address);
