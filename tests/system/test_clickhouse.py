"""Three daemons push to real ClickHouse servers, and the fleet's answers are held to the sum of theirs."""
import contextlib
import gzip
import json
import signal
import subprocess
import time
import urllib.parse
from collections import Counter
from pathlib import Path

import pytest
from fleet import (
    GC,
    HOSTILE,
    SECOND,
    cluster_url,
    host_with,
    past_minute,
    post,
    sample,
    script,
    serving,
    two_shards,
    varied_samples,
)
from harness import DEADLINE, PROFCTL, RUNTIMES, Stacks, let_burn, need, profctl, read_line, runtime, wait_for

pytestmark = pytest.mark.matrix
START = past_minute(9)
PERIOD = "--since", f"@{START}", "--until", f"@{START + 180}"


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    with two_shards(tmp_path_factory.mktemp("clickhouse")) as servers:
        yield servers


@pytest.fixture(scope="module")
def hosts():
    with contextlib.ExitStack() as stack:
        yield {
            f"web-{seed}": stack.enter_context(host_with(varied_samples(seed, START, 180)))
            for seed in range(3)
        }


def push_command(host, url, folder, *options):
    return "push", url, "--socket", host.socket, "--state-dir", folder, *options


def push_all(hosts, url, folder):
    for name, host in hosts.items():
        profctl(*push_command(host, url, folder, "--once", "--host", name))
    return url


@pytest.fixture(scope="module")
def cluster(shards, hosts, tmp_path_factory):
    url = cluster_url([shard.address for shard in shards], "profd")
    return push_all(hosts, url, tmp_path_factory.mktemp("cursors"))


@pytest.fixture(scope="module")
def current(hosts, tmp_path_factory):
    """A current engine, chdb, behind as much of ClickHouse's HTTP interface as profctl uses."""
    folder = tmp_path_factory.mktemp("chdb")
    if not (RUNTIMES / "chdb").exists():
        pytest.skip("chdb is not installed; run ./dev matrix")
    command = [
        runtime("node-22"),
        Path(__file__).with_name("programs") / "chdb.js",
        RUNTIMES / "chdb",
        folder,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stdin=subprocess.PIPE, text=True) as engine:
        try:
            url = f"clickhouse+http://127.0.0.1:{int(read_line(engine))}/profd"
            yield push_all(hosts, url, folder / "cursors")
        finally:
            engine.kill()


@pytest.fixture(params=["cluster", "current"])
def url(request):
    return request.getfixturevalue(request.param)


def ask(url, *arguments):
    return json.loads(profctl(*arguments, "--fleet", url, "--json").stdout)


def tally(answers, amounts, key="rows"):
    """The rows of all answers, added up by every field that is not an amount, a share or a host."""
    sums = Counter()
    for answer in answers:
        for row in answer[key]:
            name = tuple(
                (field, str(value))
                for field, value in sorted(row.items())
                if field not in amounts and field != "host" and not isinstance(value, float)
            )
            for amount in amounts:
                sums[name, amount] += round(row[amount] * SECOND) if "seconds" in amount else row[amount]
    return +sums


def check_top(url, hosts, *options, period=PERIOD):
    amounts = "self", "total", "self_seconds", "total_seconds"
    local = [host.json("top", *period, *options) for host in hosts.values()]
    fleet = ask(url, "top", *period, *options)
    assert fleet["samples"] == sum(answer["samples"] for answer in local) > 0
    assert fleet.get("focused_samples", 0) == sum(answer.get("focused_samples", 0) for answer in local)
    assert tally([fleet], amounts) == tally(local, amounts) != Counter()
    assert fleet["hosts"] == len(hosts)


def check_stacks(url, hosts, *options):
    local = sum((host.export(*PERIOD, *options).counts for host in hosts.values()), Counter())
    assert Stacks(profctl("export", "--fleet", url, *PERIOD, *options).stdout).counts == local != Counter()


