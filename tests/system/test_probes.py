"""Deopts, GC pauses and pretenuring, held to what V8's own trace flags print; and the probes' manners."""
import json
import os
import re
import signal
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from harness import DEADLINE, PROFCTL, daemons, let_burn, line_of, need, run, runtime, wait_for
from javascript import EVERY_NODE, node_of

PROGRAMS = Path(__file__).parent / "probes"
OURS = ("reasons.js", "again.js")
# Without it, when code is ready is a matter of luck, and two runs do not deopt alike.
REPEATABLE = ["--no-concurrent-recompilation"]
# V8's trace tells sites apart by their addresses, so they must stay put; optimised code makes no mementos;
# and nothing is tenured until the young generation has its full size.
FORESEEABLE = ["--no-compact", "--jitless", "--min-semi-space-size=2", "--max-semi-space-size=2"]
STORMS = {"gc": ["--max-semi-space-size=1"], "deopt": ["--allow-natives-syntax"]}


class Program:
    """One of ./probes, which waits to be told to work. V8 traces through stdio, which must not buffer."""

    def __init__(self, spawn, folder, *command):
        self.log = folder / f"output-{len(list(folder.iterdir()))}"
        with open(self.log, "w") as log:
            self.process = spawn("stdbuf", "-oL", *command, stdin=subprocess.PIPE, stdout=log, cwd=PROGRAMS)
        self.pid = self.process.pid

    def row(self, daemon):
        return daemon.running(self.pid)

    def await_probes(self, daemon):
        """Returns once the program is up and probed. `selection` then leaves out all that came before."""
        self.await_output("^ready$")
        wait_for(lambda: self.row(daemon).get("probes") == "on", "the probes")
        self.selection = ("--pid", self.pid, "--since", f"@{daemon.json('gc')['until'] + 0.001:.3f}")
        return self

    def tell(self):
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()

    def await_output(self, pattern):
        return wait_for(lambda: re.search(pattern, self.log.read_text("latin-1"), re.S | re.M), pattern)

    def work(self):
        """Returns what it printed from then on, once it is done."""
        self.tell()
        return self.await_output(r"^ready\n(.*)^done$")[1]


def links_of(daemon):
    """How many BPF links it holds: a timer's or a uprobe's each."""
    return run("ls", "-l", f"/proc/{daemon.pid}/fd", check=False).stdout.count("bpf_link")


@pytest.fixture
def start(spawn, tmp_path):
    return lambda *command: Program(spawn, tmp_path, *command)


@pytest.fixture(scope="module")
def watcher():
    with daemons() as start_daemon:
        yield start_daemon()


def traced_deopts(trace):
    """Counts (optimised function, reason, file, line) of the eager deopts in our files, and the lazy ones."""
    eager, lazy = Counter(), Counter()
    for kind, reason, name, place in re.findall(
        r"^\[bailout \(kind: deopt-(\w+), reason: (.*?)\): begin\. deoptimizing \w+ <JSFunction (\w*) ?\("
        r".*\n(?: *;;; deoptimize at <(.*?)>)?",
        trace,
        re.M,
    ):
        file, line = re.match(r"(?:.*/)?(.*?)(?::(\d+):\d+)?$", place).groups()
        if kind == "lazy":
            lazy[name or "(anonymous)"] += 1
        elif file in OURS:
            eager[name or "(anonymous)", reason, file, int(line)] += 1
    return eager, lazy


def found_deopts(answer):
    eager, lazy = Counter(), Counter()
    assert not answer["estimated"]
    for row in answer["rows"]:
        name, file = (row["inlined_in"] or row)["name"], Path(row["file"] or "").name
        if row["kind"] == "lazy":
            lazy[name] += row["count"]
        elif file in OURS:
            eager[name, row["reason"], file, row["line"]] += row["count"]
    return eager, lazy


