"""Files and memory that are not what they should be leak nothing, block nothing and harm nobody else."""
import ctypes
import os
import signal
import sys
from pathlib import Path

import pytest
from harness import NOBODY, RECORD_HZ, ROOT, Truth, compile_c, cpu_seconds, let_burn, need, run
from javascript import bundle
from native import strip_with_link
from tiny_jit import UNKNOWN, assert_named, names_under, record_steps

AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
# Each is run by root, and spoils the sound file $F.
TRAPS = {
    "link to a root-only file": "mv $F real; chmod 600 real; ln -s $PWD/real $F",
    "link into a root-only folder": "mkdir -m 700 closed; mv $F closed/real; ln -s $PWD/closed/real $F",
    "another user's closed file": "chown 12345 $F; chmod 600 $F",
    "another user's open file": "chown 12345 $F",
    "another user's link": "mv $F real; ln -s $PWD/real $F; chown -h 12345 $F",
    "FIFO": "rm $F; mkfifo -m 666 $F",
    "device": "rm $F; mknod -m 666 $F c 1 5",
    "link to a device": "rm $F; ln -s /dev/zero $F",
    "100 GB of nothing": "rm $F; truncate -s 100G $F",
    "100 GB after its end": "truncate -s 100G $F",
    "none": "true",
}
each_trap = pytest.mark.parametrize("trap", TRAPS)


def plant(trap, path):
    run("sh", "-ec", TRAPS[trap], cwd=path.parent, env={**os.environ, "F": path.name})


@each_trap
def test_a_perf_map_is_used_only_if_it_is_a_plain_file_of_the_user_or_root(recorder, jit, trap):
    """The map appears only once the trap is set and the process is no longer root's."""
    prepare = f'mkdir -m 777 stage; cd stage; F=map; echo "$CODE 10 secret" > $F; {TRAPS[trap]}'
    stacks = record_steps(recorder, jit, prepare, "nobody", "mv stage/map $MAP", "first")
    names = set(names_under(stacks, "run_first"))
    assert names <= {"secret", UNKNOWN}
    assert ("secret" in names) == (trap in ("none", "100 GB after its end"))


@each_trap
def test_only_the_mapped_jitdump_counts_whatever_has_taken_its_name(recorder, jit, trap):
    swap = f"F=jit-1.dump; mv $F mapped; sed s/dumped/secret/ mapped > $F; {TRAPS[trap]}"
    stacks = record_steps(recorder, jit, "dump", "map", swap, "nobody", "first")
    assert_named(stacks, "run_first", "dumped")


@each_trap
def test_a_debug_link_is_followed_only_to_a_readable_file_of_the_right_owner(recorder, public_path, trap):
    program = strip_with_link(public_path)
    plant(trap, public_path / "p.debug")
    stacks = recorder.record(*AS_NOBODY, program, 0.2)
    is_named = trap in ("none", "100 GB after its end", "another user's link")
    assert stacks.share(r";spin($|;)" if is_named else r";p\+0x") > 0.8, stacks
    assert is_named or stacks.share("spin($|;)") == 0


@each_trap
def test_a_source_map_is_used_only_if_it_is_sound_and_the_process_may_read_it(recorder, public_path, trap):
    """Services are often deployed by another user, so any map that the process could read is used."""
    script, _ = bundle(public_path, 0.2)
    plant(trap, public_path / "bundle.js.map")
    stacks = recorder.record(*AS_NOBODY, need("node"), script)
    is_used = trap in ("none", "another user's open file", "another user's link")
    assert stacks.where(";hashAll " if is_used else ";a ").total > 20, stacks
    assert is_used or not stacks.where("hashAll|hash\\.ts").total


def vandalise(process):
    """See programs/vandal.c. The busiest thread is the one that runs the program."""
    def ticks(thread):
        return cpu_seconds(f"{process.pid}/task/{thread.name}")
    *others, busiest = sorted(Path(f"/proc/{process.pid}/task").iterdir(), key=ticks)
    for thread in [*others, busiest]:
        ctypes.CDLL(None).tgkill(process.pid, int(thread.name), signal.SIGRTMIN + (thread == busiest))


@pytest.mark.parametrize("language", ["js", "python", "java"])
def test_a_runtime_of_cycles_or_garbage_harms_only_its_own_profile(start_daemon, spawn, tmp_path, language):
    truth = Truth(language, tmp_path)
    command = {"js": [need("node"), truth.source], "python": [sys.executable, truth.source],
               "java": [need("java"), "-Xmx32m", "-XX:-UsePerfData", "-cp", tmp_path, "Main"]}[language]
    if language == "java":
        run(need("javac"), truth.source)
    library = compile_c(ROOT / "tests/system/programs/vandal.c", tmp_path / "vandal.so", "-shared", "-fPIC")
    # The kernel ends a thread whose rseq area is spoilt.
    settings = {**os.environ, "LD_PRELOAD": str(library), "GLIBC_TUNABLES": "glibc.pthread.rseq=0"}
    vandals = [spawn(*command, 600, env={**settings, **kind}) for kind in ({"CYCLES": "1"}, {})]
    for process in vandals:
        let_burn(process.pid, 0.7)

    daemon = start_daemon("--hz", RECORD_HZ)
    for process in vandals:
        vandalise(process)
    for process in vandals:
        let_burn(process.pid, 1)
    for process in vandals:
        assert daemon.export("--pid", process.pid).where("vandalise").total > 500
        process.send_signal(signal.SIGSTOP)  # it lives on, and so does what the daemon has learnt from it
    truth.check(truth.record(daemon, *command, seconds=3), max_wrong=1, min_named=75)
