/* Reads a profile from a file: pprof or collapsed stacks, perhaps compressed. */
#pragma once

#include "proto/profile.h"

#define INPUT_MAX_BYTES ((size_t)4 << 30)

/* `*comm_is_frame`: see collapsed_parse(). "-" is the standard input. */
Profile *input_read(const char *path, bool *comm_is_frame, GError **error);
Profile *input_parse(GBytes *bytes, bool *comm_is_frame, GError **error);

/* profd and perf start a line with the command's name; other programs start with the root frame. Where the
 * text does not show which it is, the first field serves as both, and `*comm_is_frame` is set. */
Profile *collapsed_parse(const char *text, size_t size, bool *comm_is_frame, GError **error);
