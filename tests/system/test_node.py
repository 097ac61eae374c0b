"""Node.js with no flags for profd's sake: versions, tiers, names, lines, mixed stacks, real programs."""
import base64
import json
import os
import re
import shutil
import signal
import subprocess
import time
from array import array
from pathlib import Path

import pytest

from harness import (NOBODY, ROOT, TRUTH_SECONDS, Truth, compile_c, in_matrix, let_burn, line_of, need,
                     profctl, read_line, run, runtime, wait_for)
from javascript import EVERY_NODE, MAJORS, PERF_MAP_FLAGS, TIERS, bundle, node_builds, node_in_tier, node_of

PROGRAMS = Path(__file__).parent / "node"
WITH_MAGLEV = (24, 26)
# A full run is held to the targets. In a short one, start-up and a few samples weigh five times as much.
FULL_SECONDS, TARGETS = 10, {"max_wrong": 0.2, "min_named": 95}
IS_FULL = TRUTH_SECONDS >= FULL_SECONDS
SECONDS = TRUTH_SECONDS if IS_FULL else 2
LIMITS = TARGETS if IS_FULL else {"max_wrong": 1, "min_named": 80}
BROKEN = r"\[unknown\]|\[truncated\]"


def builds_and_tiers(tiers):
    return [*(("installed", tier) for tier in tiers if tier != "maglev"),
            *in_matrix(*((f"node-{major}", tier) for major in MAJORS
                         for tier in tiers if tier != "maglev" or major in WITH_MAGLEV))]


def line_tagged(path, tag):
    return line_of(path, f"// {re.escape(tag)}$")


def rows_by_line(recorder, name):
    top = json.loads(profctl("top", "-i", recorder.recording, "--by", "line", "--json").stdout)
    return [row for row in top["rows"] if row["name"] == name]


@pytest.mark.parametrize("build, tier", builds_and_tiers(TIERS))
def test_stacks_are_true_in_every_tier(recorder, tmp_path, build, tier):
    """The installed Node with no flags always gets a full run. Its leaves work for longer: on a busy machine,
    functions that only call others truly take 0.3% of the time, which the score counts as wrong."""
    is_promoted = (build, tier) == ("installed", "default") and not IS_FULL
    seconds, work, limits = (FULL_SECONDS, 10, TARGETS) if is_promoted else (SECONDS, 1, LIMITS)
    truth = Truth("js", tmp_path, work=work)
    stacks = truth.record(recorder, *node_in_tier(build, tier), truth.source, seconds=seconds)
    truth.check(stacks, min_tiny=10, **limits)
    if tier != "default":
        leaves = recorder.export("-i", recorder.recording, "--tiers").where(r"_(spin|tiny) [^;]*$")
        assert leaves.self_share(rf"\[{tier}\]$") > 0.7, leaves


@pytest.mark.matrix
@pytest.mark.parametrize("major", (18, 26))
def test_a_stripped_build_under_another_name_is_read_too(recorder, tmp_path, major):
    home = runtime(f"node-{major}").parents[1]
    library = next(home.glob("lib/libnode.so.*"))
    run("strip", "-o", tmp_path / "engine.bin", library)
    program = shutil.copy(home / "bin/node", tmp_path / "service")
    truth = Truth("js", tmp_path)
    stacks = truth.record(recorder, "env", f"LD_LIBRARY_PATH={home}/lib", f"LD_PRELOAD={tmp_path}/engine.bin",
                          program, truth.source, seconds=SECONDS)
    truth.check(stacks, min_tiny=10, **LIMITS)
    assert stacks.share(r"engine\.bin\+0x") > 0
    assert recorder.export("-i", recorder.recording, "--vm-frames").share("Builtins_JSEntryTrampoline") > 0.8


def reverse_builtin_entries(pid):
    """An isolate's table of entry points is the first long run of aligned pointers to code."""
    with open(f"/proc/{pid}/maps") as maps:
        rows = [(*(int(bound, 16) for bound in line.split()[0].split("-")), line.split()[1]) for line in maps]
    code = [range(start, end, 32) for start, end, access in rows if "x" in access]
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        for start, end in [row[:2] for row in rows if row[2] == "rw-p"]:
            words, length = array("Q", os.pread(memory.fileno(), min(end - start, 16 << 20), start)), 0
            for index, word in enumerate(words):
                if word and any(word in region for region in code):
                    length += 1
                elif length > 1500:
                    first = index - length + 1  # the others are measured from the first, which stays
                    return os.pwrite(memory.fileno(), words[first:index][::-1].tobytes(), start + 8 * first)
                else:
                    length = 0


