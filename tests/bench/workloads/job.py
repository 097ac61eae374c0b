"""job.py SIZE LIMIT: parses, rewrites, compares and packs the standard library's modules, again and again.

LIMIT is a number of rounds, or seconds with an "s". Prints the rounds done."""
import ast
import difflib
import json
import sys
import time
import zlib
from pathlib import Path

size, limit = int(sys.argv[1]), sys.argv[2]
texts = [path.read_text() for path in sorted(Path(ast.__file__).parent.glob("*.py"))[:10 * size]]
start, rounds = time.monotonic(), 0
while (time.monotonic() - start if limit.endswith("s") else rounds) < float(limit.rstrip("s")):
    text = texts[rounds % len(texts)]
    rewritten = ast.unparse(ast.parse(text))
    changes = list(difflib.unified_diff(text.splitlines(), rewritten.splitlines()))
    zlib.compress(json.dumps(changes, indent=1).encode())
    rounds += 1
print(rounds)
