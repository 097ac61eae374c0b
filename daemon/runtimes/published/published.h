/* Runtimes without a reader. They publish their own names, in a perf map or a jitdump, when asked to. */
#pragma once

#include "daemon/runtimes/runtime.h"

extern const RuntimeClass bun_class, deno_class, dotnet_class, erlang_class, php_class, ruby_class;
