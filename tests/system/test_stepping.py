"""The walker at every instruction, against a shadow stack that follows the processor's calls and returns."""
import re

import pytest
from harness import BIN, ROOT, compile_c, run
from javascript import EVERY_NODE, INTERPRETER_ONLY, PERF_MAP_FLAGS, node_of

PROGRAMS = ROOT / "tests/system/programs"
MAX_STEPS = 100_000


def step_through(*command, **options):
    """Returns the stack at each step, leaf first, and fails if any is wrong."""
    lines = run(BIN.parent / "tests/stepper", MAX_STEPS, *command, **options).stdout.splitlines()
    wrong = [line for line in lines if not line.startswith("right")]
    assert not wrong, f"{len(wrong)} of {len(lines)} steps:\n" + "\n".join(wrong[:10])
    assert 500 < len(lines) < MAX_STEPS
    return [tuple(line.split("\t")[1:]) for line in lines]


def own_stacks(folder, *flags, compiler="gcc"):
    program = compile_c(PROGRAMS / "shapes.c", folder / "shapes", *flags, compiler=compiler)
    return {stack for stack in step_through(program) if stack[0].startswith("shape_")}


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-O2"),
    ("gcc", "-O2 -fno-omit-frame-pointer"),
    ("gcc", "-Os -no-pie -fstack-clash-protection -fcf-protection"),
    ("clang", "-O2"),
    ("clang", "-O2 -fno-asynchronous-unwind-tables -fno-unwind-tables"),
])
def test_native_stacks_are_true_at_every_instruction_and_the_same_as_unoptimised(tmp_path, compiler, flags):
    plain = own_stacks(tmp_path, "-O0")
    assert any("shape_compare" in stack and "shape_library" in stack for stack in plain)
    assert all(stack[-1] == "_start" and "main" in stack for stack in plain)
    assert own_stacks(tmp_path, *flags.split(), compiler=compiler) == plain


def test_a_static_program_is_true_at_every_instruction(tmp_path):
    assert len(own_stacks(tmp_path, "-static")) > 20


TIERS = {
    "ignition": (INTERPRETER_ONLY, 50),
    "sparkplug": (["--no-opt", "--always-sparkplug"], 50),
    "optimised": (["--no-turbo-inlining", "--no-concurrent-recompilation"], 50_000),
}


@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize("build", EVERY_NODE)
def test_v8_stacks_are_true_through_its_call_and_return_builtins(tmp_path, tidily, build, tier):
    flags, warm_up = TIERS[tier]
    stacks = step_through("--guess", *tidily, node_of(build), *PERF_MAP_FLAGS, *flags, PROGRAMS / "calls.js",
                          warm_up, cwd=tmp_path)
    tops = " ".join({stack[0] for stack in stacks})
    assert re.search(r"\bcallee\b", tops), tops
    # In a stripped build, the builtins that compiled code calls have no names, even in the perf map.
    assert "CallVarargs" in tops or tier != "ignition" and ("?", "calls") in {stack[:2] for stack in stacks}
    if tier == "ignition":
        assert all(name in tops for name in ("CallFunction", "PushArgsThenCall", "Construct", "Return"))
