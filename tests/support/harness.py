"""What the end-to-end tests share. Each test runs in a scratch folder of its own."""
import collections
import contextlib
import functools
import os
import pathlib
import re
import shutil
import signal
import subprocess
import tempfile
import time

import pytest

ROOT = pathlib.Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests" / "programs"
RELEASE = ROOT / "build" / "truestack"
SANITIZED = ROOT / "build" / "sanitize" / "truestack"
TRUESTACK = pathlib.Path(os.environ.get("TRUESTACK_UNDER_TEST", SANITIZED))
SANITIZER_STATUS = 86
UNREADABLE = {"[incomplete: script frame unreadable]", "[incomplete: stack unreadable]"}
MOST_CUT_BY_MIGRATION = 0.02
# Of two recorders at one rate, one can have the CPU at every tick of the other's timer, which then
# never meets its target. So the tests that run side by side have rates of their own.
OWN_RATE = 1051 + 52 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
# The ptrace engine samples only while truestack has a CPU, and can miss a spin of fixed length. So
# a program that spins in many places stays in each until it has been stopped this many times.
STOPS_PER_SPIN = 8

compiled_folder = None
# By the launcher of a program of another Debian release: that release's /usr, and the command.
of_other_releases = {}

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def need(program):
    """The program's path. Without it, the test is skipped."""
    return shutil.which(program) or pytest.skip(f"needs {program}")


def run(*command, status=0, timeout=120, text=True, **options):
    """Runs a command, checks its exit status (unless that is None) and returns the result."""
    decoding = {"encoding": "utf-8", "errors": "backslashreplace"} if text else {}
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    result = subprocess.run([str(word) for word in command], capture_output=True,
                            timeout=timeout, **decoding, **options)
    assert result.returncode != SANITIZER_STATUS, result.stderr
    assert status is None or result.returncode == status, result.stderr
    return result


def truestack(*arguments, binary=TRUESTACK, **options):
    """What a launcher starts cannot be foreseen, so truestack too runs in that release's root."""
    for at, word in enumerate(arguments):
        if word in of_other_releases and arguments[at - 1] == "--":
            usr, *command = of_other_releases[word]
            ours = "/mnt/lib/x86_64-linux-gnu"
            return run("unshare", "-m", "sh", "-ec",
                       'mount --bind /usr /mnt; mount --bind "$0" /usr; exec "$@"', usr,
                       f"{ours}/ld-linux-x86-64.so.2", "--library-path", ours, binary,
                       *arguments[:at], *command, *arguments[at + 1:], **options)
    return run(binary, *arguments, **options)


