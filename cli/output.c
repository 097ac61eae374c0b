#include "cli/output.h"

#include "cli/invoker.h"
#include "cli/progress.h"
#include "proto/error.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define BUFFER_SIZE (1 << 16)

bool output_is_standard(const char *path)
{
    return !path || g_str_equal(path, "-") || g_str_equal(path, "/dev/stdout");
}

/* Devices, pipes and links are written in place. */
static bool is_replaceable(const char *path)
{
    struct stat status;
    return lstat(path, &status) < 0 || S_ISREG(status.st_mode);
}

bool output_check(const char *path, const Format *format, GError **error)
{
    if (output_is_standard(path))
        return !format->binary || !isatty(STDOUT_FILENO) ||
               error_set_usage(error, "%s is binary and the output is a terminal; use -o FILE or a pipe",
                               format->name);
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return error_set(error, "cannot write %s: it is a folder; name a file", path);
    g_autofree char *folder = g_path_get_dirname(path);
    if ((access(path, W_OK) < 0 && errno != ENOENT) || (is_replaceable(path) && access(folder, W_OK) < 0))
        return error_set(error, "cannot write %s: %s; name another file with -o", path, g_strerror(errno));
    return true;
}

/* A link is followed with the invoking user's rights, since anybody may have left it there. */
static int open_in_place(const char *path)
{
    int fd = invoker_borrow_rights() ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, DEFFILEMODE) : -1;
    invoker_return_rights();
    return fd;
}

/* A file that is replaced keeps its permissions; against the umask, only if it was the user's own. */
static int open_temporary(const char *path, char *temporary)
{
    struct stat old;
    Invoker invoker;
    bool replaces = stat(path, &old) == 0;
    mode_t mode = replaces ? old.st_mode & ACCESSPERMS : DEFFILEMODE;
    int fd = g_mkstemp_full(temporary, O_WRONLY | O_CLOEXEC, (int)mode);
    bool has_invoker = invoker_find(&invoker);
    if (fd >= 0 && replaces && (old.st_uid == geteuid() || (has_invoker && old.st_uid == invoker.uid)))
        fchmod(fd, mode); /* some file systems have no modes */
    if (fd >= 0 && has_invoker && fchown(fd, invoker.uid, invoker.gid) < 0)
        g_printerr("note: the output stays root's: %s\n", g_strerror(errno));
    return fd;
}

static bool write_and_close(int fd, const char *path, const Format *format, const Report *report,
                            GError **error)
{
    FILE *out = fd < 0 ? NULL : fdopen(fd, "w");
    if (!out)
        return error_set_errno(error, "cannot write %s", path);
    char buffer[BUFFER_SIZE];
    setvbuf(out, buffer, _IOFBF, sizeof buffer);
    bool made = format->write(out, report, error);
    bool written = !ferror(out);
    written &= fclose(out) == 0;
    return made && (written || error_set_errno(error, "cannot write %s", path));
}

bool output_write(const char *path, const Format *format, const Report *report, GError **error)
{
    if (output_is_standard(path))
        return write_and_close(dup(STDOUT_FILENO), "to the standard output", format, report, error);
    if (!is_replaceable(path))
        return write_and_close(open_in_place(path), path, format, report, error);
    G_GNUC_UNUSED g_autoptr(Progress) progress = progress_start("writing");
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *temporary = g_build_filename(folder, ".profctl-XXXXXX", NULL);
    int fd = open_temporary(path, temporary);
    bool done = write_and_close(fd, path, format, report, error) &&
                (rename(temporary, path) == 0 || error_set_errno(error, "cannot write %s", path));
    if (!done && fd >= 0)
        unlink(temporary);
    return done;
}
