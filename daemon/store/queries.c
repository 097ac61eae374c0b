#include "daemon/store/queries.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* So that a long export does not hold up a `top`, nor a crowd of them use up the memory. */
#define MAX_RUNNING 3

struct Queries {
    Writer *writer;
    GQueue waiting;
    GQueue running;
    GAsyncQueue *finished;
    int wake_fd;
    sd_event_source *source;
};

/* It goes from the main thread to one of its own, and back. */
struct StoreQuery {
    Queries *queries;
    Query *query;
    int64_t now_ns;
    StoreAnswer *answer;
    void *context;
    atomic_bool cancelled;
    GThread *thread; /* NULL until it runs */
    Profile *profile;
    GError *error;
};

static void job_free(StoreQuery *job)
{
    if (job->thread)
        g_thread_join(job->thread);
    query_free(job->query);
    profile_free(job->profile);
    g_clear_error(&job->error);
    g_free(job);
}

static void finish(StoreQuery *job)
{
    Queries *queries = job->queries;
    g_async_queue_push(queries->finished, job);
    eventfd_write(queries->wake_fd, 1);
}

static gpointer run_query(gpointer data)
{
    StoreQuery *job = data;
    Snapshot *snapshot = writer_snapshot(job->queries->writer);
    job->profile = snapshot_answer(snapshot, job->query, job->now_ns, &job->cancelled, &job->error);
    if (job->error && db_is_damaged(snapshot->db))
        writer_report_damage(job->queries->writer, snapshot, job->error);
    if (job->error)
        g_prefix_error(&job->error, "cannot read the history: ");
    snapshot_free(snapshot);
    finish(job);
    return NULL;
}

static void start_waiting(Queries *queries)
{
    while (queries->waiting.length && queries->running.length < MAX_RUNNING) {
        StoreQuery *job = g_queue_pop_head(&queries->waiting);
        g_queue_push_tail(&queries->running, job);
        job->thread = g_thread_try_new("profd-query", run_query, job, &job->error);
        if (!job->thread)
            finish(job);
    }
}

static int on_wake(sd_event_source *source G_GNUC_UNUSED, int fd, uint32_t events G_GNUC_UNUSED,
                   void *context)
{
    Queries *queries = context;
    eventfd_read(fd, &(eventfd_t){0});
    for (StoreQuery *job; (job = g_async_queue_try_pop(queries->finished));) {
        g_queue_remove(&queries->running, job);
        if (!job->cancelled)
            job->answer(job->context, g_steal_pointer(&job->profile), job->error);
        job_free(job);
    }
    start_waiting(queries);
    return 0;
}

Queries *queries_new(sd_event *loop, Writer *writer, GError **error)
{
    Queries *queries = g_new0(Queries, 1);
    queries->writer = writer;
    queries->finished = g_async_queue_new();
    queries->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int result = queries->wake_fd < 0
                     ? -errno
                     : sd_event_add_io(loop, &queries->source, queries->wake_fd, EPOLLIN, on_wake, queries);
    if (result >= 0)
        return queries;
    error_set(error, "cannot watch for answers from the history: %s", g_strerror(-result));
    queries_free(queries);
    return NULL;
}

void queries_free(Queries *queries)
{
    if (!queries)
        return;
    g_queue_clear_full(&queries->waiting, (GDestroyNotify)job_free);
    for (GList *link = queries->running.head; link; link = link->next)
        ((StoreQuery *)link->data)->cancelled = true;
    while (g_queue_pop_head(&queries->running))
        job_free(g_async_queue_pop(queries->finished));
    sd_event_source_disable_unref(queries->source);
    if (queries->wake_fd >= 0)
        close(queries->wake_fd);
    g_async_queue_unref(queries->finished);
    g_free(queries);
}

static Query *copy_query(const Query *query)
{
    Query *copy = g_memdup2(query, sizeof *query);
    for (Selector selector = 0; selector < SELECT_COUNT; selector++)
        copy->select[selector] = g_strdupv(query->select[selector]);
    copy->group_label = g_strdup(query->group_label);
    copy->focus = g_strdup(query->focus);
    return copy;
}

StoreQuery *queries_add(Queries *queries, const Query *query, int64_t now_ns, StoreAnswer *answer,
                        void *context)
{
    StoreQuery *job = g_new(StoreQuery, 1);
    *job = (StoreQuery){queries, copy_query(query), now_ns, answer, .context = context};
    g_queue_push_tail(&queries->waiting, job);
    start_waiting(queries);
    return job;
}

void store_query_cancel(StoreQuery *query)
{
    if (g_queue_remove(&query->queries->waiting, query))
        job_free(query);
    else
        query->cancelled = true;
}
