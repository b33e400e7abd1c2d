"""-a, --cgroup and containers. -a runs only inside a PID namespace of the test's own."""
import os
import pathlib
import shutil

import pytest

from harness import (TRUESTACK, compiled, is_complete, needs_root, parse_folded, record, run,
                     running, share, truestack, wait_until)

pytestmark = needs_root
IN_NAMESPACE = ("unshare", "--pid", "--fork", "--kill-child", "--mount-proc")
AWAIT_SAMPLING = "until grep -q '^271 ' /proc/$profiler/syscall; do sleep 0.01; done"


def shapes(*flags):
    return compiled("shapes.c", "-O2", "-pthread", *flags)


def shapes_in(stacks):
    return {frame for stack in stacks for frame in stack} & {"realigned", "thread_main", "child"}


def stored(*filters):
    return parse_folded(truestack("report", "out.pb.gz", "--format", "folded", "-o", "-",
                                  *filters).stdout)


@pytest.mark.parametrize("engine", ["bpf", "ptrace"])
def test_all_means_the_pid_namespace(engine):
    script = f"""
        {shapes()} 30 realigned & echo $!
        {TRUESTACK} record --engine {engine} -a -F 499 -o out.pb.gz & profiler=$!
        {AWAIT_SAMPLING}
        unshare --pid --fork {shapes()} 0.3 thread
        kill -TERM $profiler; wait $profiler"""
    with running(shapes(), 30, "child"):
        inner_pid = run(*IN_NAMESPACE, "sh", "-ec", script).stdout.strip()
    assert shapes_in(stored()) == {"realigned", "thread_main"}
    assert shapes_in(stored("--pid", inner_pid)) == {"realigned"}
    assert share(stored(), is_complete, lambda stack: stack[0] == "shapes") >= 0.99


@pytest.fixture
def cgroup():
    mount = next(line.split()[1] for line in open("/proc/mounts") if " cgroup2 " in line)
    folder = pathlib.Path(mount, f"truestack-test-{os.getpid()}")
    (folder / "inner").mkdir(parents=True)
    yield folder
    (folder / "cgroup.kill").write_text("1")
    wait_until(lambda: "populated 0" in (folder / "cgroup.events").read_text())
    (folder / "inner").rmdir()
    folder.rmdir()


@pytest.mark.parametrize("engine", ["bpf", "ptrace"])
def test_a_cgroup_has_its_members_old_and_new(cgroup, engine):
    script = f"""
        sh -c 'echo $$ > {cgroup}/cgroup.procs; exec {shapes()} 30 realigned' > /dev/null 2>&1 &
        {TRUESTACK} record --engine {engine} --cgroup {cgroup} -F 499 -o out.pb.gz & profiler=$!
        {AWAIT_SAMPLING}
        sh -c 'echo $$ > {cgroup}/inner/cgroup.procs; exec {shapes()} 0.3 thread'
        {shapes()} 0.1 child
        kill -TERM $profiler; wait $profiler"""
    run("sh", "-ec", script)
    assert shapes_in(stored()) == {"realigned", "thread_main"}
    assert f"/{cgroup.name}/inner".encode() in run("zcat", "out.pb.gz", text=False).stdout


def test_a_container_has_its_own_files(tmp_path):
    """On the host, the same path is another program."""
    (tmp_path / "root" / tmp_path.relative_to("/")).mkdir(parents=True)
    shutil.copy(shapes("-static"), f"root/{tmp_path}/program")
    shutil.copy(compiled("vm.c", "-O2", "-static"), "program")
    stacks = record("--", *IN_NAMESPACE, "chroot", "root", tmp_path / "program", 0.2,
                    "realigned").stacks
    assert share(stacks, lambda stack: stack[1] == "_start" and "realigned" in stack,
                 lambda stack: stack[0] == "program") > 0.9


def test_two_files_of_an_overlay_with_one_inode_number_keep_their_names():
    script = "mkdir merged; "
    for layer in ("upper", "lower"):
        program = compiled("shapes.c", "-O2", "-pthread", f"-Dspin=spin_{layer}", name=layer)
        script += f"mkdir {layer}; mount -t tmpfs none {layer}; cp {program} {layer}/{layer}; "
    script += ("mount -t overlay -o lowerdir=upper:lower,xino=off none merged; "
               "merged/upper 0.1 work; merged/lower 0.1 work")
    stacks = record("--", "unshare", "-m", "sh", "-ec", script).stacks
    assert {(stack[0], frame) for stack in stacks for frame in stack if frame.startswith("spin_")
            and not frame.endswith("]")} == {("upper", "spin_upper"), ("lower", "spin_lower")}


def test_files_on_an_overlay_are_walked_in_the_kernel():
    """Frames this large do not fit in the copy that user space would get."""
    for folder in ("lower", "other", "merged"):
        os.mkdir(folder)
    shutil.copy(shapes(), "lower")
    script = ("mount -t overlay -o lowerdir=lower:other none merged; "
              "exec merged/shapes 0.4 work huge_frames")
    stacks = record("--", "unshare", "-m", "sh", "-ec", script).stacks
    assert share(stacks, lambda stack: stack[1] == "_start", lambda stack: "descend" in stack) == 1
