/* Counts a recording's samples by instruction, in the machine code of one function of one process. Code is
 * copied and described while a sample that landed in it is in hand: later it may have moved or gone. */
#pragma once

#include "daemon/profiler/code_site.h"
#include "daemon/profiler/profiler.h"
#include "daemon/profiler/stack_namer.h"

#include <jansson.h>

/* `focus` is as in a Query. */
CodeHeat *code_heat_new(pid_t pid, const char *focus);
void code_heat_free(CodeHeat *heat);

/* `stack` is what the sample has just been named. The frame of `site` is not used. */
void code_heat_add(CodeHeat *heat, CodeSite site, NamedStack stack);
/* The reply to MESSAGE_RECORD_CODE. */
json_t *code_heat_report(const CodeHeat *heat);
