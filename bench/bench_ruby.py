"""One sample of 30 Ruby frames, against rbspy."""
from measure import PROGRAMS, Result, conda, main
from script_cost import Stall


def measure() -> list[Result]:
    rbspy = [str(conda("py-spy", "austin", "rbspy") / "rbspy"), "record", "--silent",
             "--no-drop-root", "--rate", "500", "--format", "collapsed", "--file", "rbspy.txt",
             "--raw-file", "rbspy.gz", "--"]
    stall = Stall("30 Ruby frames", "/usr/bin/ruby3.1", PROGRAMS / "ruby" / "stall.rb")
    return [stall.compare("rbspy", rbspy, 500, bar=1 / 5)]


if __name__ == "__main__":
    main(measure)
