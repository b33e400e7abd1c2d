"""--off-cpu, --wall and `dump`."""
import contextlib
import gzip
import pathlib
import re
import subprocess

import pytest

import pprof_wire
from harness import (compiled, is_complete, needs_root, parse_folded, record, running, truestack,
                     wait_until)

pytestmark = needs_root
both_engines = pytest.mark.parametrize("engine", ["bpf", "ptrace"])
SLEEPERS = ["wait_for_lock", "wait_in_epoll", "wait_in_write", "hang"]


def waiter():
    return compiled("waiter.c", "-O2", "-pthread")


def seconds_in(stacks, function):
    return sum(count for stack, count in stacks.items() if function in stack) / 1e6


@contextlib.contextmanager
def hung_process():
    """Afterwards, checks that none of its waits was cut short."""
    with running(waiter(), "hang", stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                 text=True) as target:
        assert target.stdout.readline() == "ready\n"
        yield target
        assert target.communicate("\n", timeout=20)[0].startswith("slept")


@pytest.mark.parametrize("engine, error", [("bpf", 0.05), ("ptrace", 0.2)])
def test_off_cpu_time_is_the_time_slept(engine, error):
    """The naps are long beside the 0.2 s for which a virtual machine can lose a CPU."""
    result = record("--engine", engine, "--off-cpu", "--", waiter(), "alternate", 4)
    slept = float(result.stdout.split()[1])
    assert seconds_in(result.stacks, "nap") == pytest.approx(slept, rel=error)
    assert seconds_in(result.stacks, "spin") < 0.01


def test_a_receive_that_waits_for_all_is_not_cut_short():
    """Starting a thread would sleep just before the call, which is a race that the manual lists."""
    script = """if True:
        import os, socket, time
        ours, theirs = socket.socketpair()
        theirs.send(b'a')
        if os.fork():
            print(ours.recv(2, socket.MSG_WAITALL))
        else:
            time.sleep(0.3)
            theirs.send(b'b')"""
    result = record("--engine", "ptrace", "--off-cpu", "--", "/usr/bin/python3", "-c", script)
    assert result.stdout == "b'ab'\n"


def test_a_thread_asleep_in_a_write_has_its_script_frames_without_being_stopped():
    script = """if True:
        import os, threading
        def stuck():
            print("ready", flush=True)
            os.write(os.pipe()[1], bytes(1 << 20))
            print("cut short", flush=True)
        threading.Thread(target=stuck).start()"""
    with running("/usr/bin/python3", "-c", script, stdout=subprocess.PIPE, text=True) as target:
        assert target.stdout.readline() == "ready\n"
        wait_until(lambda: any(path.read_text().startswith("1 ") for path in
                               pathlib.Path(f"/proc/{target.pid}/task").glob("*/syscall")))
        assert "stuck" in truestack("dump", "--engine", "ptrace", "-p", target.pid).stdout
        target.kill()
        assert target.stdout.read() == ""


def test_wall_time_has_both_in_microseconds():
    result = record("--wall", "--group-by", "state", "--", waiter(), "alternate", 4)
    slept = float(result.stdout.split()[1])
    assert seconds_in(result.stacks, "nap") == pytest.approx(slept, rel=0.05)
    on_cpu = {stack: count for stack, count in result.stacks.items() if "[state=on-cpu]" in stack}
    assert seconds_in(on_cpu, "spin") == pytest.approx(2, rel=0.25)


def test_a_wait_that_ends_while_the_ring_is_full_does_end():
    script = """if True:
        import os, signal, threading, time
        def naps(depth):
            return naps(depth - 1) if depth else [time.sleep(1e-6) for _ in range(4000)]
        def brief():
            entered.append(threading.get_native_id())
            done.wait()
        entered, done, began = [], threading.Event(), time.monotonic()
        threading.Thread(target=brief).start()
        # The wait has to begin while the ring still has room.
        while not (entered and ") S" in open(f"/proc/self/task/{entered[0]}/stat").read()):
            time.sleep(0.01)
        os.kill(os.getppid(), signal.SIGSTOP)
        naps(200), naps(0), done.set(), time.sleep(0.05)
        print(time.monotonic() - began)
        os.kill(os.getppid(), signal.SIGCONT)
        time.sleep(0.3)"""
    result = record("--off-cpu", "--budget", 100, "--", "/usr/bin/python3", "-c", script)
    assert " 0 lost" not in result.stderr
    assert 0 < seconds_in(result.stacks, "brief (<string>)_[j]") < float(result.stdout) + 0.2


def test_a_wait_ends_in_the_scheduler_and_not_in_truestack():
    stacks = record("--off-cpu", "--", waiter(), "alternate", 0.05).stacks
    assert {stack[-1] for stack in stacks if "nap" in stack} == {"__schedule_[k]"}


@both_engines
def test_waits_that_span_the_whole_recording_count(engine):
    with hung_process() as target:
        truestack("record", "-F", 999, "--engine", engine, "--off-cpu", "-d", 0.5, "-o",
                  "out.pb.gz", "-p", target.pid)
    stacks = parse_folded(truestack("report", "out.pb.gz", "--format", "folded").stdout)
    duration_ns, = pprof_wire.parse(gzip.open("out.pb.gz").read())[10]
    for function in SLEEPERS:
        assert 0.45 < seconds_in(stacks, function) < 0.8, function
        assert seconds_in(stacks, function) == pytest.approx(duration_ns / 1e9, rel=0.1), function
    assert seconds_in(stacks, "keep_busy") < 0.01
    assert all(is_complete(stack) for stack in stacks)


@both_engines
def test_dump_shows_every_thread(engine):
    with hung_process() as target:
        threads = truestack("dump", "--engine", engine, "-p", target.pid).stdout.split("\n\n")
    assert len(threads) == 5
    for function in [*SLEEPERS, "keep_busy"]:
        text, = (text for text in threads if re.search(rf"^    {function}$", text, re.MULTILINE))
        assert ("running" if function == "keep_busy" else "waiting") in text.splitlines()[0]
        assert "incomplete" not in text
    assert any("(locked)" in text and ("futex" in text or engine == "ptrace") for text in threads)
