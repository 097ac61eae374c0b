#include "daemon/process/target.h"

#include "daemon/process/files.h"
#include "proto/error.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#define PAGE_BYTES 4096
#define MAX_STATUS_BYTES (1 << 20) /* room for 65,536 groups */
/* How much of a process's list of mappings is searched in a second, for files that no other way leads to. */
#define MAPS_BYTES_PER_SECOND (8 << 20)
#define MAX_THREADS_TRIED 8
#define NAME_SIZE 96

struct Target {
    Memory memory; /* first, so that its reader finds the rest */
    pid_t pid;
    pid_t own_pid; /* 0 until the status has been read */
    Credentials user;
    bool retired;
    int folder; /* /proc/PID, which a later process of that number cannot take over */
    int mem;
    int root; /* the latest seen: files are still needed just after the process has gone */
    int64_t search_second;
    size_t searched_bytes; /* of the list of mappings, in that second */
};

static char *read_at(int folder, const char *name, size_t limit, size_t *size)
{
    AUTO_CLOSE int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    while (text->len < limit) {
        char chunk[PAGE_BYTES];
        ssize_t count = read(fd, chunk, MIN(sizeof chunk, limit - text->len));
        if (count < 0)
            return NULL;
        if (count == 0)
            break;
        g_string_append_len(text, chunk, count);
    }
    if (size)
        *size = text->len;
    return g_string_free(g_steal_pointer(&text), false);
}

/* The numbers on the line that starts with `key`, which begins with a newline. */
static GArray *numbers_after(const char *text, const char *key, unsigned base)
{
    GArray *numbers = g_array_new(false, false, sizeof(uint32_t));
    const char *next = strstr(text, key);
    if (!next)
        return numbers;
    for (next += strlen(key); g_ascii_isxdigit(next[strspn(next, " \t")]);) {
        char *end;
        uint32_t number = g_ascii_strtoull(next, &end, base);
        if (end == next)
            break;
        g_array_append_val(numbers, number);
        next = end;
    }
    return numbers;
}

/* The low 32 bits of the last number on that line. */
static uint32_t last_number(const char *text, const char *key, unsigned base, uint32_t otherwise)
{
    g_autoptr(GArray) numbers = numbers_after(text, key, base);
    return numbers->len ? g_array_index(numbers, uint32_t, numbers->len - 1) : otherwise;
}

/* Under `unshare -pf`, /proc may still be an outer namespace's, which lists us under two numbers. */
static bool is_proc_ours(void)
{
    static int levels; /* asked once: it cannot change */
    if (!levels) {
        g_autofree char *status = read_at(AT_FDCWD, "/proc/self/status", MAX_STATUS_BYTES, NULL);
        g_autoptr(GArray) pids = numbers_after(status ? status : "", "\nNStgid:", 10);
        levels = pids->len;
    }
    return levels <= 1;
}

/* A pidfd's fdinfo gives the PID as the mounted /proc counts. */
static uint32_t pid_in_proc(pid_t pid)
{
    AUTO_CLOSE int handle = syscall(SYS_pidfd_open, pid, 0);
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "/proc/self/fdinfo/%d", handle);
    g_autofree char *info = read_at(AT_FDCWD, name, PAGE_BYTES, NULL);
    return info ? last_number(info, "\nPid:", 10, 0) : 0;
}

static int folder_of(Target *target)
{
    if (target->folder >= 0 || target->retired)
        return target->folder;
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "/proc/%u",
             is_proc_ours() ? (uint32_t)target->pid : pid_in_proc(target->pid));
    target->folder = open(name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    /* Whatever has this number later is another process. */
    target->retired = target->folder < 0 && errno == ENOENT;
    return target->folder;
}

static bool is_running(int folder)
{
    char first;
    return readlinkat(folder, "root", &first, 1) >= 0 || errno == EACCES;
}

