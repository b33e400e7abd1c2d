"""Runs one of the programs under truestack, and under perf with stack copies."""
import contextlib
import dataclasses
import os
import pathlib
import re
import signal
import socket
import subprocess
import tempfile
import time

from harness import RELEASE, is_complete, parse_folded, run, running, share, wait_until

RATE = 499
SERVED = pathlib.Path(__file__).resolve().parent / "served"

# perf does not say whether a chain is whole. It counts as such with one of these near its root.
ROOT_NAMES = re.compile(r"_start|_dl_start\w*|__libc_start_\w+|start_thread|_*clone3?|_*GI_+clone3?"
                        r"|runtime\.(goexit|mstart|rt0_go|mcall)\S*|ret_from_fork\w*")


@dataclasses.dataclass
class Measured:
    stacks: dict
    lost: int
    said: str

    @property
    def whole(self):
        return share(self.stacks, is_complete)

    @property
    def named(self):
        return share(self.stacks, lambda stack: not any("[unknown]" in frame for frame in stack))

    def faults(self, program):
        has_script = any(program.script_frame in frame for stack in self.stacks for frame in stack)
        return [fault for fault, holds in (
            ("too few samples", sum(self.stacks.values()) >= 200),
            ("under 99% whole", self.whole >= 0.99), ("under 99% named", self.named >= 0.99),
            ("samples lost", not self.lost), ("no script frames", has_script)) if not holds]


def shell(command):
    return ["bash", "-ec", command]


def processes_under(pid):
    children = (path.read_text() for path in pathlib.Path(f"/proc/{pid}/task").glob("*/children"))
    return [pid] + [each for child in " ".join(children).split() for each in processes_under(child)]


def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def is_attached(recorder):
    """Either tool polls once it has started."""
    return "poll" in pathlib.Path(f"/proc/{recorder.pid}/wchan").read_text()


def kill_all(pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGKILL)


def profile(program, profiler, folder):
    """Runs `profiler` on the program, with its target added. Gives what it has said."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = {"cwd": folder, "env": {
        **os.environ, "PORT": str(port), "SERVED": str(SERVED), "PYTHONDONTWRITEBYTECODE": "1",
        "AT": str(program.home() if program.home else ""),
        "TRUESTACK_CACHE_DIR": f"{folder}/cache"}}
    run(*shell(program.prepare), **options)
    if not program.load:
        return run(*profiler, "--",
                   *shell(f"exec >printed 2>&1; {program.command}\ntouch finished"),
                   **options).stderr

    log = pathlib.Path(folder, "log")
    with running(*shell(f"exec >printed 2>&1; {program.command}"), **options) as server:
        wait_until(lambda: listens(port)
                   and run(*shell(program.ready), status=None, **options).returncode == 0)
        time.sleep(0.3)  # for the process that served that check to end
        members = processes_under(server.pid)
        with contextlib.ExitStack() as ending, open(log, "w") as said, running(
                *profiler, "-p", ",".join(map(str, members)), stderr=said,
                stdin=subprocess.DEVNULL, **options) as recorder:
            ending.callback(kill_all, members)  # some have left the server's process group
            wait_until(lambda: is_attached(recorder))
            run(*shell(f"{program.load}; touch finished"), **options)
            recorder.send_signal(signal.SIGINT)
            recorder.wait()
    return log.read_text()


@contextlib.contextmanager
def profiled(program, profiler):
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        said = profile(program, profiler, folder)
        assert (folder / "finished").exists(), (folder / "printed").read_text()[-2000:]
        yield folder, said


def with_truestack(program):
    with profiled(program, [RELEASE, "record", "-F", RATE, "-o", "out.folded"]) as (folder, said):
        return Measured(parse_folded((folder / "out.folded").read_text()),
                        int(re.search(r"samples.* (\d+) lost", said)[1]), said)


def reaches_a_root(chain):
    """In another root perf finds no names. A process and a thread both start with two of libc's."""
    unnamed = "".join("c" if name == "[unknown]" and "/libc.so" in file else "-"
                      for name, file in chain[-3:])
    return "cc" in unnamed or any(ROOT_NAMES.fullmatch(name) for name, _ in chain[-3:])


def whole_with_perf(program):
    """With the 8 KiB of stack that `--call-graph dwarf` copies."""
    record = ["perf", "record", "-qNo", "perf.data", "-e", "cpu-clock", "-F", RATE, "--call-graph",
              "dwarf"]
    with profiled(program, record) as (folder, _):
        in_its_root = program.home and (program.home() / "run").exists()
        text = run("perf", "script", "-f", "--no-inline", "--max-stack=1024", "-F",
                   "tid,ip,sym,dso",
                   *(["--symfs", program.home()] if in_its_root else []), cwd=folder,
                   timeout=600).stdout
    chains = [re.findall(r"^\t +[0-9a-f]+ ([^@\n]*).* \((.*)\)$", sample, re.MULTILINE)
              for sample in text.strip().split("\n\n")]
    return sum(map(reaches_a_root, chains)) / len(chains)
