/* The processes that the daemon knows of, kept up to date by the kernel's events. A process that was there
 * first is adopted from /proc when it first matters. */
#pragma once

#include "daemon/model/origin.h"
#include "daemon/process/event.h"
#include "daemon/process/maps.h"

/* One program run by one process: an exec makes a new one. */
typedef struct Process Process;
struct Process {
    pid_t pid;
    pid_t parent;
    int64_t started_ns;         /* wall clock; kept across an exec */
    int64_t program_started_ns; /* of the latest exec that was heard of, else the same */
    char comm[PROCESS_COMM_SIZE];
    char *executable; /* a GRefString, or NULL */
    Target *target;
    Maps maps;
    bool maps_are_whole; /* it has been followed from its start, or /proc has been read since */
    uint64_t exited_ns;  /* CLOCK_MONOTONIC; 0 while it runs */
    bool may_be_gone;    /* its first thread has exited; the last one's exit goes unreported */
    Origin *origin;      /* NULL until asked for */

    /* Sets of recordings, which children inherit. */
    uint32_t recorded, recorded_after_exec;

    void *watcher; /* its owner's */
};

bool process_has_exited(Process *process);
/* Has its origin worked out anew, unless the process has gone. */
void process_reread_origin(Process *process);

typedef struct ProcessTable ProcessTable;

/* `on_drop` is called before a process that has a watcher is freed. */
ProcessTable *process_table_new(void (*on_drop)(void *context, Process *process), void *context);
void process_table_free(ProcessTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ProcessTable, process_table_free)

/* "key=value" labels for every origin from now on. */
void process_table_set_labels(ProcessTable *table, const char *const *labels);

/* Applies an event. Returns the process that it leaves changed, or NULL; for PROCESS_MAPPED, sets `mapping`
 * to the new mapping, if there is one. */
Process *process_table_apply(ProcessTable *table, const ProcessEvent *event, Mapping **mapping);

Process *process_table_find(ProcessTable *table, pid_t pid);
/* Adopts the process if it is unknown. One that is not there counts as exited, and has an empty name. */
Process *process_table_get(ProcessTable *table, pid_t pid);
/* Forgets what is known under this PID, which events have failed to keep true, and adopts it anew. */
Process *process_table_readopt(ProcessTable *table, Process *process);

bool process_table_descends(ProcessTable *table, const Process *process, pid_t ancestor);
/* Borrowed until the next event. */
Origin *process_table_origin(ProcessTable *table, Process *process);

/* Frees the processes that exited before `time_ns`. */
void process_table_reap(ProcessTable *table, uint64_t time_ns);
/* From PID to Process, to iterate over. */
GHashTable *process_table_all(ProcessTable *table);
