"""The whole cost of a sample of a script, for truestack and for a peer that polls its target."""
from typing import Callable, Optional, Sequence

from measure import Result, Word, median_of, printed_number
from sampling import build_stall, own_cpu_us, pause_us, truestack_record

DEPTH = 30
SECONDS = 4


class Stall:
    """A script that runs stall.c's meter under DEPTH frames."""

    def __init__(self, work: str, *script: Word) -> None:
        self.work, self.script = work, script
        self.library = build_stall("-shared", "-fPIC", name="libstall.so")
        self.our_pause_us = pause_us(truestack_record(), self.command(0.5))
        self.background_us = self.paused_us_each_second([])

    def command(self, seconds: float) -> list[Word]:
        return [*self.script, seconds, DEPTH, self.library]

    def paused_us_each_second(self, profiler: Sequence[Word]) -> float:
        return median_of(3, lambda: printed_number(r"total_us (\d+)", *profiler, *self.command(1)))

    def compare(self, name: str, peer: Sequence[Word], rate: int, bar: Optional[float],
                count_samples: Optional[Callable[[], int]] = None) -> Result:
        """The peer is asked for `rate`. One that falls behind has its samples counted."""
        command = self.command(SECONDS)
        ours = self.our_pause_us + own_cpu_us(truestack_record(rate=rate), command, rate)
        paused = max(self.paused_us_each_second(peer) - self.background_us, 0)
        each_second = paused + own_cpu_us(peer, command, rate) * rate
        theirs = each_second / (count_samples() / SECONDS if count_samples else rate)
        return Result(f"{self.work}: pause and own CPU, at {rate} Hz", "µs", ours, name, theirs,
                      at_most=bar)