@pytest.mark.parametrize("build", EVERY_NODE)
def test_deopts_are_those_that_v8_traces_in_another_run(watcher, start, build):
    expected = traced_deopts(start(node_of(build), *REPEATABLE, "--trace-deopt-verbose", "reasons.js").work())
    assert len({reason for _, reason, _, _ in expected[0]}) >= 6 and expected[1]["waiter"]

    program = start(node_of(build), *REPEATABLE, "reasons.js").await_probes(watcher)
    program.work()
    answer = watcher.json("deopts", *program.selection)
    for found, traced in zip(found_deopts(answer), expected):
        assert not found - traced and not traced - found, (found - traced, traced - found)
    inlined = next(row for row in answer["rows"] if row["name"] == "inner")
    assert inlined["line"] == line_of(PROGRAMS / "reasons.js", r"x \+ x")
    assert inlined["inlined_in"]["name"] == "outer"
    assert {Path(row["file"]).name for row in answer["rows"] if row["loop"]} == {"again.js"}


@pytest.mark.parametrize("build", EVERY_NODE)
def test_deopts_of_concurrently_compiled_code_are_those_traced_in_the_same_run(watcher, start, build):
    program = start(node_of(build), "--trace-deopt-verbose", "reasons.js").await_probes(watcher)
    eager, _ = traced_deopts(program.work())
    assert eager
    assert found_deopts(watcher.json("deopts", *program.selection))[0] == eager


def test_a_recording_has_deopts_from_its_start_and_the_tree_shows_them(recorder):
    recorder.record(need("node"), *REPEATABLE, PROGRAMS / "reasons.js", 1500000, PROFCTL)
    source = ("-i", recorder.recording)
    first = line_of(PROGRAMS / "reasons.js", r"return x \+ 1")
    table = recorder.ctl("deopts", "-n", 0, *source).stdout
    assert re.search(rf"^ +1  -  +eager  not a Smi +addOne \(\S+/reasons.js:{first}\)$", table, re.M)
    assert re.search(r"^ +7  loop +eager  not a Smi +again \(again.js:2\)$", table, re.M)
    for shape in ([], ["--invert"]):
        tree = recorder.ctl("tree", "--min", 0, *shape, *source).stdout
        assert re.search(r"again.js:1.\n[ │]+! deopted 7 times at again.js:2 with reason 'not a Smi'", tree)
    rows = recorder.json("tree", "--min", 0, *source)["rows"]
    homes = {(row["name"], site["name"]) for row in rows for site in row.get("deopts", [])}
    assert ("again", "again") in homes and all(node == name or name == "inner" for node, name in homes)
    assert recorder.json("deopts", "--focus", "loop", *source)["rows"][0]["count"] == 7


