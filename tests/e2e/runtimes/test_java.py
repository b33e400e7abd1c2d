"""HotSpot's frames, against the backtraces that the JVM gives of itself."""
import contextlib
import functools
import itertools
import json
import pathlib
import re
import subprocess
import zipfile

import pytest

import guest
from harness import (PROGRAMS, RELEASE, TRUESTACK, compiled, conda, is_complete, need, needs_root,
                     parse_folded, record, run, running, script_frames, script_names, share,
                     single_step, truestack)
from java_backtraces import QUIET, STEPPED_FLAGS, TIERS, check_against_backtraces, is_whole
from releases import wide

pytestmark = needs_root
slow = pytest.mark.slow
SOURCES = PROGRAMS / "java"
SYSTEM_JDK = pathlib.Path("/usr/lib/jvm/java-17-openjdk-amd64")
CONDA_JDKS = ["conda-11", "conda-17", "conda-21", "conda-25"]
EACH_VERSION = ["debian-17", pytest.param("conda-25", marks=slow), *wide("conda-11", "conda-21")]
both_engines = pytest.mark.parametrize("engine", ["bpf", "ptrace"])


def home(jdk):
    if jdk == "debian-17":
        need(SYSTEM_JDK / "bin" / "javac")
        return SYSTEM_JDK
    folder = conda(f"openjdk={jdk.removeprefix('conda-')}").parent
    return folder if jdk == "conda-8" else folder / "lib" / "jvm"


def native_part(*flags, name):
    include = home("debian-17") / "include"
    return compiled("java/chains.c", "-O2", f"-I{include}", f"-I{include}/linux", *flags, name=name)


@functools.lru_cache(maxsize=None)
def built():
    """The folder of the classes and their native library."""
    folder = native_part("-shared", "-fPIC", name="libchains.so").parent
    run(home("debian-17") / "bin" / "javac", "-encoding", "UTF-8", "--release", 11, "-d", folder,
        SOURCES / "Chains.java", SOURCES / "Plugin.java")
    return folder


@pytest.fixture(autouse=True)
def file_names_in_utf8(monkeypatch):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")


def paths():
    return f"-Djava.class.path={built()}", f"-Djava.library.path={built()}", "-XX:-UsePerfData"


