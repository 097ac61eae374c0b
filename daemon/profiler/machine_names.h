/* Names for addresses in files and in the kernel, behind one cache that every process shares. */
#pragma once

#include "daemon/capture/sampler.h"
#include "daemon/process/maps.h"
#include "daemon/unwind/trace.h"

typedef struct MachineNames MachineNames;

MachineNames *machine_names_new(FrameTable *frames, Sampler *sampler);
void machine_names_free(MachineNames *names);

/* Each result is borrowed until the next sweep. */

Frame *machine_names_kernel(MachineNames *names, uint64_t address);

typedef struct {
    Frame *const *inlined; /* into `function` at this address: innermost first, up to a NULL. May be NULL. */
    Frame *function;       /* its symbol, or else `module+0xoffset` */
    bool is_symbol;
} NativeName;

/* For a frame in a MAPPING_BINARY. `inlined` lasts until the next call. */
NativeName machine_names_native(MachineNames *names, const Mapping *mapping, Target *target,
                                const struct walk_frame *frame, bool is_recorded);

/* To be called between batches of samples. */
void machine_names_work(MachineNames *names);
/* Forgets the addresses that no sample has come back to since the last call. */
void machine_names_age(MachineNames *names);
/* See PROCESS_KERNEL_CODE. */
void machine_names_note_kernel_code(MachineNames *names, const MappedFile *code);
