"""The daemon's life: settings, reloads, registration, who a process is, privilege and start-up failures."""
import os
import select
import signal
import subprocess
from pathlib import Path

import pytest

from harness import DEADLINE, NOBODY, PROFD, compile_c, let_burn, need, run, wait_for

CAP_SYS_ADMIN, CAP_PERFMON = 1 << 21, 1 << 38


@pytest.fixture(scope="module")
def spinner(tmp_path_factory):
    """Its name is unique, so that no other test's process has it."""
    source = "__attribute__((noipa)) void spin(void) { for (;;); } int main(void) { spin(); }"
    return compile_c(source, tmp_path_factory.mktemp("spinner") / f"spin{os.getpid()}")


def has_stacks(daemon, process):
    """Does the process get stacks, or is it only counted? Ends it."""
    let_burn(process.pid, 0.1)
    stacks = wait_for(lambda: (found := daemon.export("--pid", process.pid)).total and found, "a sample")
    process.kill()
    named, counted = stacks.share(";main;spin"), stacks.share(r"\[unregistered\]")
    assert max(named, counted) > 0.5, stacks
    return named > counted


def described(daemon, process):
    let_burn(process.pid, 0.1)
    return wait_for(lambda: daemon.running(process.pid), "the process in ps")


def capabilities(pid):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["CapPrm"], 16)


def helper_of(daemon):
    children = Path(f"/proc/{daemon.pid}/task/{daemon.pid}/children").read_text().split()
    return int(children[0])


def test_later_sources_of_settings_win(tmp_path):
    config = tmp_path / "profd.conf"
    config.write_text("hz = 11\nregister = none\nretention = 1d\nsocket = /file\n")
    (tmp_path / "profd.conf.d").mkdir()
    for name, text in {"20.conf": "hz = 13", "10.conf": "hz = 12\nprobes = no", "30.conf~": "junk"}.items():
        (tmp_path / "profd.conf.d" / name).write_text(text)
    printed = run(PROFD, "--config", config, "--check-config", "--retention", "2d", "--no-introspect",
                  env={"PROFD_SOCKET": "/variable"}).stdout.splitlines()
    assert {"hz = 13", "register = none", "probes = no", "introspect = no", "retention = 48h",
            'socket = "/variable"'} <= set(printed)


@pytest.mark.parametrize("key", ["probes", "introspect"])
@pytest.mark.parametrize("words, value", [("--{}=no", "no"), ("--{} no", "no"), ("--no-{}", "no"),
                                          ("--no-{0} --{0}", "yes"), ("--no-{0} --{0} yes", "yes")])
def test_a_switch_takes_yes_or_no(key, words, value):
    printed = run(PROFD, *words.format(key).split(), "--check-config", "--config", "/dev/null").stdout
    assert f"{key} = {value}" in printed.splitlines()


@pytest.mark.parametrize("arguments, status, message", [
    (["--hz", "fast"], 2, '--hz: "fast" is not a whole number'),
    (["--hz", "20001"], 2, "from 1 to 20000"),
    (["--probes=maybe"], 2, '--probes: "maybe" is not yes or no'),
    (["--no-probes=no"], 2, "--no-probes takes no value"),
    (["--colour"], 2, "see profd --help"),
    (["top"], 2, "questions go to profctl"),
    (["--config", "/nonexistent"], 1, "cannot read /nonexistent: No such file"),
    (["--config", "/"], 1, "cannot read /: Is a directory"),
    (["--config", "/dev/zero"], 1, "larger than 1 MiB"),
])
def test_a_bad_command_line_gets_one_message(arguments, status, message):
    done = run(PROFD, "--check-config", "--config", "/dev/null", *arguments, check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1)
    assert message in done.stderr


