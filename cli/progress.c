#include "cli/progress.h"

#include <stdio.h>
#include <unistd.h>

#define FIRST_DELAY_US (G_USEC_PER_SEC / 2)
#define REFRESH_US (G_USEC_PER_SEC / 10)

struct Progress {
    const char *activity;
    GAsyncQueue *stop;
    GThread *thread;
};

gboolean progress_is_visible(void)
{
    return tcgetpgrp(STDERR_FILENO) == getpgrp() && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

void progress_show(const char *text)
{
    fprintf(stderr, "\r%s\033[K", text);
}

static gpointer animate(gpointer data)
{
    Progress *progress = data;
    gint64 started = g_get_monotonic_time();
    guint64 delay = FIRST_DELAY_US;
    for (; !g_async_queue_timeout_pop(progress->stop, delay); delay = REFRESH_US) {
        g_autofree char *text = g_strdup_printf("%s… %.1fs", progress->activity,
                                                (double)(g_get_monotonic_time() - started) / G_USEC_PER_SEC);
        progress_show(text);
    }
    if (delay != FIRST_DELAY_US)
        progress_show("");
    return NULL;
}

Progress *progress_start(const char *activity)
{
    if (!progress_is_visible())
        return NULL;
    Progress *progress = g_new0(Progress, 1);
    progress->activity = activity;
    progress->stop = g_async_queue_new();
    progress->thread = g_thread_new("progress", animate, progress);
    return progress;
}

void progress_stop(Progress *progress)
{
    if (!progress)
        return;
    g_async_queue_push(progress->stop, progress);
    g_thread_join(progress->thread);
    g_async_queue_unref(progress->stop);
    g_free(progress);
}
