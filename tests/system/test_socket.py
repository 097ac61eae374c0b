"""The socket: who may use it, and that no client, however it behaves, harms sampling or the others."""
import contextlib
import grp
import json
import os
import random
import socket
import stat
import struct
from pathlib import Path

import pytest

from harness import DEADLINE, NOBODY, PROFCTL, let_burn, run, wait_for

HEADER = struct.Struct("<4sHHII")
OK, ERROR, PROFILE, QUERY, STATUS, PS, REGISTER, UNREGISTER, START, PROGRESS, STOP = range(11)
MAX_CLIENTS, MAX_RECORDINGS = 64, 8


def message(kind, body=b"{}", version=1):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return HEADER.pack(b"PRFD", version, kind, len(body), 0) + body


class Client(socket.socket):
    def __init__(self, daemon):
        super().__init__(socket.AF_UNIX)
        self.settimeout(DEADLINE)
        self.connect(str(daemon.socket))

    def take(self, size):
        data = b""
        while len(data) < size:
            data += self.recv(size - len(data)) or pytest.fail("the daemon hung up")
        return data

    def reply(self):
        _, _, kind, body_size, payload_size = HEADER.unpack(self.take(HEADER.size))
        return kind, json.loads(self.take(body_size + payload_size)[:body_size] or "{}")

    def ask(self, request):
        self.sendall(request)
        return self.reply()


@pytest.fixture
def connect(daemon):
    with contextlib.ExitStack() as clients:
        yield lambda: clients.enter_context(Client(daemon))


def perf_events(daemon):
    count = 0
    for link in Path(f"/proc/{daemon.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            count += "perf_event" in os.readlink(link)
    return count


def test_only_root_and_the_group_may_ask(start_daemon, tmp_path):
    """The daemon gets a group file of its own, in which the group is sure to exist."""
    gid = max(group.gr_gid for group in grp.getgrall() if group.gr_gid < NOBODY) + 1
    (tmp_path / "group").write_text(f"profd:x:{gid}:\n")
    daemon = start_daemon(prefix=["unshare", "-m", "sh", "-c", 'mount --bind "$0" /etc/group && exec "$@"',
                                  tmp_path / "group"])
    status = daemon.socket.stat()
    assert (stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid) == (0o660, 0, gid)
    assert not daemon.state.stat().st_mode & 0o077

    with open(PROFCTL) as program:  # the tree may be closed to other users
        def ask(*groups):
            return run(f"/proc/self/fd/{program.fileno()}", "status", pass_fds=[program.fileno()], cwd="/",
                       env=daemon.environment, user=NOBODY, group=NOBODY, extra_groups=groups, check=False)
        outsider, member = ask(), ask(gid)
    assert (outsider.returncode, outsider.stdout) == (1, "")
    assert "permission denied" in outsider.stderr.lower() and 'group "profd"' in outsider.stderr
    assert member.returncode == 0 and member.stdout


def test_requests_may_come_a_byte_at_a_time_or_all_at_once(daemon, connect):
    client = connect()
    for byte in message(STATUS):
        client.sendall(bytes([byte]))
    assert client.reply()[1]["pid"] == daemon.pid
    client.sendall(message(QUERY) + message(PS) + message(STOP))
    client.shutdown(socket.SHUT_WR)
    assert [client.reply()[0] for _ in range(3)] == [PROFILE, OK, ERROR]


def test_a_bad_request_gets_an_error_that_names_the_cause(connect):
    for request, cause in [(message(STATUS, version=99), "version"),
                           (b"GET / HTTP/1.1\r\n", "prof"),
                           (HEADER.pack(b"PRFD", 1, QUERY, 1 << 31, 1 << 31), "bytes"),
                           (message(STATUS, b"{"), "not a JSON object"),
                           (message(PROFILE), "not a request"),
                           (message(REGISTER, {"comm": 7}), "1 to 255 bytes"),
                           (message(REGISTER, {"pid": (1 << 32) + 1}), "no such process"),
                           (message(START, {"pid": 1, "hz": -1}), "--hz must be"),
                           (message(PROGRESS), "not recording")]:
        kind, body = connect().ask(request)
        assert kind == ERROR and cause in body["message"], body


def test_random_requests_do_no_harm(daemon, connect):
    chance = random.Random(1)
    keys = "pid comm unit hz types since_ns until_ns group focus keep limit step_ns select from_exec".split()
    values = [0, 1, -1, 997, 2**63 - 1, -2**63, 1.5, "", "x", "function", None, True, [], [1], {"pid": ["x"]}]
    client = connect()
    for _ in range(300):
        body = {chance.choice(keys): chance.choice(values) for _ in range(chance.randrange(4))}
        assert client.ask(message(chance.randrange(STOP + 1), body))[0] in (OK, ERROR, PROFILE)
    for _ in range(100):
        with Client(daemon) as quitter:
            quitter.sendall(message(QUERY)[:chance.randrange(40)])
    assert client.ask(message(STATUS))[0] == OK


def test_silent_and_deaf_clients_stall_neither_sampling_nor_other_clients(daemon, connect, spawn):
    for _ in range(2 * MAX_CLIENTS):
        connect().sendall(message(STATUS)[:9])
    deaf = connect()
    deaf.setblocking(False)
    deaf.send(message(STATUS) * 10000)  # far more in replies than a socket holds
    process = spawn("sh", "-c", "while :; do :; done")
    let_burn(process.pid, 1)
    assert daemon.export("--pid", process.pid).total > 50
    assert not any(daemon.json("status")["lost"].values())


def test_a_recording_ends_when_its_client_goes(daemon, connect):
    before = perf_events(daemon)
    start = message(START, {"pid": os.getpid(), "hz": 99})
    clients = [connect() for _ in range(MAX_RECORDINGS)]
    assert [client.ask(start)[0] for client in clients] == [OK] * MAX_RECORDINGS
    assert perf_events(daemon) > before
    assert "the most that profd allows" in connect().ask(start)[1]["message"]
    for client in clients:
        client.close()
    wait_for(lambda: perf_events(daemon) == before, "the recordings' timers to close")
    assert connect().ask(start)[0] == OK


def test_a_command_from_another_pid_namespace_is_not_mistaken_for_a_process_here(daemon, tmp_path):
    done = run("unshare", "-pf", "--mount-proc", PROFCTL, "record", "-o", tmp_path / "p.folded", "--", "true",
               env=daemon.environment, check=False)
    assert done.returncode == 125 and "another PID namespace" in done.stderr
