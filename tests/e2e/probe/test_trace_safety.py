"""Probes harm no process and are out on time, and what they could not see is said."""
import contextlib
import os
import pathlib
import re
import shutil
import signal
import subprocess

import pytest

from harness import (RELEASE, TRUESTACK, compiled, conda, descriptors_of, need, needs_root, record,
                     run, running, truestack, wait_until)
from probing import looper, parse_lines, probed, trace

pytestmark = needs_root
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
BREAKPOINT = b"\xcc"


def mover(*flags):
    return compiled("mover.c", "-O2", "-g", *flags)


def tell(target, line=""):
    print(line, file=target.stdin, flush=True)
    return target.stdout.readline().strip()


def is_probed(pid, program, function):
    """Whether the process has a breakpoint at the start of a function of its program."""
    address = int(re.search(rf"^(\w+) T {function}$", run("nm", program).stdout, re.M)[1], 16)
    for task in pathlib.Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError), open(task / "mem", "rb", buffering=0) as memory:
            for first_mapping in (task / "maps").read_text().splitlines()[:1]:
                memory.seek(int(first_mapping.split("-")[0], 16) + address)
                return memory.read(1) == BREAKPOINT
    return False


@contextlib.contextmanager
def tracing(*arguments, binary=TRUESTACK):
    """Afterwards, the tracer has .hits and .said."""
    with running(binary, "trace", "--json", "-o", "hits.json", *arguments, stderr=subprocess.PIPE,
                 text=True) as tracer:
        tracer.said = ""
        while "Ctrl-C" not in tracer.said:
            tracer.said += tracer.stderr.readline() or pytest.fail(tracer.said)
        yield tracer
        tracer.send_signal(signal.SIGINT)
        tracer.said += tracer.stderr.read()
        assert tracer.wait(60) == 0, tracer.said
        tracer.hits = parse_lines(pathlib.Path("hits.json").read_text())


@pytest.mark.parametrize("flags", [
    "-DBY_MMAP", "-DBY_MREMAP", "-DBY_MEMFD", "-DBY_MMAP -O0", "-DBY_MREMAP -fno-plt",
    "-DBY_MMAP -static", "-DBY_MREMAP -m32"])
def test_a_program_that_moves_its_code_survives(flags):
    result = trace("hot", "--", mover(*flags.split()))
    assert result.stdout == "finished\n" and "can move its code" in result.stderr


def test_code_that_a_library_moves_survives():
    helper = compiled("mover.c", "-O2", "-DHELPER", "-shared", "-fPIC", name="libhelper.so")
    program = mover("-DHELPED", helper)
    assert trace("hot", "--", program).stdout == "finished\n"
    assert trace("-x", program, "hot", "--", "sh", "-c", f"{program}; " * 20).stdout == (
        "finished\n" * 20)


def test_moved_code_survives_in_children_and_under_capture_entry():
    result = trace("-x", mover(), "hot", "--", "sh", "-c", f"for i in 1 2 3; do {mover()}; done")
    assert result.stdout == "finished\n" * 3
    result = record("--capture", "entry", "--frame", "hot=$arg1", "--", mover())
    assert result.stdout == "finished\n" and "can move its code" in result.stderr
    refused = truestack("trace", "hot", "--file-wide", "--", mover(), status=1)
    assert "leave out --file-wide" in refused.stderr and not refused.stdout


def test_what_stays_in_the_file_is_probed_after_the_move():
    with running(mover(), "wait", **PIPES) as target:
        assert target.stdout.readline() == "ready\n"
        with tracing("hot", "cold", "-p", target.pid) as tracer:
            assert tell(target) == "moved"
            wait_until(lambda: is_probed(target.pid, mover(), "cold"))
            assert tell(target) == "finished"
    assert [hit["probe"] for hit in tracer.hits] == ["cold"]
    assert "hot cannot fire" in tracer.said


@pytest.mark.parametrize("way", ["-DBY_MMAP", "-DBY_MREMAP"])
def test_a_breakpoint_that_was_copied_unforeseen_is_taken_out(way):
    program = mover(way, "-DHIDDEN")
    with running(program, "wait", **PIPES) as target:
        assert target.stdout.readline() == "ready\n"
        with tracing("hot", "-p", target.pid) as tracer:
            assert is_probed(target.pid, program, "hot") and tell(target) == "moved"
            wait_until(lambda: not is_probed(target.pid, program, "hot"))
            assert tell(target) == "finished"
    assert "hot cannot fire" in tracer.said


@pytest.mark.slow
def test_node_is_probed_at_once_unless_it_is_to_move_its_code():
    def traced(*options, **environment):
        result = trace("uv_run", "--count", "--", need("node"), *options, "-p", "'finished'",
                       binary=RELEASE, env=os.environ | environment)
        assert result.stdout == "finished\n"
        return result

    assert traced().hits[0]["count"] >= 1
    # Debian's build says that it has no such feature.
    moves = "not supported" not in run("node", "--use-largepages=on", "-p", 1).stderr
    assert ("can move" in traced("--use-largepages=on").stderr) == moves
    assert ("can move" in traced(NODE_OPTIONS="--use-largepages=silent").stderr) == moves


@pytest.mark.parametrize("php", [
    pytest.param(lambda: need("php8.2"), id="debian"),
    pytest.param(lambda: conda("php=8.5") / "php", id="built-in opcache", marks=pytest.mark.wide)])
