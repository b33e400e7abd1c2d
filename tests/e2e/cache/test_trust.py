"""What another user or a target controls cannot mislead root, or keep it waiting."""
import os
import pathlib
import re
import select
import shutil
import signal
import socket
import subprocess
import time

import pytest

from harness import TRUESTACK, compiled, needs_root, record, run, running, share, truestack
from perf_recordings import perf_record
from symbolizing import ask

NOBODY = 65534
ONE_ID = "-Wl,--build-id=0x" + "12" * 20


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRUESTACK_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def shapes(*flags):
    return compiled("stack_shapes.c", "-O2", "-pthread", *flags)


def without_text_section(program, name):
    run("objcopy", "--rename-section", ".text=.code", program, name)
    return name


def address_of_middle(program):
    return next(hex(int(line.split()[0], 16)) for line in run("nm", program).stdout.splitlines()
                if line.endswith(" middle"))


@needs_root
def test_a_target_cannot_pass_off_its_own_vdso(cache):
    with running(compiled("forged_vdso.c", "-m32", "-O2"), 60000, stdout=subprocess.PIPE) as target:
        assert target.stdout.readline() == b"forged\n"
        stacks = record("-p", target.pid, "-d", 0.5).stacks
    assert share(stacks, lambda stack: "main" in stack,
                 lambda stack: "__kernel_vsyscall" in stack) == 1
    entries = b"".join(path.read_bytes() for path in cache.glob("automatic/*"))
    assert b"__kernel_vsyscall" in entries and b"__forged" not in entries


@pytest.mark.parametrize("hidden", ["stored", "asked"])
@pytest.mark.parametrize("way", ["automatic", "added"])
def test_a_file_with_no_text_section_does_not_match_every_build(way, hidden):
    stored, asked = shapes(ONE_ID), shapes(ONE_ID, "-O0")
    address = address_of_middle(stored)
    if hidden == "stored":
        stored = without_text_section(stored, "stored")
    else:
        asked = without_text_section(asked, "asked")
    run("strip", "-o", "stripped", asked)
    assert "middle" in ask(stored, address, "store").stdout
    if way == "added":
        truestack("cache", "add", stored)
    assert "middle" not in ask("stripped", address).stdout


@needs_root
@pytest.mark.parametrize("owner", [0, NOBODY])
def test_only_a_trusted_file_stands_in_for_one_that_is_gone(owner):
    shutil.copy(shapes(), "app")
    recording = perf_record("./app", "plain", 50)
    os.chown("app", owner, owner)
    assert "middle" in truestack("report", recording, "--format", "folded").stdout
    os.unlink("app")
    assert ("middle" in truestack("report", recording, "--format", "folded").stdout) == (owner == 0)


@needs_root
@pytest.mark.parametrize("middle", ["open/link", "theirs"])
def test_every_link_on_the_way_to_the_cache_is_checked(middle, monkeypatch):
    os.mkdir("real")
    os.mkdir("open")
    os.chmod("open", 0o777)
    os.symlink(os.path.abspath("real"), middle)
    if middle == "theirs":
        os.lchown(middle, NOBODY, NOBODY)
    os.symlink(middle, "first")
    monkeypatch.setenv("TRUESTACK_CACHE_DIR", "first/cache")
    assert "another user can write" in truestack("cache", "add", shapes(), status=1).stderr
    os.unlink("first")
    os.symlink("real", "first")
    truestack("cache", "add", shapes())


@needs_root
def test_a_fifo_beside_a_shim_is_not_waited_for():
    os.makedirs("pyenv/shims")
    os.mkfifo("pyenv/version")
    shutil.copy(shapes(), "pyenv/shims/app")
    stacks = record("--", "pyenv/shims/app", "plain", 50, timeout=30).stacks
    assert any("middle" in stack for stack in stacks)


def test_a_fifo_that_debuginfo_names_as_source_is_not_waited_for():
    source = pathlib.Path("app.c").resolve()
    source.write_text("int main(void)\n{\n\treturn 0;\n}\n")
    program = compiled(source, "-g")
    source.unlink()
    os.mkfifo(source)
    result = truestack("probe", "-x", program, "-D", "main;return*", status=1, timeout=30)
    assert "not a regular file" in result.stderr


def read_until(screen, pattern):
    seen, deadline = b"", time.monotonic() + 30
    while not re.search(pattern, seen):
        assert select.select([screen], [], [], 30)[0] and time.monotonic() < deadline, seen
        seen += os.read(screen, 4096)


@needs_root
@pytest.mark.parametrize("when", ["starting", "recording", "naming"])
def test_ctrl_c_ends_the_wait_for_a_server_that_hangs(when, monkeypatch):
    options = {"starting": ("--frame", "middle=1"), "recording": (), "naming": ("-d", 0.3)}[when]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", os.path.abspath("downloads"))
        monkeypatch.setenv("DEBUGINFOD_MAXTIME", "3600")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        screen, terminal = os.openpty()
        with running(shapes(), "plain", 60000) as target, running(
                TRUESTACK, "record", "-F", 999, "-p", target.pid, "-o", "out.folded", *options,
                stderr=terminal) as recorder:
            os.close(terminal)
            awaited = (rb"recording: \d+ s, [1-9]" if when == "recording"
                       else b"asking for debuginfo")
            read_until(screen, awaited)
            recorder.send_signal(signal.SIGINT)
            read_until(screen, b"interrupted while waiting for debuginfod")
            assert recorder.wait(60) == 0 or when == "starting"
        os.close(screen)
    if when != "starting":
        assert ";middle" in pathlib.Path("out.folded").read_text()
