/* `profctl gc --sites`: has the daemon watch one process's allocation sites for a while. */
#pragma once

#include "cli/options.h"

bool sites_run(const Arguments *arguments, GError **error);
