/* The thread that owns the store's file: it packs and saves batches, takes snapshots, and does the upkeep.
 * Its jobs run in the order in which they are given. Call these functions from the main thread. */
#pragma once

#include "daemon/store/snapshot.h"
#include "daemon/store/store.h"

typedef struct Writer Writer;

Writer *writer_open(const char *directory, const StoreSettings *settings, GError **error);
/* Finishes the jobs that were given. */
void writer_close(Writer *writer);

void writer_configure(Writer *writer, const StoreSettings *settings);
/* Takes the batch. If the disk is so slow that too many wait, it is dropped and counted. */
void writer_save(Writer *writer, Batch *batch);
/* Frees the batches that the thread has done with: their frames are the main thread's. */
void writer_reclaim(Writer *writer);

/* These two may be called from any thread. The first waits for the jobs that were given before. */
Snapshot *writer_snapshot(Writer *writer);
/* Makes the writer set the file aside, unless it has moved on from the one that `snapshot` found damaged. */
void writer_report_damage(Writer *writer, const Snapshot *snapshot, const GError *cause);

void writer_settle(Writer *writer);
StoreHealth writer_health(Writer *writer);
