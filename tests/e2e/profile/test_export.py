"""record --push, against a loopback stand-in for Pyroscope that decodes the body; and --rotate."""
import base64
import collections
import contextlib
import http.server
import os
import pathlib
import subprocess
import threading
import time
import urllib.parse

import pytest

import pprof_wire
from harness import (TRUESTACK, compiled, needs_root, parse_folded, running, truestack,
                     wait_until)

Request = collections.namedtuple("Request", "path query headers body status time")
DIRECT = {"no_proxy": "*"}


class StandIn(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        url = urllib.parse.urlsplit(self.path)
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        self.server.requests.append(Request(url.path, dict(urllib.parse.parse_qsl(url.query)),
                                            self.headers, body, status, time.monotonic()))
        self.server.may_answer.wait()
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(b"as scripted\n")

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as stand_in:
        stand_in.requests, stand_in.statuses, stand_in.may_answer = [], [], threading.Event()
        stand_in.may_answer.set()
        stand_in.url = f"http://127.0.0.1:{stand_in.server_port}"
        threading.Thread(target=stand_in.serve_forever, args=[0.02]).start()
        yield stand_in
        stand_in.may_answer.set()
        stand_in.shutdown()


@contextlib.contextmanager
def recording(*options, environment={}):
    """Records a busy interpreter until the block ends. Then .stderr has what was said."""
    vm = compiled("vm.c", "-O0", "-g")
    with running("sh", "-c", f"while {vm} >/dev/null; do :; done") as target, running(
            TRUESTACK, "record", "-p", target.pid, "--frame", "execute_fn=real_fn_name",
            "--interval", 0.3, *options, stderr=subprocess.PIPE, text=True,
            env={**os.environ, **DIRECT, **environment}) as recorder:
        yield recorder
        recorder.terminate()
        recorder.said = recorder.communicate(timeout=60)[1]


def accepted(server):
    return [request for request in server.requests if request.status == 200]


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
