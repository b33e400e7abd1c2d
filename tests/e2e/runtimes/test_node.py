"""The built-in recipe for V8, against Node's own backtraces."""
import contextlib
import functools
import os
import pathlib
import re
import shutil
import subprocess

import pytest

import harness
from backtraces import check_same, outline, warnings_about
from harness import (PROGRAMS, RELEASE, compiled, conda, is_complete, need, needs_root, record, run,
                     running, script_frames, script_names, share, single_step, truestack)
from node_backtraces import CALLS, comparable
from releases import from_debian

NODE = PROGRAMS / "node"
OTHERS = ["18", "22", "24", "25", "26"]
DEBIAN = ["bookworm", "sid"]  # 18 and 24, stripped
# Flags, and how often each place is called beforehand.
TIERS = {"interpreter": (["--jitless", "--no-expose-wasm"], 0),
         "baseline": (["--always-sparkplug"], 0),
         "warm": (["--no-concurrent-recompilation"], 5000),
         "hot": (["--no-concurrent-recompilation"], 50000)}
STRESS = ("--expose-gc", "--compact-on-every-full-gc", "--stress-flush-code",
          "--flush-baseline-code")

pytestmark = needs_root
slow = pytest.mark.slow


@functools.lru_cache(maxsize=None)
def node_of(version):
    if version == "installed":
        return need("node")
    if version in DEBIAN:
        return from_debian(version, "nodejs", "node")
    if version != "stripped":
        return conda(f"nodejs={version}") / "node"
    copy = harness.compiled_folder / "stripped-node"
    run("objcopy", "--strip-all", "-R", ".note.gnu.build-id", need("node"), copy)
    return copy


@functools.lru_cache(maxsize=None)
def names_its_builtins(version):
    """The installed one may be Debian's, which is stripped."""
    if version == "installed":
        return "Builtins_ArrayPrototypeSort" in run("nm", node_of(version), status=None).stdout
    return version not in ("stripped", *DEBIAN)


def mark_of(version):
    return slow if version in ("18", "26") else pytest.mark.wide


def versions(*others):
    return pytest.mark.parametrize(
        "version", ["installed", *(pytest.param(other, marks=mark_of(other)) for other in others)])


def addon():
    return compiled("node/native.c", "-O2", "-shared", "-fPIC", name="native.node")


def is_clean(stack):
    return is_complete(stack) and not any(frame.startswith("[unknown]") for frame in stack)


def check_places(node, tier, *options, flags=(), **more):
    tier_flags, warm_up = TIERS[tier]
    result = record("--lines", *options, "--", *node, *tier_flags, *flags, NODE / "places.js",
                    addon(), 20, warm_up, **more)
    printed = {comparable(line.split("\t")) for line in result.stdout.splitlines()}
    assert len(printed) == 18
    spinning = [stack for stack in result.stacks if "burn" in stack]
    assert not [stack for stack in spinning if not is_complete(stack)]
    check_same({comparable(script_frames(stack)) for stack in spinning}, printed)
    # Under ptrace, a tick can meet a thread in a call that a stop would disturb.
    assert "warning" not in result.stderr.replace("warning: a thread is not stopped", "")
    return spinning


@pytest.mark.parametrize("version, tier", [
    ("installed", "hot"),
    *(pytest.param("installed", tier, marks=slow) for tier in ("interpreter", "baseline")),
    *(pytest.param(version, "hot", marks=slow) for version in ("stripped", "bookworm")),
    *(pytest.param("sid", tier, marks=pytest.mark.wide) for tier in ("baseline", "warm")),
    *(pytest.param(version, tier, marks=mark_of(version)) for version in OTHERS
      for tier in ("baseline", "warm" if version > "22" else "hot"))])
def test_stacks_are_nodes_own_backtraces(version, tier):
    spinning = check_places([node_of(version)], tier,
                            **({} if version == "installed" else {"binary": RELEASE}))
    for stack in spinning:
        if "calledBack" in script_names(stack):
            assert outline(stack, ("callback ", "calledBack "), "call_back") == "sns"
        if "compare" in script_names(stack) and names_its_builtins(version):
            assert outline(stack, ("sorting ", "compare "), "Builtins_ArrayPrototypeSort") == "sns"


