#include "daemon/daemon.h"
#include "daemon/service/log.h"
#include "daemon/symbols/dwarf/child.h"
#include "proto/error.h"

#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#define OWN_MAPPING_BYTES (256 << 10)

#define NICENESS (-10)

static void prepare_process(void)
{
    /* A client that has gone and a file that may grow no further are errors like any other. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* Left alone, glibc keeps for good what the largest query of each thread needed. */
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, OWN_MAPPING_BYTES);
    /* Huge pages would fill in the holes that malloc_trim makes, and make each thread's stack 2 MiB. */
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    /* Each profiled process and binary takes a few descriptors. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    /* To get to a new process before it has gone. Under systemd this is refused, and the unit has done it. */
    setpriority(PRIO_PROCESS, 0, NICENESS);
}

static bool run(char **argv, GError **error)
{
    g_autoptr(Arguments) arguments = daemon_arguments_parse(argv, error);
    if (!arguments)
        return false;
    if (arguments->version)
        return puts("profd " PROFD_VERSION) >= 0 || error_set_errno(error, "cannot print");
    g_autoptr(Config) config = config_load(arguments->file, arguments->settings, error);
    if (!config)
        return false;
    if (arguments->check_only) {
        g_autofree char *text = config_to_text(config);
        return fputs(text, stdout) >= 0 || error_set_errno(error, "cannot print");
    }
    prepare_process();
    g_autoptr(Daemon) daemon = daemon_new(arguments, g_steal_pointer(&config), error);
    return daemon && daemon_run(daemon, error);
}

int main(int argc G_GNUC_UNUSED, char **argv)
{
    if (g_strcmp0(argv[0], DWARF_CHILD_NAME) == 0)
        dwarf_child_main();
    log_start();
    g_autoptr(GError) error = NULL;
    if (run(argv, &error))
        return EXIT_SUCCESS;
    g_critical("%s", error->message);
    return g_error_matches(error, PROFD_ERROR, PROFD_ERROR_USAGE) ? EXIT_USAGE : EXIT_FAILURE;
}
