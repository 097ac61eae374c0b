/* A change in a process's life, as the kernel reports it. */
#pragma once

#include "daemon/symbols/binary.h"

typedef enum {
    PROCESS_FORKED,
    PROCESS_EXECED,
    PROCESS_RENAMED,
    PROCESS_MAPPED,
    PROCESS_EXITED, /* its first thread has; others may run on */
    PROCESS_EVENTS_LOST,
    PROCESS_KERNEL_CODE, /* of no process: a BPF program has come or, with a NULL `file.path`, gone */
} ProcessEventKind;

#define PROCESS_COMM_SIZE 16

typedef struct {
    ProcessEventKind kind;
    uint64_t time_ns; /* CLOCK_MONOTONIC */
    pid_t pid;
    pid_t parent;                 /* FORKED */
    char comm[PROCESS_COMM_SIZE]; /* EXECED, RENAMED */
    MappedFile file;              /* MAPPED, KERNEL_CODE */
} ProcessEvent;
