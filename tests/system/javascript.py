"""The builds of Node, their flags, and a bundle with a source map."""
import json
import re

from harness import in_matrix, need, run, runtime

MAJORS = (18, 20, 22, 24, 26)
PERF_MAP_FLAGS = ["--perf-basic-prof", "--interpreted-frames-native-stack"]
INTERPRETER_ONLY = ["--no-opt", "--no-sparkplug"]
TIERS = {
    "default": [],
    "ignition": ["--no-opt", "--no-maglev", "--no-sparkplug"],
    "sparkplug": ["--no-opt", "--no-maglev", "--always-sparkplug"],
    "maglev": ["--no-turbofan", "--no-sparkplug"],
    "turbofan": ["--no-maglev", "--no-sparkplug"],
}


def node_builds(*majors):
    """Parameters: the installed Node, and in the matrix these releases."""
    return ["installed", *in_matrix(*(f"node-{major}" for major in majors))]


EVERY_NODE = node_builds(*MAJORS)


def node_of(build):
    return need("node") if build == "installed" else runtime(build)


def node_in_tier(build, tier):
    """Node 18 has no switch for Maglev."""
    node = node_of(build)
    has_maglev = run(node, "--no-maglev", "-e", "0", check=False).returncode == 0
    return [node, *(flag for flag in TIERS[tier] if has_maglev or flag != "--no-maglev")]


def vlq(*numbers):
    digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
    text = ""
    for number in numbers:
        bits = abs(number) << 1 | (number < 0)
        while bits > 31:
            text, bits = text + digits[bits & 31 | 32], bits >> 5
        text += digits[bits]
    return text


def bundle(folder, seconds, filler=0):
    """A minified line and its map, as a bundler leaves them when told to write no comment."""
    code = ("function a(){let x=0;for(let i=0;i<1e5;i++)x=x*3+i&255}const b=()=>a();"
            f"const t=process.cpuUsage();while(process.cpuUsage(t).user<{seconds}e6)b()")
    places = [(code.index("a("), 0, 10, 0), (code.index("b="), 1, 20, 1), (code.index("while"), 1, 30, None)]
    segments, last = [], (0, 0, 0, 0)
    for column, source, line, name in places:
        segments.append(vlq(column - last[0], source - last[1], line - last[2], 0,
                            *([] if name is None else [name - last[3]])))
        last = (column, source, line, name)
    (folder / "bundle.js").write_text(code)
    (folder / "bundle.js.map").write_text(json.dumps({
        "version": 3, "sources": ["src/hash.ts", "webpack://app/./main.ts"], "names": ["hashAll", "tick"],
        "sourcesContent": ["x" * filler, ""], "mappings": ",".join(segments)}))
    original = f";tick (webpack://app/./main.ts:21);hashAll ({folder}/src/hash.ts:11)"
    return folder / "bundle.js", re.escape(original)