def test_php_is_probed_at_once_unless_it_is_to_move_its_code(php):
    def traced(*options, under=()):
        result = run(*under, RELEASE, "trace", "php_request_startup", "--count", "--", php(), "-d",
                     "opcache.enable_cli=1", *options, "-r", "echo 'finished';")
        assert "finished" in result.stdout
        return result.stderr

    assert " 1 hit" in traced()
    assert "can move" in traced("-d", "opcache.huge_code_pages=1")
    for value in ("On", "Off"):
        script = f"""mount -t tmpfs none /etc/php/8.2/mods-available
            printf 'zend_extension=opcache.so\\nopcache.huge_code_pages = {value}' \\
                >/etc/php/8.2/mods-available/opcache.ini; exec "$@" """
        said = traced(under=("unshare", "-m", "sh", "-ec", script, "sh"))
        assert ("can move" if value == "On" else " 1 hit") in said


@pytest.mark.parametrize("options", [[], ["--file-wide"]])
def test_probes_are_out_before_their_file_can_be_written(options):
    library = shutil.copy(compiled("plugin.c", "-O2", "-shared", "-fPIC", "-DNAME=first",
                                   "-DPADDING=8", name="first.so"), "./first.so")
    offset = int(re.search(r"^(\w+) T first$", run("nm", library).stdout, re.M)[1], 16)
    script = f"""if True:
        import ctypes, sys
        function = ctypes.cast(ctypes.CDLL("{library}").first, ctypes.c_void_p).value
        for line in sys.stdin:
            print(ctypes.string_at(function, 1) == {BREAKPOINT}, flush=True)"""
    with running("/usr/bin/python3", "-c", script, **PIPES) as target:
        assert tell(target) == "False"
        with tracing("-x", library, "first", *options, "-p", target.pid) as tracer:
            assert tell(target) == "True"
            with open(library, "r+b"):
                assert tell(target) == "False"
            wait_until(lambda: tell(target) == "True")
            with open(library, "r+b") as file:
                file.seek(offset + 1)
                file.write(b"\x90" * 8)
            assert any("was overwritten" in line for line in tracer.stderr)
            assert tell(target) == "False"


def test_a_file_that_is_open_for_writing_is_refused():
    with open(shutil.copy(probed(), "program"), "r+b"):
        refused = truestack("trace", "-x", "program", "handle", "--", "true", status=1)
    assert "open for writing" in refused.stderr


@pytest.mark.parametrize("ending", ["duration", "interrupt"])
def test_probes_come_out_while_the_output_is_blocked(ending):
    def is_blocked():
        return "pipe_write" in pathlib.Path(f"/proc/{tracer.pid}/wchan").read_text()

    with running(looper(), 5000, "wait", **PIPES) as target:
        tell(target)
        with running(TRUESTACK, "trace", "sdt_loop:tick", "-p", target.pid,
                     *(["-d", 1] if ending == "duration" else []), stdout=subprocess.PIPE,
                     stderr=subprocess.PIPE) as tracer:
            assert b"Ctrl-C" in tracer.stderr.readline()
            assert tell(target) == "1"  # the marker's semaphore
            wait_until(is_blocked)
            if ending == "interrupt":
                tracer.send_signal(signal.SIGINT)
            wait_until(lambda: tell(target) == "0")
            shown = len(tracer.stdout.read().splitlines()) - 1
            assert tracer.wait(60) == 0
            assert f" {shown} hits" in tracer.stderr.read().decode() and shown >= 5000


@pytest.mark.parametrize("options", [[], ["--stack"]])
def test_a_process_is_traced_whichever_of_its_threads_have_ended(options):
    program = compiled("relay.c", "-O2", "-pthread")
    with running(program, **PIPES) as target:
        tell(target, "pass")
        with tracing("tick", *options, "-p", target.pid) as tracer:
            tell(target), tell(target, "pass"), tell(target)
    assert len(tracer.hits) == 3 and len({hit["tid"] for hit in tracer.hits}) == 2


def test_an_exec_by_a_second_thread_is_traced():
    program = compiled("relay.c", "-O2", "-pthread")
    with running(program, **PIPES) as target:
        tell(target)
        with tracing("tick", "-p", target.pid) as tracer:
            tell(target, "pass")
            print("exec", file=target.stdin, flush=True)
            wait_until(lambda: os.listdir(f"/proc/{target.pid}/task") == [str(target.pid)]
                       and is_probed(target.pid, program, "tick"))
            tell(target)
    assert [hit["tid"] == target.pid for hit in tracer.hits] == [False, True]


def test_a_probe_in_a_file_that_nobody_runs_is_reported():
    assert "no probe could fire" in trace("-x", probed(), "handle", "--", "true").stderr


def test_processes_that_were_probed_late_are_counted():
    script = f"kill -STOP $PPID; {looper()} 3; {looper()} 3; kill -CONT $PPID"
    result = trace("-x", looper(), "tick", "--", "sh", "-c", script)
    assert not result.hits and "2 new processes ran unprobed" in result.stderr


def test_many_workers_share_links_with_stacks_too():
    """Removing a perf event takes the kernel some 60 ms, and it removes one at a time."""
    workers = 20
    script = f"for i in $(seq {workers}); do {looper()} 1 wait <&3 & done 3<&0; wait"
    with running("sh", "-c", script, **PIPES) as target:
        wait_until(lambda: len(run("pgrep", "-xP", target.pid, looper().name,
                                   status=None).stdout.split()) == workers)
        kinds = []
        for options in ([], ["--stack"]):
            with tracing("-x", looper(), "tick", *options, "-p", target.pid) as tracer:
                text = descriptors_of(tracer.pid)
            kinds.append(set(re.findall(r"link_type:\s+(perf|uprobe_multi)", text)))
    assert kinds[0] == kinds[1] and len(kinds[0]) == 1
