"""Suspended tasks, and those that await a running one, against each runtime's own account."""
import contextlib
import json
import pathlib
import re
import subprocess

import pytest

import test_go
import test_python
from harness import (PROGRAMS, RELEASE, compiled, conda, is_complete, needs_root, parse_folded,
                     record, run, running, script_frames, script_names, truestack)
from releases import slow, wide

pytestmark = needs_root
TASKS = PROGRAMS / "python" / "tasks.py"
LOOPS = ["debian", "debian uvloop", "3.14", *slow("3.9", "3.10", "3.12", "3.13", "3.15", "3.14t"),
         *wide("3.8", "3.13t", "3.9 uvloop", "3.12 uvloop", "3.14 uvloop")]


def python_with(version, *packages):
    if version == "debian" or not packages:
        python = test_python.interpreter(version)
        if run(python, "-c", f"import {','.join(('os', *packages))}", status=None).returncode:
            pytest.skip(f"needs python3-{packages[0]}")
        return python
    return conda(f"python={version}", *packages) / "python3"


def asyncio_command(loop, mode):
    version, *packages = loop.split()
    return python_with(version, *packages), "-Wignore", TASKS, mode, *packages


@contextlib.contextmanager
def hanging(*command):
    with running(*command, stdout=subprocess.PIPE, text=True) as target:
        yield target


def dump_tasks(pid, *options):
    shown = truestack("dump", "--tasks", "--json", *options, "-p", pid).stdout
    return [each for each in map(json.loads, shown.splitlines()) if each["state"] == "suspended"]


def seconds_in(stacks, function):
    return sum(count for stack, count in stacks.items() if "[state=suspended]" in stack
               and (function in stack or function in script_names(stack))) / 1e6


@pytest.mark.parametrize("loop", LOOPS)
def test_each_suspended_task_has_its_chain_of_awaits(loop):
    with hanging(*asyncio_command(loop, "still")) as target:
        expected = json.loads(target.stdout.readline())
        tasks = dump_tasks(target.pid)
    assert len(expected) >= 14
    assert {task["labels"]["task"]: list(script_frames(task["stack"]))
            for task in tasks} == expected
    assert all(is_complete(task["stack"]) for task in tasks)


@pytest.mark.parametrize("loop", LOOPS)
def test_a_running_task_shows_those_that_await_it(loop):
    result = record("--lines", "--group-by", "task", "--", *asyncio_command(loop, "busy"))
    expected = dict(map(json.loads, result.stdout.splitlines()))
    seen = set()
    for stack in result.stacks:
        if "compute" in script_names(stack) and is_complete(stack):
            name, frames = stack[1].removeprefix("[task=")[:-1], script_frames(stack)
            # The loop's own frames come first, and then no more of those than were printed.
            start = next(at for at, frame in enumerate(frames) if at and str(TASKS) in frame)
            end = start + len(expected[name])
            assert list(frames[start:end]) == expected[name]
            assert script_names(stack)[end] == (name if name.startswith("through") else "leaf")
            seen.add(name)
    assert seen == set(expected) and len(seen) >= 8


@pytest.mark.parametrize("loop, engine", [("debian", "bpf"), ("debian uvloop", "ptrace"),
                                          pytest.param("3.14", "bpf", marks=pytest.mark.slow)])
def test_wall_time_of_tasks_is_what_they_waited(loop, engine):
    result = record("--wall", "--tasks", "--engine", engine, "--group-by", "state", "--",
                    *asyncio_command(loop, "serving"), rate=199, binary=RELEASE)
    waited = json.loads(result.stdout)
    # Sampling errs by a share of the whole, and not of each part.
    assert {name: seconds_in(result.stacks, name) for name in waited} == pytest.approx(
        waited, abs=0.12 * sum(waited.values()))
    assert seconds_in(result.stacks, "serving") == pytest.approx(sum(waited.values()), rel=0.15)


def test_of_many_tasks_a_part_is_read_and_weighed_up():
    with hanging(*asyncio_command("debian", "many")) as target:
        target.stdout.readline()
        truestack("record", "--wall", "--tasks", "-d", 2, "-p", target.pid)
        shown = truestack("dump", "--tasks", "-p", target.pid)
    assert re.findall(r"^(\d+) tasks of", shown.stdout,
                      re.MULTILINE) in (["1000", "9000"], ["9000", "1000"])
    assert "other" not in shown.stderr

    def report(*options):
        return parse_folded(
            truestack("report", "--format", "folded", "--group-by", "state", *options).stdout)
    stacks = report()
    duration = float(re.search(r"over ([\d.]+) s", truestack("report").stdout)[1])
    assert duration >= 2
    assert seconds_in(stacks, "common") + seconds_in(stacks, "rare") == pytest.approx(
        10000 * duration, rel=0.1)
    assert 0.03 < seconds_in(stacks, "rare") / seconds_in(stacks, "common") < 0.25
    halves = seconds_in(report("--to", 1), "common") + seconds_in(report("--from", 1), "common")
    assert halves == pytest.approx(seconds_in(stacks, "common"))


