/* One client's socket: requests in, replies out, one at a time, without ever blocking. */
#pragma once

#include "proto/message.h"

#include <systemd/sd-event.h>

typedef struct Connection Connection;

typedef struct {
    /* The owner must reply, at once or later; until then no other request is read. */
    void (*request)(void *context, const Message *request);
    /* The client has gone, or does not speak the protocol. The owner must free the connection. */
    void (*closed)(void *context);
    void *context;
} ConnectionOwner;

/* Takes `fd`, which is non-blocking, also on failure. */
Connection *connection_new(sd_event *loop, int fd, ConnectionOwner owner);
void connection_free(Connection *connection);

/* Each takes its argument, and never calls the owner before it returns. */
void connection_reply(Connection *connection, GBytes *reply);
/* Encodes on a thread: a large profile would hold up the loop. */
void connection_reply_profile(Connection *connection, Profile *profile);

bool connection_awaits_request(const Connection *connection);
/* The monotonic time since which the client has neither sent nor read; G_MAXINT64 while it is our turn. */
int64_t connection_quiet_since(const Connection *connection);
