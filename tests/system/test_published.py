"""The recipes of docs/runtimes.md, for the runtimes that publish their own names."""
import json
import re
from pathlib import Path

import pytest
from harness import ROOT, let_burn, run, runtime, wait_for
from javascript import PERF_MAP_FLAGS

pytestmark = pytest.mark.matrix

PROGRAMS = ROOT / "tests/system/programs/primes"
PHP_JIT = ["-d", "opcache.enable_cli=1", "-d", "opcache.jit_buffer_size=64M",
           "-d", "opcache.file_update_protection=0"]


def php(mode):
    return lambda _: ([runtime("php"), *PHP_JIT, "-d", f"opcache.jit={mode}"], ["-dopcache.jit_debug=0x10"],
                      [PROGRAMS / "primes.php"])


def deno(folder):
    # Without inlining, which a perf map cannot show.
    return (["env", "-C", folder, "DENO_V8_FLAGS=--no-turbo-inlining,--no-maglev-inlining",
             runtime("deno"), "run"],
            ["--v8-flags=" + ",".join(PERF_MAP_FLAGS)], [PROGRAMS / "primes.js"])


def bun(_):
    return (["env", "BUN_JSC_maximumInliningDepth=1"], ["BUN_JSC_useJITDump=1"],
            [runtime("bun"), PROGRAMS / "primes.js"])


def ruby(_):
    return [runtime("ruby"), "--yjit-call-threshold=2"], ["--yjit", "--yjit-perf"], [PROGRAMS / "primes.rb"]


def erlang(folder):
    run(runtime("erlang", "erlc"), "-o", folder, PROGRAMS / "primes.erl", cwd="/")
    return ([runtime("erlang", "erl")], ["+JPperf", "true"],
            ["-pa", folder, "-noshell", "-run", "primes", "main"])


def dotnet(folder):
    host = runtime("dotnet", "../lib/dotnet/dotnet").resolve()
    environment = ["env", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", "DOTNET_EnableDiagnostics_IPC=0"]
    library = next(host.parent.glob("packs/Microsoft.NETCore.App.Ref/*/ref/*/System.Runtime.dll"))
    run(*environment, host, next(host.parent.glob("sdk/*/Roslyn/bincore/csc.dll")), "-optimize",
        f"-reference:{library}", f"-out:{folder}/Primes.dll", PROGRAMS / "Primes.cs")
    framework = {"name": "Microsoft.NETCore.App", "version": library.parents[2].name}
    settings = {"runtimeOptions": {"framework": framework}}
    (folder / "Primes.runtimeconfig.json").write_text(json.dumps(settings))
    return (environment, ["DOTNET_PerfMapEnabled=1", "DOTNET_ReadyToRun=0", "DOTNET_TC_QuickJitForLoops=0"],
            [host, folder / "Primes.dll"])


# Each recipe gives a command in three parts, of which the second is the switch.
# Then come the name in `ps`, and how the hot function's stacks end.
RECIPES = [
    pytest.param(deno, "deno", r"countPrimes \(.*primes.js:7\);isPrime \(/.*primes.js:2\)", id="deno"),
    pytest.param(bun, "bun", r"countPrimes;isPrime", id="bun"),
    pytest.param(dotnet, "dotnet", r"Primes.Main;Primes.CountPrimes;Primes.IsPrime", id="dotnet"),
    pytest.param(erlang, "erlang", r"primes:count_primes/2;primes:is_prime/2", id="erlang"),
    pytest.param(php("tracing"), "php", r"Primes::isPrime", id="php-tracing"),
    pytest.param(php("function"), "php", r"Primes::isPrime", id="php-function"),
    pytest.param(ruby, "ruby", r"count_primes \(.*\);.*;is_prime \(.*primes.rb:3\)", id="ruby"),
]


@pytest.mark.parametrize("recipe, name, ending", RECIPES)
def test_with_its_switch_the_hot_function_comes_first(recorder, spawn, tmp_path, recipe, name, ending):
    pid = spawn(*sum(recipe(tmp_path), []), 600).pid
    let_burn(pid, 1.5)
    stacks = recorder.record_pid(pid, 2)
    rows = recorder.json("top", "-i", recorder.recording)["rows"]
    hottest = next(row["name"] for row in rows if row["kind"] != "native")
    assert re.search(r"is_?prime", hottest, re.IGNORECASE), stacks
    assert stacks.share(rf";{ending}($|;)") > 0.6, stacks
    assert stacks.share(r"\[unknown\]") < 0.05, stacks


@pytest.mark.parametrize("recipe, name, ending", RECIPES)
def test_without_it_ps_names_the_switch(daemon, spawn, tmp_path, recipe, name, ending):
    before, switch, after = recipe(tmp_path)
    pid = spawn(*before, *after, 600).pid
    let_burn(pid, 0.5)
    row = wait_for(lambda: daemon.running(pid), "the process to be listed")
    assert row["runtime"] == name
    assert switch[0].removeprefix("-d") in row["remedy"]


def test_php_s_forked_workers_are_named_from_their_master_s_map(recorder, spawn, tmp_path):
    before, switch, after = php("function")(tmp_path)
    pid = spawn(*before, *switch, "-r",
                f"if (pcntl_fork()) sleep(600); $argv[1] = 600; require '{after[0]}';").pid
    worker = int(wait_for(Path(f"/proc/{pid}/task/{pid}/children").read_text, "the worker"))
    let_burn(worker, 0.3)
    assert recorder.record_pid(worker, 1).self_share("^Primes::isPrime$") > 0.6
