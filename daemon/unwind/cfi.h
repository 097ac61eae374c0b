/* One file's call frame information, read a function at a time. What stays in memory is one index entry
 * for every 256 functions, where libdw would hold or map the whole section. */
#pragma once

#include "daemon/symbols/binary.h"
#include "daemon/unwind/cfi_program.h"

typedef struct Cfi Cfi;

/* `header` is .eh_frame_hdr. Without one (its size is 0), `frames`, .eh_frame, is scanned for an index. */
Cfi *cfi_new(const Memory *file, Extent header, Extent frames);
void cfi_free(Cfi *cfi);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Cfi, cfi_free)

/* Made on first use, and kept with the binary. */
Cfi *cfi_of(Binary *binary);

/* Where no function's CFI covers `address`, returns false, with the bounds of that gap in `row`. */
bool cfi_find(Cfi *cfi, const Memory *file, uint64_t address, CfiRow *row, uint64_t *function_start);
