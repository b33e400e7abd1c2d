"""What the cache saves: the size of a bundle, and the time to resolve a probe and to start."""
import os
import re
import shutil

from measure import TRUESTACK, Result, Word, main, median_of, run

PYTHON = "/usr/bin/python3.11d"
PROBE = "PyObject_GetAttr $params"


def seconds(*command: Word) -> float:
    return median_of(7, lambda: run(*command).seconds)


def dwarf_megabytes(path: str) -> float:
    run("objcopy", "--decompress-debug-sections", path, "plain")
    sizes = re.findall(r"^\.debug_\w+ +(\d+)", run("size", "-A", "plain").stdout, re.M)
    return sum(map(int, sizes)) / 1e6


def bundle_and_probe() -> list[Result]:
    run(TRUESTACK, "cache", "add", PYTHON)
    run(TRUESTACK, "cache", "export", "-o", "python.bundle", PYTHON)
    run("strip", "-o", "stripped", PYTHON)
    perf = seconds("perf", "--buildid-dir", "perf-cache", "probe", "-x", PYTHON, "-D", PROBE) * 1e3
    return [
        Result("bundle of python3.11d", "MB", os.path.getsize("python.bundle") / 1e6,
               "its uncompressed DWARF", dwarf_megabytes(PYTHON), at_most=0.2),
        *(Result(f"`probe -D` on {label}, warm cache", "ms",
                 seconds(TRUESTACK, "probe", "-x", path, "-D", PROBE) * 1e3,
                 "perf probe -D", perf, at_most=0.2)
          for label, path in [("python3.11d", PYTHON), ("python3.11d, stripped", "stripped")]),
    ]


def start_up() -> list[Result]:
    """A whole run bounds the time to its first sample from above."""
    def overhead(*command: Word) -> float:
        return seconds(TRUESTACK, "record", "-o", "out.folded", "--", *command) - seconds(*command)

    clang = shutil.which("clang") or "clang"
    return [Result("`record` of clang beyond that of true, warm cache", "ms",
                   (overhead(clang, "--version") - overhead("true")) * 1e3, at_most=300)]


def measure() -> list[Result]:
    return bundle_and_probe() + start_up()


if __name__ == "__main__":
    main(measure)
