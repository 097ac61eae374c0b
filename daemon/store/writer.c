#include "daemon/store/writer.h"

#include "daemon/store/reserve.h"
#include "daemon/store/upkeep.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

/* Of batches that wait for the thread, and of packs that wait for a disk that refuses them. */
#define WAITING_MAX_BYTES (48U << 20)
#define UNSAVED_MAX_BYTES (8U << 20)
/* After a batch, so many steps may come before waiting jobs while the store is over its size. */
#define URGENT_STEPS 4

typedef struct Job Job;
struct Job {
    void (*run)(Writer *writer, const Job *job); /* NULL ends the thread */
    void *data;
    unsigned generation;
};

struct Writer {
    char *directory;
    int lock_fd;
    GThread *thread;
    GAsyncQueue *jobs;
    GAsyncQueue *spent;   /* Batch */
    size_t waiting_bytes; /* the main thread's */

    GMutex mutex;
    StoreHealth health;

    /* The thread's own. */
    Upkeep upkeep;
    UpkeepState state;
    unsigned generation; /* counts the files that were given up */
    GQueue unsaved;      /* Pack */
    size_t unsaved_bytes;
    GError *refusal; /* why the last save failed; NULL if it did not */
    Reserve reserve;
    bool failing;
};

static void count_dropped(Writer *writer, uint64_t samples)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&writer->mutex);
    writer->health.dropped_samples += samples;
}

static void publish_health(Writer *writer, const GError *problem)
{
    Db *db = writer->upkeep.db;
    uint64_t bytes = db_file_bytes(db);
    int64_t oldest_ns = spans_extent(db).since_ns;
    db_check(db, NULL);
    if (problem && !writer->failing)
        g_warning("cannot write history to %s; the newest samples stay in memory meanwhile",
                  problem->message);
    else if (!problem && writer->failing)
        g_message("history is being written again");
    writer->failing = problem;

    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&writer->mutex);
    writer->health.bytes = bytes;
    writer->health.oldest_ns = oldest_ns;
    writer->health.unsaved_bytes = writer->unsaved_bytes;
    g_snprintf(writer->health.problem, sizeof writer->health.problem, "%s%s", problem ? "cannot write " : "",
               problem ? problem->message : "");
}

/* Returns the samples that it held. */
static uint64_t pop_unsaved(Writer *writer)
{
    Pack *pack = g_queue_pop_head(&writer->unsaved);
    uint64_t samples = pack->samples;
    writer->unsaved_bytes -= pack_bytes(pack);
    pack_unref(pack);
    return samples;
}

/* The ids in unsaved packs mean nothing in another file, so those go too. */
static void start_afresh(Writer *writer, const char *cause)
{
    Upkeep *old = &writer->upkeep;
    g_autofree char *path = db_set_aside(old->db);
    g_warning("the history is unusable (%s); starting a new one%s%s", cause,
              path ? ", and keeping it as " : "", path ? path : "");
    while (writer->unsaved.length)
        count_dropped(writer, pop_unsaved(writer));
    names_free(old->names);
    *old =
        (Upkeep){old->db, names_new(old->db), old->compressor, old->decompressor, old->settings, .now_ns = 0};
    writer->generation++;

    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&writer->mutex);
    if (path)
        g_strlcpy(writer->health.set_aside, path, sizeof writer->health.set_aside);
}

static bool save_unsaved(Writer *writer, GError **error)
{
    Upkeep *upkeep = &writer->upkeep;
    db_begin(upkeep->db);
    names_save(upkeep->names);
    for (const GList *link = writer->unsaved.head; link; link = link->next) {
        const Pack *pack = link->data;
        spans_add(upkeep->db, &pack->span, MIN(upkeep->settings.retention_ns, NS_PER_DAY));
        for (Part part = 0; part < PART_COUNT && pack->parts[part]; part++) {
            Window window = window_of_pack(pack, part);
            window_insert(upkeep->db, &window, pack->parts[part]);
        }
    }
    if (!db_commit(upkeep->db, error))
        return false;
    names_saved(upkeep->names);
    while (writer->unsaved.length)
        pop_unsaved(writer);
    return true;
}

static void bound_unsaved(Writer *writer)
{
    Names *names = writer->upkeep.names;
    while (writer->unsaved.length && writer->unsaved_bytes + names_unsaved_bytes(names) > UNSAVED_MAX_BYTES)
        count_dropped(writer, pop_unsaved(writer));
    if (!writer->unsaved.length)
        names_drop_unsaved(names);
}

