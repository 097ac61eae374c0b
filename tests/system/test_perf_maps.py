"""Perf maps and jitdumps, as real programs write them and as they go wrong."""
import re
import shutil
import signal
import subprocess

import pytest
from harness import DEADLINE, let_burn, need, read_line, run, runtime, wait_for
from javascript import INTERPRETER_ONLY, PERF_MAP_FLAGS
from tiny_jit import PRIVATE_TMP, UNKNOWN, assert_named, names_under, publish, record_steps


def test_a_reused_address_has_the_name_of_its_time(recorder, jit):
    stacks = record_steps(recorder, jit, *[publish("one"), "first", publish("two"), "second"] * 3)
    assert_named(stacks, "run_first", "one")
    assert_named(stacks, "run_second", "two")


def test_functions_that_node_makes_and_drops_keep_their_own_names(recorder):
    script = """
        const make = name => new Function(`return function ${name}() {
            let s = 0; for (let i = 0; i < 30000; i++) s += i; return s; }`)();
        function callEven(f) { return f(); }
        function callOdd(f) { return f(); }
        for (let i = 0; process.cpuUsage().user < 2e6; i++) {
            for (let j = 0; j < 20; j++)
                i % 2 ? callOdd(make(`odd${i}_${j}`)) : callEven(make(`even${i}_${j}`));
            gc();
        }"""
    stacks = recorder.record(*PRIVATE_TMP, need("node"), *PERF_MAP_FLAGS, *INTERPRETER_ONLY, "--expose-gc",
                             "-e", script, options=["--no-introspect"])
    called = stacks.where(r";call(Even|Odd) [^;]*;(even|odd|\[unknown)")
    assert called.total > 200, stacks
    assert called.share(r";callEven [^;]*;odd|;callOdd [^;]*;even") == 0, called
    assert called.share(r";(even|odd)\d+_") > 0.95, called


def test_a_torn_line_counts_once_it_is_whole(recorder, jit):
    stacks = record_steps(recorder, jit, 'printf "$CODE 10 hal" > $MAP', "first",
                          "echo ves >> $MAP", "second")
    assert set(names_under(stacks, "run_first")) <= {UNKNOWN, "halves"}
    assert_named(stacks, "run_second", "halves")


def test_numbers_may_be_spelled_in_any_usual_way(recorder, jit):
    stacks = record_steps(recorder, jit, r'printf "0x$CODE 0x10 one\r\n" > $MAP', "first",
                          r'printf "%016X 1F two\n" 0x$CODE >> $MAP', "second")
    assert_named(stacks, "run_first", "one")
    assert_named(stacks, "run_second", "two")


def test_a_map_rewritten_to_the_same_size_gives_the_new_names(recorder, jit):
    stacks = record_steps(recorder, jit, publish("one"), "first", "sleep 0.05",
                          'echo "$CODE 10 two" > $MAP', "second")
    assert_named(stacks, "run_first", "one", at_least=0)
    assert_named(stacks, "run_second", "two", at_least=0.8)


