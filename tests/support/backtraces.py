"""Compares a profile with the backtraces that the profiled program printed for itself.

The program prints one before each time that it spins in the C function `burn`.
"""
import pathlib

from harness import is_complete, script_frames, script_names, share, single_step


def check_same(seen, expected):
    assert seen == expected, f"invented: {seen - expected}\nmissing: {expected - seen}"


def check_against_backtraces(result, frames_of=script_frames):
    """Every sample in `burn` is whole and has a printed backtrace, and each of those is seen."""
    printed = {tuple(line.split("\t")) for line in result.stdout.splitlines()}
    assert printed
    spinning = [stack for stack in result.stacks if "burn" in stack]
    for stack in spinning:
        assert is_complete(stack), stack
    check_same({frames_of(stack) for stack in spinning}, printed)
    return spinning


def outline(stack, script, native):
    """The order in a stack of some script frames and a native function: a string of s and n."""
    return "".join("n" if frame in (native, f"{native}_[i]") else
                   "s" if frame.endswith("_[j]") and frame.startswith(script) else ""
                   for frame in stack)


def warnings_about(result, runtime):
    return [line for line in result.stderr.splitlines() if runtime in line]


def check_each_instruction(*command, at_least):
    """The frames of each whole stack are a chain that the program wrote, and all are seen."""
    stacks = single_step("--", *command, steps=100000)
    chains = {tuple(line.split("\t")) for line in pathlib.Path("chains").read_text().splitlines()}
    whole = {stack: count for stack, count in stacks.items()
             if is_complete(stack) and script_frames(stack)}
    check_same({script_names(stack) for stack in whole}, chains)
    assert sum(whole.values()) >= at_least * sum(stacks.values())
    return whole


def share_with_all_frames(stacks, loop):
    """Of the samples in the interpreter. Only a call of `loop` that is just starting or ending may
    be left without its script frames."""
    def has_all(stack):
        return is_complete(stack) and script_frames(stack) and not (
            loop in stack and script_frames(stack[stack.index(loop):]))
    return share(stacks, has_all, among=lambda stack: loop in stack or script_frames(stack))
