#include "cli/fleet/http.h"

#include "cli/library.h"
#include "proto/error.h"

#define CURL_DISABLE_TYPECHECK /* its macros would hide the functions' types */
#include <curl/curl.h>
#include <string.h>

#undef curl_easy_setopt
#undef curl_easy_getinfo

#define CONNECT_SECONDS 10L
#define QUOTED_CHARACTERS 400

typedef struct {
    LIBRARY_POINTER(curl_easy_init);
    LIBRARY_POINTER(curl_easy_cleanup);
    LIBRARY_POINTER(curl_easy_setopt);
    LIBRARY_POINTER(curl_easy_getinfo);
    LIBRARY_POINTER(curl_easy_perform);
    LIBRARY_POINTER(curl_easy_strerror);
    LIBRARY_POINTER(curl_slist_append);
    LIBRARY_POINTER(curl_slist_free_all);
} Curl;

struct Http {
    Endpoint *endpoint;
    Curl curl;
    CURL *handle;
    char problem[CURL_ERROR_SIZE];
};

G_DEFINE_QUARK(profd_http_error, http_error)

#define SET(http, option, value) (http)->curl.curl_easy_setopt((http)->handle, CURLOPT_##option, value)

static size_t receive(char *data, size_t one G_GNUC_UNUSED, size_t size, void *context)
{
    GString *reply = context;
    if (reply->len + size > HTTP_MAX_REPLY_BYTES)
        return 0;
    g_string_append_len(reply, data, (gssize)size);
    return size;
}

static void configure(Http *http, long patience_seconds)
{
    const Endpoint *endpoint = http->endpoint;
    SET(http, ERRORBUFFER, http->problem);
    SET(http, WRITEFUNCTION, receive);
    SET(http, USERAGENT, "profctl/" PROFD_VERSION);
    SET(http, NOSIGNAL, 1L);
    SET(http, CONNECTTIMEOUT, CONNECT_SECONDS);
    SET(http, TIMEOUT, patience_seconds);
    if (endpoint->ca_file)
        SET(http, CAINFO, endpoint->ca_file);
    if (endpoint->token) {
        SET(http, HTTPAUTH, CURLAUTH_BEARER);
        SET(http, XOAUTH2_BEARER, endpoint->token);
    } else if (endpoint->user) {
        SET(http, USERNAME, endpoint->user);
        SET(http, PASSWORD, endpoint->password ?: "");
    }
}

Http *http_new(Endpoint *endpoint, long patience_seconds, GError **error)
{
    const LibraryFunction functions[] = {
        LIBRARY_FUNCTION(Curl, curl_easy_init),
        LIBRARY_FUNCTION(Curl, curl_easy_cleanup),
        LIBRARY_FUNCTION(Curl, curl_easy_setopt),
        LIBRARY_FUNCTION(Curl, curl_easy_getinfo),
        LIBRARY_FUNCTION(Curl, curl_easy_perform),
        LIBRARY_FUNCTION(Curl, curl_easy_strerror),
        LIBRARY_FUNCTION(Curl, curl_slist_append),
        LIBRARY_FUNCTION(Curl, curl_slist_free_all),
        {0},
    };
    g_autoptr(Http) http = g_new0(Http, 1);
    http->endpoint = endpoint;
    if (!library_load("libcurl.so.4", functions, &http->curl, error))
        return NULL;
    if (!(http->handle = http->curl.curl_easy_init())) {
        error_set(error, "cannot set up libcurl");
        return NULL;
    }
    configure(http, patience_seconds);
    return g_steal_pointer(&http);
}

void http_free(Http *http)
{
    if (!http)
        return;
    if (http->handle)
        http->curl.curl_easy_cleanup(http->handle);
    endpoint_free(http->endpoint);
    g_free(http);
}

const Endpoint *http_endpoint(const Http *http)
{
    return http->endpoint;
}

/* A proxy's error page may repeat the request. */
static char *quote_reply(const Endpoint *endpoint, GString *reply)
{
    g_autofree char *pair = g_strconcat(endpoint->user ?: "", ":", endpoint->password, NULL);
    g_autofree char *basic = endpoint->user ? g_base64_encode((guchar *)pair, strlen(pair)) : NULL;
    const char *secrets[] = {basic, endpoint->password, endpoint->token};
    g_string_truncate(reply, 2 * (gsize)CREDENTIALS_MAX_BYTES);
    for (size_t i = 0; i < G_N_ELEMENTS(secrets); i++)
        if (secrets[i] && *secrets[i])
            g_string_replace(reply, secrets[i], "[secret]", 0);
    g_autofree char *valid = g_strstrip(g_strdelimit(g_utf8_make_valid(reply->str, -1), "\r\n\t", ' '));
    return g_utf8_substring(valid, 0, MIN(g_utf8_strlen(valid, -1), QUOTED_CHARACTERS));
}

static CURLcode perform(Http *http, const char *url, const char *header, GBytes *body, GString *reply)
{
    const char *tenant = http->endpoint->tenant;
    g_autofree char *tenant_header = tenant ? g_strconcat("X-Scope-OrgID: ", tenant, NULL) : NULL;
    const char *lines[] = {"Expect:", header, tenant_header};
    struct curl_slist *headers = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++)
        if (lines[i])
            headers = http->curl.curl_slist_append(headers, lines[i]);
    SET(http, URL, url);
    SET(http, HTTPHEADER, headers);
    SET(http, POSTFIELDSIZE_LARGE, (curl_off_t)g_bytes_get_size(body));
    SET(http, POSTFIELDS, g_bytes_get_data(body, NULL));
    SET(http, WRITEDATA, reply);
    CURLcode code = http->curl.curl_easy_perform(http->handle);
    http->curl.curl_slist_free_all(headers);
    return code;
}

GBytes *http_post(Http *http, const char *node, const char *path, const char *header, GBytes *body,
                  GError **error)
{
    g_autofree char *url = g_strconcat(node, path, NULL);
    g_autoptr(GString) reply = g_string_new(NULL);
    CURLcode code = perform(http, url, header, body, reply);
    long status = 0;
    http->curl.curl_easy_getinfo(http->handle, CURLINFO_RESPONSE_CODE, &status);
    if (code == CURLE_OK && status / 100 == 2)
        return g_string_free_to_bytes(g_steal_pointer(&reply));
    if (code == CURLE_WRITE_ERROR) {
        error_set(error, "the answer of %s is too large; take a shorter period or one service", node);
    } else if (code != CURLE_OK && status / 100 <= 2) {
        g_set_error(error, HTTP_ERROR, 0, "cannot reach %s: %s%s", node,
                    *http->problem ? http->problem : http->curl.curl_easy_strerror(code),
                    code == CURLE_PEER_FAILED_VERIFICATION ? "; name its authority with --ca-file" : "");
    } else {
        g_autofree char *quoted = quote_reply(http->endpoint, reply);
        g_set_error(error, HTTP_ERROR, (int)status, "%s answered %ld: %s%s", node, status, quoted,
                    status == 401 || status == 403 ? "; check --credentials-file" : "");
    }
    return NULL;
}

int64_t http_retry_after_seconds(const Http *http)
{
    curl_off_t seconds = 0;
    http->curl.curl_easy_getinfo(http->handle, CURLINFO_RETRY_AFTER, &seconds);
    return seconds;
}
