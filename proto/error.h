/* The one error convention: return false or NULL, and set a GError that names object, cause and remedy. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define PROFD_ERROR profd_error_quark()
/* The exit status for PROFD_ERROR_USAGE. */
#define EXIT_USAGE 2

typedef enum {
    PROFD_ERROR_FAILED,
    PROFD_ERROR_USAGE,
} ProfdError;

GQuark profd_error_quark(void);

/* Each returns false, so that a caller can `return error_set(...)`. */
bool error_set(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
bool error_set_usage(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Appends the text of errno. */
bool error_set_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
