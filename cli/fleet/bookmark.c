#include "cli/fleet/bookmark.h"

#include "cli/fleet/hash.h"
#include "proto/error.h"
#include "proto/gzip.h"
#include "proto/message.h"
#include "proto/pprof.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

static uint64_t hash_lines(const char *first, const char *second, const char *third)
{
    g_autofree char *text = g_strjoin("\n", first, second, third, NULL);
    return fleet_hash(text, strlen(text));
}

static bool write_durably(const char *path, const void *data, size_t size, GError **error)
{
    return g_file_set_contents_full(
        path, data, (gssize)size, G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE, 0600, error);
}

static bool lock(Bookmark *bookmark, const char *folder, const char *stem, GError **error)
{
    g_autofree char *path = g_strconcat(stem, ".lock", NULL);
    if (g_mkdir_with_parents(folder, 0700) < 0 ||
        (bookmark->lock_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)) < 0)
        return error_set_errno(error, "cannot keep the cursor in %s (see --state-dir)", folder);
    return flock(bookmark->lock_fd, LOCK_EX | LOCK_NB) == 0 ||
           error_set(error, "another `profctl push` sends this history to this server, and holds %s", path);
}

static bool load(Bookmark *bookmark, GError **error)
{
    if (!g_file_test(bookmark->path, G_FILE_TEST_EXISTS))
        return true;
    g_autoptr(json_t) json = json_load_file(bookmark->path, 0, NULL);
    json_int_t store = 0, sent_ns = 0;
    if (json_unpack(json, "{sI sI}", "store", &store, "sent_ns", &sent_ns) < 0 ||
        (uint64_t)sent_ns > TIME_MAX_NS)
        return error_set(error, "cannot read the cursor %s; delete it if it is damaged", bookmark->path);
    bookmark->store = store;
    bookmark->sent_ns = sent_ns;
    return true;
}

static bool load_pending(Bookmark *bookmark, GError **error)
{
    g_autofree char *data = NULL;
    gsize size = 0;
    if (!g_file_get_contents(bookmark->pending_path, &data, &size, error) ||
        !(bookmark->pending = pprof_decode(data, size, error))) {
        g_prefix_error(error, "cannot read %s (delete it if it is damaged): ", bookmark->pending_path);
        return false;
    }
    if (bookmark->pending->coverage.until_ns <= bookmark->sent_ns)
        g_clear_pointer(&bookmark->pending, profile_free);
    return true;
}

Bookmark *bookmark_open(const char *folder, const char *url, const char *socket_path, const char *host,
                        GError **error)
{
    folder = folder ?: g_getenv("STATE_DIRECTORY");
    g_autofree char *own = folder ? NULL : g_build_filename(g_get_user_state_dir(), "profd", NULL);
    folder = folder ?: own;
    g_autofree char *socket = g_canonicalize_filename(socket_path, NULL), *machine = NULL;
    g_autofree char *stem = g_strdup_printf("%s/push-%016" PRIx64, folder, hash_lines(url, socket, ""));
    g_file_get_contents("/etc/machine-id", &machine, NULL, NULL);
    g_autoptr(Bookmark) bookmark = g_new(Bookmark, 1);
    /* The store's id is not random, so that a forwarder that has lost its cursor can find its place again. */
    *bookmark = (Bookmark){.store = hash_lines(machine ?: "", host, socket),
                           .path = g_strconcat(stem, ".cursor", NULL),
                           .pending_path = g_strconcat(stem, ".pending", NULL),
                           .lock_fd = -1};
    if (!lock(bookmark, folder, stem, error) || !load(bookmark, error) ||
        (g_file_test(bookmark->pending_path, G_FILE_TEST_EXISTS) && !load_pending(bookmark, error)))
        return NULL;
    return g_steal_pointer(&bookmark);
}

void bookmark_free(Bookmark *bookmark)
{
    if (!bookmark)
        return;
    if (bookmark->lock_fd >= 0)
        close(bookmark->lock_fd);
    profile_free(bookmark->pending);
    g_free(bookmark->path);
    g_free(bookmark->pending_path);
    g_free(bookmark);
}

/* The first try is made from the file too, so that it cannot differ from a later one. */
bool bookmark_hold(Bookmark *bookmark, const Profile *parcel, GError **error)
{
    g_autoptr(GBytes) plain = pprof_encode(parcel, PPROF_SOCKET);
    g_autoptr(GBytes) packed = gzip_compress(g_bytes_get_data(plain, NULL), g_bytes_get_size(plain));
    return write_durably(bookmark->pending_path, g_bytes_get_data(packed, NULL), g_bytes_get_size(packed),
                         error) &&
           load_pending(bookmark, error);
}

bool bookmark_advance(Bookmark *bookmark, int64_t sent_ns, GError **error)
{
    g_autofree char *text = g_strdup_printf("{\"store\": %" PRId64 ", \"sent_ns\": %" PRId64 "}\n",
                                            (int64_t)bookmark->store, sent_ns);
    if (!write_durably(bookmark->path, text, strlen(text), error))
        return false;
    bookmark->sent_ns = sent_ns;
    g_clear_pointer(&bookmark->pending, profile_free);
    unlink(bookmark->pending_path);
    return true;
}
