#include "cli/fleet/forwarder.h"

#include "cli/client.h"
#include "cli/fields.h"
#include "cli/fleet/bookmark.h"
#include "cli/text.h"
#include "cli/when.h"
#include "proto/error.h"

#include <signal.h>

/* Each host waits a while of its own after a minute's end, so that a fleet does not send at once. */
#define MAX_DELAY_NS (50 * NS_PER_SECOND)
#define FIRST_BACKOFF_NS (NS_PER_SECOND / 2)
#define MAX_BACKOFF_NS (60 * NS_PER_SECOND)
#define MAX_DOUBLINGS 16
/* A wait is cut at random to between this share of it and the whole. */
#define LEAST_OF_BACKOFF 0.6
#define MAX_RETRY_AFTER_SECONDS 240
#define TRIES_ONCE 5
#define TRIES_UNTIL_UNWELL 3
#define UNWELL_AFTER_LOSS_NS (600 * NS_PER_SECOND)
#define FLUSH_US (20 * G_USEC_PER_SEC)

typedef struct {
    const ForwarderSettings *settings;
    Http *http;
    Backend *backend;
    Bookmark *bookmark;
    ForwarderTally *tally;
    sigset_t signals;
    int64_t next_ns;  /* the cursor, or past it over a gap; 0 until that is known */
    int64_t goal_ns;  /* where it ends; 0 while it runs on */
    int64_t leave_us; /* after a signal: when to give up, on the monotonic clock */
    unsigned failures;
    char *loss; /* the last window that was passed */
    int64_t loss_ns;
} Forwarder;

static int64_t position(const Forwarder *forwarder)
{
    return MAX(forwarder->next_ns, forwarder->bookmark->sent_ns);
}

/* Sleeps; a signal ends that, and sets the goal. */
static void rest(Forwarder *forwarder, int64_t length_ns)
{
    struct timespec length = {length_ns / NS_PER_SECOND, length_ns % NS_PER_SECOND};
    if (sigtimedwait(&forwarder->signals, NULL, &length) < 0)
        return;
    forwarder->goal_ns = forwarder->goal_ns ?: when_now();
    forwarder->leave_us = g_get_monotonic_time() + FLUSH_US;
    sigprocmask(SIG_UNBLOCK, &forwarder->signals, NULL); /* a second one ends it at once */
}

static void tell_daemon(const Forwarder *forwarder, const GError *failure, bool finished)
{
    const char *problem = failure ? failure->message : NULL;
    if (!problem && when_now() - forwarder->loss_ns < UNWELL_AFTER_LOSS_NS)
        problem = forwarder->loss;
    g_autofree char *valid = problem ? g_utf8_make_valid(problem, -1) : NULL;
    json_decref(
        client_call_once(forwarder->settings->socket_path, MESSAGE_PUSH_REPORT,
                         json_pack("{ss sI ss? sb}", "url", http_endpoint(forwarder->http)->name, "sent_ns",
                                   (json_int_t)position(forwarder), "problem", valid, "finished", finished),
                         NULL));
}

static bool pass(Forwarder *forwarder, Period period, const char *cause, GError **error)
{
    g_autofree char *when = when_format_period(period, true);
    g_free(forwarder->loss);
    forwarder->loss = g_strdup_printf("%s is passed over: %s", when, cause);
    forwarder->loss_ns = when_now();
    forwarder->tally->passed++;
    text_report("profctl: %s", forwarder->loss);
    return bookmark_advance(forwarder->bookmark, period.until_ns, error);
}

static int64_t oldest_accepted(const Forwarder *forwarder)
{
    int64_t age_ns = forwarder->backend->max_age_ns;
    return age_ns ? parcel_floor(when_now() - age_ns) : 0;
}

/* Finds the place to start from. A pending parcel goes first, since the server may hold a part of it. */
static bool start(Forwarder *forwarder, GError **error)
{
    Bookmark *bookmark = forwarder->bookmark;
    Backend *backend = forwarder->backend;
    g_autoptr(json_t) status =
        client_call_once(forwarder->settings->socket_path, MESSAGE_STATUS, NULL, error);
    if (!status)
        return false;
    int64_t oldest_ns = field_integer(json_object_get(status, "store"), "oldest_ns");
    int64_t launch_ns = when_now() - (field_integer(status, "uptime_seconds") + 1) * NS_PER_SECOND;
    int64_t from_ns = parcel_floor(MAX(oldest_ns ?: launch_ns, forwarder->settings->since_ns));
    if (!bookmark->sent_ns) {
        from_ns = MAX(from_ns, oldest_accepted(forwarder));
        if (backend->resume && !backend->resume(backend, &bookmark->sent_ns, error))
            return false;
    }
    Period expired = {MAX(bookmark->sent_ns, forwarder->settings->since_ns), parcel_floor(oldest_ns)};
    if (bookmark->sent_ns && expired.since_ns < expired.until_ns) {
        g_autofree char *when = when_format_period(expired, true);
        text_report("profctl: %s was not sent, and profd has no history of it", when);
    }
    forwarder->next_ns = MAX(from_ns, bookmark->sent_ns);
    return true;
}

static bool deliver(Forwarder *forwarder, GError **error)
{
    const Profile *parcel = forwarder->bookmark->pending;
    Period period = {parcel->coverage.since_ns, parcel->coverage.until_ns};
    g_autoptr(GError) cause = NULL;
    switch (forwarder->backend->send(forwarder->backend, parcel, &cause)) {
    case DELIVERY_DONE:
        forwarder->tally->windows++;
        forwarder->tally->samples += parcel->coverage.selected.count;
        return bookmark_advance(forwarder->bookmark, period.until_ns, error);
    case DELIVERY_REFUSED:
        return pass(forwarder, period, cause->message, error);
    default:
        g_propagate_error(error, g_steal_pointer(&cause));
        return false;
    }
}

