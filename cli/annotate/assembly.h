/* The daemon's report on a function's machine code, disassembled and tied to the lines of an outline. */
#pragma once

#include "cli/annotate/disassembler.h"
#include "cli/annotate/outline.h"
#include "cli/annotate/sources.h"

/* `report` is a reply to MESSAGE_RECORD_CODE. Returns {"samples", "places", "code"}, as in `annotate --json`.
 * The outline gains the lines that only the code has. */
json_t *assembly_new(const json_t *report, Outline *outline, Sources *sources, Disassembler *disassembler);
