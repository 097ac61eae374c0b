#include "cli/client.h"

#include "proto/error.h"
#include "proto/pprof.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* How long the daemon may stay silent. Only a profile can take it long to make. */
#define PATIENCE_SECONDS 30
#define PROFILE_PATIENCE_SECONDS 600

const char *client_socket_path(const char *path)
{
    const char *variable = g_getenv(SOCKET_VARIABLE);
    return path ? path : variable && *variable ? variable : DEFAULT_SOCKET;
}

static bool explain(const char *path, int code, GError **error)
{
    const char *problem = g_strerror(code);
    if (code == EACCES || code == EPERM)
        problem = "permission denied; join the group \"profd\" or use sudo";
    else if (code == ENOENT || code == ECONNREFUSED)
        problem = "it is not running; start it with `sudo systemctl start profd` or `sudo profd`, or name "
                  "its socket with --socket";
    else if (code == EAGAIN)
        problem = "it does not answer; see `systemctl status profd`";
    else if (code == EPIPE || code == ECONNRESET)
        problem = "it closed the connection; see its log (`journalctl -u profd`)";
    return error_set(error, "cannot reach profd at %s: %s", path, problem);
}

static int open_socket(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (g_strlcpy(address.sun_path, path, sizeof address.sun_path) >= sizeof address.sun_path)
        return -ENAMETOOLONG;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    if (TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof address)) == 0)
        return fd;
    int code = errno;
    close(fd);
    return -code;
}

Client *client_connect(const char *path, bool *absent, GError **error)
{
    path = client_socket_path(path);
    int fd = open_socket(path);
    if (absent)
        *absent = fd == -ENOENT || fd == -ECONNREFUSED;
    if (fd < 0) {
        explain(path, -fd, error);
        return NULL;
    }
    Client *client = g_new0(Client, 1);
    *client = (Client){fd, g_strdup(path)};
    return client;
}

void client_free(Client *client)
{
    if (!client)
        return;
    close(client->fd);
    g_free(client->path);
    g_free(client);
}

/* A daemon that refuses a client says why and hangs up; so a failed send is left for the read to report. */
static void send_all(Client *client, GBytes *bytes)
{
    gsize size;
    const char *data = g_bytes_get_data(bytes, &size);
    for (ssize_t sent = 0; size > 0 && sent >= 0; data += sent, size -= sent)
        sent = TEMP_FAILURE_RETRY(send(client->fd, data, size, MSG_NOSIGNAL));
}

static bool receive_all(Client *client, uint8_t *data, size_t size, int patience_seconds, GError **error)
{
    while (size > 0) {
        struct pollfd waiting = {.fd = client->fd, .events = POLLIN};
        if (TEMP_FAILURE_RETRY(poll(&waiting, 1, patience_seconds * 1000)) == 0)
            return explain(client->path, EAGAIN, error);
        ssize_t received = TEMP_FAILURE_RETRY(recv(client->fd, data, size, 0));
        if (received <= 0)
            return explain(client->path, received ? errno : EPIPE, error);
        data += received;
        size -= received;
    }
    return true;
}

static Message *receive(Client *client, int patience_seconds, GError **error)
{
    uint8_t header[MESSAGE_HEADER_SIZE];
    if (!receive_all(client, header, sizeof header, patience_seconds, error))
        return NULL;
    size_t size = message_size(header, MESSAGE_MAX_REPLY, error);
    if (!size) {
        g_prefix_error(error, "%s: ", client->path);
        return NULL;
    }
    uint8_t *data = memcpy(g_malloc(size), header, sizeof header);
    g_autoptr(GBytes) bytes = g_bytes_new_take(data, size);
    if (!receive_all(client, data + sizeof header, size - sizeof header, PATIENCE_SECONDS, error))
        return NULL;
    return message_decode(bytes, error);
}

static Message *exchange(Client *client, MessageType type, json_t *body, MessageType expected, GError **error)
{
    g_autoptr(GBytes) request = message_encode(type, body);
    json_decref(body);
    send_all(client, request);
    g_autoptr(Message) reply =
        receive(client, expected == MESSAGE_PROFILE ? PROFILE_PATIENCE_SECONDS : PATIENCE_SECONDS, error);
    if (!reply || reply->type == expected)
        return g_steal_pointer(&reply);
    g_set_error_literal(
        error, PROFD_ERROR,
        json_is_true(json_object_get(reply->body, "usage")) ? PROFD_ERROR_USAGE : PROFD_ERROR_FAILED,
        json_string_value(json_object_get(reply->body, "message")) ?: "profd gave the wrong kind of reply");
    return NULL;
}

json_t *client_call(Client *client, MessageType type, json_t *body, GError **error)
{
    g_autoptr(Message) reply = exchange(client, type, body, MESSAGE_OK, error);
    return reply ? json_incref(reply->body) : NULL;
}

Profile *client_call_for_profile(Client *client, MessageType type, json_t *body, GError **error)
{
    g_autoptr(Message) reply = exchange(client, type, body, MESSAGE_PROFILE, error);
    if (!reply)
        return NULL;
    Profile *profile =
        pprof_decode(g_bytes_get_data(reply->payload, NULL), g_bytes_get_size(reply->payload), error);
    if (!profile)
        g_prefix_error(error, "cannot read profd's answer: ");
    return profile;
}

json_t *client_call_once(const char *path, MessageType type, json_t *body, GError **error)
{
    g_autoptr(json_t) request = body;
    g_autoptr(Client) client = client_connect(path, NULL, error);
    return client ? client_call(client, type, g_steal_pointer(&request), error) : NULL;
}