def test_one_user_s_altered_process_cannot_misname_the_builtins_of_another_s(start_daemon, spawn,
                                                                             public_path):
    node = shutil.copy(need("node"), public_path)
    altered = spawn(node, "-e", "(function spin() { console.log(); for (;;); })()", user=NOBODY,
                    cwd=public_path, stdout=subprocess.PIPE)
    read_line(altered)
    let_burn(altered.pid, 0.3)
    assert reverse_builtin_entries(altered.pid)
    daemon = start_daemon()
    wait_for(lambda: daemon.export("--pid", altered.pid).where(r";spin \(").total, "its heap to be read")
    altered.send_signal(signal.SIGSTOP)
    hypot = """for (const began = process.cpuUsage(); process.cpuUsage(began).user < 6e5;)
                   for (let i = 1e4; i--;) Math.hypot(i, 1, 2, 3, 4, 5, 6, 7)"""
    stacks = daemon.record(node, "--jitless", "-e", hypot, view=["--vm-frames"])
    assert stacks.share("Builtins_MathHypot") > 0.2, stacks


@pytest.mark.parametrize("build", node_builds(26))
def test_a_frameless_handler_does_not_hide_its_function(recorder, tmp_path, build):
    script = tmp_path / "inner.js"
    script.write_text("""
        function inner() { var s = 0; for (var i = 0; i < 100000; i++) s += i * i; return s; }
        function trivial() { return inner(); }
        for (var i = 0; i < 2000; i++) trivial();""")
    stacks = recorder.record(node_of(build), script).where(r";trivial \(")
    assert stacks.total > 50 and stacks.self_share(r"^trivial \(") < 0.03, stacks


@pytest.mark.parametrize("build", EVERY_NODE)
def test_a_process_that_warmed_up_before_profd_started_is_named(start_daemon, spawn, tmp_path, build):
    truth = Truth("js", tmp_path)
    process = spawn(node_of(build), truth.source, 600)
    let_burn(process.pid, 1)
    daemon = start_daemon("--hz", 997)
    since = []
    if not IS_FULL:  # a daemon that is short of CPU cuts its first samples
        wait_for(lambda: daemon.export("--pid", process.pid).where("node::Start.*_spin").total, "a stack")
        since = ["--since", f"@{time.time() + 0.1}"]
    let_burn(process.pid, SECONDS)
    truth.check(daemon.export("--pid", process.pid, *since), min_tiny=10, **LIMITS)
    assert daemon.running(process.pid)["runtime"].startswith("node")


@pytest.mark.parametrize("build", EVERY_NODE)
def test_no_name_is_wrong_among_closure_churn_and_compacting_collections(recorder, build):
    stacks = recorder.record(node_of(build), "--expose-gc", "--compact-on-every-full-gc",
                             PROGRAMS / "churn.js", SECONDS)
    churned = stacks.where(r"(inner|outer|script)\d{6}")

    def is_wrong(stack):
        text = ";".join(stack)
        return len(set(re.findall(r"(?:inner|outer|script)(\d{6})", text))) > 1 or re.search(
            r"inner\d+ [^;]*;.*(driver|outer)|;round [^;]*;inner|outer\d+ .*outer\d+ ", text)
    assert churned.total > 50 and len(set(re.findall(r"outer\d+", churned.text))) > 10, stacks
    assert churned.where(is_wrong).total == 0, churned.where(is_wrong)


