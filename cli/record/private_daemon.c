#include "cli/record/private_daemon.h"

#include "proto/error.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define START_PATIENCE_US (60 * G_USEC_PER_SEC)
#define RETRY_US 2000
/* A socket's path holds 107 bytes. */
#define MAX_TEMPORARY_ROOT 64
#define OPEN_FOLDERS 8

struct PrivateDaemon {
    GPid pid;
    char *folder;
    char *socket;
    char *log;
};

static char *find_profd(GError **error)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", error);
    if (!self)
        return NULL;
    g_autofree char *folder = g_path_get_dirname(self);
    g_autofree char *beside = g_build_filename(folder, "profd", NULL);
    return access(beside, X_OK) == 0 ? g_steal_pointer(&beside)
                                     : g_build_filename(folder, "..", "sbin", "profd", NULL);
}

/* In a session of its own, Ctrl-C does not reach it before the recording is saved. */
static void detach(gpointer unused G_GNUC_UNUSED)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
}

/* It reads the operator's configuration, so what is switched off there stays off. */
static bool spawn(PrivateDaemon *daemon, unsigned hz, bool introspect, GError **error)
{
    g_autofree char *profd = find_profd(error);
    if (!profd)
        return false;
    int log = open(daemon->log, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (log < 0)
        return error_set_errno(error, "cannot write %s", daemon->log);
    g_autofree char *state = g_build_filename(daemon->folder, "state", NULL);
    g_autofree char *socket_option = g_strconcat("--socket=", daemon->socket, NULL);
    g_autofree char *state_option = g_strconcat("--state-dir=", state, NULL);
    g_autofree char *buffer_option = g_strdup_printf("--buffer-hz=%u", hz);
    char *argv[] = {profd,
                    socket_option,
                    state_option,
                    buffer_option,
                    "--register=none",
                    "--hz=1",
                    introspect ? NULL : "--no-introspect",
                    NULL};
    g_auto(GStrv) environment = g_get_environ();
    static const char *const of_systemd[] = {"NOTIFY_SOCKET", "WATCHDOG_USEC", "JOURNAL_STREAM",
                                             "LISTEN_FDS"};
    for (size_t i = 0; i < G_N_ELEMENTS(of_systemd); i++)
        environment = g_environ_unsetenv(environment, of_systemd[i]);
    bool started = g_spawn_async_with_fds(NULL, argv, environment,
                                          G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDIN_FROM_DEV_NULL, detach,
                                          NULL, &daemon->pid, -1, log, log, error);
    close(log);
    return started;
}

PrivateDaemon *private_daemon_start(unsigned hz, bool introspect, GError **error)
{
    const char *root = strlen(g_get_tmp_dir()) <= MAX_TEMPORARY_ROOT ? g_get_tmp_dir() : P_tmpdir;
    g_autofree char *folder = g_build_filename(root, "profctl-XXXXXX", NULL);
    if (!g_mkdtemp(folder)) {
        error_set_errno(error, "cannot make a folder in %s for a private profd", root);
        return NULL;
    }
    PrivateDaemon *daemon = g_new0(PrivateDaemon, 1);
    daemon->socket = g_build_filename(folder, "profd.sock", NULL);
    daemon->log = g_build_filename(folder, "log", NULL);
    daemon->folder = g_steal_pointer(&folder);
    if (spawn(daemon, hz, introspect, error))
        return daemon;
    g_prefix_error(error, "no profd is running, and a private one could not start: ");
    private_daemon_free(daemon);
    return NULL;
}

static void report_last_words(const PrivateDaemon *daemon, GError **error)
{
    g_autofree char *log = NULL;
    const char *last = "";
    if (g_file_get_contents(daemon->log, &log, NULL, NULL))
        last = strrchr(g_strchomp(log), '\n') ? strrchr(log, '\n') + 1 : log;
    error_set(error, "no profd is running, and a private one could not start%s: %s",
              geteuid() == 0 ? "" : " (try sudo)", *last ? last : "it gave no reason");
}

Client *private_daemon_connect(PrivateDaemon *daemon, GError **error)
{
    gint64 deadline = g_get_monotonic_time() + START_PATIENCE_US;
    while (daemon->pid && g_get_monotonic_time() < deadline) {
        g_autoptr(Client) client = client_connect(daemon->socket, NULL, NULL);
        g_autoptr(json_t) status = client ? client_call(client, MESSAGE_STATUS, NULL, NULL) : NULL;
        if (status)
            return g_steal_pointer(&client);
        if (waitpid(daemon->pid, NULL, WNOHANG) != 0)
            daemon->pid = 0;
        g_usleep(RETRY_US);
    }
    report_last_words(daemon, error);
    return NULL;
}

static int remove_entry(const char *path, const struct stat *status G_GNUC_UNUSED, int type G_GNUC_UNUSED,
                        struct FTW *place G_GNUC_UNUSED)
{
    return remove(path);
}

void private_daemon_free(PrivateDaemon *daemon)
{
    if (!daemon)
        return;
    if (daemon->pid) {
        kill(daemon->pid, SIGKILL); /* it has nothing to save */
        TEMP_FAILURE_RETRY(waitpid(daemon->pid, NULL, 0));
    }
    nftw(daemon->folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
    g_free(daemon->folder);
    g_free(daemon->socket);
    g_free(daemon->log);
    g_free(daemon);
}
