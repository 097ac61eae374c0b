#include "daemon/process/table.h"

#include "daemon/model/clock.h"
#include "daemon/process/identity.h"

#include <string.h>
#include <unistd.h>

#define MAX_ANCESTORS 64
#define MAX_STAT_SIZE 1024
/* Counted from the field after the name in /proc/PID/stat. */
#define STAT_PARENT 1
#define STAT_START_TIME 19
/* Start times in /proc are whole clock ticks, so two readings of one may differ by this. */
#define START_TIME_SLACK (50 * CLOCK_MILLISECOND)

struct ProcessTable {
    GHashTable *processes;
    GStrv labels;
    size_t maps_pool;
    bool missed_events;
    void (*on_drop)(void *context, Process *process);
    void *context;
};

typedef struct {
    char comm[PROCESS_COMM_SIZE];
    bool is_zombie;
    pid_t parent;
    int64_t started_ns;
} Stat;

static bool read_stat(Target *target, Stat *stat)
{
    size_t size = 0;
    g_autofree char *text = target_read_proc(target, "stat", MAX_STAT_SIZE, &size);
    char *open = text ? strchr(text, '(') : NULL, *close = open ? strrchr(open, ')') : NULL;
    if (!close || close[1] != ' ')
        return false;
    *close = '\0';
    g_strlcpy(stat->comm, open + 1, sizeof stat->comm);
    char *rest = close + 2;
    stat->is_zombie = *rest == 'Z';
    for (int index = 0; rest && index <= STAT_START_TIME; index++) {
        int64_t number = g_ascii_strtoll(strsep(&rest, " "), NULL, 10);
        if (index == STAT_PARENT)
            stat->parent = (pid_t)number;
        else if (index == STAT_START_TIME)
            stat->started_ns =
                number * (CLOCK_SECOND / sysconf(_SC_CLK_TCK)) + clock_to_wall_ns(CLOCK_BOOTTIME);
    }
    return rest != NULL;
}

static void drop(ProcessTable *table, Process *process)
{
    if (!process)
        return;
    if (process->watcher)
        table->on_drop(table->context, process);
    maps_clear(&process->maps);
    target_free(process->target);
    origin_unref(process->origin);
    g_clear_pointer(&process->executable, g_ref_string_release);
    g_free(process);
}

static Process *process_new(ProcessTable *table, pid_t pid)
{
    Process *process = g_new0(Process, 1);
    process->pid = pid;
    process->target = target_new(pid);
    maps_init(&process->maps);
    process->maps.pool = &table->maps_pool;
    return process;
}

static void mark_exited(Process *process, uint64_t time_ns)
{
    process->exited_ns = time_ns;
    target_retire(process->target);
}

static void check_on(Process *process, uint64_t time_ns)
{
    if (!target_is_alive(process->target))
        mark_exited(process, time_ns);
}

bool process_has_exited(Process *process)
{
    if (process->may_be_gone && !process->exited_ns)
        check_on(process, clock_now_ns(CLOCK_MONOTONIC));
    return process->exited_ns != 0;
}

/* Takes the place of whatever had its PID. */
static Process *enter(ProcessTable *table, Process *process)
{
    Process *old = process_table_find(table, process->pid);
    g_hash_table_insert(table->processes, GINT_TO_POINTER(process->pid), process);
    drop(table, old);
    return process;
}

ProcessTable *process_table_new(void (*on_drop)(void *context, Process *process), void *context)
{
    ProcessTable *table = g_new0(ProcessTable, 1);
    table->processes = g_hash_table_new(NULL, NULL);
    table->on_drop = on_drop;
    table->context = context;
    return table;
}

void process_table_free(ProcessTable *table)
{
    if (!table)
        return;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table->processes);
    for (gpointer process; g_hash_table_iter_next(&iterator, NULL, &process);)
        drop(table, process);
    g_hash_table_unref(table->processes);
    g_strfreev(table->labels);
    g_free(table);
}

void process_table_set_labels(ProcessTable *table, const char *const *labels)
{
    if (labels && table->labels ? g_strv_equal(labels, (const char *const *)table->labels)
                                : !labels && !table->labels)
        return;
    g_strfreev(table->labels);
    table->labels = g_strdupv((char **)labels);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table->processes);
    for (Process *process; g_hash_table_iter_next(&iterator, NULL, (gpointer *)&process);)
        if (!process->exited_ns)
            g_clear_pointer(&process->origin, origin_unref);
}

Process *process_table_find(ProcessTable *table, pid_t pid)
{
    return g_hash_table_lookup(table->processes, GINT_TO_POINTER(pid));
}

GHashTable *process_table_all(ProcessTable *table)
{
    return table->processes;
}

static Process *parent_of(ProcessTable *table, const Process *process)
{
    Process *parent = process_table_find(table, process->parent);
    return parent && parent != process && parent->started_ns <= process->started_ns + START_TIME_SLACK
               ? parent
               : NULL;
}

static Process *adopt(ProcessTable *table, pid_t pid, unsigned generations)
{
    Process *process = process_new(table, pid);
    Stat stat = {0};
    /* Most are adopted as somebody's ancestor, and are not worth a descriptor. */
    g_autoptr(Target) glance = target_new(pid);
    if (!read_stat(glance, &stat))
        mark_exited(process, clock_now_ns(CLOCK_MONOTONIC));
    process->may_be_gone = stat.is_zombie;
    memcpy(process->comm, stat.comm, sizeof process->comm);
    process->parent = stat.parent;
    process->started_ns = stat.started_ns ? stat.started_ns : clock_now_ns(CLOCK_REALTIME);
    process->program_started_ns = process->started_ns;
    g_autofree char *executable = target_read_link(glance, "exe");
    process->executable = executable ? g_ref_string_new_intern(executable) : NULL;
    enter(table, process);

    if (stat.parent > 0 && generations > 0 && !process_table_find(table, stat.parent))
        adopt(table, stat.parent, generations - 1);
    const Process *parent = parent_of(table, process);
    process->recorded = parent ? parent->recorded : 0;
    return process;
}

