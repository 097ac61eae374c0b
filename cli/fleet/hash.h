/* Ids that every host works out alike. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The first eight bytes of the SHA-256 of the data; never 0. */
uint64_t fleet_hash(const void *data, size_t size);
