#include "daemon/process/identity.h"

#include "daemon/process/cgroup.h"
#include "daemon/process/cmdline.h"
#include "daemon/process/labels.h"

#include <string.h>

#define MAX_PROC_FILE (1 << 20) /* a class path, or a pod's environment, can take hundreds of kilobytes */
#define MAX_NAME 1024

static char *copy_name(const char *bytes)
{
    return g_utf8_make_valid(bytes, (gssize)strnlen(bytes, MAX_NAME));
}

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash && slash[1] ? slash + 1 : path;
}

static char *read_program(Target *target, const char *executable)
{
    g_autofree char *path = copy_name(executable);
    if (g_str_has_suffix(path, " (deleted)"))
        *strrchr(path, ' ') = '\0';

    size_t size = 0;
    g_autofree char *cmdline =
        cmdline_has_script(path) ? target_read_proc(target, "cmdline", MAX_PROC_FILE, &size) : NULL;
    const char *script = cmdline ? cmdline_find_script(cmdline, size) : NULL;
    if (!script)
        return g_steal_pointer(&path);
    bool is_here = strcmp(script, ".") == 0 || strcmp(script, "./") == 0;
    g_autofree char *folder = is_here ? target_read_link(target, "cwd") : NULL;
    return copy_name(folder ? folder : script);
}

static const char *find_variable(const char *environment, size_t size, const char *prefix)
{
    size_t length = strlen(prefix);
    for (const char *entry = environment; entry < environment + size; entry += strlen(entry) + 1)
        if (strncmp(entry, prefix, length) == 0)
            return entry + length;
    return NULL;
}

/* Returns false if the process has gone, or is in an exec: either way it has no arguments. */
static bool read_environment(Target *target, Origin *origin, GPtrArray *labels)
{
    size_t size = 0;
    g_autofree char *environment = target_read_proc(target, "environ", MAX_PROC_FILE, &size);
    if (!environment || size == 0) {
        g_autofree char *arguments = target_read_proc(target, "cmdline", 1, &size);
        return arguments && size > 0;
    }
    const char *attributes = find_variable(environment, size, "OTEL_RESOURCE_ATTRIBUTES=");
    if (attributes)
        labels_add_attributes(labels, attributes);
    const char *service = find_variable(environment, size, "OTEL_SERVICE_NAME=");
    for (guint i = 0; i < labels->len && !(service && *service); i++)
        service = find_variable(labels->pdata[i], 1, "service.name=");
    if (service && *service)
        origin->service = copy_name(service);
    return true;
}

/* A scope is a login session, a terminal or a container: it says nothing about what runs in it. */
static const char *default_service(const Origin *origin)
{
    if (origin->unit && g_str_has_suffix(origin->unit, ".service"))
        return origin->unit;
    return origin->program ? base_name(origin->program) : origin->comm;
}

static void inherit(Origin *origin, GPtrArray *labels, const Origin *parent)
{
    if (!origin->unit && !origin->container) {
        origin->unit = g_strdup(parent->unit);
        origin->container = g_strdup(parent->container);
    }
    if (g_strcmp0(parent->service, default_service(parent)) != 0)
        origin->service = g_strdup(parent->service);
    for (char **label = parent->labels; *label; label++)
        labels_add(labels, *label);
}

Origin *identity_read(Target *target, const IdentityHints *hints)
{
    Origin *origin = origin_new(target_pid(target), hints->started_ns);
    GPtrArray *labels = g_ptr_array_new_with_free_func(g_free);
    origin->comm = copy_name(hints->comm);
    if (hints->executable)
        origin->program = read_program(target, hints->executable);

    size_t size = 0;
    g_autofree char *cgroups = target_read_proc(target, "cgroup", MAX_PROC_FILE, &size);
    if (cgroups)
        cgroup_parse(cgroups, &origin->unit, &origin->container);
    if (!read_environment(target, origin, labels) && hints->parent)
        inherit(origin, labels, hints->parent);

    if (!origin->service)
        origin->service = g_strdup(default_service(origin));
    /* Last, so that no process can overrule the operator. */
    for (const char *const *label = hints->labels; label && *label; label++)
        labels_add(labels, *label);
    g_ptr_array_add(labels, NULL);
    origin->labels = (GStrv)g_ptr_array_free(labels, FALSE);
    return origin;
}
