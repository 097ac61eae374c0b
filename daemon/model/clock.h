/* The kernel stamps samples and events with CLOCK_MONOTONIC; history is kept by the wall clock. */
#pragma once

#include <stdint.h>
#include <time.h>

#define CLOCK_MILLISECOND INT64_C(1000000)
#define CLOCK_SECOND (1000 * CLOCK_MILLISECOND)

static inline int64_t clock_now_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * CLOCK_SECOND + now.tv_nsec;
}

/* What to add to a recent reading of `clock` to get the wall clock's. */
static inline int64_t clock_to_wall_ns(clockid_t clock)
{
    return clock_now_ns(CLOCK_REALTIME) - clock_now_ns(clock);
}
