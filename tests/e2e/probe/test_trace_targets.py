"""`trace`: whose hits are shown, counting, stacks, and the kernel's tracepoints."""
import collections
import os
import pathlib
import re
import shutil
import signal
import subprocess
import sys

import pytest

from harness import (RELEASE, TRUESTACK, compiled, need, needs_root, parse_folded, run, running,
                     truestack, wait_until)
from probing import copy_of, looper, parse_lines, probed, trace

pytestmark = needs_root
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


def step(target):
    """Has a `probed_loop N wait` go round once, and gives its semaphore."""
    print(file=target.stdin, flush=True)
    return int(target.stdout.readline())


def trace_while(work, *arguments):
    with running(TRUESTACK, "trace", "--json", *arguments, stdout=subprocess.PIPE,
                 stderr=subprocess.PIPE, text=True) as tracer:
        assert any("Ctrl-C" in line for line in tracer.stderr)
        work()
        tracer.send_signal(signal.SIGINT)
        output, errors = tracer.communicate()
        assert tracer.returncode == 0, errors
        return parse_lines(output)


@pytest.mark.parametrize("options, bystander_pays", [([], 0), (["--file-wide"], 1)])
def test_only_the_target_is_traced(options, bystander_pays):
    with running(looper(), 5, "wait", **PIPES) as target, \
            running(looper(), 5, "wait", **PIPES) as bystander:
        def work():
            assert (step(target), step(bystander)) == (1, bystander_pays)

        step(target)
        hits = trace_while(work, "sdt_loop:tick arg1", *options, "-p", target.pid)
        assert [(hit["pid"], hit["args"]["arg1"]) for hit in hits] == [
            (target.pid, n) for n in range(5)]
        assert (step(target), step(bystander)) == (0, 0)


def test_a_launched_command_is_probed_from_its_first_instruction():
    program = compiled("probed.c", "-O2", "-static")
    assert [hit["probe"] for hit in trace("_start", "--", program).hits] == ["_start"]


def test_threads_arrive_whole_and_in_time_order():
    hits = trace("tick number", "--", looper(), 2000, "threads", 8).hits
    times = [hit["time_ns"] for hit in hits]
    assert times == sorted(times)
    by_thread = collections.defaultdict(list)
    for hit in hits:
        by_thread[hit["tid"]].append(hit["args"]["number"])
    assert list(by_thread.values()) == [list(range(2000))] * 8


def test_a_child_is_followed_and_fork_still_works():
    result = trace("tick", "--count-by", "pid", "--", looper(), 7, "fork")
    assert [hit["count"] for hit in result.hits] == [7, 7]
    assert "--file-wide" in result.stderr and "status" not in result.stderr


def test_file_wide_misses_no_short_process():
    result = trace("-x", looper(), "tick", "--count", "--file-wide", "--", "sh", "-c",
                   f"for i in 1 2 3 4 5 6 7 8 9 10; do {looper()} 3; done")
    assert result.hits == [{"probe": "tick", "key": {}, "count": 30}]


def test_old_offsets_are_not_probed_in_a_file_that_was_rewritten():
    shutil.copy(probed("-O0"), "program")
    result = trace("-x", "program", "*", "--count", "--", "sh", "-c",
                   f"cat {looper()} >program; ./program 3 fork; echo $?")
    assert result.stdout == "0\n"
    assert {hit["probe"] for hit in result.hits}.isdisjoint({"handle", "many", "choose"})