/* Returns false if the file turns out to be damaged. */
static bool try_batch(Writer *writer, const Batch *batch, GError **error)
{
    Upkeep *upkeep = &writer->upkeep;
    Pack *pack = pack_new(batch, upkeep->names, upkeep->compressor);
    g_queue_push_tail(&writer->unsaved, pack);
    writer->unsaved_bytes += pack_bytes(pack);
    upkeep->now_ns = batch->span.until_ns;
    if (save_unsaved(writer, error) || !db_is_damaged(upkeep->db))
        return true;
    writer->unsaved_bytes -= pack_bytes(pack);
    pack_unref(g_queue_pop_tail(&writer->unsaved));
    return false;
}

/* The reserve is taken back at once, before another program fills it. */
static UpkeepState step_in_reserve(Writer *writer, GError **error)
{
    reserve_release(&writer->reserve);
    db_empty_log(writer->upkeep.db);
    UpkeepState state = upkeep_step(&writer->upkeep, error);
    db_empty_log(writer->upkeep.db);
    reserve_fill(&writer->reserve);
    return state;
}

static void do_upkeep(Writer *writer)
{
    g_autoptr(GError) error = NULL;
    writer->state = upkeep_step(&writer->upkeep, &error);
    if (error && writer->reserve.held && !db_is_damaged(writer->upkeep.db)) {
        g_clear_error(&error);
        writer->state = step_in_reserve(writer, &error);
    }
    if (error && db_is_damaged(writer->upkeep.db))
        start_afresh(writer, error->message);
    if (writer->state == UPKEEP_DONE || error)
        publish_health(writer, writer->refusal ?: error);
}

static void run_save(Writer *writer, const Job *job)
{
    Batch *batch = job->data;
    if (db_is_gone(writer->upkeep.db))
        start_afresh(writer, "its file was removed");
    g_autoptr(GError) error = NULL;
    if (!try_batch(writer, batch, &error)) {
        start_afresh(writer, error->message);
        g_clear_error(&error);
        if (!try_batch(writer, batch, &error))
            count_dropped(writer, batch->samples);
    }
    Upkeep *upkeep = &writer->upkeep;
    upkeep->unsaved_ns = error ? upkeep->unsaved_ns + batch->span.until_ns - batch->span.since_ns : 0;
    g_async_queue_push(writer->spent, batch);
    g_clear_error(&writer->refusal);
    writer->refusal = g_steal_pointer(&error);
    if (writer->refusal) {
        bound_unsaved(writer);
        publish_health(writer, writer->refusal);
    } else {
        reserve_fill(&writer->reserve);
    }
    writer->state = UPKEEP_URGENT;
    for (unsigned step = 0; step < URGENT_STEPS && writer->state == UPKEEP_URGENT; step++)
        do_upkeep(writer);
}

static void run_snapshot(Writer *writer, const Job *job)
{
    Snapshot *snapshot = snapshot_new(writer->upkeep.db, writer->upkeep.names, &writer->unsaved);
    snapshot->generation = writer->generation;
    g_async_queue_push(job->data, snapshot);
}

static void run_damage(Writer *writer, const Job *job)
{
    g_autofree char *cause = job->data;
    if (job->generation == writer->generation)
        start_afresh(writer, cause);
}

static void run_configure(Writer *writer, const Job *job)
{
    g_autofree StoreSettings *settings = job->data;
    writer->upkeep.settings = *settings;
    writer->upkeep.settings.max_bytes = MAX(settings->max_bytes, STORE_MIN_BYTES);
}

static bool has_upkeep(const Writer *writer)
{
    return writer->state == UPKEEP_MORE || writer->state == UPKEEP_URGENT;
}

static void run_settle(Writer *writer, const Job *job)
{
    while (has_upkeep(writer))
        do_upkeep(writer);
    g_async_queue_push(job->data, writer);
}

static gpointer run_thread(gpointer data)
{
    Writer *writer = data;
    for (;;) {
        g_autofree Job *job =
            has_upkeep(writer) ? g_async_queue_try_pop(writer->jobs) : g_async_queue_pop(writer->jobs);
        if (!job)
            do_upkeep(writer);
        else if (job->run)
            job->run(writer, job);
        else
            break;
    }
    reserve_release(&writer->reserve);
    g_autoptr(GError) error = NULL;
    if (writer->unsaved.length && !save_unsaved(writer, &error))
        g_warning("the newest samples are lost: cannot write %s", error->message);
    return NULL;
}

static void give(Writer *writer, Job job)
{
    g_async_queue_push(writer->jobs, g_memdup2(&job, sizeof job));
}

