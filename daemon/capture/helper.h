/* A child process that keeps CAP_SYS_ADMIN, so that the daemon can give it up. Debian's kernels want that
 * capability for any perf event, and others for uprobes. The child runs one function for its parent, which
 * takes a small request and a descriptor, and returns a descriptor. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint32_t kind;
    int32_t target;
    uint64_t value;
} HelperRequest;

/* `file` may be -1. Returns a descriptor, or -1 with errno set. */
typedef int HelperFunction(const HelperRequest *request, int file);

/* Forks the helper, and drops CAP_SYS_ADMIN in the caller, which must have no other thread yet. Returns a
 * socket that hangs up if the helper dies, or -1. The helper exits when that socket is closed. */
int helper_start(HelperFunction *function, GError **error);
/* Has the helper call its function. */
int helper_call(int helper, const HelperRequest *request, int file);
