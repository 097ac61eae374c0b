#include "proto/error.h"

#include <errno.h>

G_DEFINE_QUARK(profd_error, profd_error)

G_GNUC_PRINTF(4, 0)
static void set(GError **error, ProfdError code, const char *cause, const char *format, va_list arguments)
{
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    g_set_error(error, PROFD_ERROR, code, "%s%s%s", text, cause ? ": " : "", cause ? cause : "");
}

bool error_set(GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set(error, PROFD_ERROR_FAILED, NULL, format, arguments);
    va_end(arguments);
    return false;
}

bool error_set_usage(GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set(error, PROFD_ERROR_USAGE, NULL, format, arguments);
    va_end(arguments);
    return false;
}

bool error_set_errno(GError **error, const char *format, ...)
{
    const char *cause = g_strerror(errno);
    va_list arguments;
    va_start(arguments, format);
    set(error, PROFD_ERROR_FAILED, cause, format, arguments);
    va_end(arguments);
    return false;
}
