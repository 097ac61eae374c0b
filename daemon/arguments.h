/* The daemon's command line. */
#pragma once

#include <glib.h>

/* What the command line said. A reload applies it again. */
typedef struct {
    char *file;          /* NULL for the default, which may be missing */
    GPtrArray *settings; /* "key=value" */
    gboolean check_only;
    gboolean version;
} Arguments;

/* Exits after --help. Errors are usage errors. */
Arguments *daemon_arguments_parse(char **argv, GError **error);
void arguments_free(Arguments *arguments);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Arguments, arguments_free)
