#include "proto/message.h"

#include "proto/error.h"
#include "proto/pprof.h"

#include <stdlib.h>
#include <string.h>

#define MAGIC "PRFD"

typedef struct {
    char magic[4];
    uint16_t version;
    uint16_t type;
    uint32_t body_size;
    uint32_t payload_size;
} Header;
G_STATIC_ASSERT(sizeof(Header) == MESSAGE_HEADER_SIZE);

/* Converts in either direction. */
static Header swap_header(Header header)
{
    header.version = GUINT16_TO_LE(header.version);
    header.type = GUINT16_TO_LE(header.type);
    header.body_size = GUINT32_TO_LE(header.body_size);
    header.payload_size = GUINT32_TO_LE(header.payload_size);
    return header;
}

static Header read_header(const uint8_t *bytes)
{
    Header header;
    memcpy(&header, bytes, sizeof header);
    return swap_header(header);
}

void message_free(Message *message)
{
    if (!message)
        return;
    json_decref(message->body);
    g_bytes_unref(message->payload);
    g_free(message);
}

size_t message_size(const uint8_t header[MESSAGE_HEADER_SIZE], size_t limit, GError **error)
{
    Header fields = read_header(header);
    uint64_t size = (uint64_t)sizeof fields + fields.body_size + fields.payload_size;
    if (memcmp(fields.magic, MAGIC, sizeof fields.magic) != 0)
        return error_set(error, "the other end does not speak profd's protocol");
    if (fields.version != PROTOCOL_VERSION)
        return error_set(error,
                         "profd and profctl speak different versions of the protocol (%u and %u); "
                         "restart profd if it was upgraded",
                         fields.version, PROTOCOL_VERSION);
    if (fields.type >= MESSAGE_TYPE_COUNT)
        return error_set(error, "unknown message type %u; restart profd if it was upgraded", fields.type);
    if (size > limit)
        return error_set(error, "a message of %" G_GUINT64_FORMAT " bytes is over the limit of %zu", size,
                         limit);
    return size;
}

static bool read_message(Message *message, GBytes *bytes, GError **error)
{
    gsize size;
    const uint8_t *data = g_bytes_get_data(bytes, &size);
    if (size < sizeof(Header))
        return error_set(error, "the message is cut short");
    size_t expected = message_size(data, MESSAGE_MAX_REPLY, error);
    if (!expected)
        return false;
    if (expected != size)
        return error_set(error, "the message has %zu bytes, not the %zu that its header says", size,
                         expected);
    Header header = read_header(data);
    json_error_t problem;
    message->type = header.type;
    message->payload = g_bytes_new_from_bytes(bytes, sizeof header + header.body_size, header.payload_size);
    message->body = header.body_size
                        ? json_loadb((const char *)data + sizeof header, header.body_size, 0, &problem)
                        : json_object();
    return json_is_object(message->body) || error_set(error, "the message's body is not a JSON object");
}

Message *message_decode(GBytes *bytes, GError **error)
{
    g_autoptr(Message) message = g_new0(Message, 1);
    return read_message(message, bytes, error) ? g_steal_pointer(&message) : NULL;
}

static GBytes *encode(MessageType type, const char *body, const void *payload, size_t payload_size)
{
    size_t body_size = strlen(body);
    Header header = swap_header((Header){MAGIC, PROTOCOL_VERSION, type, body_size, payload_size});
    GString *bytes = g_string_sized_new(sizeof header + body_size + payload_size);
    g_string_append_len(bytes, (const char *)&header, sizeof header);
    g_string_append_len(bytes, body, body_size);
    g_string_append_len(bytes, payload, payload_size);
    return g_string_free_to_bytes(bytes);
}

GBytes *message_encode(MessageType type, const json_t *body)
{
    g_autofree char *text = body ? json_dumps(body, JSON_COMPACT) : NULL;
    return encode(type, text ? text : "", NULL, 0);
}

GBytes *message_encode_error(const GError *error)
{
    g_autofree char *text = g_utf8_make_valid(error->message, -1);
    g_autoptr(json_t) body = json_pack("{ss sb}", "message", text, "usage",
                                       g_error_matches(error, PROFD_ERROR, PROFD_ERROR_USAGE));
    return message_encode(MESSAGE_ERROR, body);
}

GBytes *message_encode_profile(const Profile *profile)
{
    g_autoptr(GBytes) payload = pprof_encode(profile, PPROF_SOCKET);
    if (g_bytes_get_size(payload) <= MESSAGE_MAX_REPLY - sizeof(Header))
        return encode(MESSAGE_PROFILE, "", g_bytes_get_data(payload, NULL), g_bytes_get_size(payload));
    g_autoptr(GError) error = NULL;
    error_set(&error, "the answer would take more than 1 GiB; ask for a shorter period, or for one service");
    return message_encode_error(error);
}
