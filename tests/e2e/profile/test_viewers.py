"""The real speedscope and Firefox Profiler load what is written for them."""
import base64
import os
import pathlib
import re

import pytest

from browser import chromium
from harness import conda, need, run, truestack, wait_until
from timed_profiles import spiky

pytestmark = pytest.mark.wide


def installed(package):
    run(need("npm"), "install", "--no-audit", "--no-fund", "--ignore-scripts", "--prefix", ".",
        package, timeout=600)
    return pathlib.Path("node_modules", package.rsplit("@", 1)[0]).resolve()


def test_speedscope(tmp_path):
    page = installed("speedscope@1.25.0") / "dist" / "release" / "index.html"
    written = truestack("report", spiky(), "--format", "speedscope", text=False).stdout
    script = tmp_path / "profile.js"
    script.write_text(
        f"speedscope.loadFileFromBase64('in.json', '{base64.b64encode(written).decode()}')")
    with chromium(tmp_path / "chromium") as browser:
        browser.open(page, f"#localProfilePath={script}")
        wait_until(lambda: "(1/3)" in browser.text("body"))
        browser.press("n", "n", "3")
        wait_until(lambda: re.search(r"worker-2.*\(3/3\).*spike", browser.text("body")))
        assert "steady" not in browser.text("body")


def test_the_firefox_profiler(tmp_path):
    script = installed("@firefox-devtools/profiler-cli@0.10.0") / "dist" / "profiler-cli.js"
    truestack("report", spiky(), "-o", "out.firefox.json")

    def ask(*words):
        return run(conda("nodejs=24") / "node", script, *words,
                   env={**os.environ, "HOME": str(tmp_path)}).stdout

    ask("load", "out.firefox.json")
    try:
        assert {"worker-1", "worker-2"} <= set(re.findall(r"worker-\d", ask("profile", "info")))
        ask("thread", "select", "t-1")
        ask("zoom", "push", "4.5,5")
        assert re.search(r"spike.*\b250\b", ask("thread", "samples"))
    finally:
        ask("stop")