Process *process_table_get(ProcessTable *table, pid_t pid)
{
    Process *process = process_table_find(table, pid);
    return process ? process : adopt(table, pid, MAX_ANCESTORS);
}

Process *process_table_readopt(ProcessTable *table, Process *process)
{
    uint32_t recorded = process->recorded | process->recorded_after_exec;
    process = adopt(table, process->pid, MAX_ANCESTORS);
    process->recorded |= recorded;
    return process;
}

static int64_t wall_time_of(const ProcessEvent *event)
{
    return (int64_t)event->time_ns + clock_to_wall_ns(CLOCK_MONOTONIC);
}

static Process *apply_fork(ProcessTable *table, const ProcessEvent *event)
{
    Process *child = process_new(table, event->pid);
    child->parent = event->parent;
    child->started_ns = child->program_started_ns = wall_time_of(event);
    const Process *parent = event->parent > 0 ? process_table_get(table, event->parent) : NULL;
    if (parent) {
        memcpy(child->comm, parent->comm, sizeof child->comm);
        child->executable = parent->executable ? g_ref_string_acquire(parent->executable) : NULL;
        child->recorded = parent->recorded;
        child->recorded_after_exec = parent->recorded_after_exec;
        child->maps_are_whole = maps_copy(&child->maps, &parent->maps) && parent->maps_are_whole;
    }
    return enter(table, child);
}

static Process *apply_exec(ProcessTable *table, const ProcessEvent *event)
{
    const Process *before = process_table_get(table, event->pid);
    Process *after = process_new(table, event->pid);
    after->parent = before->parent;
    after->started_ns = before->started_ns;
    after->program_started_ns = wall_time_of(event);
    after->recorded = before->recorded | before->recorded_after_exec;
    after->maps_are_whole = true;
    memcpy(after->comm, event->comm, sizeof after->comm);
    return enter(table, after);
}

static void distrust_all(ProcessTable *table)
{
    table->missed_events = true;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table->processes);
    for (Process *process; g_hash_table_iter_next(&iterator, NULL, (gpointer *)&process);)
        process->maps_are_whole = false;
}

Process *process_table_apply(ProcessTable *table, const ProcessEvent *event, Mapping **mapping)
{
    if (event->kind == PROCESS_FORKED)
        return apply_fork(table, event);
    if (event->kind == PROCESS_EXECED)
        return apply_exec(table, event);
    if (event->kind == PROCESS_EVENTS_LOST)
        distrust_all(table);
    Process *process = process_table_find(table, event->pid);
    if (!process)
        return NULL;

    if (event->kind == PROCESS_MAPPED) {
        /* An exec maps the program first. */
        if (!process->executable && process->maps_are_whole && event->file.inode)
            process->executable = g_ref_string_new_intern(event->file.path);
        *mapping = maps_add(&process->maps, &event->file);
    } else if (event->kind == PROCESS_RENAMED && strcmp(process->comm, event->comm) != 0) {
        memcpy(process->comm, event->comm, sizeof process->comm);
        g_clear_pointer(&process->origin, origin_unref);
    } else if (event->kind == PROCESS_EXITED) {
        process->may_be_gone = true;
        check_on(process, event->time_ns);
    }
    return process;
}

bool process_table_descends(ProcessTable *table, const Process *process, pid_t ancestor)
{
    for (unsigned i = 0; process && i < MAX_ANCESTORS; i++, process = parent_of(table, process))
        if (process->pid == ancestor)
            return true;
    return false;
}

static Origin *origin_of(ProcessTable *table, Process *process, const Origin *ancestor)
{
    if (!process->origin) {
        IdentityHints hints = {process->comm, process->executable, process->started_ns, ancestor,
                               (const char *const *)table->labels};
        process->origin = identity_read(process->target, &hints);
        process->origin->pid = process->pid;
    }
    return process->origin;
}

/* A process that has gone takes its unit and container from the nearest ancestor that is known, or that has
 * been around for long enough to be there still. */
Origin *process_table_origin(ProcessTable *table, Process *process)
{
    if (process->origin)
        return process->origin;
    Process *ancestor = parent_of(table, process);
    for (unsigned i = 0; ancestor && !ancestor->origin && i < MAX_ANCESTORS; i++) {
        if (!ancestor->exited_ns && process->started_ns - ancestor->started_ns > CLOCK_SECOND)
            break;
        ancestor = parent_of(table, ancestor);
    }
    return origin_of(table, process, ancestor ? origin_of(table, ancestor, NULL) : NULL);
}

void process_reread_origin(Process *process)
{
    if (process->origin && target_is_alive(process->target))
        g_clear_pointer(&process->origin, origin_unref);
}

void process_table_reap(ProcessTable *table, uint64_t time_ns)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table->processes);
    for (Process *process; g_hash_table_iter_next(&iterator, NULL, (gpointer *)&process);) {
        if (table->missed_events && !process->exited_ns)
            check_on(process, clock_now_ns(CLOCK_MONOTONIC));
        if (process_has_exited(process) && process->exited_ns < time_ns) {
            g_hash_table_iter_remove(&iterator);
            drop(table, process);
        }
    }
    table->missed_events = false;
}
