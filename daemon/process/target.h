/* The daemon's only way into another process: its /proc folder, its memory and its files.
 * Descriptors are opened on first use. Nothing here writes to, stops or signals the process. */
#pragma once

#include "daemon/process/memory.h"

#include <glib.h>
#include <sys/types.h>

typedef struct Target Target;

/* `pid` is in the daemon's PID namespace, even if /proc was mounted for an outer one. Does no I/O. */
Target *target_new(pid_t pid);
/* One whose files are those in `folder`, in place of /proc/PID. Takes over that descriptor. */
Target *target_new_in(pid_t pid, int folder);
void target_free(Target *target);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Target, target_free)

/* The process has exited or exec'd: what is not open yet would belong to another program, and stays shut. */
void target_retire(Target *target);

/* False once its last thread has exited. */
bool target_is_alive(Target *target);

pid_t target_pid(const Target *target);
/* The PID by which the process knows itself; 0 if it went before anybody asked. */
pid_t target_own_pid(Target *target);
/* The user that it runs as now, or, if it has gone, ran as at the last look. */
uid_t target_user(Target *target);
/* Looks only if there has been no look yet. */
uid_t target_last_user(Target *target);
#define TARGET_NO_USER ((uid_t)-1) /* it went before anybody asked */

const Memory *target_memory(Target *target);

#define MAPS_MAX_TEXT (16 * 1024 * 1024) /* of /proc/PID/maps */

/* A file of /proc/PID, NUL-terminated and cut at `limit` bytes; NULL if it cannot be read. */
char *target_read_proc(Target *target, const char *name, size_t limit, size_t *size);
/* The text of a link in /proc/PID, such as "exe" or "cwd"; NULL if it cannot be read. */
char *target_read_link(Target *target, const char *name);

typedef enum {
    TARGET_FILE_READABLE, /* a regular file that the process's user may read */
    TARGET_FILE_OWNED,    /* that belongs to that user or to root, too */
} TargetFileRule;

/* Opens `path` for reading inside the process's root, which no link can lead out of. Never blocks on a
 * FIFO or opens a device. Returns a descriptor, or -1. */
int target_open(Target *target, const char *path, TargetFileRule rule, GError **error);

/* An executable mapping of a file, as the kernel reports it. */
typedef struct {
    uint64_t start, end, offset;
    uint64_t device, inode; /* the device as makedev() gives it */
    const char *path;       /* "[vdso]" for the vDSO */
    int64_t mapped_ns;      /* wall clock; 0 if unknown. A file that was written later is another one. */
} MappedFile;

/* Opens the regular file that is, or was, mapped: also if it has been deleted or replaced, is a memfd, or
 * the process has gone and the file is still in place. Outside the process's root, its user must be able to
 * read it. */
int target_open_mapped(Target *target, const MappedFile *file, GError **error);
/* Whether the open file is one that `rule` lets this process name. Its folders are not looked at. */
bool target_accepts(Target *target, int fd, TargetFileRule rule);
/* False if the process went before any of its files was asked for. */
bool target_has_root(Target *target);
