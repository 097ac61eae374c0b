/* One run of the child that reads DWARF. Nothing here waits for it. */
#pragma once

#include "daemon/symbols/extent.h"

#include <glib.h>

typedef struct DwarfJob DwarfJob;

/* `extents` are the question (see protocol.h). `shared_file` may be -1. NULL if no child could be started. */
DwarfJob *dwarf_job_start(int file, int shared_file, const GArray *extents);
/* Kills the child if it is still running. */
void dwarf_job_free(DwarfJob *job);

/* False while the child runs. Then `answer` is what it wrote, or NULL if it failed. */
bool dwarf_job_finish(DwarfJob *job, GBytes **answer, int64_t *cpu_ns);
