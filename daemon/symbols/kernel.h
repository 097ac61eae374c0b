/* Names for kernel addresses, from kallsyms. */
#pragma once

#include "daemon/model/frames.h"

#include <stdbool.h>

typedef struct KernelSymbols KernelSymbols;

/* Reads `path`, and the file "modules" beside it, on the first look-up, not here. */
KernelSymbols *kernel_symbols_new(FrameTable *frames, const char *path);
void kernel_symbols_free(KernelSymbols *symbols);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(KernelSymbols, kernel_symbols_free)

/* Never NULL: an address without a symbol is [unknown]. Borrowed until the next sweep. */
Frame *kernel_symbols_at(KernelSymbols *symbols, uint64_t address);
/* Whether the name at `address` is there for good, as modules' and BPF programs' are not. */
bool kernel_symbols_is_fixed(const KernelSymbols *symbols, uint64_t address);
/* From PERF_RECORD_KSYMBOL: a BPF program or trampoline has come or, if `name` is NULL, gone. */
void kernel_symbols_note(KernelSymbols *symbols, uint64_t address, uint64_t size, const char *name);
