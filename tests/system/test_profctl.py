"""profctl's reading verbs on files whose contents are known, its errors, its help and its completion."""
import gzip
import json
import os
import re
import socket
import subprocess
import threading

import pytest

from harness import DEADLINE, NOBODY, PROFCTL, ROOT, Stacks, let_burn, need, profctl, run
from made_profiles import HOSTILE_NAMES, START, SECOND, Frame, Recording

VERBS = re.findall(r"^  (\w+)", profctl("--help").stdout.split("Verbs:")[1].split("Examples:")[0], re.M)
BASH_COMPLETION = "/usr/share/bash-completion/bash_completion"
FOLDED = """\
node;_start;main (a.js:1);parse (a.js:5) 50
node;_start;main (a.js:1);parse (a.js:5);parse (a.js:5);read_[k] 20
node;_start;main (a.js:1);render (a.js:9);parse (a.js:5) 10
sh;_start;wait 20
"""
UTC = {**os.environ, "TZ": "UTC"}


@pytest.fixture
def folded(tmp_path):
    (tmp_path / "a.folded").write_text(FOLDED)
    return tmp_path / "a.folded"


@pytest.fixture
def spike(tmp_path):
    """A minute at half a core, and three cores more from second 30 to 40."""
    recording = Recording(60)
    for second in range(60):
        recording.add(["main", Frame("serve", file="a.js", start_line=3, line=4 + second % 2)], 50, second,
                      "web")
        if 30 <= second < 40:
            recording.add(["main", "compact"], 300, second, "db")
    recording.save(tmp_path / "spike.pprof")
    return tmp_path / "spike.pprof"


def answer(*arguments):
    return json.loads(profctl(*arguments, "--json", env=UTC).stdout)


def test_top_counts_self_and_total_and_a_recursion_once(folded):
    top = answer("top", "-i", folded)
    assert top["samples"] == 100
    assert [(row["name"], row["file"], row["line"], row["self"], row["total"])
            for row in top["rows"][:2]] == [
        ("parse", "a.js", 5, 60, 80), ("read", None, 0, 20, 20)]
    assert "node" not in [row["name"] for row in top["rows"]]
    assert re.search(r"60\.0% +80\.0% .* parse \(a\.js:5\)\n", profctl("top", "-i", folded).stdout)


def test_top_groups_selects_and_limits(folded, spike):
    def rows(*arguments):
        return [(row["name"], row["self"]) for row in answer("top", *arguments)["rows"]]
    assert rows("-i", folded, "--by", "process") == [("node", 80), ("sh", 20)]
    assert rows("-i", folded, "--by", "module", "-n1") == [("a.js", 60)]
    assert rows("-i", folded, "--comm", "sh", "-n", 1) == [("wait", 20)]
    assert rows("-i", folded, "--sort", "total", "-n", 1) == [("_start", 0)]
    assert rows("-i", folded, "--focus", "render", "-n", 1) == [("parse", 10)]
    lines = answer("top", "-i", spike, "--by", "line", "--comm", "web", "-n", 2)["rows"]
    assert [(row["line"], row["self"]) for row in lines] == [(4, 1500), (5, 1500)]


def test_the_header_gives_the_period_in_local_time_and_the_cores(spike):
    done = profctl("top", "-i", spike, "--around", "23:14:35", "--window", "10s", env={**UTC, "TZ": "CET-1"})
    assert done.stdout.startswith("2023-11-14 23:14:30–23:14:40 CET · 3.5 ")
    top = answer("top", "-i", spike, "--since", "2023-11-14T22:14:40Z")
    assert (top["since"], top["until"]) == (START / SECOND + 40, START / SECOND + 60)
    assert (top["samples"], top["cpu_seconds"], top["gaps"]) == (1000, 10, [])


