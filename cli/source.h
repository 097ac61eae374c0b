/* Where answers come from: the daemon, a file or the fleet. */
#pragma once

#include "proto/query.h"

typedef struct Source Source;

/* The first member of each kind's own struct. */
struct Source {
    Profile *(*query)(Source *source, const Query *query, GError **error);
    void (*free)(Source *source);
    const char *name; /* for messages and titles: the file's path, or the host's name */
    bool live;        /* it has a "now", and new samples keep coming */
    bool fleet;       /* its processes are not this machine's */
    Period period;    /* a file's, if its samples have times; else 0 */
    int64_t step_ns;  /* its samples' times are no finer than this; 0 if they have none */
};

/* `socket_path` may be NULL for $PROFD_SOCKET or the default. Each query has a connection of its own. */
Source *source_new_daemon(const char *socket_path);
/* pprof or collapsed stacks, told apart by content; "-" is the standard input. */
Source *source_new_file(const char *path, GError **error);
/* The files may be NULL: see endpoint_open(). */
Source *source_new_fleet(const char *url, const char *credentials_file, const char *ca_file, GError **error);
/* Takes over a profile of stacks. */
Source *source_new_profile(const char *name, Profile *profile);

static inline Profile *source_query(Source *source, const Query *query, GError **error)
{
    return source->query(source, query, error);
}

static inline void source_free(Source *source)
{
    if (source)
        source->free(source);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Source, source_free)