TOPS = [
    (),
    ("--tiers",),
    ("--vm-frames",),
    ("--focus", "walk"),
    ("--focus", "walk", "--by", "service"),
    *(("--by", by) for by in "line module process thread service unit container label:version".split()),
    ("--pid", "101,104"),
    ("--comm", "a-very-long-name"),
    ("--service", "worker", "--service", "api"),
    ("--unit", "odd"),
    ("--container", "3f2a"),
    ("--label", "version=0", "--label", "tier=web", "--label", "version=1"),
]


def test_every_top_is_the_sum_of_the_hosts(url, hosts):
    for options in TOPS:
        check_top(url, hosts, *options)
    check_top(url, hosts, period=("--since", f"@{START + 120}", "--until", f"@{START + 180}"))
    for sort in "self", "total":
        top = "top", *PERIOD, "--sort", sort
        assert ask(url, *top, "-n", 3)["rows"] == ask(url, *top)["rows"][:3]


def test_stacks_and_their_views_are_the_sum_of_the_hosts(url, hosts, tmp_path):
    check_stacks(url, hosts)
    check_stacks(url, hosts, "--tiers", "--vm-frames", "--focus", "render")
    for side in "callers", "callees":
        assert tally([ask(url, "callers", "walk", *PERIOD)], ["samples"], side) == tally(
            [host.json("callers", "walk", *PERIOD) for host in hosts.values()], ["samples"], side
        )
    one, tree = hosts["web-1"], ("tree", *PERIOD, "--min", 0)
    assert ask(url, *tree, "--host", "web-1")["rows"] == one.json(*tree)["rows"]
    diff = "diff", "--since", f"@{START + 120}", "--until", f"@{START + 180}", "--base-offset", "1m", "--all"
    shares = [
        {row["name"]: row["change"] for row in answer["rows"]}
        for answer in (ask(url, *diff, "--host", "web-1"), one.json(*diff))
    ]
    assert shares[0] == shares[1] != {}
    for name in "fleet.html", "fleet.pprof":
        profctl("export", "--fleet", url, *PERIOD, "-o", tmp_path / name)
    by_host = json.loads(profctl("top", "-i", tmp_path / "fleet.pprof", "--by", "host", "--json").stdout)
    assert by_host["rows"] == ask(url, "top", *PERIOD, "--by", "host")["rows"]


def test_a_timeline_has_each_minute(url, hosts):
    for options in ("--by", "service"), ("--by", "function"):
        timeline = "timeline", *PERIOD, "--step", "1m", *options
        local = [[row["samples"] for row in host.json(*timeline)["rows"]] for host in hosts.values()]
        assert [row["samples"] for row in ask(url, *timeline)["rows"]] == list(map(sum, zip(*local)))


def test_deopts_and_pauses_are_those_of_the_hosts(url, hosts):
    def counts(answers, *fields):
        return sum(
            (
                Counter({tuple(row[field] for field in fields): row["count"]})
                for answer in answers
                for row in answer["rows"]
            ),
            Counter(),
        )

    place = "name", "line", "reason"
    local = [host.json("deopts", *PERIOD) for host in hosts.values()]
    assert counts([ask(url, "deopts", *PERIOD)], *place) == counts(local, *place) != Counter()
    local = [host.json("gc", *PERIOD) for host in hosts.values()]
    fleet = ask(url, "gc", *PERIOD)
    assert counts([fleet], "kind") == counts(local, "kind") != Counter()
    for row in fleet["rows"]:
        rows = [each for answer in local for each in answer["rows"] if each["kind"] == row["kind"]]
        assert row["max_ms"] == max(each["max_ms"] for each in rows)
        assert row["total_ms"] == pytest.approx(sum(each["total_ms"] for each in rows))
    events = "gc", *PERIOD, "--events", "--min", "50ms"
    assert sorted((event["time"], event["ms"]) for event in ask(url, *events)["events"]) == sorted(
        (event["time"], event["ms"]) for host in hosts.values() for event in host.json(*events)["events"]
    )


