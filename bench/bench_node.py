"""One sample of 40 distinct JavaScript frames, against the bare timer interrupt."""
from measure import PROGRAMS, Result, Word, conda, main
from sampling import build_stall, pause_us, perf_record, truestack_record

DEPTH = 40


def measure() -> list[Result]:
    addon = build_stall("-shared", "-fPIC", str(PROGRAMS / "node" / "native.c"), name="stall.node")
    newest = conda("nodejs=26") / "node"
    results = []
    for release, node in ("the installed Node", "node"), ("Node 26", str(newest)):
        for tier, warm_up in ("interpreted", 0), ("optimised", 100000):
            command: list[Word] = [node, "--no-turbo-inlining",
                                   *(["--no-maglev-inlining"] if node != "node" else []),
                                   PROGRAMS / "node" / "stall_distinct.js", 0.5, DEPTH, addon,
                                   warm_up]
            results.append(Result(f"{DEPTH} distinct {tier} frames on {release}: pause", "µs",
                                  pause_us(truestack_record(), command), "bare timer",
                                  pause_us(perf_record(), command), at_most=2))
    return results


if __name__ == "__main__":
    main(measure)
