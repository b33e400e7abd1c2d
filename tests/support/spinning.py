"""Compares profiles with the backtraces that a script prints as it calls its function `spin`.

Each printed line is NAME (FILE:LINE);... for spin's callers, from the outermost.
"""
import re

from backtraces import check_same
from harness import is_complete, record, script_frames, script_names


def callers_of(spin, stacks, frames=script_frames):
    """The frames outside `spin`, for each stack that has it as its innermost script frame."""
    return {frames(stack)[:-1] for stack in stacks if script_names(stack)[-1:] == (spin,)}


def printed(output):
    """The backtraces in the output. A line that is 0 is not known, so a profile has none."""
    return {tuple(line.replace(":0)", ")").split(";")) for line in output.splitlines()}


def check_backtraces(spin, *command, engine="bpf"):
    """Every backtrace is sampled, with its files and lines, and nothing else is."""
    result = record("--lines", "--engine", engine, "--", *command)
    check_same(callers_of(spin, result.stacks), printed(result.stdout))
    for stack in result.stacks:
        assert is_complete(stack) or spin not in script_names(stack), stack
    return result


def outline(stack, landmarks):
    """As text, the names of the script frames and of the native ones that match a pattern."""
    return " ".join(name for frame in stack[1:]
                    for name in script_names([frame]) or re.findall(f"^(?:{landmarks})$", frame))


def outlines(spin, stacks, landmarks):
    """The outlines of what is outside `spin`."""
    return {outline(stack, landmarks).split(f" {spin}")[0] for stack in stacks
            if spin in script_names(stack)}
