/* Which source files of two profiles are the same one. */
#pragma once

#include "proto/profile.h"

/* Maps each script's path, as a pointer into its profile, to a string that its matches share. */
GHashTable *match_files(const Profile *old, const Profile *new);
