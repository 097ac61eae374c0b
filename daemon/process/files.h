/* Files on another user's behalf. The daemon may read everything and cannot change its identity, so it
 * resolves paths a step at a time and applies the kernel's permission rules itself. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* Closes a descriptor at the end of its scope, unless it is negative. */
#define AUTO_CLOSE __attribute__((cleanup(descriptor_clear)))
void descriptor_clear(int *fd);

/* Reads until `size` bytes have come, the file ends or an error occurs. */
size_t descriptor_read(int fd, uint64_t offset, void *out, size_t size);
/* An O_PATH descriptor. Refuses a FUSE mount that is not root's: its server could keep us waiting for ever,
 * and claim any owner for a file. */
int descriptor_find(int folder, const char *name, int flags);
/* Opens for reading what an O_PATH descriptor refers to, if it is a regular file. */
int descriptor_reopen(int path_fd);

static inline int64_t timespec_ns(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + time.tv_nsec);
}
/* When the file was created, by the wall clock; 0 if its file system does not say. */
int64_t descriptor_birth_ns(int fd);

typedef struct {
    uid_t uid;
    GArray *groups;        /* gid_t, the primary one included; may be NULL */
    bool reads_everything; /* root, with its capabilities */
} Credentials;

/* `access` is R_OK or X_OK. Follows the mode bits and the access control list. */
bool credentials_allow(const Credentials *who, int fd, unsigned access);
/* Whether the file belongs to this user or to root. */
bool credentials_trust(const Credentials *who, int fd);

/* Everything that was passed on the way to a file, as O_PATH descriptors. */
typedef struct {
    GArray *folders;
    GArray *links;
    int file;
} Route;

/* Resolves `path` as if `root` were "/". Sets errno on failure. Clear the route in either case. */
bool route_find(Route *route, int root, const char *path);
void route_clear(Route *route);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Route, route_clear)
