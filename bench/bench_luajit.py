"""The pause of one sample of 40 distinct LuaJIT frames, against the bare timer interrupt."""
from measure import PROGRAMS, Result, Word, main
from sampling import build_stall, pause_us, perf_record, truestack_record

DEPTH = 40


def measure() -> list[Result]:
    library = build_stall("-shared", "-fPIC", name="libstall.so")
    command: list[Word] = ["luajit", PROGRAMS / "luajit" / "stall.lua", 0.5, DEPTH, library]
    return [Result(f"{DEPTH} LuaJIT frames: pause", "µs", pause_us(truestack_record(), command),
                   "the bare timer", pause_us(perf_record(), command), at_most=2)]


if __name__ == "__main__":
    main(measure)
