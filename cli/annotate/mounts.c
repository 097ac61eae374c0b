#include "cli/annotate/mounts.h"

#include <glib.h>
#include <string.h>

enum {
    FIELD_DEVICE = 2,
    FIELD_ROOT,
    FIELD_POINT,
    FIELDS_NEEDED
};

/* The device, and the path within its file system; NULL if no mount holds it. */
static char *resolve(const char *table, const char *path)
{
    g_auto(GStrv) lines = g_strsplit(table ?: "", "\n", 0);
    char *place = NULL;
    size_t longest = 0;
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, " ", FIELDS_NEEDED + 1);
        if (g_strv_length(fields) < FIELDS_NEEDED)
            continue;
        g_autofree char *root = g_strcompress(fields[FIELD_ROOT]),
                        *point = g_strcompress(fields[FIELD_POINT]);
        size_t length = g_str_equal(point, "/") ? 0 : strlen(point);
        if (length < longest || strncmp(path, point, length) != 0 || (path[length] && path[length] != '/'))
            continue;
        longest = length;
        g_free(place);
        place = g_build_filename(fields[FIELD_DEVICE], root, path + length, NULL);
    }
    return place;
}

bool mounts_agree(const char *table, const char *other_table, const char *path)
{
    g_autofree char *plain = g_canonicalize_filename(path, "/");
    g_autofree char *place = resolve(table, plain), *other = resolve(other_table, plain);
    return place && g_strcmp0(place, other) == 0;
}
