/* One connection to the daemon. */
#pragma once

#include "proto/message.h"

typedef struct {
    int fd;
    char *path;
} Client;

/* `path`, else $PROFD_SOCKET, else the default. */
const char *client_socket_path(const char *path);

/* On failure `*absent`, if it is given, says whether that is because no daemon is there. */
Client *client_connect(const char *path, bool *absent, GError **error);
void client_free(Client *client);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Client, client_free)

/* These take over `body`, which may be NULL. */
json_t *client_call(Client *client, MessageType type, json_t *body, GError **error);
Profile *client_call_for_profile(Client *client, MessageType type, json_t *body, GError **error);
/* One call on a connection of its own. */
json_t *client_call_once(const char *path, MessageType type, json_t *body, GError **error);