/* For a job that pushes its result into the queue that is its data. */
static void *await_job(Writer *writer, void (*run)(Writer *writer, const Job *job))
{
    g_autoptr(GAsyncQueue) result = g_async_queue_new();
    give(writer, (Job){run, .data = result});
    return g_async_queue_pop(result);
}

static bool lock_directory(Writer *writer, GError **error)
{
    if (g_mkdir_with_parents(writer->directory, 0700) != 0 ||
        (writer->lock_fd = open(writer->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_set_errno(error, "cannot open the state directory %s", writer->directory);
    if (flock(writer->lock_fd, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno != EWOULDBLOCK)
        return error_set_errno(error, "cannot lock the state directory %s", writer->directory);
    return error_set(error,
                     "another profd is using the state directory %s; stop it, or use another --state-dir",
                     writer->directory);
}

static bool open_file(Writer *writer, GError **error)
{
    Upkeep *upkeep = &writer->upkeep;
    if (!(upkeep->db = db_open(writer->directory, error)))
        return false;
    upkeep->names = names_new(upkeep->db);
    upkeep_resume(upkeep);
    writer->reserve = reserve_open(writer->directory);
    g_autoptr(GError) problem = NULL;
    if (!db_check(upkeep->db, &problem) && !db_is_damaged(upkeep->db))
        return error_set(error, "cannot read %s", problem->message);
    if (problem)
        start_afresh(writer, problem->message);
    publish_health(writer, NULL);
    return true;
}

Writer *writer_open(const char *directory, const StoreSettings *settings, GError **error)
{
    Writer *writer = g_new(Writer, 1);
    *writer = (Writer){.directory = g_strdup(directory), .lock_fd = -1, .reserve.fd = -1};
    writer->jobs = g_async_queue_new();
    writer->spent = g_async_queue_new_full((GDestroyNotify)batch_free);
    writer->upkeep.compressor = blob_compressor_new();
    writer->upkeep.decompressor = ZSTD_createDCtx();
    g_mutex_init(&writer->mutex);
    if (!lock_directory(writer, error) || !open_file(writer, error)) {
        writer_close(writer);
        return NULL;
    }
    writer_configure(writer, settings);
    writer->thread = g_thread_new("profd-store", run_thread, writer);
    return writer;
}

void writer_close(Writer *writer)
{
    if (!writer)
        return;
    if (writer->thread) {
        give(writer, (Job){0});
        g_thread_join(writer->thread);
    }
    g_async_queue_unref(writer->jobs);
    g_async_queue_unref(writer->spent);
    g_queue_clear_full(&writer->unsaved, (GDestroyNotify)pack_unref);
    g_clear_error(&writer->refusal);
    reserve_close(&writer->reserve);
    names_free(writer->upkeep.names);
    db_close(writer->upkeep.db);
    ZSTD_freeCCtx(writer->upkeep.compressor);
    ZSTD_freeDCtx(writer->upkeep.decompressor);
    if (writer->lock_fd >= 0)
        close(writer->lock_fd);
    g_mutex_clear(&writer->mutex);
    g_free(writer->directory);
    g_free(writer);
}

void writer_configure(Writer *writer, const StoreSettings *settings)
{
    give(writer, (Job){run_configure, .data = g_memdup2(settings, sizeof *settings)});
}

void writer_reclaim(Writer *writer)
{
    for (Batch *batch; (batch = g_async_queue_try_pop(writer->spent));) {
        writer->waiting_bytes -= batch_bytes(batch);
        batch_free(batch);
    }
}

void writer_save(Writer *writer, Batch *batch)
{
    writer_reclaim(writer);
    if (writer->waiting_bytes > WAITING_MAX_BYTES) {
        g_warning("the disk under %s is too slow: samples are being dropped", writer->directory);
        count_dropped(writer, batch->samples);
        batch_free(batch);
        return;
    }
    writer->waiting_bytes += batch_bytes(batch);
    give(writer, (Job){run_save, .data = batch});
}

Snapshot *writer_snapshot(Writer *writer)
{
    return await_job(writer, run_snapshot);
}

void writer_report_damage(Writer *writer, const Snapshot *snapshot, const GError *cause)
{
    give(writer, (Job){run_damage, g_strdup(cause->message), .generation = snapshot->generation});
}

void writer_settle(Writer *writer)
{
    await_job(writer, run_settle);
    writer_reclaim(writer);
}

StoreHealth writer_health(Writer *writer)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&writer->mutex);
    return writer->health;
}
