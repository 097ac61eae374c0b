"""Measures CPU time and memory: of processes, and inside the kernel's timer interrupt."""
import contextlib
import ctypes
import os
import re
import select
import signal
import struct
import subprocess
import time
from pathlib import Path

from harness import DEADLINE, read_line, wait_for

MEGABYTE = 1e6
LONGEST_RUN = 7200  # seconds, of a workload or a report
# It finds tracepoints in debugfs, which need not be mounted, so it gets a mount of its own.
BPFTRACE = [
    "unshare",
    "-m",
    "sh",
    "-c",
    'mount -t debugfs none /sys/kernel/debug; exec bpftrace -B none -e "$0"',
]


def start(*command, **options):
    Path("/proc/self/clear_refs").write_text("5")  # or our own peak memory would count as the child's
    options.setdefault("stdout", subprocess.DEVNULL)
    options.setdefault("stderr", subprocess.DEVNULL)
    return subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, **options)


def finish(process, interrupt=False):
    """Waits for a process. Returns the CPU seconds and peak bytes of it and its waited-for children."""
    if interrupt:
        process.send_signal(signal.SIGINT)
    with open(os.pidfd_open(process.pid)) as handle:
        if not select.select([handle], [], [], LONGEST_RUN)[0]:
            process.kill()
            raise subprocess.TimeoutExpired(process.args, LONGEST_RUN)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def timed(*command, **options):
    """Runs a command. Returns its wall seconds, CPU seconds and peak bytes."""
    began = time.perf_counter()
    process = start(*command, **options)
    cpu, peak = finish(process)
    assert process.returncode == 0, f"{command} exited with {process.returncode}"
    return time.perf_counter() - began, cpu, peak


def family(pid):
    """A process and its live descendants."""
    children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")).split()
    return [pid, *(member for child in children for member in family(int(child)))]


def status_field(path, name):
    return int(re.search(rf"^{name}:\s*(\d+)", path.read_text(), re.M)[1])


def own_cpu(pid):
    """The CPU seconds so far of a live process alone."""
    clock = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock))
    return time.clock_gettime(clock.value)


def family_cpu(pid):
    """The CPU seconds so far of a live process, its live children, and those that they have waited for."""
    total = 0
    for member in family(pid):
        fields = Path(f"/proc/{member}/stat").read_text().rpartition(")")[2].split()
        total += own_cpu(member) + (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
    return total


def family_peak(pid):
    """The process's peak resident bytes, plus what its live children do not share with it."""
    private = sum(
        status_field(Path(f"/proc/{child}/smaps_rollup"), "Private_Dirty") for child in family(pid)[1:]
    )
    return 1024 * (status_field(Path(f"/proc/{pid}/status"), "VmHWM") + private)


def wake_ups(pid):
    return sum(
        status_field(path, "voluntary_ctxt_switches") for path in Path(f"/proc/{pid}/task").glob("*/status")
    )


def await_ready(tracer):
    while "ready" not in read_line(tracer):
        pass


class TickMeter:
    """Sums the time inside the cpu-clock event's timer callback, where perf and profd alike walk the stack.

    After the block, `seconds` and `ticks` hold the totals."""

    SCRIPT = """
        tracepoint:timer:hrtimer_expire_entry /(uint64)args->function == 0x%s/ { @began[cpu] = nsecs; }
        tracepoint:timer:hrtimer_expire_exit /@began[cpu]/ {
            @ns = sum(nsecs - @began[cpu]); @ticks = count(); @began[cpu] = 0;
        }
        interval:ms:100 /!@told/ { printf("ready\\n"); @told = 1; }"""

    def __enter__(self):
        callback = re.search(r"^(\w+) t perf_swevent_hrtimer$", Path("/proc/kallsyms").read_text(), re.M)[1]
        self.process = start(*BPFTRACE, self.SCRIPT % callback, stdout=subprocess.PIPE, text=True)
        await_ready(self.process)
        return self

    def __exit__(self, *_):
        def has_ended():
            self.process.send_signal(signal.SIGINT)  # bpftrace misses one that comes between two polls
            with contextlib.suppress(subprocess.TimeoutExpired):
                return self.process.wait(3) is not None

        wait_for(has_ended, "bpftrace to end")
        totals = dict(re.findall(r"^@(\w+): (\d+)$", self.process.communicate(timeout=DEADLINE)[0], re.M))
        self.seconds, self.ticks = int(totals.get("ns", 0)) / 1e9, int(totals.get("ticks", 0))


@contextlib.contextmanager
def bare_timers(hz):
    """A cpu-clock event on each CPU that overflows, and then does nothing."""
    perf_event_open, software, attribute_size = 298, 1, 128
    attributes = struct.pack("IIQQ", software, attribute_size, 0, 10**9 // hz).ljust(attribute_size, b"\0")
    events = [
        ctypes.CDLL(None).syscall(perf_event_open, attributes, -1, cpu, -1, 0)
        for cpu in os.sched_getaffinity(0)
    ]
    assert min(events) >= 0, "cannot open perf events"
    yield
    for event in events:
        os.close(event)


@contextlib.contextmanager
def bpf_statistics():
    """Has the kernel count and time the runs of BPF programs."""
    bpf, enable_statistics, run_time = 321, 32, struct.pack("I", 0)
    switch = ctypes.CDLL(None).syscall(bpf, enable_statistics, run_time, len(run_time))
    assert switch >= 0, "cannot enable BPF statistics"
    yield
    os.close(switch)


def uprobe_runs(pid):
    """How often a process's uprobe program has run, and for how many seconds."""
    info = next(
        path for path in Path(f"/proc/{pid}/fdinfo").iterdir() if "prog_type:\t2\n" in path.read_text()
    )
    return status_field(info, "run_cnt"), status_field(info, "run_time_ns") / 1e9


def await_file(path):
    wait_for(lambda: path.exists() and path.stat().st_size, f"{path} to be written")