@pytest.mark.parametrize("build", EVERY_NODE)
def test_functions_have_the_names_and_places_that_devtools_shows(recorder, build):
    script = PROGRAMS / "names.js"
    stacks = recorder.record(node_of(build), script, hz=2999)
    expected = {f"{name} ({script}:{line_tagged(script, name)})"
                for name in re.findall(r"(?m)^.*spin\(\).* // (.*)$", script.read_text())}
    assert len(expected) == 16
    expected |= {
        "crowded (<eval>:1)", "tagged (tagged-by-comment.js:1)", "made (<eval>:3)",
        "fromCons (a-long-first-half-40-and-a-second.js:3)", "fromSlice (the-sliced-file-name.js:3)",
        "fromThin (thin-40file-name.js:3)", "fromWide (ширина.js:3)", "fromExternal (external.js:3)",
        "shifted (shifted.js:103)", f"fromModule ({PROGRAMS}/a module.mjs:2)"}
    callers = {stack[-2] for stack in stacks.counts if stack[-1].startswith("spin (")}
    assert expected - callers == set(), callers - expected


@pytest.mark.parametrize("build, tier", builds_and_tiers(list(TIERS)[1:]))
def test_time_goes_to_the_line_that_takes_it(recorder, build, tier):
    script = PROGRAMS / "lines.js"
    recorder.record(*node_in_tier(build, tier), script)
    rows = rows_by_line(recorder, "target")
    total = sum(row["self"] for row in rows)
    hot = [row for row in rows if row["line"] == line_tagged(script, "hot")]
    print(f"{sum(row['self'] for row in hot) / total:.1%} of {total} samples", hot)
    assert total > 200 and sum(row["self"] for row in hot) >= 0.95 * total, rows
    assert tier == "maglev" or not any(row["approximate"] for row in hot)


@pytest.mark.parametrize("build, tier", [
    ("installed", "turbofan"),
    *in_matrix(("node-18", "turbofan"), ("node-24", "maglev"), ("node-26", "maglev"),
               ("node-26", "turbofan"))])
def test_deoptimised_and_on_stack_replaced_code_keeps_its_frames(recorder, build, tier):
    script = PROGRAMS / "deopt.js"
    stacks = recorder.record(node_of(build), "--allow-natives-syntax", script, tier, view=["--tiers"])
    chain = rf";outer [^;]*\[{tier}\];middle [^;]*\[{tier}\];slow "
    assert stacks.where("afterDeopt").share(chain) > 0.95, stacks
    for name, tag in (("outer", "calls middle"), ("middle", "calls slow")):
        busiest = max(rows_by_line(recorder, name), key=lambda row: row["total"])
        assert busiest["line"] == line_tagged(script, tag)
    assert stacks.where(r";once \(").self_share(r"^once .*\[(turbofan|maglev)\]") > 0.5, stacks


@pytest.mark.parametrize("build", EVERY_NODE)
def test_stacks_are_whole_across_every_way_out_of_javascript(recorder, tmp_path, build):
    addon = compile_c(PROGRAMS / "addon.c", tmp_path / "addon.node", "-shared", "-fPIC")
    stacks = recorder.record(node_of(build), "--expose-gc", PROGRAMS / "mixed.js", addon)
    ways = {
        "viaBuiltin": r"Builtins_ArrayPrototypeSort;.*comparator [^;]*;spin ",
        "viaRegExp": r"\[regexp\]",
        "viaRuntime": r"Builtin_JsonStringify.*;toJSON [^;]*;spin ",
        "viaAddon": r"sort_in_addon;.*(qsort|libc).*;compare_in_addon;"
                    r"napi_call_function;.*calledFromAddon [^;]*;spin ",
        "viaKernel": r"readSync [^;]*;.*(node::fs::Read|libnode\.so[^;]*);.*_\[k\]",  # Debian strips it
        "viaWasm": r"\[wasm\]($|;(\[wasm\];)?calledFromWasm [^;]*;spin )",
        "viaCollector": r"v8::.*(GC|Garbage)",
    }
    for caller, rest in ways.items():
        own = stacks.where(f";{caller} ")
        assert own.total > 20, f"{caller}: {stacks}"
        assert own.share(rf"node::Start;.*;main [^;]*;burn [^;]*;{caller} .*{rest}") > 0.7, f"{caller}: {own}"
    assert stacks.where(";viaWasm ").share("calledFromWasm") > 0.05
    first, second = (stacks.where(rf";burn [^;]*;in{which}Worker \(") for which in ("First", "Second"))
    assert min(first.total, second.total) > 80, stacks
    assert stacks.where(r";burn \(").share(BROKEN) < 0.03, stacks.where(BROKEN)


