"""`profctl annotate`: source lines from made recordings, and lines and machine code of real programs."""
import contextlib
import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import made_profiles as made
from browser import Browser
from harness import (DEADLINE, NOBODY, PROFCTL, compile_c, in_matrix, let_burn, line_of, need, profctl,
                     read_line, run, runtime, wait_for)
from javascript import EVERY_NODE, node_of

PROGRAMS = Path(__file__).parent / "annotate"
INLINED = 4
AS_NOBODY = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
SUDO = {"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}
CART = """\
function price(item) {
    return item.cents * item.count;
}

function total(items) {
    let sum = 0;
    for (const item of items)
        sum += price(item);
    audit(sum);
    return sum + total([]);
}
function next() {}
"""


def lines_of(function):
    """Every line of a function, and of those inlined into it."""
    for line in function["lines"]:
        yield line
        for inlined in line["inlined"]:
            yield from lines_of(inlined)


def hottest(rows, key="self"):
    return max(rows, key=lambda row: row[key])


@pytest.fixture
def later(monkeypatch):
    """Made recordings are from tomorrow, so that no file has changed since."""
    monkeypatch.setattr(made, "START", (int(time.time()) + 86400) * made.SECOND)


def cart_recording(source, output):
    """1,000 samples of `total`, and as many of something else."""
    def total(line):
        return made.Frame("total", made.SCRIPT, str(source), 5, line)

    price = made.Frame("price", made.SCRIPT, str(source), 1, 2, INLINED)
    return (made.Recording(2)
            .add(["main", total(8), price], 700).add(["main", total(8)], 100).add(["main", total(6)], 4)
            .add(["main", total(9), "audit", price], 146).add(["main", total(10), total(10), total(7)], 45)
            .add(["main", total(10)], 5).add(["main"], 1000, comm="other")
            .add(["main", total(8), price], 14, event=made.DEOPT, detail="not a Smi")
            .add(["main", total(9), "audit"], 3, event=made.DEOPT, detail="wrong map").save(output))


@pytest.fixture
def cart(public_path, later):
    (public_path / "cart.js").write_text(CART)
    return cart_recording(public_path / "cart.js", public_path / "cart.pprof")


def annotate(recording, name="total", *options, **run_options):
    return json.loads(profctl("annotate", name, "-i", recording, "--json", *options, **run_options).stdout)


def texts(answer):
    return [line["text"] for line in answer["functions"][0]["lines"]]


def test_lines_have_their_shares_and_inlined_functions_stand_under_their_calls(cart):
    [total] = annotate(cart)["functions"]
    assert (total["name"], total["self"], total["total"], total["changed"]) == ("total", 154, 1000, False)
    assert [(line["line"], line["self"], line["total"], line["heat"]) for line in lines_of(total)] == [
        (5, 0, 0, "plain"), (6, 4, 4, "plain"), (7, 45, 45, "yellow"), (8, 100, 800, "orange"),
        (1, 0, 0, "plain"), (2, 700, 700, "red"), (3, 0, 0, "plain"),
        (9, 0, 146, "orange"), (10, 5, 50, "orange"), (11, 0, 0, "plain")]
    assert all(line["text"] == CART.split("\n")[line["line"] - 1] for line in lines_of(total))
    assert [(line["line"], line["deopts"]) for line in lines_of(total) if line["deopts"]] == [
        (2, [{"reason": "not a Smi", "count": 14}])]


def test_an_inlined_function_has_its_samples_from_every_caller(cart):
    assert hottest(annotate(cart, "price")["functions"][0]["lines"])["self"] == 846


def test_selectors_apply(cart):
    done = profctl("annotate", "total", "-i", cart, "--comm", "other", check=False)
    assert done.returncode == 1 and "no function like" in done.stderr


def on_terminal(*arguments, **environment):
    main, other = pty.openpty()
    with open(main, "rb", buffering=0) as screen:
        try:
            subprocess.run([PROFCTL, *arguments], stdout=other, stderr=other, check=True, timeout=DEADLINE,
                           env={**os.environ, "TERM": "xterm", "NO_COLOR": "", **environment})
        finally:
            os.close(other)
        output = b""
        with contextlib.suppress(OSError):  # a terminal's way to end
            while part := screen.read(4096):
                output += part
    return output.decode()


def test_a_terminal_gets_heat_colours_unless_they_are_unwanted(cart):
    coloured = on_terminal("annotate", "total", "-i", cart)
    assert "\x1b[1;31m    return item.cents" in coloured and "\x1b[38;5;208m    audit" in coloured
    assert "\x1b[33m    for (const" in coloured and "\x1b[0m    let sum" in coloured
    assert "\x1b" not in on_terminal("annotate", "total", "-i", cart, NO_COLOR="1")
    plain = profctl("annotate", "total", "-i", cart).stdout
    assert "\x1b" not in plain
    assert re.search(r"10.0% +80.0% +8 +sum \+= price\(item\);\n.*inlined: price .*\n.*\n"
                     r" +70.0% +70.0% +2 .*cents.*\n.*deopted 14 times with reason 'not a Smi'", plain)


def test_a_long_function_is_cut_to_its_sampled_lines(tmp_path, later):
    source = tmp_path / "long.js"
    source.write_text("function long() {\n" + "".join(f"    step{n}();\n" for n in range(2, 500)) + "}\n")
    recording = made.Recording(1).add([made.Frame("long", made.SCRIPT, str(source), 1, 250)], 500)
    recording = recording.save(tmp_path / "long.pprof")
    assert re.findall(r"step(\d+)", profctl("annotate", "long", "-i", recording).stdout) == [
        str(number) for number in range(247, 254)]
    assert profctl("annotate", "long", "-i", recording, "--all").stdout.count("step") == 498


@pytest.mark.parametrize("saved", [CART.replace("\n", "\r\n"), "\ufeff" + CART, CART.replace("\n", "\r"),
                                   CART.replace("    ", "\t"), CART.replace("\n", "\u2028", 3)],
                         ids=["crlf", "bom", "cr", "tabs", "separator"])
def test_a_file_reads_the_same_however_it_was_saved(cart, saved):
    clean = annotate(cart)
    cart.with_suffix(".js").write_bytes(saved.encode())
    assert annotate(cart) == clean


def test_a_file_that_changed_after_the_samples_is_marked_whatever_its_date(tmp_path):
    source = tmp_path / "cart.js"
    source.write_text(CART)
    os.utime(source, (0, 0))
    done = profctl("annotate", "total", "-i", cart_recording(source, tmp_path / "cart.pprof"))
    assert "has changed since the samples were taken" in done.stderr
    assert "the file has changed since" in done.stdout


def test_source_finds_a_checkout_and_takes_no_other_file_for_its_own(tmp_path, later):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/index.js").write_text(CART)
    stack = [made.Frame("total", made.SCRIPT, "/no/release-7/lib/index.js", 5, 8),
             made.Frame("price", made.SCRIPT, "/no/release-7/node_modules/x/lib/index.js", 1, 2, INLINED)]
    recording = made.Recording(1).add(stack, 500).save(tmp_path / "cart.pprof")
    assert any("--source" in note for note in annotate(recording)["notes"])
    [total] = annotate(recording, "total", "--source", tmp_path)["functions"]
    call = hottest(total["lines"], "total")
    assert call["text"] == "        sum += price(item);"
    assert [line["text"] for line in call["inlined"][0]["lines"]] == [None]


@pytest.mark.parametrize("kind, reason", [("fifo", "not a regular file"), ("folder", "not a regular file"),
                                          ("huge", "larger than 64 MiB"), ("loop", "symbolic links")])
def test_what_is_no_source_file_is_refused_at_once_and_the_lines_remain(cart, kind, reason):
    source = cart.with_suffix(".js")
    if kind == "huge":
        os.truncate(source, 1 << 40)
    else:
        source.unlink()
        {"fifo": os.mkfifo, "folder": os.mkdir, "loop": lambda path: path.symlink_to(path)}[kind](source)
    answer = annotate(cart)
    assert any(reason in note for note in answer["notes"])
    assert set(texts(answer)) == {None} and hottest(lines_of(answer["functions"][0]))["line"] == 2


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to be another user")
@pytest.mark.parametrize("asker", [AS_NOBODY, {"env": {**os.environ, **SUDO}, "extra_groups": [0]}],
                         ids=["user", "sudo"])
def test_a_file_that_the_asking_user_may_not_read_is_not_shown(cart, asker):
    command = [shutil.copy(PROFCTL, cart.parent), "annotate", "total", "-i", cart]
    assert "cents" in run(*command, **asker).stdout
    cart.with_suffix(".js").chmod(0o640)
    done = run(*command, **asker)
    assert "Permission denied" in done.stderr and "cents" not in done.stdout and "70.0%" in done.stdout


def test_bad_requests_and_missing_data_are_explained(cart, tmp_path):
    assert profctl("annotate", "total", "-i", cart, "-o", tmp_path / "x.svg", check=False).returncode == 2
    assert profctl("annotate", "total", "-i", cart, "--duration", "5s", check=False).returncode == 2
    assert "a file holds none" in profctl("annotate", "total", "-i", cart, "--asm").stderr
    assert "have no lines" in profctl("annotate", "b", "-i", "-", input="app;a;b 500\n").stderr


@pytest.fixture(scope="module")
def browser():
    with contextlib.closing(Browser()) as started:
        yield started


def shown(browser, selector):
    return browser("evaluate", f"[...document.querySelectorAll('{selector}')].map((it) => it.textContent)")


def test_names_and_source_stay_text(browser, tmp_path, later):
    source = tmp_path / "<b>\x1b[31m.js"
    source.write_text("".join(name.replace("\n", "").replace("\r", "").replace("\u2028", "") + "\n"
                              for name in made.HOSTILE_NAMES))
    recording = made.Recording(1)
    for number, name in enumerate(made.HOSTILE_NAMES, 1):
        stack = [made.Frame("main", made.SCRIPT, str(source), 1, number),
                 made.Frame(name, made.SCRIPT, name, 1, 2, INLINED)]
        recording.add(stack, 100).add(stack, 1, event=made.DEOPT, detail=name)
    recording = recording.save(tmp_path / "hostile.pprof")
    done = profctl("annotate", "main", "-i", recording)
    assert not re.search("[\x00-\x09\x0b-\x1f\x9b\u202e]", done.stdout + done.stderr)
    profctl("annotate", "main", "-i", recording, "-o", tmp_path / "page.html")
    browser("goto", (tmp_path / "page.html").as_uri())
    for selector in ("#source article > .row", "summary", ".deopt"):
        assert all(name in text for name, text in zip(made.HOSTILE_NAMES[:6], shown(browser, selector)))
        assert len(shown(browser, selector)) == len(made.HOSTILE_NAMES)
    assert browser("incidents") == []


@pytest.fixture
def warm(start_daemon, spawn):
    """warm(*command) gives a daemon, and a process of which it has only samples from after "ready"."""
    def start(*command, **popen_options):
        process = spawn(*command, stdout=subprocess.PIPE, **popen_options)
        read_line(process)
        daemon = start_daemon("--hz", 499)
        let_burn(process.pid, 0.5)
        return daemon, process
    return start


def ask(daemon, process, name, *options):
    return daemon.json("annotate", name, "--pid", process.pid, "--since", "10m", *options)


def ask_for_code(daemon, process, name, *options):
    """Again and again, if a loaded machine gave the process too little CPU."""
    def attempt():
        answer = ask(daemon, process, name, "--asm", "--hz", 2999, "--duration", "500ms", *options)
        return answer["assembly"]["samples"] >= 100 and answer
    return wait_for(attempt, f"enough samples of the instructions of {name}")


def instructions_at(assembly, line):
    return [instruction for piece in assembly["code"] for instruction in piece["instructions"]
            if instruction["place"] is not None and assembly["places"][instruction["place"]]["line"] == line]


def assert_heat_is_on_the_inlined_line(answer, source, name, mnemonic):
    [work] = answer["functions"]
    call, hot = hottest(work["lines"], "total"), hottest(lines_of(work))
    assert call["line"] == line_of(source, "CALL") and [each["name"] for each in call["inlined"]] == [name]
    assert hot in call["inlined"][0]["lines"] and "HOT" in hot["text"]
    assert hot["heat"] == "red" and hot["self_share"] > 0.5 and not work["changed"]

    assembly = answer["assembly"]
    own = instructions_at(assembly, hot["line"])
    assert sum(instruction["total"] for instruction in own) > 0.5 * assembly["samples"]
    assert any(re.match(mnemonic, instruction["text"]) for instruction in own)
    assert hot["id"] in {assembly["places"][instruction["place"]]["line_id"] for instruction in own}
    for piece in assembly["code"]:
        assert sum(len(each["bytes"]) for each in piece["instructions"]) == 2 * piece["size"]
        assert sum(each["total"] for each in piece["instructions"]) == piece["total"]


@pytest.mark.parametrize("build", ["installed", *in_matrix("jdk-21", "jdk-25")])
def test_java_has_the_heat_on_the_hot_line_of_an_inlined_method(warm, build, tmp_path):
    (tmp_path / "src/main/java").mkdir(parents=True)
    source = Path(shutil.copy(PROGRAMS / "Inlined.java", tmp_path / "src/main/java"))
    run(need("javac"), "-J-XX:TieredStopAtLevel=1", "-d", tmp_path, source)
    daemon, process = warm(need("java") if build == "installed" else runtime(build, "java"), "-Xbatch",
                           "-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints", "Inlined",
                           cwd=tmp_path)
    answer = ask_for_code(daemon, process, "work")
    assert_heat_is_on_the_inlined_line(answer, source, "Inlined.scramble", "idiv")


def test_python_has_lines_and_no_machine_code(warm):
    daemon, process = warm(sys.executable, PROGRAMS / "called.py")
    answer = ask_for_code(daemon, process, "scramble")
    assert "HOT" in hottest(answer["functions"][0]["lines"], "total")["text"]
    assert answer["assembly"]["code"] == [] and any("an interpreter ran" in note for note in answer["notes"])


def disassemble(binary, name):
    listing = run(need("objdump"), "-w", "-M", "intel", f"--disassemble={name}", binary).stdout
    return [(int(address, 16), code.replace(" ", ""))
            for address, code in re.findall(r"^ *(\w+):\t([\w ]+)\t", listing, re.MULTILINE)]


def listed(piece):
    return [(int(piece["address"], 16) + each["offset"], each["bytes"]) for each in piece["instructions"]]


def test_native_code_equals_objdumps_and_is_gone_with_its_process(warm, tmp_path):
    source = Path(shutil.copy(PROGRAMS / "inlined.c", tmp_path))
    binary = compile_c(source, tmp_path / "inlined", "-g")
    daemon, process = warm(binary)
    wait_for(lambda: "scramble" in daemon.export("--pid", process.pid).text, "the DWARF to be read")
    # The answer covers whole windows of 5 s, and the samples before now have no lines.
    since = (int(time.time()) // 5 + 1) * 5
    wait_for(lambda: time.time() > since, "the next window")
    let_burn(process.pid, 0.5)
    answer = ask_for_code(daemon, process, "work", "--since", f"@{since}")
    assert_heat_is_on_the_inlined_line(answer, source, "scramble", "div")
    assert [listed(piece) for piece in answer["assembly"]["code"]] == [disassemble(binary, "work")]
    command = ["annotate", "work", "--pid", process.pid, "--asm", "--duration", "300ms"]
    wait_for(lambda: re.search(r"HOT \*/ +scramble inlined.c:9 ← work inlined.c:15\n(.*\n)*.* div ",
                               daemon.ctl(*command).stdout), "the line to be printed above its instructions")

    caller = ask_for_code(daemon, process, "_start")
    assert caller["assembly"]["code"] == [] and any("none landed" in note for note in caller["notes"])

    process.kill()
    process.wait(DEADLINE)
    source.write_text("\n" + source.read_text())
    gone = wait_for(lambda: (last := ask(daemon, process, "work", "--asm"))["assembly"] is None and last,
                    "the exit to be noticed")
    assert any("it is gone" in note for note in gone["notes"]) and gone["functions"][0]["changed"]


def test_a_stripped_function_is_bounded_by_its_unwind_rules(warm, tmp_path):
    binary = compile_c(PROGRAMS / "inlined.c", tmp_path / "inlined")
    expected = disassemble(binary, "work")
    run(need("strip"), binary)
    daemon, process = warm(binary)
    answer = ask_for_code(daemon, process, f"inlined+{expected[0][0]:#x}")
    assert [listed(piece) for piece in answer["assembly"]["code"]] == [expected]


PUBLISHER = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A loop at the end of a page of code, before a page of data. Its perf map claims argv[1] bytes. */
int main(int count, char **arguments)
{
    static const unsigned char loop[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xc0, 0xeb, 0xfb};
    char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), path[64];
    char *code = memcpy(pages + 4096 - sizeof loop, loop, sizeof loop);
    mprotect(pages, 4096, PROT_READ | PROT_EXEC);
    sprintf(path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%lx %x spin\n", (unsigned long)code, atoi(arguments[count - 1]));
    fclose(map);
    puts("ready");
    fflush(stdout);
    ((void (*)(void))code)();
}
"""


@pytest.mark.parametrize("claimed, expected", [(9, ["push rbp", "mov rbp, rsp", "inc rax", "jmp +0x4"]),
                                               (64, [])])
def test_perf_map_code_is_given_unless_its_bounds_take_in_data(warm, tmp_path, claimed, expected):
    daemon, process = warm(compile_c(PUBLISHER, tmp_path / "publisher"), claimed)
    code = ask_for_code(daemon, process, "spin")["assembly"]["code"]
    assert [" ".join(each["text"].split()) for piece in code for each in piece["instructions"]] == expected


@pytest.mark.parametrize("host, is_shown", [(os.uname().nodename, True), ("elsewhere", False)])
def test_only_this_host_s_pid_leads_to_a_process_s_files(spawn, later, tmp_path, host, is_shown):
    (tmp_path / "cart.js").write_text(CART)
    process = spawn("sleep", 600, cwd=tmp_path)
    total = made.Frame("total", made.SCRIPT, "cart.js", 5, 9)
    fleet = made.Recording(1).add([total], 10, comm="sleep", pid=process.pid, host=host)
    listing = profctl("annotate", "total", "-i", fleet.save(tmp_path / "fleet.pprof"), cwd="/").stdout
    assert ("audit(sum)" in listing) == is_shown


def test_a_process_with_files_of_its_own_shows_those_and_never_the_hosts(warm, public_path):
    source = public_path / "app/called.py"
    source.parent.mkdir()
    source.write_text("# the host's\n" * 20)
    script = 'mount -t tmpfs none "${1%/*}" && cp "$2" "$1" && sleep 0.1 && exec "$3" "$1"'
    daemon, process = warm(need("unshare"), "-m", "sh", "-c", script, "sh", source, PROGRAMS / "called.py",
                           sys.executable)
    daemon.socket.chmod(0o666)
    command = [shutil.copy(PROFCTL, public_path), "annotate", "scramble", "--pid", process.pid]
    assert "# HOT" in run(*command, env={**daemon.environment, **SUDO}).stdout
    refused = run(*command, env=daemon.environment, **AS_NOBODY)
    assert "files of its own" in refused.stderr and "#" not in refused.stdout

    os.chmod(f"/proc/{process.pid}/root{source}", 0o600)
    refused = run(*command, env={**daemon.environment, **SUDO})
    assert "Permission denied" in refused.stderr and "#" not in refused.stdout


@pytest.mark.parametrize("build", EVERY_NODE)
def test_node_has_the_heat_on_an_inlined_line_and_the_page_links_its_code(warm, browser, tmp_path, build):
    source, page = PROGRAMS / "inlined.js", tmp_path / "page.html"
    daemon, process = warm(node_of(build), source)
    answer = ask_for_code(daemon, process, "work", "-o", page)
    assert_heat_is_on_the_inlined_line(answer, source, "scramble", "i?mul")
    alone = ask_for_code(daemon, process, "scramble")
    assert "HOT" in hottest(alone["functions"][0]["lines"])["text"]
    assert alone["assembly"]["code"][0]["name"] == "work"
    process.kill()

    browser("goto", page.as_uri())
    left, right = (browser("evaluate", f"document.getElementById('{pane}').getBoundingClientRect().toJSON()")
                   for pane in ("source", "code"))
    assert 0 < left["right"] <= right["left"] and left["top"] == right["top"]

    def texts_at(mark):
        return [each["text"] for each in instructions_at(answer["assembly"], line_of(source, mark))]

    assert "HOT" in shown(browser, "#source .selected .red")[0]
    browser("keyboard.press", "Escape")
    assert shown(browser, ".selected, .linked, .within") == []
    browser("click", "#source .row:has-text('// HOT')")
    linked = shown(browser, "#code .linked > :nth-child(4)")
    assert linked and set(linked) <= set(texts_at("HOT")) and any("mul" in text for text in linked)
    browser("click", "#source .row:has-text('// CALL')")
    assert set(linked) <= set(shown(browser, "#code .within > :nth-child(4)"))

    browser("click", "#code .within:has-text('mul') >> nth=0")
    assert ["HOT" in text for text in shown(browser, "#source .linked")] == [True]
    assert ["CALL" in text for text in shown(browser, "#source .within")] == [True]
    target = browser("innerText", "#code a >> nth=0")
    browser("click", "#code a >> nth=0")
    assert shown(browser, "#code .selected > :nth-child(3)") == [target]
    assert browser("incidents") == []


def test_a_real_deopt_is_marked_inside_the_inlined_function(warm):
    source = PROGRAMS / "inlined.js"
    daemon, process = warm(need("node"), source)
    ask_for_code(daemon, process, "work")
    process.send_signal(signal.SIGUSR2)

    def deopts():
        call = hottest(ask(daemon, process, "work")["functions"][0]["lines"], "total")
        return [(line["line"], line["deopts"]) for line in lines_of(call["inlined"][0]) if line["deopts"]]
    [(line, [deopt])] = wait_for(deopts, "the deopt")
    assert (line, deopt["reason"]) == (line_of(source, "DEOPT"), "wrong map")
    assert deopt["count"] <= 3  # once in each code: work's, its loop's entry, and scramble's own
