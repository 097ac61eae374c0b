"""CPython with no flags: the distribution's own build, and in the matrix each release from 3.11 to 3.15."""
import os
import re
import struct
from pathlib import Path

import pytest
from harness import ROOT, Truth, compile_c, in_matrix, let_burn, line_of, need, run, runtime, wait_for

SHAPES = ROOT / "tests/system/python/shapes.py"
SYSTEM = Path("/usr/bin/python3")
RELEASES = ["3.11", "3.12", "3.13", "3.14", "3.15"]
FREE_THREADED = ["3.13t", "3.14t"]
ENOUGH = 30  # samples; each shape runs for about 100
# The program that a libpython build of the interpreter is.
LAUNCHER = "int Py_BytesMain(int, char **); int main(int c, char **v) { return Py_BytesMain(c, v); }"


def python(version):
    return SYSTEM if version == "system" else runtime(f"python-{version}", "python3")


def ask(interpreter, expression):
    return run(interpreter, "-c", f"import sys, sysconfig; print({expression})").stdout.strip()


def chain(*names):
    """A pattern for Python functions that follow one another with nothing between them."""
    return "".join(rf";{re.escape(name)} \([^;]*\)" for name in names)


NAMES = chain("<module>", "names", "Größe.計算", "Größe.計算.<locals>.𠮷", "burn")


def assert_reached_by(stacks, marker, pattern):
    """Nearly all the stacks that match `marker` are whole and match `pattern`."""
    marked = stacks.where(marker)
    assert marked.total >= ENOUGH, stacks
    assert marked.where(pattern).share(lambda stack: "[truncated]" not in stack) >= 0.9, marked


def lines_of(recorder):
    return recorder.json("top", "-i", recorder.recording, "--by", "line", "-n", 1000)["rows"]


def assert_line_is_known(recorder, name, text):
    line = line_of(SHAPES, re.escape(text))
    assert (name, line) in {(row["name"], row["line"]) for row in lines_of(recorder)}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return compile_c(SHAPES.with_name("native.c"), tmp_path_factory.mktemp("python") / "libnative.so",
                     "-shared", "-fPIC", "-fomit-frame-pointer")


@pytest.fixture(scope="module", params=["system", *in_matrix(*RELEASES, *FREE_THREADED)])
def shapes(request, recorder, library):
    """One recording of all the shapes, with its --vm-frames view and its lines."""
    stacks = recorder.record(python(request.param), SHAPES, library, "names", "constructor", "generators",
                             "coroutines", "callback", "reentry", "collector", "fork", "reuse", "deep",
                             "too_deep", "threads")
    stacks.version = request.param
    stacks.with_vm = recorder.export("-i", recorder.recording, "--vm-frames")
    stacks.lines = lines_of(recorder)
    return stacks


@pytest.mark.parametrize("version", ["system", *in_matrix(*RELEASES, "3.14t")])
def test_stacks_are_true_in_a_process_that_was_there_first(version, start_daemon, spawn, tmp_path):
    truth = Truth("python", tmp_path)
    process = spawn(python(version), truth.source, 600)
    let_burn(process.pid, 0.2)
    daemon = start_daemon("--register", "none")
    stacks = truth.record_pid(daemon, process.pid)
    truth.check_target(stacks, max_wrong=0.2, max_broken=0.1, min_named=90, min_tiny=20)


def test_a_frame_has_its_qualified_name_its_file_and_its_first_line(shapes):
    assert_reached_by(shapes, r";names \(", NAMES)
    assert_reached_by(shapes, r";names \(", rf";burn \([^;]*shapes\.py:{line_of(SHAPES, 'def burn')}\)")


def test_time_goes_to_the_line_that_spends_it(shapes):
    rows = [row for row in shapes.lines if row["name"] == "burn"]
    on_hot_line = sum(row["total"] for row in rows if row["line"] == line_of(SHAPES, "the hot line"))
    assert on_hot_line >= 0.8 * sum(row["total"] for row in rows) > 0, rows
    assert ("names", line_of(SHAPES, r"Größe\(\)\.")) in {(row["name"], row["line"]) for row in shapes.lines}