@pytest.mark.parametrize("tier", ["default", "ignition"])
def test_a_deep_stack_is_whole_and_a_deeper_one_is_cut_at_its_root(recorder, tier):
    program = """function down(n) { return n ? down(n - 1) + 1 : burn(300, spin); }
                 function spin() { for (let i = 0; i < 1e6; i++); }
                 const burn = require(process.argv[1]);
                 down(900), down(5000);"""
    stacks = recorder.record(*node_in_tier("installed", tier), "-e", program, PROGRAMS / "burn.js")
    spinning = stacks.where(r";spin \(")
    whole = spinning.share(lambda stack: "node::Start" in stack and stack.count("down ([eval]:1)") == 901)
    cut = spinning.share(lambda stack: stack[1] == "[truncated]" and stack.count("down ([eval]:1)") > 1000)
    assert min(whole, cut) > 0.3 and whole + cut > 0.95, (whole, cut)


@pytest.mark.parametrize("setting", ["--interpreted-frames-native-stack", "--jitless", "coverage"])
def test_other_settings_of_node_do_not_get_in_the_way(recorder, tmp_path, setting):
    node = need("node")
    command = ["env", f"NODE_V8_COVERAGE={tmp_path}", node] if setting == "coverage" else [node, setting]
    stacks = recorder.record(*command, PROGRAMS / "lines.js").where(r";target \(")
    assert stacks.total > 200 and stacks.share(r"node::Start;.*;burn \(") > 0.95, stacks
    assert stacks.share(BROKEN) < 0.05, stacks


def record_main_thread(recorder, pid):
    """Other threads start in libc's start_thread; a cut stack may be anybody's, and counts against us."""
    if not IS_FULL:  # a daemon that is short of CPU cuts its first samples
        recorder.record_pid(pid, 0.5)
    stacks = recorder.record_pid(pid, SECONDS)
    return stacks.where(lambda stack: "node::Start" in stack or "[truncated]" in stack)


@pytest.mark.parametrize("build", node_builds(24))
def test_the_typescript_compiler_has_whole_stacks(recorder, spawn, build):
    if not (ROOT / "node_modules/typescript").exists():
        pytest.skip("typescript is not installed; run npm ci")
    process = spawn(node_of(build), PROGRAMS / "compiler.js", 600)
    let_burn(process.pid, 2)
    stacks = record_main_thread(recorder, process.pid)
    print(f"{1 - stacks.share(BROKEN):.2%} of {stacks.total} are whole")
    assert stacks.share(BROKEN) < (0.01 if IS_FULL else 0.04), stacks.where(BROKEN)
    assert stacks.share(r";compile \(.*typescript\.js:\d+\)") > 0.8


@pytest.mark.parametrize("build", node_builds(26))
def test_an_http_server_has_whole_stacks(recorder, spawn, build):
    server = spawn(node_of(build), PROGRAMS / "server.js", stdout=subprocess.PIPE, text=True)
    with server.stdout:
        spawn(node_of(build), PROGRAMS / "server.js", read_line(server))
    let_burn(server.pid, 0.5)
    stacks = record_main_thread(recorder, server.pid)
    print(f"{1 - stacks.share(BROKEN):.2%} of {stacks.total} are whole")
    assert stacks.share(BROKEN) < (0.01 if IS_FULL else 0.03), stacks.where(BROKEN)
    assert stacks.share(r";handle \([^;]*server\.js:\d+\);render \(") > 0.03, stacks


@pytest.mark.parametrize("build", node_builds(26))
def test_runs_of_a_fifth_of_a_second_are_named(recorder, build):
    program = """function work() { let x = 0; for (let i = 0; i < 1e5; i++) x = (x * 3 + i) & 0xffff; }
                 const began = process.cpuUsage();
                 while (process.cpuUsage(began).user < 150000) work();"""
    stacks = recorder.record("sh", "-c", 'for i in 1 2 3 4 5 6 7 8 9 10; do "$0" -e "$1"; done',
                             node_of(build), program)

    def count(pattern):
        return sum(times for stack, times in stacks.counts.items()
                   for frame in stack if re.search(pattern, frame))
    named, unknown = count(r":\d+\)$"), count(BROKEN)
    print(f"{named / (named + unknown):.2%} of {named + unknown} frames are named")
    assert named >= 0.9 * (named + unknown) and stacks.share(r";work \(\[eval\]:1\)") > 0.3, stacks


