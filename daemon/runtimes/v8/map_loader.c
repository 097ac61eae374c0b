#include "daemon/runtimes/v8/map_loader.h"

#include "proto/error.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A map this small takes about a millisecond. */
#define MAX_BYTES_AT_ONCE (256 << 10)
/* What all loads may hold, in maps and in text that waits its turn, before the next is refused. */
#define MAX_HELD (128 << 20)
/* For one that waits with two files open. */
#define COST_OF_FILES (1 << 20)

struct MapLoader {
    GHashTable *loads; /* by key; those that have users */
    GThreadPool *pool;
    int held; /* atomic */
};

/* An atomic reference box: the users hold one reference, and the thread that parses it another. */
struct MapLoad {
    MapLoader *loader;
    char *key;
    int users; /* atomic */
    int done;  /* atomic; until then, the rest belongs to whoever parses */

    char *path, *folder;
    char *data_url;
    FILE *map_file, *script_file;
    uint64_t checksum;
    SourceMap *map;
    int held;
    bool refused;
};

static void hold(MapLoad *load, size_t bytes)
{
    g_atomic_int_add(&load->loader->held, (int)bytes - load->held);
    load->held = (int)bytes;
}

static bool is_crowded(const MapLoad *load)
{
    return g_atomic_int_get(&load->loader->held) - load->held > MAX_HELD;
}

static void close_inputs(MapLoad *load)
{
    g_clear_pointer(&load->map_file, fclose);
    g_clear_pointer(&load->script_file, fclose);
    g_clear_pointer(&load->data_url, g_free);
}

static void load_clear(void *data)
{
    MapLoad *load = data;
    close_inputs(load);
    source_map_free(load->map);
    hold(load, 0);
    g_free(load->key);
    g_free(load->path);
    g_free(load->folder);
}

static bool script_is_unchanged(MapLoad *load)
{
    uint64_t sum = 0;
    int byte = 0;
    for (size_t left = SOURCE_MAP_MAX_BYTES; left && (byte = getc_unlocked(load->script_file)) != EOF; left--)
        sum = map_checksum_add(sum, byte);
    return sum == load->checksum;
}

/* Decodes data:[type][;base64],payload where it lies. */
static FILE *open_data_url(char *url)
{
    char *payload = strchr(url, ',');
    if (!payload || strlen(payload) < 3)
        return NULL;
    *payload++ = 0;
    size_t size = 0;
    if (g_str_has_suffix(url, ";base64")) {
        /* GLib drops a last group that lacks its padding; there is room for it where the type was. */
        size_t length = strlen(payload);
        memmove(url, payload, length + 1);
        strcpy(url + length, &"==="[3 - -length % 4]);
        payload = (char *)g_base64_decode_inplace(url, &size);
    } else {
        g_autofree char *text = g_uri_unescape_string(payload, NULL);
        size = text ? g_strlcpy(payload, text, strlen(payload) + 1) : 0;
    }
    return size ? fmemopen(payload, size, "r") : NULL;
}

static SourceMap *parse(MapLoad *load, GError **error)
{
    if (load->refused || is_crowded(load))
        error_set(error, "other maps take too much memory");
    else if (load->data_url && !(load->map_file = open_data_url(load->data_url)))
        error_set(error, "its data: URL is malformed");
    else if (load->script_file && !script_is_unchanged(load))
        error_set(error, "the file no longer holds the code that is running");
    else
        return source_map_parse(load->map_file, load->folder, error);
    return NULL;
}

static void run_load(void *data, void *context G_GNUC_UNUSED)
{
    MapLoad *load = data;
    g_autoptr(GError) error = NULL;
    if (g_atomic_int_get(&load->users) && !(load->map = parse(load, &error)))
        g_debug("not using the source map of %s: %s", load->path, error->message);
    close_inputs(load);
    hold(load, load->map ? source_map_size(load->map) : 0);
    g_atomic_int_set(&load->done, true);
    g_atomic_rc_box_release_full(load, load_clear);
}

MapLoader *map_loader_new(void)
{
    MapLoader *loader = g_new0(MapLoader, 1);
    loader->loads = g_hash_table_new(g_str_hash, g_str_equal);
    return loader;
}

