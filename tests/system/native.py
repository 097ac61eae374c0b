"""C programs that use CPU time in a function of a given name."""
from harness import compile_c, need, run

# Compile it with -DNAME=...
BURN = """
#include <stdlib.h>
#include <time.h>
static __attribute__((noipa)) void NAME(double seconds) {
    for (clock_t end = clock() + seconds * CLOCKS_PER_SEC; clock() < end;)
        for (volatile int i = 0; i < 100000; i++) {}
}
"""
MAIN = "int main(int argc, char **argv) { NAME(atof(argv[1])); return 0; }"


def burner(path, function, *flags):
    """The program `path SECONDS`, whose main has `function` use that much CPU time."""
    return compile_c(BURN + MAIN, path, f"-DNAME={function}", *flags)


def strip_with_link(folder):
    """The stripped burner `p`, whose function is `spin`, beside its debug file."""
    burner(folder / "full", "spin", "-g")
    run(need("objcopy"), "--only-keep-debug", "full", "p.debug", cwd=folder)
    run(need("objcopy"), "-S", "--add-gnu-debuglink=p.debug", "full", "p", cwd=folder)
    return folder / "p"
