"""Measures profd beside its peers, and prints the tables of docs/performance.md. Needs a quiet machine."""
import argparse

from meters import bpf_statistics
from parts import PARTS, measure_floor, measure_trap
from profilers import PROFILERS
from workloads import WORKLOADS


def some_of(names):
    def parse(text):
        if unknown := set(text.split(",")) - set(names):
            raise argparse.ArgumentTypeError(f"{', '.join(unknown)}: not among {', '.join(names)}")
        return text.split(",")

    return {"type": parse, "default": list(names), "metavar": "A,B", "help": f"of {', '.join(names)}"}


parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
parser.add_argument("--parts", **some_of(PARTS))
parser.add_argument("--workloads", **some_of(WORKLOADS))
parser.add_argument("--peers", **some_of(PROFILERS))
parser.add_argument("--seconds", type=int, default=60, help="the length of each run (60)")
parser.add_argument("--rounds", type=int, default=3, help="how often each profiler takes its turn (3)")
parser.add_argument(
    "--sizes", type=lambda text: list(map(int, text.split(","))), default=[1, 10], metavar="1,10"
)
options = parser.parse_args()
with bpf_statistics():
    options.floor, options.trap = measure_floor(), measure_trap()
    for name in options.parts:
        PARTS[name](options)
