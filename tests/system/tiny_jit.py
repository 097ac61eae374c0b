"""Drives programs/tiny_jit.c, which the fixture `jit` builds, and judges the names that its code gets."""
import re
from collections import Counter

UNKNOWN = "[unknown]"
# Each program has a /tmp of its own, like a service with PrivateTmp, so that no map is left behind.
PRIVATE_TMP = ["unshare", "--mount", "sh", "-ec",
               'exec 3<"$0"; mount -t tmpfs tmpfs /tmp; cd /tmp; exec /proc/self/fd/3 "$@"']


def names_under(stacks, caller):
    """What the generated code was called in the samples in which `caller` ran it."""
    names = Counter()
    for stack, count in stacks.counts.items():
        callee = stack[stack.index(caller) + 1:] if caller in stack else ()
        if callee and not re.search(r"clock|_\[k\]$", callee[0]):
            names[callee[0]] += count
    assert sum(names.values()) > 50, stacks
    return names


def assert_named(stacks, caller, name, at_least=0.95):
    """A few samples may be unknown. None may have another name."""
    names = names_under(stacks, caller)
    assert set(names) <= {name, UNKNOWN}, names
    assert names[name] >= at_least * sum(names.values()), names


def publish(name):
    return f'echo "$CODE 10 {name}" >> $MAP'


def record_steps(recorder, jit, *steps, **options):
    return recorder.record(*PRIVATE_TMP, jit, *steps, **options)
