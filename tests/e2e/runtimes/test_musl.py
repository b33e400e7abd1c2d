"""Recipes on musl, whose threads keep their values elsewhere than glibc's do."""
import pathlib
import re

import pytest

from harness import (ROOT, compiled, is_complete, need, needs_root, record, run, script_names,
                     share)

pytestmark = needs_root


@pytest.mark.parametrize("cc, dialect, engine", [
    ("musl-gcc", "gnu", "bpf"), ("musl-gcc", "gnu2", "bpf"), ("musl-gcc", "gnu", "ptrace"),
    ("gcc", "gnu", "bpf")])
def test_thread_locals_and_keys(cc, dialect, engine):
    library = compiled("thread_values.c", "-O2", "-g", "-DLIBRARY", "-shared", "-fPIC",
                       f"-mtls-dialect={dialect}", cc=cc, name="values.so")
    program = compiled("thread_values.c", "-O2", "-g", "-Wl,--no-as-needed", library, cc=cc)
    result = record("--engine", engine, "--frame", "library_work=in_library", "--frame",
                    "thread_main=in_program * 10000 + (long)pthread_getspecific(first_key) * 100"
                    " + (long)pthread_getspecific(late_key)", "--", program, library)
    assert {tuple(re.search(r"\d+", name)[0] for name in script_names(stack))
            for stack in result.stacks if "spin" in stack} == {("111213", "14"), ("212223", "24")}


def built_against_musl(name):
    need("musl-gcc")
    return run(ROOT / "scripts" / "musl-interpreter", name, timeout=900).stdout.strip()


@pytest.mark.slow
def test_lua():
    pathlib.Path("work.lua").write_text(
        "local function inner(i) return #string.format('%f %d', i / 3, i) end\n"
        "local function outer() for i = 1, 1000 do inner(i) end end\n"
        "while os.clock() < 0.5 do outer() end\n")
    stacks = record("--", built_against_musl("lua"), "work.lua").stacks
    assert share(stacks, is_complete) >= 0.99
    assert share(stacks, lambda stack: script_names(stack)[:3] == ("main chunk", "outer", "inner")
                 ) > 0.7


@pytest.mark.wide
def test_python_threads_that_do_not_hold_the_gil():
    pathlib.Path("work.py").write_text(
        "import _thread, os, time\n"
        "def read_for(seconds):\n"
        "    zeros = os.open('/dev/zero', os.O_RDONLY)\n"
        "    while time.thread_time() < seconds: os.read(zeros, 1 << 20)\n"
        "def second(): read_for(9)\n"
        "def first(): read_for(0.5)\n"
        "_thread.start_new_thread(second, ())\n"
        "first()\n"
        "os._exit(0)\n")
    stacks = record("--", built_against_musl("python"), "-S", "work.py").stacks
    assert share(stacks, is_complete) >= 0.99
    assert {script_names(stack) for stack in stacks if "read_zero_[k]" in stack} == {
        ("<module>", "first", "read_for"), ("second", "read_for")}
