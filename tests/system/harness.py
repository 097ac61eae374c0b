"""What the system tests share: a daemon of their own, profctl, test programs and waits with deadlines."""
import contextlib
import json
import os
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("PROFD_BIN", ROOT / "build/bin"))
PROFD, PROFCTL = BIN / "profd", BIN / "profctl"
RUNTIMES = Path(os.environ.get("PROFD_RUNTIMES", "/var/cache/profd-dev/runtimes"))
TRUTH_SECONDS = int(os.environ.get("PROFD_TRUTH_SECONDS", "3"))
DEADLINE = 60  # seconds; only a broken test waits this long
RECORD_HZ = 997
NOBODY = 65534
SERVICE_NICE = -10  # as in packaging/profd.service.in
MAX_CUT = 2  # samples that a daemon which is short of CPU may mark [truncated]


def wait_for(condition, what, timeout=DEADLINE):
    """Return the first true value of `condition()`, or fail and name `what` never happened."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"waited {timeout} s for {what}")
        time.sleep(pause)
        pause = min(2 * pause, 0.25)
    return value


def run(*command, check=True, timeout=2 * DEADLINE, **options):
    """Run a command to its end and capture its output, as text unless text=False."""
    if options.setdefault("text", True):
        options.setdefault("errors", "replace")
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run(list(map(str, command)), capture_output=True, timeout=timeout, **options)
    assert not check or done.returncode == 0, f"{done.args} exited with {done.returncode}:\n{done.stderr}"
    return done


def read_line(process, timeout=2 * DEADLINE):
    """The next line of a process's piped output, as text without its end. What follows stays in the pipe."""
    deadline, line = time.monotonic() + timeout, bytearray()
    pipe = select.poll()
    pipe.register(process.stdout, select.POLLIN)
    while True:
        if not pipe.poll(1000 * max(0, deadline - time.monotonic())):
            pytest.fail(f"waited {timeout} s for a line from {process.args}")
        byte = os.read(process.stdout.fileno(), 1)
        if byte == b"\n":
            return line.decode(errors="replace")
        assert byte, f"{process.args} closed its output before a whole line: {bytes(line)}"
        line += byte


def profctl(*arguments, **options):
    """Run profctl with no daemon of the test's; see Daemon.ctl for that."""
    return run(PROFCTL, *arguments, **options)


def need(program):
    """The path of an installed program; skips the test without it."""
    return Path(shutil.which(program) or pytest.skip(f"{program} is not installed"))


def need_root(what):
    if os.geteuid() != 0:
        pytest.skip(f"{what} needs root")


def in_matrix(*values):
    """Parameters for `./dev matrix` alone. A tuple holds the values of several arguments."""
    return [pytest.param(*(value if isinstance(value, tuple) else [value]), marks=pytest.mark.matrix)
            for value in values]


def runtime(name, program=None):
    """A program of a conda-forge build: runtime("node-24"), runtime("jdk-21", "java"). For `matrix` tests."""
    path = RUNTIMES / name / "bin" / (program or name.split("-")[0])
    if not path.exists():
        pytest.skip(f"{path} is not installed; run ./dev matrix")
    return path


def compile_c(source, output, *flags, compiler="gcc"):
    """Compile C, given as text or as a Path, at -O2 unless `flags` say otherwise. Returns `output`."""
    if isinstance(source, str):
        text, source = source, output.with_suffix(".c")
        source.write_text(text)
    run(need(compiler), "-O2", source, "-o", output, *flags)
    return output


def line_of(path, pattern):
    """The number of a file's first line that matches."""
    lines = enumerate(path.read_text().split("\n"), 1)
    return next(number for number, line in lines if re.search(pattern, line))


def remove_published(pid):
    """Delete the perf map and jitdump that a process has left in /tmp."""
    for pattern in (f"perf-{pid}.map", f"perfinfo-{pid}.map", f"jit-{pid}.dump", f"jit-*-{pid}-*"):
        for file in Path("/tmp").glob(pattern):
            file.unlink(missing_ok=True)


def cpu_seconds(pid):
    """The CPU time that a live process has used, in all its threads."""
    fields = Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def let_burn(pid, seconds):
    """Wait until a process has used `seconds` more of CPU time, however loaded the machine is."""
    goal = cpu_seconds(pid) + seconds
    wait_for(lambda: cpu_seconds(pid) >= goal, f"process {pid} to use {seconds} s of CPU", DEADLINE + seconds)


