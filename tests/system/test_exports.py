"""flamegraph.pl and Go's pprof read the exports of a real run, odd names and all, and agree on the totals."""
import html
import json
import re
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import RUNTIMES, Stacks, need, profctl, run

FLAMEGRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
# Each name as the program has it, and as flamegraph.pl shows it.
ODD_NAMES = {"a;b": "a:b", "took 12": "took 12", "<script>": "(script)", "two\nlines": "two?lines",
             "漢字": "漢字"}
PROGRAM = """
const names = %s, spin = "(n) { let s = 0; for (let i = 0; i < n; i++) s += i * i; return s; }";
const object = eval("({" + names.map(name => JSON.stringify(name) + spin) + "})");
for (const name of names)
    for (const start = process.cpuUsage(); process.cpuUsage(start).user < 120e3;) object[name](1e6);
"""


@pytest.fixture(scope="module")
def recording(recorder):
    recorder.record(need("node"), "--no-opt", "-e", PROGRAM % json.dumps(list(ODD_NAMES)))
    return recorder.recording


def top_of(recording):
    return json.loads(profctl("top", "-i", recording, "--json").stdout)


def draw(collapsed):
    """The samples of each title that flamegraph.pl draws."""
    if not Path(FLAMEGRAPH).exists():
        pytest.skip("flamegraph.pl (libdevel-nytprof-perl) is not installed")
    done = run(need("perl"), FLAMEGRAPH, "--minwidth", 0, input=collapsed)
    assert "Ignored" not in done.stderr
    ElementTree.fromstring(done.stdout)
    samples = Counter()
    for name, count in re.findall(r"<title>(.*) \(([\d,]+) samples, [\d.]+%\)</title>", done.stdout):
        samples[html.unescape(name)] += int(count.replace(",", ""))
    return samples


def test_flamegraph_pl_agrees_with_top_and_draws_each_odd_name_as_one_frame(recording):
    top = top_of(recording)
    drawn = draw(profctl("export", "-i", recording).stdout)
    assert drawn["all"] == top["samples"]
    for name, shown in ODD_NAMES.items():
        total = sum(row["total"] for row in top["rows"] if row["name"] == name)
        assert total > 30
        assert sum(count for title, count in drawn.items()
                   if re.fullmatch(re.escape(shown) + r"(_| \(.*)?", title)) == total


def test_a_name_that_ends_in_a_number_or_in_half_a_character_is_one_frame():
    raw = b"app;main;took 12 5\napp;main;took 1.5 3\napp;main;cut\xe6\xbc 2\nWorker 7 1\n"
    collapsed = profctl("export", "-i", "-", input=raw, text=False).stdout.decode()
    assert Stacks(collapsed).total == 11
    drawn = draw(collapsed)
    assert (drawn["all"], drawn["took 12_"], drawn["took 1.5_"], drawn["Worker 7_"]) == (11, 5, 3, 1)
    assert [count for title, count in drawn.items() if title.startswith("cut")] == [2]


def go_pprof(*arguments):
    tools = list(RUNTIMES.glob("go/go/pkg/tool/*/pprof"))
    if not tools:
        pytest.skip("Go is not installed; run ./dev matrix")
    return run(tools[0], "-symbolize=none", *arguments).stdout


@pytest.mark.matrix
def test_go_s_pprof_agrees_with_top_on_every_function(recording, tmp_path):
    profctl("export", "-i", recording, "-o", tmp_path / "export.pprof")
    top = top_of(recording)
    expected = Counter()
    for row in top["rows"]:
        expected[row["name"]] += row["self"]
    for path in recording, tmp_path / "export.pprof":
        assert "samples/count cpu/nanoseconds\n" in go_pprof("-raw", path)
        text = go_pprof("-top", "-sample_index=samples", "-nodefraction=0", "-nodecount=100000", path)
        assert f"of {top['samples']} total" in text
        found = Counter()
        for count, name in re.findall(r"^ *(\d+) +\S+% +\S+% +\d+ +\S+%  (two\nlines|.*)$", text, re.M):
            found[name] += int(count)
        assert +found == +expected
        nanoseconds = re.search(r"of (\d+)ns total", go_pprof("-top", "-unit=ns", path))[1]
        assert int(nanoseconds) == round(top["cpu_seconds"] * 1e9)


@pytest.mark.matrix
def test_a_recording_that_go_s_pprof_has_rewritten_reads_the_same(recording, tmp_path):
    go_pprof("-proto", "-output", tmp_path / "rewritten.pb.gz", recording)
    before, after = (json.loads(profctl("top", "-i", path, "--by", "thread", "--json").stdout)
                     for path in (recording, tmp_path / "rewritten.pb.gz"))
    assert after["rows"] == before["rows"]
