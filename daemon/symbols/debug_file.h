/* What was stripped from a binary: its separate debug file, or the symbols that it carries compressed. */
#pragma once

#include "daemon/process/target.h"
#include "daemon/symbols/elf_file.h"

/* Looks by build ID and by debug link, where GDB does, in the target's root, and by build ID in the daemon's
 * too. `path` is the binary's own. Returns only a file that was made from this very build and belongs to
 * root or to the binary's owner, or NULL. */
ElfFile *debug_file_find(const ElfFile *binary, const char *path, Target *target);
/* The file to which dwz has moved the DWARF that `file` shares with others, or NULL. */
ElfFile *debug_file_find_shared(const ElfFile *file, Target *target);
/* The ELF file in .gnu_debugdata (MiniDebugInfo), or NULL. */
ElfFile *debug_file_unpack(const ElfFile *binary);
