"""mixed.py SIZE SECONDSs: 200 processes for each SIZE, of which each works in short bursts.

Of every 200, 2 are Java, 20 Node and 40 Python; the rest are Perl, shells and awk."""
import subprocess
import sys
import time
from pathlib import Path

size, seconds = int(sys.argv[1]), float(sys.argv[2].rstrip("s"))
pause = 2 * size
Path("Burst.java").write_text(f"""class Burst {{ public static void main(String[] a) throws Exception {{
    for (;; Thread.sleep({pause}000))
        for (int i = 0; i < 50000; i++) Double.toString(i / 7.0).split("1"); }} }}""")
KINDS = [
    (2, ["java", "-Xmx32m", "Burst.java"]),
    (20, ["node", "-e", "setInterval(() => { for (let i = 0; i < 500; i++) "
                        f"require('util').inspect({{ i, when: new Date() }}); }}, {pause}000)"]),
    (40, [sys.executable, "-c", "import pprint, time\nwhile True:\n"
                                f" pprint.pformat([dict(i=i) for i in range(1000)]); time.sleep({pause})"]),
    (48, ["perl", "-e",
          f"while (1) {{ @a = sort map {{ sprintf '%x', $_ * 7919 }} 1..20000; sleep {pause} }}"]),
    (45, ["bash", "-c",
          f"while :; do for ((i = 0; i < 5000; i++)); do :; done; read -rt {pause} || :; done"]),
    (45, ["awk",
          f"BEGIN {{ while (1) {{ for (i = 0; i < 100000; i++) s += i; system(\"sleep {pause}\") }} }}"]),
]
processes = [subprocess.Popen(command, stdin=subprocess.PIPE)
             for count, command in KINDS for _ in range(count * size)]
time.sleep(seconds)
for process in processes:
    process.kill()
    process.wait(60)
print(1)
