"""What a sample of each program of the field suite costs at 999 Hz, in bare timer interrupts.

The cost is the time inside the BPF programs, by the kernel's statistics, and truestack's own CPU
time. Each program runs twice in one recording, and only its second round counts. Arguments pick
programs by a part of their name.
"""
import ctypes
import dataclasses
import importlib
import pathlib
import re
import sys
from typing import Any

from measure import ROOT, TRUESTACK, Result, main, run
from sampling import build_stall, pause_us, perf_record

sys.path += [str(ROOT / "tests" / folder) for folder in ("support", "field")]
# The tests have no type annotations.
profiled = importlib.import_module("measuring").profiled
PROGRAMS = importlib.import_module("programs").PROGRAMS

RATE = 999
RECORD = ["sh", "-c", 'echo $$ >recorder; exec "$@"', "-",
          TRUESTACK, "record", "-F", RATE, "-o", "out.pb.gz"]
STATISTICS = "grep -sh . /proc/$(<recorder)/{fdinfo/*,task/*/schedstat} >"
# The second round finds the folder as the first did.
TWICE = """date +%s.%N >first; kept=$(ls -A)
({0})
ls -A | grep -vxF "$kept" | xargs rm -rf; sleep 0.5
date +%s.%N >second; {1}before || true
({0})
sleep 0.3; {1}after || true"""


def keep_bpf_statistics() -> None:
    """The kernel keeps them until this process ends."""
    if ctypes.CDLL("libbpf.so.1").bpf_enable_stats(0) < 0:
        raise RuntimeError("cannot turn on the kernel's statistics of BPF programs")


def used_us(folder: pathlib.Path, pattern: str) -> float:
    before, after = (sum(map(int, re.findall(pattern, (folder / name).read_text(), re.MULTILINE)))
                     for name in ("before", "after"))
    return (after - before) / 1e3


def cost(program: Any, bare_us: float) -> Result:
    part = "load" if program.load else "command"
    twice = dataclasses.replace(program, **{part: TWICE.format(getattr(program, part), STATISTICS)})
    with profiled(twice, RECORD) as (folder, said):
        first, second = (float((folder / name).read_text()) for name in ("first", "second"))
        stacks = run(TRUESTACK, "report", folder / "out.pb.gz", "--from", second - first - 0.2,
                     "--format", "folded").stdout.splitlines()
        samples = sum(int(line.rpartition(" ")[2]) for line in stacks)
        in_bpf = used_us(folder, r"^run_time_ns:\s+(\d+)") / samples
        own = used_us(folder, r"^(\d+) \d+ \d+$") / samples
    lost = re.findall(r"(\d+) lost", said)[-1]
    return Result(f"{program.name}: {in_bpf:.1f} µs in BPF, {own:.1f} µs of its own, {lost} lost",
                  "µs", in_bpf + own, "bare timer", bare_us, at_most=1.5)


def measure() -> list[Result]:
    meter = build_stall()
    keep_bpf_statistics()
    return [cost(program, pause_us(perf_record(), [meter, 0.2, 1, 16], times=1))
            for program in PROGRAMS if any(part in program.name for part in sys.argv[1:] or [""])]


if __name__ == "__main__":
    main(measure)
