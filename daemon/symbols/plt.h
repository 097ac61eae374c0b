/* The linker's stubs for calls into other files. They have no symbols. */
#pragma once

#include "daemon/symbols/elf_file.h"

/* The relocation that fills the slot through which the stub at `address` jumps; false if there is no stub. */
bool plt_relocation_at(const ElfFile *file, uint64_t address, Elf64_Rela *relocation);
