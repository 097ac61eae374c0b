#include "daemon/capture/perf_event.h"

#include "daemon/capture/helper.h"
#include "proto/error.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define UPROBE_TYPE_FILE "/sys/bus/event_source/devices/uprobe/type"

/* The helper makes these events and no others: it takes no attributes from the daemon. */
typedef enum {
    EVENT_TIMER,    /* target: the CPU; value: the period */
    EVENT_SIDEBAND, /* target: the CPU; value: the bytes between wake-ups */
    EVENT_UPROBE,   /* target: the process; value: the offset in the file */
} EventKind;

/* Capabilities belong to the whole process, and so does the way round having lost one. */
static int helper = -1;

static int open_event(struct perf_event_attr *attributes, pid_t pid, int cpu)
{
    attributes->size = sizeof *attributes;
    return (int)syscall(SYS_perf_event_open, attributes, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static int open_timer(int cpu, uint64_t period_ns)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = period_ns,
        .disabled = 1,
        .exclude_idle = 1,
    };
    return open_event(&attributes, -1, cpu);
}

static int open_sideband(int cpu, uint32_t wakeup_bytes)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = PERF_SAMPLE_TIME,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
        .sample_id_all = 1,
        .mmap = 1,
        .mmap2 = 1,
        .comm = 1,
        .comm_exec = 1,
        .task = 1,
        .ksymbol = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
        .watermark = 1,
        .wakeup_watermark = wakeup_bytes,
    };
    return open_event(&attributes, -1, cpu);
}

static int open_uprobe(pid_t pid, int file, uint64_t offset)
{
    g_autofree char *type = NULL;
    if (!g_file_get_contents(UPROBE_TYPE_FILE, &type, NULL, NULL)) {
        errno = EOPNOTSUPP;
        return -1;
    }
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file);
    struct perf_event_attr attributes = {
        .type = strtoul(type, NULL, 10),
        .uprobe_path = (uintptr_t)path,
        .probe_offset = offset,
        .disabled = 1,
    };
    return open_event(&attributes, pid, -1);
}

static int open_here(const HelperRequest *request, int file)
{
    switch (request->kind) {
    case EVENT_TIMER:
        return open_timer(request->target, request->value);
    case EVENT_SIDEBAND:
        return open_sideband(request->target, request->value);
    case EVENT_UPROBE:
        return open_uprobe(request->target, file, request->value);
    default:
        errno = EINVAL;
        return -1;
    }
}

static int request_event(HelperRequest request, int file)
{
    /* Uprobes are opened on another thread, and the helper's answers do not say whose they are. */
    static GMutex turn;
    g_mutex_lock(&turn);
    int event = helper < 0 ? open_here(&request, file) : helper_call(helper, &request, file);
    int cause = errno;
    g_mutex_unlock(&turn);
    errno = cause;
    return event;
}

int perf_event_start_helper(GError **error)
{
    helper = helper_start(open_here, error);
    return helper;
}

int perf_event_open_timer(int cpu, uint64_t period_ns)
{
    return request_event((HelperRequest){EVENT_TIMER, cpu, period_ns}, -1);
}

int perf_event_open_sideband(int cpu, uint32_t wakeup_bytes)
{
    return request_event((HelperRequest){EVENT_SIDEBAND, cpu, wakeup_bytes}, -1);
}

int perf_event_open_uprobe(pid_t pid, int file, uint64_t offset)
{
    return request_event((HelperRequest){EVENT_UPROBE, pid, offset}, file);
}

gboolean perf_event_explain(GError **error, int cpu)
{
    if (errno == EACCES || errno == EPERM)
        return error_set(error,
                         "cannot open perf events: permission denied; run profd as root, or through its "
                         "systemd unit");
    if (errno == ENOSYS || errno == ENOENT)
        return error_set(error,
                         "cannot open perf events: this kernel has none; profd needs CONFIG_PERF_EVENTS");
    return error_set_errno(error, "cannot open a perf event on CPU %d", cpu);
}
