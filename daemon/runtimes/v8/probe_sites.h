/* Where one build of V8 is probed, and how to read what the probes bring. */
#pragma once

#include "daemon/runtimes/probes.h"
#include "daemon/runtimes/v8/layout.h"
#include "daemon/runtimes/v8/reloc.h"

/* An AllocationSite, in every supported version. */
enum {
    V8_SITE_NESTED = 16,
    V8_SITE_FEEDBACK = 32, /* 26 bits of mementos found and 3 of its state; then 32 of mementos created */
};

/* The values of GarbageCollector. */
enum {
    V8_SCAVENGER,
    V8_MARK_COMPACTOR,
};

typedef struct {
    const char *minor_gc; /* called at the end of every pause, with the collector */
    const char *pretenuring;
    int32_t major;
    uint16_t first_feedback; /* in the object of `pretenuring`: the first node of its table of sites */

    V8RelocModes modes;
    uint8_t code_reloc, stream_reloc; /* where the Code, or else its InstructionStream, points to it */
    uint8_t before_return;            /* an exit's records are at the start of its call, or at the end */
    /* Where a closure has its code, if V8 drops that code's deoptimisation data as soon as it deopts. */
    uint8_t closure_code;

    uint8_t pause_start; /* in the GCTracer; the end follows */
    /* If so, times are whole microseconds, and `minor_gc` has yet to store its last argument as the end.
     * Else they are doubles, in milliseconds. */
    bool has_ticks;
} V8ProbeRow;

typedef struct {
    V8Layout layout;
    const V8ProbeRow *row;
    ProbeSite sites[PROBE_KINDS];
    uint64_t reasons; /* the table of their texts, in the binary */
} V8ProbeSites;

/* Kept with the binary. For a version that has no row, no site has an address. */
const V8ProbeSites *v8_probe_sites(const RuntimeHome *home);

/* The address of the table that a short function indexes; 0 if there is none. */
uint64_t v8_table_indexed_by(const Memory *code, uint64_t function);
