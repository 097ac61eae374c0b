"""Java with no flags: the distribution's JDK, and in the matrix JDK 21 and 25."""
import functools
import re
import shutil

import pytest
from harness import MAX_CUT, ROOT, Truth, compile_c, in_matrix, let_burn, line_of, need, run, runtime

SOURCES = ROOT / "tests/system/java"
MILLISECONDS = 200  # of CPU time for each shape
ENOUGH = 30  # samples
VERSIONS = ["system", *in_matrix("21", "25")]
MODES = {"default": [], "interpreter": ["-Xint"], "c1": ["-XX:TieredStopAtLevel=1"]}
# Compilation in the foreground has a shape reach its tier however busy the machine is.
# An inlined method's call to a stub is placed only approximately.
SHAPE_MODES = {"default": ["-Xbatch", "-XX:CompileCommand=dontinline,Shapes::power"],
               "interpreter": ["-Xint"]}
# `step` is a small part of `calls`, and native code of an interpreted `jni`, so those run for longer.
SHAPES = ["lines", "names", "lambdas", "handles", *["calls"] * 3, "intrinsics", *["jni"] * 2, "exceptions",
          "deoptimised", "unloading", "deep", "tooDeep"]
MAIN = r"^[^[]*;JavaMain;.*;Shapes\.main;Shapes\.run"


def home(version):
    return (need("javac") if version == "system" else runtime(f"jdk-{version}", "javac")).resolve().parents[1]


def java(version):
    return home(version) / "bin/java"


def chain(*names):
    """A pattern for methods of one class that follow one another with nothing between them."""
    return "".join(rf";\w+\.{name}" for name in names) + "(;|$)"


def assert_reached_by(stacks, marker, pattern, share=0.95):
    """Nearly all the stacks that match `marker` match `pattern`. Of few samples, one that is cut would
    use up the margin, so MAX_CUT of those are excused."""
    marked = stacks.where(marker)
    assert marked.total >= ENOUGH, stacks
    good = marked.where(pattern)
    cut = marked.where(lambda stack: "[truncated]" in stack and stack not in good.counts)
    assert good.total >= share * (marked.total - min(cut.total, MAX_CUT)), marked


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """build(source, version) compiles a file once, and returns its class path."""
    @functools.cache
    def compiled(source, version="system", *options):
        folder = tmp_path_factory.mktemp("classes")
        run(home(version) / "bin/javac", "-J-XX:TieredStopAtLevel=1", "-encoding", "UTF-8", *options,
            "-d", folder, source)
        return folder
    return compiled


@pytest.fixture(scope="module")
def truth(tmp_path_factory):
    return Truth("java", tmp_path_factory.mktemp("truth"))


@pytest.fixture(scope="module")
def record_shapes(recorder, build):
    classes = build(SOURCES / "Shapes.java")
    headers = home("system") / "include"
    library = compile_c(SOURCES / "native.c", classes / "libnative.so", "-shared", "-fPIC",
                        "-fomit-frame-pointer", "-I", headers, "-I", headers / "linux")
    return lambda command, *shapes: recorder.record(*command, "-cp", classes, "Shapes", library, MILLISECONDS,
                                                    *shapes)


@pytest.fixture(scope="module", params=VERSIONS)
def version(request):
    return request.param


@pytest.fixture(scope="module", params=SHAPE_MODES)
def shapes(request, version, recorder, record_shapes):
    """One recording of all the shapes, with its other views."""
    stacks = record_shapes([java(version), *SHAPE_MODES[request.param]], *SHAPES)
    stacks.is_compiled = request.param != "interpreter"
    stacks.with_vm = recorder.export("-i", recorder.recording, "--vm-frames")
    stacks.with_tiers = recorder.export("-i", recorder.recording, "--tiers")
    stacks.lines = recorder.json("top", "-i", recorder.recording, "--by", "line")["rows"]
    return stacks


@pytest.mark.parametrize("mode", MODES)
def test_stacks_are_true_in_a_process_that_was_there_first(version, mode, truth, build, start_daemon, spawn):
    process = spawn(java(version), *MODES[mode], "-cp", build(truth.source), "Main", 600)
    let_burn(process.pid, 0.3 if mode == "interpreter" else 1.5)
    daemon = start_daemon("--register", "none")
    stacks = truth.record_pid(daemon, process.pid)
    truth.check_target(stacks, max_wrong=0.5, max_broken=0.2, min_named=90,
                       min_tiny=20 if mode == "interpreter" else 0)


