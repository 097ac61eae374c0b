#include "daemon/capture/ring.h"

#include <glib.h>
#include <linux/bpf.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ALIGNMENT 8

/* The map is the consumer's page, the producer's page, and the data. */
struct Ring {
    uint64_t *consumed;
    uint64_t *produced;
    const uint8_t *data;
    size_t size;
    uint64_t after_peeked;
    uint8_t *unwrapped;
};

Ring *ring_new(int map, size_t size)
{
    size_t page = getpagesize();
    void *consumer = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, map, 0);
    if (consumer == MAP_FAILED)
        return NULL;
    void *producer = mmap(NULL, page + size, PROT_READ, MAP_SHARED, map, (off_t)page);
    if (producer == MAP_FAILED) {
        munmap(consumer, page);
        return NULL;
    }
    Ring *ring = g_new(Ring, 1);
    *ring =
        (Ring){.consumed = consumer, .produced = producer, .data = (uint8_t *)producer + page, .size = size};
    return ring;
}

void ring_free(Ring *ring)
{
    if (!ring)
        return;
    munmap(ring->consumed, getpagesize());
    munmap(ring->produced, getpagesize() + ring->size);
    g_free(ring->unwrapped);
    g_free(ring);
}

static const void *contiguous(Ring *ring, uint64_t position, size_t size)
{
    size_t offset = position & (ring->size - 1), before_end = ring->size - offset;
    if (size <= before_end)
        return ring->data + offset;
    ring->unwrapped = g_realloc(ring->unwrapped, size);
    memcpy(ring->unwrapped, ring->data + offset, before_end);
    memcpy(ring->unwrapped + before_end, ring->data, size - before_end);
    return ring->unwrapped;
}

const void *ring_peek(Ring *ring, size_t *size)
{
    for (uint64_t position;
         (position = *ring->consumed) < __atomic_load_n(ring->produced, __ATOMIC_ACQUIRE);) {
        uint32_t header =
            __atomic_load_n((const uint32_t *)contiguous(ring, position, sizeof header), __ATOMIC_ACQUIRE);
        if (header & BPF_RINGBUF_BUSY_BIT)
            break;
        *size = header & ~BPF_RINGBUF_DISCARD_BIT;
        ring->after_peeked = position + BPF_RINGBUF_HDR_SZ + (*size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
        if (!(header & BPF_RINGBUF_DISCARD_BIT))
            return contiguous(ring, position + BPF_RINGBUF_HDR_SZ, *size);
        ring_advance(ring);
    }
    return NULL;
}

void ring_advance(Ring *ring)
{
    __atomic_store_n(ring->consumed, ring->after_peeked, __ATOMIC_RELEASE);
}
