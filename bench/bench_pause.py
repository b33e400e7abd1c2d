"""How long one sample of distinct frames pauses each runtime, against the bare timer interrupt.

Arguments pick rows by a part of their name.
"""
import itertools
import pathlib
import sys
from typing import Iterator

from measure import PROGRAMS, Result, Word, conda, main, median_pair, run
from sampling import build_stall, pause_us, perf_record, truestack_record

JAVA = pathlib.Path("/usr/lib/jvm/java-17-openjdk-amd64/bin")
SECONDS = 0.5
ROUNDS = 5

Case = tuple[str, float, list[Word]]  # the work, the goal and the command


def interpreters() -> Iterator[Case]:
    library = build_stall("-shared", "-fPIC", name="libstall.so")
    for release, python in (("3.11", pathlib.Path("/usr/bin/python3.11")),
                            ("3.14", conda("python=3.14") / "python")):
        for depth, goal in (30, 1.8), (100, 3.0):
            yield f"{depth} frames of Python {release}", goal, [
                python, PROGRAMS / "python" / "stall_distinct.py", SECONDS, depth, library]
    yield "30 frames of Perl", 2, ["perl", PROGRAMS / "perl" / "stall.pl", 30, library]
    yield "30 frames of Ruby", 2, ["ruby3.1", PROGRAMS / "ruby" / "stall.rb", SECONDS, 30, library]
    yield "30 frames of PHP", 2, ["php8.2", PROGRAMS / "php" / "stall.php", SECONDS, 30, library]
    for release in "5.1", "5.4":
        yield f"30 frames of Lua {release}", 2, [
            f"lua{release}", PROGRAMS / "lua" / "stall.lua", 30, library]
    yield "40 frames of LuaJIT", 2, [
        "luajit", PROGRAMS / "luajit" / "stall.lua", SECONDS, 40, library]


# Inlined calls would cost nothing, so on both of these each function gets a frame.
def java() -> Iterator[Case]:
    calls = [f"f{i}" for i in range(40)] + ["Stall.meter"]
    methods = "".join(f"static void f{i}() {{ {calls[i + 1]}(); }}\n" for i in range(40))
    pathlib.Path("Frames.java").write_text(
        f"public class Frames implements Runnable {{ public void run() {{ f0(); }}\n{methods}}}\n")
    run(JAVA / "javac", "-d", ".", "Frames.java", PROGRAMS / "java" / "Stall.java")
    for tier, warm_up in ("interpreted", 0), ("compiled", 100000):
        yield f"40 frames of Java, {tier}", 1.6, [
            JAVA / "java", "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Frames::*",
            "Stall", SECONDS, warm_up]


def node() -> Iterator[Case]:
    addon = build_stall("-shared", "-fPIC", str(PROGRAMS / "node" / "native.c"), name="stall.node")
    for release in 20, 26:
        flags = ["--no-maglev-inlining"] if release > 20 else []
        for tier, warm_up in ("interpreted", 0), ("optimised", 100000):
            yield f"40 frames of Node {release}, {tier}", 2, [
                conda(f"nodejs={release}") / "node", "--no-turbo-inlining", *flags,
                PROGRAMS / "node" / "stall_distinct.js", SECONDS, 40, addon, warm_up]


def measure() -> list[Result]:
    results = []
    for work, goal, command in itertools.chain(interpreters(), java(), node()):
        if any(part in work for part in sys.argv[1:] or [""]):
            ours, theirs = median_pair([(pause_us(truestack_record(), command, times=1),
                                         pause_us(perf_record(), command, times=1))
                                        for _ in range(ROUNDS)])
            results.append(Result(f"{work}: pause", "µs", ours, "bare timer", theirs, at_most=goal))
    return results


if __name__ == "__main__":
    main(measure)
