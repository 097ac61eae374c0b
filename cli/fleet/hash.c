#include "cli/fleet/hash.h"

#include <glib.h>

uint64_t fleet_hash(const void *data, size_t size)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    uint64_t digest[4];
    g_checksum_update(checksum, data, (gssize)size);
    g_checksum_get_digest(checksum, (guint8 *)digest, &(gsize){sizeof digest});
    return GUINT64_FROM_LE(digest[0]) ?: 1;
}
