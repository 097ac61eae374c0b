/* The processes that ran the function: which of them still live, and since when they have had its source. */
#pragma once

#include "proto/query.h"

typedef struct {
    TagsId id;
    Tags tags;
    Amount amount;
    int64_t sampled_ns; /* its first sample was taken by then; 0 if unknown */
    int64_t started_ns; /* 0 if unknown */
    bool is_here;       /* it runs, and /proc has it under its PID */
    bool is_watched;    /* it runs, says the daemon */
} Runner;

/* An array of Runner, the busiest first. `ps` is the daemon's reply to MESSAGE_PS, or NULL. */
GArray *runners_new(const Profile *profile, const json_t *ps);

/* A file of /proc/PID; NULL if it cannot be read. */
char *runner_read_proc(const Runner *runner, const char *name);
