"""The fleet's benchmark: one real minute is pushed to two ClickHouse shards, and copied there into an hour of
1,000 hosts. Needs root, node, `npm ci`, the ClickHouse of `./dev matrix`, and 5 GB of disk."""
import contextlib
import json
import tempfile
import time
from pathlib import Path

from fleet import SECOND, ClickHouse, cluster_url, past_minute, two_shards
from harness import DEADLINE, PROFCTL, Daemon, let_burn, profctl
from meters import finish, start
from workloads import WORKLOADS

HOSTS, SERVICES, MINUTES, STACK_MINUTES = 1000, 20, 60, 5
CORES, HZ, FAST_HZ = 4, 99, 1997
WINDOW, STACK = 0, 4  # kinds of rows


def push_one_minute(workload: str, url: str, folder: Path) -> tuple[int, float, int]:
    """As many samples as CORES give in a minute, taken faster. Returns them, and the push's cost."""
    seconds = CORES * HZ * 60 / FAST_HZ
    if time.time() % 60 > 55 - 1.5 * seconds:  # all in one window
        time.sleep(60 - time.time() % 60)
    program = WORKLOADS[workload].start(folder, 1, "3600s")
    try:
        with contextlib.closing(Daemon("--hz", FAST_HZ, "--register", "none")) as daemon:
            daemon.start().ctl("register", "--pid", program.pid)
            let_burn(program.pid, seconds)
            program.kill()
            cpu, memory = finish(
                start(PROFCTL, "push", url, "--once", "--state-dir", folder, env=daemon.environment)
            )
            return daemon.json("top", "--since", "1h", "--pid", program.pid)["samples"], cpu, memory
    finally:
        program.kill()
        program.communicate(timeout=DEADLINE)


def keep_workload(server: ClickHouse, source: ClickHouse) -> None:
    """Copies the database `real` to `seed`, without whatever else ran on this machine."""
    server.sql("CREATE DATABASE seed")
    for table in "frames", "sums", "stacks":
        server.sql(
            source.sql(f"SHOW CREATE TABLE real.{table} FORMAT TabSeparatedRaw").replace("real.", "seed.")
        )
        rows = "1" if table == "frames" else f"kind = {WINDOW} OR program LIKE '%/workloads/%'"
        real = f"remote('{source.native_address}', real.{table})"
        server.sql(f"INSERT INTO seed.{table} SELECT * FROM {real} WHERE {rows}")


def copy(server: ClickHouse, table: str, source: str, changes: dict[str, str]) -> None:
    names = server.sql(
        f"SELECT name FROM system.columns WHERE database = 'seed' AND table = '{table}'"
    ).split()
    columns = ", ".join(changes.get(name, name) for name in names)
    server.sql(f"INSERT INTO hour.{table}_local SELECT {columns} {source}")


def moved_to(minute: int) -> dict[str, str]:
    return {
        "slot": f"toDateTime({minute})",
        "since": f"toInt64({minute * SECOND})",
        "until": f"toInt64({(minute + 60) * SECOND})",
        "starts": f"if(kind = {WINDOW}, [toInt64({minute * SECOND})], starts)",
        "lengths": f"if(kind = {WINDOW}, [toUInt64({60 * SECOND})], lengths)",
    }


