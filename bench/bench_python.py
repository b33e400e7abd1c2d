"""One sample of 30 Python frames, against the bare timer interrupt, Austin and py-spy."""
from measure import PROGRAMS, Result, conda, main
from sampling import perf_record, truestack_record
from script_cost import Stall

PYTHON = "/usr/bin/python3.11"


def measure() -> list[Result]:
    peers = conda("py-spy", "austin", "rbspy")
    austin = [str(peers / "austin"), "-i", "1ms", "-o", "austin.txt"]
    py_spy = [str(peers / "py-spy"), "record", "-r", "100", "-f", "raw", "-o", "py-spy.txt", "--"]
    results = []
    for work, script in [("30 Python frames", PROGRAMS / "stall.py"),
                         ("30 distinct Python frames", PROGRAMS / "python" / "stall_distinct.py")]:
        stall = Stall(PYTHON, script)
        results += [Result(f"{work}: pause", "µs", stall.pause_us(truestack_record()),
                           "bare timer", stall.pause_us(perf_record()), at_most=3),
                    stall.compare(work, "Austin", austin, 1000, bar=1 / 3),
                    stall.compare(work, "py-spy", py_spy, 100, bar=1 / 20)]
    return results


if __name__ == "__main__":
    main(measure)
