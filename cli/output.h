/* Writes a report to a file, whole or not at all, or to the standard output (a NULL path, or "-"). */
#pragma once

#include "cli/format/format.h"

bool output_is_standard(const char *path);
/* Fails now if output_write() would, as far as can be told. */
bool output_check(const char *path, const Format *format, GError **error);
/* Under sudo, the file belongs to the invoking user. */
bool output_write(const char *path, const Format *format, const Report *report, GError **error);
