/* Names for kernel addresses, from kallsyms. */
#pragma once

#include "daemon/model/frames.h"

typedef struct KernelSymbols KernelSymbols;

/* Reads `path` on the first look-up, not here. */
KernelSymbols *kernel_symbols_new(FrameTable *frames, const char *path);
void kernel_symbols_free(KernelSymbols *symbols);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(KernelSymbols, kernel_symbols_free)

/* Never NULL: an address without a symbol is [unknown]. Borrowed until the next sweep. */
Frame *kernel_symbols_at(KernelSymbols *symbols, uint64_t address);
