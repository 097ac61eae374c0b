#include "cli/source.h"

#include "cli/client.h"
#include "cli/input.h"
#include "proto/reducer.h"

typedef struct {
    Source source;
    char *socket_path;
} DaemonSource;

typedef struct {
    Source source;
    char *name;
    Profile *profile;
    bool comm_is_frame;
} FileSource;

static Profile *query_daemon(Source *source, const Query *query, GError **error)
{
    g_autoptr(Client) client = client_connect(((DaemonSource *)source)->socket_path, NULL, error);
    Profile *profile =
        client ? client_call_for_profile(client, MESSAGE_QUERY, query_to_json(query), error) : NULL;
    if (profile && profile->coverage.lost) {
        /* Nobody knows whose the lost samples were, so they are set against everybody's. */
        Query everybody = {.since_ns = query->since_ns, .until_ns = query->until_ns, .group = GROUP_HOST};
        g_autoptr(Profile) all =
            client_call_for_profile(client, MESSAGE_QUERY, query_to_json(&everybody), NULL);
        profile->coverage.taken = all ? all->coverage.selected.count : 0;
    }
    return profile;
}

static void free_daemon(Source *source)
{
    g_free(((DaemonSource *)source)->socket_path);
    g_free(source);
}

Source *source_new_daemon(const char *socket_path)
{
    DaemonSource *daemon = g_new0(DaemonSource, 1);
    daemon->source = (Source){.query = query_daemon,
                              .free = free_daemon,
                              .name = g_get_host_name(),
                              .live = true,
                              .step_ns = HISTORY_WINDOW_NS};
    daemon->socket_path = g_strdup(socket_path);
    return &daemon->source;
}

static Profile *query_file(Source *source, const Query *query, GError **error G_GNUC_UNUSED)
{
    const FileSource *file = (FileSource *)source;
    Query adapted = *query;
    if (file->comm_is_frame)
        adapted.keep &= ~(KEEP_COMM | KEEP_ORIGIN);
    return profile_reduce(file->profile, &adapted);
}

static void free_file(Source *source)
{
    FileSource *file = (FileSource *)source;
    profile_free(file->profile);
    g_free(file->name);
    g_free(file);
}

Source *source_new_profile(const char *name, Profile *profile)
{
    FileSource *file = g_new0(FileSource, 1);
    file->name = g_utf8_make_valid(name, -1);
    file->profile = profile;
    file->source =
        (Source){.query = query_file, .free = free_file, .name = file->name, .step_ns = profile->step_ns};
    if (profile->step_ns)
        file->source.period = (Period){MAX(profile_step_start(profile, profile->coverage.since_ns), 1),
                                       profile->coverage.until_ns};
    return &file->source;
}

Source *source_new_file(const char *path, GError **error)
{
    bool comm_is_frame = false;
    Profile *profile = input_read(path, &comm_is_frame, error);
    if (!profile)
        return NULL;
    Source *source = source_new_profile(g_str_equal(path, "-") ? "the standard input" : path, profile);
    ((FileSource *)source)->comm_is_frame = comm_is_frame;
    return source;
}
