/* The pprof encoding of a profile. What pprof has no field for travels in fields that its readers skip. */
#pragma once

#include "proto/profile.h"

/* The most that a profile may take, uncompressed. */
#define PPROF_MAX_BYTES (1u << 30)

/* Files are compressed; messages on the socket are not. */
GBytes *pprof_encode(const Profile *profile, bool gzip);
/* Takes both, and the profiles of other programs. */
Profile *pprof_decode(const void *data, size_t size, GError **error);
