"""The history of a real daemon, through restarts, kills, a full disk and a damaged store."""
import contextlib
import os
import random
import sqlite3
import time
from pathlib import Path

import pytest
from harness import DEADLINE, compile_c, let_burn, need_root, run, wait_for
from native import BURN, burner

KILLS = int(os.environ.get("PROFD_KILLS", "2"))
LONGEST_LIFE = 14  # seconds: well over what a kill may cost


def at(seconds):
    return f"@{seconds:.3f}"


@pytest.fixture
def burn(spawn, tmp_path):
    """burn() returns the selectors of a process that has burnt CPU and is gone."""
    program = burner(tmp_path / "burner", "burn")

    def burn_once():
        since = time.time()
        process = spawn(program, 600)
        let_burn(process.pid, 0.4)
        process.kill()
        process.wait(DEADLINE)
        return "--pid", process.pid, "--since", at(since), "--until", at(time.time())
    return burn_once


def answers(daemon, selectors):
    top = daemon.json("top", *selectors)
    assert any(row["name"] == "burn" for row in top["rows"])
    assert top["samples"] > 10
    return top, daemon.export(*selectors).counts


def test_a_restart_changes_no_answer(daemon, burn):
    selectors = burn()
    before = answers(daemon, selectors)
    daemon.stop()
    daemon.start()
    assert answers(daemon, selectors) == before


def test_stopping_saves_the_last_samples_and_downtime_is_a_gap(daemon, burn):
    selectors = burn()
    daemon.stop()
    time.sleep(1.5)
    daemon.start()
    answers(daemon, selectors)
    assert len(daemon.json("top", "--since", "1h")["gaps"]) == 1


def test_a_kill_costs_the_last_ten_seconds_at_most(daemon, spawn, tmp_path):
    """Nothing is asked before a kill, since a question saves the newest samples."""
    lightly = "#include <unistd.h>\nint main(void) { for (;;) burn(0.005), usleep(30000); }"
    process = spawn(compile_c(BURN + lightly, tmp_path / "burner", "-DNAME=burn"))
    chance, earlier, worst = random.Random(1), None, 0
    for life in [LONGEST_LIFE, *(chance.uniform(0, LONGEST_LIFE) for _ in range(KILLS - 1))]:
        since = time.time()
        time.sleep(life)
        killed = time.time()
        daemon.kill()
        daemon.start()
        period = "--pid", process.pid, "--since", at(since), "--until", at(killed)
        top = daemon.json("top", *period)
        missing = killed - max(since, top["gaps"][0]["since"]) if top["gaps"] else 0
        worst = max(worst, missing)
        assert missing <= 10
        assert top["samples"] > 0 or killed - since - missing < 3
        assert not earlier or daemon.json("top", *earlier[0]) == earlier[1]
        earlier = period, top
    assert not list(daemon.state.glob("*damaged*"))
    print(f"{KILLS} kills; at worst the last {worst:.1f} s were missing")


@pytest.fixture
def small_disk(spawn, tmp_path):
    """4 MB in a mount namespace of their own: the path in there, the path out here, and a way in."""
    need_root("a mount")
    holder = spawn("unshare", "-m", "sh", "-c",
                   'mount -t tmpfs -o size=4m none "$0" && touch "$0/ready" && exec sleep 600', tmp_path)
    outside = Path(f"/proc/{holder.pid}/root{tmp_path}")
    wait_for((outside / "ready").exists, "the mount")
    return tmp_path, outside, ["nsenter", "-m", "-t", holder.pid]


def fill(folder):
    with open(folder / "filler", "wb", buffering=0) as filler, pytest.raises(OSError, match="No space"):
        for _ in range(10000):
            filler.write(bytes(4096))


def problems(daemon):
    return " ".join(daemon.json("status")["problems"])


@pytest.mark.parametrize("restart_when_full", [False, True])
def test_a_full_disk_costs_no_sample(start_daemon, small_disk, burn, restart_when_full):
    inside, outside, prefix = small_disk
    daemon = start_daemon("--state-dir", inside / "state", prefix=prefix)
    earlier = burn()
    earlier_stacks = answers(daemon, earlier)[1]
    daemon.stop()
    if restart_when_full:
        fill(outside)
        daemon.start()
    else:
        daemon.start()
        fill(outside)

    later = burn()
    expected = answers(daemon, earlier), answers(daemon, later)
    wait_for(lambda: "cannot write" in problems(daemon), "status to name the problem")
    assert daemon.ctl("status", "--check", check=False).returncode == 1
    assert "cannot save the rule" in daemon.ctl("register", "--comm", "x", check=False).stderr
    assert "the disk is full" in daemon.log
    assert expected[0][1] == earlier_stacks
    assert (answers(daemon, earlier), answers(daemon, later)) == expected

    (outside / "filler").unlink()
    wait_for(lambda: not problems(daemon), "the daemon to recover")
    daemon.ctl("status", "--check")
    if restart_when_full:
        daemon.kill()
    else:
        daemon.stop()
    daemon.start()
    assert (answers(daemon, earlier), answers(daemon, later)) == expected
    assert daemon.json("status")["rules"] == []
    assert daemon.log.count("cannot write history") == 1


def test_a_damaged_store_is_set_aside_and_sampling_goes_on(daemon, burn):
    daemon.stop()
    store = daemon.state / "history.db"
    damaged = b"scribble" * 100 + store.read_bytes()[800:]
    store.write_bytes(damaged)
    daemon.start()
    answers(daemon, burn())
    [aside] = daemon.state.glob("history.db.damaged-*Z")
    assert aside.read_bytes() == damaged
    assert str(aside) in daemon.log and str(aside) in problems(daemon)
    aside.unlink()
    assert not problems(daemon)


def test_a_store_from_a_newer_version_is_refused_and_untouched(daemon, burn):
    answers(daemon, burn())
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.state / "history.db")) as store:
        store.execute("PRAGMA user_version = 9999")
    before = {path: path.read_bytes() for path in daemon.state.iterdir()}
    refused = run(*daemon.command, check=False)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "newer profd" in refused.stderr
    assert {path: path.read_bytes() for path in daemon.state.iterdir()} == before
    assert not daemon.socket.exists()
