"""One run of a workload under each profiler, and all that the profiler cost, through to named samples."""
import collections
import contextlib
import json
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from harness import DEADLINE, PROFCTL, RUNTIMES, Daemon, Stacks, remove_published, run
from meters import BPFTRACE, TickMeter, await_file, family_cpu, family_peak, finish, start, timed, uprobe_runs
from workloads import Workload, wait

QUERY_REPEATS = 5
# Self and total for each function, as `profctl top` gives. Printing call graphs costs ten times as much.
TABLE_ONLY = ["--stdio", "--children", "--call-graph", "none", "--no-inline"]


@dataclass
class Trial:
    """What is to be run. `floor` and `trap` are the seconds that a tick's callback and a uprobe take with no
    profiler behind them."""

    workload: Workload
    folder: Path
    size: int
    seconds: int
    hz: int
    floor: float
    trap: float

    def start(self, flags=(), rounds=None):
        return self.workload.start(self.folder, self.size, rounds or f"{self.seconds}s", flags)

    def beyond_floor(self, meter):
        return meter.seconds - meter.ticks * self.floor


@dataclass
class Cost:
    samples: int
    in_kernel: float  # seconds in the timer interrupt, beyond the floor
    in_user: float  # seconds in the profiler's processes, or added to the workload's
    memory: int = 0
    query: float = 0  # wall seconds to a table of the hottest functions
    stored: int = 0  # bytes
    lost: int = 0
    whole: float = 0  # share of samples with a whole stack and no unknown frame
    to_start: float = 0  # seconds of `in_user` that went before the workload began
    late_in_user: float = 0  # per sample, over the second half of the run

    @property
    def per_sample(self):
        return (self.in_kernel + self.in_user) / self.samples

    @property
    def late_per_sample(self):
        return self.late_in_user and self.in_kernel / self.samples + self.late_in_user


def whole_share(daemon):
    """Line by line: the peak memory of each later peer starts from what this process holds."""
    counts = collections.Counter()
    with start(PROFCTL, "export", "--since", "1h", stdout=subprocess.PIPE, env=daemon.environment) as export:
        for line in export.stdout:
            counts[b"[truncated]" not in line and b"[unknown]" not in line] += int(line.rpartition(b" ")[2])
    return counts[True] / counts.total()


def profd(trial):
    def spent():
        """The status, and the seconds so far outside the tick."""
        status, (hits, in_probes) = daemon.json("status"), uprobe_runs(daemon.pid)
        return status, family_cpu(daemon.pid) + in_probes + hits * trial.trap

    with TickMeter() as meter, contextlib.closing(Daemon("--hz", trial.hz)) as daemon:
        daemon.start()
        to_start, workload = family_cpu(daemon.pid), trial.start()
        time.sleep(trial.seconds / 2)
        early_status, early = spent()
        wait(workload)
        (status, in_user), peak = spent(), family_peak(daemon.pid)
        top = [PROFCTL, "top", "--since", "1h"]
        query = min(timed(*top, env=daemon.environment)[0] for _ in range(QUERY_REPEATS))
        whole = whole_share(daemon)
        daemon.stop()
        stored = sum(path.stat().st_size for path in daemon.state.iterdir())
    return Cost(
        status["samples"],
        trial.beyond_floor(meter),
        in_user,
        peak + status["counters"]["bpf_map_bytes"],
        query,
        stored,
        sum(status["lost"].values()),
        whole,
        to_start,
        (in_user - early) / (status["samples"] - early_status["samples"]),
    )


def perf(trial, call_graph="fp"):
    data, report = trial.folder / "perf.data", trial.folder / "report.txt"
    with TickMeter() as meter:
        recorder = start(
            "perf",
            "record",
            "-a",
            "-e",
            "cpu-clock:I",
            "-F",
            trial.hz,
            "--call-graph",
            call_graph,
            "--no-buildid",
            "--no-bpf-event",
            "-o",
            data,
        )
        await_file(data)
        wait(workload := trial.start(trial.workload.perf_flags))
        recording, recorder_peak = finish(recorder, interrupt=True)
    with open(report, "w") as output:
        wall, reporting, peak = timed("perf", "report", *TABLE_ONLY, "-i", data, stdout=output)
    remove_published(workload.pid)
    samples = int(
        re.search(r"SAMPLE events:\s*(\d+)", run("perf", "report", "--stats", "-i", data).stdout)[1]
    )
    return Cost(
        samples,
        trial.beyond_floor(meter),
        recording + reporting,
        max(peak, recorder_peak),
        wall,
        data.stat().st_size,
    )


def bpftrace(trial):
    script = f"profile:hz:{trial.hz} /pid/ {{ @stacks[comm, kstack, ustack] = count(); @all = count(); }}"
    script += f"interval:s:{trial.seconds} {{ exit(); }}"
    output = trial.folder / "stacks.txt"
    with TickMeter() as meter, open(output, "w") as file:
        tracer = start("env", "BPFTRACE_CACHE_USER_SYMBOLS=1", *BPFTRACE, script, stdout=file)
        await_file(output)
        # It names stacks when it stops, and can do so only while their process lives.
        workload = trial.workload.start(trial.folder, trial.size, "3600s", trial.workload.perf_flags)
        cpu, peak = finish(tracer)
        workload.kill()
        workload.communicate(timeout=DEADLINE)
    remove_published(workload.pid)
    samples = int(re.search(r"^@all: (\d+)", output.read_text(errors="replace"), re.M)[1])
    return Cost(samples, trial.beyond_floor(meter), cpu, peak)


def py_spy(trial):
    output = trial.folder / "stacks.txt"
    workload = trial.start()
    time.sleep(0.2)  # it gives up on an interpreter that is still starting
    spy = start(
        RUNTIMES / "py-spy/bin/py-spy",
        "record",
        "--rate",
        trial.hz,
        "--format",
        "raw",
        "--duration",
        max(1, trial.seconds - 1),
        "--output",
        output,
        "--pid",
        workload.pid,
    )
    cpu, peak = finish(spy)
    wait(workload)
    return Cost(Stacks(output.read_text()).total, 0, cpu, peak)


def added_cpu(trial, flags):
    """A profiler inside the process costs what it adds to the same rounds of work."""
    rounds, plain = wait(trial.start())
    return wait(trial.start(flags, rounds))[1] - plain


def cpu_prof(trial):
    output = trial.folder / "node.cpuprofile"
    cpu = added_cpu(
        trial, ["--cpu-prof", f"--cpu-prof-interval={10**6 // trial.hz}", f"--cpu-prof-name={output.name}"]
    )
    return Cost(len(json.loads(output.read_text())["samples"]), 0, cpu, stored=output.stat().st_size)


def jfr(trial):
    output = trial.folder / "java.jfr"
    event = f"+jdk.ExecutionSample#enabled=true,+jdk.ExecutionSample#period={max(1, 1000 // trial.hz)}ms"
    cpu = added_cpu(trial, [f"-XX:StartFlightRecording:settings=none,{event},filename={output}"])
    summary = run(trial.workload.engine.with_name("jfr"), "summary", output).stdout
    return Cost(
        int(re.search(r"jdk.ExecutionSample\s+(\d+)", summary)[1]), 0, cpu, stored=output.stat().st_size
    )


PROFILERS = {
    "profd": profd,
    "perf": perf,
    "perf-dwarf": lambda trial: perf(trial, "dwarf"),
    "bpftrace": bpftrace,
    "py-spy": py_spy,
    "cpu-prof": cpu_prof,
    "jfr": jfr,
}
