"""What `profctl record` promises about its command, its signals, its file and its daemon."""
import json
import os
import pty
import select
import signal
import subprocess
from pathlib import Path

import pytest

from harness import DEADLINE, NOBODY, PROFCTL, Stacks, compile_c, let_burn, profctl, read_line, run, wait_for

BURN = """
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
__attribute__((noinline)) void burn(void) { for (volatile int i = 0; i < 1000000; i++) ; }
int main(int argc, char **argv)
{
    printf("%d\\n", getpid());
    fflush(stdout);
    while (clock() < atof(argv[1]) * CLOCKS_PER_SEC)
        burn();
}
"""
SUDO = {"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}


@pytest.fixture(scope="module")
def burn(tmp_path_factory):
    return compile_c(BURN, tmp_path_factory.mktemp("record") / "burn")


def burned(path):
    return Stacks(profctl("export", "-i", path).stdout).where("main;burn$").total


def await_on_screen(terminal, text):
    screen = bytearray()

    def shows():
        screen.extend(os.read(terminal, 4096) if select.select([terminal], [], [], 0)[0] else b"")
        return text in screen
    wait_for(shows, f"{text} on the terminal")


def test_it_follows_children_and_leaves_the_streams_and_the_status_to_the_command(recorder, burn, tmp_path):
    done = recorder.ctl("record", "--", "sh", "-c", f"cat; {burn} 0.3 > /dev/null; exit 7", cwd=tmp_path,
                        input="passed on", check=False)
    assert (done.returncode, done.stdout) == (7, "passed on")
    assert " at 997 Hz" in done.stderr and " burn\n" in done.stderr
    assert burned(tmp_path / "profd.pprof") > 150
    assert not Stacks(profctl("export", "-i", tmp_path / "profd.pprof").stdout).where("run_child").total


def test_the_extension_picks_the_format(recorder, burn, tmp_path):
    recorder.ctl("record", "--hz", 499, "-o", tmp_path / "a.folded", burn, 0.2)
    assert Stacks((tmp_path / "a.folded").read_text()).self_share("^burn$") > 0.5


@pytest.mark.parametrize("arguments, status, message, saved", [
    (["--", "sh", "-c", "kill -9 $$"], 137, "saved", True),
    (["--", "no-such-program"], 127, "cannot run no-such-program", False),
    (["--", "/dev/null"], 126, "Permission denied", False),
    (["-o", "nowhere/a.pprof", "--", "touch", "ran"], 125, "cannot write", False),
    (["--hz", 20001, "true"], 2, "from 1 to 20000", False),
    (["--pid", 4194305], 125, "no such PID", False),
])
def test_the_status_tells_the_command_s_failures_from_its_own(recorder, tmp_path, arguments, status,
                                                              message, saved):
    done = recorder.ctl("record", *arguments, cwd=tmp_path, check=False)
    assert done.returncode == status and message in done.stderr
    assert os.listdir(tmp_path) == (["profd.pprof"] if saved else [])


def test_a_process_is_recorded_for_the_duration(recorder, spawn, burn, tmp_path):
    process = spawn(burn, 1000, stdout=subprocess.DEVNULL)
    top = json.loads(recorder.ctl("record", "--pid", process.pid, "--duration", "500ms", "--json",
                                  cwd=tmp_path).stdout)
    assert top["until"] - top["since"] >= 0.5 and top["rows"][0]["name"] == "burn" and process.poll() is None


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_reaches_the_command(recorder, spawn, burn, tmp_path, number):
    process = spawn(PROFCTL, "record", "--", burn, 1000, cwd=tmp_path, env=recorder.environment,
                    stdout=subprocess.PIPE,
                    preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    let_burn(int(read_line(process)), 0.2)
    process.send_signal(number)
    assert process.wait(DEADLINE) == 128 + number
    assert burned(tmp_path / "profd.pprof") > 50


@pytest.mark.parametrize("ending", ["ctrl-c", "exit"])
def test_a_terminal_shows_progress_until_ctrl_c_or_the_process_ends(recorder, spawn, burn, tmp_path, ending):
    target = spawn(burn, 1000, stdout=subprocess.DEVNULL)
    terminal, its_side = pty.openpty()
    process = spawn(PROFCTL, "record", "--pid", target.pid, cwd=tmp_path, stderr=its_side,
                    env={**recorder.environment, "TERM": "xterm"},
                    preexec_fn=lambda: os.close(os.open(os.ttyname(its_side), os.O_RDWR)))
    await_on_screen(terminal, b"samples")
    let_burn(target.pid, 0.2)
    if ending == "exit":
        target.kill()
    else:
        os.write(terminal, b"\x03")
    await_on_screen(terminal, b"saved")
    assert process.wait(DEADLINE) == 0 and burned(tmp_path / "profd.pprof") > 50
    os.close(terminal)
    os.close(its_side)


def test_under_sudo_the_command_and_the_file_are_the_invoker_s(recorder, public_path):
    done = recorder.ctl("record", "--", "sh", "-c", "id -u; id -G; echo $USER", cwd=public_path, env=SUDO)
    assert done.stdout.split() == [str(NOBODY), str(NOBODY), "nobody"]
    owner = (public_path / "profd.pprof").stat()
    assert (owner.st_uid, owner.st_gid) == (NOBODY, NOBODY)


def test_under_sudo_a_link_does_not_lead_to_root_s_files(recorder, public_path):
    (public_path / "root's").write_text("kept")
    (public_path / "root's").chmod(0o644)
    (public_path / "profd.pprof").symlink_to("root's")
    done = recorder.ctl("record", "--", "true", cwd=public_path, env=SUDO, check=False)
    assert done.returncode == 125 and (public_path / "root's").read_text() == "kept"


def test_with_no_daemon_it_starts_one_and_leaves_nothing_behind(recorder, burn, public_path, tmp_path):
    done = profctl("record", "--", "sh", "-c", f"cat /proc/$PPID/task/*/children; {burn} 0.3", cwd=tmp_path,
                   env={**os.environ, "PROFD_SOCKET": "none.sock", "TMPDIR": str(public_path)})
    assert burned(tmp_path / "profd.pprof") > 150
    assert len(done.stdout.split()) == 3 and not any(Path("/proc", pid).exists()
                                                     for pid in done.stdout.split())
    assert os.listdir(public_path) == []


def private_status(folder, hz, config=""):
    """The status of the private daemon of a recording, on a machine with this /etc/profd.conf."""
    (folder / "etc").mkdir(exist_ok=True)
    (folder / "etc/profd.conf").write_text(config)
    with_config = 'mount -t overlay -o lowerdir=etc:/etc overlay /etc && exec "$@"'
    done = run("unshare", "--mount", "sh", "-c", with_config, "-", PROFCTL, "record", "--hz", hz, "--",
               "sh", "-c", '"$0" status --json --socket profctl-*/profd.sock', PROFCTL, cwd=folder,
               env={**os.environ, "PROFD_SOCKET": "none.sock", "TMPDIR": str(folder)})
    return json.loads(done.stdout)


def test_a_private_daemon_leaves_off_what_the_configuration_switches_off(recorder, public_path):
    status = private_status(public_path, 99, f"probes = no\nintrospect = no\nstate-dir = {public_path}/kept")
    assert not status["probes"] and not status["introspect"] and not (public_path / "kept").exists()


def test_a_private_daemon_has_a_buffer_for_the_rate_of_the_recording(recorder, public_path):
    slow, fast = (private_status(public_path, hz)["counters"]["bpf_map_bytes"] for hz in (1, 8000))
    assert fast - slow >= 4 << 20


def test_with_no_daemon_and_no_root_it_says_to_use_sudo(recorder, public_path):
    subprocess.run(["cp", PROFCTL, PROFCTL.with_name("profd"), public_path], check=True)
    done = subprocess.run([public_path / "profctl", "record", "--socket", "none.sock", "touch", "ran"],
                          cwd=public_path,
                          user=NOBODY, group=NOBODY, capture_output=True, text=True, timeout=DEADLINE)
    assert done.returncode == 125 and "try sudo" in done.stderr and not (public_path / "ran").exists()


def test_if_the_daemon_dies_the_command_runs_on(daemon, spawn, tmp_path):
    process = spawn(PROFCTL, "record", "--", "sh", "-c", "echo; read line; touch done", cwd=tmp_path,
                    env=daemon.environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE)
    read_line(process)
    daemon.kill()
    complaint = process.communicate(b"\n", DEADLINE)[1]
    assert process.returncode == 125 and b"the recording is lost" in complaint
    assert os.listdir(tmp_path) == ["done"]
