#include "cli/record/recorder.h"

#include "cli/progress.h"
#include "cli/text.h"
#include "cli/when.h"
#include "proto/error.h"

#include <errno.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REFRESH_MS 250

struct Recorder {
    RecorderSettings settings;
    sigset_t old_mask;
    int signals; /* a signalfd */
    int target;  /* a pidfd */
    bool released;
    Command command;
    PrivateDaemon *daemon;
    Client *client;
};

Recorder *recorder_new(const RecorderSettings *settings)
{
    Recorder *recorder = g_new0(Recorder, 1);
    recorder->settings = *settings;
    recorder->target = -1;
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGQUIT);
    sigaddset(&endings, SIGTERM);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* not under nohup */
        sigaddset(&endings, SIGHUP);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &endings, &recorder->old_mask);
    recorder->signals = signalfd(-1, &endings, SFD_CLOEXEC | SFD_NONBLOCK);
    return recorder;
}

/* True if a signal had come. One from the terminal has reached the command too; others are passed on. */
static bool take_signal(Recorder *recorder)
{
    struct signalfd_siginfo info;
    if (read(recorder->signals, &info, sizeof info) != sizeof info)
        return false;
    if (recorder->released && info.ssi_code != SI_KERNEL)
        kill(recorder->command.pid, (int)info.ssi_signo);
    return true;
}

static bool open_target(Recorder *recorder, GError **error)
{
    RecorderSettings *settings = &recorder->settings;
    if (settings->command && !command_hold(&recorder->command, settings->command, &recorder->old_mask, error))
        return false;
    settings->pid = settings->command ? (uint32_t)recorder->command.pid : settings->pid;
    recorder->target = (int)syscall(SYS_pidfd_open, settings->pid, 0);
    if (recorder->target >= 0)
        return true;
    if (errno == ESRCH)
        return error_set(error, "no such PID: process %u is not running; see `profctl ps`", settings->pid);
    if (errno == EINVAL || errno == ENOENT)
        return error_set(error, "%u is a thread; give the PID of its process", settings->pid);
    return error_set_errno(error, "cannot watch process %u", settings->pid);
}

static bool connect_daemon(Recorder *recorder, GError **error)
{
    bool absent;
    recorder->client = client_connect(recorder->settings.socket_path, &absent, error);
    if (!absent)
        return recorder->client;
    g_clear_error(error);
    G_GNUC_UNUSED g_autoptr(Progress) progress = progress_start("starting a private profd");
    recorder->daemon = private_daemon_start(recorder->settings.hz, recorder->settings.introspect, error);
    return recorder->daemon && (recorder->client = private_daemon_connect(recorder->daemon, error));
}

static bool start(Recorder *recorder, GError **error)
{
    if (!open_target(recorder, error) || !connect_daemon(recorder, error))
        return false;
    const RecorderSettings *settings = &recorder->settings;
    json_t *request = json_pack("{si si sb sb}", "pid", settings->pid, "hz", settings->hz, "introspect",
                                settings->introspect, "from_exec", settings->command != NULL);
    g_autoptr(json_t) reply = client_call(recorder->client, MESSAGE_RECORD_START, request, error);
    return reply && (!take_signal(recorder) || error_set(error, "interrupted before the recording began"));
}

static void show_progress(Recorder *recorder, int64_t elapsed_ns)
{
    g_autoptr(json_t) reply = client_call(recorder->client, MESSAGE_RECORD_PROGRESS, NULL, NULL);
    g_autofree char *samples = text_count(json_integer_value(json_object_get(reply, "samples")));
    g_autofree char *elapsed = when_format_length(MAX(elapsed_ns - elapsed_ns % NS_PER_SECOND, 0));
    g_autofree char *duration = when_format_length(recorder->settings.duration_ns);
    bool timed = recorder->settings.duration_ns;
    g_autofree char *line = g_strdup_printf("recording %s%s%s · %s samples · Ctrl-C saves",
                                            elapsed_ns < NS_PER_SECOND ? "0s" : elapsed, timed ? " of " : "",
                                            timed ? duration : "", samples);
    progress_show(line);
}

/* Until the target or the daemon ends, the time is up, or a signal comes. */
static void wait_for_end(Recorder *recorder)
{
    const RecorderSettings *settings = &recorder->settings;
    /* A command writes to the terminal itself, and a line that is redrawn would wipe out what it says. */
    bool live = progress_is_visible() && !settings->command;
    struct pollfd waits[] = {
        {recorder->signals, POLLIN, 0}, {recorder->target, POLLIN, 0}, {recorder->client->fd, POLLIN, 0}};
    gint64 started_us = g_get_monotonic_time();
    for (int64_t elapsed_ns = 0; !settings->duration_ns || elapsed_ns < settings->duration_ns;
         elapsed_ns = (g_get_monotonic_time() - started_us) * 1000) {
        if (live)
            show_progress(recorder, elapsed_ns);
        int64_t left_ms =
            settings->duration_ns ? (settings->duration_ns - elapsed_ns) / NS_PER_MS + 1 : G_MAXINT;
        if (poll(waits, G_N_ELEMENTS(waits), (int)MIN(left_ms, live ? REFRESH_MS : G_MAXINT)) > 0)
            break;
    }
    take_signal(recorder);
    if (live)
        progress_show("");
}

Profile *recorder_run(Recorder *recorder, int *failure, GError **error)
{
    *failure = EXIT_OWN_FAILURE;
    if (!start(recorder, error))
        return NULL;
    if (recorder->settings.command) {
        if (progress_is_visible())
            text_report("recording %s at %u Hz; Ctrl-C saves", recorder->command.name, recorder->settings.hz);
        int status = command_release(&recorder->command, error);
        if (status) {
            *failure = status;
            return NULL;
        }
        recorder->released = true;
    }
    wait_for_end(recorder);
    G_GNUC_UNUSED g_autoptr(Progress) progress = progress_start("collecting the recording");
    Profile *profile = client_call_for_profile(recorder->client, MESSAGE_RECORD_STOP, NULL, error);
    g_clear_pointer(&recorder->daemon, private_daemon_free);
    if (!profile)
        g_prefix_error(error, "the recording is lost: ");
    return profile;
}

int recorder_finish(Recorder *recorder)
{
    client_free(recorder->client);
    private_daemon_free(recorder->daemon);
    struct pollfd waits[] = {{recorder->target, POLLIN, 0}, {recorder->signals, POLLIN, 0}};
    while (recorder->released && !waits[0].revents)
        if (poll(waits, G_N_ELEMENTS(waits), -1) > 0)
            take_signal(recorder);
    int status = command_reap(&recorder->command);
    close(recorder->signals);
    if (recorder->target >= 0)
        close(recorder->target);
    g_free(recorder);
    return status;
}
