/* The same bytes as a URL, as a credentials file and as a reply of ClickHouse. */
#include "cli/fleet/clickhouse.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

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
    return 0;
}