def test_an_unknown_v8_falls_back_to_perf_maps_and_says_so(daemon, spawn, tmp_path):
    source = """
        int _ZN2v88internal7Version6major_E = 99, _ZN2v88internal7Version6minor_E = 1, v8dbg_SmiTag = 0;
        int main(void) { for (;;); }"""
    process = spawn(compile_c(source, tmp_path / "future", "-rdynamic"))
    let_burn(process.pid, 0.2)
    wait_for(lambda: "V8 99.1" in daemon.ctl("ps").stdout, "ps to name the version")
    assert " ".join(PERF_MAP_FLAGS) in daemon.ctl("ps").stdout


# Source maps

TYPESCRIPT = """\
interface Options {
  rounds: number;
}
type Unused = string;

export function checksum(options: Options): number {
  let x = 0;
  for (let i = 0; i < options.rounds; i++) x = (x * 3 + i) & 0xffff;
  return x;
}
const began = process.cpuUsage();
while (process.cpuUsage(began).user < 400000) checksum({ rounds: 100000 });
"""


def assert_runs_in(stacks, pattern):
    """Of the samples under the program's own entry, since some builds of Node are slow to start."""
    own = stacks.where(r";(Module\.)?_compile \(")
    assert own.total > 100 and own.share(pattern) > 0.8, stacks


@pytest.mark.parametrize("kind", ["sourceMap", "inlineSourceMap"])
def test_typescript_is_shown_at_its_own_lines(recorder, tmp_path, kind):
    if not (ROOT / "node_modules/typescript").exists():
        pytest.skip("typescript is not installed; run npm ci")
    source = tmp_path / "src/app.ts"
    source.parent.mkdir()
    source.write_text(TYPESCRIPT)
    run(need("node"), ROOT / "node_modules/typescript/lib/tsc.js", "--noCheck", "--noResolve",
        f"--{kind}", "--outDir", tmp_path / "dist", source, cwd=tmp_path)
    stacks = recorder.record(need("node"), tmp_path / "dist/app.js")
    assert_runs_in(stacks, re.escape(f";(anonymous) ({source}:1);checksum ({source}:6)"))
    assert max(rows_by_line(recorder, "checksum"), key=lambda row: row["self"])["line"] == 8


def test_minified_names_come_back_from_a_map_beside_the_file(recorder, tmp_path):
    script, original = bundle(tmp_path, 0.4)
    assert recorder.record(need("node"), script).where(r"hashAll|;a \(").share(original) == 1


def test_a_large_map_is_used_once_it_has_been_read_and_is_not_kept(daemon, spawn, tmp_path):
    script, original = bundle(tmp_path, 600, filler=60 << 20)
    process = spawn(need("node"), script)
    wait_for(lambda: daemon.export("--pid", process.pid).where(original).total, "the original names")
    daemon.skip_if_sanitized()
    assert int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{daemon.pid}/status").read_text())[1]) < 50 << 10


def test_the_map_of_a_later_deploy_is_not_applied_to_running_code(recorder, spawn, tmp_path):
    script, _ = bundle(tmp_path, 600)
    process = spawn(need("node"), script)
    let_burn(process.pid, 0.3)
    bundle(tmp_path, 599)
    stacks = recorder.record_pid(process.pid, 0.5)
    assert stacks.share(re.escape(f";a ({script}:1)")) > 0.5 and stacks.share("hashAll") == 0, stacks


def test_a_broken_inline_map_leaves_the_generated_names(recorder, tmp_path):
    script, _ = bundle(tmp_path, 0.3)
    payload = base64.b64encode(b'{"sources": ["a.ts"], "mappings": "AAAA,!').decode()
    script.write_text(f"{script.read_text()}\n//# sourceMappingURL=data:application/json;base64,{payload}")
    assert_runs_in(recorder.record(need("node"), script), re.escape(f";a ({script}:1)"))
