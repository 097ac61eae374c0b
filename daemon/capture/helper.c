#include "daemon/capture/helper.h"

#include "daemon/process/capabilities.h"
#include "proto/error.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

typedef union {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
} Control;

static bool send_packet(int socket, const void *data, size_t size, int fd)
{
    Control control = {.space = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)data, size}, .msg_iovlen = 1};
    if (fd >= 0) {
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
        control.header.cmsg_len = CMSG_LEN(sizeof fd);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) == (ssize_t)size;
}

/* Sets `fd` to the descriptor that came along, or to -1. */
static bool receive_packet(int socket, void *data, size_t size, int *fd)
{
    Control control;
    struct msghdr message = {.msg_iov = &(struct iovec){data, size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof *fd)};
    *fd = -1;
    if (TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC)) != (ssize_t)size)
        return false;
    if (CMSG_FIRSTHDR(&message) && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(fd, CMSG_DATA(&control.header), sizeof *fd);
    return true;
}

G_NORETURN static void serve(int socket, HelperFunction *function)
{
    /* Signals are the daemon's business. Not dumpable: the daemon's user cannot open this one's memory. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    prctl(PR_SET_NAME, "profd-helper");
    if (!capabilities_keep(CAPABILITY(CAP_SYS_ADMIN) | CAPABILITY(CAP_PERFMON), NULL) ||
        prctl(PR_SET_DUMPABLE, 0) < 0)
        _exit(1);

    HelperRequest request;
    for (int file; receive_packet(socket, &request, sizeof request, &file);) {
        int result = function(&request, file);
        int cause = result < 0 ? errno : 0;
        send_packet(socket, &cause, sizeof cause, result);
        if (file >= 0)
            close(file);
        if (result >= 0)
            close(result);
    }
    _exit(0);
}

static bool drop_sys_admin(GError **error)
{
    static const uint64_t needed = CAPABILITY(CAP_BPF) | CAPABILITY(CAP_PERFMON);
    uint64_t left = 0;
    if (!capabilities_keep(~CAPABILITY(CAP_SYS_ADMIN), &left))
        return error_set_errno(error, "cannot drop CAP_SYS_ADMIN");
    return (left & needed) == needed ||
           error_set(error,
                     "cannot sample: permission denied, for want of CAP_BPF and CAP_PERFMON; use sudo, "
                     "or systemctl start profd");
}

int helper_start(HelperFunction *function, GError **error)
{
    int ends[2];
    pid_t child = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : fork();
    if (child < 0) {
        error_set_errno(error, "cannot start the helper process");
        return -1;
    }
    close(ends[child != 0]);
    if (child == 0)
        serve(ends[1], function);
    if (drop_sys_admin(error))
        return ends[0];
    close(ends[0]);
    return -1;
}

int helper_call(int helper, const HelperRequest *request, int file)
{
    int cause = 0;
    int result = -1;
    if (!send_packet(helper, request, sizeof *request, file) ||
        !receive_packet(helper, &cause, sizeof cause, &result))
        cause = EPIPE;
    errno = cause ? cause : EMFILE; /* the helper had a descriptor, and it did not fit here */
    return result;
}
