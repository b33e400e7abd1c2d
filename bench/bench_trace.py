"""What a probe's hit costs the target, and what starting a trace costs, beside bpftrace."""
import re
import shlex
import shutil

from measure import PROGRAMS, TRUESTACK, Result, Run, Word, main, median_pair, run

HITS = 300_000
ROUNDS = 9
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
    printing = 'printf("%d\\n", arg0)'
    # They take turns, since the machine's speed drifts.
    rounds = [{"counted": ours(HITS, *count), "their count": bpftrace(HITS, "@hits = count()"),
               "printed": ours(HITS, *show), "empty": bpftrace(HITS, ""),
               "their print": bpftrace(HITS, printing)} for _ in range(ROUNDS)]
    our_start = typical([ours(1, *show) for _ in range(ROUNDS)])
    their_start = typical([bpftrace(1, printing) for _ in range(ROUNDS)])

    def compare(own: str, theirs: str, peer: str, bar: float) -> Result:
        pairs = [(hit_us(runs[own]), hit_us(runs[theirs])) for runs in rounds]
        our_us, their_us = median_pair(pairs)
        return Result(f"a {own} probe hit", "µs", our_us, peer, their_us, at_most=bar)

    arrived = min(number_before("hits,", runs["printed"].stderr) for runs in rounds)
    return [
        compare("counted", "their count", "bpftrace", 1),
        compare("printed", "their print", "bpftrace", 1),
        compare("printed", "empty", "an empty probe", 1.5),
        Result(f"lost of {HITS:,} printed hits, back to back", "hits", HITS - arrived, at_most=0),
        Result("`trace` of one hit, from start to end", "s", our_start.seconds, "bpftrace",
               their_start.seconds, at_most=1),
        Result("`trace` of one hit, peak memory", "MB", our_start.peak_mb, "bpftrace",
               their_start.peak_mb, at_most=0.5),
    ]


if __name__ == "__main__":
    main(measure)
