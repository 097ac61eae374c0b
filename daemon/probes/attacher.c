#include "daemon/probes/attacher.h"

#include "daemon/capture/perf_event.h"
#include "daemon/process/files.h"

#include <errno.h>
#include <unistd.h>

/* Detaching waits for RCU grace periods, which concurrent waiters share. */
#define CLOSERS 8

struct Attacher {
    Sampler *sampler;
    /* An attachment passes through the opener twice, to start and to end; its one thread keeps the order. */
    GThreadPool *opener, *closers;
};

struct Attachment {
    pid_t pid;
    int file, link;
    uint64_t offset, cookie;
    int state, is_ended; /* atomic */
};

static int attach(Attacher *attacher, Attachment *attachment)
{
    if (g_atomic_int_get(&attachment->is_ended))
        return ECANCELED;
    /* The link keeps the event open. */
    AUTO_CLOSE int event = perf_event_open_uprobe(attachment->pid, attachment->file, attachment->offset);
    attachment->link = event < 0 ? -1 : sampler_attach_probe(attacher->sampler, event, attachment->cookie);
    return attachment->link < 0 ? errno : 0;
}

static void advance(void *data, void *context)
{
    Attacher *attacher = context;
    Attachment *attachment = data;
    if (attachment_state(attachment) != EINPROGRESS) {
        g_thread_pool_push(attacher->closers, attachment, NULL);
        return;
    }
    g_atomic_int_set(&attachment->state, attach(attacher, attachment));
    close(attachment->file);
}

static void detach(void *data, void *context G_GNUC_UNUSED)
{
    g_autofree Attachment *attachment = data;
    if (attachment->link >= 0)
        close(attachment->link);
}

Attacher *attacher_new(Sampler *sampler)
{
    Attacher *attacher = g_new0(Attacher, 1);
    attacher->sampler = sampler;
    attacher->opener = g_thread_pool_new(advance, attacher, 1, FALSE, NULL);
    attacher->closers = g_thread_pool_new(detach, NULL, CLOSERS, FALSE, NULL);
    return attacher;
}

void attacher_free(Attacher *attacher)
{
    if (!attacher)
        return;
    g_thread_pool_free(attacher->opener, FALSE, TRUE);
    g_thread_pool_free(attacher->closers, FALSE, TRUE);
    g_free(attacher);
}

Attachment *attacher_start(Attacher *attacher, pid_t pid, int file, uint64_t offset, uint64_t cookie)
{
    Attachment *attachment = g_new(Attachment, 1);
    *attachment = (Attachment){pid, file, -1, offset, cookie, EINPROGRESS, false};
    g_thread_pool_push(attacher->opener, attachment, NULL);
    return attachment;
}

void attacher_end(Attacher *attacher, Attachment *attachment)
{
    if (!attachment)
        return;
    g_atomic_int_set(&attachment->is_ended, true);
    g_thread_pool_push(attacher->opener, attachment, NULL);
}

int attachment_state(const Attachment *attachment)
{
    return g_atomic_int_get(&attachment->state);
}