def test_timeline_finds_the_spike_and_its_culprit(spike):
    rows = answer("timeline", "-i", spike, "--step", "10s", "--by", "function")["rows"]
    assert [row["cores"] for row in rows] == [0.5, 0.5, 0.5, 3.5, 0.5, 0.5]
    assert rows[3]["hottest"][0]["name"] == "compact"
    assert re.search(r"22:14:30 +3\.50 +█{24} +db 3\.00 · web 0\.50",
                     profctl("timeline", "-i", spike, "--step", "10s", "--by", "process", env=UTC).stdout)


def test_a_timeline_s_json_has_every_function(tmp_path):
    recording = Recording(1)
    for number in range(3000):
        recording.add([f"f{number}"], 1 + number)
    [row] = answer("timeline", "-i", recording.save(tmp_path / "a.pprof"), "--by", "function")["rows"]
    assert len(row["hottest"]) == 3000


def test_a_base_label_is_compared_with_all_other_values_or_with_none(tmp_path):
    def versions(count):
        recording = Recording(1)
        for version in range(count + 1):
            recording.add(["main"], 10, version=f"v{version}")
        return "diff", "-i", recording.save(tmp_path / "a.pprof"), "--base-label", "version=v0"
    assert answer(*versions(256))["samples"] == 2560
    assert '"version" has 257 other values' in profctl(*versions(257), check=False).stderr


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_json_file_holds_what_export_prints(folded, tmp_path, options):
    profctl("export", "-i", folded, "-o", tmp_path / "a.json", *options)
    assert json.loads((tmp_path / "a.json").read_text()) == answer("export", "-i", folded)


def test_a_step_that_would_cut_through_windows_is_lengthened(spike):
    done = profctl("timeline", "-i", spike, "--step", "1500ms", "--comm", "web", "--json")
    assert "a step is 2s" in done.stderr
    assert {row["cores"] for row in json.loads(done.stdout)["rows"]} == {0.5}


def test_a_pprof_export_keeps_the_times(spike, tmp_path):
    profctl("export", "-i", spike, "--since", "35s", "-o", tmp_path / "part.pprof")
    rows = answer("timeline", "-i", tmp_path / "part.pprof", "--step", "5s")["rows"]
    assert [row["cores"] for row in rows] == [0.5, 3.5, 3.5, 0.5, 0.5, 0.5, 0.5]


def test_top_warns_of_markers_that_it_does_not_list():
    stacks = "node;[truncated];parse 30\nnode;_start;[unknown];parse 20\nnode;_start;parse 50\n"
    notes = profctl("top", "-i", "-", "-n", 1, input=stacks).stderr
    assert "30% of the samples have unfinished" in notes and "20% of the samples hold code that" in notes


@pytest.mark.parametrize("name", ["change.html", "change.svg"])
def test_a_drawn_diff_carries_the_notes_of_both_sides(tmp_path, name):
    for side, stack, count in ("old", ["[truncated]", "serve"], 300), ("new", ["main", "serve"], 900):
        recording = Recording(10)
        recording.add(stack, count)
        recording.save(tmp_path / side)
    profctl("diff", "old", "new", "-o", name, cwd=tmp_path)
    drawing = (tmp_path / name).read_text()
    assert "the base: 100% of the samples have unfinished" in drawing and "CPU time as a whole" in drawing


def test_a_replaced_file_keeps_its_mode_whatever_the_umask(folded, tmp_path):
    output = tmp_path / "shared.folded"
    output.touch()
    output.chmod(0o664)
    profctl("export", "-i", folded, "-o", output, umask=0o077)
    assert output.read_text() and output.stat().st_mode & 0o777 == 0o664


def test_a_file_that_another_user_left_does_not_loosen_the_umask(folded, tmp_path):
    output = tmp_path / "planted.folded"
    output.touch()
    output.chmod(0o666)
    os.chown(output, NOBODY, NOBODY)
    profctl("export", "-i", folded, "-o", output, umask=0o077)
    assert output.read_text() and output.stat().st_mode & 0o777 == 0o600


