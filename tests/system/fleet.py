"""Servers for the fleet's tests and benchmark, each on loopback, and made-up histories to send to them."""
import contextlib
import http.server
import json
import os
import random
import socket
import subprocess
import threading
import time
import urllib.error
import urllib.request

import pytest
from harness import BIN, DEADLINE, RUNTIMES, Daemon, run, wait_for

SECOND = 10**9
CPU, DEOPT, GC = range(3)
NATIVE, KERNEL, SCRIPT = range(3)
VM = 1
HOSTILE = [
    "'); DROP TABLE sums; --",
    'a"b\\',
    "\\x41\\'",
    "tab\there",
    "new\nline",
    "<script>",
    "%s%n{x:String}",
    "a;b 12",
    "日本語🔥",
    "\x1b[31m",
    "`?$1` FORMAT JSON",
]
os.environ["no_proxy"] = "127.0.0.1,localhost"


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


def post(url, body, headers=()):
    """The status and the body of the reply."""
    try:
        with urllib.request.urlopen(
            urllib.request.Request(url, body, dict(headers)), timeout=30 * DEADLINE
        ) as reply:
            return reply.status, reply.read()
    except urllib.error.HTTPError as reply:
        return reply.code, reply.read()


class ClickHouse:
    """Debian's server. `shards` are the native ports of the cluster "pair"; "reader" may only read."""

    PROGRAM = RUNTIMES / "clickhouse/usr/sbin/clickhouse-server"

    def __init__(self, folder, port, native_port, shards):
        if not self.PROGRAM.exists():
            pytest.skip(f"{self.PROGRAM} is not installed; run ./dev matrix")
        self.folder, self.address, self.process = folder, f"127.0.0.1:{port}", None
        self.native_address = f"127.0.0.1:{native_port}"
        folder.mkdir()
        cluster = "".join(
            f"<shard><replica><host>127.0.0.1</host><port>{each}</port></replica></shard>" for each in shards
        )
        user = "<networks><ip>127.0.0.1</ip></networks><quota>default</quota>"
        (folder / "config.xml").write_text(
            f"""<yandex>
            <logger><level>error</level><log>{folder}/log</log></logger>
            <listen_host>127.0.0.1</listen_host><http_port>{port}</http_port><tcp_port>{native_port}</tcp_port>
            <path>{folder}/</path><mark_cache_size>100000000</mark_cache_size>
            <remote_servers><pair>{cluster}</pair></remote_servers>
            <profiles><default/><reader><readonly>1</readonly></reader></profiles><quotas><default/></quotas>
            <users><default><password/><profile>default</profile>{user}</default>
                   <reader><password>s3cr3t: =x</password><profile>reader</profile>{user}</reader></users>
            </yandex>"""
        )

    def start(self):
        self.process = subprocess.Popen(
            [self.PROGRAM, f"--config-file={self.folder}/config.xml"],
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
        )

        def answers():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            with contextlib.suppress(OSError):
                return self.sql("SELECT 1")

        wait_for(answers, "ClickHouse to answer")
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait(DEADLINE)

    def sql(self, statement):
        status, body = post(f"http://{self.address}/", statement.encode())
        assert status == 200, body
        return body.decode().strip()


@contextlib.contextmanager
def two_shards(folder):
    ports = free_ports(4)
    servers = [ClickHouse(folder / f"shard-{i}", ports[i], ports[2 + i], ports[2:]) for i in range(2)]
    try:
        yield [server.start() for server in servers]
    finally:
        for server in servers:
            server.kill()


def cluster_url(addresses, database):
    return f"clickhouse+http://{','.join(addresses)}/{database}?cluster=pair"


@contextlib.contextmanager
def serving(answer, tls=None):
    """Yields "127.0.0.1:PORT". `answer(request, body)` gives (status, body, headers), or None to hang up."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            size = int(self.headers["Content-Length"])
            body = self.rfile.read(size)
            with contextlib.suppress(OSError):
                if len(body) == size and (reply := answer(self, body)):
                    self.send_response(reply[0])
                    for name, value in {"Content-Length": len(reply[1]), **reply[2]}.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(reply[1])

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def script(name, line=0, tier="", start=10):
    return [name, "/srv/app.js", start, line, tier, SCRIPT, 0]


def sample(time_ns, frames, **changes):
    return {
        "time_ns": time_ns,
        "hz": 99,
        "type": CPU,
        "count": 1,
        "weight_ns": SECOND // 99,
        "pid": 41,
        "tid": 41,
        "comm": "api",
        "service": "api",
        "labels": [],
        "frames": frames,
        **changes,
    }


def past_minute(minutes_ago):
    return (int(time.time()) // 60 - minutes_ago) * 60


def varied_samples(seed, start, seconds):
    """Three programs with recursion, tiers, machinery, hostile names, deopts, pauses, a gap and two rates."""
    draw = random.Random(seed)
    names = ["parse", "render", "walk", "(anonymous)", *HOSTILE]
    programs = [
        {"comm": "api", "service": "api", "labels": ["tier=web", f"version={seed % 2}"]},
        {"comm": "a-very-long-nam", "service": "worker.service", "container": "3f2a" * 16},
        {"comm": "odd", "service": HOSTILE[0], "labels": sorted(f"{name}={name}" for name in HOSTILE)},
    ]
    for tick in range(seconds * 5):
        time_ns, hz = start * SECOND + tick * SECOND // 5 + 1000, 99 if tick < 400 else 49
        if 100 <= tick < 200:
            continue
        pid = draw.randrange(6)
        frames = [
            script(draw.choice(names), draw.choice([11, 12]), draw.choice(["ignition", "turbofan"]))
            for _ in range(draw.randint(1, 4))
        ] + [["main", "", 0, 0, "", NATIVE, 0]]
        who = {**programs[pid % 3], "pid": 100 + pid, "tid": 100 + pid + draw.choice([0, 50]), "hz": hz}
        if tick % 9 == 0:
            yield sample(
                time_ns,
                frames,
                **who,
                type=GC,
                detail=draw.choice(["scavenge", "mark-compact"]),
                weight_ns=draw.randrange(100, 90_000) * 1000,
            )
        if tick % 31 == 0:
            yield sample(time_ns, frames, **who, type=DEOPT, detail="not a Smi", weight_ns=0)
        top = draw.choice(
            [
                [],
                [["Builtins_AddHandler", "", 0, 0, "", NATIVE, VM]],
                [["do_syscall_64", "", 0, 0, "", KERNEL, 0]],
            ]
        )
        count = draw.randint(1, 30)
        yield sample(time_ns, top + frames, **who, count=count, weight_ns=count * (SECOND // hz))


@contextlib.contextmanager
def host_with(samples):
    """A running daemon whose history begins with these samples."""
    if os.geteuid() != 0:
        pytest.skip("profd needs root")
    with contextlib.closing(Daemon("--register", "none")) as daemon:
        run(BIN.parent / "tests/make_history", daemon.state, input="".join(map(json.dumps, samples)))
        yield daemon.start()
