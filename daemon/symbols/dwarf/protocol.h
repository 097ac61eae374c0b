/* Between the daemon and the child that reads DWARF for it. Everything goes through files in memory.
 *
 * The question is a sorted array of disjoint Extents. The answer is a DwarfAnswer, then its scopes, its rows
 * and its strings. The daemon trusts the answer no more than the file that it was made from. */
#pragma once

#include <stdint.h>

#define DWARF_CHILD_NAME "profd-dwarf"

enum {
    DWARF_FD_QUESTION = 3,
    DWARF_FD_ANSWER,
    DWARF_FD_FILE,
    DWARF_FD_SHARED_FILE, /* what dwz moved out of the file; may be closed */
};

#define DWARF_MAX_QUESTION_CODE (1 << 20) /* bytes of code in one question */
#define DWARF_MAX_ANSWER_BYTES (16 << 20)
#define DWARF_MAX_DEPTH 128 /* functions at one address */

typedef struct {
    uint32_t scope_count, row_count;
} DwarfAnswer;

/* Strings are offsets into the answer's, which start with an empty one. */
typedef struct {
    uint32_t file, line; /* 0 if unknown */
} DwarfPlace;

/* A function, or one inlined call of it. Scopes count from 1, and follow their callers. */
typedef struct {
    uint32_t caller; /* 0 unless it is inlined */
    uint32_t name;
    DwarfPlace start, call;
} DwarfScope;

/* Code of one line. The rows of an answer cover the whole question. */
typedef struct {
    uint32_t address; /* the low half */
    uint32_t size;
    uint32_t scope; /* the innermost; 0 if the code is not described */
    DwarfPlace place;
} DwarfRow;
