/* What one client has asked for, and the answer to each kind of request. */
#pragma once

#include "daemon/server/connection.h"
#include "daemon/server/recorder.h"
#include "daemon/service/state.h"

/* For their memory. The sampler has streams for more. */
#define MAX_RECORDINGS 8

typedef struct {
    State *state;
    GPtrArray *all; /* every Session, this one included; it frees them */
    Connection *connection;
    pid_t client; /* 0 if it is outside the daemon's PID namespace */
    StoreQuery *query;
    Recorder *recorder;
    CodeHeat *code_heat; /* of the latest recording, if that asked for one */
    Survey *survey;
} Session;

/* Takes `fd`, and adds a session to `all`. The session takes itself out when the client goes. */
void session_start(sd_event *loop, int fd, State *state, GPtrArray *all);
void session_free(Session *session);