def test_all_means_the_pid_namespace():
    with running(looper(), 4, "wait", **PIPES) as outside:
        ends = outside.stdin.fileno(), outside.stdout.fileno()
        script = f"""mkfifo in; {looper()} 4 wait <in >out & exec 3>in; target=$!
            echo >&3; until [ -s out ]; do sleep 0.05; done
            {TRUESTACK} trace -x {looper()} sdt_loop:tick -a --json -o hits 2>log 3>&- & tracer=$!
            until grep -q Ctrl-C log; do sleep 0.05; done
            echo >/proc/self/fd/{ends[0]}; head -1 </proc/self/fd/{ends[1]} >outside
            echo >&3; exec 3>&-; wait $target; kill $tracer; wait $tracer; echo $target"""
        inside = run(need("unshare"), "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c",
                     script, pass_fds=ends)
    assert pathlib.Path("outside").read_text() == "0\n"  # its semaphore, while the tracer ran
    assert [hit["pid"] for hit in parse_lines(pathlib.Path("hits").read_text())] == [
        int(inside.stdout)] * 4


@pytest.fixture
def cgroup():
    mounts = [line.split() for line in open("/proc/mounts")]
    root = next((words[1] for words in mounts if words[2] == "cgroup2"), None)
    folder = pathlib.Path(root or pytest.skip("needs cgroup v2"), f"truestack-trace-{os.getpid()}")
    folder.mkdir()
    yield folder
    wait_until(lambda: not (folder / "cgroup.procs").read_text())
    folder.rmdir()


def test_a_cgroup(cgroup):
    with running(looper(), 3, "wait", **PIPES) as member, \
            running(looper(), 3, "wait", **PIPES) as other:
        (cgroup / "cgroup.procs").write_text(str(member.pid))
        step(member)

        def work():
            assert (step(member), step(other)) == (1, 0)

        hits = trace_while(work, "sdt_loop:tick arg2:string", "--cgroup", cgroup)
    assert [(hit["pid"], hit["args"]["arg2"]) for hit in hits] == [
        (member.pid, text) for text in ("third", "other", "other")]


def test_a_target_in_another_mount_namespace_gets_its_own_file():
    shutil.copy(probed(), "program")
    with running(need("unshare"), "--mount", "sh", "-c",
                 f"mount --bind {looper()} program && exec ./program 2 wait", **PIPES) as target:
        step(target)
        hits = trace_while(lambda: step(target), "tick number", "-p", target.pid)
    assert [hit["args"] for hit in hits] == [{"number": 0}, {"number": 1}]


def test_counts_by_key():
    result = trace("sdt_loop:tick", "--count-by", "kind=arg2:string", "--count-by", "arg1 & 1",
                   "--if", "arg1 < 60", "--", looper(), 100)
    assert sorted((*hit["key"].values(), hit["count"]) for hit in result.hits) == [
        ("other", 0, 20), ("other", 1, 20), ("third", 0, 10), ("third", 1, 10)]
    assert "60 hits, 0 lost" in result.stderr


def test_hits_that_find_the_map_of_counts_full_are_counted_as_lost():
    result = trace("sdt_loop:tick", "--count-by", "arg1", "--", looper(), 270000, binary=RELEASE)
    lost = int(re.search(r"(\d+) lost", result.stderr)[1])
    assert lost >= 270000 - 262144 and sum(hit["count"] for hit in result.hits) + lost == 270000


def test_a_histogram():
    counted, = trace("tick", "--hist", "number - 2", "--", looper(), 12).hits
    assert [tuple(bucket.values()) for bucket in counted["hist"]] == [
        (None, -1, 2), (0, 0, 1), (1, 1, 1), (2, 3, 2), (4, 7, 4), (8, 15, 2)]
    text = truestack("trace", "tick", "--hist", "number", "--", looper(), 12).stdout
    assert re.search(r"^ +4 \.\. +7 +4 #{40}$", text, re.M)


def test_a_filter_that_cannot_be_evaluated_is_reported():
    result = trace("handle verb", "--if", "req->user->name[0] == 'a'", "--", probed())
    assert result.args == [{"verb": "GET"}]
    assert "1 hits were left out" in result.stderr