def generate(server: ClickHouse, shard: int, first_minute: int) -> None:
    """Each service has functions of its own, and a host's counts are off at random by up to a half."""

    def own(ids: str) -> str:
        return f"bitXor({ids}, intHash64(n % {SERVICES}))"

    def varied(counts: str) -> str:
        return f"arrayMap(c -> toUInt32(c * (50 + intHash64(c + n) % 101) / 100 + 0.5), {counts})"

    copy(
        server,
        "frames",
        f"FROM seed.frames ARRAY JOIN range({SERVICES}) AS n WHERE {own('id')} % 2 = {shard}",
        {"id": own("id"), "name": f"concat(name, '_', toString(n % {SERVICES}))"},
    )
    hosts = [n for n in range(HOSTS) if n // SERVICES % 2 == shard]
    last_minute = first_minute + 60 * (MINUTES - 1)
    changes = {
        **moved_to(last_minute),
        "store": "intHash64(n + 1)",
        "host": "concat('host-', toString(n))",
        "service": f"if(kind = {WINDOW}, '', concat('service-', toString(n % {SERVICES})))",
        "functions": f"arrayMap(f -> {own('f')}, functions)",
        "frames": f"arrayMap(f -> {own('f')}, frames)",
        "self_samples": varied("self_samples"),
        "total_samples": varied("total_samples"),
    }
    copy(server, "sums", f"FROM seed.sums ARRAY JOIN {hosts} AS n", changes)
    one_service = [n for n in hosts if n % SERVICES == 0]
    blocks = "SETTINGS max_block_size = 256"
    copy(
        server,
        "stacks",
        f"FROM seed.stacks ARRAY JOIN {one_service} AS n WHERE kind = {STACK} {blocks}",
        changes,
    )
    for age in range(1, MINUTES):
        for table in ("sums", "stacks") if age < STACK_MINUTES else ("sums",):
            source = f"FROM hour.{table}_local WHERE slot = toDateTime({last_minute})"
            copy(server, table, source, moved_to(last_minute - 60 * age))


def stored_bytes(server: ClickHouse, database: str, table: str) -> int:
    return int(
        server.sql(
            "SELECT sum(bytes_on_disk) FROM system.parts "
            f"WHERE active AND database = '{database}' AND table = '{table}'"
        )
    )


def measure(workload: str, folder: Path) -> dict[str, str]:
    with two_shards(folder) as shards:
        samples, cpu, memory = push_one_minute(
            workload, f"clickhouse+http://{shards[0].address}/real", folder
        )
        assert shards[0].sql("SELECT uniqExact(since) FROM real.sums") == "1", "the machine is too busy"
        for shard in shards:
            keep_workload(shard, shards[0])
        sums, stacks = (stored_bytes(shards[0], "seed", table) * 1440 / 1e6 for table in ("sums", "stacks"))
        figures = {
            "Samples in a host's minute": f"{samples}",
            "Functions in it": shards[0].sql("SELECT sum(length(functions)) FROM seed.sums"),
            "Stacks in it, as sent": shards[0].sql(f"SELECT count() FROM seed.stacks WHERE kind = {STACK}"),
            "To push it: CPU, memory": f"{cpu:.2f} s, {memory / 1e6:.0f} MB",
            "MB per host per day: `sums`, `stacks`": f"{sums:.0f}, {stacks:.0f}",
        }
        url, first_minute = cluster_url([shard.address for shard in shards], "hour"), past_minute(MINUTES)
        with contextlib.closing(Daemon()) as idle:  # makes the tables
            idle.start().ctl("push", url, "--once", "--state-dir", folder)
        for number, shard in enumerate(shards):
            generate(shard, number, first_minute)
        for shard in shards:
            shard.sql("SYSTEM STOP MERGES")
        end = first_minute + 60 * MINUTES
        for minutes, verb in (
            (MINUTES, "top -n 20"),
            (MINUTES, "top -n 20 --service service-0"),
            (MINUTES, "top --by host"),
            (STACK_MINUTES, "top -n 20"),
            (STACK_MINUTES, "tree --service service-0"),
        ):
            began = time.perf_counter()
            done = profctl(
                *verb.split(),
                "--fleet",
                url,
                "--since",
                f"@{end - 60 * minutes}",
                "--until",
                f"@{end}",
                "--json",
            )
            figures[f"`{verb}`, {minutes} minutes"] = f"{time.perf_counter() - began:.2f} s"
            assert json.loads(done.stdout)["hosts"] == HOSTS
        return figures


def measure_fleet(workload: str) -> dict[str, str]:
    with tempfile.TemporaryDirectory(prefix="profd-bench-", dir="/var/tmp") as folder:
        return measure(workload, Path(folder))
