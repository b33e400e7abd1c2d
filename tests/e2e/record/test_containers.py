"""Containers, pods and units by name, and a memory limit.

crun makes the containers, in a PID namespace whose /run, /var/lib and /var/log are its own. The
test writes the files that Docker, containerd, CRI-O, Podman and the kubelet would leave there.
"""
import json
import os
import pathlib
import re
import shutil
import subprocess

import pytest

from harness import (RELEASE, ROOT, TRUESTACK, compiled, is_complete, need, needs_root,
                     parse_folded, run, running, share, static, truestack, wait_until)
from pyroscope_rules import Pyroscope
from stand_in import serving

pytestmark = needs_root
TOP = f"truestack-test-{os.getpid()}"
KEYS = ("container", "pod", "namespace", "unit")
# crun does not run on a mixture of the two versions of cgroups. A unit leads its own session, as
# under systemd: the scheduler shares the CPUs by session, and the containers would starve it.
SET_UP = """
mount -t tmpfs none /run; for at in lib log; do mount -t tmpfs none /var/$at; done
mount -t tmpfs none /sys/fs/cgroup
mount -t cgroup2 none /sys/fs/cgroup; cp -r files/. /; export no_proxy='*'
start() { mount -t overlay -o lowerdir=$1/empty:image none $1/rootfs; crun run -d -b $1 $1; }
await() { until grep -q '^271 ' /proc/$1/syscall; do kill -0 $1; sleep 0.01; done; }
member() { at=/sys/fs/cgroup/$1; mkdir -p $at; setsid sh -c "echo 0 >$at/cgroup.procs; exec $2" & }
"""


def long_id(digit):
    return digit * 64


