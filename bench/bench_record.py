"""Native sampling: its pause, its own CPU time, its start-up, its memory and its completeness."""
import os
import pathlib
import re
import shutil
import subprocess
import sys
import time

from measure import PROGRAMS, TRUESTACK, Result, Word, main, median_of, median_pair, run
from sampling import RATE, build_stall, own_cpu_us, pause_us, perf_record, truestack_record

PYTHON_WORK = """
import json, sys, time
while time.process_time() < float(sys.argv[1]):
    json.loads(json.dumps([{"n": [n, str(n)]} for n in range(1000)]))
"""
CPP_SOURCE = """
#include <map>
#include <regex>
bool f(const std::string &s) {
    static std::map<std::string, std::regex> m;
    return std::regex_match(s, m[s] = s);
}
"""


def summary(stderr: str) -> tuple[int, float, int]:
    """Samples, the percentage that was complete, and how many were lost."""
    found = re.search(r"(\d+) samples, ([\d.]+)% complete.* (\d+) lost", stderr)
    assert found, stderr
    return int(found[1]), float(found[2]), int(found[3])


def build_chain() -> pathlib.Path:
    meter = build_stall("-c", "-Dmain=unused_main", name="meter.o")
    run("cc", "-O2", "-fomit-frame-pointer", PROGRAMS / "chain.c", meter, "-o", "chain")
    return pathlib.Path("chain").resolve()


def pauses() -> list[Result]:
    chain = build_chain()
    rounds = [(pause_us(truestack_record(), [chain, 1], 1), pause_us(perf_record(), [chain, 1], 1))
              for _ in range(7)]
    ours, bare = median_pair(rounds)
    dwarf = pause_us(perf_record("--call-graph", "dwarf"), [chain, 1], 3)
    return [
        Result("pause per sample, 40 distinct native frames", "µs", ours, "bare timer", bare,
               at_most=1.5),
        Result("the same", "µs", ours, "perf --call-graph dwarf", dwarf),
        Result("own CPU per sample, steady state", "µs", own_cpu_us(truestack_record(), [chain, 4]),
               at_most=3),
    ]


def capture_cost() -> list[Result]:
    pathlib.Path("calls.c").write_text("""
        #include <stdio.h>
        #include <time.h>
        volatile long sink;
        __attribute__((noipa)) void call(const char *name) { sink += *name; }
        int main(void) {
            clock_t start = clock();
            for (int i = 0; i < 1000000; i++) call("name");
            printf("%f", (double)(clock() - start) / CLOCKS_PER_SEC);
        }""")
    profiler = truestack_record("--capture", "entry", "--frame", "call=(char *)$arg1", rate=99)
    results = []
    # The kernel emulates a push, and single-steps most other instructions.
    for start, level in ("a push", "-O0"), ("a load", "-O2"):
        run("cc", level, "-fcf-protection=none", "calls.c", "-o", "calls")
        results.append(Result(f"`--capture entry`, a call of a function that starts with {start}",
                              "µs", float(run(*profiler, "./calls").stdout)))
    return results


def no_losses() -> list[Result]:
    chain = build_chain()
    both = f"{chain} 60 & {chain} 60; wait"
    samples, _, lost = summary(run(*truestack_record(), "sh", "-c", both).stderr)
    return [Result(f"lost of {samples} at {RATE} Hz on two cores for a minute", "samples", lost,
                   at_most=0)]


def completeness() -> list[Result]:
    pathlib.Path("work.cc").write_text(CPP_SOURCE)
    pages: list[Word] = ["/usr/share/perl/5.36/Pod/Man.pm", "page.man"]
    commands: dict[str, list[Word]] = {
        "python3": ["/usr/bin/python3", "-c", PYTHON_WORK, 2],
        "perl": ["/usr/bin/perl", "/usr/bin/pod2man", *pages * 30],
        "gcc's cc1": ["sh", "-c", f"for i in 1 2 3 4 5 6; do gcc -O2 -S {PROGRAMS}/shapes.c; done"],
        "clang": ["clang++", "-O2", "-c", "work.cc"],
    }
    return [Result(f"complete stacks, {name}", "%",
                   summary(run(*truestack_record(rate=999), *command).stderr)[1], at_least=99)
            for name, command in commands.items()]