def test_the_eval_loop_is_self_time_unless_asked_for(shapes):
    assert not shapes.where("_PyEval_EvalFrameDefault").total
    assert shapes.where(r";names \(").self_share(r"^burn \(") >= 0.6
    assert shapes.with_vm.where(r";names \(").share(chain("burn") + ";_PyEval_EvalFrameDefault") >= 0.3


def test_a_constructor_is_called_by_its_caller(shapes):
    assert_reached_by(shapes, r";Point.__init__ \(", r";constructor \([^;]*(;python3[^;]*)*;Point.__init__")


def test_generators_and_coroutines_stand_under_what_resumed_them(shapes):
    assert_reached_by(shapes, r";inner_generator \(",
                      r";generators \(.*;outer_generator \(.*;inner_generator \([^;]*" + chain("burn"))
    assert_reached_by(shapes, r";inner_coroutine \(",
                      r";Handle._run \(.*;outer_coroutine \(.*;inner_coroutine \([^;]*" + chain("burn"))


def test_native_frames_stand_between_the_python_frames_around_them(shapes):
    assert_reached_by(shapes, r";called_back \(", r";__libc_start_main.*;callback \(.*;ffi_call;.*"
                      r";native_relay;.*;called_back \(.*;ffi_call;.*;native_even")


def test_entering_the_eval_loop_gives_no_false_caller(shapes):
    stacks = shapes.where(r";reentry \(|_key \(|_caller \(")
    crossed = re.compile("left_caller.*right_key|right_caller.*left_key|_caller .*_caller ")
    true = stacks.where(r"^[^[]*;reentry \(").where(lambda stack: not crossed.search(str(stack)))
    assert stacks.total >= 3 * ENOUGH
    assert true.total >= 0.98 * stacks.total, stacks


def test_the_collector_stays_visible(shapes):
    if shapes.version == "system":  # stripped: its time is its caller's
        assert shapes.where(r";collector \(").total >= ENOUGH
    else:
        assert shapes.where(r";collector \(").share("gc_collect") >= 0.4


def test_a_forked_child_has_the_frames_that_it_inherited(shapes):
    assert_reached_by(shapes, r";in_child \(", chain("<module>", "fork", "in_child", "burn"))


def test_a_recorded_child_has_its_frames_whichever_timer_meets_it_first(start_daemon):
    """History's timer is the faster, and history does not want the child."""
    daemon = start_daemon("--register", "none", "--hz", 997)
    stacks = daemon.record(SYSTEM, "-c", """if 1:
        import os, time
        def burn():
            end = time.thread_time() + 0.1
            while time.thread_time() < end: pass
        burn()
        for _ in range(12):
            os.waitpid(os.fork() or os._exit(burn() or 0), 0)""", hz=199)
    assert stacks.share(r"\[truncated\]") < 0.05 and stacks.share(r";burn \(") > 0.8, stacks


def test_threads_have_their_own_frames_with_and_without_the_gil(shapes):
    assert_reached_by(shapes, r";with_gil \(", chain("Thread.run", "with_gil", "burn"))
    assert_reached_by(shapes.where(lambda stack: not any("reuse" in frame for frame in stack)), ";native_odd",
                      chain("Thread.run", "without_gil"))


def test_a_reused_code_object_never_keeps_its_old_name(shapes):
    assert not shapes.where("made_evn.*native_odd|made_odd.*native_even|made_evn .<odd|made_odd .<evn").total
    assert shapes.where("made_evn.*native_even").total and shapes.where("made_odd.*native_odd").total


def test_a_deep_stack_is_whole_and_a_deeper_one_keeps_its_newest_frames(shapes):
    assert_reached_by(shapes, r";deep \(.*;burn \(", lambda stack: str(stack).count("'descend (") == 901)
    cut = shapes.where(r"^[^;]*;\[truncated\];descend \(")
    assert cut.where(chain("descend", "burn")).where(lambda stack: len(stack) > 1000).total >= ENOUGH, cut


