"""Labels of samples: the runtime's names for threads, Go's, OpenTelemetry's, and --tag."""
import os
import pathlib

import pytest

import harness
import test_java
import test_python
import test_ruby
from harness import (PROGRAMS, RELEASE, anonymous_copy, compiled, conda, need, needs_root,
                     parse_folded, record, run, script_names, share, truestack)
from releases import slow, wide

pytestmark = needs_root
PYTHON_THREADS = """
import threading, time
def spin():
    end = time.thread_time() + 0.2
    while time.thread_time() < end: pass
def first(): spin()
def second(): spin()
class Worker(threading.Thread):
    def run(self):
        vars(self)["extra"] = 1
        second()
for thread in threading.Thread(target=first, name="a name of over 15 bytes"), Worker(name="größe"):
    thread.start()
    thread.join()
"""


def groups_of(stacks, function):
    """The sets of labels on the samples in a function."""
    return {tuple(frame for frame in stack if frame.startswith("[") and "=" in frame)
            for stack in stacks if function in stack or function in script_names(stack)}


def check_threads(stacks, names):
    for function, name in names.items():
        assert share(stacks, lambda stack: stack[1] == f"[thread={name}]",
                     lambda stack: function in script_names(stack)) > 0.95


@pytest.mark.parametrize("version", ["debian", "3.13", *slow("3.8", "3.12", "3.14t"),
                                     *wide("3.10", "3.14", "3.15")])
def test_pythons_threads(version):
    python = test_python.interpreter(version)
    stacks = record("--group-by", "thread", "--", python, "-c", PYTHON_THREADS).stacks
    check_threads(stacks, {"first": "a name of over 15 bytes", "second": "größe"})


@pytest.mark.parametrize("build", ["debian", *slow("2.7", "3.4", "4.0")])
def test_rubys_threads(build):
    stacks = record("--group-by", "thread", "--", test_ruby.interpreter(build), "-e", """
        def named_work; 5_000_000.times {}; end
        Thread.new { Thread.current.name = "a name of over 15 bytes"; named_work }.join""").stacks
    assert share(stacks, lambda stack: stack[1] == "[thread=a name of over 15 bytes]",
                 lambda stack: any("named_work" in name for name in script_names(stack))) == 1


@pytest.mark.parametrize("jdk, flag", [
    ("debian-17", "-Xmixed"),
    pytest.param("conda-25", "-XX:+UseCompactObjectHeaders", marks=pytest.mark.slow),
    pytest.param("conda-11", "-Xmixed", marks=pytest.mark.wide),
    pytest.param("conda-21", "-XX:-UseCompressedOops", marks=pytest.mark.wide)])
def test_javas_threads(jdk, flag):
    run(test_java.home("debian-17") / "bin" / "javac", "-encoding", "UTF-8", "--release", 11,
        "-d", ".", PROGRAMS / "java" / "Named.java")
    stacks = record("--group-by", "thread", "--", test_java.home(jdk) / "bin" / "java", flag,
                    "Named", binary=RELEASE).stacks
    check_threads(stacks, {"Named.first": "http-nio-8080-exec-1",
                           "Named.second": "http-nio-8080-测量-2"})


@pytest.mark.parametrize("version", ["1.19", *slow("1.26"), *wide("1.21", "1.24")])
def test_gos_labels(version):
    go = (need("/usr/lib/go-1.19/bin/go") if version == "1.19"
          else conda(f"go-nocgo={version}") / "go")
    run(go, "build", "-ldflags=-s -w", "-o", "app", PROGRAMS / "labels.go", timeout=400,
        env={**os.environ, "GOCACHE": f"{harness.compiled_folder}/go", "GO111MODULE": "off"})
    stacks = record("--group-by", "route", "--group-by", "tenant", "--", "./app").stacks
    assert groups_of(stacks, "main.buy") == {("[route=/buy]", "[tenant=größe]")}
    assert groups_of(stacks, "main.look") == {("[route=/look]",)}
    assert groups_of(stacks, "main.unlabelled") == {()}


def test_opentelemetrys_thread_context():
    keys = ("trace_id", "span_id", "http.route", "id")
    stacks = record(*(f"--group-by={key}" for key in keys), "--",
                    compiled("otel_context.c", "-O1", "-rdynamic")).stacks
    assert groups_of(stacks, "in_span") == {(
        f"[trace_id=ab{0:028}01]", f"[span_id=cd{0:012}02]", "[http.route=/buy]", "[id=7]")}
    assert groups_of(stacks, "while_invalid") == {()}


