/* A fleet server: where it is, and what to tell it of who asks. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define FLEET_VARIABLE "PROFD_FLEET"
#define CREDENTIALS_VARIABLE "PROFD_CREDENTIALS_FILE"
#define CREDENTIALS_MAX_BYTES 16384

typedef enum {
    ENGINE_CLICKHOUSE,
    ENGINE_PYROSCOPE,
} Engine;

typedef struct {
    Engine engine;
    char *name;    /* the URL; it holds no secret */
    GStrv nodes;   /* "https://host:port"; at least one */
    char *path;    /* ClickHouse's database, or what comes before Pyroscope's API with its "/" */
    char *cluster; /* may be NULL, as may all that follows */
    char *ca_file;
    char *user;
    char *password;
    char *token;
    char *tenant;
} Endpoint;

/* No error of these two quotes what it was given: that may hold a password. */
Endpoint *endpoint_parse(const char *url, GError **error);
bool endpoint_parse_credentials(Endpoint *endpoint, const char *text, size_t size, GError **error);

/* `credentials_file` may be NULL for $PROFD_CREDENTIALS_FILE or none, and `ca_file` for the system's. */
Endpoint *endpoint_open(const char *url, const char *credentials_file, const char *ca_file, GError **error);
void endpoint_free(Endpoint *endpoint);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Endpoint, endpoint_free)
