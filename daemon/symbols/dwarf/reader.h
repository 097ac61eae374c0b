/* Finds the functions and lines of some code with libdw. Runs only in the child. */
#pragma once

#include "daemon/symbols/dwarf/protocol.h"
#include "daemon/symbols/extent.h"

#include <glib.h>
#include <libelf.h>

/* The answer to a question (see protocol.h); NULL if `file` has no readable DWARF. `shared_file` may be NULL.
 */
GByteArray *dwarf_read(Elf *file, Elf *shared_file, const Extent *extents, size_t count);