@pytest.mark.parametrize("version", ["system", *in_matrix("3.15")])
def test_a_thread_is_found_among_thousands(version, recorder, library):
    stacks = recorder.record(python(version), SHAPES, library, "crowd", "callback")
    assert_reached_by(stacks, ";native_relay", r";callback \(.*;native_relay;.*;called_back \(")


@pytest.mark.parametrize("version", in_matrix("3.12", "3.13", "3.14", "3.15"))
def test_perf_trampolines_give_no_frame_twice(version, recorder, library):
    stacks = recorder.record(python(version), "-X", "perf", SHAPES, library, "names", "callback")
    assert_reached_by(stacks, r"names ", NAMES)
    assert_reached_by(stacks, r";called_back \(", r";__libc_start_main.*;callback \(.*;native_relay;")
    assert not stacks.where("py::|burn.*burn").total


@pytest.mark.parametrize("version", ["system", *in_matrix("3.11", "3.12", "3.13", "3.14")])
def test_libpython_is_read_like_the_static_build(version, recorder, library, tmp_path):
    folder, home = ask(python(version), "sysconfig.get_config_var('LIBDIR'), sys.prefix").split()
    name = ask(python(version), "'libpython%d.%d.so.1.0' % sys.version_info[:2]")
    shared = Path(folder, name)
    if not shared.exists():
        pytest.skip(f"{shared} is not installed")
    launcher = compile_c(LAUNCHER, tmp_path / "launcher", shared, f"-Wl,-rpath,{folder}")
    stacks = recorder.record(launcher, SHAPES, library, "callback", env={"PYTHONHOME": home})
    assert_line_is_known(recorder, "called_back", "native.native_even(SECONDS)")
    assert_reached_by(stacks, ";native_even", r";callback \(.*;native_relay;.*;called_back \(")


@pytest.mark.parametrize("version", in_matrix(*RELEASES))
def test_a_stripped_build_is_read(version, recorder, library, tmp_path):
    home = python(version).parents[1]
    run(need("strip"), "-o", tmp_path / "stripped", python(version))
    stacks = recorder.record(tmp_path / "stripped", SHAPES, library, "names",
                             env={"PYTHONHOME": str(home), "LD_LIBRARY_PATH": str(home / "lib")})
    assert_reached_by(stacks, r";names \(", NAMES)
    assert_line_is_known(recorder, "burn", "the hot line")


@pytest.mark.parametrize("version", in_matrix("3.13", "3.15"))
def test_a_subinterpreter_stands_under_its_caller(version, recorder, library):
    stacks = recorder.record(python(version), SHAPES, library, "subinterpreter")
    assert_reached_by(stacks, r";inside \(", r";subinterpreter \(.*" + chain("<module>", "inside"))


@pytest.mark.parametrize("version", in_matrix("3.13", "3.14", "3.15"))
def test_the_experimental_jit_keeps_its_python_frames(version, recorder, library):
    stacks = recorder.record(python(version), SHAPES, library, "names", env={"PYTHON_JIT": "1"})
    assert stacks.where(NAMES).total >= ENOUGH


def test_an_unknown_release_keeps_its_native_stacks_and_is_told_the_remedy(daemon, spawn, tmp_path):
    address = int(re.search(r"(\w+) \w Py_Version", run(need("nm"), "-D", SYSTEM).stdout)[1], 16)
    segments = re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", run(need("readelf"), "-lW", SYSTEM).stdout)
    offset = next(address - start + at for at, start, size in ([int(n, 16) for n in row] for row in segments)
                  if 0 <= address - start < size)
    image = bytearray(SYSTEM.read_bytes())
    struct.pack_into("<I", image, offset, 0x036300f0)
    future = tmp_path / "python3.99"
    future.write_bytes(image)
    future.chmod(0o755)

    environment = {**os.environ, "PYTHONHOME": ask(SYSTEM, "sys.prefix")}
    process = spawn(future, "-c", "while True: pass", env=environment)
    let_burn(process.pid, 0.3)
    wait_for(lambda: re.search(r"3\.99\.0.*-X perf", daemon.ctl("ps", "--pid", process.pid).stdout),
             "ps to give the remedy")
    assert daemon.export("--pid", process.pid).share("Py_BytesMain.*_PyEval_EvalFrameDefault") >= 0.5
