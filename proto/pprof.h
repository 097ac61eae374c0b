/* The pprof encoding of a profile. What pprof has no field for travels in fields that its readers skip. */
#pragma once

#include "proto/profile.h"

/* The most that a profile may take, uncompressed. */
#define PPROF_MAX_BYTES (1u << 30)
/* Longer names are cut as they are read. */
#define PPROF_MAX_TEXT 4096

typedef enum {
    PPROF_SOCKET, /* uncompressed, and stacks stay a tree: spelling each one out takes many times the bytes */
    PPROF_FILE,   /* gzip, for every reader of pprof; only profd sees its FRAME_VM frames */
    PPROF_FILE_WITH_VM_FRAMES,
} PprofForm;

GBytes *pprof_encode(const Profile *profile, PprofForm form);
/* Takes both, and the profiles of other programs. */
Profile *pprof_decode(const void *data, size_t size, GError **error);
