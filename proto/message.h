/* What profctl and profd say on the socket. Each request gets one reply, in order.
 *
 *     "PRFD" | version u16 | type u16 | body size u32 | payload size u32 | body (a JSON object) | payload
 *
 * Numbers are little-endian. Readers skip keys that they do not know; keys marked ? may be absent or null. */
#pragma once

#include "proto/profile.h"

#include <jansson.h>

#define PROTOCOL_VERSION 1
#define DEFAULT_SOCKET "/run/profd/profd.sock"
#define SOCKET_VARIABLE "PROFD_SOCKET"

/* Of the daemon's own sampling, and of a recording. */
#define SAMPLING_MAX_HZ 20000

#define MESSAGE_HEADER_SIZE 16
#define MESSAGE_MAX_REQUEST ((size_t)64 << 10)
#define MESSAGE_MAX_REPLY ((size_t)1 << 30)

typedef enum {
    /* Replies. Any request may get an error. */
    MESSAGE_OK,      /* the body that the request lists below, else {} */
    MESSAGE_ERROR,   /* {"message", "usage": bool} */
    MESSAGE_PROFILE, /* the payload is pprof */

    /* query_to_json() -> MESSAGE_PROFILE */
    MESSAGE_QUERY,
    /* -> {"version", "pid", "uptime_seconds", "hz", "register": "all", "introspect": bool, "probes": bool,
     *     "samples", "lost": {reason: N}, "cut": {reason: N}, "counters": {name: N},
     *     "cpu_seconds", "memory_bytes", "store": {"bytes", "max_bytes", "oldest_ns", name: N},
     *     "rules": [{"comm" or "unit" or "pid", "registered": bool}], "problems": [sentence]}
     * The daemon is unwell if there are problems. */
    MESSAGE_STATUS,
    /* -> {"processes": [{"pid", "started_ns", "comm", "program"?, "service", "unit"?, "container"?,
     *     "labels": ["key=value"], "exited": bool, "registered": bool, "runtime"?, "version"?,
     *     "names_from"?, "probes"?, "remedy"?, "samples", "named"}]} */
    MESSAGE_PS,
    /* One of {"pid": N}, {"comm": text}, {"unit": text} */
    MESSAGE_REGISTER,
    MESSAGE_UNREGISTER,
    /* {"pid", "hz", "introspect": bool, "from_exec": bool, "code_of"?: focus}. A connection has at most one
     * recording, which ends when it closes. */
    MESSAGE_RECORD_START,
    /* -> {"samples": N} so far */
    MESSAGE_RECORD_PROGRESS,
    /* -> MESSAGE_PROFILE */
    MESSAGE_RECORD_STOP,
    /* Of a recording with "code_of": the machine code that holds that function, and its samples so far.
     * -> {"samples": N, of which "gone", "past_limit" and "only_calls" are in code that is not given,
     *     "places": [{"caller": place, and the fields of a FrameInfo}],
     *     "code": [{"address", "bytes": base64, "samples", "hits": [[offset, place, self, total]],
     *               "described": so many bytes are covered by "ranges": [[first offset, place]]
     *               and "targets": {offset: name of what is called}}]}
     * Places count from 1; 0 is none. The hit of a call is at its last byte. */
    MESSAGE_RECORD_CODE,
    /* {"pid"}: watches its allocation sites, until the next message or the end of the connection. */
    MESSAGE_SITES_START,
    /* -> {"problem"?, "sites": [{"name", "file"?, "line", "site", "created", "found", "state",
     *     "decisions": [{"from", "to", "times", "created", "found"}]}]} */
    MESSAGE_SITES_STOP,
    /* {"url", "sent_ns", "problem"?, "finished": bool}: how a forwarder fares, and whether it is exiting.
     * The status then has "pushes": [{"url", "lag_seconds", "problem"?}]. */
    MESSAGE_PUSH_REPORT,
    MESSAGE_TYPE_COUNT,
} MessageType;

typedef struct {
    MessageType type;
    json_t *body;    /* always an object */
    GBytes *payload; /* may be empty */
} Message;

void message_free(Message *message);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Message, message_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

/* The size of the whole message that starts with this header, or 0 with an error: another protocol or
 * version, an unknown type, or more than `limit` bytes. Read a header, then the rest, then decode. */
size_t message_size(const uint8_t header[MESSAGE_HEADER_SIZE], size_t limit, GError **error);
/* `bytes` is one whole message, header included. */
Message *message_decode(GBytes *bytes, GError **error);

/* Each gives the bytes to send. `body` is borrowed, and may be NULL. All three are thread-safe. */
GBytes *message_encode(MessageType type, const json_t *body);
GBytes *message_encode_error(const GError *error);
/* A profile past MESSAGE_MAX_REPLY becomes an error that says how to ask for less. */
GBytes *message_encode_profile(const Profile *profile);
