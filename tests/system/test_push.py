"""The forwarder, against a stand-in for Pyroscope that holds requests to its API and its default limits."""
import base64
import gzip
import json
import re
import ssl
import time
import uuid
from collections import Counter

import pytest
from fleet import HOSTILE, SECOND, free_ports, host_with, past_minute, sample, script, serving, varied_samples
from harness import DEADLINE, PROFCTL, Stacks, need, profctl, run, runtime, wait_for

START = past_minute(9)
PERIOD = "--since", f"@{START}", "--until", f"@{START + 180}"

# The messages of push.v1.PusherService/Push, with their fields' names in JSON.
RAW_SAMPLE = {"rawProfile": str, "ID": str}
PUSH_REQUEST = {"series": [{"labels": [{"name": str, "value": str}], "samples": [RAW_SAMPLE]}]}


def check_shape(value, shape):
    if isinstance(shape, dict):
        assert value.keys() == shape.keys()
        for key in shape:
            check_shape(value[key], shape[key])
    elif isinstance(shape, list):
        assert isinstance(value, list) and value
        for each in value:
            check_shape(each, shape[0])
    else:
        assert isinstance(value, shape) and value


class Pyroscope:
    """Answers with each of `failures`, (status, headers) or None for success, and then takes all."""

    def __init__(self, *failures):
        self.failures, self.requests, self.taken = list(failures), [], []

    def __call__(self, request, body):
        self.requests.append((time.monotonic(), request, body))
        if self.failures and (failure := self.failures.pop(0)):
            return failure[0], f"no, {request.headers['Authorization']}".encode(), failure[1]
        self.taken.append((request, body))
        return 200, b"{}", {}

    def profiles(self, folder):
        """Checks what was taken, and returns the labels and the file of each profile."""
        found = {}
        for request, body in self.taken:
            assert request.path.endswith("/push.v1.PusherService/Push")
            assert request.headers["Content-Type"] == "application/json"
            check_shape(message := json.loads(body), PUSH_REQUEST)
            size = 0
            for series in message["series"]:
                labels = {label["name"]: label["value"] for label in series["labels"]}
                assert len({name.replace(".", "_") for name in labels}) == len(series["labels"]) <= 30
                assert all(re.fullmatch(r"[a-zA-Z_][\w.]*", name, re.ASCII) for name in labels)
                assert labels["__name__"] == "process_cpu" and labels["service_name"]
                for each in series["samples"]:
                    path = folder / f"{uuid.UUID(each['ID'])}.pprof"
                    assert path not in found, "a profile came twice"
                    path.write_bytes(base64.b64decode(each["rawProfile"], validate=True))
                    size += len(gzip.decompress(path.read_bytes()))
                    found[path] = labels
            assert size <= 2 << 20
        return [(labels, path) for path, labels in found.items()]


def tops(profiles, before=START + 180):
    answers = (json.loads(profctl("top", "-i", path, "--json").stdout) for _, path in profiles)
    return [answer for answer in answers if answer["since"] < before]


@pytest.fixture(scope="module")
def host():
    with host_with(varied_samples(1, START, 180)) as daemon:
        yield daemon


def push(host, address, folder, *options, scheme="http", check=True):
    return host.ctl(
        "push", f"pyroscope+{scheme}://{address}", "--once", "--state-dir", folder, *options, check=check
    )


def test_every_sample_arrives_once_with_its_labels(host, tmp_path):
    (tmp_path / "secret").write_text("user = 1234\npassword = s3cr3t\ntenant = team-a\n")
    with serving(server := Pyroscope()) as address:
        for _ in range(2):
            push(
                host,
                f"{address}/prefix/",
                tmp_path,
                "--credentials-file",
                tmp_path / "secret",
                "--host",
                "web-1",
            )
    request, profiles = server.taken[0][0], server.profiles(tmp_path)
    assert (
        request.path == "/prefix/push.v1.PusherService/Push" and request.headers["X-Scope-OrgID"] == "team-a"
    )
    assert request.headers["Authorization"] == "Basic " + base64.b64encode(b"1234:s3cr3t").decode()
    sent = sum(
        (Counter({row["name"]: row["total"]}) for top in tops(profiles) for row in top["rows"]), Counter()
    )
    assert sent == {row["name"]: row["total"] for row in host.json("top", *PERIOD)["rows"]}
    assert set(HOSTILE) <= set(sent)
    by_service = {labels["service_name"]: labels for labels, _ in profiles}
    assert by_service["api"] == {
        "__name__": "process_cpu",
        "service_name": "api",
        "host": "web-1",
        "unit": "api.service",
        "tier": "web",
        "version": "1",
    }
    assert set(HOSTILE) <= set(by_service[HOSTILE[0]].values())


