/* The listening socket and its file: mode 0660, for the daemon's user and the group "profd". */
#pragma once

#include <glib.h>

typedef struct {
    int fd; /* non-blocking */
    char *path;
} Listener;

/* Replaces a socket that a dead daemon left behind, but not that of a live one. */
Listener *listener_new(const char *path, GError **error);
/* Removes the file. */
void listener_free(Listener *listener);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Listener, listener_free)