void map_loader_free(MapLoader *loader)
{
    if (!loader)
        return;
    if (loader->pool)
        g_thread_pool_free(loader->pool, false, true);
    g_hash_table_unref(loader->loads);
    g_free(loader);
}

static FILE *open_in_target(Target *target, const char *path)
{
    int descriptor = target_open(target, path, TARGET_FILE_READABLE, NULL);
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "r");
    if (descriptor >= 0 && !file)
        close(descriptor);
    return file;
}

/* Where the comment says; if it names no file, beside the script. */
static char *map_path_of(const MapRequest *request, const char *folder)
{
    g_autofree char *url = request->url ? source_map_path_of(request->url) : NULL;
    if (!url || g_uri_peek_scheme(url))
        return g_strconcat(request->path, ".map", NULL);
    url[strcspn(url, "?#")] = 0;
    g_autofree char *plain = g_uri_unescape_string(url, NULL);
    return g_canonicalize_filename(plain ? plain : url, folder);
}

/* Each of these two returns how many bytes the load has to read, or 0 if there is no map. */
static size_t prepare_file(MapLoad *load, const MapRequest *request)
{
    if (!load->folder)
        return 0;
    g_autofree char *path = map_path_of(request, load->folder);
    struct stat map, script;
    if (!(load->map_file = open_in_target(request->target, path)) ||
        !(load->script_file = open_in_target(request->target, request->path)) ||
        fstat(fileno(load->map_file), &map) || fstat(fileno(load->script_file), &script) ||
        map.st_size > SOURCE_MAP_MAX_BYTES)
        return 0;
    g_free(load->folder);
    load->folder = g_path_get_dirname(path);
    load->checksum = request->checksum(request->context);
    load->key = g_strdup_printf("%lx %lx %lx.%lx %lx %s", map.st_dev, map.st_ino, map.st_ctim.tv_sec,
                                map.st_ctim.tv_nsec, load->checksum, path);
    return map.st_size + script.st_size;
}

/* Not shared: no cheap key would keep one user's map from standing in for another's. */
static size_t prepare_inline(MapLoad *load, char *url)
{
    load->data_url = url;
    load->key = g_strdup_printf("%p", (void *)load);
    return strlen(url);
}

MapLoad *map_loader_start(MapLoader *loader, const MapRequest *request)
{
    MapLoad *load = g_atomic_rc_box_new0(MapLoad);
    load->loader = loader;
    load->path = g_strdup(request->path);
    load->folder = g_path_is_absolute(request->path) ? g_path_get_dirname(request->path) : NULL;
    bool is_inline = request->url && g_str_has_prefix(request->url, "data:");
    size_t size = is_inline ? prepare_inline(load, request->url) : prepare_file(load, request);
    if (!is_inline)
        g_free(request->url);

    MapLoad *known = size ? g_hash_table_lookup(loader->loads, load->key) : NULL;
    if (!size || known) {
        g_atomic_rc_box_release_full(load, load_clear);
        if (known)
            g_atomic_int_inc(&known->users);
        return known;
    }
    hold(load, is_inline ? size : COST_OF_FILES);
    load->users = 1;
    g_hash_table_insert(loader->loads, load->key, load);
    load->refused = is_crowded(load);
    if (size <= MAX_BYTES_AT_ONCE || load->refused) {
        run_load(g_atomic_rc_box_acquire(load), NULL);
        return load;
    }
    if (!loader->pool)
        loader->pool = g_thread_pool_new(run_load, NULL, 1, false, NULL);
    g_thread_pool_push(loader->pool, g_atomic_rc_box_acquire(load), NULL);
    return load;
}

void map_load_release(MapLoad *load)
{
    if (!load || !g_atomic_int_dec_and_test(&load->users))
        return;
    g_hash_table_remove(load->loader->loads, load->key);
    g_atomic_rc_box_release_full(load, load_clear);
}

bool map_load_done(const MapLoad *load)
{
    return g_atomic_int_get(&load->done);
}

const SourceMap *map_load_result(const MapLoad *load)
{
    return load->map;
}
