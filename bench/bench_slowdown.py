"""How much slower a real program in each language runs under each profiler.

A workload times itself, so no profiler's start or end is counted. Profilers take turns, and each
keeps its fastest round, since other load on the machine only ever adds time.
"""
import dataclasses
import sys
from typing import Callable

from measure import PROGRAMS, Result, Word, conda, main, printed_number
from sampling import perf_record, truestack_record

ROUNDS = 5
RATES = (99, 999)

Profiler = Callable[[int], list[Word]]

PYTHON = """
import pycodestyle, time
start = time.monotonic()
pycodestyle.StyleGuide(quiet=True).check_files(["/usr/lib/python3.11/_pydecimal.py"] * 5)
print("took", time.monotonic() - start)
"""
RUBY = """
require "rdoc/rdoc"
start = Time.now
RDoc::RDoc.new.document(%w[--quiet --dry-run --ri /usr/lib/ruby/3.1.0/rubygems])
puts "took #{Time.now - start}"
"""
PHP_FILES = "/usr/share/php/PhpParser/{,Parser/}*.php " * 3


def timed(command: str) -> list[Word]:
    return ["bash", "-c", f"TIMEFORMAT='took %R'; time {command} >output.txt"]


def polling_peer(name: str, options: str) -> Profiler:
    def command(rate: int) -> list[Word]:
        words = options.format(rate=rate, microseconds=1000000 // rate).split()
        return [conda("py-spy", "austin", "rbspy") / name, *words]
    return command


@dataclasses.dataclass
class Workload:
    name: str
    command: list[Word]
    peers: dict[str, Profiler] = dataclasses.field(default_factory=dict)

    def seconds(self, profiler: list[Word]) -> float:
        return printed_number(r"took ([\d.]+)", *profiler, *self.command)

    def measure(self) -> list[Result]:
        peers: dict[str, Profiler] = {
            "perf dwarf": lambda rate: perf_record("--call-graph", "dwarf", rate=rate),
            **self.peers}
        everyone: dict[str, Profiler] = {
            "truestack": lambda rate: truestack_record(rate=rate), **peers}
        runs: dict[tuple[str, int], list[Word]] = {
            (name, rate): profiler(rate) for name, profiler in everyone.items() for rate in RATES}
        runs["alone", 0] = []
        rounds = [{key: self.seconds(words) for key, words in runs.items()} for _ in range(ROUNDS)]
        fastest = {key: min(seconds[key] for seconds in rounds) for key in runs}

        def share(name: str, rate: int) -> float:
            return 100 * fastest[name, rate] / fastest["alone", 0]

        return [Result(f"run time of {self.name} at {rate} Hz", "%", share("truestack", rate),
                       peer, share(peer, rate)) for rate in RATES for peer in peers]


WORKLOADS = {
    "c": Workload("gcc", timed(f"for i in {{1..16}}; do gcc -O2 -S {PROGRAMS}/shapes.c; done")),
    "python": Workload("pycodestyle (Python)", ["/usr/bin/python3", "-c", PYTHON], {
        "py-spy": polling_peer("py-spy", "record -r {rate} -f raw -o py-spy.txt --"),
        "Austin": polling_peer("austin", "-i {microseconds} -o austin.txt")}),
    "perl": Workload("pod2man (Perl)",
                     timed("pod2man" + " /usr/share/perl/5.36/CPAN.pm page.man" * 16)),
    "ruby": Workload("rdoc (Ruby)", ["/usr/bin/ruby3.1", "-e", RUBY], {
        "rbspy": polling_peer("rbspy", "record --silent --no-drop-root --rate {rate} "
                              "--format collapsed --file rbspy.txt --raw-file rbspy.gz --")}),
    "php": Workload("php-parse (PHP)", timed(f"php-parse --pretty-print {PHP_FILES} 2>&1")),
    "lua": Workload("luacheck (Lua)", timed("luacheck" + " /usr/share/lua/5.1/luacheck" * 3)),
}

if __name__ == "__main__":
    main(*(WORKLOADS[language].measure for language in sys.argv[1:] or WORKLOADS))
