"""What one sample costs: the target's pause, and the profiler's own CPU time."""
import pathlib
import subprocess
import time
from typing import Sequence

from measure import PROGRAMS, TRUESTACK, Word, median_of, printed_number, run

RATE = 4999  # far above the kernel's tick, so that the median pause is a sample's


def truestack_record(*options: Word, rate: int = RATE) -> list[Word]:
    return [TRUESTACK, "record", "-F", rate, "-o", "bench.pb.gz", *options, "--"]


def perf_record(*options: Word, rate: int = RATE) -> list[Word]:
    """With no options, this is the bare timer interrupt."""
    return ["perf", "record", "-q", "-e", "cpu-clock", "-F", rate, "-o", "perf.data",
            *options, "--"]


def build_stall(*flags: str, name: str = "stall") -> pathlib.Path:
    run("cc", "-O2", "-g", "-fomit-frame-pointer", *flags, PROGRAMS / "stall.c", "-o", name)
    return pathlib.Path(name).resolve()


def pause_us(profiler: Sequence[Word], command: Sequence[Word], times: int = 5) -> float:
    """The median pause that stall.c's meter saw."""
    return median_of(times, lambda: printed_number(r"median_us ([\d.]+)", *profiler, *command))


def cpu_seconds(pid: int) -> float:
    """Of a live process's threads, without its children."""
    tasks = pathlib.Path(f"/proc/{pid}/task")
    return sum(int(path.read_text().split()[0]) for path in tasks.glob("*/schedstat")) / 1e9


def own_cpu_us(profiler: Sequence[Word], command: Sequence[Word], rate: int = RATE,
               warm_up: float = 1.5, seconds: float = 2) -> float:
    """The profiler's CPU time per sample in steady state. The command has to outlast both times."""
    with subprocess.Popen([str(word) for word in (*profiler, *command)],
                          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        time.sleep(warm_up)
        before = cpu_seconds(process.pid)
        time.sleep(seconds)
        used = cpu_seconds(process.pid) - before
    return used * 1e6 / (rate * seconds)
