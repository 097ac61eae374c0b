"""The history of a real daemon, through restarts, kills, a full disk and a damaged store."""
import os
import random
import shutil
import signal
import time

import pytest
from harness import compile_c, let_burn, run, wait_for

KILLS = int(os.environ.get("PROFD_KILLS", "2"))
LONGEST_LIFE = 12  # seconds: longer than what a kill may cost

BURNER = """
#include <unistd.h>
__attribute__((noinline)) void burn(void) { for (volatile int i = 0; i < 3000000; i++); }
int main(int argc, char **argv) { for (;;) { burn(); if (argc > 1) usleep(30000); } }
"""


@pytest.fixture
def burner(tmp_path):
    return compile_c(BURNER, tmp_path / "burner")


def at(seconds):
    return f"@{seconds:.3f}"


def burn_once(spawn, burner):
    """Returns the selectors of a process that has burnt CPU and is gone."""
    since = time.time()
    process = spawn(burner)
    let_burn(process.pid, 0.4)
    process.send_signal(signal.SIGKILL)
    process.wait()
    return "--pid", process.pid, "--since", at(since), "--until", at(time.time())


def answers(daemon, selectors):
    top = daemon.json("top", *selectors)
    assert any(row["name"] == "burn" for row in top["rows"])
    return top, daemon.export(*selectors).counts


def test_a_restart_changes_no_answer(daemon, spawn, burner):
    selectors = burn_once(spawn, burner)
    before = answers(daemon, selectors)
    daemon.stop()
    daemon.start()
    assert answers(daemon, selectors) == before


def test_stopping_saves_the_last_samples_and_downtime_is_a_gap(daemon, spawn, burner):
    selectors = burn_once(spawn, burner)
    daemon.stop()
    time.sleep(1.5)
    daemon.start()
    answers(daemon, selectors)
    assert len(daemon.json("top", "--since", "1h")["gaps"]) == 1


def test_a_kill_costs_the_last_ten_seconds_at_most(daemon, spawn, burner):
    """Nothing is asked before a kill, since a question saves the newest samples."""
    process = spawn(burner, "lightly")
    chance, earlier, worst = random.Random(1), None, 0
    for _ in range(KILLS):
        since = time.time()
        time.sleep(chance.uniform(0, LONGEST_LIFE))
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


def test_a_full_disk_stops_neither_sampling_nor_answers(daemon, spawn, burner):
    daemon.stop()
    run("mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", daemon.state)
    try:
        daemon.start()
        before = burn_once(spawn, burner)
        answers(daemon, before)
        daemon.stop()
        run("dd", "if=/dev/zero", f"of={daemon.state}/filler", "bs=4096", check=False)
        daemon.start()
        during = burn_once(spawn, burner)
        expected = answers(daemon, before), answers(daemon, during)
        wait_for(lambda: daemon.ctl("status", "--check", check=False).returncode == 1, "status to fail")
        assert "the disk is full" in daemon.log

        (daemon.state / "filler").unlink()
        wait_for(lambda: daemon.json("top") and daemon.ctl("status", "--check", check=False).returncode == 0,
                 "status to recover")
        daemon.kill()
        daemon.start()
        assert (answers(daemon, before), answers(daemon, during)) == expected
    finally:
        run("umount", "--lazy", daemon.state)


def test_a_damaged_store_is_set_aside(daemon, spawn, burner):
    daemon.stop()
    rubbish = b"not a database" * 1000
    (daemon.state / "history.db").write_bytes(rubbish)
    daemon.start()
    answers(daemon, burn_once(spawn, burner))
    kept, = daemon.state.glob("history.db.damaged-*Z")
    assert kept.read_bytes() == rubbish
    assert kept.name in daemon.log


def test_a_newer_store_and_a_second_daemon_are_refused(daemon, tmp_path):
    def refusal(state):
        done = run(*daemon.command, "--socket", daemon.folder / "second", "--state-dir", state, check=False)
        assert done.returncode == 1
        return done.stderr

    daemon.json("top")
    assert "another profd" in refusal(daemon.state)
    daemon.stop()
    newer = shutil.copytree(daemon.state, tmp_path / "state") / "history.db"
    with open(newer, "r+b") as file:
        file.seek(60)  # user_version, in SQLite's header
        file.write((99).to_bytes(4, "big"))
    content = newer.read_bytes()
    assert "newer profd" in refusal(newer.parent)
    assert newer.read_bytes() == content
