/* The relocation information of optimised code, which says why and where each of its exits deoptimises. */
#pragma once

#include "daemon/runtimes/v8/positions.h"

/* The numbers of the kinds of record that we tell apart. */
typedef struct {
    uint8_t script_offset; /* after the two kinds of pool; before the inlining, reason, id and node */
    uint8_t pc_jump;
    uint8_t switch_entry; /* 0 if there is none */
} V8RelocModes;

typedef struct {
    uint8_t reason;
    V8Position position;
} V8DeoptExit;

/* Finds the exit whose records are at `offset` in the code. False if there is none. */
bool v8_reloc_find_exit(V8RelocModes modes, const uint8_t *bytes, size_t size, uint32_t offset,
                        V8DeoptExit *found);
