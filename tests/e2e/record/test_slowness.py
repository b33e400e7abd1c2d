"""Slowness that is not CPU: hot switching, starvation, quotas, page faults and deadlocks."""
import json
import os
import pathlib
import re
import subprocess

import pytest

from harness import (RELEASE, compiled, is_complete, needs_root, parse_folded, record, running,
                     script_names, share, truestack, wait_until)

pytestmark = needs_root
ONE_CPU = ("taskset", "-c", min(os.sched_getaffinity(0)))
SPIN_AND_NAP = """if True:
    import time
    def spin():
        end = time.thread_time() + 0.3
        while time.thread_time() < end: pass
    def nap(): time.sleep(0.3)
    def unqueued():
        queued = int(open("/proc/thread-self/schedstat").read().split()[1]) / 1e9
        return time.monotonic() - queued
    start = time.monotonic(); spin(); print(time.monotonic() - start)
    start = unqueued(); nap(); print(unqueued() - start)"""


def switching():
    return compiled("switching.c", "-O2", "-pthread")


def seconds(function, *options):
    stacks = parse_folded(truestack("report", "--format", "folded", *options).stdout)
    return sum(count for stack, count in stacks.items()
               if function in stack or function in script_names(stack)) / 1e6


def test_sampled_waits_add_up_for_each_function_and_the_long_one_is_there():
    # With only a part of its CPU, the target would stay within the default budget.
    result = truestack("record", "--wall", "--budget", 2, "-F", 4999, "--", *ONE_CPU, switching(),
                       binary=RELEASE)
    assert "short waits were sampled" in result.stderr
    truth = {name: float(time) for name, time in re.findall(r"(\w+) ([\d.]+)", result.stdout)}
    assert seconds("main") == pytest.approx(truth.pop("all"), rel=0.02)
    assert {name: seconds(name) for name in truth} == pytest.approx(truth, rel=0.05)


def test_a_wait_that_was_passed_over_and_never_ends_counts_once():
    with running(*ONE_CPU, switching(), "hang") as target:
        truestack("record", "--wall", "--rotate", "--interval", 1, "-o", "part.pb.gz", "-d", 3,
                  "-p", target.pid, binary=RELEASE)
    parts = list(pathlib.Path().glob("part-*"))
    assert seconds("once", *parts) > 1.9
    assert seconds("main", *parts) == pytest.approx(3, rel=0.05)


def test_a_starved_function_is_runnable():
    with running(*ONE_CPU, "sh", "-c", "for _ in 1 2; do while :; do :; done & done; wait"):
        result = truestack("record", "--wall", "-F", 499, "--", *ONE_CPU, "/usr/bin/python3", "-c",
                           SPIN_AND_NAP)
    took, napped = map(float, result.stdout.split())
    assert seconds("spin") == pytest.approx(took, rel=0.03)
    assert seconds("spin", "--state", "on-cpu") == pytest.approx(0.3, rel=0.2)
    assert seconds("spin", "--state", "runnable") > 0.1
    assert seconds("nap", "--state", "off-cpu") == pytest.approx(napped, rel=0.03)
    assert "[waiting: CPU]" in truestack("report").stdout
    assert "quota" not in truestack("report").stdout


@pytest.mark.parametrize("event", ["page-faults", "minor-faults:u"])
def test_an_event_weighs_its_period(event):
    script = """if True:
        import mmap
        def touch(pages):
            area = mmap.mmap(-1, pages << 12)
            area.madvise(mmap.MADV_NOHUGEPAGE)
            for page in range(pages): area[page << 12] = 1
        def much(): touch(60000)
        def little(): touch(20000)
        much(); little()"""
    stacks = record("-e", event, "--", "/usr/bin/python3", "-c", script, rate=4999).stacks
    faults = [sum(count for stack, count in stacks.items() if name in script_names(stack))
              for name in ("much", "little")]
    assert faults == pytest.approx([60000, 20000], rel=0.2) and share(stacks, is_complete) > 0.99


@pytest.mark.parametrize("options, said", [
    (["-e", "page-fault"], "try page-faults"), (["-e", "sched:sched_switch"], "trace -k"),
    (["-e", "cycles", "--wall"], "only one"), (["-e", "cycles", "--engine", "ptrace"], "BPF")])
def test_a_bad_event_is_refused(options, said):
    assert said in truestack("record", *options, "--", "true", status=2).stderr


@pytest.mark.parametrize("engine", ["bpf", "ptrace"])
def test_dump_names_the_owners_of_mutexes_and_a_deadlock(engine):
    with running(compiled("deadlock.c", "-O2", "-pthread"), stdout=subprocess.PIPE) as target:
        tid = dict(map(int, target.stdout.readline().split()) for _ in range(3))

        def dump(*options):
            return truestack("dump", "--engine", engine, *options, "-p", target.pid).stdout

        wait_until(lambda: {tid[0]: tid[1], tid[1]: tid[0], tid[2]: tid[0], target.pid: None} == {
            thread["tid"]: thread.get("mutex_owner")
            for thread in map(json.loads, dump("--json").splitlines())})
        shown = dump()
    assert f"waiting for a mutex that thread {tid[1]} holds" in shown
    first, second = sorted((tid[0], tid[1]))
    assert re.findall("deadlock: .*", shown) == [
        f"deadlock: thread {first} waits for {second}, which waits for {first}"]