def test_the_ptrace_engine_gives_the_same():
    check_places([need("node")], "baseline", "--engine", "ptrace", binary=RELEASE)


@slow
def test_flags_for_a_perf_map_change_nothing():
    flags = ("--interpreted-frames-native-stack", "--no-sparkplug")
    check_places([need("node")], "warm", flags=flags, binary=RELEASE)


@slow
def test_code_coverage_changes_nothing():
    check_places([need("node")], "baseline", binary=RELEASE,
                 env={**os.environ, "NODE_V8_COVERAGE": "coverage"})


@pytest.mark.parametrize("version, tier", [
    ("installed", "CompileBaseline"),
    *(pytest.param(*case, marks=slow) for case in [
        ("installed", "interpreter"), ("installed", "OptimizeFunctionOnNextCall"),
        ("18", "OptimizeFunctionOnNextCall"), ("26", "CompileBaseline"),
        ("26", "OptimizeMaglevOnNextCall")])])
@pytest.mark.slow
def test_no_caller_is_skipped_at_any_instruction(version, tier):
    stacks = single_step("--", node_of(version), "--allow-natives-syntax", "--expose-gc",
                         "--single-threaded", "--no-lazy-feedback-allocation", NODE / "stepped.js",
                         addon(), tier)
    assert share(stacks, is_clean) >= 0.99
    chains = set()
    for stack in filter(is_complete, stacks):
        names = [name for name in script_names(stack) if not name.startswith("[")]
        chain = names[names.index("main") + 1:]
        chains.add(" ".join(chain))
        if "calledBack" in chain:
            assert outline(stack, ("all ", "calledBack "), "call_back") == "sns"
        # Optimised code inlines the builtin.
        if "each" in chain and tier != "OptimizeFunctionOnNextCall" and names_its_builtins(version):
            assert outline(stack, ("maps ", "each "), "Builtins_ArrayMap") == "sns"
    if tier.startswith("Optimize"):  # an inlined call may have no instruction of its own
        assert {"all maps each leaf", "all texts", "all calledBack"} <= chains <= CALLS
    else:
        check_same(chains, CALLS)


def did_exist(stack):
    """See churn.js. A frame that says that it is unknown, or a marked stack, may lack names."""
    frames = script_frames(stack)
    own = [re.fullmatch(r"(outer|middle|inner)_(\d+) \(round_(\d+)\.js\)", frame)
           for frame in frames if "round_" in frame and not frame.startswith("(anonymous)")]
    rounds = {int(number) for match in own if match for number in match.groups()[1:]}
    if not all(own) or len(rounds) != 1:
        return False
    parts = [match[1] for match in own]
    return not is_clean(stack) or (parts == ["outer", "middle", "inner"][:len(parts)] and
                                   script_names(stack).count("descend") == rounds.pop() % 7 + 1)


@versions("18", "22", "24", "26")
def test_names_are_right_while_the_heap_is_compacted_and_code_is_flushed(version):
    stacks = record("--", node_of(version), *STRESS, NODE / "churn.js", 2, rate=2999,
                    binary=RELEASE).stacks

    def is_in_a_round(stack):
        return any(re.match(r"(outer|middle|inner)_", name) for name in script_names(stack))

    def is_named(stack):
        return "[unknown]" not in script_names(stack)

    assert share(stacks, did_exist, is_in_a_round) >= 0.999
    assert share(stacks, is_named, script_frames) >= 0.98
    assert share(stacks, is_complete, is_in_a_round) >= 0.5
    assert any("MarkCompact" in frame for stack in filter(is_in_a_round, stacks) for frame in stack)


@slow
def test_churn_is_safe_under_the_sanitizers():
    stacks = record("--", need("node"), *STRESS, NODE / "churn.js", 1).stacks
    assert any("outer_" in frame for stack in stacks for frame in stack)


