/* Node.js: JavaScript frames read from V8's own heap. docs/node.md says how. */
#pragma once

#include "daemon/runtimes/runtime.h"

extern const RuntimeClass v8_class;
