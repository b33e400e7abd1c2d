"""Headless Chromium, driven through its DevTools pipe, and Firefox, through Marionette."""
import contextlib
import json
import os
import pathlib
import select
import socket
import subprocess

from harness import need, running, wait_until


class Browser:
    def __init__(self, commands, replies):
        self.commands, self.replies = commands, replies
        self.unread, self.events, self.last_id, self.session = b"", [], 0, {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in "Page", "Runtime", "Network":
            self.call(f"{domain}.enable")
        self.resize(1400)

    def resize(self, width):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=900,
                  deviceScaleFactor=1, mobile=False)

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.replies], [], [], 90)[0], "Chromium does not answer"
            chunk = os.read(self.replies, 1 << 20)
            assert chunk, "Chromium has exited"
            self.unread += chunk
        message, self.unread = self.unread.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        self.last_id += 1
        message = {"id": self.last_id, "method": method, "params": params, **self.session}
        os.write(self.commands, json.dumps(message).encode() + b"\0")
        while (reply := self.receive()).get("id") != self.last_id:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, path, fragment=""):
        for url in "about:blank", pathlib.Path(path).resolve().as_uri() + fragment:
            self.events.clear()
            self.call("Page.navigate", url=url)
            while not self.seen("Page.loadEventFired"):
                self.receive()

    def evaluate(self, expression):
        """Also fails if any script of the page has thrown."""
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        assert not self.seen("Runtime.exceptionThrown")
        return reply["result"].get("value")

    def text(self, selector):
        return self.evaluate(f"document.querySelector({json.dumps(selector)}).textContent")

    def press(self, *keys):
        for key in keys:
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key,
                      text=key if len(key) == 1 else "")

    def click(self, selector, x=3, y=3, dragged=0):
        """Clicks that far inside an element, and perhaps drags to the right."""
        box = self.evaluate(
            f"document.querySelector({json.dumps(selector)}).getBoundingClientRect().toJSON()")
        for kind, further in ("mouseMoved", 0), ("mousePressed", 0), ("mouseReleased", dragged):
            self.call("Input.dispatchMouseEvent", type=kind, x=box["x"] + x + further,
                      y=box["y"] + y, button="left", clickCount=1)


@contextlib.contextmanager
def chromium(folder):
    # It takes commands on descriptor 3 and answers on 4. No host name resolves.
    with running("sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh",
                 need("chromium"), "--headless", "--no-sandbox", "--disable-gpu",
                 "--disable-dev-shm-usage", "--remote-debugging-pipe", "--no-proxy-server",
                 "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND",
                 f"--user-data-dir={folder}", stdin=subprocess.PIPE,
                 stdout=subprocess.PIPE) as process:
        yield Browser(process.stdin.fileno(), process.stdout.fileno())


class Firefox:
    """Each message is its length, a colon and JSON."""

    def __init__(self, port):
        self.stream = socket.create_connection(("127.0.0.1", port), 90).makefile("rwb")
        self.receive()
        self.call("WebDriver:NewSession")

    def receive(self):
        length = b"".join(iter(lambda: self.stream.read(1) or b":", b":"))
        return json.loads(self.stream.read(int(length)))

    def call(self, command, **parameters):
        message = json.dumps([0, 1, command, parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        assert not error, error
        return result

    def open(self, path, fragment=""):
        for url in "about:blank", pathlib.Path(path).resolve().as_uri() + fragment:
            self.call("WebDriver:Navigate", url=url)

    def evaluate(self, expression):
        """Only a script of the page's own can see its constants."""
        return json.loads(self.call("WebDriver:ExecuteScript", args=[expression], script="""
            const script = document.createElement("script");
            script.text = `document.body.dataset.value = JSON.stringify(${arguments[0]})`;
            document.body.append(script);
            return document.body.dataset.value;""")["value"])


@contextlib.contextmanager
def firefox(folder):
    (folder / "user.js").write_text(
        'user_pref("marionette.port", 0);\nuser_pref("network.dns.disabled", true);\n'
        'user_pref("network.proxy.type", 0);\n')
    port = folder / "MarionetteActivePort"
    with running(need("firefox-esr"), "--headless", "--marionette", "--profile", folder,
                 env={**os.environ, "HOME": str(folder)}, stdout=subprocess.DEVNULL,
                 stderr=subprocess.DEVNULL):
        wait_until(lambda: port.exists() and port.read_text(), 60)
        yield Firefox(int(port.read_text()))
