#include "daemon/process/cgroup.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

#define CONTAINER_ID_LENGTH 64

/* Engines spell it ID, docker-ID.scope, cri-containerd-ID.scope, libpod-ID.scope or
 * kubepods-POD.slice:cri-containerd:ID. A conmon scope holds a container's monitor, not the container. */
static const char *container_id_in(const char *name)
{
    if (strstr(name, "conmon-"))
        return NULL;
    while (*name) {
        size_t digits = strspn(name, "0123456789abcdef");
        if (digits == CONTAINER_ID_LENGTH)
            return name;
        name += MAX(digits, 1);
    }
    return NULL;
}

/* The innermost unit and container count: user@1000.service holds units, and containers nest. */
static void parse_path(char *path, const char **unit, const char **container)
{
    for (const char *name; (name = strsep(&path, "/"));) {
        const char *id = container_id_in(name);
        if (id)
            *container = id;
        if (g_str_has_suffix(name, ".service") || g_str_has_suffix(name, ".scope"))
            *unit = name + (name[0] == '_'); /* systemd's escape for names that the kernel might use */
        else if (id && strchr(name, ':'))
            *unit = NULL; /* parked under the engine's own service, of which it is no part */
    }
}

void cgroup_parse(const char *text, char **unit, char **container)
{
    g_autofree char *copy = g_strdup(text);
    const char *found_unit = NULL;
    const char *found_container = NULL;
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        const char *line_unit = NULL;
        parse_path(line, &line_unit, &found_container);
        /* In version 1 the controllers' own hierarchies may stop short of the unit. */
        if (line_unit && (!*controllers || strcmp(controllers, "name=systemd") == 0))
            found_unit = line_unit;
    }
    *unit = found_unit ? g_utf8_make_valid(found_unit, -1) : NULL;
    *container = g_strndup(found_container, CONTAINER_ID_LENGTH);
}