def test_inlined_methods_are_frames_like_any_other(shapes):
    assert_reached_by(shapes, r"\.lines;.*burn", MAIN + chain("lines", "outer", "inner", "burn"))


def test_a_frame_has_its_tier(shapes):
    tier = "c2" if shapes.is_compiled else "interpreter"
    assert shapes.with_tiers.where(r"\.lambdas.*burn").self_share(rf"burn.*{tier}") >= 0.5


def test_time_goes_to_the_line_that_spends_it(shapes):
    def time_in(name, *lines):
        rows = [row for row in shapes.lines if row["name"] == name and row["file"] == "Shapes.java"]
        return sum(row["total"] for row in rows if row["line"] in lines) / sum(row["total"] for row in rows)
    hot = line_of(SOURCES / "Shapes.java", "the hot line")
    assert time_in("Shapes.burn", hot - 1, hot) >= 0.9
    assert shapes.is_compiled or time_in("Shapes.burn", hot) >= 0.3
    assert time_in("Shapes.outer", line_of(SOURCES / "Shapes.java", "outer calls")) >= 0.9


def test_a_name_may_have_any_character(shapes):
    assert_reached_by(shapes, r"\.names;.*burn", chain("names", "größe𝒳", "burn"))


def test_the_glue_of_lambdas_and_method_handles_is_hidden_unless_asked_for(shapes):
    assert_reached_by(shapes, r"\.lambdas;.*burn", chain("lambdas", r"lambda\$static\$\d+", "burn"))
    assert_reached_by(shapes, r"\.handles;.*burn", chain("handles", "inner", "burn"))
    assert_reached_by(shapes.with_vm, r"\.lambdas;.*burn", r";Shapes\$\$Lambda\.applyAsInt;")


def test_prologues_epilogues_and_dispatch_stubs_have_their_true_callers(shapes):
    assert_reached_by(shapes, r"\.step\b", MAIN + r";Shapes.calls;Shapes.dispatch;Shapes\$\w+\.step", 0.99)
    assert_reached_by(shapes, r"\.dispatch\b", MAIN + chain("calls", "dispatch"), 0.99)
    machinery = "vtable" if shapes.is_compiled else r"step;Interpreter: method entry"
    assert shapes.with_vm.where(r"\.dispatch;.*" + machinery).total >= 3


def test_intrinsics_stand_under_their_callers(shapes):
    assert_reached_by(shapes, r"\.intrinsics;", MAIN)
    assert_reached_by(shapes, r"(?i);(libm|d)(sin|pow)\b", r"\.intrinsics;Shapes\.power;")


def test_native_frames_stand_between_the_java_frames_around_them(shapes):
    down = MAIN + r";Shapes.jni;Shapes.intoNative;Java_Shapes_intoNative;"
    assert_reached_by(shapes, r"\.backInJava", down + r"jni_CallStaticIntMethod;.*" + chain("backInJava"))
    assert shapes.where(down + "native_burn").total >= 3


def test_the_vms_own_frames_stand_under_the_method_that_called_it(shapes):
    assert_reached_by(shapes, "fill_in_stack_trace",
                      MAIN + r".*;java.lang.Throwable.fillInStackTrace;Java_\w+;JVM_FillInStackTrace;")
    assert_reached_by(shapes, r"\.thrower", MAIN + chain("exceptions", "thrower"))


def test_a_deoptimised_frame_keeps_its_inlined_methods(shapes):
    assert_reached_by(shapes, r"\.afterDeoptimisation;Shapes\.burn",
                      MAIN + chain("deoptimised", "doomed", "inlinedInDoomed", r"lambda\S+", "burn"))
    tier = r"c[12]" if shapes.is_compiled else "interpreter"
    assert_reached_by(shapes.with_tiers, r"\.afterDeoptimisation.*burn", rf"\.inlinedInDoomed[^;]*{tier}")


def assert_copies_keep_apart(stacks):
    assert not stacks.where(r"runs(\d);.*Copy(?!\1)\d").total
    assert_reached_by(stacks, r"runCopy;.*burn", r"runs(\d);Shapes.runCopy;Shapes\$Copy\1.applyAsInt", 0.5)


def test_an_unloaded_class_never_lends_its_name_to_the_next(shapes):
    assert_copies_keep_apart(shapes)


