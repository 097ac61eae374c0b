/* POST requests to a fleet server. TLS is always verified, and a redirect is never followed. */
#pragma once

#include "cli/fleet/endpoint.h"

#include <stdint.h>

#define HTTP_MAX_REPLY_BYTES (1u << 30)

/* The code of an error in this domain is the reply's status, or 0 if there was no reply. */
#define HTTP_ERROR http_error_quark()
GQuark http_error_quark(void);

typedef struct Http Http;

/* Takes over the endpoint. A request fails after `patience_seconds`. */
Http *http_new(Endpoint *endpoint, long patience_seconds, GError **error);
void http_free(Http *http);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Http, http_free)

const Endpoint *http_endpoint(const Http *http);

/* The body of a 2xx reply. `header` may be NULL. An error quotes the server, but never a secret. */
GBytes *http_post(Http *http, const char *node, const char *path, const char *header, GBytes *body,
                  GError **error);
/* How long the last reply asked to be left alone; 0 if it did not. */
int64_t http_retry_after_seconds(const Http *http);
