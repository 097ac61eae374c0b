#include "cli/fleet/clickhouse.h"

#include "proto/error.h"
#include "proto/gzip.h"

#include <stdlib.h>
#include <string.h>

#define CODE_UNKNOWN_TABLE 60
#define CODE_UNKNOWN_DATABASE 81

/* A window that is sent twice has the same keys on the same shard, and FINAL reads each key once. Rows of one
 * minute lie together by service, which is what most queries select. */
#define WINDOW_COLUMNS                                                                                       \
    "kind UInt8, slot DateTime, since Int64, until Int64, store UInt64, host String, seq UInt32, "           \
    "service String, unit String, container String, comm String, program String, labels Array(String), "     \
    "pid UInt64, tid UInt64, thread String, type UInt64, detail String, samples UInt64, ns UInt64, "
#define WINDOW_KEYS "PARTITION BY toYYYYMMDD(slot, 'UTC') ORDER BY (kind, slot, service, store, since, seq)"

typedef struct {
    const char *name;
    const char *columns;
    const char *version; /* which of the rows with one key stays; NULL where they are equal */
    const char *keys;
    const char *shard_by;
} Table;

/* Rows of `sums` are long, so a granule has few. */
static const Table tables[TABLE_COUNT] = {
    [TABLE_FRAMES] = {"frames",
                      "id UInt64, seen Date, name String, file String, module String, tier String, "
                      "start_line UInt64, line UInt64, frame_kind UInt64, flags UInt64",
                      "seen", "ORDER BY id", "id"},
    [TABLE_STACKS] = {"stacks", WINDOW_COLUMNS "thinned UInt8, frames Array(UInt64)", NULL,
                      WINDOW_KEYS " SETTINGS index_granularity = 2048", "store"},
    [TABLE_SUMS] = {"sums",
                    WINDOW_COLUMNS "period UInt64, functions Array(UInt64), self_samples Array(UInt32), "
                                   "total_samples Array(UInt32), starts Array(Int64), counts Array(UInt64), "
                                   "lengths Array(UInt64), hz UInt64, cpus UInt64, lost UInt64, "
                                   "notes Array(String)",
                    NULL, WINDOW_KEYS " SETTINGS index_granularity = 256", "store"},
};

unsigned clickhouse_code(const GError *error)
{
    const char *code = error && error->domain == HTTP_ERROR ? strstr(error->message, "Code: ") : NULL;
    return code ? strtoul(code + strlen("Code: "), NULL, 10) : 0;
}

bool clickhouse_lacks_tables(const GError *error)
{
    return clickhouse_code(error) == CODE_UNKNOWN_TABLE || clickhouse_code(error) == CODE_UNKNOWN_DATABASE;
}

/* Tries the next node if one cannot be reached. Each forwarder begins at one of its own. */
static GBytes *post_to_any(Http *http, const char *path, const char *header, GBytes *body, GError **error)
{
    GStrv nodes = http_endpoint(http)->nodes;
    guint count = g_strv_length(nodes), first = g_str_hash(g_get_host_name()) % count;
    for (guint i = 0;; i++) {
        g_autoptr(GError) cause = NULL;
        GBytes *reply = http_post(http, nodes[(first + i) % count], path, header, body, &cause);
        if (reply)
            return reply;
        if (i + 1 == count || !g_error_matches(cause, HTTP_ERROR, 0)) {
            g_propagate_error(error, g_steal_pointer(&cause));
            return NULL;
        }
    }
}

/* Without wait_end_of_query a failure could come after the status 200. */
static Rows *select_in(Http *http, const char *database, const char *select, GError **error)
{
    g_autofree char *path = g_strconcat("/?wait_end_of_query=1&database=", database, NULL);
    g_autofree char *sql = g_strconcat(select, " FORMAT RowBinary", NULL);
    g_autoptr(GBytes) body = g_bytes_new_static(sql, strlen(sql));
    GBytes *reply = post_to_any(http, path, "Content-Type: text/plain", body, error);
    return reply ? rows_new(reply) : NULL;
}

Rows *clickhouse_select(Http *http, GError **error, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    g_autofree char *select = g_strdup_vprintf(format, values);
    va_end(values);
    return select_in(http, http_endpoint(http)->path, select, error);
}

