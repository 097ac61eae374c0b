"""True stacks of real programs: native code by its CFI, and V8 from a perf map alone."""
import re
import subprocess
from pathlib import Path

import pytest
from harness import (MAX_CUT, TRUTH_SECONDS, Truth, compile_c, in_matrix, need, read_line, run, runtime,
                     wait_for)
from javascript import INTERPRETER_ONLY, PERF_MAP_FLAGS, node_builds, node_in_tier

SEEDS = (1, 2, 3) if TRUTH_SECONDS >= 10 else (1,)
V8_FLAGS = [*INTERPRETER_ONLY, *PERF_MAP_FLAGS]
# In a shorter run, a few true samples in idle functions would use up the margin.
SECONDS = max(TRUTH_SECONDS, 6)

SPIN = """
#include <stdlib.h>
#include <time.h>
#define FN __attribute__((noipa))
static volatile unsigned sink;
static double cpu(void) { return (double)clock() / CLOCKS_PER_SEC; }
FN void leaf(void) { for (int i = 0; i < 1000000; i++) sink += i; }
FN void spin(double seconds) { for (double end = cpu() + seconds; cpu() < end;) leaf(); }
"""


def record_c(recorder, folder, source, *flags, arguments=()):
    program = compile_c(SPIN + source, folder / "program", "-fno-optimize-sibling-calls", *flags)
    return recorder.record(program, *arguments)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("flags, depth", [("-O2", 3), ("-O2 -fno-omit-frame-pointer", 3), ("-O2", 900),
                                          ("-O2 -fno-omit-frame-pointer", 900)])
def test_c_stacks_are_true_with_and_without_frame_pointers(recorder, tmp_path, flags, depth, seed):
    truth = Truth("c", tmp_path, seed, depth)
    program = compile_c(truth.source, tmp_path / "truth", *flags.split())
    truth.check(truth.record(recorder, program, seconds=SECONDS), max_wrong=0.1, min_tiny=10)


def interpreter_command(engine):
    if engine == "deno":
        return [runtime("deno"), "run", "-A", "--v8-flags=" + ",".join([*V8_FLAGS, "--no-maglev"])]
    return [*node_in_tier(engine, "ignition"), *PERF_MAP_FLAGS]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("engine", [*node_builds(24), *in_matrix("deno")])
def test_javascript_stacks_are_true_from_a_perf_map_alone(start_daemon, spawn, tmp_path, engine, seed):
    truth = Truth("js", tmp_path, seed)
    daemon = start_daemon("--no-introspect", "--hz", 997)
    pid = spawn(*interpreter_command(engine), truth.source, 600, cwd=tmp_path).pid
    perf_map = Path(f"/tmp/perf-{pid}.map")
    wait_for(lambda: perf_map.exists() and b"f1_of0_pass" in perf_map.read_bytes(), "the program to begin")
    truth.check_target(daemon.export(*daemon.watch(pid, SECONDS)), max_wrong=0.2, max_broken=0.1, min_tiny=10)


@pytest.mark.parametrize("stripped", [False, True])
def test_a_frameless_handler_is_charged_to_the_function_that_runs_it(start_daemon, spawn, tmp_path, stripped):
    node = need("node")
    if stripped:
        node = tmp_path / "node"
        run(need("strip"), "-o", node, need("node"))
    script = tmp_path / "inner.js"
    # With a shorter loop, trivial's true time would come near the limit.
    script.write_text("""
        function inner() { var s = 0; for (var i = 0; i < 2000000; i++) s += i * i; return s; }
        function trivial() { return inner(); }
        console.log("ready");
        for (;;) trivial();""")
    daemon = start_daemon("--no-introspect", "--hz", 997)
    process = spawn(node, *V8_FLAGS, script, cwd=tmp_path, stdout=subprocess.PIPE)
    read_line(process)
    top = daemon.json("top", *daemon.watch(process.pid, TRUTH_SECONDS), "-n", 1000)
    rows = {row["name"]: row for row in top["rows"]}
    print({name: rows[name]["self"] / top["samples"] for name in ("inner", "trivial")})
    assert top["rows"][0]["name"] == "inner"
    assert rows["trivial"]["total"] > 0.9 * top["samples"]
    assert rows["trivial"]["self"] <= 0.001 * top["samples"]


def test_a_frameless_leaf_keeps_its_caller(recorder, tmp_path):
    stacks = record_c(recorder, tmp_path, "int main(void) { spin(0.3); }", "-fno-omit-frame-pointer")
    stacks.where(";leaf$").assert_all(";_start;.*;main;spin;leaf$")


def test_time_in_libc_the_vdso_and_the_kernel_has_the_whole_stack(recorder, tmp_path):
    stacks = record_c(recorder, tmp_path, """
        #include <stdio.h>
        #include <unistd.h>
        FN void format(void) { char s[64]; for (int i = 0; i < 3000; i++) snprintf(s, 64, "%g", i / 7.0); }
        FN void ask_time(void) { struct timespec t; for (int i = 0; i < 20000; i++) clock_gettime(1, &t); }
        FN void ask_kernel(void) { for (int i = 0; i < 5000; i++) getppid(); }
        int main(void) { while (cpu() < 1) { format(); ask_time(); ask_kernel(); } }""")
    assert stacks.where(r"\[truncated\]").total <= MAX_CUT
    assert stacks.share(r";main;format;\w*snprintf;") > 0.02
    assert stacks.share(r";main;ask_time;\w*clock_gettime\w*;") > 0.02
    assert stacks.share(r";main;ask_kernel;\w*getppid;entry_SYSCALL\w*_\[k\];") > 0.02


