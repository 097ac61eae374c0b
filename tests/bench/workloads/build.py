"""build.py SIZE SECONDSs: compiles small C files on all cores, each through make, sh, gcc, cc1 and as."""
import os
import subprocess
import sys
import time
from pathlib import Path

size, seconds = int(sys.argv[1]), float(sys.argv[2].rstrip("s"))
names = [f"unit{index}" for index in range(20 * size)]
for index, name in enumerate(names):
    Path(f"{name}.c").write_text("#include <stdio.h>\n#include <string.h>\n" + "".join(
        f'int f{n}(char *s) {{ int x = {index}; for (; *s; s++) x = x * {n + 3} + *s; '
        f'return printf("%d %zu", x, strlen(s)); }}\n' for n in range(1 + index % 8)))
Path("Makefile").write_text(f"all: {' '.join(name + '.o' for name in names)}\n%.o: %.c\n\tgcc -O2 -c $< && :\n")
start, rounds = time.monotonic(), 0
while time.monotonic() - start < seconds:
    subprocess.run(["make", "-sB", f"-j{os.cpu_count()}"], check=True)
    rounds += 1
print(rounds)
