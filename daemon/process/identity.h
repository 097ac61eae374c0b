/* Works out who a process is: its script or jar, service, unit, container and labels. */
#pragma once

#include "daemon/model/origin.h"
#include "daemon/process/target.h"

typedef struct {
    const char *comm;       /* any bytes */
    const char *executable; /* NULL for a kernel thread, or if unknown */
    int64_t started_ns;
    const Origin *parent;      /* the nearest known ancestor, for a process that has gone; may be NULL */
    const char *const *labels; /* "key=value" for every process, from the configuration; may be NULL */
} IdentityHints;

/* Never fails: what cannot be read is left out. */
Origin *identity_read(Target *target, const IdentityHints *hints);
