"""`record`: targets, endings, mistakes, and leaving the target as it was."""
import contextlib
import json
import os
import pathlib
import pty
import re
import shutil
import signal
import subprocess
import tempfile
import time

import pytest

from harness import (RELEASE, TRUESTACK, await_stops, compiled, descriptors_of, is_complete, need,
                     needs_root, parse_folded, record, run, running, share, truestack, wait_until)

pytestmark = needs_root
both_engines = pytest.mark.parametrize("engine", ["bpf", "ptrace"])
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


def shapes():
    return compiled("shapes.c", "-O2", "-pthread")


def waiter():
    return compiled("waiter.c", "-O2", "-pthread")


def functions(stacks):
    return {frame for stack in stacks for frame in stack}


def is_sampling(pid):
    """Whether truestack has reached its loop, where it waits in ppoll or, if busy, for a tracee."""
    return pathlib.Path(f"/proc/{pid}/syscall").read_text().split()[0] in ("271", "128", "247")


@contextlib.contextmanager
def recording(*arguments, **options):
    with running(TRUESTACK, "record", "-F", 999, "-o", "out.folded", *arguments,
                 stderr=subprocess.PIPE, text=True, **options) as process:
        wait_until(lambda: is_sampling(process.pid))
        yield process


def recorded():
    return parse_folded(pathlib.Path("out.folded").read_text())


