"""Recordings with known contents, written straight from proto/pprof.proto."""
import random
from collections import namedtuple

NATIVE, KERNEL, SCRIPT = 0, 1, 2
GC_FLAG = 2
DEOPT, GC = 1, 2
SECOND = 10**9
PERIOD = SECOND // 100
START = 1_700_000_040 * SECOND  # 2023-11-14 22:14:00 UTC

Frame = namedtuple("Frame", "name kind file start_line line flags", defaults=(SCRIPT, "", 0, 0, 0))

HOSTILE_NAMES = [
    "</script><script>alert(1)</script>",
    "<!--<script>",
    "<img src=x onerror=alert(2)>",
    "]]></title></text><svg onload=alert(3)>",
    "&amp; \"quoted\" 'too' \\u003c %s%n ${x}",
    "__proto__",
    "\x1b]0;owned\x07\x1b[2J\x1b[31mred",
    "two\nlines\r\t\x08\x9b",
    "\u202eright to left\u2028\uffff",
    "漢字の関数🔥e\u0301",
    "wide" + "字" * 300,
]


def varint(value):
    return bytes([value & 0x7f | 0x80]) + varint(value >> 7) if value > 0x7f else bytes([value])


def message(*fields):
    """`fields` are pairs of a number and an integer or bytes."""
    return b"".join(varint(number << 3) + varint(value) if isinstance(value, int) else
                    varint(number << 3 | 2) + varint(len(value)) + value for number, value in fields)


class Recording:
    """Samples at 100 Hz, in steps of a second. `gap` is a start and an end, in seconds."""

    def __init__(self, seconds, gap=()):
        self.seconds = seconds
        self.gap = b"".join(varint(START + int(time * SECOND)) for time in gap)
        self.strings = {"": 0}
        self.frames = {}
        self.samples = []

    def string(self, text):
        return self.strings.setdefault(text, len(self.strings))

    def add(self, stack, count, second=0, comm="app", event=None, detail="", weight=0, **labels):
        """`stack` lists Frames, or names of script functions, from the root. `labels` may have tags too."""
        frames = [Frame(frame) if isinstance(frame, str) else frame for frame in reversed(stack)]
        ids = b"".join(varint(self.frames.setdefault(frame, len(self.frames) + 1)) for frame in frames)
        fields = [(1, ids), (1001, 2 * second * SECOND)]
        for key, value in {"comm": comm, **labels}.items():
            content = (3, value) if isinstance(value, int) else (2, self.string(value))
            fields.append((3, message((1, self.string(key)), content)))
        if event:
            fields += [(2, bytes(2)), (1002, event), (1003, self.string(detail)),
                       (1004, message((1, count), (2, weight)))]
        else:
            fields += [(2, varint(count) + varint(count * PERIOD))]
        self.samples.append(message(*fields))
        return self

    def save(self, path):
        fields = [(1, message((1, self.string(kind)), (2, self.string(unit))))
                  for kind, unit in (("samples", "count"), ("cpu", "nanoseconds"))]
        fields += [(2, sample) for sample in self.samples]
        for frame, number in self.frames.items():
            fields.append((4, message((1, number), (4, message((1, number), (2, frame.line))),
                                      (1000, frame.kind), (1001, frame.flags))))
            fields.append((5, message((1, number), (2, self.string(frame.name)), (4, self.string(frame.file)),
                                      (5, frame.start_line))))
        fields += [(6, text.encode()) for text in self.strings]
        fields += [(9, START), (10, self.seconds * SECOND), (12, PERIOD),
                   (1000, message((2, SECOND), (3, SECOND), (4, SECOND // PERIOD), (5, 4), (10, self.gap)))]
        path.write_bytes(message(*fields))
        return path


def shop(seconds=10):
    """Each second has 100 samples: 60 of `parse` in the first half, and of `render` in the second."""
    main, serve, parse, render, escape = (
        Frame(name, SCRIPT, "/srv/app.js", line)
        for name, line in (("main", 1), ("serve", 10), ("parse", 40), ("render", 70), ("escape", 90)))
    recording = Recording(seconds)
    for second in range(seconds):
        busy = parse if second < seconds // 2 else render
        recording.add([main, serve, busy], 50, second)
        recording.add([main, serve, busy, escape], 10, second)
        recording.add([main, Frame("write", NATIVE)], 5, second)
        recording.add([main, Frame("write", NATIVE), Frame("vfs_write", KERNEL)], 20, second)
        recording.add([main, Frame("Scavenge", NATIVE, flags=GC_FLAG)], 15, second)
    recording.add([main, serve, parse._replace(line=52)], 14, 1, event=DEOPT, detail="not a Smi")
    recording.add([main, serve, render._replace(line=77)], 2, seconds - 1, event=DEOPT, detail="wrong map")
    return recording.add([main, serve], 3, 2, event=GC, detail="scavenge", weight=12_000_000)


def hostile():
    recording = Recording(2)
    for index, name in enumerate(HOSTILE_NAMES):
        frame = Frame(name, SCRIPT, name, 1, 2)
        recording.add(["main", frame], 100 - index, index % 2)
        recording.add(["main", frame], 1, event=DEOPT, detail=name)
        recording.add(["main"], 1, event=GC, detail=name, weight=1000)
    return recording.add(["main"], 1, comm=HOSTILE_NAMES[0])


def random_tree(frames, seed=1, seconds=120):
    """A recording with at least this many frames in its flame graph, up to 60 deep, over 5,000 functions."""
    chance = random.Random(seed)
    functions = [Frame(f"function{n}", SCRIPT, f"/srv/file{n % 50}.js", n + 1) for n in range(5000)]
    recording, stacks, seen = Recording(seconds), [()], set()
    while len(seen) < frames:
        stack = chance.choice(stacks)
        stack = stack[:chance.randint(len(stack) * 3 // 4, len(stack))][:52]
        for _ in range(chance.randint(1, 8)):
            stack += (chance.randrange(len(functions)),)
            seen.add(stack)
        stacks.append(stack)
        recording.add([functions[n] for n in stack], chance.randint(1, 3), chance.randrange(seconds))
    return recording
