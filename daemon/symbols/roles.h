/* What part a runtime's own function plays, told by its name. Each returns FrameFlag bits. */
#pragma once

#include <stdint.h>

/* For a demangled native function: FRAME_VM for V8's machinery among the Builtins_* symbols, FRAME_GC for
 * the collectors of V8, HotSpot, CPython and others. */
uint8_t role_of_function(const char *name);
/* For a V8 builtin by its bare name: "LoadIC" and "LdaZeroHandler" are machinery, "ArrayMap" is not. */
uint8_t role_of_v8_builtin(const char *name);
