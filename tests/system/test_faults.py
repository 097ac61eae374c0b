"""The daemon on a disk that fails it: sampling goes on, the message is clear, and nothing stored is lost."""
import contextlib
import sqlite3
from pathlib import Path

import pytest

from harness import let_burn, run, wait_for


@pytest.fixture
def burn(spawn):
    def run_and_count(daemon):
        """Runs a process to its end. Returns a check that history holds just the samples that it has now."""
        process = spawn("sh", "-c", "while :; do :; done")
        let_burn(process.pid, 0.3)
        process.kill()
        process.wait()
        count = daemon.export("--pid", process.pid).total
        assert count > 10
        return lambda: count <= daemon.export("--since", "1h", "--pid", process.pid).total <= count + 1
    return run_and_count


@pytest.fixture
def small_disk(spawn, tmp_path):
    """4 MB in a mount namespace of their own: the path in there, the path out here, and a way in."""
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
    earlier_is_kept = burn(daemon)
    daemon.stop()
    if restart_when_full:
        fill(outside)
        daemon.start()
    else:
        daemon.start()
        fill(outside)

    later_is_kept = burn(daemon)
    wait_for(lambda: "cannot write" in problems(daemon), "status to name the problem")
    assert daemon.ctl("status", "--check", check=False).returncode == 1
    assert "cannot save the rule" in daemon.ctl("register", "--comm", "x", check=False).stderr
    assert earlier_is_kept() and later_is_kept()

    (outside / "filler").unlink()
    wait_for(lambda: not problems(daemon), "the daemon to recover")
    daemon.stop()
    daemon.start()
    assert earlier_is_kept() and later_is_kept()
    assert daemon.json("status")["rules"] == []
    assert daemon.log.count("cannot write history") == 1


def test_a_damaged_store_is_set_aside_and_sampling_goes_on(daemon, burn):
    daemon.stop()
    store = daemon.state / "history.db"
    damaged = b"scribble" * 100 + store.read_bytes()[800:]
    store.write_bytes(damaged)
    daemon.start()
    burn(daemon)
    [aside] = [path for path in daemon.state.iterdir() if path.read_bytes() == damaged]
    assert str(aside) in daemon.log and str(aside) in problems(daemon)
    aside.unlink()
    assert not problems(daemon)


def test_a_store_from_a_newer_version_is_refused_and_untouched(daemon, burn):
    burn(daemon)
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.state / "history.db")) as store:
        store.execute("PRAGMA user_version = 9999")
    before = {path: path.read_bytes() for path in daemon.state.iterdir()}
    refused = run(*daemon.command, check=False)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "newer profd" in refused.stderr
    assert {path: path.read_bytes() for path in daemon.state.iterdir()} == before
    assert not daemon.socket.exists()
