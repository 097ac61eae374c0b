/* Attaches and detaches uprobes on other threads. The kernel takes up to tenths of a second over either,
 * mostly asleep, and sampling must go on meanwhile. */
#pragma once

#include "daemon/capture/sampler.h"

#include <sys/types.h>

typedef struct Attacher Attacher;
typedef struct Attachment Attachment;

Attacher *attacher_new(Sampler *sampler);
/* Waits until every attachment, all of which must have been ended, is gone. */
void attacher_free(Attacher *attacher);

/* Puts a probe at `offset` of `file`, which it takes over, in one process. */
Attachment *attacher_start(Attacher *attacher, pid_t pid, int file, uint64_t offset, uint64_t cookie);
/* Frees the attachment. The probe may still be hit for a while. Accepts NULL. */
void attacher_end(Attacher *attacher, Attachment *attachment);

/* EINPROGRESS at first; then 0, or why it failed. */
int attachment_state(const Attachment *attachment);
