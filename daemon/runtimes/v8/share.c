#include "daemon/runtimes/v8/share.h"

#define MAX_IDLE_SHARES 8

static void share_free(void *data)
{
    V8Share *share = data;
    v8_builtins_unref(share->builtins);
    map_loader_free(share->maps);
    g_free(share);
}

V8Share *v8_share_acquire(GQueue *shares, uid_t user)
{
    V8Share *found = NULL;
    unsigned idle = 0;
    for (GList *link = shares->head, *next; link; link = next) {
        V8Share *share = link->data;
        next = link->next;
        if (share->user == user) {
            found = share;
            g_queue_delete_link(shares, link);
        } else if (!share->readers && ++idle > MAX_IDLE_SHARES) {
            share_free(share);
            g_queue_delete_link(shares, link);
        }
    }
    if (!found) {
        found = g_new(V8Share, 1);
        *found = (V8Share){.user = user, .maps = map_loader_new()};
    }
    g_queue_push_head(shares, found);
    found->readers++;
    return found;
}

void v8_share_release(V8Share *share)
{
    if (share)
        share->readers--;
}

void v8_shares_clear(GQueue *shares)
{
    g_queue_clear_full(shares, share_free);
}
