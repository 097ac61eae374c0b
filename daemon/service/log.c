#include "daemon/service/log.h"

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>
#include <syslog.h>
#include <unistd.h>

static struct {
    GMutex lock;
    bool to_journal;
    int64_t interval_end_us;
    unsigned in_interval;
} logger;

static int priority_of(GLogLevelFlags level)
{
    if (level & (G_LOG_LEVEL_ERROR | G_LOG_LEVEL_CRITICAL))
        return LOG_ERR;
    if (level & G_LOG_LEVEL_WARNING)
        return LOG_WARNING;
    return level & G_LOG_LEVEL_DEBUG ? LOG_DEBUG : LOG_INFO;
}

/* Messages quote names from profiled programs, which must neither forge a line nor drive a terminal. */
static void write_line(int priority, const char *message)
{
    g_autofree char *valid = g_utf8_make_valid(message, -1);
    g_autoptr(GString) line = g_string_new("profd: ");
    if (logger.to_journal)
        g_string_printf(line, "<%d>", priority);
    for (const char *at = valid; *at; at = g_utf8_next_char(at))
        g_string_append_unichar(line, g_unichar_iscntrl(g_utf8_get_char(at)) ? '?' : g_utf8_get_char(at));
    fprintf(stderr, "%s\n", line->str);
}

static bool admit(void)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&logger.lock);
    int64_t now_us = g_get_monotonic_time();
    if (now_us >= logger.interval_end_us) {
        logger.interval_end_us = now_us + LOG_INTERVAL_SECONDS * G_TIME_SPAN_SECOND;
        logger.in_interval = 0;
    }
    if (logger.in_interval == LOG_BURST)
        write_line(LOG_WARNING, "too many messages; leaving out the rest of this minute's");
    return logger.in_interval++ < LOG_BURST;
}

static void handle(const char *domain, GLogLevelFlags level, const char *message, gpointer data G_GNUC_UNUSED)
{
    int priority = priority_of(level);
    if (priority == LOG_DEBUG ? !g_log_writer_default_would_drop(level, domain)
                              : priority == LOG_ERR || admit())
        write_line(priority, message);
}

void log_start(void)
{
    logger.to_journal = g_log_writer_is_journald(STDERR_FILENO);
    g_log_set_default_handler(handle, NULL);
}
