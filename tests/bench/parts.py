"""The parts of the benchmark. Each prints a Markdown table, a row as soon as it has it."""
import contextlib
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from fleet_hour import measure_fleet
from harness import BIN, DEADLINE, PROFCTL, Daemon, Stacks, Truth, compile_c, let_burn, run
from meters import (
    BPFTRACE,
    MEGABYTE,
    TickMeter,
    await_ready,
    bare_timers,
    family,
    family_cpu,
    finish,
    own_cpu,
    start,
    timed,
    uprobe_runs,
    wake_ups,
)
from profilers import PROFILERS, Trial, profd
from store import store
from workloads import JAVA, NODE, PYTHON, WORKLOADS, Workload, wait

HZ, DEFAULT_HZ, FAST_HZ = 997, 99, 10_000
MICRO, MILLI = 1e6, 1e3


def table(title, *columns):
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def spread(values, digits=1):
    """The median, with the lowest and the highest if there are several."""
    low, middle, high = (f"{pick(values):.{digits}f}" for pick in (min, statistics.median, max))
    return middle if len(values) == 1 else f"{middle} ({low}–{high})"


@contextlib.contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="profd-bench-") as folder:
        yield Path(folder)


@contextlib.contextmanager
def running(*command, **options):
    process = start(*command, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait(DEADLINE)


def measure_floor():
    """The seconds in a tick's callback when no profiler stands behind it, under a real program."""
    with scratch() as folder, TickMeter() as meter, bare_timers(HZ):
        wait(WORKLOADS["tsc"].start(folder, 1, "3s"))
    return meter.seconds / meter.ticks


GAPS = """
#include <stdio.h>
#include <time.h>
static long now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1000000000 + t.tv_nsec;
}
int main(void) {
    long stolen = 0, end = now() + 3000000000, last = now();
    for (long at; (at = now()) < end; last = at)
        if (at - last > 500 && at - last < 100000) stolen += at - last;
    printf("%f", stolen / 3e9);
}"""


def floor(options):
    table("The floor, left out on all sides", "What", "µs per tick")
    with scratch() as folder:
        spinner = compile_c(GAPS, folder / "gaps")
        quiet = float(run(spinner).stdout)
        with bare_timers(HZ):
            row(
                "The whole interrupt, as a spinning program loses it",
                f"{(float(run(spinner).stdout) - quiet) / HZ * MICRO:.1f}",
            )
    row("Of that, the callback, with the meter's own share", f"{options.floor * MICRO:.1f}")


def run_trial(options, name, profiler, hz, size):
    with scratch() as folder:
        trial = Trial(WORKLOADS[name], folder, size, options.seconds, hz, options.floor, options.trap)
        return profiler(trial)


def cost(options):
    table(
        f"Cost over {options.seconds} s at {HZ} Hz",
        "Workload",
        "Profiler",
        "Samples",
        "Lost",
        "µs per sample",
        "of that, in the tick",
        "and to start",
        "In the second half",
        "Times profd's",
        "Memory, MB",
        "To a top, ms",
        "Bytes per sample",
        "Whole stacks",
    )
    for size in options.sizes:
        for name in options.workloads:
            names = ["profd", *(peer for peer in WORKLOADS[name].peers if peer in options.peers)]
            rounds = [
                {each: run_trial(options, name, PROFILERS[each], HZ, size) for each in names}
                for _ in range(options.rounds)
            ]
            for each in names:

                def column(figure, digits=1):
                    values = [figure(costs[each], costs["profd"]) for costs in rounds]
                    return spread(values, digits) if any(values) else ""

                row(
                    f"{name} ×{size}",
                    each,
                    column(lambda c, _: c.samples, 0),
                    spread([costs[each].lost for costs in rounds], 0) if each == "profd" else "",
                    column(lambda c, _: c.per_sample * MICRO),
                    column(lambda c, _: c.in_kernel / c.samples * MICRO),
                    column(lambda c, _: c.to_start / c.samples * MICRO),
                    column(lambda c, _: c.late_per_sample * MICRO),
                    column(lambda c, ours: c.per_sample / ours.per_sample, 2),
                    column(lambda c, _: c.memory / MEGABYTE),
                    column(lambda c, _: c.query * MILLI, 0),
                    column(lambda c, _: c.stored / c.samples, 0),
                    column(lambda c, _: c.whole * 100, 2),
                )


def default_rate(options):
    table(
        f"At {DEFAULT_HZ} Hz, over {options.seconds} s: % of the CPU time that was sampled",
        *("Workload", "From launch", "In the second half", "of that, in the tick", "Memory, MB"),
    )
    for name in options.workloads:
        spent = run_trial(options, name, profd, DEFAULT_HZ, options.sizes[0])
        per_sample = (spent.per_sample, spent.late_per_sample, spent.in_kernel / spent.samples)
        shares = (f"{each * DEFAULT_HZ * 100:.2f}" for each in per_sample)
        row(name, *shares, f"{spent.memory / MEGABYTE:.1f}")


# A sample of the daemon counts for the first job that its stack matches.
JOBS = {
    "Reading DWARF": r"^profd-dwarf;|;dwarf_child_main",
    "The store": r";(run_thread|add_sample)\b",
    "Deopts and GC pauses": r";events_take\b",
    "Unwinding: deferred walks, new rules, tops": r";unwinder_run\b",
    "Naming native and kernel frames": r";(name_machine|machine_names_kernel)\b",
    "Naming script frames": r";stack_namer_name\b",
    "New processes and their files": r";(subject_for|on_event|subject_follow_runtime)\b",
    "The rest: wake-ups, ticks, the ring": r"",
}


def profile_daemon(options, name):
    with scratch() as folder, contextlib.ExitStack() as stack:
        watcher = stack.enter_context(contextlib.closing(Daemon("--register", "none"))).start()
        daemon = stack.enter_context(contextlib.closing(Daemon("--hz", HZ))).start()
        workload = WORKLOADS[name].start(folder, options.sizes[0], f"{options.seconds}s")
        recording = ["--hz", 5000, "--pid", daemon.pid, "--duration", f"{options.seconds}s"]
        timed(PROFCTL, "record", *recording, "-o", folder / "own.pprof", env=watcher.environment)
        wait(workload)
        return Stacks(run(PROFCTL, "export", "-i", folder / "own.pprof").stdout)


def breakdown(options):
    table(f"The daemon's own profile over {options.seconds} s at {HZ} Hz, in %", "Job", *options.workloads)
    profiles, earlier = [profile_daemon(options, name) for name in options.workloads], "^"
    for job, pattern in JOBS.items():
        row(job, *(f"{100 * each.share(f'{earlier}.*?(?:{pattern})'):.0f}" for each in profiles))
        earlier += f"(?!.*?(?:{pattern}))"
    row("Of all that, in `pread`", *(f"{100 * each.share(';(__libc_)?pread'):.0f}" for each in profiles))


def idle(options):
    table(f"An idle machine, over {options.seconds} s", "% of a core", "Wake-ups per second")
    with contextlib.closing(Daemon()) as daemon:
        daemon.start()
        time.sleep(5)
        cpu, wakes = family_cpu(daemon.pid), wake_ups(daemon.pid)
        time.sleep(options.seconds)
        row(
            f"{(family_cpu(daemon.pid) - cpu) / options.seconds * 100:.4f}",
            f"{(wake_ups(daemon.pid) - wakes) / options.seconds:.2f}",
        )


def latency(options):
    table("Delays", "What", "ms")
    launches, unknown, known = [], [], []
    spin = [NODE, "-e", "function spin() { process.kill(process.pid, 'SIGSTOP'); for (;;); } spin()"]
    for _ in range(5):
        with running(*spin) as first, running(*spin) as second, contextlib.closing(
            Daemon("--hz", HZ)
        ) as daemon:
            for process in (first, second):
                os.waitid(os.P_PID, process.pid, os.WSTOPPED)
            began = time.perf_counter()
            daemon.start()
            launches.append(time.perf_counter() - began)
            for process, delays in ((first, unknown), (second, known)):
                process.send_signal(signal.SIGCONT)
                let_burn(process.pid, 0.5)
                process.kill()
                delays.append(daemon.export("--pid", process.pid).where(r"^(?!.*;spin \()").total / HZ)
    with scratch() as folder:
        records = [timed(PROFCTL, "record", "--", "true", cwd=folder)[0] for _ in range(5)]
    for what, values in (
        ("From launch to sampling", launches),
        ("To name a Node process of a new binary", unknown),
        ("To name one of a known binary", known),
        ("`profctl record -- true`, with a private daemon", records),
    ):
        row(what, spread([value * MILLI for value in values], 0))


VERBS = [
    "top",
    "top --by line",
    "top --by process",
    "tree",
    "callers checkSourceFile",
    "timeline --by function",
    "diff --base-offset 5s --since 5s",
    "annotate getNodeLinks",
    "deopts",
    "gc",
    "ps",
    "status",
    "export",
    *(f"export --format {name}" for name in ("pprof", "speedscope", "html", "svg")),
]


def verbs(options):
    table(
        f"Each verb over the compiler at {HZ} Hz: ms, and kB written",
        "profctl",
        f"{options.seconds // 10} s",
        f"{options.seconds} s",
    )
    columns = []
    for seconds in (options.seconds // 10, options.seconds):
        with scratch() as folder, contextlib.closing(Daemon("--hz", HZ)) as daemon:
            daemon.start()
            wait(WORKLOADS["tsc"].start(folder, 1, f"{seconds}s"))
            columns.append([])
            for verb in VERBS:
                period = [] if verb in ("ps", "status") or "--since" in verb else ["--since", "1h"]
                with open(folder / "output", "w") as output:
                    began = time.perf_counter()
                    finish(
                        process := start(
                            PROFCTL, *verb.split(), *period, stdout=output, env=daemon.environment
                        )
                    )
                    took = time.perf_counter() - began
                columns[-1].append(
                    f"{took * MILLI:.0f} ms, {(folder / 'output').stat().st_size / 1e3:.0f} kB"
                    if process.returncode == 0
                    else f"exit {process.returncode}"
                )
    for verb, *cells in zip(VERBS, *columns):
        row(f"`{verb}`", *cells)


def rate(options):
    table("High rates, with the compiler on every core", "What", "Figure")
    with scratch() as folder, contextlib.ExitStack() as stack:

        def compile_on(cores):
            for _ in range(cores):
                process = WORKLOADS["tsc"].start(folder, 1, "3600s")
                stack.callback(process.communicate, timeout=DEADLINE)
                stack.callback(process.kill)

        with contextlib.closing(Daemon("--hz", FAST_HZ)) as daemon:
            daemon.start()
            compile_on(os.cpu_count())
            time.sleep(min(options.seconds, 20))
            status = daemon.json("status")
        row(f"Samples lost at {FAST_HZ} Hz", f"{sum(status['lost'].values())} of {status['samples']}")
        replayed = float(run(BIN.parent / "tests/replay", min(options.seconds, 20), folder / "state").stdout)
        row("Samples that one core names and stores in a second", f"{replayed:.0f}")
        row(f"As busy cores at {DEFAULT_HZ} Hz", f"{replayed / DEFAULT_HZ:.0f}")


def accuracy(options):
    table(f"Truth programs, no flags, 10 s at {HZ} Hz", "Language", "Score")
    with scratch() as folder, contextlib.closing(Daemon("--register", "none")) as daemon:
        daemon.start()
        for language in ("c", "js", "java", "python"):
            truth = Truth(language, folder)
            if language == "java":
                run(JAVA.with_name("javac"), truth.source)
            command = {
                "js": [NODE, truth.source],
                "java": [JAVA, "-cp", folder, "Main"],
                "python": [PYTHON, truth.source],
            }.get(language) or [compile_c(truth.source, folder / "truth")]
            stacks = daemon.record(*command, 10)
            with contextlib.redirect_stdout(sys.stderr):
                score = truth.check(stacks, max_wrong=100, min_named=0)
            row(language, score)


CALLS = """
#include <stdio.h>
#include <time.h>
__attribute__((noinline)) void probed(void) { __asm__ volatile(""); }
int main(void) {
    for (int i = 0; i < 200000; i++) probed();
    printf("%f", (double)clock() / CLOCKS_PER_SEC / 200000 * 1e6);
}"""


def measure_trap():
    """The seconds that a uprobe takes with next to no program behind it."""
    with scratch() as folder:
        caller = compile_c(CALLS, folder / "calls", "-O0")
        script = f'uprobe:{caller}:probed {{ }} interval:ms:100 {{ printf("ready\\n"); }}'
        with running(*BPFTRACE, script, stdout=subprocess.PIPE, text=True) as tracer:
            await_ready(tracer)
            return float(run(caller).stdout) / MICRO


def probing_cpu(daemon):
    """Of the daemon and its helper. The children that read DWARF would only add noise."""
    return sum(map(own_cpu, family(daemon.pid)[:2]))


def probes_trial(workload, seconds, *daemon_options):
    """Per second of the workload's CPU: its rounds, the hits, and the seconds in BPF and in the daemon."""
    with scratch() as folder, contextlib.closing(Daemon(*daemon_options)) as daemon:
        daemon.start()
        before = probing_cpu(daemon)
        rounds, cpu = wait(workload.start(folder, 1, f"{seconds}s"))
        daemon.json("status")
        spent = (rounds, *uprobe_runs(daemon.pid), probing_cpu(daemon) - before)
    return [figure / cpu for figure in spent]


def probes(options):
    trap = options.trap
    table(
        f"What the probes add over {options.seconds} s, in % of the workload's CPU; a trap takes "
        f"{trap * MICRO:.1f} µs",
        *("Workload", "Hits a second", "Traps", "BPF", "Daemon", "In all", "Work lost, end to end"),
    )
    for name, workload in (("allocate", Workload(NODE, "allocate.js", ())), ("tsc", WORKLOADS["tsc"])):
        rounds = []
        for _ in range(options.rounds):
            plain_work, _, _, plain_daemon = probes_trial(workload, options.seconds, "--no-probes")
            work, hits, in_bpf, in_daemon = probes_trial(workload, options.seconds)
            shares = [hits * trap, in_bpf, in_daemon - plain_daemon]
            rounds.append([hits, *(100 * share for share in (*shares, sum(shares), 1 - work / plain_work))])
        hits, *percentages = zip(*rounds)
        row(name, spread(hits, 0), *(spread(column, 3) for column in percentages))


def fleet(options):
    names = [name for name in ("http", "tsc") if name in options.workloads]
    table("A generated hour of 1,000 hosts, on two ClickHouse shards", "What", *names)
    columns = [measure_fleet(name) for name in names]
    for what in columns[0] if columns else ():
        row(what, *(column[what] for column in columns))


PARTS = {
    part.__name__.replace("_", "-"): part
    for part in (
        *(floor, cost, breakdown, default_rate, idle, latency, verbs, rate, accuracy, probes),
        *(store, fleet),
    )
}
