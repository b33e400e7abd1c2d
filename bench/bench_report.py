#!/usr/bin/python3
"""How `report` scales with the number of stacks, and how it compares with go tool pprof."""
import multiprocessing
import pathlib
import random

from measure import TRUESTACK, Result, Word, main, median_of, run

GO = "/usr/lib/go-1.19/bin/go"
STACKS = 20_000


def write_profile(count: int) -> str:
    """Distinct stacks that share their outer frames, as a real program's do."""
    chance = random.Random(count)
    stacks = [["app", "main"]]
    for number in range(count):
        outer = chance.choice(stacks)[:40]
        stacks.append(outer + [f"function_{chance.randrange(5000)}" for _ in range(3)]
                      + [f"leaf_{number % 5000}"])
    pathlib.Path(f"{count}.folded").write_text(
        "".join(f"{';'.join(stack)} {chance.randrange(1, 100)}\n" for stack in stacks[1:]))
    run(TRUESTACK, "report", f"{count}.folded", "-o", f"{count}.pb.gz")
    return str(count)


def seconds(*command: Word) -> float:
    return median_of(5, lambda: run(*command, keep_output=False).cpu_seconds)


def measure() -> list[Result]:
    # In another process: a command's peak memory starts from that of its parent.
    with multiprocessing.Pool(1) as pool:
        small, large = pool.map(write_profile, [STACKS, 10 * STACKS])
    results = []
    for source, output in [("folded", "svg"), ("folded", "pprof"), ("pb.gz", "folded"),
                           ("pb.gz", "html"), ("pb.gz", "txt")]:
        few, many = (seconds(TRUESTACK, "report", f"{name}.{source}", "--format", output)
                     for name in (small, large))
        results.append(Result(f"report, {10 * STACKS:,} stacks, .{source} to {output}", "s", many,
                              "a tenth of the stacks", few, at_most=12))
    ours = run(TRUESTACK, "report", f"{large}.pb.gz", keep_output=False)
    theirs = run(GO, "tool", "pprof", "-top", f"{large}.pb.gz", keep_output=False)
    work = f"table of {10 * STACKS:,} stacks"
    return results + [
        Result(f"{work}, CPU", "s", ours.cpu_seconds, "go tool pprof", theirs.cpu_seconds),
        Result(f"{work}, memory", "MB", ours.peak_mb, "go tool pprof", theirs.peak_mb)]


if __name__ == "__main__":
    main(measure)