@pytest.mark.parametrize("engine", ["bpf", "ptrace"])
def test_a_tag_is_the_value_in_the_innermost_frame(engine):
    truestack("record", "-F", 999, "--engine", engine, "--tag", "in=execute_fn:real_fn_name",
              "--frame", "execute_fn=real_fn_name", "--", compiled("vm.c", "-O0", "-g"), 0.4)

    def report(*options):
        return parse_folded(truestack("report", "--format", "folded", *options).stdout)

    def is_settled(stack):
        return script_names(stack) and "execute_fn" not in stack

    grouped = report("--group-by", "in")
    assert share(grouped, lambda stack: stack[1] == f"[in={script_names(stack)[-1]}]",
                 is_settled) == 1
    chosen = report("--where", "in=pa[i]*", "--where", "in=layout")
    assert {script_names(stack)[-1] for stack in chosen if is_settled(stack)} == {"paint", "layout"}
    assert sum(chosen.values()) == sum(count for stack, count in grouped.items()
                                       if stack[1] in ("[in=paint]", "[in=layout]"))


def test_values_past_the_limit_are_counted_as_other():
    stacks = record("--tag", "request=handle:request", "--group-by", "request", "--",
                    compiled("requests.c", "-O0", "-g"), 3000, rate=4999, binary=RELEASE).stacks
    values = {stack[1] for stack in stacks if stack[1].startswith("[request=")}
    assert len(values) == 2001 and "[request=other]" in values


@pytest.mark.parametrize("option, value, said", [
    ("--tag", "handle:request", "KEY=FUNC:EXPR"), ("--tag", "k=handle:nowhere", "nowhere"),
    ("--tag", "k=absent:1", "absent"), ("--frame", "absent=1", "absent")])
def test_a_mistake_is_reported_before_the_command_runs(option, value, said):
    result = truestack("record", option, value, "--", compiled("requests.c", "-O0", "-g"),
                       10 ** 6, status=None, timeout=30)
    assert result.returncode and said in result.stderr
    assert not pathlib.Path("truestack.pb.gz").exists()


@pytest.mark.parametrize("build", ["debian", *slow("2.7", "3.3", "4.0"), *wide("3.2", "3.4")])
def test_rubys_lock_is_held_or_wanted(build):
    """The extension's spin does not let go of it."""
    stacks = record("--wall", "--group-by", "gil", "--", test_ruby.interpreter(build),
                    "-r", test_ruby.extension(build), "-e", """
        def idle; sleep 5; end
        def victim; loop {}; end
        def culprit; spin(400); end
        Thread.new { idle }; Thread.new { victim }
        sleep 0.02; culprit; exit!(0)""").stacks

    def among(function):
        return lambda stack: any(name.endswith(function) for name in script_names(stack))
    assert share(stacks, lambda stack: stack[1] == "[gil=held]", lambda stack: "burn" in stack) == 1
    assert share(stacks, lambda stack: stack[1] == "[gil=wanted]", among("victim")) > 0.4
    assert share(stacks, lambda stack: "gil=" not in stack[1], among("idle")) > 0.7


@pytest.mark.parametrize("version", ["stripped", "3.12", "3.14", *slow("3.8", "3.13", "3.15"),
                                     *wide("3.9", "3.10", "debian")])
def test_the_gil_has_a_holder_even_if_that_blocks(version):
    """A function of PyDLL is called without letting go of it."""
    python = test_python.interpreter(version.replace("stripped", "debian"))
    if version == "stripped":
        anonymous_copy(python, python := "./python3")
    stacks = record("--wall", "--group-by", "gil", "--", python, "-c", """if True:
        import ctypes, os, threading, time
        def idle(): time.sleep(5)
        def victim():
            while True: pass
        def culprit(): ctypes.PyDLL(None).usleep(2000000)
        for target in idle, victim: threading.Thread(target=target).start()
        time.sleep(0.02); culprit(); os._exit(0)""").stacks
    for function, label, least in ("culprit", "held", 0.9), ("victim", "wanted", 0.7):
        assert share(stacks, lambda stack: stack[1] == f"[gil={label}]",
                     lambda stack: function in script_names(stack)) > least

    def is_blocking(stack):
        return "culprit" in script_names(stack) and "do_nanosleep_[k]" in stack

    def is_kept_waiting(stack):
        return "victim" in script_names(stack) and stack[1] == "[gil=wanted]"

    assert share(stacks, lambda stack: stack[1] == "[gil=held]", is_blocking) == 1
    assert share(stacks, is_kept_waiting) > 0.9 * share(stacks, is_blocking)
    assert share(stacks, lambda stack: "gil=" not in stack[1],
                 lambda stack: "idle" in script_names(stack)) > 0.9
