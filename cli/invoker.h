/* The user who ran `sudo profctl`. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

typedef struct {
    uid_t uid;
    gid_t gid;
} Invoker;

/* False unless this process is root on another user's behalf. */
bool invoker_find(Invoker *invoker);
/* Becomes that user for good, with their groups and home. Sets errno on failure. */
bool invoker_become(const Invoker *invoker);
/* From the first call to the second, files are opened with that user's rights, if there is such a user.
 * The first sets errno on failure. */
bool invoker_borrow_rights(void);
void invoker_return_rights(void);
