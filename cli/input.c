#include "cli/input.h"

#include "proto/error.h"
#include "proto/gzip.h"
#include "proto/pprof.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_BLOCK (1 << 16)

static bool starts_with(const char *data, size_t size, const char *prefix)
{
    return size >= strlen(prefix) && memcmp(data, prefix, strlen(prefix)) == 0;
}

/* Files that users will try, and what to do about each. */
static const char *recognise_other(const char *data, size_t size)
{
    static const struct {
        const char *start;
        const char *remedy;
    } others[] = {
        {"PERFILE2", "it is perf.data; collapse it first, with `perf script | stackcollapse-perf.pl`"},
        {"{\"", "it is JSON; profctl reads pprof and collapsed stacks"},
        {"<!DOCTYPE", "it is a page; profctl reads pprof and collapsed stacks"},
        {"<!doctype", "it is a page; profctl reads pprof and collapsed stacks"},
        {"<?xml", "it is XML; profctl reads pprof and collapsed stacks"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
        if (starts_with(data, size, others[i].start))
            return others[i].remedy;
    return size ? NULL : "it is empty";
}

static Profile *parse_pprof(const char *data, size_t size, GError **error)
{
    g_autoptr(Profile) profile = pprof_decode(data, size, error);
    if (!profile || !profile->grouped)
        return g_steal_pointer(&profile);
    error_set(error, "it holds a table, not stacks");
    return NULL;
}

Profile *input_parse(GBytes *bytes, bool *comm_is_frame, GError **error)
{
    gsize size;
    const char *data = g_bytes_get_data(bytes, &size);
    g_autoptr(GBytes) expanded = NULL;
    if (gzip_recognise(data, size)) {
        if (!(expanded = gzip_expand(data, size, PPROF_MAX_BYTES, error)))
            return NULL;
        data = g_bytes_get_data(expanded, &size);
    }
    g_autofree char *converted = NULL;
    if (starts_with(data, size, "\xff\xfe") || starts_with(data, size, "\xfe\xff")) {
        converted = g_convert(data, size, "UTF-8", "UTF-16", NULL, &size, error);
        if (!converted)
            return NULL;
        data = converted;
    }
    const char *remedy = recognise_other(data, size);
    if (remedy) {
        error_set(error, "%s", remedy);
        return NULL;
    }
    /* Every pprof profile has a zero byte: the length of its first string. */
    return memchr(data, '\0', size) ? parse_pprof(data, size, error)
                                    : collapsed_parse(data, size, comm_is_frame, error);
}

/* NULL, with errno, on failure. */
static GBytes *read_all(int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return NULL;
    errno = EFBIG;
    if ((size_t)status.st_size > INPUT_MAX_BYTES)
        return NULL;
    GMappedFile *mapped =
        S_ISREG(status.st_mode) && status.st_size ? g_mapped_file_new_from_fd(fd, FALSE, NULL) : NULL;
    if (mapped) {
        GBytes *bytes = g_mapped_file_get_bytes(mapped);
        g_mapped_file_unref(mapped);
        return bytes;
    }
    g_autoptr(GString) text = g_string_new(NULL);
    char block[READ_BLOCK];
    ssize_t size;
    while ((size = TEMP_FAILURE_RETRY(read(fd, block, sizeof block))) > 0 &&
           text->len + size <= INPUT_MAX_BYTES)
        g_string_append_len(text, block, size);
    if (size > 0)
        errno = EFBIG;
    return size ? NULL : g_string_free_to_bytes(g_steal_pointer(&text));
}

Profile *input_read(const char *path, bool *comm_is_frame, GError **error)
{
    bool standard = g_str_equal(path, "-");
    int fd = standard ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    g_autoptr(GBytes) bytes = fd < 0 ? NULL : read_all(fd);
    if (!bytes)
        error_set(error, "%s", errno == EFBIG ? "it is over the limit of 4 GiB" : g_strerror(errno));
    if (fd >= 0 && !standard)
        close(fd);
    Profile *profile = bytes ? input_parse(bytes, comm_is_frame, error) : NULL;
    if (!profile)
        g_prefix_error(error, "cannot read %s: ", standard ? "the standard input" : path);
    return profile;
}
