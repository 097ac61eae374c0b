#include "daemon/server/listener.h"

#include "proto/error.h"

#include <errno.h>
#include <grp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define GROUP "profd"
#define SOCKET_MODE 0660
#define FOLDER_MODE 0755
#define SOCKET_KIND (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)

static bool remove_leftover(const struct sockaddr_un *address, GError **error)
{
    const char *path = address->sun_path;
    struct stat status;
    if (lstat(path, &status) < 0)
        return true;
    if (!S_ISSOCK(status.st_mode))
        return error_set(error, "cannot listen at %s: a file that is no socket is in the way", path);

    int probe = socket(AF_UNIX, SOCKET_KIND, 0);
    int cause = connect(probe, (const struct sockaddr *)address, sizeof *address) < 0 ? errno : 0;
    close(probe);
    if (cause == 0 || cause == EAGAIN)
        return error_set(error,
                         "another profd is listening at %s; ask it with profctl, or give this one "
                         "its own --socket and --state-dir",
                         path);
    errno = cause;
    return (cause == ECONNREFUSED && unlink(path) == 0) || error_set_errno(error, "cannot replace %s", path);
}

/* Nobody can connect before listen(), so there is no moment at which the mode is too wide. */
static bool restrict_access(const char *path)
{
    const struct group *group = getgrnam(GROUP);
    if (group && group->gr_gid != getegid() && lchown(path, (uid_t)-1, group->gr_gid) < 0)
        g_warning("cannot give %s to the group \"" GROUP "\": %s", path, g_strerror(errno));
    return chmod(path, SOCKET_MODE) == 0;
}

Listener *listener_new(const char *path, GError **error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_strlcpy(address.sun_path, path, sizeof address.sun_path);
    if (!remove_leftover(&address, error))
        return NULL;

    g_autofree char *folder = g_path_get_dirname(path);
    g_autoptr(Listener) listener = g_new0(Listener, 1);
    listener->fd = socket(AF_UNIX, SOCKET_KIND, 0);
    if (g_mkdir_with_parents(folder, FOLDER_MODE) == 0 &&
        bind(listener->fd, (const struct sockaddr *)&address, sizeof address) == 0) {
        listener->path = g_strdup(path);
        if (restrict_access(path) && listen(listener->fd, SOMAXCONN) == 0)
            return g_steal_pointer(&listener);
    }
    error_set_errno(error, "cannot listen at %s", path);
    return NULL;
}

void listener_free(Listener *listener)
{
    if (!listener)
        return;
    if (listener->path)
        unlink(listener->path);
    close(listener->fd);
    g_free(listener->path);
    g_free(listener);
}
