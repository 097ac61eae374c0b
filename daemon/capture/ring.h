/* The reading end of a BPF ring buffer. libbpf's maps the data twice, to make wrapped records contiguous, and
 * both copies count as resident; this one maps it once, and copies the one record in each lap that wraps. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct Ring Ring;

/* Returns NULL with errno set. */
Ring *ring_new(int map, size_t size);
void ring_free(Ring *ring);

/* The oldest record, or NULL. It stays the oldest, and valid, until ring_advance. */
const void *ring_peek(Ring *ring, size_t *size);
void ring_advance(Ring *ring);
