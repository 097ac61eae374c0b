/* Tells whether a path means the same file to two processes, from what anybody may read in /proc. */
#pragma once

#include <stdbool.h>

/* Each table is the text of a /proc/PID/mountinfo, or NULL. `path` is absolute. */
bool mounts_agree(const char *table, const char *other_table, const char *path);
