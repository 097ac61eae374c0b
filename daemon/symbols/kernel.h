/* Names for kernel addresses. The kernel is asked about one function at a time: listing all of them takes
 * as long as naming ten thousand. */
#pragma once

#include "daemon/model/frames.h"

#include <stdbool.h>

typedef struct KernelSymbols KernelSymbols;

/* What printk's %pS makes of an address: "name+0x1c/0x80", with " [module]" if it lies in one; a bare
 * number if it has no name. Borrowed until the next call. */
typedef const char *(*KernelLookup)(void *context, uint64_t address);

KernelSymbols *kernel_symbols_new(FrameTable *frames, KernelLookup lookup, void *context);
void kernel_symbols_free(KernelSymbols *symbols);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(KernelSymbols, kernel_symbols_free)

/* Never NULL: an address without a symbol is [unknown]. Borrowed until the next sweep. `is_fixed` says
 * whether the name is there for good, as modules' and BPF programs' are not. */
Frame *kernel_symbols_at(KernelSymbols *symbols, uint64_t address, bool *is_fixed);
/* Frees the names that can be asked for again. */
void kernel_symbols_forget(KernelSymbols *symbols);
/* From PERF_RECORD_KSYMBOL: a BPF program or trampoline has come or, if `name` is NULL, gone. */
void kernel_symbols_note(KernelSymbols *symbols, uint64_t address, uint64_t size, const char *name);
