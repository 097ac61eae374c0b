/* What the child has said so far about one binary's code. */
#pragma once

#include "daemon/model/frames.h"
#include "daemon/symbols/dwarf/protocol.h"

#include <stdbool.h>

typedef struct DwarfTable DwarfTable;

DwarfTable *dwarf_table_new(void);
void dwarf_table_free(DwarfTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DwarfTable, dwarf_table_free)

/* False, and adds nothing, if the answer is malformed. */
bool dwarf_table_add(DwarfTable *table, GBytes *answer);
size_t dwarf_table_bytes(const DwarfTable *table);
/* Returns whether an answer covers the address. Its function then counts as used. */
bool dwarf_table_use(DwarfTable *table, uint64_t address);
/* Forgets the functions that have been neither added nor used since the last call. */
void dwarf_table_age(DwarfTable *table);

/* Fills `chain` with the frames at `address`, innermost first; the last is `function` with its place added.
 * Returns how many; 0 if no answer covers the address. Uses the function. */
size_t dwarf_table_at(DwarfTable *table, uint64_t address, FrameTable *frames, Frame *function,
                      Frame *chain[DWARF_MAX_DEPTH]);
