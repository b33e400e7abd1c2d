"""`record --alloc`, against what programs say they have allocated, and against other profilers."""
import json
import os
import pathlib
import re
import subprocess

import pytest

from harness import (RELEASE, TRUESTACK, compiled, conda, is_complete, need, needs_root,
                     parse_folded, record, run, running, script_names, share, truestack, wait_until)

pytestmark = needs_root
LIBRARIES = {
    "jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4",
    "mimalloc": "libmimalloc.so.2"
}
# A sample stands for up to 512 KiB.
SLACK = 6 << 20
LEAKY = """if True:
    import zlib
    kept = []
    def parse(): return bytes(90000)
    def remember(): kept.append(bytes(10000))
    def compress(): zlib.compress(b"x")
    for round in range(12000):
        parse(); remember()
        if round % 100 == 0: compress()
    import os; os._exit(0)"""


def program(allocator="glibc"):
    if allocator == "musl":
        return compiled("allocations.cc", "-O2", "-fno-exceptions", cc="musl-gcc", name="with_musl")
    linked = ["-Wl,--no-as-needed", f"-l:{LIBRARIES[allocator]}"] if allocator in LIBRARIES else []
    if linked and LIBRARIES[allocator] not in run("ldconfig", "-p").stdout:
        pytest.skip(f"needs {LIBRARIES[allocator]}")
    return compiled("allocations.cc", "-O2", "-pthread", *linked,
                    *["-static"] * (allocator == "static"), cc="g++")


def values(sample_type, *files):
    return parse_folded(
        truestack("report", "--format", "folded", "--sample-type", sample_type, *files).stdout)


def in_function(stacks, name):
    return sum(count for stack, count in stacks.items()
               if name in stack or name in script_names(stack))


def check_account(account):
    truth = {
        name: (int(allocated), int(in_use))
        for name, allocated, in_use in map(str.split, account.splitlines())
    }
    allocated, in_use = values("alloc_space"), values("inuse_space")
    assert len(truth) >= 8 and share(allocated, is_complete) > 0.99
    for name, expected in truth.items():
        # Each function runs once, so only its first and last stretch of bytes are left to chance.
        assert in_function(allocated, name) == pytest.approx(expected[0], abs=2 << 20), name
        assert in_function(in_use, name) == pytest.approx(expected[1],
                                                          abs=SLACK if expected[1] else 8192), name
    assert in_function(values("alloc_objects"), "by_malloc") == pytest.approx(40000, rel=0.05)
    assert in_function(values("inuse_objects"), "leak") == pytest.approx(16000, rel=0.05)


@pytest.mark.parametrize("allocator", ["glibc", "static", "musl", *LIBRARIES])
def test_each_way_to_allocate_counts_once(allocator):
    """Debian's mimalloc aborts where operator new should throw."""
    environment = {**os.environ, **({"NEW_ABORTS": "1"} if allocator == "mimalloc" else {})}
    result = truestack("record", "--alloc", "--", program(allocator), env=environment)
    assert "warning" not in result.stderr and " 0 lost" in result.stderr
    assert "killed" not in result.stderr
    check_account(result.stdout)


def test_a_process_that_is_already_running():
    with running(program(), "wait", stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                 text=True) as target:
        with running(TRUESTACK, "record", "--alloc", "-p", target.pid, stderr=subprocess.PIPE,
                     text=True) as profiler:
            wait_until(lambda: pathlib.Path(f"/proc/{profiler.pid}/syscall").read_text().startswith(
                "271 "))
            account = target.communicate("\n")[0]
            said = profiler.communicate()[1]
    check_account(account)
    assert re.search(r"Where the memory still in use was allocated.*\n +[\d.]+% +leak ", said)
    assert re.search(r"probes were hit \d+ times, which cost the target about [\d.]+ s", said)


def test_a_leak_of_a_tenth_is_at_the_top_with_its_script_frames():
    stacks = record("--alloc", "--sample-type", "inuse_space", "--", "/usr/bin/python3", "-c",
                    LEAKY).stacks
    assert script_names(max(stacks, key=stacks.get)) == ("<module>", "remember")
    assert in_function(stacks, "remember") == pytest.approx(12000 * 10033, rel=0.3)
    assert in_function(stacks, "parse") == 0