/* Once the main thread has exited, its folder has no memory or root, and another thread's must stand in. */
static int open_stand_in(int folder)
{
    if (folder < 0 || is_running(folder))
        return -1;
    int tasks = openat(folder, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = tasks < 0 ? NULL : fdopendir(tasks);
    if (!listing) {
        descriptor_clear(&tasks);
        return -1;
    }
    int thread = -1;
    const struct dirent *entry;
    for (int tried = 0; thread < 0 && tried < MAX_THREADS_TRIED && (entry = readdir(listing)); tried++) {
        if (entry->d_name[0] == '.')
            continue;
        /* Unlike task/TID, /proc/TID has map_files. */
        g_autofree char *name = g_strconcat("../", entry->d_name, NULL);
        thread = openat(folder, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (thread >= 0 && !is_running(thread))
            descriptor_clear(&thread);
    }
    closedir(listing);
    return thread;
}

static int find_in_proc(Target *target, const char *name, int flags)
{
    int folder = folder_of(target), fd = folder < 0 ? -1 : descriptor_find(folder, name, flags);
    AUTO_CLOSE int thread = fd < 0 ? open_stand_in(folder) : -1;
    return thread < 0 ? fd : descriptor_find(thread, name, flags);
}

static size_t read_memory(const Memory *memory, uint64_t address, void *out, size_t size)
{
    Target *target = (Target *)memory;
    if (target->mem < 0 && folder_of(target) >= 0) {
        /* On some kernels an exited thread's opens, and is empty. */
        AUTO_CLOSE int thread = open_stand_in(target->folder);
        target->mem = openat(thread < 0 ? target->folder : thread, "mem", O_RDONLY | O_CLOEXEC);
    }
    ssize_t count = target->mem < 0 ? 0 : pread(target->mem, out, size, (off_t)address);
    return MAX(count, 0);
}

Target *target_new_in(pid_t pid, int folder)
{
    Target *target = g_new(Target, 1);
    *target = (Target){.memory = {read_memory},
                       .pid = pid,
                       .user.uid = TARGET_NO_USER,
                       .folder = folder,
                       .mem = -1,
                       .root = -1};
    return target;
}

Target *target_new(pid_t pid)
{
    return target_new_in(pid, -1);
}

void target_free(Target *target)
{
    if (!target)
        return;
    descriptor_clear(&target->folder);
    descriptor_clear(&target->mem);
    descriptor_clear(&target->root);
    g_clear_pointer(&target->user.groups, g_array_unref);
    g_free(target);
}

void target_retire(Target *target)
{
    target->retired = true;
    descriptor_clear(&target->folder);
}

pid_t target_pid(const Target *target)
{
    return target->pid;
}

const Memory *target_memory(Target *target)
{
    return &target->memory;
}

char *target_read_proc(Target *target, const char *name, size_t limit, size_t *size)
{
    int folder = folder_of(target);
    g_autofree char *text = folder < 0 ? NULL : read_at(folder, name, limit, size);
    AUTO_CLOSE int thread = !text || !*text ? open_stand_in(folder) : -1;
    return thread < 0 ? g_steal_pointer(&text) : read_at(thread, name, limit, size);
}

char *target_read_link(Target *target, const char *name)
{
    char text[PATH_MAX];
    int folder = folder_of(target);
    ssize_t length = folder < 0 ? -1 : readlinkat(folder, name, text, sizeof text);
    AUTO_CLOSE int thread = length < 0 ? open_stand_in(folder) : -1;
    if (thread >= 0)
        length = readlinkat(thread, name, text, sizeof text);
    return length < 0 ? NULL : g_strndup(text, length);
}

/* A process that has no thread left has no root. Nor has one that is not there. */
bool target_is_alive(Target *target)
{
    g_autofree char *root = target_read_link(target, "root");
    return root;
}

/* A process may change its user at any time. If it has gone, the last reading stands. */
static bool refresh_status(Target *target)
{
    g_autofree char *status = target_read_proc(target, "status", MAX_STATUS_BYTES, NULL);
    pid_t own_pid = status ? last_number(status, "\nNStgid:", 10, target->pid) : 0;
    if (!own_pid)
        return target->own_pid != 0;
    target->own_pid = own_pid;

    /* The last of the four IDs is the one that the kernel uses for files. */
    Credentials *user = &target->user;
    user->uid = last_number(status, "\nUid:", 10, TARGET_NO_USER);
    gid_t group = last_number(status, "\nGid:", 10, UINT32_MAX);
    g_clear_pointer(&user->groups, g_array_unref);
    user->groups = numbers_after(status, "\nGroups:", 10);
    g_array_append_val(user->groups, group);
    uint32_t overriding = 1U << CAP_DAC_OVERRIDE | 1U << CAP_DAC_READ_SEARCH;
    user->reads_everything = user->uid == 0 && (last_number(status, "\nCapEff:", 16, 0) & overriding);
    return true;
}

pid_t target_own_pid(Target *target)
{
    if (!target->own_pid)
        refresh_status(target);
    return target->own_pid;
}

uid_t target_user(Target *target)
{
    refresh_status(target);
    return target->user.uid;
}

uid_t target_last_user(Target *target)
{
    return target->own_pid ? target->user.uid : target_user(target);
}

static int root_of(Target *target)
{
    int root = find_in_proc(target, "root", O_DIRECTORY);
    if (root >= 0) {
        descriptor_clear(&target->root);
        target->root = root;
    }
    return target->root;
}

bool target_accepts(Target *target, int fd, TargetFileRule rule)
{
    return refresh_status(target) && credentials_allow(&target->user, fd, R_OK) &&
           (rule != TARGET_FILE_OWNED || credentials_trust(&target->user, fd));
}

static bool may_enter(const Credentials *user, int root, const Route *route)
{
    for (guint i = 0; i < route->folders->len; i++)
        if (!credentials_allow(user, g_array_index(route->folders, int, i), X_OK))
            return false;
    return credentials_allow(user, root, X_OK);
}

static bool accepts_route(Target *target, const Route *route, TargetFileRule rule)
{
    if (!target_accepts(target, route->file, rule) || !may_enter(&target->user, target->root, route))
        return false;
    /* Anybody can plant a link in /tmp under the name that another user's process will have. */
    for (guint i = 0; rule == TARGET_FILE_OWNED && i < route->links->len; i++)
        if (!credentials_trust(&target->user, g_array_index(route->links, int, i)))
            return false;
    return true;
}

int target_open(Target *target, const char *path, TargetFileRule rule, GError **error)
{
    g_auto(Route) route = {0};
    int fd = -1;
    if (root_of(target) < 0)
        error_set(error, "cannot open %s: process %d has gone", path, target->pid);
    else if (!route_find(&route, target->root, path))
        error_set_errno(error, "cannot open %s of process %d", path, target->pid);
    else if (!accepts_route(target, &route, rule))
        error_set(error, "will not open %s: it is not for the user of process %d", path, target->pid);
    else if ((fd = descriptor_reopen(route.file)) < 0)
        error_set_errno(error, "cannot open %s of process %d as a regular file", path, target->pid);
    return fd;
}

/* On these, stat reports a device for each subvolume or layer, and a mapping one for the whole mount. */
static bool has_devices_of_its_own(int fd)
{
    struct statfs system;
    return fstatfs(fd, &system) == 0 &&
           (system.f_type == OVERLAYFS_SUPER_MAGIC || system.f_type == BTRFS_SUPER_MAGIC);
}

/* An inode's number is given out again as soon as the file is deleted and unmapped. */
static bool is_newer_than(int fd, const struct stat *status, int64_t time_ns)
{
    return descriptor_birth_ns(fd) > time_ns ||
           (timespec_ns(status->st_mtim) > time_ns && timespec_ns(status->st_ctim) > time_ns);
}

/* An inode's number alone proves nothing, since a user can give a file any path and number in a mount of
 * their own. Of a process that went before its user was known, only what anybody may read is taken so. */
static bool may_stand_for(Target *target, int root, const Route *route, bool is_same_device)
{
    if (is_same_device && root == target->root)
        return true;
    if (!refresh_status(target) && is_same_device)
        return true;
    return credentials_allow(&target->user, route->file, R_OK) && may_enter(&target->user, root, route);
}

static int open_by_path(Target *target, int root, const MappedFile *file)
{
    g_auto(Route) route = {0};
    struct stat status;
    if (root < 0 || !route_find(&route, root, file->path) || fstat(route.file, &status) < 0 ||
        status.st_ino != file->inode)
        return -1;
    if (status.st_dev != file->device && !has_devices_of_its_own(route.file))
        return -1;
    if (file->mapped_ns && is_newer_than(route.file, &status, file->mapped_ns))
        return -1;
    return may_stand_for(target, root, &route, status.st_dev == file->device) ? descriptor_reopen(route.file)
                                                                              : -1;
}

static int open_by_link(Target *target, const char *link, uint64_t inode)
{
    AUTO_CLOSE int found = find_in_proc(target, link, 0);
    struct stat status;
    return found >= 0 && fstat(found, &status) == 0 && status.st_ino == inode ? descriptor_reopen(found) : -1;
}

static int open_by_range(Target *target, uint64_t start, uint64_t end, uint64_t inode)
{
    char link[NAME_SIZE];
    snprintf(link, sizeof link, "map_files/%" PRIx64 "-%" PRIx64, start, end);
    return open_by_link(target, link, inode);
}

/* map_files wants a mapping's exact bounds, which mprotect and munmap change. */
static int open_by_present_range(Target *target, const MappedFile *file)
{
    int64_t second = g_get_monotonic_time() / G_USEC_PER_SEC;
    if (second != target->search_second)
        target->searched_bytes = 0;
    target->search_second = second;
    if (target->searched_bytes >= MAPS_BYTES_PER_SECOND)
        return -1;
    size_t size = 0;
    g_autofree char *maps = target_read_proc(target, "maps", MAPS_MAX_TEXT, &size);
    target->searched_bytes += size;
    for (char *rest = maps, *line; (line = strsep(&rest, "\n"));) {
        char *dash;
        uint64_t start = g_ascii_strtoull(line, &dash, 16);
        uint64_t end = *dash == '-' ? g_ascii_strtoull(dash + 1, NULL, 16) : 0;
        int fd = start < file->end && end > file->start ? open_by_range(target, start, end, file->inode) : -1;
        if (fd >= 0)
            return fd;
    }
    return -1;
}

int target_open_mapped(Target *target, const MappedFile *file, GError **error)
{
    int fd = open_by_range(target, file->start, file->end, file->inode);
    if (fd < 0)
        fd = open_by_path(target, root_of(target), file);
    if (fd < 0) {
        AUTO_CLOSE int own_root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
        fd = open_by_path(target, own_root, file);
    }
    if (fd < 0)
        fd = open_by_link(target, "exe", file->inode);
    if (fd < 0)
        fd = open_by_present_range(target, file);
    if (fd < 0)
        error_set(error, "cannot open %s, which process %d mapped: it is no longer there", file->path,
                  target->pid);
    return fd;
}

bool target_has_root(Target *target)
{
    return target->root >= 0 || root_of(target) >= 0;
}
