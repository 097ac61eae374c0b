/* A profd for one recording, for when none is running. It keeps no history, and ends with profctl. */
#pragma once

#include "cli/client.h"

typedef struct PrivateDaemon PrivateDaemon;

/* `hz` is the recording's rate. */
PrivateDaemon *private_daemon_start(unsigned hz, bool introspect, GError **error);
/* Waits until it answers. If it gives up instead, the error holds its last words. */
Client *private_daemon_connect(PrivateDaemon *daemon, GError **error);
/* Stops it and removes its files. */
void private_daemon_free(PrivateDaemon *daemon);
