/* V8's deoptimisations, collections and allocation sites. docs/deopts-and-gc.md says how. */
#pragma once

#include "daemon/runtimes/probes.h"

extern const RuntimeProbes v8_probes;