def test_a_reload_applies_a_good_file_and_refuses_a_bad_one(start_daemon, spawn, spinner):
    daemon = start_daemon(config="hz = 49\nregister = none")
    daemon.config.write_text("hz = 199\nlabel = zone=b\nstate-dir = /elsewhere")
    daemon.reload()
    assert daemon.json("status")["hz"] == 199
    process = spawn(spinner)
    assert has_stacks(daemon, process)
    assert daemon.export("--pid", process.pid, "--label", "zone=b").total

    daemon.config.write_text("hz = 10\n\nretention = soon")
    daemon.reload()
    complaint = f'{daemon.config}:3: retention: "soon" is not a length of time'
    assert complaint in daemon.log
    assert daemon.json("status")["hz"] == 199
    unwell = daemon.ctl("status", "--check", check=False)
    assert unwell.returncode == 1 and complaint in unwell.stdout + unwell.stderr

    daemon.config.write_text("")
    daemon.reload()
    assert daemon.json("status")["problems"] == []


def test_rules_cover_future_processes_and_survive_a_restart(start_daemon, spawn, spinner):
    daemon = start_daemon("--register", "none")
    assert not has_stacks(daemon, spawn(spinner))
    daemon.ctl("register", "--comm", spinner.name)
    daemon.ctl("register", "--unit", "api")
    daemon.ctl("register", "--pid", os.getpid())
    daemon.kill()
    daemon.start()
    assert daemon.json("status")["rules"] == [{"comm": spinner.name, "registered": True},
                                              {"unit": "api", "registered": True}]
    assert has_stacks(daemon, spawn(spinner))
    daemon.ctl("unregister", "--comm", spinner.name)
    assert not has_stacks(daemon, spawn(spinner))


def test_a_rule_for_a_pid_covers_that_process_until_it_exits(start_daemon, spawn, spinner):
    daemon = start_daemon("--register", "none")
    chosen = spawn("sh", "-c", f"read line; exec {spinner}", stdin=subprocess.PIPE)
    daemon.ctl("register", "--pid", chosen.pid)
    chosen.stdin.close()
    assert has_stacks(daemon, chosen)
    assert not has_stacks(daemon, spawn(spinner))
    chosen.wait(DEADLINE)
    wait_for(lambda: daemon.json("status")["rules"] == [], "the rule to go")
    assert "no such process" in daemon.ctl("register", "--pid", chosen.pid, check=False).stderr


def test_only_interpreters_are_registered_if_the_setting_says_so(start_daemon, spawn, spinner):
    daemon = start_daemon("--register", "interpreters")
    assert not has_stacks(daemon, spawn(spinner))
    assert described(daemon, spawn(need("node"), "-e", "for (;;);"))["registered"]


def test_damaged_rules_are_set_aside(daemon):
    daemon.stop()
    (daemon.state / "rules.json").write_text('[{"comm": "a"')
    daemon.start()
    assert daemon.json("status")["rules"] == []
    assert (daemon.state / "rules.json.damaged").read_text() == '[{"comm": "a"'
    assert "register again" in daemon.log


def test_of_arguments_and_environment_only_the_identity_is_kept(start_daemon, spawn, tmp_path):
    daemon = start_daemon("--label", "zone=a")
    script = tmp_path / "shop.js"
    script.write_text("for (;;);")
    environment = {"TOKEN": "hunter2", "OTEL_SERVICE_NAME": "checkout",
                   "OTEL_RESOURCE_ATTRIBUTES": "version=41,zone=forged"}
    process = spawn(need("node"), "--expose-gc", script, "hunter2", env=environment)
    row = described(daemon, process)
    process.kill()
    assert (row["program"], row["service"]) == (str(script), "checkout")
    assert daemon.export("--service", "checkout", "--label", "version=41", "--label", "zone=a").total
    assert not daemon.export("--label", "zone=forged").total

    inline = described(daemon, spawn(need("node"), "-e", "for (;;); // hunter2.js"))
    assert inline["program"] == str(need("node").resolve())
    daemon.stop()
    stored = b"".join(path.read_bytes() for path in daemon.state.rglob("*") if path.is_file())
    assert b"checkout" in stored and b"hunter2" not in stored


