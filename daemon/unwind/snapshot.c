#include "daemon/unwind/snapshot.h"

#include <glib.h>
#include <string.h>

/* A remnant shorter than this may be a cut instruction. */
#define USEFUL_SIZE 16

static size_t read_snapshot(const Memory *memory, uint64_t address, void *out, size_t size)
{
    const Snapshot *snapshot = (const Snapshot *)memory;
    uint64_t offset = address - snapshot->start;
    size_t held = offset < snapshot->size ? MIN(size, snapshot->size - offset) : 0;
    size_t count = 0;
    if (held < MIN(size, USEFUL_SIZE) && snapshot->elsewhere)
        count = snapshot->elsewhere->read(snapshot->elsewhere, address, out, size);
    if (held > 0)
        memcpy(out, snapshot->bytes + offset, held);
    return MAX(held, count);
}

Snapshot snapshot_of(uint64_t start, const void *bytes, size_t size, const Memory *elsewhere)
{
    return (Snapshot){{read_snapshot}, start, bytes, size, elsewhere};
}
