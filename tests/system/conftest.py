"""Fixtures of the system tests. Each undoes what it did, and kills only what it started."""
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness", "tiny_jit")
from harness import DEADLINE, ROOT, compile_c, daemons, remove_published  # noqa: E402

# The tests see neither the caller's daemon nor the caller's sudo. Certificates double Node's start-up.
for variable in (
    "NODE_EXTRA_CA_CERTS",
    "PROFD_SOCKET",
    "PROFD_FLEET",
    "PROFD_CREDENTIALS_FILE",
    "SUDO_UID",
    "SUDO_GID",
    "SUDO_USER",
):
    os.environ.pop(variable, None)


def pytest_configure(config):
    config.addinivalue_line("markers", "matrix: needs conda-forge or ClickHouse; run by ./dev matrix alone")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"no test may skip in CI: {report.longrepr}"


def pytest_sessionfinish(session, exitstatus):
    """ctest shows nothing of a file that passes, so one with a skip ends with the status that it asks for."""
    status = os.environ.get("PROFD_SKIP_STATUS")
    if status and exitstatus == pytest.ExitCode.OK:
        if session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped"):
            session.exitstatus = int(status)


@pytest.fixture
def start_daemon():
    """start_daemon("--hz", 997, config="...", prefix=["unshare", ...]) returns a running Daemon."""
    with daemons() as start:
        yield start


@pytest.fixture
def daemon(start_daemon):
    """A new daemon with the default settings."""
    return start_daemon()


@pytest.fixture(scope="module")
def recorder():
    """One daemon for a whole file, for tests that only record. It registers nobody, so it costs little."""
    with daemons() as start:
        yield start("--register", "none")


@pytest.fixture
def spawn():
    """spawn(*command, **popen_options) starts a process. After the test it is killed, with its group, and its
    perf map is deleted."""
    processes = []

    def start(*command, **options):
        options.setdefault("stdin", subprocess.DEVNULL)
        processes.append(subprocess.Popen(list(map(str, command)), start_new_session=True, **options))
        return processes[-1]

    yield start
    for process in processes:
        if process.returncode is None:  # not reaped, so the id is still its own
            os.killpg(process.pid, signal.SIGKILL)
            process.wait(DEADLINE)
        remove_published(process.pid)


@pytest.fixture
def tidily(tmp_path):
    """What goes before a command that `spawn` does not start, to have its perf map deleted likewise."""
    pids = tmp_path / "pids"
    pids.touch()
    yield ["sh", "-c", 'echo $$ >> "$0"; exec "$@"', pids]
    for pid in pids.read_text().split():
        remove_published(pid)


@pytest.fixture(scope="module")
def jit(tmp_path_factory):
    """See tiny_jit.py."""
    return compile_c(ROOT / "tests/system/programs/tiny_jit.c", tmp_path_factory.mktemp("jit") / "jit",
                     "-D_GNU_SOURCE", "-static")


@pytest.fixture
def public_path():
    """Like tmp_path, but open to every user."""
    path = Path(tempfile.mkdtemp(prefix="profd-test-"))
    path.chmod(0o1777)
    yield path
    shutil.rmtree(path)
