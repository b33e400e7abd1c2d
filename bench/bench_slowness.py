"""What it costs to explain slowness that is not CPU: the GIL, tasks, latency and memory."""
import pathlib
import shlex
import subprocess
import time

from bench_trace import HITS, PROGRAM, bpftrace, hit_us, ours
from measure import PROGRAMS, TRUESTACK, Result, Word, conda, main, median_pair, printed_number, run
from sampling import cpu_seconds, truestack_record

CONTENDING = """
import threading, time
def work(depth):
    return work(depth - 1) if depth else [sum(range(9999)) for _ in range(1000)]
start = time.monotonic()
threads = [threading.Thread(target=work, args=[30]) for _ in range(4)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print("took", time.monotonic() - start)
"""
PARSING = """
import json, time
page = json.dumps([{"id": n, "text": "x" * (n % 900)} for n in range(1000)])
start = time.monotonic()
for _ in range(300):
    json.dumps(json.loads(page))
print("took", time.monotonic() - start)
"""


def beside(work: str, own: list[Word], peers: dict[str, list[Word]]) -> list[Result]:
    """The time that a program says it took, under truestack and under each peer."""
    def seconds(command: list[Word]) -> float:
        return printed_number(r"took ([\d.]+)", *command)

    results = []
    for name, peer in peers.items():
        our_seconds, theirs = median_pair([(seconds(own), seconds(peer)) for _ in range(3)])
        results.append(Result(work, "s", our_seconds, name, theirs))
    return results


def gil() -> list[Result]:
    program: list[Word] = ["/usr/bin/python3", "-c", CONTENDING]
    spy: list[Word] = [conda("py-spy") / "py-spy", "record", "--gil", "--idle", "-r", 99, "-o",
                       "spy.svg", "--"]
    return beside("four threads that contend for the GIL, under `--wall`",
                  [*truestack_record("--wall", rate=99), *program],
                  {"alone": program, "py-spy `--gil --idle`": [*spy, *program]})


def memory() -> list[Result]:
    python = conda("python=3.12", "memray") / "python3"
    pathlib.Path("parsing.py").write_text(PARSING)
    program: list[Word] = [python, "parsing.py"]
    return beside("parsing JSON in Python, under `--alloc`",
                  [*truestack_record("--alloc"), *program],
                  {"alone": program, "heaptrack": ["heaptrack", "-o", "peer", *program],
                   "memray `--native`": [python, "-m", "memray", "run", "--native", "-fo",
                                         "peer.bin", "parsing.py"]})


def tasks() -> list[Result]:
    program = shlex.split(f"/usr/bin/python3 {PROGRAMS}/python/tasks.py many")
    with subprocess.Popen(program, stdout=subprocess.PIPE) as target:
        assert target.stdout and target.stdout.readline()
        with subprocess.Popen([TRUESTACK, "record", "--wall", "--tasks", "-d", "7", "-o",
                               "tasks.pb.gz", "-p", str(target.pid)],
                              stderr=subprocess.DEVNULL) as profiler:
            time.sleep(1)
            before = cpu_seconds(profiler.pid)
            time.sleep(5)
            used = cpu_seconds(profiler.pid) - before
        target.kill()
    return [Result("`--wall --tasks` on 10,000 tasks, own share of a CPU", "%", 100 * used / 5,
                   at_most=5)]


def latency() -> list[Result]:
    run("cc", "-O2", "-pthread", PROGRAMS / "probed_loop.c", "-o", PROGRAM)
    our_us, their_us = median_pair([
        (hit_us(ours(HITS, "sdt_loop:tick", "--stats", "arg1")),
         hit_us(bpftrace(HITS, "@sums = stats(arg0); @most = max(arg0); @spread = hist(arg0)")))
        for _ in range(5)])
    return [Result("a probe hit under `--stats`", "µs", our_us, "bpftrace", their_us)]


if __name__ == "__main__":
    main(gil, tasks, latency, memory)
