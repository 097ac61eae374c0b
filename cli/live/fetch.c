#include "cli/live/fetch.h"

struct Fetch {
    Source *source;
    Query query;
    int64_t started_us;
    GThread *thread;
    GAsyncQueue *ending; /* gets one item, when the thread is done */
    bool ended;
    GError *error;
};

static gpointer run(gpointer data)
{
    Fetch *fetch = data;
    Profile *answer = source_query(fetch->source, &fetch->query, &fetch->error);
    g_async_queue_push(fetch->ending, fetch);
    return answer;
}

Fetch *fetch_start(Source *source, const Query *query)
{
    Fetch *fetch = g_new0(Fetch, 1);
    fetch->source = source;
    fetch->query = *query;
    fetch->started_us = g_get_monotonic_time();
    fetch->ending = g_async_queue_new();
    fetch->thread = g_thread_new("query", run, fetch);
    return fetch;
}

bool fetch_wait(Fetch *fetch, int64_t timeout_us)
{
    fetch->ended = fetch->ended || g_async_queue_timeout_pop(fetch->ending, timeout_us);
    return fetch->ended;
}

int64_t fetch_age_us(const Fetch *fetch)
{
    return g_get_monotonic_time() - fetch->started_us;
}

Profile *fetch_finish(Fetch *fetch, GError **error)
{
    Profile *answer = g_thread_join(fetch->thread);
    if (fetch->error)
        g_propagate_error(error, fetch->error);
    g_async_queue_unref(fetch->ending);
    g_free(fetch);
    return answer;
}
