/* Owns the event loop and every part of the daemon, and speaks to the service manager. */
#pragma once

#include "daemon/arguments.h"
#include "daemon/config.h"

typedef struct Daemon Daemon;

/* Takes `config`. `arguments` must outlive the daemon. Sampling has started when this returns. */
Daemon *daemon_new(const Arguments *arguments, Config *config, GError **error);
/* Saves the history. */
void daemon_free(Daemon *daemon);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Daemon, daemon_free)

/* Runs until SIGTERM or SIGINT. SIGHUP reloads the configuration. */
bool daemon_run(Daemon *daemon, GError **error);
