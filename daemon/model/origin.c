#include "daemon/model/origin.h"

Origin *origin_new(int32_t pid, int64_t started_ns)
{
    Origin *origin = g_atomic_rc_box_new0(Origin);
    origin->pid = pid;
    origin->started_ns = started_ns;
    return origin;
}

Origin *origin_ref(Origin *origin)
{
    return g_atomic_rc_box_acquire(origin);
}

static void origin_clear(gpointer data)
{
    Origin *origin = data;
    g_free(origin->comm);
    g_free(origin->program);
    g_free(origin->service);
    g_free(origin->unit);
    g_free(origin->container);
    g_strfreev(origin->labels);
}

void origin_unref(Origin *origin)
{
    if (origin)
        g_atomic_rc_box_release_full(origin, origin_clear);
}