def put(path, content=""):
    path = pathlib.Path(f"files{path}")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def bundle(name, cgroup, seconds=60, environment=(), annotations={}):
    """Gives the command that starts it. Its program has the container's name."""
    for folder in "rootfs", "empty", "../image/proc", "../image/dev":
        os.makedirs(f"{name}/{folder}", exist_ok=True)
    shutil.copy(compiled("shapes.c", "-O2", "-pthread", "-static"), f"image/{name}")
    pathlib.Path(name, "config.json").write_text(json.dumps({
        "ociVersion": "1.0.0", "root": {"path": "rootfs"}, "annotations": annotations,
        "process": {"args": [f"/{name}", str(seconds), "work"], "cwd": "/",
                    "env": list(environment)},
        "mounts": [{"destination": "/proc", "type": "proc", "source": "proc"},
                   {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"}],
        "linux": {"cgroupsPath": f"/{TOP}/{cgroup}",
                  "namespaces": [{"type": kind} for kind in ("pid", "mount", "uts")]}}))
    return f"start {name} >/dev/null\n"


@pytest.fixture
def on_host():
    """Runs a script as the first process of a host."""
    need("crun")
    os.mkdir("files")
    yield lambda script, **options: run("unshare", "--pid", "--fork", "--kill-child",
                                        "--mount-proc",
                                        "sh", "-ec", SET_UP + script, **options)
    mount = next(line.split()[1] for line in open("/proc/mounts") if " cgroup2 " in line)
    wait_until(lambda: not os.path.exists(f"{mount}/{TOP}") or not run(
        "find", f"{mount}/{TOP}", "-depth", "-type", "d", "-delete", status=None).returncode)


def many_workloads():
    """The script that starts them, and the labels that each program should get."""
    pod = "kubepods.slice/kubepods-pod12_ab.slice"
    put(f"/var/lib/docker/containers/{long_id('a')}/config.v2.json", {"Name": "/web"})
    put(f"/run/containerd/io.containerd.runtime.v2.task/k8s.io/{long_id('b')}/config.json",
        {"annotations": {"io.kubernetes.cri.container-name": "api",
                         "io.kubernetes.cri.sandbox-name": "api-7d", "other": "",
                         "io.kubernetes.cri.sandbox-namespace": "shop"}})
    put(f"/run/containers/storage/overlay-containers/{long_id('c')}/userdata/config.json",
        {"annotations": {"io.kubernetes.container.name": "api", "io.kubernetes.pod.name": "api-9f",
                         "io.kubernetes.pod.namespace": "test"}})
    put("/var/lib/containers/storage/overlay-containers/containers.json",
        [{"id": long_id("0"), "names": ["other"]}, {"id": long_id("d"), "names": ["db"]}])
    put(f"/var/log/containers/api-7d_shop_side-car-{long_id('e')}.log")
    put(f"/var/lib/docker/containers/{long_id('f')}/config.v2.json", '{"Name": "/half wri')
    script = (bundle("docker", f"docker-{long_id('a')}.scope")
              + bundle("containerd", f"{pod}/cri-containerd-{long_id('b')}.scope")
              + bundle("crio", f"kubepods/pod34-cd/crio-{long_id('c')}")
              + bundle("podman", f"machine.slice/libpod-{long_id('d')}.scope/container")
              + bundle("kubelet", f"{pod}/{long_id('e')}")
              + bundle("unknown", long_id("f"), environment=[
                  "KUBERNETES_SERVICE_HOST=x", "HOSTNAME=job-1", "POD_NAMESPACE=batch"])
              + bundle("bare", "anywhere")
              + "cp image/bare served\n"
              + f"member {TOP}/system.slice/cron.service './served 60 work'\n")
    return script, {
        "docker": {"container": "web"}, "podman": {"container": "db"},
        "bare": {"container": "bare"},
        "containerd": {"container": "api", "pod": "api-7d", "namespace": "shop"},
        "crio": {"container": "api", "pod": "api-9f", "namespace": "test"},
        "kubelet": {"container": "side-car", "pod": "api-7d", "namespace": "shop"},
        "unknown": {"container": "f" * 12, "pod": "job-1", "namespace": "batch"},
        "served": {"unit": "cron.service"}}


def labels_by_program(path):
    grouping = [word for key in KEYS for word in ("--group-by", key)]
    stacks = parse_folded(truestack("report", path, "--format", "folded", *grouping).stdout)
    return {(stack[0], *sorted(re.findall(r"\[(\w+)=([^];]+)\]", ";".join(stack))))
            for stack in stacks if "spin" in stack and is_complete(stack)}


def test_each_workload_has_its_labels_and_its_service(on_host):
    script, expected = many_workloads()
    rules = Pyroscope()
    with serving(rules.judge) as server:
        on_host(f"{script} {TRUESTACK} record -a -F 499 -d 1 -o out.pb.gz --push {server.url}")
    assert labels_by_program("out.pb.gz") == {(name, *sorted(labels.items()))
                                              for name, labels in expected.items()}
    assert {dict(series)["comm"]: dict(series)["service_name"]
            for series in rules.series}.items() >= {
        "docker": "web", "containerd": "shop/api", "crio": "test/api", "served": "cron"}.items()


@pytest.mark.slow
def test_a_target_by_name(on_host):
    script, _ = many_workloads()
    targets = {"--container web": {"docker"}, "--container dddd": {"podman"},
               "--container api-7d": {"containerd", "kubelet"}, "--container api-9f/api": {"crio"},
               "--container bare --engine ptrace": {"bare"}, "--unit cron": {"served"},
               "-p unknown": {"unknown"}}
    for number, target in enumerate(targets):
        script += f"{RELEASE} record {target} -F 499 -d 0.3 -o {number}.folded\n"
    result = on_host(f"""{script}
        {TRUESTACK} record --container api || echo $?; {TRUESTACK} record --unit nothing || echo $?
        {TRUESTACK} dump --json -p docker""")
    for number, programs in enumerate(targets.values()):
        stacks = parse_folded(pathlib.Path(f"{number}.folded").read_text())
        assert {stack[0] for stack in stacks} == programs
    assert "api-7d/api (bbbbbbbbbbbb)" in result.stderr
    assert "running here: cron.service" in result.stderr
    *statuses, dumped = result.stdout.splitlines()
    assert statuses == ["1", "1"] and json.loads(dumped)["labels"]["container"] == "web"


def test_a_container_that_comes_later_is_named_and_its_end_ends_the_recording(on_host):
    on_host(f"""{TRUESTACK} record -a -F 499 -o all.pb.gz & all=$!
        await $all
        {bundle("late", "late")}
        {TRUESTACK} record --container late -o late.folded & one=$!
        await $one
        sleep 0.3; crun delete -f late; wait $one; kill $all; wait $all""")
    stacks = parse_folded(truestack("report", "all.pb.gz", "--format", "folded", "--where",
                                    "container=late").stdout)
    assert share(stacks, lambda stack: "spin" in stack) > 0.8


@pytest.mark.wide
def test_the_privileges_of_the_daemon_set_are_enough(on_host):
    """As in a pod, it has the host's processes, and a cgroup namespace and a root of its own."""
    script, expected = many_workloads()
    added = re.search(r"add: \[(.*)\]", (ROOT / "packaging/daemonset.yaml").read_text())[1]
    bundle("agent", "kubepods/agent")
    config = json.loads(pathlib.Path("agent/config.json").read_text())
    config["process"].update(
        args="/truestack record -a -F 499 -d 1 -o /cache/out.pb.gz".split(), noNewPrivileges=True,
        env=["TRUESTACK_CACHE_DIR=/cache/truestack"],
        capabilities=dict.fromkeys(("bounding", "effective", "permitted"),
                                   [f"CAP_{name}" for name in added.split(", ")]))
    config["linux"]["namespaces"] = [{"type": "mount"}, {"type": "cgroup"}, {"type": "network"}]
    config["root"] = {"path": "rootfs", "readonly": True}
    config["mounts"] += [
        {"destination": "/sys", "type": "sysfs", "source": "sysfs", "options": ["ro"]},
        {"destination": "/sys/fs/cgroup", "source": "/sys/fs/cgroup", "options": ["bind", "ro"]},
        {"destination": "/cache", "source": os.getcwd(), "options": ["bind"]}]
    pathlib.Path("agent/config.json").write_text(json.dumps(config))
    shutil.copy(static("x86_64"), "agent/rootfs/truestack")
    result = on_host(f"{script} crun run -b agent agent")
    assert "warning" not in result.stderr and "ptrace" not in result.stderr
    assert labels_by_program("out.pb.gz") == {(name, *sorted(labels.items()))
                                              for name, labels in expected.items()}


@pytest.fixture
def limited():
    """A memory cgroup of either version, and a function that gives a command to run in it."""
    own = re.search(r":memory:(.*)", pathlib.Path("/proc/self/cgroup").read_text())
    folder = pathlib.Path(f"/sys/fs/cgroup/memory{own[1]}" if own else "/sys/fs/cgroup", TOP)
    folder.mkdir()

    def within(megabytes):
        (folder / ("memory.limit_in_bytes" if own else "memory.max")).write_text(f"{megabytes}M")
        return "sh", "-c", f'echo 0 >{folder}/cgroup.procs; exec "$@"', "sh"

    yield within
    folder.rmdir()


@pytest.mark.slow
@pytest.mark.parametrize("megabytes, is_whole", [(130, True), (60, False)])
def test_under_a_memory_limit_it_is_not_killed(limited, megabytes, is_whole):
    """Without a limit, clang's libraries take 160 MB."""
    source = pathlib.Path("big.c")
    source.write_text("".join(f"int f{n}(int x) {{ return x * {n} / (x + 3); }}"
                              for n in range(3000)))
    with running("sh", "-c", f"sleep 1; while :; do {need('clang')} -O2 -c big.c; done",
                 stdout=subprocess.DEVNULL) as target:
        result = run(*limited(megabytes), RELEASE, "record", "-p", target.pid, "-d", 6, "-o",
                     "out.folded", env={**os.environ, "TRUESTACK_CACHE_DIR": "cold"})
    stacks = parse_folded(pathlib.Path("out.folded").read_text())
    assert ("the memory limit does not leave" not in result.stderr) == is_whole
    assert share(stacks, lambda stack: any("llvm::" in frame for frame in stack)) > 0.3
    assert (share(stacks, is_complete) > 0.95) == is_whole
