/* A command that is held back just before its exec, so that it is recorded from its first instruction. */
#pragma once

#include <glib.h>
#include <signal.h>
#include <stdbool.h>

/* As env(1) and timeout(1) have them. */
#define EXIT_OWN_FAILURE 125
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

typedef struct {
    pid_t pid; /* 0 before it is made, and once it is reaped */
    int gate;
    const char *name;
} Command;

/* The command gets the signal mask `mask`. Under sudo it runs as the invoking user. */
bool command_hold(Command *command, char **argv, const sigset_t *mask, GError **error);
/* Returns 0 once the command runs, else the status to exit with. */
int command_release(Command *command, GError **error);
/* Waits for its end, and returns its status as a shell would. A command that is still held never runs. */
int command_reap(Command *command);