def test_hostile_names_and_labels_are_data(url, hosts):
    assert set(HOSTILE) <= {row["name"] for row in ask(url, "top", *PERIOD)["rows"]}
    check_top(url, hosts, "--service", HOSTILE[0])
    for name in HOSTILE:
        rows = ask(
            url, "top", *PERIOD, "--label", f"{name}={name}", "--by", f"label:{name}", "--focus", name
        )["rows"]
        assert [row["name"] for row in rows] == [name]


def test_an_answer_says_who_reported(cluster, hosts):
    answer = ask(cluster, "top", *PERIOD, "--by", "host")
    assert {row["name"]: row["self"] for row in answer["rows"]} == {
        name: host.json("top", *PERIOD)["samples"] for name, host in hosts.items()
    }
    local = hosts["web-0"].json("top", *PERIOD)
    assert (answer["gaps"], answer["cpus"]) == (local["gaps"], 3 * local["cpus"])
    daemon = hosts["web-0"]
    assert "3 hosts" in daemon.ctl("top", *PERIOD, env={"PROFD_FLEET": cluster}).stdout
    assert (
        "host"
        not in daemon.ctl("top", *PERIOD, "--socket", daemon.socket, env={"PROFD_FLEET": cluster}).stdout
    )
    assert (
        "the busiest by host: web-"
        in profctl("top", "--fleet", cluster, *PERIOD, "--host", "x", check=False).stderr
    )
    assert (
        "nothing has been sent"
        in profctl("top", "--fleet", cluster.replace("/profd", "/x"), check=False).stderr
    )


def test_a_reader_needs_only_to_read(cluster, tmp_path):
    credentials = tmp_path / "credentials"
    credentials.write_text("\ufeffUser = reader\r\n\r\npassword = s3cr3t: =x\r\n")
    assert ask(cluster, "top", *PERIOD, "--credentials-file", credentials)["hosts"] == 3
    credentials.write_text("reader:wrong-s3cr3t")
    done = profctl("top", "--fleet", cluster, "--credentials-file", credentials, check=False)
    assert done.returncode == 1 and "--credentials-file" in done.stderr and "s3cr3t" not in done.stderr


def test_no_failure_in_mid_push_loses_or_repeats_a_sample(shards, hosts, tmp_path, spawn):
    """A relay before the first shard strikes at an insert: before, in the middle of, or after its work."""
    blows, victim = [], None

    def relay(request, body):
        def deliver(data=body):
            encoding = {"Content-Encoding": "gzip"} if "Content-Encoding" in request.headers else {}
            return *post(f"http://{shards[0].address}{request.path}", data, encoding), {}

        if not blows or f"INTO {blows[0][0]} " not in urllib.parse.unquote_plus(request.path):
            return deliver()
        blow = blows.pop(0)[1]
        if blow == "cut":
            return deliver(gzip.compress(gzip.decompress(body)[:-99]))
        if blow == "kill shards":
            for shard in shards:
                shard.kill()
        else:
            assert deliver()[0] == 200
        if blow == "kill forwarder":
            victim.kill()
        return deliver() if blow == "twice" else None

    with serving(relay) as address:
        url = cluster_url([address, shards[1].address], "failures")
        push_all({"web-0": hosts["web-0"]}, url, tmp_path)  # makes the tables
        for shard in shards:
            for table in "sums_local", "stacks_local":
                shard.sql(f"SYSTEM STOP MERGES failures.{table}")
        url = cluster_url([address], "failures")
        blows += [
            ("stacks", "kill forwarder"),
            ("sums", "kill shards"),
            ("stacks", "kill forwarder"),
            ("sums", "kill forwarder"),
            ("sums", "lose reply"),
            ("stacks", "cut"),
            ("sums", "twice"),
        ]
        for name, left in ("web-1", 4), ("web-2", 0):
            for _ in range(10):
                if len(blows) <= left:
                    break
                victim = spawn(PROFCTL, *push_command(hosts[name], url, tmp_path, "--host", name, "--once"))
                if blows[:1] == [("sums", "kill shards")]:
                    wait_for(
                        lambda: all(shard.process.poll() for shard in shards), "the servers to be killed"
                    )
                    for shard in shards:
                        shard.start()
                        shard.sql("SYSTEM STOP MERGES")
                assert victim.wait(DEADLINE) in (0, 1, -signal.SIGKILL)
        assert not blows
        push_all({name: hosts[name] for name in ("web-1", "web-2")}, url, tmp_path)
        sent, kept = (
            int(shards[0].sql(f"SELECT count() FROM failures.sums {final}")) for final in ("", "FINAL")
        )
        assert sent > kept
        push_all(hosts, url, tmp_path / "lost-cursors")
        check_top(url, hosts)
        check_top(url, hosts, "--by", "thread")
        check_stacks(url, hosts)
    assert all(int(shard.sql("SELECT count() FROM failures.frames_local")) for shard in shards)
    for shard in shards:
        shard.sql("SYSTEM START MERGES")