@pytest.fixture
def open_folder(monkeypatch):
    """A working folder, with truestack and a target in it, that an ordinary user can use."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        monkeypatch.chdir(folder)
        monkeypatch.setenv("TRUESTACK_CACHE_DIR", f"{folder}/cache")
        monkeypatch.setenv("XDG_CONFIG_HOME", folder)
        shutil.copy(TRUESTACK, folder)
        shutil.copy(shapes(), folder)
        yield


def test_by_default_a_profile_is_stored_and_the_hottest_shown():
    result = truestack("record", "--", "sh", "-c", f"{shapes()} 0.3 work; echo mine")
    assert result.stdout == "mine\n"
    assert "spin" in result.stderr
    assert re.search(r"\d+ samples, 100.0% complete, [\d.]+% named, 0 lost",
                     result.stderr.splitlines()[-1])
    assert "work;spin" in truestack("report", "truestack.pb.gz", "--format", "folded",
                                    "-o", "-").stdout


def test_progress_shows_on_a_terminal():
    reader, terminal = pty.openpty()
    subprocess.run([TRUESTACK, "record", "-o", "x.folded", "--", "sleep", "0.6"], stderr=terminal,
                   check=True)
    assert b"recording: " in os.read(reader, 4096)


@both_engines
def test_a_pid_brings_its_threads_and_descendants_and_no_others(engine):
    tree = f"{shapes()} 30 thread & read go; {shapes()} 30 child"
    stranger = running(shapes(), 30, "realigned")
    with running("sh", "-c", tree, stdin=subprocess.PIPE) as target, stranger:
        with recording("-F", 199, "--engine", engine, "-d", 1, "-p", target.pid) as profiler:
            target.stdin.close()
            assert profiler.wait(30) == 0
    assert functions(recorded()) & {"thread_main", "child", "realigned"} == {"thread_main", "child"}


@both_engines
def test_recording_ends_with_the_last_named_process(engine):
    def gated(how):
        return running("sh", "-c", f"read go; exec {shapes()} {how}", stdin=subprocess.PIPE)

    with gated("0.3 thread") as first, gated("0.7 child") as second:
        with recording("--engine", engine, "-p", f"{first.pid},{second.pid}") as profiler:
            first.stdin.close()
            second.stdin.close()
            assert profiler.wait(60) == 0 and second.wait(1) == 0
    assert functions(recorded()) >= {"thread_main", "child"}


def test_names_outlive_a_deleted_program():
    program = shutil.copy(shapes(), "./doomed")
    with running(program, 30, "realigned") as target:
        os.unlink(program)
        assert "realigned" in functions(record("-d", 0.6, "-p", target.pid).stacks)


@pytest.mark.parametrize("removal", ["rm built", "true"])
def test_a_rebuilt_program_does_not_lend_its_names_to_the_one_before(removal):
    second = compiled("shapes.c", "-O2", "-pthread", "-Dspin=spin_again", name="again")
    script = (f"kill -STOP $PPID; ln -s built first; cp {shapes()} built; ./first 0.1 work; "
              f"{removal}; cp {second} built; kill -CONT $PPID; ./built 0.1 work")
    stacks = record("--", "sh", "-c", script).stacks
    assert {stack[0] for stack in stacks if "spin_again" in stack} == {"built"}


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_writes_the_profile(ending):
    with running(shapes(), 30, "work") as target, recording("-p", target.pid) as profiler:
        time.sleep(0.6)
        profiler.send_signal(ending)
        assert profiler.wait(30) == 0 and target.poll() is None
    assert "spin" in functions(recorded())


def test_a_launched_command_runs_on_when_the_time_is_up():
    with recording("-d", 0.1, "--", "sh", "-c", "read go; touch finished",
                   stdin=subprocess.PIPE) as profiler:
        assert profiler.wait(30) == 0
        profiler.stdin.close()
        wait_until(pathlib.Path("finished").exists)
        assert "still running" in profiler.stderr.read()


def kernel_objects(pid):
    return set(re.findall(r"^(map|prog|link)_id:\s+(\d+)", descriptors_of(pid), re.MULTILINE))


def test_after_kill_9_the_target_runs_on_and_the_kernel_is_clean():
    def listed(kind):
        return json.loads(run(need("bpftool"), "-j", kind, "list", status=None).stdout)

    def all_objects():
        return {(kind, str(entry["id"])) for kind in ("map", "prog", "link")
                for entry in listed(kind) if "id" in entry}

    with recording("--capture", "entry", "--frame", "execute_fn=(char *)$arg1", "--", "sh", "-c",
                   f"{compiled('vm.c', '-O2')} 1.5 && echo finished",
                   stdout=subprocess.PIPE) as profiler:
        time.sleep(0.5)
        ours = kernel_objects(profiler.pid)
        assert ours & all_objects()
        profiler.kill()
        assert profiler.stdout.read() == "finished\n"
    wait_until(lambda: not ours & all_objects())
    assert os.listdir() == []


def test_ended_processes_with_generated_code_leave_no_descriptors():
    def descriptors():
        return len(os.listdir(f"/proc/{profiler.pid}/fd"))

    script = f"read go; for i in $(seq 40); do {shapes()} 0.01 generated; done; echo done; read end"
    with recording("-F", 1, "--", "sh", "-c", script, stdin=subprocess.PIPE,
                   stdout=subprocess.PIPE) as profiler:
        before = descriptors()
        print(file=profiler.stdin, flush=True)
        profiler.stdout.readline()
        wait_until(lambda: descriptors() < before + 15)


@pytest.mark.slow
def test_the_table_of_a_file_that_is_no_longer_mapped_is_released():
    def files_in_kernel():
        maps = (["id", number] for kind, number in kernel_objects(profiler.pid) if kind == "map")
        files, = (one for one in maps
                  if " name files " in run("bpftool", "map", "show", *one).stdout)
        return len(json.loads(run("bpftool", "-j", "map", "dump", *files).stdout))

    script = f"read go; {shapes()} 0.3 work; echo done; read end"
    with recording("--", "sh", "-c", script, stdin=subprocess.PIPE,
                   stdout=subprocess.PIPE) as profiler:
        before = files_in_kernel()
        print(file=profiler.stdin, flush=True)
        profiler.stdout.readline()
        assert files_in_kernel() == before + 1
        time.sleep(18)
        wait_until(lambda: files_in_kernel() == before)
        profiler.stdin.close()
        assert profiler.wait(30) == 0
    assert "spin" in functions(recorded())


@both_engines
def test_killing_truestack_at_any_moment_loses_no_signal(engine):
    with running(waiter(), "signals", 2.5, stdout=subprocess.PIPE, text=True) as target:
        for step in range(8):
            with running(RELEASE, "record", "--engine", engine, "-F", 9999, "-p", target.pid):
                time.sleep(0.01 + step * 0.04)
        assert target.communicate(timeout=60)[0] == "0 signals missing\n"
        assert target.returncode == 7


@both_engines
def test_signals_and_the_exit_status_are_left_alone(engine):
    result = record("--engine", engine, "--", waiter(), "signals", 0.5, rate=4999)
    assert result.stdout == "0 signals missing\n"
    assert "exited with status 7" in result.stderr and "raise" in functions(result.stacks)


def test_ptrace_leaves_job_control_alone():
    def state():
        return pathlib.Path(f"/proc/{target.pid}/stat").read_text().split()[2]

    with running(shapes(), 30, "work") as target:
        with recording("--engine", "ptrace", "--wall", "-p", target.pid):
            for _ in range(5):
                target.send_signal(signal.SIGSTOP)
                assert os.WSTOPSIG(os.waitpid(target.pid, os.WUNTRACED)[1]) == signal.SIGSTOP
                time.sleep(0.05)
                assert state() in "Tt"
                target.send_signal(signal.SIGCONT)
                wait_until(lambda: state() == "R")


def test_a_launched_command_inherits_what_truestack_was_given():
    command = ["sh", "-c", "ulimit -n; grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd"]
    for engine in ("bpf", "ptrace"):
        assert record("--engine", engine, "--", *command).stdout == run(*command).stdout


@both_engines
@pytest.mark.parametrize("mode", ["threads", "forks"])
def test_a_storm_of_tasks(engine, mode):
    result = record("--engine", engine, "--", waiter(), mode)
    assert result.stdout.startswith("slept") and "exited" not in result.stderr
    # While the kernel copies a page of the stack after a fork, nothing can read it.
    assert engine == "ptrace" or share(result.stacks, is_complete,
                                       lambda stack: "do_wp_page_[k]" not in stack) >= 0.99


@both_engines
def test_an_exec_from_a_second_thread_is_followed(engine):
    stacks = record("--engine", engine, "--", waiter(), "exec", shapes(), 0.2, "realigned").stacks
    assert share(stacks, lambda stack: stack[:2] == ("shapes", "_start")
                 and "realigned" in stack) > 0.8


@both_engines
def test_a_second_thread_that_execs_is_sampled_though_the_first_has_had_more_cpu(engine):
    script = ("import os, sys, threading, time\n"
              "while time.thread_time() < 1: pass\n"
              "threading.Timer(0.05, os.execv, [sys.argv[1], sys.argv[1:]]).start()")
    stacks = record("--engine", engine, "--", "/usr/bin/python3", "-c", script,
                    shapes(), 0.5, "realigned").stacks
    assert any("realigned" in stack for stack in stacks)


@both_engines
def test_a_reused_pid_is_a_stranger(engine):
    script = f"""
        sh -c 'read go < gate; {shapes()} 0.1 thread & echo $! > child; wait
               echo > back; read go < end' & root=$!
        {RELEASE} record --engine {engine} -F 999 -o out.folded -p $root & profiler=$!
        until grep -q '^271 ' /proc/$profiler/syscall; do sleep 0.01; done
        echo > gate; read go < back; sleep 0.5
        read child < child; echo $((child - 1)) > /proc/sys/kernel/ns_last_pid
        {shapes()} 0.3 realigned & [ $! = $child ]; wait $!
        echo > end; wait $profiler"""
    for name in "gate", "back", "end":
        os.mkfifo(name)
    run("unshare", "--pid", "--fork", "--mount-proc", "sh", "-ec", script)
    assert functions(recorded()) & {"thread_main", "realigned"} == {"thread_main"}


def test_ptrace_counts_the_cpu_time_that_it_missed():
    def cpu_seconds():
        return int(pathlib.Path(f"/proc/{target.pid}/schedstat").read_text().split()[0]) / 1e9

    def let_run(seconds):
        end = cpu_seconds() + seconds
        wait_until(lambda: cpu_seconds() > end)

    with running(shapes(), 60, "work") as target:
        let_run(0.05)
        began = cpu_seconds()
        with recording("--engine", "ptrace", "-p", target.pid) as profiler:
            await_stops(target.pid, 10)
            profiler.send_signal(signal.SIGSTOP)
            let_run(0.5)
            profiler.send_signal(signal.SIGCONT)
            await_stops(target.pid, 10)
            profiler.terminate()
            samples, lost = map(int, re.search(r"(\d+) samples.* (\d+) lost",
                                               profiler.stderr.read()).groups())
        assert lost >= 0.4 * 999 and samples + lost <= (cpu_seconds() - began) * 999 + 1


def test_every_sample_is_recorded_or_counted_as_lost():
    """truestack is stopped while deep stacks overflow its ring."""
    with recording("--", shapes(), 1.5, "deep") as profiler:
        profiler.send_signal(signal.SIGSTOP)
        children = pathlib.Path(f"/proc/{profiler.pid}/task/{profiler.pid}/children")
        child = children.read_text().split()[0]
        wait_until(lambda: pathlib.Path(f"/proc/{child}/stat").read_text().split()[2] == "Z", 60)
        profiler.send_signal(signal.SIGCONT)
        samples, lost = map(int, re.search(r"(\d+) samples.* (\d+) lost",
                                           profiler.stderr.read()).groups())
    assert lost > 0 and samples == sum(recorded().values())
    assert samples + lost == pytest.approx(1.5 * 999, rel=0.2)


def test_a_program_cut_short_under_us_harms_nobody():
    library = shutil.copy(compiled("plugin.c", "-O2", "-shared", "-fPIC", "-DNAME=first",
                                   "-DPADDING=8", name="first.so"), "./cut.so")
    script = f"{compiled('plugin_host.c', '-O2')} 1 0.1 {library} {library}; : > {library}"
    stacks = record("--", "sh", "-c", script).stacks
    assert share(stacks, lambda stack: "with_first" in stack or "with_second" in stack) > 0.8


def test_a_full_disk_does_not_lose_the_profile(tmp_path):
    os.mkdir("small")
    script = (f"mount -t tmpfs -o size=4k none small; head -c 4096 /dev/zero > small/old.folded; "
              f"TMPDIR={tmp_path} {TRUESTACK} record -o small/old.folded -- {shapes()} 0.2 work; "
              "echo $? $(wc -c < small/old.folded)")
    result = run("unshare", "-m", "sh", "-c", script)
    assert result.stdout == "1 4096\n" and "No space left" in result.stderr
    saved = re.search(r"is in (\S+) instead", result.stderr)[1]
    assert "work;spin" in truestack("report", saved, "--format", "folded", "-o", "-").stdout


@pytest.mark.parametrize("arguments, status, message", [
    (["-p", 4194303], 1, "no such process: 4194303"),
    (["-o", "nowhere/x.svg", "--", "touch", "ran"], 1, "cannot write nowhere/x.svg"),
    (["-o", "x.unknown", "--", "touch", "ran"], 2, ".folded"),
    (["--", "no-such-command"], 1, "command not found"),
    (["--cgroup", "no/such/group"], 1, "no such cgroup"),
    (["--cgroup", "no/such/group", "--cgroup", "nor/this"], 2, "only one container"),
    (["-F", 0, "--", "touch", "ran"], 2, "-F takes"),
    (["--of-cpu", "--", "touch", "ran"], 2, "did you mean '--off-cpu'"),
    (["touch", "ran"], 2, "goes after '--'"),
    (["-a", "--", "touch", "ran"], 2, "only one target"),
    ([], 2, "give a target"),
])
def test_a_mistake_is_found_before_anything_runs(arguments, status, message):
    result = truestack("record", *arguments, status=status)
    assert message in result.stderr and result.stderr.count("error") == 1
    assert os.listdir() == []


@pytest.mark.parametrize("field, value", [(0x28, 1 << 40), (0x3c, 0xffff)])
def test_damaged_section_headers_get_one_message(field, value):
    data = bytearray(shapes().read_bytes())
    size = 8 if field == 0x28 else 2
    data[field:field + size] = value.to_bytes(size, "little")
    pathlib.Path("damaged").write_bytes(data)
    os.chmod("damaged", 0o755)
    result = record("--", "./damaged", 0.1, "work")
    assert len([line for line in result.stderr.splitlines() if "damaged" in line]) == 1
    assert share(result.stacks, is_complete) >= 0.99


def test_without_privileges_ptrace_steps_in(open_folder):
    result = record("--", "./shapes", 0.2, "realigned", binary="./truestack", **NOBODY)
    assert len([line for line in result.stderr.splitlines() if "ptrace" in line]) == 1
    assert share(result.stacks, lambda stack: stack[1] == "_start" and "realigned" in stack) > 0.9


def test_missing_privileges_are_explained(open_folder):
    refused = truestack("record", "--engine", "bpf", "--", "true", binary="./truestack", status=1,
                        **NOBODY)
    assert "root" in refused.stderr and "CAP_BPF" in refused.stderr
    with running("sleep", 30) as target:
        refused = truestack("record", "-p", target.pid, binary="./truestack", status=1, **NOBODY)
    assert "no permission" in refused.stderr and "run as root" in refused.stderr


def test_two_capabilities_are_enough_for_ones_own_programs(open_folder):
    capabilities = "+bpf,+perfmon"
    run("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", f"--inh-caps={capabilities}",
        f"--ambient-caps={capabilities}", "./truestack", "record", "--engine", "bpf", "-F", 999,
        "-o", "out.folded", "--", "./shapes", 0.2, "realigned")
    assert share(recorded(), lambda stack: stack[1] == "_start" and "realigned" in stack) > 0.9
