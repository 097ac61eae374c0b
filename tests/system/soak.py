"""`./dev soak`: process storms, JIT churn and querying clients, for an hour, on about a tenth of a core."""
import os
import random
import socket
import statistics
import subprocess
import time
from pathlib import Path

from harness import PROFCTL, compile_c, cpu_seconds, need, run
from javascript import PERF_MAP_FLAGS

UNITS = {"s": 1, "m": 60, "h": 3600}
DURATION = os.environ.get("PROFD_SOAK_DURATION", "1h")
SECONDS = float(DURATION[:-1]) * UNITS[DURATION[-1]]
ROUND_SECONDS = 10
ALLOWED_GROWTH = {"memory_kb": 2048, "descriptors": 8, "threads": 0}

# Each target checks its own results, and says so when its standard input ends.
CHURN_JS = """
let made = 0;
setInterval(() => {
    for (let i = 0; i < 3; i++, made++) {
        const add = new Function(`return function made${made}(x, y) { return x + y; }`)();
        let sum = 0;
        for (let j = 0; j < 100000; j++) sum = add(sum, 1);
        const garbage = Array.from({length: 2000}, (_, k) => add('a', k));
        if (sum !== 100000 || garbage[7] !== 'a7') process.exit(3);
    }
    if (made % 600 === 0) gc();
}, 200);
process.stdin.resume().on('end', () => { console.log('unharmed'); process.exit(0); });
"""
CHURN_PYTHON = """
import itertools, select, sys
for made in itertools.count():
    scope = {}
    exec(f"def made{made}():\\n    return sum(i for i in range(40000))", scope)
    assert scope[f"made{made}"]() == 799980000
    if select.select([sys.stdin], [], [], 0.2)[0]:
        sys.exit(print("unharmed"))
"""
BRIEF_C = "int main(void) { for (volatile int i = 0; i < 300000; i++); return 0; }"
QUESTIONS = [["top", "--once"], ["top", "--once", "--by", "service"], ["export"], ["timeline"], ["tree"],
             ["ps"], ["deopts"], ["gc"], ["status"]]


def measure(daemon):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{daemon.pid}/status").read_text().splitlines())
    return {"memory_kb": int(status["RssAnon"].split()[0]), "threads": int(status["Threads"]),
            "descriptors": len(os.listdir(f"/proc/{daemon.pid}/fd"))}


def storm(daemon, brief, node, number):
    """Sixty processes from a binary that is new each time and then deleted, and now and then a short Node."""
    copy = brief.with_name(f"brief{number}")
    copy.write_bytes(brief.read_bytes())
    copy.chmod(0o755)
    run("sh", "-ec", 'for i in $(seq 60); do "$0"; done', copy)
    copy.unlink()
    if number % 3 == 0:
        daemon.record(node, "-e", "for (let i = 1e7; i--;);")


def pester(daemon, chance, target):
    """Good clients, one that sends nonsense, and one that dies while it records."""
    for question in chance.sample(QUESTIONS, 3):
        daemon.ctl(*question)
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(daemon.socket))
        client.sendall(chance.randbytes(chance.randrange(1, 40)))
    with subprocess.Popen([PROFCTL, "record", "-o", daemon.folder / "lost.pprof", "--pid", str(target.pid),
                           "--duration", "1m"], env=daemon.environment, stderr=subprocess.DEVNULL) as client:
        time.sleep(0.3)
        client.kill()


def test_memory_and_descriptors_stay_flat_and_no_target_is_harmed(daemon, spawn, tmp_path):
    node, chance = need("node"), random.Random(1)
    brief = compile_c(BRIEF_C, tmp_path / "brief")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": tmp_path}
    targets = [spawn(node, "--expose-gc", "-e", CHURN_JS, **pipes),
               spawn(node, "--expose-gc", *PERF_MAP_FLAGS, "-e", CHURN_JS, **pipes),
               spawn("/usr/bin/python3", "-c", CHURN_PYTHON, **pipes)]
    readings, start = [], time.monotonic()
    try:
        for number in range(int(SECONDS / ROUND_SECONDS)):
            storm(daemon, brief, node, number)
            pester(daemon, chance, chance.choice(targets))
            if number % 30 == 29:
                daemon.reload()
            time.sleep(max(0.5, start + (number + 1) * ROUND_SECONDS - time.monotonic()))
            readings.append(measure(daemon))
            if number % 6 == 5:
                print(f"{time.monotonic() - start:5.0f} s", readings[-1], f"CPU {cpu_seconds(daemon.pid)} s",
                      flush=True)
    finally:
        Path(f"/tmp/perf-{targets[1].pid}.map").unlink(missing_ok=True)
    print(daemon.ctl("status", "--check").stdout)
    for target in targets:
        assert daemon.export("--pid", target.pid).share(r"made\d+") > 0
        assert (target.communicate(timeout=60)[0], target.returncode) == ("unharmed\n", 0)

    quarter = len(readings) // 4  # the first is the warm-up
    for name, allowed in ALLOWED_GROWTH.items():
        early, late = (statistics.median_low(reading[name] for reading in part)
                       for part in (readings[quarter:2 * quarter], readings[-quarter:]))
        print(f"{name}: {early} in the second quarter, {late} in the last")
        assert late <= early + allowed
