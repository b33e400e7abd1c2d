"""record --push, against a loopback stand-in for Pyroscope that decodes the body; and --rotate."""
import base64
import collections
import os
import pathlib
import time

import pytest

import pprof_wire
from harness import compiled, needs_root, parse_folded, truestack, wait_until
from pyroscope_rules import Pyroscope
from stand_in import DIRECT, accepted, recording, serving


@pytest.fixture
def server():
    rules = Pyroscope()
    with serving(rules.judge) as stand_in:
        stand_in.rules = rules
        yield stand_in


def pushed(server, *arguments):
    return truestack("record", "--push", server.url, *arguments, env={**os.environ, **DIRECT})


@needs_root
def test_every_sample_arrives_once_despite_failures(server):
    server.statuses = [503, 429]
    pathlib.Path("secret").write_text("user:pass word\r\n")
    with recording("--push", server.url, "--service", "shop", "--label", "zone=é 1", "--label",
                   "host=h", "--tenant", "team", "--credentials", "secret",
                   "-o", "whole.pb.gz") as recorder:
        wait_until(lambda: len(accepted(server)) >= 3, 60)
    assert recorder.returncode == 0, recorder.said
    first, second, third = server.requests[:3]
    assert first.body == second.body == third.body
    assert second.time - first.time > 0.2 and third.time - second.time > 0.45
    assert (first.path, first.query["format"]) == ("/ingest", "pprof")
    assert first.query["name"] == "shop{zone=é 1,host=h}"
    assert time.time() - 120 < int(first.query["from"]) < int(first.query["until"])
    assert first.headers["X-Scope-OrgID"] == "team"
    assert base64.b64decode(first.headers["Authorization"].split()[1]) == b"user:pass word"
    stacks = sum((pprof_wire.decode(request.body) for request in accepted(server)),
                 collections.Counter())
    assert any("script;load;parse" in ";".join(stack) for stack in stacks)
    assert f"truestack: {stacks.total()} samples" in recorder.said
    assert pprof_wire.decode(pathlib.Path("whole.pb.gz").read_bytes()) == stacks


@needs_root
def test_a_refusal_is_not_retried_and_secrets_stay_secret(server):
    server.statuses = [401] * 100
    result = truestack("record", "--push", server.url, "--", "sh", "-c",
                       "env; i=0; while [ $i -lt 99999 ]; do i=$((i + 1)); done", status=1,
                       env={**os.environ, **DIRECT, "TRUESTACK_PUSH_CREDENTIALS": "t0ken"})
    assert len({request.body for request in server.requests}) == len(server.requests)
    assert server.requests[0].headers["Authorization"] == "Bearer t0ken"
    assert "HTTP 401: as scripted" in result.stderr
    assert "t0ken" not in result.stdout + result.stderr


@needs_root
def test_a_silent_server_holds_up_neither_sampling_nor_the_end(server):
    server.may_answer.clear()
    with recording("--push", server.url) as recorder:
        wait_until(lambda: server.requests, 60)
        time.sleep(1)
    assert recorder.returncode == 1 and "did not reach" in recorder.said
    assert int(recorder.said.split(" profiles did not")[0].split()[-1]) > 1


@needs_root
@pytest.mark.parametrize("text, is_retried", [
    (b"pushing IngestInput-pprof failed unavailable: no ingesters", True),
    (b"pushing IngestInput-pprof failed resource_exhausted: push rate limit exceeded", True),
    (b"pushing IngestInput-pprof failed invalid_argument: too many labels", False)])
def test_only_the_body_tells_an_outage_from_a_bad_profile(server, text, is_retried):
    server.statuses = [(422, text)]
    with recording("--push", server.url):
        wait_until(lambda: accepted(server), 60)
    assert (server.requests[0].body == server.requests[1].body) == is_retried


