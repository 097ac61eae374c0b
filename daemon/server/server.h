/* Accepts clients, and sees to it that none holds the daemon's memory or a place for good. */
#pragma once

#include "daemon/server/listener.h"
#include "daemon/service/state.h"

#define SERVER_MAX_CLIENTS 64
#define SERVER_READ_PATIENCE_SECONDS 30 /* for a client that does not take its reply */

typedef struct Server Server;

/* `listener` and `state` must outlive the server. */
Server *server_new(sd_event *loop, const Listener *listener, State *state, GError **error);
void server_free(Server *server);

/* Call every few seconds, and straight after each frame_table_sweep(). */
void server_sweep(Server *server);
