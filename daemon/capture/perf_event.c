#include "daemon/capture/perf_event.h"

#include "proto/error.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

static int open_on_cpu(struct perf_event_attr *attributes, int cpu)
{
    attributes->type = PERF_TYPE_SOFTWARE;
    attributes->size = sizeof *attributes;
    return (int)syscall(SYS_perf_event_open, attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

int perf_event_open_timer(int cpu, uint64_t period_ns)
{
    struct perf_event_attr attributes = {
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = period_ns,
        .disabled = 1,
        .exclude_idle = 1,
    };
    return open_on_cpu(&attributes, cpu);
}

int perf_event_open_sideband(int cpu)
{
    struct perf_event_attr attributes = {
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = PERF_SAMPLE_TIME,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
        .sample_id_all = 1,
        .mmap = 1,
        .mmap2 = 1,
        .comm = 1,
        .comm_exec = 1,
        .task = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
        .watermark = 1,
        .wakeup_watermark = 1,
    };
    return open_on_cpu(&attributes, cpu);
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