@pytest.mark.parametrize("build", EVERY_NODE)
def test_pauses_are_those_that_v8_traces(watcher, start, build):
    program = start(node_of(build), "--trace-gc", "--expose-gc", "--max-semi-space-size=2", "pauses.js")
    program.await_probes(watcher)
    selection = program.selection
    traced = defaultdict(list)
    for kind, length in re.findall(
        r" ms: (?:Incremental )?(Scavenge|Mark)\b.*? MB, (?:pooled: [\d.]+ MB, )?([\d.]+) / ", program.work()
    ):
        traced[{"Scavenge": "scavenge", "Mark": "mark-compact"}[kind]].append(float(length))
    assert len(traced["scavenge"]) > 30 and traced["mark-compact"]

    answer = watcher.json("gc", *selection)
    assert not answer["estimated"]
    assert {row["kind"]: row["count"] for row in answer["rows"]} == {k: len(v) for k, v in traced.items()}
    for row in answer["rows"]:
        lengths = sorted(traced[row["kind"]])
        assert row["total_ms"] == pytest.approx(sum(lengths), rel=0.02, abs=0.02 * len(lengths))
        assert row["max_ms"] == pytest.approx(lengths[-1], abs=0.06)
        assert row["p99_ms"] == pytest.approx(lengths[-1 - len(lengths) // 100], abs=0.06)
    assert max(answer["triggers"], key=lambda row: row["count"] * bool(row["file"]))["name"] == "fill"

    longest = max(row["max_ms"] for row in answer["rows"])
    events = watcher.json("gc", "--events", "--min", f"{longest * 500:.0f}us", *selection)["events"]
    assert max(event["ms"] for event in events) == longest
    assert min(event["ms"] for event in events) >= longest * 0.49
    assert all(answer["since"] <= event["time"] <= answer["until"] for event in events)
    assert re.search(r"\d  scavenge\n(.*\n)+.* fill \(", watcher.ctl("gc", *selection).stdout)


def traced_decisions(trace):
    """For each site, its decisions with their counts; like ones in a row are summed."""
    sites = defaultdict(list)
    for site, created, found, old, new in re.findall(
        r"AllocationSite\((\w+)\): \(created, found, ratio\) \((\d+), (\d+), \S+\) (.*) => (.*)", trace
    ):
        if not sites[site] or (sites[site][-1]["from"], sites[site][-1]["to"]) != (old, new):
            sites[site].append({"from": old, "to": new, "times": 0, "created": 0, "found": 0})
        for key, more in (("times", 1), ("created", created), ("found", found)):
            sites[site][-1][key] += int(more)
    return sorted(sites.values(), key=str)


@pytest.mark.parametrize("build", EVERY_NODE)
def test_pretenuring_decisions_are_those_that_v8_traces(watcher, start, spawn, build):
    program = start(node_of(build), "--trace-pretenuring-statistics", *FORESEEABLE, "sites.js")
    program.await_probes(watcher)
    asker = spawn(
        PROFCTL,
        "gc",
        "--sites",
        "--pid",
        program.pid,
        "--duration",
        "10m",
        "--json",
        stdout=subprocess.PIPE,
        env=watcher.environment,
    )
    wait_for(lambda: program.row(watcher)["probes"] == "on, with sites", "the survey to begin")
    expected = traced_decisions(program.work())
    asker.send_signal(signal.SIGINT)
    rows = json.loads(asker.communicate(timeout=DEADLINE)[0])["rows"]

    assert sorted((row["decisions"] for row in rows if row["decisions"]), key=str) == expected
    states = {row["name"]: row["state"] for row in rows if (row["file"] or "").endswith("sites.js")}
    assert (states["longLived"], states["shortLived"]) == ("tenure", "don't tenure")
    assert program.row(watcher)["probes"] == "on"
    later = watcher.ctl("gc", "--sites", "--pid", program.pid, "--duration", "200ms", "-n", 0).stdout
    assert re.search(r" tenure +longLived \(\S+/sites.js:5\), site 1$", later, re.M)


@pytest.mark.parametrize("kind", STORMS)
def test_a_storm_is_estimated_from_spells(start_daemon, start, kind):
    daemon = start_daemon("--register", "none")  # so that all hits are this program's
    program = start(need("node"), *STORMS[kind], "storm.js", kind)
    program.await_output("^ready$")
    daemon.ctl("register", "--pid", program.pid)
    daemon.record_pid(program.pid, 0.01)  # it is idle by now, and no sample would have it looked at
    program.await_probes(daemon)
    os.setpriority(os.PRIO_PROCESS, program.pid, -10)  # with too little of a core, it would be no storm
    question = ("gc" if kind == "gc" else "deopts", *program.selection)
    program.tell()
    let_burn(program.pid, 2)
    wait_for(lambda: daemon.json(*question)["estimated"], "an estimate")
    program.tell()
    true_count = int(program.await_output(r"^(\d+) ")[1])
    answer = daemon.json(*question)
    count, hits = sum(row["count"] for row in answer["rows"]), daemon.json("status")["counters"]["probe_hits"]
    print(true_count, count, hits)
    assert true_count / 2 < count < true_count * 2
    assert answer["estimated"] and "estimates" in " ".join(answer["notes"])
    assert hits < 700 + 300 * (answer["until"] - program.row(daemon)["started_ns"] / 1e9)


def test_a_target_survives_the_daemons_death_in_a_deopt_storm(start_daemon, start):
    program = start(need("node"), *STORMS["deopt"], "storm.js", "deopt")
    program.tell()
    for _ in range(3):
        daemon = start_daemon("--register", "none")
        daemon.ctl("register", "--pid", program.pid)
        wait_for(lambda: daemon.json("status")["counters"]["probe_hits"], "a deopt")
        daemon.kill()
        let_burn(program.pid, 0.1)
    program.tell()
    assert int(program.await_output(r"^(\d+) ")[1]) > 100
    program.process.stdin.close()
    assert program.process.wait(DEADLINE) == 0


def test_probes_follow_registration_and_the_configuration(start_daemon, start):
    daemon = start_daemon("--register", "none")
    timers = links_of(daemon)
    program = start(need("node"), "-e", "console.log('ready'); for (;;);")
    wait_for(lambda: program.row(daemon), "a sample")
    refusal = daemon.ctl("gc", "--sites", "--pid", program.pid, check=False)
    assert refusal.returncode == 1 and "not registered" in refusal.stderr
    assert links_of(daemon) == timers
    assert "profctl register" in daemon.ctl("gc", "--pid", program.pid).stderr

    for turn_off in (
        lambda: daemon.ctl("unregister", "--pid", program.pid),
        lambda: (daemon.config.write_text("probes = no\n"), daemon.reload()),
    ):
        daemon.ctl("register", "--pid", program.pid)
        program.await_probes(daemon)
        assert links_of(daemon) > timers
        turn_off()
        wait_for(lambda: links_of(daemon) == timers, "the probes to go")
    assert "--no-probes" in daemon.ctl("deopts", "--pid", program.pid).stderr
    assert "--no-probes" in daemon.ctl("gc", "--sites", "--pid", program.pid, check=False).stderr


def test_samples_inside_a_probe_keep_their_stack_and_show_nothing_of_ours(recorder, start):
    program = start(need("node"), *STORMS["gc"], "storm.js", "gc")
    program.tell()
    let_burn(program.pid, 0.3)
    recorder.record_pid(program.pid, 0.1)  # the kernel learns where the probes are after the first samples
    probed = r"GCTracer::(UpdateStatistics|StopObservablePause)[^;]*$"
    at_probes = 0

    def has_enough():
        nonlocal at_probes
        stacks = recorder.record_pid(program.pid, 0.2, hz=9973)
        assert not stacks.where(r"uprobe_(notify|dispatcher)|[;_]int3|on_probe|\[uprobes\]").total
        assert not stacks.where(probed).where(r"^(?!.*(Heap::CollectGarbage|\[truncated\]))").total
        at_probes += stacks.where(probed).total
        return at_probes > 50

    wait_for(has_enough, "samples at the probes")


@pytest.mark.matrix
def test_ps_says_what_a_stripped_binary_lacks(watcher, start, tmp_path):
    node = runtime("node-24")
    library = next(node.parents[1].glob("lib/libnode.so.*"))
    run("strip", "-o", tmp_path / library.name, library)
    program = start(
        "env", f"LD_PRELOAD={tmp_path / library.name}", f"LD_LIBRARY_PATH={library.parent}", node, "pauses.js"
    )
    remedy = wait_for(lambda: program.row(watcher).get("remedy"), "a remedy")
    assert re.match(r"deopts, .* are unavailable: its binary is stripped", remedy)
    assert remedy in watcher.ctl("gc", "--pid", program.pid).stderr


def test_other_runtimes_and_wrong_options_are_explained(watcher, spawn):
    shell = spawn("sh", "-c", "while :; do :; done")
    let_burn(shell.pid, 0.1)
    answer = watcher.ctl("gc", "--pid", shell.pid)
    assert "Node.js only" in answer.stderr
    assert watcher.json("deopts", "--pid", shell.pid)["rows"] == []
    for status, words, options in (
        (1, "does not run Node.js", ["--sites", "--pid", shell.pid]),
        (2, "needs one --pid", ["--sites"]),
        (2, "--since does not apply", ["--sites", "--pid", 1, "--since", "1h"]),
        (2, "goes with --sites", ["--duration", "1s"]),
        (2, "with its unit", ["--events", "--min", "50"]),
    ):
        done = watcher.ctl("gc", *options, check=False)
        assert (done.returncode, words in done.stderr) == (status, True), done.stderr
