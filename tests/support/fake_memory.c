#include "tests/support/fake_memory.h"

#include <string.h>

static size_t read_buffer(const Memory *memory, uint64_t address, void *out, size_t size)
{
    const FakeMemory *fake = (const FakeMemory *)memory;
    uint64_t offset = address - fake->base;
    if (offset >= fake->size)
        return 0;
    size_t count = size < fake->size - offset ? size : fake->size - offset;
    memcpy(out, fake->bytes + offset, count);
    return count;
}

FakeMemory fake_memory(uint64_t base, const void *bytes, size_t size)
{
    return (FakeMemory){{read_buffer}, base, bytes, size};
}
