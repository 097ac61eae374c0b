/* Which generated code lies where. A new piece ends each older one from where it meets it. */
#pragma once

#include "daemon/model/frames.h"

#include <stdbool.h>

#define CODE_MAP_MAX_PIECES (1 << 18)
#define CODE_MAX_SIZE (1 << 30)

typedef struct {
    uint64_t start;
    uint64_t born; /* when it was published, in its publisher's terms */
    union {
        uint64_t name_offset; /* where the publisher's file has the name, until `is_named` */
        Frame *frame;         /* referenced; NULL if the name could not be read */
    };
    uint32_t size;
    uint32_t name_hash : 29;
    uint32_t is_named : 1;
    uint32_t is_reused : 1; /* other code was here before */
    uint32_t is_gap : 1;    /* what remains of replaced code; it only tells that the place has been used */
} CodePiece;

typedef struct CodeMap CodeMap;

CodeMap *code_map_new(void);
void code_map_free(CodeMap *map);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CodeMap, code_map_free)
void code_map_clear(CodeMap *map);

uint32_t code_name_hash(const char *name, size_t length);

/* Takes over the piece's frame. Ignores a piece that is empty or wraps around, or that is there already.
 * A full map forgets old pieces, first those far from any that a sample has hit. */
void code_map_add(CodeMap *map, CodePiece piece);
/* Turns the piece into a gap. */
void code_map_erase(CodeMap *map, uint64_t address);
/* Valid until the map next changes. NULL in a gap. */
CodePiece *code_map_find(CodeMap *map, uint64_t address);
/* Whether anything is, or was, in the range. */
bool code_map_overlaps(CodeMap *map, uint64_t start, uint64_t size);
size_t code_map_count(const CodeMap *map);
size_t code_map_bytes(const CodeMap *map);
