"""What a probe's hit costs the target, and what starting a trace costs, beside bpftrace."""
import re
import shlex
import shutil
import statistics

from measure import PROGRAMS, TRUESTACK, Result, Run, Word, main, median_of, run

HITS = 300_000
ROUNDS = 5
PROGRAM = "./probed_loop"
MARKER = f"usdt:{PROGRAM}:loop:tick"


def ours(hits: int, *options: Word) -> Run:
    return run(TRUESTACK, "trace", "-x", PROGRAM, *options, "--", PROGRAM, hits, keep_output=False)


def bpftrace(hits: int, action: str) -> Run:
    return run("bpftrace", "-e", f"{MARKER} {{ {action} }}", "-c", shlex.join([PROGRAM, str(hits)]),
               keep_output=False)


def number_before(words: str, text: str) -> float:
    found = re.search(rf"(\d+) {words}", text)
    if not found:
        raise RuntimeError(f"no '{words}' in: {text}")
    return float(found[1])


def hit_us(done: Run) -> float:
    """As the target itself timed it: the median over batches of about a thousand hits."""
    return number_before("ns a hit", done.stderr) / 1000


def typical(runs: list[Run]) -> Run:
    return sorted(runs, key=lambda done: done.seconds)[len(runs) // 2]


def measure() -> list[Result]:
    if not shutil.which("bpftrace"):
        raise RuntimeError("needs bpftrace")
    run("cc", "-O2", "-pthread", PROGRAMS / "probed_loop.c", "-o", PROGRAM)
    count = ("sdt_loop:tick", "--count")
    show = ("sdt_loop:tick arg1",)
    printed = [ours(HITS, *show) for _ in range(ROUNDS)]
    printed_us = statistics.median(map(hit_us, printed))
    our_start = typical([ours(1, *show) for _ in range(ROUNDS)])
    their_start = typical([bpftrace(1, 'printf("%d\\n", arg0)') for _ in range(ROUNDS)])

    def theirs(action: str) -> float:
        return median_of(ROUNDS, lambda: hit_us(bpftrace(HITS, action)))

    return [
        Result("a counted probe hit", "µs", median_of(ROUNDS, lambda: hit_us(ours(HITS, *count))),
               "bpftrace", theirs("@hits = count()"), at_most=1),
        Result("a printed probe hit", "µs", printed_us, "bpftrace",
               theirs('printf("%d\\n", arg0)'), at_most=1),
        Result("a printed probe hit", "µs", printed_us, "an empty probe", theirs(""), at_most=1.5),
        Result(f"lost of {HITS:,} printed hits, back to back", "hits",
               max(HITS - number_before("hits,", done.stderr) for done in printed), at_most=0),
        Result("`trace` of one hit, from start to end", "s", our_start.seconds, "bpftrace",
               their_start.seconds, at_most=1),
        Result("`trace` of one hit, peak memory", "MB", our_start.peak_mb, "bpftrace",
               their_start.peak_mb, at_most=0.5),
    ]


if __name__ == "__main__":
    main(measure)
