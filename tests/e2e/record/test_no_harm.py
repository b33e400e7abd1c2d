"""No thread is stopped where that could harm it, and with BPF none at all."""
import contextlib
import os
import pathlib
import pty
import re
import signal
import socket
import subprocess
import termios

import pytest

from harness import (RELEASE, TRUESTACK, await_stops, compiled, need, needs_root, record, run,
                     running, sleeps, truestack, wait_until)

pytestmark = needs_root
SLEEPS = ["terminal", "low_water", "recvmmsg", "epoll"]


def state(pid):
    return pathlib.Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0]


@contextlib.contextmanager
def delicate(mode, *flags):
    with running(compiled("delicate.c", "-O2", "-pthread", *flags), mode, stdin=subprocess.PIPE,
                 stdout=subprocess.PIPE, text=True) as target:
        assert target.stdout.readline() == "ready\n"
        target.tid = next(int(tid) for tid in os.listdir(f"/proc/{target.pid}/task")
                          if int(tid) != target.pid)
        if mode != "zero":
            wait_until(lambda: state(target.tid) == "S")
        yield target
        assert target.communicate("\n", timeout=20)[0] == "unharmed\n"


@pytest.mark.parametrize("mode, flags", [*((mode, []) for mode in SLEEPS), ("terminal", ["-m32"]),
                                         ("low_water", ["-m32"])])
def test_ptrace_reads_a_delicate_sleep_without_waking_it(mode, flags):
    with delicate(mode, *flags) as target:
        before = sleeps(target.tid)
        shown = truestack("dump", "--engine", "ptrace", "-p", target.pid).stdout
        assert sleeps(target.tid) == before
    assert "call_and_report" in shown and "incomplete" not in shown


@pytest.mark.parametrize("mode, reason", [("seccomp", "seccomp filter"), ("zero", "a device")])
def test_ptrace_leaves_a_delicate_thread_running_and_says_so(mode, reason):
    with delicate(mode) as target:
        result = record("--engine", "ptrace", "--wall", "-d", 0.5, "-p", target.pid)
    assert reason in result.stderr
    assert any("[incomplete: thread not stopped]" in stack for stack in result.stacks)


@pytest.mark.parametrize("before, options", [("select.select([0], [], [])", ["--off-cpu"]),
                                             ("while not os.path.exists('go'): pass", [])])
def test_ptrace_looks_again_just_before_a_stop(before, options):
    """strace holds truestack in the fork that precedes its first stop. Meanwhile the thread goes on
    to a call that a stop would cut short."""
    ours, theirs = socket.socketpair()
    script = f"""if True:
        import os, select, socket
        print(flush=True)
        {before}
        print(socket.socket(fileno=0).recv(2, socket.MSG_WAITALL))"""
    with ours, theirs, running("/usr/bin/python3", "-c", script, stdin=theirs,
                               stdout=subprocess.PIPE) as target:
        target.stdout.readline()
        wait_until(lambda: not options or state(target.pid) == "S")
        calls = pathlib.Path("calls")
        calls.touch()
        with running(need("strace"), "-o", calls, "-e", "trace=clone,timerfd_create", "-e",
                     "inject=clone:delay_enter=2s", RELEASE, "record", "--engine", "ptrace",
                     *options, "-d", 3, "-p", target.pid) as profiler:
            wait_until(lambda: re.search(r"timerfd_create.*\nclone\(", calls.read_text()))
            ours.send(b"a")
            pathlib.Path("go").touch()
            profiler.wait(30)
        ours.send(b"b")
        assert target.stdout.read() == b"b'ab'\n"


def test_ptrace_samples_under_a_filter_that_it_shares():
    """As in a container."""
    allow_all = """if True:
        import ctypes, os, struct, sys
        code = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7fff0000))
        assert ctypes.CDLL(None).prctl(22, 2, struct.pack("HP", 1, ctypes.addressof(code))) == 0
        os.execv(sys.argv[1], sys.argv[1:])"""
    shown = run("/usr/bin/python3", "-c", allow_all, TRUESTACK, "record", "--engine", "ptrace",
                "-F", 999, "--", compiled("shapes.c", "-O2", "-pthread"), 0.2, "work").stderr
    assert "spin" in shown and "not stopped" not in shown


