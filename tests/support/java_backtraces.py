"""Compares a profile of Chains.java with the backtraces that it has written."""
import collections
import pathlib
import re

from harness import is_complete, script_frames, script_names, share

QUIET = "-XX:CompileCommand=quiet"
# How many rounds warm each up for single steps, and its flags.
TIERS = {
    "interpreted": (3, "-Xint"),
    "C1": (600, "-XX:TieredStopAtLevel=3"),
    "C2": (3000, "-XX:-TieredCompilation", "-XX:CompileThreshold=500"),
    "mixed": (3000, "-XX:-TieredCompilation", "-XX:CompileThreshold=500", "-XX:-Inline", QUIET,
              *(f"-XX:CompileCommand=exclude,Chains::{name}" for name in ("spin", "passer", "测量")))}
STEPPED_FLAGS = ("-Xbatch", "-XX:+UseSerialGC", "-XX:+DisplayVMOutputToStderr",
                 "-XX:+UnlockDiagnosticVMOptions", "-XX:GuaranteedSafepointInterval=0")

Frame = collections.namedtuple("Frame", "name file line")


def without_method_handles(frames):
    """The JVM replaces the code behind a method handle as it warms up."""
    return tuple(frame for frame in frames if not frame.name.startswith("java.lang.invoke."))


def chain_of(stack):
    parts = (re.fullmatch(r"(.*?)(?: \((.*?)(?::(\d+))?\))?", frame).groups()
             for frame in script_frames(stack))
    return without_method_handles(Frame(name, file, int(line or 0)) for name, file, line in parts)


def backtraces():
    def frame_of(text):
        holder, method, file, line = text.split(" ")
        holder = re.sub(r"(\$\$Lambda).*", r"\1", holder)
        return Frame(f"{holder}.{method}", None if file == "null" else file, max(int(line), 0))

    return {without_method_handles(map(frame_of, line.split(";")))
            for line in pathlib.Path("backtraces").read_text().splitlines()}


def without_last_line(chain):
    return (*chain[:-1], chain[-1]._replace(line=0))


def is_own(frame):
    return frame.name.startswith(("Chains", "Plugin"))


def is_end_of(chain, trace):
    """An [unknown] stands for a method and for those that were inlined in it."""
    if not chain or not trace:
        return not chain
    if chain[-1].name == "[unknown]":
        return any(is_end_of(chain[:-1], trace[:end]) for end in range(len(trace)))
    return chain[-1] == trace[-1] and is_end_of(chain[:-1], trace[:-1])


def check_against_backtraces(stacks, whole=0.99, outside=()):
    """Each chain that ends in a traced method is the start of a backtrace, with its callers' lines.

    The frames of a virtual thread's carrier, which backtraces leave out, start with `outside`.
    """
    traces = backtraces()
    traced = {frame.name for trace in traces for frame in trace if is_own(frame)}
    known = {without_last_line(trace[:end + 1]) for trace in traces for end in range(len(trace))}

    def ending(stack):
        chain = chain_of(stack)
        names = [frame.name for frame in chain]
        chain = chain[names.index(outside):] if outside in names else chain
        return without_last_line(chain) if chain and chain[-1].name in traced else None

    def is_true(stack):
        chain = ending(stack)
        if is_complete(stack) and "[unknown]" not in script_names(stack):
            return chain in known
        return any(is_end_of(chain, other) for other in known)

    def show(wrong):
        return "\n".join(f"{count} {';'.join(stack[1:])}" for stack, count in stacks.most_common()
                         if wrong(stack))

    assert share(stacks, is_true, ending) >= 0.999, show(lambda s: ending(s) and not is_true(s))
    assert share(stacks, is_whole) >= whole, show(lambda stack: not is_whole(stack))
    return {without_last_line(trace) for trace in traces} - set(map(ending, stacks))


def is_whole(stack):
    return is_complete(stack) and "[unknown]" not in script_names(stack)
