/* The records of .eh_frame: a CIE holds what many functions share, an FDE one function's CFI program. */
#pragma once

#include "daemon/process/cursor.h"
#include "daemon/process/memory.h"

#include <glib.h>

typedef struct {
    uint64_t start, end; /* of the code */
    uint64_t code_factor;
    int64_t data_factor;
    bool is_signal_frame;
    Cursor common_program, program;

    /* Reused from one record to the next. */
    uint64_t cie_address;
    uint8_t pointer_encoding;
    bool has_augmentation;
    uint8_t *cie_bytes, *fde_bytes;
} Fde;

/* A zeroed Fde is ready for use. */
void fde_clear(Fde *fde);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Fde, fde_clear)

/* Reads the record at `address`. Returns false if it is no FDE or is damaged; either way `next` gets the
 * address of the record after it, or 0 if there is none. */
bool fde_read(Fde *fde, const Memory *file, uint64_t address, uint64_t *next);

/* A pointer in one of the DW_EH_PE encodings. `address` is that of the cursor's first byte. */
uint64_t eh_frame_pointer(Cursor *cursor, uint8_t encoding, uint64_t address);