@pytest.mark.parametrize("mode", ["seccomp", "zero"])
def test_dump_with_bpf_catches_a_running_thread_without_a_stop(mode):
    with delicate(mode) as target:
        before = sleeps(target.tid)
        for _ in range(3):
            shown = truestack("dump", "--engine", "bpf", "-p", target.pid, binary=RELEASE).stdout
            assert "call_and_report" in shown and "incomplete" not in shown
        assert mode != "zero" or sleeps(target.tid) == before


def test_dump_has_the_script_frames_of_a_running_thread():
    script = "def busy():\n print(flush=True)\n while True: pass\nbusy()"
    with running("/usr/bin/python3", "-c", script, stdout=subprocess.PIPE) as target:
        target.stdout.readline()
        shown = truestack("dump", "--engine", "bpf", "-p", target.pid).stdout
    assert "busy (<string>" in shown and "running" in shown and "incomplete" not in shown


def test_a_process_that_exits_while_ptrace_holds_a_thread_does_end():
    """Until its tracer has collected that thread, the parent waits."""
    result = record("--engine", "ptrace", "--", compiled("exits_while_held.c", "-pthread"),
                    timeout=30)
    assert result.stdout == "all ended\n"


def test_an_exec_while_ptrace_holds_another_thread_does_end():
    """The exec waits until that thread is collected, and any attach waits for the exec."""
    result = record("--engine", "ptrace", "--", compiled("exits_while_held.c", "-pthread"),
                    "/bin/true", timeout=30)
    assert result.stdout == "all ended\n"


def test_ptrace_lets_go_of_a_second_thread_that_execs():
    """The thread stops under another id than the one that was attached."""
    result = record("--engine", "ptrace", "--", compiled("exec_chain.c", "-O2", "-pthread"), 100,
                    rate=4999, timeout=60)
    assert result.stdout == "done\n"
    assert any("run_next" in stack for stack in result.stacks)


@pytest.mark.parametrize("suspension", [signal.SIGTSTP, signal.SIGSTOP])
def test_suspending_truestack_does_not_suspend_the_target(suspension):
    """Ctrl-Z waits until the target is let go. After SIGSTOP, that takes a moment."""
    def is_held():
        return "TracerPid:\t0\n" not in pathlib.Path(f"/proc/{target.pid}/status").read_text()

    with running(compiled("shapes.c", "-O2", "-pthread"), 600, "work") as target:
        # In a session of its own, it would ignore SIGTSTP.
        profiler = subprocess.Popen([TRUESTACK, "record", "--engine", "ptrace", "-F", "4999",
                                     "-p", str(target.pid)], process_group=0)
        try:
            for _ in range(30):
                await_stops(target.pid, 1)
                os.killpg(profiler.pid, suspension)
                os.waitpid(profiler.pid, os.WUNTRACED)
                assert suspension == signal.SIGSTOP or not is_held()
                wait_until(lambda: not is_held() and state(profiler.pid) == "T")
                profiler.send_signal(signal.SIGCONT)
            profiler.terminate()
            assert profiler.wait(30) == 0
        finally:
            profiler.kill()


def test_a_stopped_terminal_does_not_stall_rotation():
    reader, terminal = pty.openpty()
    termios.tcflow(terminal, termios.TCOOFF)
    with running(TRUESTACK, "record", "--rotate", "--interval", 0.1, "-o", "part.folded", "--",
                 compiled("shapes.c", "-O2", "-pthread"), 60, "work", stderr=terminal) as profiler:
        wait_until(lambda: len(os.listdir()) >= 3)
        termios.tcflow(terminal, termios.TCOON)
        profiler.terminate()
        assert profiler.wait(30) == 0
    os.close(reader), os.close(terminal)


def test_running_out_of_descriptors_is_called_that():
    script = "import ssl, sqlite3, ctypes, decimal, lzma, bz2, sys; print(flush=True); input()"
    with running("/usr/bin/python3", "-c", script, stdin=subprocess.PIPE,
                 stdout=subprocess.PIPE) as target:
        target.stdout.readline()
        for engine, limit in ("ptrace", 16), ("bpf", 16), ("bpf", 64):
            said = run("prlimit", f"--nofile={limit}", RELEASE, "record", "--engine", engine, "-d",
                       0.1, "-p", target.pid, status=None).stderr
            assert f"only {limit} descriptors" in said and "deleted or replaced" not in said
