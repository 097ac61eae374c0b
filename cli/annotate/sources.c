#include "cli/annotate/sources.h"

#include "cli/annotate/mounts.h"
#include "cli/invoker.h"
#include "cli/when.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A process's start is known to the clock tick, rounded down. */
#define START_SLACK_NS (NS_PER_SECOND / 50)
#define ADVICE "name a folder that holds it with --source"

/* A class names its file by its package alone. */
static const char *const class_folders[] = {"",  "src", "src/main/java", "src/main/kotlin", "src/main/scala",
                                            NULL};
static const char *const plain_folders[] = {"", NULL};

struct Sources {
    char **folders;
    char *prefix;    /* what the folders have been found to stand for */
    Runner home;     /* the process whose view of the files counts */
    Runner earliest; /* the first to have had them */
    int root;        /* of `home`; -1 if it has exited, or this user may not enter it */
    char *working_folder;
    GHashTable *files;
    size_t bytes;
};

/* A file, or the first reason to be had for none. */
typedef struct {
    int fd; /* O_PATH */
    char *path;
    int failure;
    bool out_of_reach;
} Search;

static void source_file_free(void *data)
{
    SourceFile *file = data;
    source_text_free(file->text);
    g_free(file->path);
    g_free(file->problem);
    g_free(file);
}

static int64_t had_source_ns(const Runner *runner)
{
    return runner->started_ns ? runner->started_ns + START_SLACK_NS : runner->sampled_ns ?: INT64_MAX;
}

Sources *sources_new(const GArray *runners, char **folders)
{
    Sources *sources = g_new(Sources, 1);
    *sources = (Sources){.folders = folders,
                         .root = -1,
                         .files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, source_file_free)};
    for (guint i = 0; i < runners->len; i++) {
        const Runner *runner = &g_array_index(runners, Runner, i);
        if (i == 0 || (runner->is_here && !sources->home.is_here))
            sources->home = *runner;
        if (had_source_ns(runner) < had_source_ns(&sources->earliest))
            sources->earliest = *runner;
    }
    if (sources->home.is_here) {
        g_autofree char *root = g_strdup_printf("/proc/%d/root", sources->home.tags.pid);
        g_autofree char *working = g_strdup_printf("/proc/%d/cwd", sources->home.tags.pid);
        sources->root = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
        sources->working_folder = g_file_read_link(working, NULL);
    }
    return sources;
}

void sources_free(Sources *sources)
{
    if (!sources)
        return;
    if (sources->root >= 0)
        close(sources->root);
    g_hash_table_unref(sources->files);
    g_free(sources->working_folder);
    g_free(sources->prefix);
    g_free(sources);
}

/* O_PATH opens no device and waits for no FIFO. No link leads out of `root`, unless that is AT_FDCWD. */
static bool try_path(Search *search, int root, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_NO_MAGICLINKS | (root == AT_FDCWD ? 0 : RESOLVE_IN_ROOT)};
    search->fd = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    if (search->fd >= 0)
        search->path = g_utf8_make_valid(path, -1);
    else if (search->failure == ENOENT && errno != ENOTDIR)
        search->failure = errno;
    return search->fd >= 0;
}

static bool try_under(Search *search, int root, const char *folder, const char *name, FrameKind kind)
{
    for (const char *const *inner = kind == FRAME_METHOD ? class_folders : plain_folders; *inner; inner++) {
        g_autofree char *path = g_build_filename(folder, *inner, name, NULL);
        if (try_path(search, root, path))
            return true;
    }
    return false;
}

/* Takes the longest end of the name that a folder holds. The first file settles how much is left off, so
 * that a library's index.js is not taken for the program's. */
static bool try_given_folders(Sources *sources, Search *search, const char *name, FrameKind kind)
{
    if (sources->prefix && !g_str_has_prefix(name, sources->prefix))
        return false;
    for (const char *end = name + strlen(sources->prefix ?: ""); end; end = strchr(end + 1, '/')) {
        for (char **folder = sources->folders; folder && *folder; folder++) {
            if (try_under(search, AT_FDCWD, *folder, end, kind)) {
                sources->prefix = sources->prefix ?: g_strndup(name, end - name);
                return true;
            }
        }
        if (sources->prefix || kind == FRAME_METHOD)
            break;
    }
    return false;
}

/* Another root's file must not be mistaken for the one that has its path here. */
static bool is_shared(const Sources *sources, const char *path)
{
    if (!sources->home.is_here)
        return !sources->home.tags.container;
    g_autofree char *theirs = runner_read_proc(&sources->home, "mountinfo");
    g_autofree char *ours = runner_read_proc(&(Runner){.tags.pid = getpid()}, "mountinfo");
    return mounts_agree(theirs, ours, path);
}