@needs_root
def test_a_profile_that_never_passes_does_not_hold_up_the_next(server):
    def judge(request):
        is_first = not server.requests or request.body == server.requests[0].body
        return 429 if is_first else server.rules.judge(request)

    server.judge = judge
    with recording("--push", server.url) as recorder:
        wait_until(lambda: len(accepted(server)) > 12, 30)
    assert accepted(server)[0].time - server.requests[0].time < 10
    assert "1 of" in recorder.said and "HTTP 429" in recorder.said


MANY_NAMES = """
for n in range(2500):
    name = f"f{n}_" + "x" * 230
    exec(compile(f"def {name}(): sum(range(40000))\\n{name}()", f"/{n}" + "y" * 230, "exec"))
"""


@needs_root
def test_a_large_profile_goes_in_pieces(server):
    server.rules.burst = 1 << 20
    result = pushed(server, "-F", 4000, "--interval", 100, "--", "/usr/bin/python3", "-c",
                    MANY_NAMES)
    assert len(accepted(server)) == len(server.requests) > 1
    assert f"truestack: {sum(server.rules.series.values())} samples" in result.stderr


@needs_root
@pytest.mark.parametrize("flag, kind", [("--wall", "wall"), ("--off-cpu", "blocked")])
def test_time_is_in_nanoseconds_and_not_taken_for_cpu_time(server, flag, kind):
    pushed(server, flag, "--service", "é/shop:1", "--", "sleep", 0.5)
    assert server.rules.types == {(kind, "nanoseconds")}
    assert 0.3e9 < sum(server.rules.series.values()) < 5e9
    assert {dict(series)["service_name"] for series in server.rules.series} == {"__/shop_1"}


@needs_root
@pytest.mark.parametrize("options, overflows", [([], True), (["--drop-label", "comm"], False)])
def test_series_are_bounded(server, options, overflows):
    shapes = compiled("shapes.c", "-O2", "-pthread")
    result = pushed(server, "-F", 499, "--max-series", 12, *options, "--", "sh", "-c",
                    f"for n in $(seq 30); do ln -s {shapes} p$n; ./p$n 0.02 work; done")
    assert len(server.rules.series) <= 12
    assert any(("overflow", "true") in series for series in server.rules.series) == overflows
    assert ("--drop-label" in result.stderr) == overflows
    assert f"truestack: {sum(server.rules.series.values())} samples" in result.stderr


@needs_root
def test_rotation_keeps_the_newest_files():
    for name in "a[1]-20200101T000000.000Z.folded", "a[1]-notes.folded":
        pathlib.Path(name).touch()
    seen = set()
    with recording("--rotate", "--keep", 3, "-o", "a[1].folded") as recorder:
        wait_until(lambda: seen.update(pathlib.Path().glob("*Z.folded")) or len(seen) > 5, 60)
    assert recorder.returncode == 0, recorder.said
    *kept, notes = sorted(pathlib.Path().iterdir())
    assert kept == sorted(seen | {*kept})[-3:] and notes.name == "a[1]-notes.folded"
    assert parse_folded(truestack("report", *kept, "--format", "folded").stdout)


@pytest.mark.parametrize("options, status, complaint", [
    (["--push", "ftp://127.0.0.1"], 2, "server's address"),
    (["--push", "URL", "--label", "a=b,c=d"], 2, "cannot be a label"),
    (["--push", "URL", "--tenant", "a\r\nX: y"], 2, "control characters"),
    (["--push", "URL", "--credentials", "missing"], 1, "cannot open missing"),
    (["--rotate", "-o", "missing/x.pb.gz"], 1, "cannot write missing/x-"),
    (["--keep", "3"], 2, "goes with --rotate"),
])
def test_mistakes_are_found_before_recording(server, options, status, complaint):
    options = [server.url if word == "URL" else word for word in options]
    result = truestack("record", *options, "--", "touch", "ran", status=status)
    assert complaint in result.stderr and not os.path.exists("ran") and not server.requests