def test_each_interval_has_all_that_is_in_use():
    script = "import time\ndef load(): return bytes(50 << 20)\nkept = load(); time.sleep(1.2)"
    truestack("record", "--alloc", "--rotate", "--interval", 0.5, "-o", "part.pb.gz", "--",
              "/usr/bin/python3", "-c", script)
    parts = sorted(pathlib.Path().glob("part-*"))
    assert in_function(values("alloc_space", *parts), "load") == pytest.approx(50 << 20, rel=0.01)
    assert sum(in_function(values("inuse_space", part), "load") >= 50 << 20 for part in parts) >= 2


def test_a_stripped_allocator_is_named(monkeypatch):
    monkeypatch.setenv("TRUESTACK_CACHE_DIR", "empty")  # the usual one may have its symbols
    run("strip", "-o", "stripped", program("static"))
    assert "no symbol for malloc" in record("--alloc", "--", "./stripped").stderr
    with running("./stripped", "wait", stdin=subprocess.PIPE) as target:
        wait_until(lambda: os.readlink(f"/proc/{target.pid}/exe").endswith("stripped"))
        assert "page-faults" in truestack("record", "--alloc", "-p", target.pid, status=1).stderr


@pytest.mark.parametrize("options, said", [(["--alloc", "--wall"], "only one"),
                                           (["--alloc", "--engine", "ptrace"], "BPF"),
                                           (["--sample-type", "inuse_space"], "goes with --alloc"),
                                           (["--alloc", "--sample-type", "inuse"], "inuse_space")])
def test_a_mistake_is_refused(options, said):
    assert said in truestack("record", *options, "--", "true", status=2).stderr


@pytest.mark.slow
def test_a_full_table_is_said_and_counted():
    said = truestack("record", "--alloc", "--", compiled("endless_heap.c", "-O2"),
                     binary=RELEASE).stderr
    missing = int(re.search(r"was full, so (\d+) sampled ones are missing", said)[1])
    lost = int(re.search(r"(\d+) lost", said.splitlines()[-1])[1])
    assert in_function(values("inuse_objects"), "je_malloc") + missing + lost == 400000


@pytest.mark.slow
def test_totals_are_those_of_heaptrack():
    """It does not see mmap."""
    run(need("heaptrack"), "-o", "peer", program())
    sizes = {}
    for kind in "allocations", "leaked":
        run("heaptrack_print", "--flamegraph-cost-type", kind, "-F", "peer.folded", "-H", "sizes",
            next(pathlib.Path().glob("peer.[gz]*")))
        sizes[kind] = sum(parse_folded(pathlib.Path("peer.folded").read_text()).values())
    allocated = sum(
        int(size) * int(count)
        for size, count in map(str.split,
                               pathlib.Path("sizes").read_text().splitlines()))
    truestack("record", "--alloc", "--", program())
    ours = {
        kind: sum(count for stack, count in values(kind).items()
                  if "by_mmap" not in stack and "main" in stack)
        for kind in ("alloc_space", "alloc_objects", "inuse_space")
    }
    print(ours, allocated, sizes)
    assert ours == pytest.approx({"alloc_space": allocated, "alloc_objects": sizes["allocations"],
                                  "inuse_space": sizes["leaked"]}, rel=0.1)


@pytest.mark.wide
def test_totals_are_those_of_memray():
    python = conda("python=3.12", "memray") / "python3"
    pathlib.Path("leaky.py").write_text(LEAKY.replace("os._exit(0)", ""))
    run(python, "-m", "memray", "run", "-o", "peer.bin", "leaky.py")
    run(python, "-m", "memray", "stats", "--json", "-o", "peer.json", "peer.bin")
    truestack("record", "--alloc", "--", python, "leaky.py")
    ours, peers = sum(values("alloc_space").values()), json.loads(
        pathlib.Path("peer.json").read_text())["total_bytes_allocated"]
    print(ours, peers)
    assert ours == pytest.approx(peers, rel=0.1)
