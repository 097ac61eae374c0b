"""The programs that the benchmark profiles, and the flags that each peer needs of them."""
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import DEADLINE, RUNTIMES
from javascript import PERF_MAP_FLAGS
from meters import finish, start

PROGRAMS = Path(__file__).resolve().with_name("workloads")
NODE, PYTHON, JAVA = "node", RUNTIMES / "python-3.13/bin/python", RUNTIMES / "jdk-21/bin/java"
PERF_FLAGS = {
    NODE: PERF_MAP_FLAGS,
    JAVA: ["-XX:+PreserveFramePointer", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit"],
    PYTHON: ["-X", "perf"],
}


@dataclass(frozen=True)
class Workload:
    engine: str | Path
    program: str
    peers: tuple[str, ...]

    def start(self, folder, size, limit, flags=()):
        return start(
            self.engine,
            *flags,
            PROGRAMS / self.program,
            size,
            limit,
            stdout=subprocess.PIPE,
            cwd=folder,
            env={**os.environ, "NODE_NO_WARNINGS": "1"},
        )

    @property
    def perf_flags(self):
        return PERF_FLAGS.get(self.engine, [])


def wait(process):
    """Returns the rounds that a workload did, and its CPU seconds."""
    cpu, _ = finish(process)
    assert process.returncode == 0, f"{process.args} exited with {process.returncode}"
    return int(process.communicate(timeout=DEADLINE)[0].split()[-1]), cpu


WORKLOADS = {
    "tsc": Workload(NODE, "tsc.js", ("perf", "perf-dwarf", "bpftrace", "cpu-prof")),
    "http": Workload(NODE, "http.js", ("perf", "cpu-prof")),
    "javac": Workload(JAVA, "Javac.java", ("perf", "jfr")),
    "python": Workload(PYTHON, "job.py", ("perf", "py-spy")),
    "build": Workload("/usr/bin/python3", "build.py", ("perf-dwarf", "perf")),
    "mixed": Workload("/usr/bin/python3", "mixed.py", ("perf",)),
}