bool clickhouse_insert(Http *http, TableId table, const GString *rows, GError **error)
{
    g_autofree char *path =
        g_strdup_printf("/?insert_distributed_sync=1&database=%s&query=INSERT+INTO+%s+FORMAT+RowBinary",
                        http_endpoint(http)->path, tables[table].name);
    g_autoptr(GBytes) body = gzip_compress(rows->str, rows->len);
    g_autoptr(GBytes) reply = post_to_any(http, path, "Content-Encoding: gzip", body, error);
    return reply;
}

void clickhouse_append_literal(GString *sql, const char *text)
{
    g_string_append_c(sql, '\'');
    for (; *text; text++)
        g_string_append_printf(sql, g_ascii_isalnum(*text) ? "%c" : "\\x%02X", (unsigned char)*text);
    g_string_append_c(sql, '\'');
}

static bool find_replicas(Http *http, bool *replicated, GError **error)
{
    const char *cluster = http_endpoint(http)->cluster;
    g_autofree char *sql = g_strdup_printf(
        "SELECT toUInt64(max(replica_num)) FROM system.clusters WHERE cluster = '%s'", cluster);
    g_autoptr(Rows) rows = select_in(http, "system", sql, error);
    uint64_t replicas = rows && rows_next(rows) ? rows_u64(rows) : 0;
    *replicated = replicas > 1;
    return rows &&
           (replicas || error_set(error, "ClickHouse has no cluster \"%s\"; see system.clusters", cluster));
}

static GStrv write_schema(const Endpoint *endpoint, bool replicated)
{
    const char *database = endpoint->path, *cluster = endpoint->cluster;
    g_autofree char *on =
        cluster && !endpoint->nodes[1] ? g_strdup_printf(" ON CLUSTER `%s`", cluster) : g_strdup("");
    GPtrArray *statements = g_ptr_array_new_null_terminated(0, NULL, TRUE);
    g_ptr_array_add(statements, g_strdup_printf("CREATE DATABASE IF NOT EXISTS `%s`%s", database, on));
    for (const Table *table = tables; table < tables + TABLE_COUNT; table++) {
        g_autofree char *engine =
            replicated
                ? g_strdup_printf("ReplicatedReplacingMergeTree('/clickhouse/tables/{shard}/%s/%s', "
                                  "'{replica}'%s%s)",
                                  database, table->name, table->version ? ", " : "", table->version ?: "")
                : g_strdup_printf("ReplacingMergeTree(%s)", table->version ?: "");
        g_ptr_array_add(statements,
                        g_strdup_printf("CREATE TABLE IF NOT EXISTS `%s`.%s%s%s (%s) ENGINE = %s %s",
                                        database, table->name, cluster ? "_local" : "", on, table->columns,
                                        engine, table->keys));
    }
    for (const Table *table = tables; cluster && table < tables + TABLE_COUNT; table++)
        g_ptr_array_add(statements, g_strdup_printf("CREATE TABLE IF NOT EXISTS `%s`.%s%s (%s) "
                                                    "ENGINE = Distributed('%s', '%s', '%s_local', %s)",
                                                    database, table->name, on, table->columns, cluster,
                                                    database, table->name, table->shard_by));
    return (GStrv)g_ptr_array_free(statements, FALSE);
}

bool clickhouse_create_tables(Http *http, GError **error)
{
    const Endpoint *endpoint = http_endpoint(http);
    bool replicated = false;
    if (endpoint->cluster && !find_replicas(http, &replicated, error))
        return false;
    g_auto(GStrv) statements = write_schema(endpoint, replicated);
    for (char **statement = statements; *statement; statement++) {
        g_autoptr(GBytes) body = g_bytes_new_static(*statement, strlen(*statement));
        for (char **node = endpoint->nodes; *node; node++) {
            g_autoptr(GBytes) reply =
                http_post(http, *node, "/?wait_end_of_query=1", "Content-Type: text/plain", body, error);
            if (reply)
                continue;
            g_prefix_error(error, "cannot create the tables%s: ",
                           strstr(*statement, "ON CLUSTER") ? " (without Keeper, list every node in the URL)"
                                                            : "");
            return false;
        }
    }
    return true;
}
