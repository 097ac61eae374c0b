/* CPython 3.11 to 3.15, read from outside. docs/python.md says how. */
#pragma once

#include "daemon/runtimes/runtime.h"

extern const RuntimeClass cpython_class;
