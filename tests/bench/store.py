"""The store's benchmark: its bytes for one run of the TypeScript compiler against perf.data's, and then a
generated week (store_week.c) made of that run's stacks. Needs root, perf, node, `npm ci` and 2 GB of disk."""
import contextlib
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import BIN, RECORD_HZ, ROOT, Daemon, need, remove_published, run
from javascript import PERF_MAP_FLAGS

TYPESCRIPT = ROOT / "node_modules/typescript/lib"
TIMEOUT = 1800


def compiler(folder: Path, flags: list[str]) -> list[object]:
    """The compiler checks and translates its own source. It exits with 2, since that has no types."""
    shutil.copy(TYPESCRIPT / "_tsc.js", folder / "input.js")
    return ["node", *flags, TYPESCRIPT / "tsc.js", "--allowJs", "--checkJs", "--declaration",
            "--target", "es2015", "--outDir", folder / "out", folder / "input.js"]


def perf_bytes(folder: Path) -> int:
    """Without the perf map, which perf needs too."""
    done = run("perf", "record", "-g", "-F", RECORD_HZ, "-o", folder / "perf.data", "--",
               "sh", "-c", 'echo $$; exec "$@" >/dev/null', "sh", *compiler(folder, PERF_MAP_FLAGS),
               check=False, timeout=TIMEOUT, cwd=folder)
    remove_published(int(done.stdout))
    return (folder / "perf.data").stat().st_size


def store_bytes(folder: Path) -> int:
    """The whole state directory of a new daemon that keeps the stacks of Node alone. Leaves tsc.pprof."""
    with contextlib.closing(Daemon("--hz", RECORD_HZ, "--register", "none")) as daemon:
        daemon.start()
        node = folder / "node-tsc"
        node.symlink_to(need("node"))
        daemon.ctl("register", "--comm", "node-tsc")
        run(node, *compiler(folder, [])[1:], check=False, timeout=TIMEOUT)
        selection = "--comm", "node-tsc", "--since", "1h"
        daemon.ctl("export", *selection, "-o", folder / "tsc.pprof")
        print(f"compiler:  {daemon.json('top', *selection)['samples']} samples")
        daemon.stop()
        return sum(file.stat().st_size for file in daemon.state.iterdir())


def store(_options: object) -> None:
    with tempfile.TemporaryDirectory(prefix="profd-bench-", dir="/var/tmp") as name:
        folder = Path(name)
        print("\n## The store\n\n```")
        ours, theirs = store_bytes(folder), perf_bytes(folder)
        print(f"store:     {ours} bytes")
        print(f"perf.data: {theirs} bytes, {theirs / ours:.1f} times as many", flush=True)
        subprocess.run([BIN.parent / "tests/store_week", folder / "tsc.pprof", folder], check=True)
        print("```")
