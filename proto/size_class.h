/* Classes numbers by their leading bits: exactly below 32, and in steps of about 3 to 6% from there. */
#pragma once

#include <stdint.h>

#define SIZE_CLASS_BITS 4
#define SIZE_CLASS_STEPS (1U << SIZE_CLASS_BITS)
/* So many classes hold all numbers of this many bits. */
#define SIZE_CLASS_COUNT(bits) (((bits) + 1 - SIZE_CLASS_BITS) * SIZE_CLASS_STEPS)

static inline unsigned size_class(uint64_t size)
{
    unsigned shift = 63 - __builtin_clzll(size | SIZE_CLASS_STEPS) - SIZE_CLASS_BITS;
    return shift * SIZE_CLASS_STEPS + (size >> shift);
}

/* The lowest number in a class. */
static inline uint64_t size_class_floor(unsigned number)
{
    unsigned shift = number < SIZE_CLASS_STEPS ? 0 : number / SIZE_CLASS_STEPS - 1;
    return (uint64_t)(number - shift * SIZE_CLASS_STEPS) << shift;
}