@versions("18", "26")
def test_npm_is_whole_and_named_from_its_launch(version):
    node = pathlib.Path(node_of(version))
    npm = shutil.which("npm", path=node.parent) or pytest.skip("needs npm")
    stacks = record("--", node, npm, "ls", "--all", "--offline", "--no-update-notifier",
                    "--logs-max=0", "--cache=cache", "--prefix",
                    pathlib.Path(npm).resolve().parents[1], rate=1999, binary=RELEASE,
                    status=None).stacks
    assert share(stacks, is_clean) >= 0.99
    assert any("arborist" in frame for stack in stacks for frame in script_frames(stack))


@versions("18", "26")
def test_webassembly_and_regular_expressions_have_their_places(version):
    stacks = record("--", node_of(version), NODE / "generated.js", 0.4, binary=RELEASE).stacks
    assert share(stacks, is_complete) >= 0.99

    def from_main(stack):
        names = [name for name in script_names(stack) if name != "[V8 stub]"]
        return re.sub(r"(\[WebAssembly\] )+", "wasm ", " ".join(names[names.index("main"):]) + " ")

    chains = {from_main(stack) for stack in stacks if "main" in script_names(stack)}
    assert {"main wasm ", "main wasm calledBack [regular expression] "} <= chains


@contextlib.contextmanager
def busy_node():
    with running(need("node"), NODE / "busy.js", addon(), stdout=subprocess.PIPE) as target:
        assert target.stdout.readline() == b"ready\n"
        yield target.pid


def ends_of(stacks):
    return {script_names(stack)[-2:] for stack in stacks if is_complete(stack)}


@pytest.mark.parametrize("engine", ["bpf", pytest.param("ptrace", marks=slow)])
def test_wall_time_shows_a_sleeping_function(engine):
    with busy_node() as pid:
        result = record("--wall", "--engine", engine, "-d", 0.4, "-p", pid, rate=199,
                        binary=RELEASE)
    assert {("turn", "working"), ("turn", "sleeping")} <= ends_of(result.stacks)


@pytest.mark.parametrize("engine", [pytest.param("bpf", marks=slow), "ptrace"])
def test_dump_shows_functions_and_lines(engine):
    with busy_node() as pid:
        output = truestack("dump", "--lines", "--engine", engine, "-p", pid,
                           binary=RELEASE).stdout
    assert re.search(r"turn .*busy\.js:(9|10)\b", output), output


@slow
def test_a_probe_in_an_addon_has_the_functions_that_led_to_it():
    with busy_node() as pid:
        output = truestack("trace", "--stack", "--lines", "-d", 0.4, "-p", pid, "-x", addon(),
                           "burn",
                           binary=RELEASE).stdout
    assert re.search(r"working .*busy\.js:7\b(.|\n)*call_back(.|\n)*turn .*busy\.js:9\b", output)


@slow
def test_an_unknown_version_gets_one_warning_and_native_frames(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", os.getcwd())
    shutil.copy(need("node"), "node")
    library = re.search(r"/\S+/libnode\.so\S*", run("ldd", "./node").stdout)
    v8 = shutil.copy(library[0], ".") if library else "node"
    symbol = re.search(r"^(\w+) . _ZN2v88internal7Version6major_E$", run("nm", "-D", v8).stdout,
                       re.M)
    shown = run("objdump", "-sF", f"--start-address=0x{symbol[1]}",
                f"--stop-address={int(symbol[1], 16) + 4}", v8).stdout
    with open(v8, "r+b") as file:
        file.seek(int(re.search(r"file offset: (\w+)", shown)[1], 16))
        file.write(b"\x63")
    result = record("--", "./node", "--no-node-snapshot", "-e", "for (i = 0; i < 5e7; i++);",
                    binary=RELEASE)
    warning, = [line for line in result.stderr.splitlines() if "warning" in line]
    assert warnings_about(result, "V8 99.") and "--perf-basic-prof" in warning
    assert not any(script_frames(stack) for stack in result.stacks)
    assert any("node::Start" in stack for stack in result.stacks)
