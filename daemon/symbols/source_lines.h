/* Files, lines and inlined functions of native code, from DWARF. A child reads it, a few functions at a time,
 * so the first samples in a function have its symbol alone. */
#pragma once

#include "daemon/symbols/binary.h"
#include "daemon/symbols/dwarf/protocol.h"

typedef struct SourceLines SourceLines;

SourceLines *source_lines_new(FrameTable *frames);
void source_lines_free(SourceLines *lines);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SourceLines, source_lines_free)

typedef struct {
    Binary *binary;
    Target *target; /* where debug files are looked for */
    uint64_t address;
    Frame *function;  /* what binary_function_at calls it */
    bool is_leaf;     /* the sample was taken there */
    bool is_recorded; /* it is for a recording, not for the history */
} SourceQuestion;

/* Fills `chain`, innermost first; the last is the function itself. They are borrowed until the next sweep.
 * Returns how many, or 0 if the answer may come later. */
size_t source_lines_at(SourceLines *lines, const SourceQuestion *question, Frame *chain[DWARF_MAX_DEPTH]);
/* Says that an address whose frames the caller remembers is still being sampled. */
void source_lines_keep(Binary *binary, uint64_t address);
/* Forgets the functions that have been neither asked about nor kept since the last call. */
void source_lines_age(SourceLines *lines);
/* Hands the open questions to a child, and takes the last one's answer. Call it between batches of samples.
 */
void source_lines_work(SourceLines *lines);
