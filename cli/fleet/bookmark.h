/* The forwarder's durable cursor: how far one daemon's history has gone to one server.
 *
 * A parcel is written here before it is first sent, and stays until the server has confirmed it. So a retry
 * holds the very same rows, even if the daemon has coarsened that period since. */
#pragma once

#include "cli/fleet/parcel.h"

typedef struct {
    uint64_t store;   /* see Sender */
    int64_t sent_ns;  /* all before this is dealt with; 0 if there was no cursor */
    Profile *pending; /* the parcel that comes next, or NULL */
    char *path;       /* private from here on */
    char *pending_path;
    int lock_fd;
} Bookmark;

/* `folder` may be NULL for $STATE_DIRECTORY or the user's own. Fails if another forwarder has this cursor. */
Bookmark *bookmark_open(const char *folder, const char *url, const char *socket_path, const char *host,
                        GError **error);
void bookmark_free(Bookmark *bookmark);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Bookmark, bookmark_free)

/* Makes a copy of the parcel the pending one. */
bool bookmark_hold(Bookmark *bookmark, const Profile *parcel, GError **error);
/* Moves on to `sent_ns`, and forgets the pending parcel. */
bool bookmark_advance(Bookmark *bookmark, int64_t sent_ns, GError **error);
