/* HotSpot's part of `profctl annotate --asm`: see RuntimeClass. */
#pragma once

#include "daemon/runtimes/hotspot/names.h"

bool java_name_instruction(JavaNames *names, const Trace *trace, const struct walk_frame *frame,
                           const struct walk_frame *at, Namer *namer);
bool java_locate_code(const Jvm *jvm, const Trace *trace, const struct walk_frame *frame, RuntimeCode *code);
