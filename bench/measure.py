"""What the benchmarks share.

Each bench_TOPIC.py has `def measure() -> list[Result]` and ends with `main(measure)`. It runs
truestack and its peer in the same run, and reports their ratio.
"""
import dataclasses
import os
import pathlib
import re
import statistics
import subprocess
import tempfile
import time
from typing import Callable, Iterable, Optional, Sequence, Union

ROOT = pathlib.Path(__file__).resolve().parents[1]
TRUESTACK = ROOT / "build" / "truestack"
PROGRAMS = ROOT / "tests" / "programs"

Word = Union[str, int, float, pathlib.Path]


@dataclasses.dataclass
class Result:
    work: str
    unit: str
    ours: float
    peer: str = ""  # without one, the goal is for `ours` itself
    theirs: float = 1.0
    at_most: Optional[float] = None  # goals for ours / theirs
    at_least: Optional[float] = None

    def row(self) -> str:
        ratio = self.ours / self.theirs
        unit = "x" if self.peer else f" {self.unit}"
        goal, holds = "", True
        if self.at_most is not None:
            goal, holds = f"at most {self.at_most:.3g}{unit}", ratio <= self.at_most
        if self.at_least is not None:
            goal, holds = f"at least {self.at_least:.4g}{unit}", ratio >= self.at_least
        peer = f"{self.peer}: {number(self.theirs)} {self.unit}" if self.peer else ""
        cells = [self.work, f"{number(self.ours)} {self.unit}", peer,
                 f"{ratio:.3g}x" if self.peer else "", goal + ("" if holds else ": **not met**")]
        return "| " + " | ".join(cells) + " |"


HEADING = "| Work | truestack | Peer | Ratio | Goal |\n|---|---|---|---|---|"


def number(value: float) -> str:
    return f"{value:.3g}" if abs(value) < 100 else f"{value:.0f}"


@dataclasses.dataclass
class Run:
    seconds: float
    cpu_seconds: float  # of the command and the children that it waited for
    peak_mb: float  # of the largest of them
    stdout: str
    stderr: str


def run(*command: Word, check: bool = True, keep_output: bool = True) -> Run:
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        start = time.monotonic()
        process = subprocess.Popen([str(word) for word in command], stdin=subprocess.DEVNULL,
                                   stdout=out if keep_output else subprocess.DEVNULL, stderr=err)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        result = Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024,
                     out.read().decode(errors="replace"), err.read().decode(errors="replace"))
    if check and process.returncode:
        raise RuntimeError(f"{command} failed: {result.stderr}")
    return result


def printed_number(pattern: str, *command: Word) -> float:
    """What a profiled program prints of itself. Some peers now and then fail to start it."""
    for _ in range(5):
        done = run(*command, check=False)
        if found := re.search(pattern, done.stdout + done.stderr):
            return float(found[1])
    raise RuntimeError(f"{command} failed: {done.stderr}")


def median_of(times: int, once: Callable[[], float]) -> float:
    return statistics.median(once() for _ in range(times))


def median_pair(pairs: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """Of figures taken side by side, the two whose ratio is the median."""
    return sorted(pairs, key=lambda pair: pair[0] / pair[1])[len(pairs) // 2]


def conda(*packages: str) -> pathlib.Path:
    """The bin folder of an environment with these conda-forge packages."""
    return pathlib.Path(run(ROOT / "scripts" / "conda-env", *packages).stdout.strip()) / "bin"


def print_rows(results: Iterable[Result]) -> None:
    for result in results:
        print(result.row(), flush=True)


def main(*measures: Callable[[], Sequence[Result]]) -> None:
    """Runs each in a scratch folder, with an empty cache of its own."""
    print(HEADING)
    for measure in measures:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            os.environ["TRUESTACK_CACHE_DIR"] = os.path.join(folder, "cache")
            print_rows(measure())
            os.chdir(ROOT)
