"""One sample of 30 Python frames, against the bare timer interrupt, Austin and py-spy."""
from measure import PROGRAMS, Result, conda, main
from sampling import pause_us, perf_record
from script_cost import Stall

PYTHON = "/usr/bin/python3.11"


def count_austin_samples() -> int:
    with open("austin.txt") as file:
        return sum(line.startswith("P") for line in file)


def measure() -> list[Result]:
    peers = conda("py-spy", "austin", "rbspy")
    austin = [str(peers / "austin"), "-i", "1ms", "-o", "austin.txt"]
    py_spy = [str(peers / "py-spy"), "record", "-r", "100", "-f", "raw", "-o", "py-spy.txt", "--"]
    results = []
    for work, script, austin_bar in [
            ("30 Python frames", PROGRAMS / "stall.py", 1 / 3),
            ("30 distinct Python frames", PROGRAMS / "python" / "stall_distinct.py", None)]:
        stall = Stall(work, PYTHON, script)
        results += [Result(f"{work}: pause", "µs", stall.our_pause_us, "bare timer",
                           pause_us(perf_record(), stall.command(0.5)), at_most=3),
                    stall.compare("Austin", austin, 1000, austin_bar, count_austin_samples),
                    stall.compare("py-spy", py_spy, 100, 1 / 20)]
    return results


if __name__ == "__main__":
    main(measure)
