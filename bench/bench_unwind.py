"""`truestack unwind` beside `samply import`, `perf script` and `cat`, on 16 KiB stacks."""
import pathlib
import re
import struct

from measure import ROOT, TRUESTACK, Result, Word, conda, main, median_of, run

SAMPLE = 9
WORK = """
import json, time
while time.process_time() < 4.5:
    json.loads(json.dumps([{"n": [n, str(n)]} for n in range(1000)]))
"""


def record(*output: Word) -> list[Word]:
    return ["perf", "record", "-q", "-N", "--no-bpf-event", "-e", "cpu-clock", "-F", 4999, "-m",
            "32M", "--call-graph", "dwarf,16384", *output, "--", "/usr/bin/python3", "-c", WORK]


def unwind(path: str) -> list[Word]:
    return [TRUESTACK, "unwind", "-i", path, "-o", "/dev/null"]


def samples_in(path: str) -> int:
    found = re.search(r"TOTAL -- received (\d+)", run(*unwind(path)).stderr)
    assert found and int(found[1]) >= 20000, "too few samples were recorded"
    return int(found[1])


def microseconds(samples: int, *command: Word, times: int = 3) -> float:
    return median_of(times, lambda: run(*command, keep_output=False).seconds) * 1e6 / samples


def beside_peers() -> list[Result]:
    run(*record("-o", "perf.data"))
    samples = samples_in("perf.data")
    ours = microseconds(samples, *unwind("perf.data"))
    samply = microseconds(samples, conda("samply") / "samply", "import", "--save-only", "-o",
                          "profile.json", "perf.data")
    perf = microseconds(samples, "perf", "script", "--no-inline", "-i", "perf.data", times=1)
    newest = run(ROOT / "scripts" / "debian-env", "sid", "linux-perf", "binutils").stdout.strip()
    inject = microseconds(samples, f"{newest}/run", "perf", "inject", "--convert-callchain",
                          "-i", "perf.data", "-o", "chains.data", times=1)
    work = "`unwind`, per sample with a 16 KiB stack"
    return [Result(work, "µs", ours, "samply import", samply, at_most=1 / 4),
            Result(work, "µs", ours, "perf script", perf, at_most=1 / 10),
            Result(work, "µs", ours, "the newest perf's `inject --convert-callchain`", inject,
                   at_most=1 / 12),
            Result(work, "µs", ours, "cat", microseconds(samples, "cat", "perf.data"))]


def lengthen(source: str, target: str, times: int) -> None:
    """Repeats each sample of a recording in pipe mode, a round at a time."""
    finished_round = struct.pack("<IHH", 68, 0, 8)
    with open(source, "rb") as records, open(target, "wb") as out:
        out.write(records.read(16))
        samples: list[bytes] = []
        while header := records.read(8):
            kind, _, size = struct.unpack("<IHH", header)
            whole = header + records.read(size - 8)
            if kind == SAMPLE:
                samples.append(whole)
            else:
                out.write(whole)
            if len(samples) == 32:
                out.write((b"".join(samples) + finished_round) * times)
                samples.clear()


def at_ten_times_the_length() -> list[Result]:
    run("sh", "-c", '"$@" > piped', "sh", *record("-o", "-"))
    figures = []
    for times in 1, 10:
        lengthen("piped", "long", times)
        # A child of this process would inherit its peak.
        peak_kb = run("time", "-f", "%M", *unwind("long")).stderr.split()[-1]
        figures.append((microseconds(samples_in("long"), *unwind("long")), int(peak_kb) / 1024))
        pathlib.Path("long").unlink()
    (short_us, short_mb), (long_us, long_mb) = figures
    work, peer = "`unwind` at ten times the length", "at one time"
    return [Result(f"{work}, per sample", "µs", long_us, peer, short_us, at_most=1.2),
            Result(f"{work}, memory", "MB", long_mb, peer, short_mb, at_most=1.2)]


def measure() -> list[Result]:
    return beside_peers() + at_ten_times_the_length()


if __name__ == "__main__":
    main(measure)
