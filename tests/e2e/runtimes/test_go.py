"""Stacks across each of Go's stack switches, against the calls that the program makes."""
import os
import re

import pytest

import harness
from harness import PROGRAMS, conda, is_complete, need, needs_root, record, run, share

STRIPPED = "-ldflags=-s -w"
LANDMARK = re.compile(r"main\.(main|via[A-Za-z]+|goCallback|goLeaf|goGrow|growing|moving)|c_[a-z]+"
                      r"|start_thread|runtime\.(callers\.func1|copystack|sigtrampgo)|time\.now")
C_LEAF, GO_LEAF = ("main.goCallback", "c_leaf"), ("main.goCallback", "main.goLeaf")
CHAINS = {
    ("main.main", "main.viaC", "c_leaf"),
    ("main.main", "main.viaCallback", "c_middle", *C_LEAF),
    ("main.main", "main.viaCallback", "c_middle", *GO_LEAF),
    ("start_thread", "c_middle", *C_LEAF),
    ("start_thread", "c_middle", *GO_LEAF),
    ("main.main", "main.viaSystemStack", "runtime.callers.func1"),
    ("main.main", "main.viaVdso", "time.now"),
    ("main.growing", "runtime.copystack"),
    ("main.moving", "c_moving", "c_leaf"),
}
BRIEF_CHAINS = {
    ("main.main", "main.viaThread", "c_thread"), ("main.main", "main.viaGrowth"),
    ("main.main", "main.viaMove"), ("main.main", "main.viaSignal"), ("main.main", "time.now"),
    ("main.moving", "c_moving", "main.goGrow"), ("time.now",),
}


def is_possible(chain):
    """A signal can come anywhere, and any call can find its stack too small."""
    for anywhere in ("runtime.sigtrampgo", "runtime.copystack"):
        if anywhere in chain:
            chain = chain[:chain.index(anywhere)]
    return any(known[:len(chain)] == chain for known in CHAINS | BRIEF_CHAINS)


def landmarks(stack):
    names = (frame.removesuffix("_[i]") for frame in stack)
    return tuple(name for name in names if LANDMARK.fullmatch(name))


def build(version, source, *flags):
    """Writes ./app from a folder or a file."""
    go = (need("/usr/lib/go-1.19/bin/go") if version == "1.19"
          else conda(f"go-nocgo={version}") / "go")
    run(go, "build", *flags, "-o", os.path.abspath("app"), "." if source.is_dir() else source,
        cwd=source if source.is_dir() else ".", timeout=400,
        env={**os.environ, "GOCACHE": f"{harness.compiled_folder}/go", "GO111MODULE": "off",
             "CGO_ENABLED": "1",
             "CC": "gcc", "CGO_LDFLAGS": "-Wl,--export-dynamic-symbol=c_*"})


@needs_root
@pytest.mark.parametrize("version, flag, engine", [
    ("1.19", STRIPPED, "bpf"), ("1.19", "-trimpath=false", "ptrace"),
    pytest.param("1.26", STRIPPED, "bpf", marks=pytest.mark.slow),
    *(pytest.param(*case, "bpf", marks=pytest.mark.wide) for case in [
        ("1.19", "-buildmode=pie"), ("1.21", STRIPPED), ("1.24", STRIPPED)])])
def test_stack_switches(version, flag, engine):
    build(version, PROGRAMS / "go_switches", flag)
    stacks = record("--engine", engine, "--", "./app").stacks
    chains = {landmarks(stack) for stack in stacks if is_complete(stack)}
    assert CHAINS - chains == set()
    assert {chain for chain in chains if not is_possible(chain)} == set()
    assert share(stacks, is_complete) > 0.97
