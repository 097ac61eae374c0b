#include "daemon/server/server.h"

#include "daemon/server/session.h"
#include "proto/error.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

struct Server {
    State *state;
    sd_event_source *source;
    GPtrArray *sessions;
};

/* Drops the client that has been quiet for longest, unless it is recording or waiting for us. */
static bool make_room(Server *server)
{
    Session *quietest = NULL;
    int64_t since_us = G_MAXINT64;
    for (guint i = 0; i < server->sessions->len; i++) {
        Session *session = server->sessions->pdata[i];
        if (!session->recorder && !session->survey &&
            connection_quiet_since(session->connection) < since_us) {
            quietest = session;
            since_us = connection_quiet_since(session->connection);
        }
    }
    return quietest && g_ptr_array_remove_fast(server->sessions, quietest);
}

static void turn_away(int fd)
{
    g_autoptr(GError) error = NULL;
    error_set(&error, "profd is busy with %d other clients; try again", SERVER_MAX_CLIENTS);
    g_autoptr(GBytes) reply = message_encode_error(error);
    send(fd, g_bytes_get_data(reply, NULL), g_bytes_get_size(reply), MSG_NOSIGNAL);
    close(fd);
}

static int on_client(sd_event_source *source, int listener, uint32_t events G_GNUC_UNUSED, void *data)
{
    Server *server = data;
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0 && (server->sessions->len < SERVER_MAX_CLIENTS || make_room(server))) {
        session_start(sd_event_source_get_event(source), fd, server->state, server->sessions);
    } else if (fd >= 0) {
        turn_away(fd);
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
        /* Out of descriptors, the loop would spin. The next sweep tries again. */
        g_warning("cannot accept a client: %s", g_strerror(errno));
        sd_event_source_set_enabled(source, SD_EVENT_OFF);
    }
    return 0;
}

Server *server_new(sd_event *loop, const Listener *listener, State *state, GError **error)
{
    Server *server = g_new0(Server, 1);
    server->state = state;
    server->sessions = g_ptr_array_new_with_free_func((GDestroyNotify)session_free);
    int result = sd_event_add_io(loop, &server->source, listener->fd, EPOLLIN, on_client, server);
    if (result >= 0)
        return server;
    error_set(error, "cannot watch %s: %s", listener->path, g_strerror(-result));
    server_free(server);
    return NULL;
}

void server_free(Server *server)
{
    if (!server)
        return;
    sd_event_source_disable_unref(server->source);
    g_ptr_array_unref(server->sessions);
    g_free(server);
}

void server_sweep(Server *server)
{
    /* All of them first: ending one recording delivers samples to the others. */
    for (guint i = 0; i < server->sessions->len; i++) {
        const Session *session = server->sessions->pdata[i];
        if (session->recorder)
            recorder_forget_frames(session->recorder);
    }
    int64_t stalled_us = g_get_monotonic_time() - SERVER_READ_PATIENCE_SECONDS * G_TIME_SPAN_SECOND;
    for (guint i = server->sessions->len; i-- > 0;) {
        const Connection *connection = ((Session *)server->sessions->pdata[i])->connection;
        if (!connection_awaits_request(connection) && connection_quiet_since(connection) < stalled_us)
            g_ptr_array_remove_index_fast(server->sessions, i);
    }
    sd_event_source_set_enabled(server->source, SD_EVENT_ON);
}
