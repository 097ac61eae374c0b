/* The history at one moment, saved or not, and the queries that run on it. */
#pragma once

#include "daemon/store/windows.h"
#include "proto/query.h"

#include <stdatomic.h>

typedef struct {
    Db *db;
    NameReader *names;
    GPtrArray *unsaved;  /* Pack */
    unsigned generation; /* the writer's to set */
} Snapshot;

/* Made by the writer; then any one thread may have it. */
Snapshot *snapshot_new(const Db *db, const Names *names, const GQueue *unsaved);
void snapshot_free(Snapshot *snapshot);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Snapshot, snapshot_free)

/* Gives up early, with an error, once `cancelled` is set. */
Profile *snapshot_answer(Snapshot *snapshot, const Query *query, int64_t now_ns, const atomic_bool *cancelled,
                         GError **error);