def test_every_hit_is_shown_or_counted_as_lost():
    with running(looper(), 40000, "wait", **PIPES) as target, \
            running(TRUESTACK, "trace", "tick", "--buffer", 1, "-o", "hits", "-p", target.pid,
                    stderr=subprocess.PIPE, text=True) as tracer:
        assert any("Ctrl-C" in line for line in tracer.stderr)
        tracer.send_signal(signal.SIGSTOP)
        step(target)
        tracer.send_signal(signal.SIGCONT)
        tracer.send_signal(signal.SIGINT)
        shown, lost = map(int, re.search(r"(\d+) hits, (\d+) lost", tracer.stderr.read()).groups())
    assert lost > 0 and shown + lost == 40000
    assert len(pathlib.Path("hits").read_text().splitlines()) == shown + 1


@pytest.mark.slow
def test_300000_hits_back_to_back():
    result = truestack("trace", "sdt_loop:tick", "--json", "-o", "hits", "--", looper(), 300000,
                       binary=RELEASE)
    assert "300000 hits, 0 lost" in result.stderr


def test_stacks_at_an_entry_a_return_and_a_marker():
    hits = trace("depth n", "depth%return", "--stack", "--", probed()).hits
    assert [hit["stack"][hit["stack"].index("main"):] for hit in hits] == [
        ["main"] + ["depth"] * calls for calls in (1, 2, 3, 4, 4, 3, 2, 1)]
    both = trace("tick", "sdt_loop:tick", "same=tick", "--stack", "--", looper(), 1).hits
    assert [hit["stack"][-1] for hit in both] == ["tick"] * 3


def test_stacks_with_script_frames():
    program = compiled("vm.c", "-O0", "-g")
    counted = trace("-x", program, "execute_fn", "--count", "--stack", "--frame",
                    "execute_fn=fn->name", "-d", "0.5", "--", program, "1").hits
    assert sum(frame.endswith("_[j]") for frame in counted[0]["stack"]) >= 1


def test_which_perl_sub_writes_most():
    libc = copy_of("/usr/lib/x86_64-linux-gnu/libc.so.6")
    script = "sub chatty { syswrite STDOUT, 'x' for 1..30 } sub quiet { syswrite STDOUT, 'y' } " \
             "chatty(); quiet()"
    for name in ("write.folded", "write.svg"):
        truestack("trace", "-x", libc, "write", "-o", name, "--", "env",
                  f"LD_LIBRARY_PATH={libc.parent}", need("perl"), "-e",
                  "select undef, undef, undef, 1;" + script)
    by_sub = collections.Counter()
    for stack, count in parse_folded(pathlib.Path("write.folded").read_text()).items():
        by_sub[[frame for frame in stack if frame.endswith("_[j]")][-1].split()[0]] += count
    assert by_sub == {"main::chatty": 30, "main::quiet": 1}
    assert "chatty" in pathlib.Path("write.svg").read_text()


def test_a_function_of_a_library_is_found_by_itself():
    hit, = trace("puts text=$arg1:string", "--", probed()).hits
    assert (hit["probe"], hit["args"]) == ("puts", {"text": "done"})
    assert "IFUNC" in truestack("trace", "strlen", "--", probed(), status=1).stderr


def test_tracepoints():
    result = trace("-k", "sched:sched_process_exec filename", "syscalls:sys_enter_write count "
                   "buf:char[4]", "--stack", "--", probed())
    assert result.args == [{"filename": str(probed())}, {"count": 5, "buf": list(b"done")}]
    assert "_IO_file_write" in "".join(result.hits[1]["stack"]).replace("_new", "")
    opened = trace("-k", "syscalls:sys_enter_openat", "--", probed()).args[0]
    assert list(opened) == ["__syscall_nr", "dfd", "filename", "flags", "mode"]
    assert opened["dfd"] == -100
    assert "sched:sched_switch(" in truestack("list", "-k", "sched:*").stdout


def test_a_kernel_without_kprobes_says_so():
    result = truestack("trace", "-k", "generic_perform_write", "--", sys.executable, "-c", "",
                       status=None)
    has_kprobes = os.path.exists("/sys/bus/event_source/devices/kprobe")
    assert (result.returncode, "no kprobes" in result.stderr) == (
        (0, False) if has_kprobes else (1, True))
