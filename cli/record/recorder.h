/* One run of `profctl record`: its target, its daemon, and the wait between start and stop. */
#pragma once

#include "cli/record/command.h"
#include "cli/record/private_daemon.h"

#define RECORD_DEFAULT_HZ 997

typedef struct {
    const char *socket_path;
    char **command; /* or NULL, for `pid` */
    uint32_t pid;
    uint32_t hz;
    bool introspect;
    int64_t duration_ns; /* 0: until the target ends, or a signal comes */
} RecorderSettings;

typedef struct Recorder Recorder;

/* From here on, Ctrl-C ends the recording and not profctl. */
Recorder *recorder_new(const RecorderSettings *settings);
/* NULL on failure, with the status to exit with in `*failure`. */
Profile *recorder_run(Recorder *recorder, int *failure, GError **error);
/* Waits for the command, frees the recorder, and returns the command's status; 0 if there is none. */
int recorder_finish(Recorder *recorder);