static bool find(Sources *sources, Search *search, const char *name, FrameKind kind)
{
    if (try_given_folders(sources, search, name, kind))
        return true;
    if (!g_path_is_absolute(name))
        return (sources->root >= 0 && sources->working_folder &&
                try_under(search, sources->root, sources->working_folder, name, kind)) ||
               try_under(search, AT_FDCWD, ".", name, kind);
    if (sources->root >= 0)
        return try_path(search, sources->root, name);
    search->out_of_reach = !is_shared(sources, name);
    return !search->out_of_reach && try_path(search, AT_FDCWD, name);
}

static char *explain_absence(const Sources *sources, const Search *search, const char *name)
{
    if (search->out_of_reach && sources->home.is_here)
        return g_strdup_printf(
            "process %d has files of its own, which you may not enter; use sudo, or " ADVICE,
            sources->home.tags.pid);
    if (search->out_of_reach)
        return g_strdup("it was in a container whose process no longer runs here; " ADVICE);
    if (search->failure != ENOENT)
        return g_strdup(g_strerror(search->failure));
    if (strchr("<[", name[0]) || g_str_has_prefix(name, "node:"))
        return g_strdup("it is no file, but built in or evaluated code");
    return g_strdup("no such file; " ADVICE);
}

/* Reads no more than the size that it states: the kernel's endless files state none. */
static GBytes *read_whole(int path_fd, size_t size)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", path_fd);
    int fd = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    char *data = g_malloc(size + 1);
    size_t done = 0;
    for (ssize_t count; done < size && (count = read(fd, data + done, size - done)) > 0;)
        done += count;
    close(fd);
    return g_bytes_new_take(data, done);
}

/* A deploy may set a file's modification time to anything, but not the time of its last change. */
static void check_age(const Sources *sources, SourceFile *file, const struct stat *status)
{
    const Runner *earliest = &sources->earliest;
    int64_t changed_ns = status->st_ctim.tv_sec * NS_PER_SECOND + status->st_ctim.tv_nsec;
    file->changed = changed_ns > had_source_ns(earliest);
    if (!file->changed)
        return;
    g_autofree char *time = when_format(changed_ns, "%F %T");
    g_autofree char *since = changed_ns > earliest->sampled_ns
                                 ? g_strdup("the samples were taken")
                                 : g_strdup_printf("process %d started", earliest->tags.pid);
    file->problem = g_strdup_printf("%s has changed since %s (at %s), so these may not be the lines that ran",
                                    file->path, since, time);
}

/* Returns why it cannot be read, or NULL. */
static char *read_found(Sources *sources, SourceFile *file, int fd, FrameKind kind)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return g_strdup("it is not a regular file");
    if (status.st_size > SOURCES_MAX_FILE_BYTES)
        return g_strdup_printf("it is larger than %d MiB", SOURCES_MAX_FILE_BYTES >> 20);
    if (sources->bytes + status.st_size > SOURCES_MAX_BYTES)
        return g_strdup_printf("the function's files are larger than %d MiB together",
                               SOURCES_MAX_BYTES >> 20);
    GBytes *bytes = read_whole(fd, status.st_size);
    if (!bytes)
        return g_strdup(g_strerror(errno));
    sources->bytes += status.st_size;
    file->text = source_text_new(bytes, kind == FRAME_SCRIPT && !g_str_has_suffix(file->path, ".py"));
    check_age(sources, file, &status);
    return NULL;
}

static char *load(Sources *sources, SourceFile *file, const char *name, FrameKind kind)
{
    Search search = {.failure = ENOENT};
    if (!find(sources, &search, name, kind))
        return explain_absence(sources, &search, name);
    file->path = search.path;
    char *reason = read_found(sources, file, search.fd, kind);
    close(search.fd);
    return reason;
}

const SourceFile *sources_get(Sources *sources, const char *name, FrameKind kind)
{
    SourceFile *file = g_hash_table_lookup(sources->files, name);
    if (file)
        return file;
    file = g_new0(SourceFile, 1);
    g_hash_table_insert(sources->files, g_strdup(name), file);
    g_autofree char *reason = invoker_borrow_rights() ? load(sources, file, name, kind)
                                                      : g_strdup("cannot act as the user who ran sudo");
    invoker_return_rights();
    if (reason)
        file->problem = g_strdup_printf("cannot show %s: %s", name, reason);
    return file;
}