def test_a_process_that_is_first_sampled_in_its_exec_gets_its_own_identity(start_daemon, spawn, spinner):
    """The kernel takes a while to lay out so many arguments, and shows no environment until it has."""
    daemon = start_daemon("--hz", 997)
    for _ in range(20):
        process = spawn(spinner, *[""] * 200_000, env={"OTEL_SERVICE_NAME": "late"})
        daemon.ctl("ps")  # has the daemon read its samples now
        let_burn(process.pid, 0.05)
        assert daemon.export("--pid", process.pid, "--service", "late").where(";spin").total
        process.kill()


def test_a_second_daemon_leaves_the_first_alone(daemon, tmp_path):
    for options, message in [(["--state-dir", tmp_path / "other"], "another profd is listening"),
                             (["--socket", daemon.folder / "other.sock"], str(daemon.state))]:
        second = run(*daemon.command, *options, check=False)
        assert (second.returncode, second.stderr.count("\n")) == (1, 1)
        assert "another profd" in second.stderr and message in second.stderr
    assert not (tmp_path / "other").exists() and not (daemon.folder / "other.sock").exists()
    daemon.ctl("status")


def test_a_file_in_the_place_of_the_socket_is_not_deleted(start_daemon):
    daemon = start_daemon()
    daemon.stop()
    daemon.socket.write_text("precious")
    assert "no socket is in the way" in run(*daemon.command, check=False).stderr
    assert daemon.socket.read_text() == "precious"


def test_without_privilege_it_says_what_to_do(public_path):
    program = os.open(PROFD, os.O_RDONLY)  # the tree may be closed to other users
    done = run(f"/proc/self/fd/{program}", "--config", "/dev/null", "--socket", public_path / "s",
               "--state-dir", public_path, pass_fds=[program], check=False,
               user=NOBODY if os.geteuid() == 0 else None)
    os.close(program)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "use sudo" in done.stderr


def test_only_the_helper_keeps_sys_admin_and_the_daemon_does_not_outlive_it(daemon):
    helper = helper_of(daemon)
    for thread in Path(f"/proc/{daemon.pid}/task").iterdir():
        assert not capabilities(thread.name) & CAP_SYS_ADMIN
    assert capabilities(helper) == CAP_SYS_ADMIN | CAP_PERFMON
    os.kill(helper, signal.SIGKILL)
    process, daemon.process = daemon.process, None
    assert process.wait(DEADLINE) == 1
    assert "the helper process has died" in daemon.log


def test_the_helper_does_not_outlive_the_daemon(daemon):
    helper = os.pidfd_open(helper_of(daemon))
    process, daemon.process = daemon.process, None
    process.kill()
    process.wait(DEADLINE)
    assert select.select([helper], [], [], DEADLINE)[0]
    os.close(helper)


def test_it_feeds_the_watchdog(daemon):
    daemon.stop()
    daemon.start(WATCHDOG_USEC="1000000")
    daemon.await_notification("WATCHDOG=1")
    daemon.await_notification("WATCHDOG=1")


def test_a_flood_of_messages_is_cut_short(daemon):
    daemon.config.write_text("\x1b[2J = 1")
    for _ in range(60):
        daemon.reload()
    assert "\x1b" not in daemon.log
    assert daemon.log.count("\n") == 51 and "too many messages" in daemon.log


def test_without_btf_it_says_what_the_kernel_lacks(public_path):
    if os.geteuid() != 0:
        pytest.skip("hiding the kernel's BTF needs root")
    hide = ('for d in /sys/kernel/btf /boot /usr/lib/debug; do [ ! -d $d ] || mount -t tmpfs none $d; done;'
            'exec "$@"')
    done = run("unshare", "-m", "sh", "-ec", hide, "sh", PROFD, "--config", "/dev/null",
               "--socket", public_path / "s", "--state-dir", public_path, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "no BTF" in done.stderr and "CONFIG_DEBUG_INFO_BTF" in done.stderr
