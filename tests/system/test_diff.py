"""A Node service is deployed three times: unchanged, and then with a regression and shifted lines."""
import os
import time

import pytest

from harness import daemons, need

SECONDS = float(os.environ.get("PROFD_DIFF_SECONDS", 1.5))
SERVICE = """%(padding)s
function authenticate(n) { let s = 0; for (let i = 0; i < n; i++) s = (s * 31 + i) | 0; return s; }
%(padding)s
function render(n) { let s = 1; for (let i = 0; i < n; i++) s = (s * 33 + i) | 0; return s; }
const plugins = [
    n => { let s = 2; for (let i = 0; i < n; i++) s = (s * 35 + i) | 0; return s; },
    n => { let s = 3; for (let i = 0; i < n; i++) s = (s * 37 + i) | 0; return s; },
];
function handle() {
    return authenticate(3e5) + render(%(render)s) + plugins[0](4e5) + plugins[1](1e5);
}
let sum = 0;
while (process.cpuUsage().user < %(seconds)s * 1e6) sum += handle();
"""


def deploy(folder, version, seconds=SECONDS):
    """Versions 1 and 2 are the same program; in 3, render does four times the work."""
    script = folder / f"2024030{version}" / "server.js"
    script.parent.mkdir(exist_ok=True)
    script.write_text(SERVICE % {"padding": "//\n" * version, "render": 8e5 if version == 3 else 2e5,
                                 "seconds": seconds})
    return ["env", "OTEL_SERVICE_NAME=shop", f"OTEL_RESOURCE_ATTRIBUTES=version={version}", need("node"),
            script]


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Each run is both in the daemon's history and in a recording."""
    folder = tmp_path_factory.mktemp("releases")
    with daemons() as start:
        daemon = start("--hz", 997)
        daemon.periods, daemon.files = {}, {}
        for version in 1, 2, 3:
            daemon.files[version] = folder / f"{version}.pprof"
            since = time.time()
            daemon.ctl("record", "-o", daemon.files[version], "--", *deploy(folder, version))
            daemon.periods[version] = f"@{since}", f"@{time.time()}"
            daemon.ctl("top")  # a query ends the current window, so that no window holds two runs
        yield daemon


def listed(daemon, *arguments):
    """Without the kernel's rows: what interrupts the service does change, with the machine's load."""
    rows = daemon.json("diff", *arguments)["rows"]
    return [(row["name"], row["change"] > 0) for row in rows if row["kind"] != "kernel"]


def by_files(daemon, old, new):
    return daemon.files[old], daemon.files[new]


def by_labels(daemon, old, new):
    return "--since", "1h", "--base-label", f"version={old}", "--label", f"version={new}"


def by_periods(daemon, old, new):
    return ("--service", "shop", "--base-since", daemon.periods[old][0], "--base-until",
            daemon.periods[old][1],
            "--since", daemon.periods[new][0], "--until", daemon.periods[new][1])


@pytest.mark.parametrize("sides", [by_files, by_labels, by_periods])
def test_the_regression_is_first_and_no_change_lists_nothing(history, sides):
    assert listed(history, *sides(history, 2, 3))[0] == ("render", True)
    assert listed(history, *sides(history, 1, 2)) == []
    first = history.ctl("diff", *sides(history, 2, 3)).stdout.splitlines()[3]
    assert first.endswith("/20240303/server.js:10)")


def test_an_empty_list_says_that_nothing_changed(history):
    assert history.ctl("diff", *by_files(history, 1, 1)).stdout.endswith("No change beyond noise.\n")


def test_by_cpu_time_the_regression_is_first_too(history):
    assert listed(history, *by_files(history, 2, 3), "--by", "cpu")[0] == ("render", True)


def test_a_base_label_alone_is_compared_with_the_other_values(history):
    # The daemon sees other tests' processes too, and some have a version.
    found = history.json("diff", "--since", "1h", "--service", "shop", "--base-label", "version=1")
    versions = {row["name"]: row["self"]
                for row in history.json("top", "--since", "1h", "--by", "label:version")["rows"]}
    assert (found["base"]["samples"], found["samples"]) == (versions["1"], versions["2"] + versions["3"])


def test_a_base_with_no_samples_is_an_error_that_says_so(history):
    done = history.ctl("diff", "--since", "1h", "--base-offset", "1d", check=False)
    assert done.returncode == 1 and "the base: no samples" in done.stderr