def test_a_late_map_is_picked_up(start_daemon, spawn, jit):
    """The daemon finds the process without a map, and looks again while it lives."""
    daemon = start_daemon("--hz", 997)
    process = spawn(*PRIVATE_TMP, jit, "first", "echo; read go", publish("late"), "second", "second",
                    "echo; read go", stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    read_line(process)
    assert_named(daemon.export("--pid", process.pid), "run_first", UNKNOWN)
    process.stdin.write(b"\n")
    read_line(process)
    stacks = daemon.export("--pid", process.pid)
    assert_named(stacks, "run_second", "late", at_least=0.8)


def test_a_stale_map_s_names_are_never_used(recorder, jit):
    leave_stale = 'echo "$CODE 10 stale" > old; touch -d "1 hour ago" old; mv old $MAP'
    stacks = record_steps(recorder, jit, leave_stale, "first", 'echo "1000 10 elsewhere" >> $MAP', "first",
                          publish("fresh"), "second")
    assert set(names_under(stacks, "run_first")) == {UNKNOWN}
    assert_named(stacks, "run_second", "fresh")


def test_a_forked_child_s_inherited_code_is_named(start_daemon, spawn, jit):
    """The child waits to be asked about: its /tmp, and so its map, would go with it."""
    daemon = start_daemon("--hz", 997)
    process = spawn(*PRIVATE_TMP, jit, publish("inherited"), "fork", "first", publish("own"), "second",
                    "echo $PPID; read go", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    stacks = daemon.export("--pid", int(read_line(process)))
    assert_named(stacks, "run_first", "inherited")
    assert_named(stacks, "run_second", "own", at_least=0.8)


def test_a_child_s_map_that_went_with_its_tmp_is_not_replaced_by_its_parent_s(start_daemon, spawn, jit):
    daemon = start_daemon("--hz", 997)
    process = spawn(*PRIVATE_TMP, jit, publish("inherited"), "fork", "first", "echo $PPID; read go",
                    publish("own"), "second", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    child = int(read_line(process))
    assert_named(daemon.export("--pid", child), "run_first", "inherited")
    daemon.process.send_signal(signal.SIGSTOP)
    process.communicate(b"\n", timeout=DEADLINE)
    daemon.process.send_signal(signal.SIGCONT)
    assert_named(daemon.export("--pid", child), "run_second", "own", at_least=0)


def test_code_in_a_memfd_is_named(recorder, jit):
    stacks = record_steps(recorder, jit, publish("one"), "first", env={"IN_MEMFD": "1"})
    assert_named(stacks, "run_first", "one")


def test_a_container_is_named_up_to_its_last_sample(recorder, jit):
    stacks = recorder.record("unshare", "-pf", "--mount-proc", *PRIVATE_TMP, jit, "nobody",
                             f"umask 077; {publish('inside')}; test $MAP = /tmp/perf-1.map", "first")
    assert_named(stacks, "run_first", "inside", at_least=1)


def test_a_chroot_is_named_from_its_own_files(recorder, jit, tmp_path):
    for program in (jit, need("sh")):
        for library in re.findall(r"/\S+", run("ldd", program, check=False).stdout):
            run("cp", "--parents", library, tmp_path)
    (tmp_path / "bin").mkdir()
    (tmp_path / "tmp").mkdir()
    shutil.copy(need("sh"), tmp_path / "bin/sh")
    shutil.copy(jit, tmp_path)
    # The link is absolute, so it means something else outside the root.
    stacks = recorder.record("sh", "-c", 'ln -s /names tmp/perf-$$.map; exec chroot . /jit "$0" first',
                             publish("inside"), cwd=tmp_path)
    assert_named(stacks, "run_first", "inside")


def test_lines_after_a_hole_of_100_gb_count(recorder, jit):
    stacks = record_steps(recorder, jit, "truncate -s 100G $MAP", publish("beyond"), "first")
    assert_named(stacks, "run_first", "beyond")


def figure(pid, file, key):
    with open(f"/proc/{pid}/{file}") as lines:
        return int(re.search(rf"{key}:\s*(\d+)", lines.read())[1])


def test_a_growing_map_is_read_once_and_not_kept(start_daemon, spawn, jit):
    megabytes, rounds = 12, 8
    grow = f"(seq -f '1000 100 {'superseded ' * 10}%.0f' 999999 | head -c {megabytes}M; echo) >> $MAP"
    daemon = start_daemon("--hz", 499)
    process = spawn(*PRIVATE_TMP, jit, publish("one"), "first", "first", "echo; read go",
                    *[grow, "first"] * rounds, publish("two"), *["second"] * 1000,
                    stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    read_line(process)
    daemon.export()
    read_before, memory_before = figure(daemon.pid, "io", "rchar"), figure(daemon.pid, "status", "RssAnon")
    process.stdin.write(b"\n")
    process.stdin.flush()
    wait_for(lambda: daemon.export("--pid", process.pid).where("run_second;two").total, "the last name")

    written = megabytes * rounds << 20
    assert figure(daemon.pid, "io", "rchar") - read_before < 2 * written
    daemon.skip_if_sanitized()
    assert (figure(daemon.pid, "status", "RssAnon") - memory_before) << 10 < written / 3


def test_node_s_jitdump_names_its_functions(recorder):
    # V8 writes the file in blocks of 2 MB, which the many small functions fill.
    script = """
        function hot() { let s = 0; for (let i = 0; i < 1e5; i++) s += i; return s; }
        hot();
        for (let i = 0; i < 12000; i++) new Function(`return ${i}`)();
        while (process.cpuUsage().user < 1.5e6) hot();"""
    stacks = recorder.record(*PRIVATE_TMP, need("node"), "--perf-prof", "--interpreted-frames-native-stack",
                             *INTERPRETER_ONLY, "-e", script, options=["--no-introspect"])
    assert stacks.self_share(r"^hot ") > 0.25, stacks


@pytest.mark.parametrize("spoil, name", [
    pytest.param("true", "dumped", id="sound"),
    pytest.param("truncate -s -3 jit-1.dump", UNKNOWN, id="cut inside the record"),
    pytest.param("truncate -s 100G jit-1.dump", "dumped", id="sparse file"),
    pytest.param("chown 12345 jit-1.dump", UNKNOWN, id="another user's file"),
    pytest.param("chmod 600 jit-1.dump", UNKNOWN, id="root-only file"),
])
def test_a_jitdump_counts_as_far_as_it_is_whole_and_the_user_s(recorder, jit, spoil, name):
    stacks = record_steps(recorder, jit, "dump", spoil, "nobody", "map", "first")
    assert_named(stacks, "run_first", name)


def test_jcmd_s_second_map_replaces_its_first(recorder, spawn, tmp_path):
    (tmp_path / "Two.java").write_text("""
        public class Two {
            static volatile long sum;
            static void early() { for (int i = 0; i < 100000; i++) sum += i; }
            static void late() { for (int i = 0; i < 100000; i++) sum -= i; }
            public static void main(String[] words) throws Exception {
                while (System.in.available() == 0) early();
                for (;;) late();
            }
        }""")
    run(need("javac"), "Two.java", cwd=tmp_path)
    java = spawn(need("java"), "-XX:+PreserveFramePointer", "-XX:-Inline", "-XX:TieredStopAtLevel=1", "Two",
                 cwd=tmp_path, stdin=subprocess.PIPE, bufsize=0)
    for method in ("early", "late"):
        let_burn(java.pid, 0.7)
        run(need("jcmd"), java.pid, "Compiler.perfmap")
        stacks = recorder.record_pid(java.pid, 1, options=["--no-introspect"])
        assert stacks.self_share(rf"^Two\.{method}$") > 0.7, stacks
        java.stdin.write(b"next")


@pytest.mark.matrix
@pytest.mark.parametrize("python", ["python-3.12", "python-3.14"])
def test_a_python_child_s_inherited_frames_are_named(recorder, python):
    script = """if True:
        import os, time
        def in_child():
            while time.process_time() < 0.5: sum(range(10000))
        def forking():
            os.wait() if os.fork() else in_child()
        forking()"""
    stacks = recorder.record("unshare", "--mount", "sh", "-ec", 'mount -t tmpfs tmpfs /tmp; exec "$@"', "-",
                             runtime(python), "-X", "perf", "-c", script, options=["--no-introspect"])
    assert stacks.share(r";<module> .*;forking .*;in_child ") > 0.7, stacks