@contextlib.contextmanager
def running(*command, **options):
    """A process in a group of its own, all of which is ended afterwards."""
    with subprocess.Popen([str(word) for word in command], start_new_session=True,
                          **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextlib.contextmanager
def first_in_line():
    """What starts here has the highest priority, and one CPU.

    A target that gives up the priority (`nice -n 20`) then hardly runs while truestack has work, so
    a race between them does not depend on the machine's load.
    """
    cpus, priority = os.sched_getaffinity(0), os.getpriority(os.PRIO_PROCESS, 0)
    os.setpriority(os.PRIO_PROCESS, 0, -20)
    os.sched_setaffinity(0, {max(cpus)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cpus)
        os.setpriority(os.PRIO_PROCESS, 0, priority)


def descriptors_of(pid):
    """Their fdinfo, without those that are closed while it is read."""
    return run("sh", "-c", f"cat /proc/{pid}/fdinfo/*", status=None).stdout


def sleeps(tid):
    """How often the thread has slept or been stopped."""
    return int(re.search(r"^voluntary_ctxt_switches:\s+(\d+)",
                         pathlib.Path(f"/proc/{tid}/status").read_text(), re.M)[1])


def await_stops(tid, count):
    """Waits until ptrace has stopped a thread that never sleeps more than COUNT further times."""
    enough = sleeps(tid) + count
    wait_until(lambda: sleeps(tid) > enough)


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


@functools.lru_cache(maxsize=None)
def compiled(source, *flags, cc="gcc", name=None):
    """Builds a file (of tests/programs, unless the path is absolute) once for all tests."""
    source = PROGRAMS / source
    output = pathlib.Path(tempfile.mkdtemp(dir=compiled_folder)) / (name or source.stem)
    run(need(cc), source, *flags, "-o", output)
    return output


def anonymous_copy(program, name):
    """A stripped copy, which nothing links to its debuginfo."""
    run("objcopy", "--strip-all", "-R", ".note.gnu.build-id", "-R", ".gnu_debuglink", program, name)
    return pathlib.Path(name).resolve()


def parse_folded(text):
    """Counts by stack. A stack is a tuple: the command's name, then frames from the root."""
    stacks = collections.Counter()
    for line in text.splitlines():
        stack, count = line.rsplit(" ", 1)
        stacks[tuple(stack.split(";"))] += int(count)
    return stacks


def pages_migrated():
    """The kernel also moves pages when it joins them into a huge one, or splits that again."""
    return [line for line in pathlib.Path("/proc/vmstat").read_text().splitlines()
            if line.startswith(("pgmigrate_", "thp_collapse_alloc ", "thp_split_page "))]


def without_absent_pages(stacks, has_migrated):
    """Nothing is mapped at a page's address while the kernel copies or moves it, so a sample that
    needs it then is rightly marked. A copy shows in the stack. A move can only be counted for the
    whole machine, and so it excuses no more than a few samples."""
    marked = collections.Counter({stack: count for stack, count in stacks.items()
                                  if UNREADABLE.intersection(stack)})
    if has_migrated and marked.total() <= MOST_CUT_BY_MIGRATION * stacks.total():
        return stacks - marked
    return stacks - collections.Counter({stack: count for stack, count in marked.items()
                                         if "do_wp_page_[k]" in stack})


def record(*arguments, rate=OWN_RATE, **options):
    """Runs `truestack record`. The result also has .stacks, as parse_folded gives them."""
    if "ptrace" in arguments:
        options["env"] = {**options.get("env", os.environ), "STOPS_PER_SPIN": str(STOPS_PER_SPIN)}
    migrated = pages_migrated()
    result = truestack("record", "-F", rate, "-o", "recorded.folded", *arguments, **options)
    result.stacks = without_absent_pages(parse_folded(pathlib.Path("recorded.folded").read_text()),
                                         pages_migrated() != migrated)
    return result


def script_frames(stack):
    """The script frames of a stack, without their _[j]."""
    return tuple(frame[:-4] for frame in stack if frame.endswith("_[j]"))


def script_names(stack):
    """The same, without their files."""
    return tuple(frame.rsplit(" (", 1)[0] if frame.endswith(")") else frame
                 for frame in script_frames(stack))


def is_complete(stack):
    return not any(frame.startswith("[incomplete") for frame in stack)


def share(stacks, wanted, among=lambda stack: True):
    """The fraction of the samples `among` that are `wanted`. There have to be some."""
    chosen = {stack: count for stack, count in stacks.items() if among(stack)}
    assert chosen, f"no such samples in {dict(stacks)}"
    return sum(count for stack, count in chosen.items() if wanted(stack)) / sum(chosen.values())


@functools.lru_cache(maxsize=None)
def conda(*packages):
    """The bin folder of an environment with these conda-forge packages."""
    need("micromamba")
    folder = run(ROOT / "scripts" / "conda-env", *packages, timeout=600).stdout.strip()
    return pathlib.Path(folder) / "bin"


@functools.lru_cache(maxsize=None)
def debian_root(suite, *packages):
    """A folder with those packages of a Debian release, as in "trixie" or "bookworm:arm64"."""
    return pathlib.Path(
        run(ROOT / "scripts" / "debian-env", suite, *packages, timeout=900).stdout.strip())


@functools.lru_cache(maxsize=None)
def static(machine):
    run(ROOT / "scripts" / "build-static", machine, timeout=900)
    return ROOT / "build" / "static" / f"truestack-{machine}"


def single_step(*arguments, steps=20000):
    """The stack at each instruction, as parse_folded gives them: see tests/tools/single_step.c.

    The arguments end with "--" and a command that prints nothing.
    """
    return parse_folded(run(SANITIZED.parent / "tests" / "single_step", steps, *arguments).stdout)
