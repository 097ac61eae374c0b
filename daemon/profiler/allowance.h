/* How much of the daemon's time one process may take. Every reader is bounded, but a process that is built to
 * reach those bounds in each frame could still keep the daemon from everybody else's samples. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Ready when zeroed. */
typedef struct {
    int64_t debt_ns;
    uint64_t paid_ns; /* the time of the last sample */
    int64_t began_ns;
    bool is_suspect; /* so its samples are timed by the CPU clock, which takes a system call */
} Allowance;

/* May a sample taken at `time_ns` be worked on? If so, call allowance_end afterwards. */
bool allowance_begin(Allowance *allowance, uint64_t time_ns);
void allowance_end(Allowance *allowance);