def test_tree_goes_top_down_or_bottom_up(folded):
    def rows(*options):
        return [(row["depth"], row["name"], row["total"])
                for row in answer("tree", "-i", folded, *options)["rows"]]
    assert rows("--min", "15%") == [(0, "_start", 100), (1, "main", 80), (2, "parse", 70), (3, "parse", 20),
                                    (4, "read", 20), (1, "wait", 20)]
    assert rows("--invert", "--depth", 2)[:3] == [(0, "parse", 60), (1, "main", 50), (1, "render", 10)]
    assert "  │ └ render (a.js:9)\n" not in profctl("tree", "-i", folded, "--depth", 2).stdout
    assert "│ └ render (a.js:9)\n" in profctl("tree", "-i", folded).stdout


@pytest.mark.parametrize("name", ["parse", "parse (a.js:5)", "PARS", "a.js:5"])
def test_callers_lists_both_directions(folded, name):
    found = answer("callers", name, "-i", folded)
    assert (found["function"]["self"], found["function"]["total"]) == (60, 80)
    assert [(row["name"], row["samples"]) for row in found["callers"]] == [("main", 70), ("parse", 20),
                                                                           ("render", 10)]
    assert [(row["name"], row["samples"]) for row in found["callees"]] == [("parse", 20), ("read", 20)]


@pytest.mark.parametrize("text", [FOLDED, "a;b 5\na;b;c 1\nd 2\n"], ids=["with comm", "without"])
def test_collapsed_stacks_come_back_unchanged_through_every_way(text, tmp_path):
    assert profctl("export", "-i", "-", input=text).stdout == text
    profctl("export", "-i", "-", "-o", tmp_path / "A.PPROF", input=text)
    assert profctl("export", "-i", tmp_path / "A.PPROF").stdout == text
    found = answer("export", "-i", tmp_path / "A.PPROF")
    assert sum(stack["samples"] for stack in found["stacks"]) == found["samples"] == Stacks(text).total


@pytest.mark.parametrize("save", [
    lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    lambda text: text.replace("\n", "\r").encode(),
    lambda text: text.encode("utf-16"),
    lambda text: gzip.compress(text.encode()),
    lambda text: ("# from run 2\n\n" + re.sub(r" (\d+)\n", r"\t\1.0 \n\n", text).rstrip()).encode(),
], ids=["windows", "cr", "utf-16", "gzip", "untidy"])
def test_collapsed_stacks_read_the_same_however_they_were_saved(save):
    assert profctl("export", "-i", "-", input=save(FOLDED), text=False).stdout.decode() == FOLDED


def test_lines_that_are_no_stacks_are_skipped_and_reported():
    done = profctl("export", "-i", "-", input="a;b 1\noops\na;c 2\n")
    assert done.stdout == "a;b 1\na;c 2\n" and "skipped 1 line" in done.stderr and "line 2" in done.stderr


def test_names_cannot_reach_the_terminal(tmp_path):
    recording = Recording(1)
    for name in HOSTILE_NAMES:
        recording.add(["main", name], 10, comm=name)
    recording.save(tmp_path / "odd.pprof")
    for command in ("top", "top --by process", "tree", "callers main", "timeline --by function -n 0",
                    "export",
                    "top --comm nobody", "callers e"):
        done = profctl(*command.split(), "-i", tmp_path / "odd.pprof", check=False)
        assert not re.search("[\0-\t\x0b-\x1f\x7f-\x9f\u202e\u2028]", done.stdout + done.stderr), command
    assert {row["name"] for row in answer("top", "-i", tmp_path / "odd.pprof")["rows"]} == {"main",
                                                                                            *HOSTILE_NAMES}