def test_time_in_libc_under_javascript_has_the_whole_stack(recorder, tidily, tmp_path):
    script = tmp_path / "search.js"
    script.write_text("""
        const haystack = Buffer.alloc(1 << 22);
        function search() { return haystack.indexOf(1); }
        for (const began = process.cpuUsage(); process.cpuUsage(began).user < 1e6;) search();""")
    stacks = recorder.record(*tidily, need("node"), *V8_FLAGS, script, options=["--no-introspect"],
                             cwd=tmp_path)
    [(*_, caller, leaf), _], = stacks.counts.most_common(1)
    assert re.search(r"IndexOfNumber|libnode\.so", caller)  # Debian's build has no symbol for it
    assert re.search(r"memchr|libc\.so", leaf)
    in_libc = stacks.where(lambda stack: stack[-2:] == (caller, leaf))
    assert in_libc.total > 0.3 * stacks.total
    in_libc.assert_all(r"^[^;]*;_start;.*;search \(")


# Until the daemon has taught the kernel a program's rules, each sample carries a copy of the stack, and
# eight deep ones fill so much of the buffer that later copies are shortened.
DEEP = """
#include <sys/prctl.h>
FN void deep(int n) {
    if (n) deep(n - 1);
    else for (volatile int round = 0; round < 2; round++) { spin(0.4); prctl(PR_SET_NAME, "known"); }
    sink++;
}
int main(int argc, char **argv) { deep(atoi(argv[1]) - 1); }
"""


def deep_stack(recorder, folder, depth):
    """The stack of the second round. The first round's may be cut, but none is false."""
    stacks = record_c(recorder, folder, DEEP, arguments=[depth]).where(";leaf$")
    later = stacks.where("^known;")
    [((_, *known), count)] = later.counts.most_common(1)
    assert later.total - count <= MAX_CUT
    for _, *stack in stacks.counts:
        assert stack in (known, ["[truncated]", *known[len(known) - len(stack) + 1:]])
    return known


def test_a_stack_of_900_frames_is_whole(recorder, tmp_path):
    stack = deep_stack(recorder, tmp_path, 900)
    assert stack[0] == "_start" and stack.count("deep") == 900


def test_a_stack_of_100000_frames_keeps_its_newest_1024(recorder, tmp_path):
    assert deep_stack(recorder, tmp_path, 100_000) == ["[truncated]", *["deep"] * 1022, "spin", "leaf"]


@pytest.mark.parametrize("flags", ["0", "SA_ONSTACK"])
def test_a_signal_handler_stands_on_what_it_interrupted(recorder, tmp_path, flags):
    stacks = record_c(recorder, tmp_path, """
        #include <signal.h>
        FN void handler(int signal) { spin(0.4); }
        FN void interrupted(void) { raise(SIGUSR1); }
        int main(void) {
            sigaltstack(&(stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, NULL);
            sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = FLAGS}, NULL);
            interrupted();
        }""", f"-DFLAGS={flags}").where(";handler;spin;leaf$")
    # On a stack of its own, the first samples teach the daemon the way back to the other one.
    assert stacks.share(";main;interrupted;") > 0.9
    assert stacks.share(r";main;interrupted;|\[truncated\]") == 1


def test_threads_are_unwound_to_their_start_and_outlive_the_first(recorder, tmp_path):
    stacks = record_c(recorder, tmp_path, """
        #include <pthread.h>
        FN void *worker(void *unused) { spin(3); return NULL; }
        int main(void) {
            pthread_t thread;
            for (int i = 0; i < 2; i++) pthread_create(&thread, NULL, worker, NULL);
            pthread_exit(NULL);
        }""", "-pthread")
    assert stacks.share(";worker;spin;leaf$") > 0.95
    assert stacks.share(r"\[truncated\]") < 0.01


def test_a_huge_frame_does_not_hide_its_callers(recorder, tmp_path):
    stacks = record_c(recorder, tmp_path, """
        FN void huge(void) { volatile char big[1 << 20]; big[0] = 1; spin(0.5); sink += big[0]; }
        int main(void) { huge(); }""").where(";huge;spin;leaf$")
    assert stacks.share(";_start;.*;main;huge;") > 0.9


def test_every_stack_of_a_random_call_tree_is_its_own(recorder, tmp_path):
    """Each path spells a 20-bit number twice, so a stack that was merged with another cannot pass."""
    stacks = record_c(recorder, tmp_path, """
        FN void descend(unsigned long bits, int left);
        FN void zero(unsigned long bits, int left) { descend(bits, left); sink++; }
        FN void one(unsigned long bits, int left) { descend(bits, left); sink--; }
        FN void bottom(void) { for (int i = 0; i < 5000; i++) sink += i; }
        FN void descend(unsigned long bits, int left) {
            if (left) (bits & 1 ? one : zero)(bits >> 1, left - 1); else bottom();
        }
        int main(void) {
            for (unsigned long n = 0; n % 1024 || cpu() < 2; n++) descend(n % (1 << 20) * 0x100001, 40);
        }""").where(";bottom$")
    paths = ["".join(re.findall(r";(z|o)(?:ero|ne)\b", ";".join(stack))) for stack in stacks.counts]
    assert all(len(path) == 40 and path[:20] == path[20:] for path in paths)
    assert len(paths) > 0.98 * stacks.total > 1000
