/* Sends a daemon's history to a server, a minute at a time, and tells the daemon how far it has come. */
#pragma once

#include "cli/fleet/backend.h"

typedef struct {
    const char *socket_path;
    const char *state_dir; /* may be NULL */
    Sender sender;         /* but for `store` */
    int64_t since_ns;      /* nothing older is sent */
    bool once;
} ForwarderSettings;

typedef struct {
    uint64_t windows;
    uint64_t samples;
    uint64_t passed; /* windows that will never arrive */
    int64_t sent_ns;
} ForwarderTally;

/* Runs until SIGTERM or SIGINT, and then sends what is left; with `once` it starts there. */
bool forwarder_run(Http *http, const ForwarderSettings *settings, ForwarderTally *tally, GError **error);
