#include "cli/record/command.h"

#include "cli/invoker.h"
#include "proto/error.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_SIGNAL_BASE 128

/* The gate brings one byte to say "go", and takes back an errno (negated if it is not exec's) or closes. */
static G_NORETURN void run_child(int gate, char **argv, const sigset_t *mask)
{
    Invoker invoker;
    int problem = invoker_find(&invoker) && !invoker_become(&invoker) ? -errno : 0;
    char go;
    if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) != 1)
        _exit(EXIT_OWN_FAILURE);
    if (!problem) {
        sigprocmask(SIG_SETMASK, mask, NULL);
        execvp(argv[0], argv);
        problem = errno;
    }
    send(gate, &problem, sizeof problem, MSG_NOSIGNAL);
    _exit(EXIT_OWN_FAILURE);
}

bool command_hold(Command *command, char **argv, const sigset_t *mask, GError **error)
{
    int gates[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gates) < 0)
        return error_set_errno(error, "cannot start %s", argv[0]);
    pid_t pid = fork();
    if (pid == 0) {
        close(gates[0]);
        run_child(gates[1], argv, mask);
    }
    if (pid < 0) {
        error_set_errno(error, "cannot start %s", argv[0]);
        close(gates[0]);
    } else {
        *command = (Command){pid, gates[0], argv[0]};
    }
    close(gates[1]);
    return pid > 0;
}

int command_release(Command *command, GError **error)
{
    int problem = 0;
    send(command->gate, "", 1, MSG_NOSIGNAL);
    if (TEMP_FAILURE_RETRY(read(command->gate, &problem, sizeof problem)) != sizeof problem)
        return 0;
    if (problem < 0) {
        error_set(error, "cannot become the user who ran sudo: %s", g_strerror(-problem));
        return EXIT_OWN_FAILURE;
    }
    bool lost_by_sudo = problem == ENOENT && !strchr(command->name, '/') && g_getenv("SUDO_UID");
    error_set(error, "cannot run %s: %s%s", command->name, g_strerror(problem),
              lost_by_sudo ? "; sudo has a PATH of its own, so give the full path" : "");
    return problem == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

int command_reap(Command *command)
{
    int status = 0;
    if (!command->pid)
        return 0;
    close(command->gate);
    TEMP_FAILURE_RETRY(waitpid(command->pid, &status, 0));
    command->pid = 0;
    return WIFSIGNALED(status) ? EXIT_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
}
