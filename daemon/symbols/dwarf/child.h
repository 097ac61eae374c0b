/* The process that parses DWARF. It is the daemon's own program, run under DWARF_CHILD_NAME. */
#pragma once

#include "daemon/symbols/dwarf/protocol.h"

/* Gives up all privilege, answers the question, and exits. */
_Noreturn void dwarf_child_main(void);
