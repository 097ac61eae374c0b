/* What one user's processes of one binary have in common. It is learned from their memory and files, which
 * that user controls, so no other user's process may rely on it. */
#pragma once

#include "daemon/runtimes/v8/builtins.h"
#include "daemon/runtimes/v8/map_loader.h"

typedef struct {
    uid_t user;
    unsigned readers;
    V8Builtins *builtins; /* the latest that were read; NULL at first */
    MapLoader *maps;
} V8Share;

/* `shares` starts as zeros. A few that have no reader left stay in it, for programs that are run again. */
V8Share *v8_share_acquire(GQueue *shares, uid_t user);
void v8_share_release(V8Share *share);
void v8_shares_clear(GQueue *shares);