@pytest.mark.parametrize("arguments, status, message", [
    ("frob", 2, 'unknown verb "frob"'),
    ("top --frob", 2, "option --frob"),
    ("top -n", 2, "-n needs a value"),
    ("top -n many", 2, "whole number"),
    ("top --by colour", 2, "--by takes function, line"),
    ("top --pid node", 2, "use --comm"),
    ("top --label version", 2, "KEY=VALUE"),
    ("top --since 01/02/2024", 2, "the year first"),
    ("top --since 1m --until 2m", 2, "before it starts"),
    ("top --since 2100-01-01", 2, "not in the past"),
    ("top --around 1m --since 2m", 2, "cannot be used together"),
    ("top a.folded", 2, "give a file with -i"),
    ("callers", 2, "needs FUNC"),
    ("diff", 2, "two files"),
    ("diff a.folded a.folded -o x.pprof", 2, "cannot show a difference"),
    ("diff a.folded a.folded -o x.html --by cpu", 2, "--by is for the list of changes"),
    ("diff a.folded a.folded --format svg -n 3", 2, "--limit is for the list of changes"),
    ("annotate parse -i a.folded -o x.svg", 2, "ends in .html"),
    ("export -i a.folded -o x.png", 2, "give --format"),
    ("record", 2, "either a command"),
    ("register", 2, "one of --pid"),
    ("top", 1, "cannot reach profd at none.sock: it is not running; start it"),
    ("status --check", 1, "cannot reach profd"),
    ("top -i missing", 1, "cannot read missing: No such file"),
    ("top -i .", 1, "Is a directory"),
    ("top -i /dev/null", 1, "it is empty"),
    (f"top -i {ROOT}/LICENSE", 1, "neither pprof nor collapsed stacks: line"),
    ("top -i a.folded --since 5s", 1, "have no times"),
    ("top -i a.folded --comm java", 1, "the busiest by process: node, sh"),
    ("top -i spike.pprof --until 1d", 1, "it covers 2023-11-1"),
    ("callers r -i a.folded", 1, "name one of"),
    ("callers zip -i a.folded", 1, 'no function like "zip"'),
    ("diff a.folded a.folded --by cpu", 1, "counts, not CPU time"),
    ("export -i a.folded -o nowhere/x.folded", 1, "cannot write nowhere/x.folded: No such file"),
    ("export -i a.folded -o /dev/full", 1, "No space left"),
])
def test_an_error_names_its_cause_and_has_its_status(folded, spike, arguments, status, message):
    done = profctl(*arguments.split(), check=False, cwd=folded.parent,
                   env={**UTC, "PROFD_SOCKET": "none.sock"})
    assert (done.returncode, done.stdout) == (status, "")
    assert re.search(f"^profctl: .*{re.escape(message)}", done.stderr, re.M)


def test_a_daemon_that_hangs_up_or_speaks_another_version_is_reported(public_path):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(public_path / "mock"))
        listener.listen()
        listener.settimeout(DEADLINE)
        for reply, message in (b"", "closed the connection"), (b"PRFD\x09" + bytes(11), "different versions"):
            def serve():
                with listener.accept()[0] as connection:
                    connection.recv(4096)
                    connection.sendall(reply)
            server = threading.Thread(target=serve)
            server.start()
            done = profctl("--socket", public_path / "mock", "status", check=False)
            server.join()
            assert done.returncode == 1 and message in done.stderr


def test_the_daemon_s_errors_name_cause_and_remedy(daemon, public_path):
    def failure(*arguments):
        done = daemon.ctl(*arguments, check=False)
        assert (done.returncode, done.stdout) == (1, "")
        return done.stderr
    assert "no such PID" in failure("top", "--pid", 4194305)
    assert re.search("no samples .* profd was not running then",
                     failure("top", "--since", "2d", "--until", "1d"))
    assert daemon.json("top", "--service", "nobody's")["rows"] == []
    run("cp", PROFCTL, public_path)
    done = run(public_path / "profctl", "top", env=daemon.environment, user=NOBODY, group=NOBODY,
               extra_groups=[],
               check=False)
    assert done.returncode == 1 and 'permission denied; join the group "profd" or use sudo' in done.stderr