static bool fetch(Forwarder *forwarder, Period period, GError **error)
{
    if (period.since_ns < oldest_accepted(forwarder))
        return pass(forwarder, (Period){period.since_ns, oldest_accepted(forwarder) + PARCEL_NS},
                    "the server takes nothing so old", error);
    g_autoptr(Profile) parcel = parcel_read(forwarder->settings->socket_path, period, error);
    if (!parcel)
        return false;
    period.until_ns = MAX(period.until_ns, parcel->coverage.until_ns);
    g_autoptr(GArray) runs = parcel_runs(parcel);
    if (!runs->len && !parcel->entries.count) {
        forwarder->next_ns = period.until_ns;
        return true;
    }
    if (parcel->coverage.since_ns < forwarder->bookmark->sent_ns)
        return pass(forwarder, period, "profd has merged it with a period that was sent already", error);
    return bookmark_hold(forwarder->bookmark, parcel, error);
}

static Period next_period(const Forwarder *forwarder)
{
    int64_t since_ns = position(forwarder);
    return (Period){since_ns, MIN(parcel_floor(since_ns) + PARCEL_NS, forwarder->goal_ns ?: TIME_MAX_NS)};
}

static void await_window(Forwarder *forwarder, int64_t wait_ns)
{
    g_autoptr(GError) problem = NULL;
    if (forwarder->bookmark->sent_ns > when_now() + PARCEL_NS) {
        error_set(&problem, "the clock has gone back; nothing is sent until it passes the cursor %s",
                  forwarder->bookmark->path);
        text_report("profctl: %s", problem->message);
    }
    tell_daemon(forwarder, problem, false);
    rest(forwarder, MIN(wait_ns, PARCEL_NS));
}

static bool step(Forwarder *forwarder, GError **error)
{
    if (forwarder->bookmark->pending)
        return deliver(forwarder, error);
    if (!forwarder->next_ns)
        return start(forwarder, error);
    Period period = next_period(forwarder);
    int64_t wait_ns = period.until_ns + (int64_t)(forwarder->bookmark->store % MAX_DELAY_NS) - when_now();
    if (forwarder->goal_ns || wait_ns <= 0)
        return fetch(forwarder, period, error);
    await_window(forwarder, wait_ns);
    return true;
}

/* False if it is time to give up. */
static bool back_off(Forwarder *forwarder, const GError *failure)
{
    unsigned failures = ++forwarder->failures;
    bool last = forwarder->leave_us ||
                (forwarder->settings->once && (failures >= TRIES_ONCE || failure->domain != HTTP_ERROR));
    if (last)
        return false;
    int64_t longest_ns = MIN(FIRST_BACKOFF_NS << MIN(failures - 1, MAX_DOUBLINGS), MAX_BACKOFF_NS);
    int64_t asked_ns =
        CLAMP(http_retry_after_seconds(forwarder->http), 0, MAX_RETRY_AFTER_SECONDS) * NS_PER_SECOND;
    int64_t wait_ns = asked_ns + (int64_t)(g_random_double_range(LEAST_OF_BACKOFF, 1) * (double)longest_ns);
    text_report("profctl: %s; trying again in %.1f s", failure->message, (double)wait_ns / NS_PER_SECOND);
    tell_daemon(forwarder, failures >= TRIES_UNTIL_UNWELL ? failure : NULL, false);
    rest(forwarder, wait_ns);
    return true;
}

static bool is_finished(const Forwarder *forwarder)
{
    return forwarder->goal_ns && !forwarder->bookmark->pending && position(forwarder) >= forwarder->goal_ns;
}

static bool forward(Forwarder *forwarder, GError **error)
{
    for (; !is_finished(forwarder); rest(forwarder, 0)) {
        g_autoptr(GError) failure = NULL;
        if (forwarder->leave_us && g_get_monotonic_time() > forwarder->leave_us)
            return error_set(error, "stopped before all was sent; the next run sends the rest");
        if (step(forwarder, &failure)) {
            forwarder->failures = 0;
        } else if (!back_off(forwarder, failure)) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return false;
        }
    }
    return true;
}

bool forwarder_run(Http *http, const ForwarderSettings *settings, ForwarderTally *tally, GError **error)
{
    const Endpoint *endpoint = http_endpoint(http);
    Forwarder forwarder = {settings, http, .tally = tally, .goal_ns = settings->once ? when_now() : 0};
    sigemptyset(&forwarder.signals);
    sigaddset(&forwarder.signals, SIGTERM);
    sigaddset(&forwarder.signals, SIGINT);
    sigprocmask(SIG_BLOCK, &forwarder.signals, NULL);
    signal(SIGPIPE, SIG_IGN);

    Sender sender = settings->sender;
    g_autoptr(Bookmark) bookmark = bookmark_open(
        settings->state_dir, endpoint->name, client_socket_path(settings->socket_path), sender.host, error);
    if (!bookmark)
        return false;
    sender.store = bookmark->store;
    g_autoptr(Backend) backend = endpoint->engine == ENGINE_PYROSCOPE ? backend_new_pyroscope(http, &sender)
                                                                      : backend_new_clickhouse(http, &sender);
    forwarder.bookmark = bookmark;
    forwarder.backend = backend;
    g_autoptr(GError) failure = NULL;
    bool done = forward(&forwarder, &failure);
    tell_daemon(&forwarder, failure, true);
    g_free(forwarder.loss);
    tally->sent_ns = position(&forwarder);
    if (!done)
        g_propagate_error(error, g_steal_pointer(&failure));
    return done;
}