def test_wall_suggests_the_flag_only_where_there_are_tasks():
    assert "add --tasks" in record("--wall", "--", *asyncio_command("debian", "serving")).stderr
    assert "--tasks" not in record("--wall", "--", test_python.DEBIAN, "-c",
                                   "import asyncio, time; time.sleep(0.5)").stderr
    assert "--wall" in truestack("record", "--tasks", "--off-cpu", "--", "true", status=2).stderr


@pytest.mark.parametrize("version", ["debian", *slow("3.12"), *wide("3.9", "3.14")])
def test_greenlets(version):
    with hanging(python_with(version, "gevent"), TASKS.with_name("sleeping_greenlets.py"),
                 600) as target:
        expected = json.loads(target.stdout.readline())
        tasks = dump_tasks(target.pid)
        stacks = record("--wall", "--tasks", "--group-by", "state", "-d", 1, "-p",
                        target.pid).stacks
    assert sorted(list(script_frames(task["stack"])) for task in tasks) == sorted(expected)
    assert seconds_in(stacks, "sleeper") == pytest.approx(2 * seconds_in(stacks, "through_c"),
                                                          rel=0.2)
    assert 0.8 < seconds_in(stacks, "through_c") < 1.5


@pytest.mark.parametrize("version, flags", [
    ("1.19", ()), ("1.19", ("-ldflags=-s -w",)),
    pytest.param("1.26", ("-ldflags=-s -w",), marks=pytest.mark.slow),
    *(pytest.param(version, (), marks=pytest.mark.wide) for version in ("1.21", "1.24"))])
def test_goroutines(version, flags):
    test_go.build(version, PROGRAMS / "goroutines.go", *flags)
    with hanging("./app") as target:
        account = target.stdout.read()
        tasks = {task["labels"]["task"]: task for task in dump_tasks(target.pid)}
        stacks = record("--wall", "--tasks", "--view", "app", "--group-by", "state", "-d", 0.5,
                        "-p", target.pid).stacks
    for name, text in re.findall(r"^(goroutine \d+) \[(?!running).*?\n(.*?)\n(?:\n|\Z)", account,
                                 re.M | re.S):
        own = re.findall(r"^(main\.[\w.]+)\(", text, re.MULTILINE)[::-1]
        stack = [frame.removesuffix("_[i]") for frame in tasks.pop(name)["stack"]]
        assert [frame for frame in stack if frame.startswith("main.") and "wrap" not in frame
                and frame in own] == own and own and is_complete(stack)
    assert "main.main" in tasks["goroutine 1"]["stack"]
    assert not any(
        frame.startswith("main.sleeper") for task in tasks.values() for frame in task["stack"])
    assert seconds_in(stacks,
                      "main.sleeper") == pytest.approx(4 * seconds_in(stacks, "main.locker"),
                                                       rel=0.01)
    assert {stack[-1] for stack in stacks if "main.receiver" in stack} == {"[waiting: channel]_[k]"}
    assert not any("runtime.forcegchelper" in stack for stack in stacks)


def test_a_recipe_of_ones_own_and_a_task_that_keeps_changing():
    pathlib.Path("own.recipe").write_text("""runtime own {
        match symbol "all_tasks";
        function describe(struct task *t) {
            count = 0;
            for (call = t->outermost; call; call = call->callee) {
                yield(name: call->function, file: "own", line: t->line & 0xfffffff);
                count++;
            }
            reverse(count);
            label("task", t->name);
        }
        tasks { for (t = all_tasks; t; t = t->next) task(describe(t)); }
    }""")
    with hanging(compiled("coroutines.c", "-O2", "-g")) as target:
        target.stdout.readline()
        tasks = {
            task["labels"]["task"]: task["stack"]
            for task in dump_tasks(target.pid, "--recipe", "own.recipe")
        }
        result = record("--wall", "--tasks", "--recipe", "own.recipe", "-d", 1, "-p", target.pid)
    assert tasks["first"] == ["serve (own:3)_[j]", "read (own:3)_[j]"]
    assert tasks["second"] == ["idle (own:7)_[j]"]
    # With only one CPU free, the target stands still while it is read.
    dropped = re.search(r"(\d+) stacks of tasks changed", result.stderr)
    assert f" {dropped[1] if dropped else 0} lost" in result.stderr
    assert dropped or any("loop" in script_names(stack) for stack in result.stacks)