def sample_counts() -> list[Result]:
    run("cc", "-O2", "-pthread", PROGRAMS / "shapes.c", "-o", "shapes")
    loop: list[Word] = ["bash", "-c", "for i in {1..1500}; do ./shapes 0.004 work; done; times"]

    def due(output: str) -> float:
        return 99 * sum(int(m) * 60 + float(s) for m, s in re.findall(r"(\d+)m([\d.]+)s", output))

    ours = run(*truestack_record(rate=99), *loop)
    theirs = run(*perf_record(rate=99), *loop)
    perf_samples = len(run("perf", "script", "-F", "tid").stdout.splitlines())
    return [Result("samples of 5 ms children at 99 Hz, against CPU time", "%",
                   100 * summary(ours.stderr)[0] / due(ours.stdout), at_least=80),
            Result("the same, by perf", "%", 100 * perf_samples / due(theirs.stdout))]


def descriptor_numbers(pid: int, field: str) -> list[int]:
    """That field of each descriptor that has it. Some are closed while they are being listed."""
    text = run("grep", "-rsh", f"^{field}:", f"/proc/{pid}/fdinfo", check=False).stdout
    assert text, f"process {pid} has no descriptor with {field}"
    return [int(line.split()[1]) for line in text.splitlines()]


def kernel_memory_mb(pid: int) -> float:
    return sum(descriptor_numbers(pid, "memlock")) / 2**20


def memory_mb(*command: Word, after: float) -> float:
    """truestack's peak, and what the kernel holds for it after that many seconds."""
    with subprocess.Popen([str(word) for word in (*truestack_record(rate=99), *command)],
                          stderr=subprocess.DEVNULL) as process:
        time.sleep(after)
        in_kernel, peak = kernel_memory_mb(process.pid), 0.0
        while process.poll() is None:
            found = re.search(r"VmHWM:\s+(\d+)",
                              pathlib.Path(f"/proc/{process.pid}/status").read_text())
            peak = int(found[1]) / 1024 if found else peak
            time.sleep(0.002)
    return peak + in_kernel


def empty_cache() -> None:
    shutil.rmtree(os.environ["TRUESTACK_CACHE_DIR"], ignore_errors=True)


def start_up() -> list[Result]:
    def cold() -> float:
        empty_cache()
        return run(TRUESTACK, "record", "--", "true").seconds

    results = [Result("record -- true, cold cache", "s", median_of(3, cold), at_most=1),
               Result("the same, warm", "s",
                      median_of(5, lambda: run(TRUESTACK, "record", "--", "true").seconds),
                      "perf record", median_of(3, lambda: run(*perf_record(), "true").seconds))]
    empty_cache()
    for state, seconds in (("cold cache, 3 s", 3), ("warm, 3 s", 3), ("warm, 30 s", 30)):
        used = memory_mb("/usr/bin/python3", "-c", PYTHON_WORK, seconds, after=2)
        results.append(Result(f"memory with BPF maps, python3, {state}", "MB", used, at_most=64))
    return results


def first_clang() -> list[Result]:
    """A launched command is held until its tables are in, so its first stack is whole."""
    pathlib.Path("work.cc").write_text(CPP_SOURCE)
    empty_cache()
    start = time.monotonic()
    command = (*truestack_record(rate=99), "clang++", "--version")
    with subprocess.Popen([str(word) for word in command],
                          stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        process.stdout.readline()
        seconds = time.monotonic() - start
        process.communicate()
    empty_cache()
    return [Result("first record of clang, until clang has started", "s", seconds, at_most=1),
            Result("the same, memory with BPF maps", "MB",
                   memory_mb("clang++", "-O2", "-c", "work.cc", after=1.5), at_most=250)]


if __name__ == "__main__":
    parts = [pauses, capture_cost, completeness, sample_counts, start_up, first_clang, no_losses]
    main(*(part for part in parts if part.__name__ in sys.argv[1:] or not sys.argv[1:]))