def test_a_deep_stack_is_whole_and_a_deeper_one_keeps_its_newest_frames(shapes):
    assert_reached_by(shapes, r"\.deep;.*burn", lambda stack: stack.count("Shapes.descend") == 901)
    cut = shapes.where(r"^[^;]*;\[truncated\];Shapes\.descend")
    assert cut.where(chain("descend", "burn")).where(lambda stack: len(stack) > 1000).total >= ENOUGH, cut


@pytest.mark.parametrize("options", [
    "-XX:+UseZGC -Xmx64m",
    "-XX:+UseSerialGC -XX:-UsePerfData -XX:+PreserveFramePointer -XX:-TieredCompilation",
    "-XX:+UseG1GC -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints -Xshare:off",
])
def test_other_collectors_and_options_are_read(version, options, record_shapes):
    stacks = record_shapes([java(version), "-Xbatch", *options.split()],
                           "calls", "calls", "allocation", "unloading")  # `step` is a small part of `calls`
    assert_reached_by(stacks, r"\.step\b", MAIN + chain("calls", "dispatch"))
    assert_reached_by(stacks, r"\.allocation\b", MAIN + chain("allocation"))
    assert_copies_keep_apart(stacks)


def test_a_stripped_jvm_is_read(version, record_shapes, tmp_path):
    copy = tmp_path / "jdk"
    shutil.copytree(home(version), copy, ignore=shutil.ignore_patterns("jmods", "*.zip", "*.jsa", "man"),
                    ignore_dangling_symlinks=True)
    run(need("strip"), copy / "lib/server/libjvm.so")
    stacks = record_shapes(["env", f"LD_LIBRARY_PATH={home(version).parent}", copy / "bin/java"],
                           "lines", "unloading")
    shutil.rmtree(copy)
    assert_reached_by(stacks, r"\.lines;.*burn", "^[^[]*" + chain("main", "run", "lines", "outer", "inner"))
    assert_copies_keep_apart(stacks)


@pytest.mark.matrix
@pytest.mark.parametrize("major, options", [
    ("21", ""), ("21", "-Xint"), ("25", ""), ("25", "-XX:+UseZGC -Xmx64m")])
def test_a_virtual_thread_has_its_frozen_frames_and_its_carrier(major, options, recorder, build):
    stacks = recorder.record(java(major), *options.split(), "-cp", build(SOURCES / "Virtual.java", "21"),
                             "Virtual", 500 if options == "-Xint" else 2000)
    whole = stacks.where(r"\.work$").where(lambda stack: "[truncated]" not in stack)
    assert whole.total >= max(ENOUGH, 0.8 * stacks.where(r"\.work$").total), stacks

    def is_true(stack):
        depth = 101 if "Virtual.bottom" in stack else 51
        carried = r"ForkJoinWorkerThread.run;.*Continuation.run;.*VirtualThread.run;.*Virtual.task;"
        return stack.count("Virtual.descend") == depth and re.search(carried, ";".join(stack))
    assert whole.share(is_true) >= 0.98, whole


@pytest.mark.matrix
@pytest.mark.parametrize("major", ["21", "25"])
def test_foreign_calls_and_their_callbacks_share_a_stack(major, recorder, build):
    classes = build(SOURCES / "Foreign.java", major, "--enable-preview", "--release", major)
    stacks = recorder.record(java(major), "--enable-preview", "--enable-native-access=ALL-UNNAMED",
                             "-cp", classes, "Foreign", 150)
    assert_reached_by(stacks, r"Foreign\.compare",
                      r"^[^[]*;Foreign.main;Foreign.sort;.*qsort.*;Foreign.compare")


def test_javac_has_whole_stacks(version, recorder, tmp_path):
    stacks = recorder.record(home(version) / "bin/javac", "-encoding", "UTF-8", "-d", tmp_path,
                             SOURCES / "Shapes.java")
    assert_reached_by(stacks, r"com\.sun\.tools\.javac\.",
                      r"^[^[]*;JavaMain;.*;com.sun.tools.javac.Main.main;")


def test_ps_gives_the_runtime_and_its_version(version, truth, build, daemon, spawn):
    release = re.search(r'JAVA_VERSION="([\d.]+)', (home(version) / "release").read_text())[1]
    process = spawn(java(version), "-cp", build(truth.source), "Main", 600)
    let_burn(process.pid, 0.5)
    assert f"java {release}" in daemon.ctl("ps", "--pid", process.pid).stdout