class Stacks:
    """Collapsed stacks. `counts` maps (comm, root, ..., leaf) to samples. Patterns are regexes."""

    def __init__(self, text):
        self.text = text
        self.counts = Counter()
        for line in filter(None, text.split("\n")):
            stack, _, count = line.rpartition(" ")
            self.counts[tuple(stack.split(";"))] += int(count)
        self.total = sum(self.counts.values())

    def __repr__(self):
        top = "".join(f"\n{count:6} {';'.join(stack)}" for stack, count in self.counts.most_common(12))
        return f"{self.total} samples{top}"

    def where(self, test):
        """The stacks that pass `test`: a function of the stack, or a pattern for its text "a;b;c"."""
        passes = test if callable(test) else lambda stack: re.search(test, ";".join(stack))
        return Stacks("".join(f"{';'.join(stack)} {count}\n"
                              for stack, count in self.counts.items() if passes(stack)))

    def share(self, test):
        """The fraction of all samples that `where(test)` keeps."""
        assert self.total, "the profile is empty"
        return self.where(test).total / self.total

    def self_share(self, pattern):
        """The fraction of all samples whose leaf matches."""
        return self.share(lambda stack: re.search(pattern, stack[-1]))

    def assert_all(self, test):
        """Every stack passes `test`, but for MAX_CUT samples that are cut. Those show no false caller."""
        good = self.where(test).counts
        others = self.where(lambda stack: stack not in good)
        assert good and others.total <= MAX_CUT, self
        calls = {call for stack in good for call in zip(stack[1:], stack[2:])}
        placed = {callee for _, callee in calls if not callee.endswith("_[k]")}  # interrupts come anywhere
        for stack in others.counts:
            assert stack[1] == "[truncated]", others
            assert all(call in calls for call in zip(stack[2:], stack[3:]) if call[1] in placed), others


class Daemon:
    """A profd with its own socket, state and configuration file, in a folder that any user may enter."""

    def __init__(self, *options, config="", prefix=(), nice=0):
        self.folder = Path(tempfile.mkdtemp(prefix="profd-"))  # short: a socket's path holds 107 bytes
        self.folder.chmod(0o755)
        self.socket = self.folder / "profd.sock"
        self.state = self.folder / "state"
        self.config = self.folder / "profd.conf"
        self.config.write_text(config)
        self.command = [*prefix, PROFD, "--config", self.config, "--socket", self.socket,
                        "--state-dir", self.state, *options]
        self.nice = nice
        self.process = None
        self.notifications = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.notifications.bind(str(self.folder / "notify"))
        self.notifications.settimeout(0.1)

    @property
    def pid(self):
        return self.process.pid

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def start(self, **environment):
        """Returns once sampling has begun."""
        environment = {**os.environ, "NOTIFY_SOCKET": self.notifications.getsockname(), **environment}
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(list(map(str, self.command)), stdin=subprocess.DEVNULL,
                                            stdout=log, stderr=log, env=environment, start_new_session=True,
                                            preexec_fn=self._take_priority)
        self.await_notification("READY=1")
        return self

    def _take_priority(self):
        """Where the scheduler groups by session, the group's priority is the one that counts."""
        os.nice(self.nice)
        with contextlib.suppress(FileNotFoundError):
            Path("/proc/self/autogroup").write_text(str(self.nice))

    def await_notification(self, line):
        def arrived():
            assert self.process.poll() is None, f"profd exited with {self.process.returncode}:\n{self.log}"
            try:
                while line not in self.notifications.recv(4096).decode().split("\n"):
                    pass
            except TimeoutError:
                return False
            return True
        wait_for(arrived, f"profd to say {line}")

    def reload(self):
        """Returns once the configuration has been taken or refused."""
        self.process.send_signal(signal.SIGHUP)
        self.await_notification("READY=1")

    def kill(self):
        process, self.process = self.process, None
        os.killpg(process.pid, signal.SIGKILL)
        process.wait(DEADLINE)

    def stop(self):
        """Fails if the daemon has crashed, or if a sanitizer has something to say."""
        if self.process.poll() is None:
            os.killpg(self.pid, signal.SIGTERM)
        try:
            status = self.process.wait(DEADLINE)
        except subprocess.TimeoutExpired:
            self.kill()
            raise
        self.process = None
        assert status == 0, f"profd exited with {status}:\n{self.log}"

    def close(self):
        try:
            if self.process:
                self.stop()
        finally:
            print(self.log, file=sys.stderr)
            self.notifications.close()
            shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def environment(self):
        return {**os.environ, "PROFD_SOCKET": str(self.socket)}

    def ctl(self, *arguments, env=None, **options):
        """Run profctl against this daemon. `env` adds to the environment."""
        return profctl(*arguments, env={**self.environment, **(env or {})}, **options)

    def json(self, *arguments):
        return json.loads(self.ctl(*arguments, "--json").stdout)

    def running(self, pid):
        """A process's row of `ps`, or {}. A sample between its fork and its exec gives it a second one."""
        return next((row for row in self.json("ps", "--pid", pid)["processes"] if not row["exited"]), {})

    def export(self, *selectors):
        """The always-on history; empty if there are no samples yet."""
        done = self.ctl("export", *selectors, check=False)
        assert done.returncode == 0 or "no samples" in done.stderr, done.stderr
        return Stacks(done.stdout)

    def watch(self, pid, seconds):
        """Let a process use `seconds` more of CPU time. Returns the selectors of just those samples."""
        until = self.json("top", "--pid", pid)["until"]  # a query ends the open window
        let_burn(pid, seconds)
        return "--pid", pid, "--since", f"@{until + 0.001:.3f}"

    def skip_if_sanitized(self):
        if "libasan" in Path(f"/proc/{self.pid}/maps").read_text():
            pytest.skip("memory cannot be judged under ASan, which holds on to what is freed")

    def record(self, *command, hz=RECORD_HZ, options=(), view=(), **run_options):
        """Record a command. `options` go to `record` (--no-introspect), `view` to `export` (--tiers)."""
        return self._record(["--hz", hz, *options, "--", *command], view, run_options)

    def record_pid(self, pid, seconds, hz=RECORD_HZ, options=(), view=()):
        return self._record(["--hz", hz, *options, "--pid", pid, "--duration", f"{seconds}s"], view, {})

    def _record(self, arguments, view, run_options):
        self.recording = self.folder / "recording.pprof"  # stays until the next one, for `-i`
        self.ctl("record", "-o", self.recording, *arguments, **run_options)
        return self.export("-i", self.recording, *view)


