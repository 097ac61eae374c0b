/* Whom a sample came from: one program run by one process. Immutable once made; counted atomically. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* Strings are valid UTF-8 and owned. `program`, `unit` and `container` may be NULL. */
typedef struct {
    int32_t pid;
    int64_t started_ns; /* wall clock; tells apart the users of one PID */
    char *comm;
    char *program; /* its script or jar, else its executable */
    char *service;
    char *unit;
    char *container;
    GStrv labels; /* sorted "key=value" strings; never NULL */
} Origin;

Origin *origin_new(int32_t pid, int64_t started_ns);
Origin *origin_ref(Origin *origin);
void origin_unref(Origin *origin);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Origin, origin_unref)
