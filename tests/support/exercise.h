/* For fuzz targets: what a profile goes through once it has been read. */
#pragma once

#include "proto/profile.h"

/* Reduces, describes, compares and encodes it, and aborts if a sample is lost on the way. */
void exercise_profile(const Profile *profile);
