"""What the cache saves: the size of a bundle, and the time to resolve a probe and to start."""
import os
import re
import subprocess
import time
from typing import Callable

from measure import TRUESTACK, Result, Word, main, median_of, run

PYTHON = "/usr/bin/python3.11d"
PROBE = "PyObject_GetAttr $params"


def seconds(*command: Word) -> float:
    return median_of(7, lambda: run(*command).seconds)


def dwarf_megabytes(path: str) -> float:
    run("objcopy", "--decompress-debug-sections", path, "plain")
    sizes = re.findall(r"^\.debug_\w+ +(\d+)", run("size", "-A", "plain").stdout, re.M)
    return sum(map(int, sizes)) / 1e6


def probe_against_perf(label: str, path: str) -> Result:
    run(TRUESTACK, "probe", "-x", path, "-D", PROBE)
    ours = seconds(TRUESTACK, "probe", "-x", path, "-D", PROBE)
    perf = seconds("perf", "--buildid-dir", "perf-cache", "probe", "-x", PYTHON, "-D", PROBE)
    return Result(f"`probe -D` on python3.11d, {label}", "ms", ours * 1e3, "perf probe -D",
                  perf * 1e3, at_most=0.2)


def bundle_and_probe() -> list[Result]:
    automatic = probe_against_perf("second run", PYTHON)
    run(TRUESTACK, "cache", "prune")
    run(TRUESTACK, "cache", "add", PYTHON)
    run(TRUESTACK, "cache", "export", "-o", "python.bundle", PYTHON)
    run("strip", "-o", "stripped", PYTHON)
    return [Result("bundle of python3.11d", "MB", os.path.getsize("python.bundle") / 1e6,
                   "its uncompressed DWARF", dwarf_megabytes(PYTHON), at_most=0.2),
            automatic, probe_against_perf("stripped, after `cache add`", "stripped")]


def seconds_to_output(*command: Word) -> float:
    start = time.monotonic()
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE,
                          stderr=subprocess.DEVNULL) as process:
        assert process.stdout and process.stdout.read(1)
        elapsed = time.monotonic() - start
        process.stdout.read()
    return elapsed


def start_up() -> list[Result]:
    """A launched program is sampled from its first instruction, so its delay is the time to start.

    The whole run also includes loading the tables while it runs, and naming its samples.
    """
    def added_by_record(clock: Callable[..., float], program: str) -> float:
        plain = [program, "--version"]
        recorded: list[Word] = [TRUESTACK, "record", "-o", "out.folded", "--", *plain]
        run(*recorded)
        return (clock(*recorded) - clock(*plain)) * 1e3

    def first_output(*command: Word) -> float:
        return median_of(7, lambda: seconds_to_output(*command))

    return [Result(f"`record` on clang beyond that on true, warm cache: {part}", "ms",
                   added_by_record(clock, "clang") - added_by_record(clock, "true"), at_most=bar)
            for part, clock, bar in [("start", first_output, 300), ("whole run", seconds, None)]]


def measure() -> list[Result]:
    return bundle_and_probe() + start_up()


if __name__ == "__main__":
    main(measure)
