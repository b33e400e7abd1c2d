import os
import re

import pytest

import harness

IN_CI = os.environ.get("CI") == "true"


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    """Keeps tests away from the user's own cache, recipes and debuginfod servers."""
    os.environ["TRUESTACK_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["XDG_CONFIG_HOME"] = str(tmp_path_factory.mktemp("config"))
    os.environ.pop("DEBUGINFOD_URLS", None)
    os.environ["ASAN_OPTIONS"] = f"exitcode={harness.SANITIZER_STATUS}"
    os.environ["UBSAN_OPTIONS"] = (
        f"halt_on_error=1:print_stacktrace=1:exitcode={harness.SANITIZER_STATUS}")
    harness.compiled_folder = tmp_path_factory.mktemp("programs")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """An interpreter that is named by its version has to be downloaded, which is slow."""
    for item in items:
        values = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if (re.search(r"test_(python|ruby|php|perl|labels)\.py", item.nodeid)
                and any(re.fullmatch(r"\d\.\d+t?", str(value)) for value in values)):
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and IN_CI:
        report.outcome = "failed"
        report.longrepr = f"a skip fails in CI: {report.longrepr}"


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter is None or hasattr(config, "workerinput"):
        return
    passed, failed, errors, skipped = (
        len(reporter.stats.get(kind, [])) for kind in ("passed", "failed", "error", "skipped"))
    print(f"{passed} passed, {failed + errors} failed" + (f", {skipped} skipped" * (skipped > 0)))