def test_the_rows_of_a_host_stay_on_its_shard(shards, hosts, tmp_path):
    url = cluster_url([shard.address for shard in shards], "spread")
    count, host = 0, hosts["web-0"]
    while not count or not all(int(shard.sql("SELECT count() FROM spread.sums_local")) for shard in shards):
        count += 1
        assert count < 40
        push_all({f"copy-{count}": host}, url, tmp_path / str(count))
    assert sum(int(shard.sql("SELECT uniqExact(store) FROM spread.sums_local")) for shard in shards) == count
    assert ask(url, "top", *PERIOD)["samples"] == count * host.json("top", *PERIOD)["samples"]


def test_thinning_and_merged_pauses_keep_the_sums(shards, tmp_path):
    def samples():
        for i in range(6000):
            time_ns, frames = START * SECOND + i * 10**6, [
                script(f"leaf{i}"),
                script("hot" if i % 4 else "cold"),
                script("[truncated]"),
            ]
            yield sample(time_ns, frames)
            yield sample(time_ns, frames[1:], type=GC, detail="scavenge", weight_ns=(1000 + 7 * i) * 1000)

    url = f"clickhouse+http://{shards[0].address}/single"
    with host_with(samples()) as host:
        profctl(*push_command(host, url, tmp_path, "--once", "--max-stacks", 100))
        check_top(url, {"only": host})
        stacks = Stacks(profctl("export", "--fleet", url, *PERIOD).stdout)
        assert stacks.total == 6000 and len(stacks.counts) <= 101
        assert stacks.share("cold") == pytest.approx(0.25, abs=0.02)
        assert "estimates" in str(ask(url, "tree", *PERIOD)["notes"])
        assert "estimates" in str(ask(url, "timeline", "--focus", "hot", *PERIOD)["notes"])
        assert "a fleet holds none" in str(ask(url, "annotate", "hot", "--asm", *PERIOD)["notes"])
        assert "100% of the samples have unfinished" in str(ask(url, "top", "-n", 1, *PERIOD)["notes"])
        (local,), (fleet,) = host.json("gc", *PERIOD)["rows"], (answer := ask(url, "gc", *PERIOD))["rows"]
        assert fleet == {**local, "total_ms": pytest.approx(local["total_ms"])} and "merged" in str(
            answer["notes"]
        )


def test_sigterm_sends_the_newest_samples_of_a_real_program(shards, daemon, spawn, tmp_path):
    url, name = f"clickhouse+http://{shards[1].address}/live", HOSTILE[0]
    period = "--since", f"@{time.time() - 120}"
    forwarder = spawn(PROFCTL, *push_command(daemon, url, tmp_path))
    wait_for(lambda: daemon.json("status")["pushes"], "the forwarder to report")
    node = spawn(
        need("node"), "-e", f"const o = {{{json.dumps(name)}() {{ for (;;); }}}}; Object.values(o)[0]()"
    )
    let_burn(node.pid, 1)
    node.kill()
    node.wait(DEADLINE)
    forwarder.terminate()
    assert forwarder.wait(DEADLINE) == 0
    assert not daemon.json("status")["pushes"]
    check_top(url, {"only": daemon}, "--pid", node.pid, period=period)
    assert name in [row["name"] for row in ask(url, "top")["rows"]]
