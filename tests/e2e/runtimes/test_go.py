"""Stacks across each of Go's stack switches, against the calls that the program makes."""
import os

import pytest

import harness
from go_chains import CHAINS, is_possible, landmarks
from harness import PROGRAMS, conda, is_complete, need, needs_root, record, run, share

STRIPPED = "-ldflags=-s -w"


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