@pytest.mark.matrix
def test_go_reads_the_profiles(host, tmp_path):
    (pprof,) = runtime("go").resolve().parents[1].glob("**/pkg/tool/*/pprof")
    with serving(server := Pyroscope()) as address:
        push(host, address, tmp_path)
    paths = [path for labels, path in server.profiles(tmp_path) if labels["service_name"] == "api"]
    text = run(pprof, "-top", "-sample_index=samples", "-symbolize=none", *paths).stdout
    assert f"of {host.json('top', *PERIOD, '--service', 'api')['samples']} total" in text and "render" in text
    assert "PeriodType: cpu nanoseconds" in run(pprof, "-raw", "-symbolize=none", paths[0]).stdout


def test_a_large_window_goes_in_pieces_and_a_retry_repeats_none(tmp_path):
    labels = sorted(["host=mine", "__name__=x", "a.b=1", "a_b=2", *(f"key{i}=v" for i in range(40))])
    samples = [
        sample(START * SECOND + i, [script(f"leaf{i % 200}"), script(f"caller{i // 200}")], labels=labels)
        for i in range(17_000)
    ]
    samples += [
        sample(START * SECOND + 10**6 + i, [script(f"{i}".ljust(2000, "x"))], service="long", pid=7)
        for i in range(2200)
    ]
    with host_with(samples) as host, serving(server := Pyroscope(None, (503, {}))) as address:
        push(host, address, tmp_path)
    profiles = [each for each in server.profiles(tmp_path) if each[0]["service_name"] in ("api", "long")]
    pieces = [Stacks(profctl("export", "-i", path).stdout) for _, path in profiles]
    assert (
        sum(piece.total for piece in pieces) == 19_200
        and max(len(piece.counts) for piece in pieces) <= 16_000
    )
    times = [(labels["service_name"], top["since"]) for (labels, _), top in zip(profiles, tops(profiles))]
    assert len(set(times)) == len(times) > 3
    assert {"label_host": "mine", "label___name__": "x", "a.b": "1"}.items() <= next(
        labels for labels, _ in profiles if labels["service_name"] == "api"
    ).items()


def test_overload_is_retried_after_a_pause_and_no_secret_is_shown(host, tmp_path):
    (tmp_path / "secret").write_text("token = s3cr3t\n")
    with serving(server := Pyroscope((429, {"Retry-After": "1"}), (500, {}), None, (401, {}))) as address:
        done = push(host, address, tmp_path, "--credentials-file", tmp_path / "secret")
    (first, request, body), (second, *_), (third, _, again) = server.requests[:3]
    assert second - first >= 1 and third - second >= 0.5 and body == again
    assert request.headers["Authorization"] == "Bearer s3cr3t"
    assert "429: no, Bearer [secret]" in done.stderr and "s3cr3t" not in done.stderr
    assert (
        sum(top["samples"] for top in tops(server.profiles(tmp_path))) == host.json("top", *PERIOD)["samples"]
    )


def test_a_refused_window_is_reported_and_passed(tmp_path):
    with host_with(varied_samples(1, START, 180)) as host, serving(server := Pyroscope((400, {}))) as address:
        done = push(host, address, tmp_path, "--json", check=False)
        assert done.returncode == 1 and json.loads(done.stdout)["passed"] == 1
        assert re.search(r"is passed over: .* answered 400: no", done.stderr)
        assert "passed over" in host.ctl("status", "--check", check=False).stderr
        push(host, address, tmp_path)
        later = host.json("top", "--since", f"@{START + 60}", *PERIOD[2:])["samples"]
    assert sum(top["samples"] for top in tops(server.profiles(tmp_path))) == later


