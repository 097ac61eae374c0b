#include "cli/fleet/endpoint.h"

#include "cli/text.h"
#include "proto/error.h"
#include "proto/units.h"

#include <stdio.h>
#include <string.h>

#define DEFAULT_DATABASE "profd"

#define NODE "(?:[\\w.-]+|\\[[0-9a-f:.]+\\])(?::\\d{1,5})?"
#define URL_PATTERN                                                                                          \
    "^\\s*(clickhouse|pyroscope)\\+(https?)://(" NODE "(?:," NODE ")*)"                                      \
    "((?:/[\\w.~%-]+)*)/?(?:\\?cluster=([\\w.-]+))?\\s*$"
enum {
    URL_ENGINE = 1,
    URL_SCHEME,
    URL_NODES,
    URL_PATH,
    URL_CLUSTER
};

static char *fetch_lower(const GMatchInfo *match, int group)
{
    g_autofree char *text = g_match_info_fetch(match, group);
    return g_ascii_strdown(text, -1);
}

static bool check_for_engine(Endpoint *endpoint, GError **error)
{
    if (endpoint->engine == ENGINE_PYROSCOPE)
        return (!endpoint->cluster && !endpoint->nodes[1]) ||
               error_set_usage(error, "a Pyroscope URL names one server, and no cluster");
    g_autofree char *path = endpoint->path;
    endpoint->path = g_strdup(*path ? path + 1 : DEFAULT_DATABASE);
    if (endpoint->path[strspn(endpoint->path, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_")])
        return error_set_usage(error, "the path of a ClickHouse URL is a database: letters, digits and _");
    return endpoint->cluster || !endpoint->nodes[1] ||
           error_set_usage(error, "a URL with several servers needs ?cluster=NAME");
}

Endpoint *endpoint_parse(const char *url, GError **error)
{
    g_autoptr(GRegex) regex = g_regex_new(URL_PATTERN, G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_str_is_ascii(url) || !g_regex_match(regex, url, 0, &match)) {
        error_set_usage(error, "%s",
                        strchr(url, '@') || strcasestr(url, "password=")
                            ? "the URL holds credentials, which every user could see; use --credentials-file"
                            : "the URL must be clickhouse+http[s]://HOST[:PORT][/DATABASE][?cluster=NAME] or "
                              "pyroscope+http[s]://HOST[:PORT][/PATH]");
        return NULL;
    }
    g_autofree char *engine = fetch_lower(match, URL_ENGINE), *scheme = fetch_lower(match, URL_SCHEME);
    g_autofree char *nodes = fetch_lower(match, URL_NODES);
    g_autoptr(Endpoint) endpoint = g_new0(Endpoint, 1);
    endpoint->engine = g_str_equal(engine, "pyroscope") ? ENGINE_PYROSCOPE : ENGINE_CLICKHOUSE;
    endpoint->path = g_match_info_fetch(match, URL_PATH);
    if (g_match_info_get_match_count(match) > URL_CLUSTER)
        endpoint->cluster = g_match_info_fetch(match, URL_CLUSTER);
    endpoint->name = g_strconcat(engine, "+", scheme, "://", nodes, endpoint->path, NULL);
    endpoint->nodes = g_strsplit(nodes, ",", 0);
    for (char **node = endpoint->nodes; *node; node++) {
        g_autofree char *address = *node;
        *node = g_strconcat(scheme, "://", address, NULL);
    }
    return check_for_engine(endpoint, error) ? g_steal_pointer(&endpoint) : NULL;
}

static char **find_credential(Endpoint *endpoint, const char *key)
{
    const struct {
        const char *key;
        char **value;
    } fields[] = {{"user", &endpoint->user},
                  {"username", &endpoint->user},
                  {"password", &endpoint->password},
                  {"token", &endpoint->token},
                  {"tenant", &endpoint->tenant}};
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
        if (g_ascii_strcasecmp(key, fields[i].key) == 0)
            return fields[i].value;
    return NULL;
}

static bool read_credential(Endpoint *endpoint, const char *line)
{
    size_t length = strcspn(line, "=:");
    if (!line[length])
        return false;
    g_autofree char *key = g_strchomp(g_strndup(line, length));
    bool pair = line[length] == ':';
    char **value = pair ? &endpoint->password : find_credential(endpoint, key);
    /* "password: x" is somebody's YAML, and not the user "password". */
    if (!value || *value || (pair && (endpoint->user || line[length + 1] == ' ')))
        return false;
    if (pair)
        endpoint->user = g_steal_pointer(&key);
    *value = g_strchug(g_strdup(line + length + 1));
    return true;
}

bool endpoint_parse_credentials(Endpoint *endpoint, const char *text, size_t size, GError **error)
{
    if (size > CREDENTIALS_MAX_BYTES || !g_utf8_validate_len(text, size, NULL))
        return error_set(error, "it is not UTF-8 text of at most %d bytes", CREDENTIALS_MAX_BYTES);
    g_autofree char *whole = g_strndup(text, size);
    g_autoptr(GString) plain =
        g_string_new(whole + (g_str_has_prefix(whole, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0));
    g_string_replace(plain, "\r\n", "\n", 0);
    g_auto(GStrv) lines = g_strsplit_set(plain->str, "\r\n", 0);
    for (unsigned i = 0; lines[i]; i++)
        if (*g_strstrip(lines[i]) && *lines[i] != '#' && !read_credential(endpoint, lines[i]))
            return error_set(error,
                             "line %u is neither USER:PASSWORD nor KEY = VALUE with a new one of the keys "
                             "user, password, token and tenant",
                             i + 1);
    if (endpoint->token && endpoint->user)
        return error_set(error, "it has both a user and a token; keep one");
    return endpoint->user || !endpoint->password || error_set(error, "it has a password but no user");
}

static bool read_credentials(Endpoint *endpoint, const char *path, GError **error)
{
    char text[CREDENTIALS_MAX_BYTES + 1];
    FILE *file = fopen(path, "re");
    size_t size = file ? fread(text, 1, sizeof text, file) : 0;
    bool read = (file && !ferror(file)) || error_set_errno(error, "cannot read the credentials in %s", path);
    if (file)
        fclose(file);
    if (!read || endpoint_parse_credentials(endpoint, text, size, error))
        return read;
    g_prefix_error(error, "%s: ", path);
    return false;
}

Endpoint *endpoint_open(const char *url, const char *credentials_file, const char *ca_file, GError **error)
{
    g_autoptr(Endpoint) endpoint = endpoint_parse(url, error);
    const char *path = credentials_file ?: g_getenv(CREDENTIALS_VARIABLE);
    if (!endpoint || (path && *path && !read_credentials(endpoint, path, error)))
        return NULL;
    const char *authorities = ca_file ?: g_getenv("SSL_CERT_FILE");
    endpoint->ca_file = authorities && *authorities ? g_strdup(authorities) : NULL;
    return g_steal_pointer(&endpoint);
}

void endpoint_free(Endpoint *endpoint)
{
    if (!endpoint)
        return;
    g_free(endpoint->name);
    g_strfreev(endpoint->nodes);
    g_free(endpoint->path);
    g_free(endpoint->cluster);
    g_free(endpoint->ca_file);
    g_free(endpoint->user);
    g_free(endpoint->password);
    g_free(endpoint->token);
    g_free(endpoint->tenant);
    g_free(endpoint);
}