@contextlib.contextmanager
def daemons():
    """Gives a function that starts a Daemon, at the service's priority. All stop when the block ends."""
    need_root("profd")
    with contextlib.ExitStack() as cleanup:

        def start(*options, **settings):
            daemon = Daemon(*options, **settings, nice=SERVICE_NICE)
            return cleanup.enter_context(contextlib.closing(daemon)).start()

        yield start


class Truth:
    """A program whose true stacks are known: see tests/truth. `language` is c, js, java or python."""

    FILES = {"c": "truth.c", "js": "truth.js", "java": "Main.java", "python": "truth.py"}

    def __init__(self, language, folder, seed=1, depth=3, work=1):
        self.source = folder / self.FILES[language]
        self.source.write_text(run(sys.executable, ROOT / "tests/truth/make-program", language,
                                   "--seed", seed, "--depth", depth, "--work", work).stdout)

    def record(self, daemon, *command, seconds=TRUTH_SECONDS, **options):
        """Record `command SECONDS`; again and for longer if a loaded machine gave it too little CPU."""
        return self._until_enough(lambda length: daemon.record(*command, length, **options), seconds,
                                  options.get("hz", RECORD_HZ))

    def record_pid(self, daemon, pid):
        """Likewise, for a process that is running."""
        return self._until_enough(lambda length: daemon.record_pid(pid, length), TRUTH_SECONDS, RECORD_HZ)

    @staticmethod
    def _until_enough(record, seconds, hz):
        """The load may have grown again by the next try."""
        wanted = seconds * hz
        while (stacks := record(seconds)).total < wanted * 0.75 and seconds < DEADLINE:
            seconds = min(DEADLINE, seconds * wanted // max(stacks.total, 1) + 1)
        return stacks

    def check(self, stacks, max_wrong, min_named=95, min_tiny=0, max_broken=100):
        """Fail unless the score is within these percentages. Prints the score, and returns it as text."""
        done = run(sys.executable, ROOT / "tests/truth/score", "--program", self.source, "--examples",
                   "--max-wrong", max_wrong, "--min-named", min_named, "--min-tiny", min_tiny,
                   "--max-broken", max_broken, input=stacks.text, check=False)
        print(done.stdout)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.splitlines()[-1]

    def check_target(self, stacks, max_wrong, max_broken, **limits):
        """Functions that only call others do run for a moment, which the score counts as wrong. So that rate
        may pass its target by three standard errors; missing and false callers get no such margin."""
        margin = 300 * (max_wrong / 100 / max(stacks.total, 1))**0.5
        self.check(stacks, max_wrong + margin, max_broken=max_broken, **limits)
