"""Native lines and inlined functions, from DWARF."""
import pytest
from harness import compile_c, need, run, wait_for

HEADER = """\
#define INLINE static inline __attribute__((always_inline))
INLINE void inner(void)
{
    __asm__ volatile("mov $1000000, %%ecx; 1: dec %%ecx; jnz 1b" ::: "ecx");
}
"""
PROGRAM = """\
#include <stdlib.h>
#include <time.h>
#include "inner.h"
INLINE void middle(void)
{
    inner();
}
static __attribute__((noinline)) void outer(void)
{
    middle();
    __asm__ volatile("mov $500000, %%ecx; 1: dec %%ecx; jnz 1b" ::: "ecx");
}
int main(int count, char **words)
{
    while (clock() < atof(words[1]) * CLOCKS_PER_SEC)
        outer();
}
"""


def build(folder, *flags, compiler="gcc"):
    (folder / "inner.h").write_text(HEADER)
    return compile_c(PROGRAM, folder / "p", "-g", *flags, compiler=compiler)


@pytest.fixture
def record(recorder, spawn):
    """Record a program from its start until its DWARF has been read, which `pattern` shows."""
    def record_until(program, pattern):
        pid = spawn(program, 600).pid

        def attempt():
            stacks = recorder.record_pid(pid, 1)
            return stacks.where(pattern).total > 50 and stacks.share(pattern) > 0.4 and stacks
        return wait_for(attempt, pattern)
    return record_until


def check_lines(recorder, record, program):
    stacks = record(program, r";main;outer;middle;inner($|;)")
    assert stacks.self_share("^outer$") > 0.1, stacks
    functions = [row["name"] for row in recorder.json("top", "-i", recorder.recording)["rows"]]
    assert functions.count("outer") == 1
    lines = recorder.json("top", "--by", "line", "-i", recorder.recording)["rows"]
    places = [(row["name"], row["file"], row["line"]) for row in lines if row["line"]]
    folder = program.parent
    assert set(places[:2]) == {("inner", f"{folder}/inner.h", 4), ("outer", f"{folder}/p.c", 11)}
    for caller, line in [("middle", 6), ("outer", 10), ("main", 16)]:
        assert (caller, f"{folder}/p.c", line) in places


@pytest.mark.parametrize("compiler, flag", [("gcc", "-gdwarf-5"), ("gcc", "-gdwarf-4"), ("gcc", "-gz"),
                                            ("gcc", "-flto"), ("clang", "-fuse-ld=lld"), ("g++", "-O2")])
def test_inlined_functions_and_lines_are_shown(recorder, record, tmp_path, compiler, flag):
    if flag == "-fuse-ld=lld":
        need("ld.lld")
    check_lines(recorder, record, build(tmp_path, flag, compiler=compiler))


def test_dwarf_is_read_from_a_debug_file_and_what_dwz_moved_out_of_it(recorder, record, tmp_path):
    need("dwz")
    program = build(tmp_path)
    run("sh", "-ec", """
        objcopy --only-keep-debug p p.debug; cp p.debug twin.debug
        dwz -m "$PWD/common.debug" p.debug twin.debug
        objcopy -S --add-gnu-debuglink=p.debug p""", cwd=tmp_path)
    check_lines(recorder, record, program)


def test_an_inlined_method_has_the_name_that_its_symbol_would(record, tmp_path):
    source = tmp_path / "p.cpp"
    source.write_text("""
        #define SPIN __attribute__((always_inline)) void spin(int n) { for (volatile int i = n; i; i -= 1); }
        namespace shop { struct Cart { static SPIN }; namespace { struct Till { static SPIN }; } }
        int main() { for (;;) shop::Cart::spin(2000000), shop::Till::spin(1000000); }""")
    stacks = record(compile_c(source, tmp_path / "p", "-g", compiler="g++"), ";main;shop::Cart::spin")
    assert stacks.share(r";main;shop::\(anonymous namespace\)::Till::spin") > 0, stacks


def test_damaged_dwarf_leaves_the_symbols(recorder, tmp_path):
    program = build(tmp_path)
    run("sh", "-ec", "yes | head -c 4096 > junk; objcopy --update-section .debug_info=junk p", cwd=tmp_path)
    assert recorder.record(program, 0.5).share(r";main;outer($|;)") > 0.9
