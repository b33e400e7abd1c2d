"""One sample of 30 Python frames, against Austin and py-spy."""
from measure import PROGRAMS, Result, conda, main
from script_cost import Stall

PYTHON = "/usr/bin/python3.11"


def count_austin_samples() -> int:
    with open("austin.txt") as file:
        return sum(line.startswith("P") for line in file)


def measure() -> list[Result]:
    peers = conda("py-spy", "austin", "rbspy")
    austin = [str(peers / "austin"), "-i", "1ms", "-o", "austin.txt"]
    py_spy = [str(peers / "py-spy"), "record", "-r", "100", "-f", "raw", "-o", "py-spy.txt", "--"]
    stall = Stall("30 distinct Python frames", PYTHON, PROGRAMS / "python" / "stall_distinct.py")
    return [stall.compare("Austin", austin, 1000, None, count_austin_samples),
            stall.compare("py-spy", py_spy, 100, 1 / 20)]


if __name__ == "__main__":
    main(measure)