@contextlib.contextmanager
def chains(jdk, mode, *flags):
    """The process id of a JVM that has written its backtraces."""
    with running(home(jdk) / "bin" / "java", *paths(), *flags, "Chains", mode, 300,
                 stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        assert "ready\n" in process.stderr
        yield process.pid


def attached(jdk, mode, *flags, engine="bpf", seconds=0.7, binary=RELEASE):
    with chains(jdk, mode, *flags) as pid:
        result = record("--engine", engine, "--lines", "-d", seconds, "-p", pid,
                        rate=4999 if engine == "bpf" else 999, binary=binary)
    assert "warning: libjvm" not in result.stderr
    return result.stacks


def check_rounds(stacks):
    assert not check_against_backtraces(stacks), "these backtraces were never seen"
    for stack in filter(lambda stack: "Chains.fromC" in script_names(stack), stacks):
        names = ";".join(frame.split(" (")[0] for frame in stack)
        assert re.search(r"JavaMain;.*;Chains.throughC;Java_Chains_throughC;call_back;"
                         r"jni_CallStaticIntMethod;.*Chains.fromC", names) or not is_complete(stack)


@both_engines
def test_it_needs_no_flags(engine):
    check_rounds(attached("debian-17", "rounds", engine=engine, seconds=1.5, binary=TRUESTACK))


@slow
@pytest.mark.parametrize("jdk", CONDA_JDKS)
def test_each_version(jdk):
    check_rounds(attached(jdk, "rounds"))


@slow
@pytest.mark.parametrize("jdk, flag", [
    ("conda-11", "-Xint"), ("conda-25", "-Xint"), ("conda-21", "-XX:TieredStopAtLevel=3"),
    ("conda-25", "-XX:-TieredCompilation"), ("conda-21", "-XX:+UseZGC"),
    ("conda-25", "-XX:+UseCompactObjectHeaders"), ("debian-17", "-XX:+PreserveFramePointer")])
def test_each_way_to_run(jdk, flag):
    check_rounds(attached(jdk, "rounds", flag))


@pytest.mark.parametrize("tier", [pytest.param(tier, marks=[] if tier == "mixed" else slow)
                                  for tier in TIERS])
@pytest.mark.parametrize("jdk", EACH_VERSION)
@pytest.mark.slow
def test_it_is_right_at_every_instruction(jdk, tier):
    rounds, *flags = TIERS[tier]
    stacks = single_step("--lines", "--", native_part(name="chains"),
                         home(jdk) / "lib" / "server" / "libjvm.so", "stepped", rounds, *paths(),
                         *STEPPED_FLAGS, *flags)
    assert sum(stacks.values()) > 500
    check_against_backtraces(stacks, whole=1)


@pytest.mark.parametrize("jdk", EACH_VERSION)
def test_a_deoptimised_frame_keeps_its_inlined_calls_and_lines(jdk):
    check_against_backtraces(attached(jdk, "deoptimised", "-Xbatch", QUIET,
                                      "-XX:CompileCommand=dontinline,Chains::invalidate"))


@pytest.mark.parametrize("jdk", EACH_VERSION)
@pytest.mark.slow
def test_no_name_is_stale_while_classes_and_code_are_freed(jdk):
    stacks = attached(jdk, "churn", "-XX:+UseSerialGC", "-Xmx32m", "-XX:ReservedCodeCacheSize=3m",
                      "-Xlog:class+unload,codecache=debug:file=log", seconds=2)
    assert pathlib.Path("log").read_text().count("unloading class Plugin") > 6
    check_against_backtraces(stacks, whole=0.5)
    assert {name for stack in stacks for name in script_names(stack) if "work_" in name} == {
        f"Plugin.work_{number}" for number in range(3)}
    collecting = [stack for stack in stacks if "VMThread::run" in stack]
    assert collecting and not any(map(script_frames, collecting))


@slow
@pytest.mark.parametrize("jdk", ["conda-21", "conda-25"])
def test_a_virtual_thread_is_on_its_carrier_or_marked_as_cut(jdk):
    stacks = attached(jdk, "virtual")
    assert not check_against_backtraces(stacks, outside="jdk.internal.vm.Continuation.enter")
    assert share(stacks, lambda stack: "jdk.internal.vm.Continuation.run" in script_names(stack),
                 lambda stack: "Chains.round" in script_names(stack)) >= 0.99

    stacks = attached(jdk, "yielded")
    check_against_backtraces(stacks, whole=0)
    assert share(stacks, lambda stack: "virtual thread's older frames" in stack[1],
                 lambda stack: "Chains.round" in script_names(stack)) >= 0.99


def test_dump_and_wall_show_a_thread_that_sleeps():
    with chains("debian-17", "sleep") as pid:
        waits = record("--wall", "-d", 0.3, "-p", pid, binary=RELEASE).stacks
        dumped = truestack("dump", "--view", "mixed", "-p", pid, binary=RELEASE).stdout
    assert ("Chains.main", "Chains.sleep", "java.lang.Thread.sleep") in map(script_names, waits)
    assert all(map(is_whole, waits))
    assert re.search(r"JVM_Sleep.*\n.*Thread.sleep .*\n.*Chains.sleep .*\n.*Chains.main ", dumped)
    assert "CompileBroker::compiler_thread_loop" in dumped and "incomplete" not in dumped


def test_a_probe_has_the_java_frames_of_its_call():
    result = truestack("trace", "-x", built() / "libchains.so", "call_back", "--stack", "--json",
                       "--",
                       home("debian-17") / "bin" / "java", *paths(), "Chains", "rounds", 1.5,
                       binary=RELEASE)
    stacks = [json.loads(line)["stack"] for line in result.stdout.splitlines()]
    # The recipe can be loaded only once the JVM runs.
    stacks = list(itertools.dropwhile(
        lambda stack: stack[0] == "[incomplete: recipe not loaded yet]", stacks))
    # Code that is new in the JVM's last moment may be gone before its name is read.
    named = [stack for stack in stacks if "[unknown]_[j]" not in stack]
    assert len(named) >= max(16, 0.9 * len(stacks))
    for stack in named:
        names = [name for name in re.findall(r"Chains\.(\w+)", " ".join(stack)) if name != "java"]
        assert names in (["main", "rounds", "round", "throughC"],
                         ["throughC", "round", "rounds", "main"])


def test_a_launched_program_has_its_names(tmp_path, monkeypatch):
    monkeypatch.setenv("TRUESTACK_CACHE_DIR", str(tmp_path / "empty"))
    stacks = record("--lines", "--", home("debian-17") / "bin" / "java", *paths(), "Chains",
                    "rounds", 2,
                    binary=RELEASE).stacks
    assert not check_against_backtraces(stacks)


@slow
@pytest.mark.parametrize("jdk", ["debian-17", "conda-11", "conda-21", "conda-25"])
def test_javac_is_whole(jdk):
    with zipfile.ZipFile(home("conda-11") / "lib" / "src.zip") as sources:
        names = [name for name in sources.namelist()
                 if re.fullmatch(r"java.base/java/util/concurrent/\w+\.java", name)]
        sources.extractall(members=names)
    stacks = record("--", home(jdk) / "bin" / "javac", "-nowarn", "--patch-module",
                    "java.base=java.base",
                    "-d", "out", *names, rate=499, binary=RELEASE, status=None).stacks
    assert share(stacks, is_whole) >= 0.99
    assert share(stacks, lambda stack: "com.sun.tools.javac.Main.main" in script_names(stack),
                 script_frames) >= 0.8


@slow
@pytest.mark.parametrize("flags", [(), ("-XX:+PreserveFramePointer",)])
def test_an_unknown_version_gets_one_warning_and_native_frames(flags):
    run(home("conda-8") / "bin" / "javac", "-d", ".", PROGRAMS / "jit" / "Chain.java")
    result = record("--", home("conda-8") / "bin" / "java", *flags, "Chain", 1, binary=RELEASE)
    assert len(re.findall("HotSpot|perf map.*\n", result.stderr)) == 2
    assert result.stderr.count("is not known") == 1
    assert not any(map(script_frames, result.stacks))
    whole = share(result.stacks, is_complete, lambda stack: "[generated code]" in stack)
    assert whole > 0.9 if flags else whole == 0


@slow
def test_it_works_on_the_oldest_kernel():
    command = (f"LC_ALL=C.UTF-8 {SYSTEM_JDK}/bin/java -Djava.library.path=. -XX:+UseSerialGC "
               "Chains rounds 900 2>log & until grep -q ready log; do sleep 1; done; "
               "truestack record --engine bpf "
               "--lines -d 8 -p $! -o p.folded && cat backtraces && echo && cat p.folded")
    result = guest.run("6.1", {"java": command}, files=list(built().iterdir()))["java"]
    assert result.returncode == 0 and "warning: libjvm" not in result.stderr, result.stderr
    traces, folded = result.stdout.split("\n\n")
    pathlib.Path("backtraces").write_text(traces)
    check_against_backtraces(parse_folded(folded), whole=0.95)