def test_ps_status_and_completion_know_the_daemon_s_processes(daemon, spawn):
    process = spawn("sh", "-c", "while :; do :; done", env={"OTEL_SERVICE_NAME": "busy $(loop)"})
    let_burn(process.pid, 0.3)
    rows = daemon.json("ps", "--pid", process.pid)["processes"]
    assert {row["pid"] for row in rows} == {process.pid}
    assert [row["service"] for row in rows if not row["exited"]] == ["busy $(loop)"]
    assert re.search(rf"{process.pid} +sh +running", daemon.ctl("ps", "--comm", "sh").stdout)
    assert "healthy" in daemon.ctl("status").stdout
    metrics = daemon.ctl("status", "--prometheus").stdout
    for line in metrics.splitlines():
        assert re.fullmatch(r'# (HELP|TYPE) profd_\w+ .+|profd_\w+(\{\w+="\w+"\})? [0-9.e+]+', line)
    assert int(re.search(r"^profd_samples_total (\d+)$", metrics, re.M)[1]) > 0
    assert "\nprofd_store_unsaved_bytes 0\n" in metrics
    assert complete_in_bash("top --service busy", daemon.environment) == [r"busy\ \$\(loop\)"]


@pytest.mark.parametrize("verb", VERBS)
def test_help_has_examples_and_the_manual_has_every_option(verb):
    text = profctl(verb, "--help").stdout
    assert re.search(rf"Examples:\n  .*profctl {verb}", text) and f"\n  {verb} " in profctl("--help").stdout
    manual = (ROOT / "docs/man/profctl.1.scd").read_text()
    for word in [verb, *re.findall(r"^  (?:-.,|   ) (--[a-z-]+)", text, re.M)]:
        assert f"*{word}*" in manual


def test_profctl_does_not_load_heavy_libraries_at_its_start():
    assert not re.search("libcurl|libcapstone", run("ldd", PROFCTL).stdout), "load it through cli/library.h"


def complete_in_bash(line, environment=None):
    if not os.path.exists(BASH_COMPLETION):
        pytest.skip("bash-completion is not installed")
    script = f"""
        source {BASH_COMPLETION}; source "{ROOT}/cli/completion/profctl.bash"
        COMP_LINE="profctl $1"; COMP_POINT=${{#COMP_LINE}}
        COMP_WORDS=(profctl "${{@:2}}"); COMP_CWORD=$(($# - 1))
        _profctl "{PROFCTL}"; printf '%s\\n' "${{COMPREPLY[@]}}" """
    return run("bash", "-c", script, "bash", line, *line.split(" "), env=environment).stdout.splitlines()


def test_bash_completes_verbs_options_and_values():
    assert complete_in_bash("t") == ["top", "timeline", "tree"]
    assert complete_in_bash("diff --base-s") == ["--base-since"]
    assert complete_in_bash("export --format s") == ["speedscope", "svg"]
    assert complete_in_bash("diff --format s") == ["svg"]
    assert set(complete_in_bash("")) == set(VERBS)


def test_zsh_completes_verbs_options_values_and_files(folded):
    script = f"""
        zmodload zsh/zpty; zpty shell zsh -fi
        zpty -w shell 'fpath=({ROOT}/cli/completion $fpath); path=({PROFCTL.parent} $path)'
        zpty -w shell 'autoload compinit; compinit -uD; PS1=re""ady'
        zpty -r shell seen '*ready*'
        zpty -w shell $'profctl to\\t--inp\\ta.fo\\t--by pro\\t'
        zpty -r shell seen '*(SHARE|profctl:)*'; print -r -- $seen"""
    done = subprocess.run([need("zsh"), "-fc", script], cwd=folded.parent,
                          env={**UTC, "TERM": "dumb", "PROFD_SOCKET": "none.sock"},
                          capture_output=True, text=True, timeout=DEADLINE)
    assert "100 samples" in done.stdout and "SHARE" in done.stdout
