/* V8's part of `profctl annotate --asm`: see RuntimeClass. `isolate` may be NULL. */
#pragma once

#include "daemon/runtimes/v8/isolate.h"

bool v8_name_instruction(V8Isolate *isolate, const struct walk_frame *frame, const struct walk_frame *at,
                         Namer *namer);
bool v8_locate_code(V8Isolate *isolate, const struct walk_frame *frame, RuntimeCode *code);
