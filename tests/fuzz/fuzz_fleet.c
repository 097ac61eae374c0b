/* The same bytes as a URL, a credentials file, a forwarder's cursor and a reply of ClickHouse. Then, as a
 * query on the first line, with the replies to its statements after it: each is a byte for its length and its
 * rows.
 *
 * HTTP is this file's own, so that the linker leaves out the real one and nothing is sent anywhere. */
#include "cli/fleet/bookmark.h"
#include "cli/fleet/clickhouse.h"
#include "cli/source.h"
#include "daemon/process/cursor.h"
#include "proto/message.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/sandbox.h"

#include <string.h>
#include <unistd.h>

#define URL "clickhouse+http://fleet.invalid/profd"
#define STATUS_FAILED 500

struct Http {
    Endpoint *endpoint;
};

static Cursor replies;

GQuark http_error_quark(void)
{
    return g_quark_from_static_string("http");
}

Http *http_new(Endpoint *endpoint, long patience_seconds G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
    return g_memdup2(&(Http){endpoint}, sizeof(Http));
}

void http_free(Http *http)
{
    endpoint_free(http->endpoint);
    g_free(http);
}

const Endpoint *http_endpoint(const Http *http)
{
    return http->endpoint;
}

GBytes *http_post(Http *http G_GNUC_UNUSED, const char *node G_GNUC_UNUSED, const char *path G_GNUC_UNUSED,
                  const char *header G_GNUC_UNUSED, GBytes *body G_GNUC_UNUSED, GError **error)
{
    Cursor reply = cursor_slice(&replies, cursor_uint(&replies, 1));
    if (!reply.failed)
        return g_bytes_new(reply.bytes, reply.size);
    g_set_error(error, HTTP_ERROR, STATUS_FAILED, "Code: %u", replies.bytes[replies.size - 1]);
    return NULL;
}

static void search(const char *bytes, size_t size)
{
    const char *end = memchr(bytes, '\n', size);
    g_autoptr(json_t) json = end ? json_loadb(bytes, end - bytes, 0, NULL) : NULL;
    g_autoptr(Query) query = json ? query_from_json(json, NULL) : NULL;
    if (!query)
        return;
    replies = cursor_over(bytes, size);
    cursor_seek(&replies, end + 1 - bytes);
    g_autoptr(Source) source = source_new_fleet(URL, "", "", NULL);
    g_autoptr(GError) error = NULL;
    g_autoptr(Profile) answer = source_query(source, query, &error);
    g_assert(!answer != !error);
    if (answer)
        g_bytes_unref(message_encode_profile(answer));
}

static Bookmark *open_bookmark(void)
{
    return bookmark_open(sandbox_shared()->path, URL, "/nonexistent/socket", "host", NULL);
}

static void read_cursor(const char *bytes, size_t size)
{
    Bookmark *fresh = open_bookmark();
    g_autofree char *path = g_strdup(fresh->path), *name = g_path_get_basename(path);
    bookmark_free(fresh);
    sandbox_write_bytes(sandbox_shared(), name, bytes, size);
    g_autoptr(Bookmark) bookmark = open_bookmark();
    g_assert(!bookmark || (bookmark->sent_ns >= 0 && bookmark->sent_ns <= TIME_MAX_NS));
    unlink(path);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *bytes = size ? (const char *)data : "";
    g_autofree char *url = g_strndup(bytes, size);
    g_autoptr(Endpoint) endpoint = endpoint_parse(url, NULL);
    /* Both go into SQL as they are. */
    if (endpoint && endpoint->engine == ENGINE_CLICKHOUSE)
        g_assert(!strpbrk(endpoint->path, "'`\\ &") && !strpbrk(endpoint->cluster ?: "", "'`\\ &"));

    g_autoptr(Endpoint) secrets = g_new0(Endpoint, 1);
    if (endpoint_parse_credentials(secrets, bytes, size, NULL))
        g_assert(!strpbrk(secrets->tenant ?: "", "\r\n") && !strpbrk(secrets->token ?: "", "\r\n"));

    g_autoptr(Rows) rows = rows_new(g_bytes_new(bytes, size));
    while (rows_next(rows)) {
        g_assert(g_utf8_validate(rows_text(rows) ?: "", -1, NULL));
        g_assert(rows_time(rows) >= 0);
        g_assert(g_strv_length((GStrv)rows_texts(rows)) <= size);
    }
    read_cursor(bytes, size);
    search(bytes, size);
    return 0;
}
