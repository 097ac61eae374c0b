#include "daemon/process/files.h"

#include "daemon/process/cursor.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

#define MAX_STEPS 128 /* folders and links in one path */
#define MAX_ACL_BYTES 4096
#define FD_PATH_SIZE 32
#define FUSE_CONNECTIONS "/sys/fs/fuse/connections"

void descriptor_clear(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

size_t descriptor_read(int fd, uint64_t offset, void *out, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t count = pread(fd, (char *)out + done, size - done, (off_t)(offset + done));
        if (count <= 0)
            break;
        done += count;
    }
    return done;
}

static const char *path_of(int fd, char path[FD_PATH_SIZE])
{
    snprintf(path, FD_PATH_SIZE, "/proc/self/fd/%d", fd);
    return path;
}

/* Each FUSE mount of any namespace has a folder there, named after its device and owned by its user. */
static bool is_served_by_a_user(const struct statx *file)
{
    if (file->stx_dev_major != 0)
        return false;
    g_autofree char *path = g_strdup_printf(FUSE_CONNECTIONS "/%u", file->stx_dev_minor);
    struct stat connection;
    return stat(path, &connection) == 0 && connection.st_uid != 0;
}

int descriptor_find(int folder, const char *name, int flags)
{
    /* Neither call asks anything of the file system that it arrives at. */
    AUTO_CLOSE int fd = openat(folder, name, flags | O_PATH | O_CLOEXEC);
    struct statx status;
    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &status) < 0)
        return -1;
    if (!is_served_by_a_user(&status))
        return g_steal_fd(&fd);
    errno = EACCES;
    return -1;
}

int descriptor_reopen(int path_fd)
{
    struct stat status;
    if (fstat(path_fd, &status) < 0 || !S_ISREG(status.st_mode)) {
        errno = EINVAL;
        return -1;
    }
    char path[FD_PATH_SIZE];
    /* Without O_NONBLOCK, the holder of a lease could keep us waiting. */
    return open(path_of(path_fd, path), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

int64_t descriptor_birth_ns(int fd)
{
    struct statx status;
    if (statx(fd, "", AT_EMPTY_PATH, STATX_BTIME, &status) < 0 || !(status.stx_mask & STATX_BTIME))
        return 0;
    return timespec_ns((struct timespec){status.stx_btime.tv_sec, status.stx_btime.tv_nsec});
}

static bool is_member(const Credentials *who, gid_t group)
{
    for (guint i = 0; who->groups && i < who->groups->len; i++)
        if (g_array_index(who->groups, gid_t, i) == group)
            return true;
    return false;
}

/* For anyone but the owner, as acl(5) has it. The mode's group bits hold the list's mask. */
static bool list_allows(const Credentials *who, const struct stat *status, Cursor list, unsigned access)
{
    bool in_mask = (status->st_mode >> 3) & access, in_a_group = false, group_allows = false;
    cursor_take(&list, sizeof(struct posix_acl_xattr_header));
    while (cursor_left(&list)) {
        uint64_t tag = cursor_uint(&list, 2), granted = cursor_uint(&list, 2), id = cursor_uint(&list, 4);
        if (tag == ACL_USER && id == who->uid)
            return in_mask && (granted & access);
        if ((tag == ACL_GROUP && is_member(who, id)) ||
            (tag == ACL_GROUP_OBJ && is_member(who, status->st_gid))) {
            in_a_group = true;
            group_allows |= (granted & access) != 0;
        }
    }
    return in_a_group ? in_mask && group_allows : (status->st_mode & access) != 0;
}

bool credentials_allow(const Credentials *who, int fd, unsigned access)
{
    struct stat status;
    if (who->reads_everything)
        return true;
    if (fstat(fd, &status) < 0)
        return false;
    if (status.st_uid == who->uid)
        return (status.st_mode >> 6) & access;

    char path[FD_PATH_SIZE], list[MAX_ACL_BYTES];
    ssize_t size = getxattr(path_of(fd, path), "system.posix_acl_access", list, sizeof list);
    if (size > 0)
        return list_allows(who, &status, cursor_over(list, size), access);
    if (size < 0 && errno != ENODATA && errno != EOPNOTSUPP)
        return false;
    return (is_member(who, status.st_gid) ? status.st_mode >> 3 : status.st_mode) & access;
}

bool credentials_trust(const Credentials *who, int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && (status.st_uid == who->uid || status.st_uid == 0);
}

static GArray *descriptors_new(void)
{
    GArray *descriptors = g_array_new(false, false, sizeof(int));
    g_array_set_clear_func(descriptors, (GDestroyNotify)descriptor_clear);
    return descriptors;
}

/* Puts the link's text in front of the rest of the path. It is read as text, so the links of /proc, which
 * the kernel would follow anywhere, stay inside the root too. */
static bool splice_link(int link, GString *rest, GArray *ancestors)
{
    char text[PATH_MAX];
    ssize_t length = readlinkat(link, "", text, sizeof text);
    if (length <= 0)
        return false;
    g_string_prepend_len(rest, text, length);
    if (text[0] == '/')
        g_array_set_size(ancestors, 1);
    return true;
}

static bool take_step(Route *route, const char *name, GString *rest, GArray *ancestors)
{
    /* ".." goes back the way we came: a folder that is moved meanwhile cannot lead out of the root. */
    if (g_str_equal(name, "..") && ancestors->len > 1)
        g_array_set_size(ancestors, ancestors->len - 1);
    if (g_str_equal(name, "..") || g_str_equal(name, "."))
        return true;

    int folder = g_array_index(ancestors, int, ancestors->len - 1);
    AUTO_CLOSE int next = descriptor_find(folder, name, O_NOFOLLOW);
    struct stat status;
    if (next < 0 || fstat(next, &status) < 0)
        return false;
    int kept = g_steal_fd(&next);
    if (S_ISLNK(status.st_mode)) {
        g_array_append_val(route->links, kept);
        return splice_link(kept, rest, ancestors);
    }
    if (rest->len == 0) {
        route->file = kept;
        return true;
    }
    g_array_append_val(route->folders, kept);
    g_array_append_val(ancestors, kept);
    return true;
}

bool route_find(Route *route, int root, const char *path)
{
    *route = (Route){.folders = descriptors_new(), .links = descriptors_new(), .file = -1};
    g_autoptr(GArray) ancestors = g_array_new(false, false, sizeof(int));
    g_array_append_val(ancestors, root);
    g_autoptr(GString) rest = g_string_new(path);

    for (int step = 0; route->file < 0; step++) {
        g_string_erase(rest, 0, strspn(rest->str, "/"));
        if (rest->len == 0 || step == MAX_STEPS) {
            errno = rest->len ? ELOOP : EISDIR;
            return false;
        }
        g_autofree char *name = g_strndup(rest->str, strcspn(rest->str, "/"));
        g_string_erase(rest, 0, strlen(name));
        if (!take_step(route, name, rest, ancestors))
            return false;
    }
    return true;
}

void route_clear(Route *route)
{
    if (!route->folders)
        return;
    g_clear_pointer(&route->folders, g_array_unref);
    g_clear_pointer(&route->links, g_array_unref);
    descriptor_clear(&route->file);
}