def test_what_is_too_old_for_pyroscope_is_not_sent(tmp_path):
    samples = [sample(minute * SECOND, [script("work")]) for minute in (past_minute(90), START)]
    with host_with(samples) as host, serving(server := Pyroscope()) as address:
        push(host, address, tmp_path)
        assert [top["since"] for top in tops(server.profiles(tmp_path))] == [START]
        (cursor,) = tmp_path.glob("*.cursor")
        cursor.write_text(json.dumps({"store": 1, "sent_ns": past_minute(100) * SECOND}))
        assert "takes nothing so old" in push(host, address, tmp_path, check=False).stderr
        cursor.write_text("{")
        assert str(cursor) in push(host, address, tmp_path, check=False).stderr


def test_an_outage_shows_in_the_status_and_loses_nothing(host, tmp_path, spawn):
    with serving(server := Pyroscope(*[(503, {})] * 99)) as address:
        forwarder = spawn(
            PROFCTL, "push", f"pyroscope+http://{address}", "--state-dir", tmp_path, env=host.environment
        )
        wait_for(lambda: "lags by" in host.ctl("status", "--check", check=False).stderr, "the lag to show")
        assert host.json("status")["pushes"][0]["lag_seconds"] >= 9 * 60
        metric = f'\nprofd_push_lag_seconds{{url="{host.json("status")["pushes"][0]["url"]}"}} '
        assert metric in host.ctl("status", "--prometheus").stdout
        assert "another `profctl push`" in push(host, address, tmp_path, check=False).stderr
        server.failures.clear()
        forwarder.terminate()
        assert forwarder.wait(DEADLINE) == 0
    assert not host.json("status")["pushes"]
    assert (
        sum(top["samples"] for top in tops(server.profiles(tmp_path))) == host.json("top", *PERIOD)["samples"]
    )


def test_tls_is_verified(host, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    run(
        need("openssl"),
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-subj",
        "/CN=test",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
        "-keyout",
        key,
        "-out",
        certificate,
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with serving(server := Pyroscope(), tls) as address:
        for where, options in (address, ()), (
            address.replace("127.0.0.1", "localhost"),
            ("--ca-file", certificate),
        ):
            done = profctl("top", "--fleet", f"clickhouse+https://{where}", *options, check=False)
            assert done.returncode == 1 and "certificate" in done.stderr and not server.requests
        push(host, address, tmp_path, "--ca-file", certificate, scheme="https")
    assert server.taken


def test_a_redirect_is_not_followed():
    with serving(elsewhere := Pyroscope()) as other:
        with serving(Pyroscope((307, {"Location": f"http://{other}/"}))) as address:
            assert "307" in profctl("top", "--fleet", f"clickhouse+http://{address}", check=False).stderr
    assert not elsewhere.requests


def test_mistakes_are_named_and_secrets_are_not(tmp_path):
    address = f"127.0.0.1:{free_ports(1)[0]}"
    for arguments, status, cause in [
        (("push",), 2, "needs a URL"),
        (("push", f"http://{address}"), 2, "clickhouse+http"),
        (("push", f"clickhouse+http://me:s3cr3t@{address}"), 2, "--credentials-file"),
        (("push", f"clickhouse+http://{address}?password=s3cr3t"), 2, "--credentials-file"),
        (
            ("push", f"clickhouse+http://{address}", "--credentials-file", tmp_path / "none"),
            1,
            "No such file",
        ),
        (
            (
                "push",
                f"clickhouse+http://{address}",
                "--once",
                "--socket",
                tmp_path / "none",
                "--state-dir",
                tmp_path,
            ),
            1,
            "cannot reach profd",
        ),
        (("top", "--fleet", f"pyroscope+http://{address}"), 2, "ClickHouse only"),
        (("top", "--host", "web-1", "--socket", tmp_path / "none"), 2, "--host needs --fleet"),
    ]:
        done = profctl(*arguments, check=False)
        assert (done.returncode, cause in done.stderr, "s3cr3t" in done.stderr) == (
            status,
            True,
            False,
        ), done.stderr
