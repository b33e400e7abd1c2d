"""A loopback server that keeps what is posted to it, and a recording that goes on meanwhile."""
import collections
import contextlib
import http.server
import os
import subprocess
import threading
import time
import urllib.parse

from harness import TRUESTACK, compiled, running

Request = collections.namedtuple("Request", "path query headers body status time")
DIRECT = {"no_proxy": "*"}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        url = urllib.parse.urlsplit(self.path)
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = Request(url.path, dict(urllib.parse.parse_qsl(url.query)), self.headers, body,
                          None, time.monotonic())
        answer = self.server.statuses.pop(0) if self.server.statuses else self.server.judge(request)
        status, text = answer if isinstance(answer, tuple) else (answer, b"as scripted\n")
        self.server.requests.append(request._replace(status=status))
        self.server.may_answer.wait()
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text)

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving(judge=lambda request: (200, b""), tls=None):
    """.statuses has answers to give first. An answer is a status, or that and a body."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.statuses, server.may_answer = [], [], threading.Event()
        server.judge = judge
        server.may_answer.set()
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.may_answer.set()
            server.shutdown()


def accepted(server):
    return [request for request in server.requests if request.status == 200]


@contextlib.contextmanager
def recording(*options, environment={}):
    """Records a busy interpreter until the block ends. Then .said has what was said."""
    vm = compiled("vm.c", "-O0", "-g")
    with running("sh", "-c", f"while {vm} >/dev/null; do :; done") as target, running(
            TRUESTACK, "record", "-p", target.pid, "--frame", "execute_fn=real_fn_name",
            "--interval", 0.3, *options, stderr=subprocess.PIPE, text=True,
            env={**os.environ, **DIRECT, **environment}) as recorder:
        yield recorder
        recorder.terminate()
        recorder.said = recorder.communicate(timeout=60)[1]
