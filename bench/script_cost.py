"""The whole cost of a sample of a script, for truestack and for a peer that polls its target."""
import re
from typing import Sequence

from measure import Result, Word, median_of, run
from sampling import build_stall, own_cpu_us, pause_us, truestack_record

DEPTH = 30


class Stall:
    """A script that runs stall.c's meter under DEPTH frames."""

    def __init__(self, *script: Word) -> None:
        self.script = script
        self.library = build_stall("-shared", "-fPIC", name="libstall.so")

    def command(self, seconds: float) -> list[Word]:
        return [*self.script, seconds, DEPTH, self.library]

    def pause_us(self, profiler: Sequence[Word]) -> float:
        return pause_us(profiler, self.command(1))

    def paused_us_each_second(self, profiler: Sequence[Word]) -> float:
        def once() -> float:
            found = re.search(r"total_us (\d+)", run(*profiler, *self.command(1), check=False).stdout)
            assert found, "the meter printed nothing"
            return float(found[1])
        return median_of(5, once)

    def compare(self, work: str, name: str, peer: Sequence[Word], rate: int, bar: float) -> Result:
        """The peer runs at `rate`. If it falls behind, that makes it look cheaper, not dearer."""
        ours = (self.pause_us(truestack_record())
                + own_cpu_us(truestack_record(rate=rate), self.command(4), rate))
        paused = max(self.paused_us_each_second(peer) - self.paused_us_each_second([]), 0)
        theirs = paused / rate + own_cpu_us(peer, self.command(4), rate)
        return Result(f"{work}: pause and own CPU, at {rate} Hz", "µs", ours, name, theirs,
                      at_most=bar)
