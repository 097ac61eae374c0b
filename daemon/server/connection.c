#include "daemon/server/connection.h"

#include "proto/error.h"

#include <errno.h>
#include <malloc.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#define LARGE_REPLY (256 << 10)

typedef enum {
    READING,
    ANSWERING,
    ENCODING,
    WRITING,
} Phase;

struct Connection {
    ConnectionOwner owner;
    int fd;
    sd_event_source *socket;
    Phase phase;
    int64_t active_us;
    size_t done; /* bytes of the request or the reply */
    GByteArray *request;
    GBytes *reply;
    bool last_reply;

    Profile *profile; /* the encoder's while it runs */
    GThread *encoder;
    int encoded_fd;
    sd_event_source *encoded;
};

static void enter(Connection *connection, Phase phase)
{
    static const uint32_t events[] = {[READING] = EPOLLIN, [WRITING] = EPOLLOUT};
    connection->phase = phase;
    connection->done = 0;
    connection->active_us = g_get_monotonic_time();
    /* A hang-up is reported whatever the events. It can wait for the encoder, which cannot be stopped. */
    sd_event_source_set_io_events(connection->socket, events[phase]);
    sd_event_source_set_enabled(connection->socket, phase == ENCODING ? SD_EVENT_OFF : SD_EVENT_ON);
}

/* These return false when the connection is at its end. */
static bool advance(Connection *connection, ssize_t transferred)
{
    if (transferred <= 0)
        return transferred < 0 && errno == EAGAIN;
    connection->done += transferred;
    connection->active_us = g_get_monotonic_time();
    return true;
}

static void deliver_request(Connection *connection)
{
    g_autoptr(GBytes) bytes = g_bytes_new(connection->request->data, connection->request->len);
    g_byte_array_set_size(connection->request, MESSAGE_HEADER_SIZE);
    enter(connection, ANSWERING);
    g_autoptr(GError) error = NULL;
    g_autoptr(Message) request = message_decode(bytes, &error);
    if (request)
        connection->owner.request(connection->owner.context, request);
    else
        connection_reply(connection, message_encode_error(error));
}

static bool read_some(Connection *connection)
{
    GByteArray *request = connection->request;
    size_t done = connection->done;
    if (!advance(connection, recv(connection->fd, request->data + done, request->len - done, 0)))
        return false;
    if (connection->done == MESSAGE_HEADER_SIZE) {
        g_autoptr(GError) error = NULL;
        size_t size = message_size(request->data, MESSAGE_MAX_REQUEST, &error);
        if (size == 0) {
            connection->last_reply = true; /* there is no telling where the next request starts */
            connection_reply(connection, message_encode_error(error));
            return true;
        }
        g_byte_array_set_size(request, size);
    }
    if (connection->done == request->len)
        deliver_request(connection);
    return true;
}

static bool write_some(Connection *connection)
{
    size_t size = 0;
    const char *bytes = g_bytes_get_data(connection->reply, &size);
    size_t done = connection->done;
    if (!advance(connection, send(connection->fd, bytes + done, size - done, MSG_NOSIGNAL)))
        return false;
    if (connection->done < size)
        return true;
    g_clear_pointer(&connection->reply, g_bytes_unref);
    if (size >= LARGE_REPLY)
        malloc_trim(0);
    enter(connection, READING);
    return !connection->last_reply;
}

static int on_socket(sd_event_source *source G_GNUC_UNUSED, int fd G_GNUC_UNUSED, uint32_t events, void *data)
{
    Connection *connection = data;
    bool open = connection->phase == READING   ? read_some(connection)
                : connection->phase == WRITING ? write_some(connection)
                                               : !(events & (EPOLLHUP | EPOLLERR));
    if (!open)
        connection->owner.closed(connection->owner.context);
    return 0;
}

void connection_reply(Connection *connection, GBytes *reply)
{
    connection->reply = reply;
    enter(connection, WRITING);
}

static gpointer encode(gpointer data)
{
    Connection *connection = data;
    GBytes *reply = message_encode_profile(connection->profile);
    g_clear_pointer(&connection->profile, profile_free);
    eventfd_write(connection->encoded_fd, 1);
    return reply;
}

static int on_encoded(sd_event_source *source G_GNUC_UNUSED, int fd, uint32_t events G_GNUC_UNUSED,
                      void *data)
{
    Connection *connection = data;
    eventfd_t count = 0;
    if (eventfd_read(fd, &count) == 0)
        connection_reply(connection, g_thread_join(g_steal_pointer(&connection->encoder)));
    return 0;
}

void connection_reply_profile(Connection *connection, Profile *profile)
{
    g_autoptr(GError) error = NULL;
    connection->profile = profile;
    enter(connection, ENCODING);
    connection->encoder = g_thread_try_new("profd-encode", encode, connection, &error);
    if (!connection->encoder) {
        g_clear_pointer(&connection->profile, profile_free);
        connection_reply(connection, message_encode_error(error));
    }
}

Connection *connection_new(sd_event *loop, int fd, ConnectionOwner owner)
{
    Connection *connection = g_new(Connection, 1);
    *connection = (Connection){
        .owner = owner,
        .fd = fd,
        .request = g_byte_array_set_size(g_byte_array_new(), MESSAGE_HEADER_SIZE),
        .encoded_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
    };
    if (sd_event_add_io(loop, &connection->socket, fd, EPOLLIN, on_socket, connection) < 0 ||
        sd_event_add_io(loop, &connection->encoded, connection->encoded_fd, EPOLLIN, on_encoded, connection) <
            0) {
        connection_free(connection);
        return NULL;
    }
    enter(connection, READING);
    return connection;
}

void connection_free(Connection *connection)
{
    if (!connection)
        return;
    if (connection->encoder)
        connection->reply = g_thread_join(connection->encoder);
    sd_event_source_disable_unref(connection->socket);
    sd_event_source_disable_unref(connection->encoded);
    close(connection->fd);
    close(connection->encoded_fd);
    g_byte_array_unref(connection->request);
    g_bytes_unref(connection->reply);
    g_free(connection);
}

bool connection_awaits_request(const Connection *connection)
{
    return connection->phase == READING;
}

int64_t connection_quiet_since(const Connection *connection)
{
    return connection->phase == READING || connection->phase == WRITING ? connection->active_us : G_MAXINT64;
}
