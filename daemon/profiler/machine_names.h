/* Names for addresses in files and in the kernel, behind one cache that every process shares. */
#pragma once

#include "daemon/process/maps.h"

typedef struct MachineNames MachineNames;

MachineNames *machine_names_new(FrameTable *frames);
void machine_names_free(MachineNames *names);

/* Each result is borrowed until the next sweep. */

Frame *machine_names_kernel(MachineNames *names, uint64_t address);
/* The symbol at this address in a MAPPING_BINARY, or else `module+0xoffset`, which `is_symbol` tells. */
Frame *machine_names_native(MachineNames *names, const Mapping *mapping, Target *target, uint64_t address,
                            bool *is_symbol);

/* See PROCESS_KERNEL_CODE. */
void machine_names_note_kernel_code(MachineNames *names, const MappedFile *code);
