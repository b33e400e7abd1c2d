"""Native stacks of every shape, against the known call chains of tests/programs/shapes.c."""
import collections
import itertools
import os
import pathlib
import random
import re
import shutil
import struct

import pytest

from harness import (PROGRAMS, RELEASE, compiled, first_in_line, is_complete, need, needs_root,
                     record, run, share, single_step, truestack, wait_until)

pytestmark = needs_root

# For each shape. ptrace takes no samples while truestack is busy or has no CPU.
SECONDS = {"bpf": 0.1, "ptrace": 0.4}
CHAINS = {
    "deep": "main;deep" + ";descend" * 1024 + ";work",
    "huge_frames": "main;huge_frames" + ";descend" * 6 + ";work",
    "one_signal": "main;one_signal;.*;inner_handler;work",
    "signals": "main;signals;.*;outer_handler;.*;inner_handler;work",
    "realigned": "main;realigned;work",
    "thread": "thread_main;work",
    "child": "main;child;work",
    "cfa_in_r12": "main;cfa_in_r12;clobbers_r12;work",
    "cfa_expression": "main;cfa_expression;work",
    "return_address_in_rbx": "main;return_address_in_rbx;work",
    "only_frame_pointer": "main;only_frame_pointer;work",
    "generated": r"main;generated;\[generated code\];work",
}


def shapes(*flags, cc="gcc"):
    return compiled("shapes.c", "-O2", "-fomit-frame-pointer", "-pthread", *flags, cc=cc)


def chains_under_spin(stacks):
    return {";".join(stack[1:stack.index("spin")]) for stack in stacks if "spin" in stack}


def check_chains(stacks, names):
    """Each shape shows up whole, and nothing else does."""
    chains = chains_under_spin(stacks)
    patterns = [re.compile(f"(_start|_*clone3?);.*{CHAINS[name]}") for name in names]
    assert [pattern for pattern in patterns if not any(map(pattern.fullmatch, chains))] == []
    assert [chain for chain in chains
            if not any(pattern.fullmatch(chain) for pattern in patterns)] == []


@pytest.mark.parametrize("engine, cc, flags", [
    ("bpf", "gcc", ()),
    ("bpf", "gcc", ("-static",)),
    ("bpf", "gcc", ("-no-pie", "-fno-pie")),
    ("bpf", "gcc", ("-static-pie",)),
    ("bpf", "gcc", ("-g", "-fno-asynchronous-unwind-tables")),
    ("bpf", "clang", ("-fuse-ld=lld",)),
    ("ptrace", "gcc", ()),
])
def test_every_shape_comes_out_whole(engine, cc, flags):
    result = record("--engine", engine, "--", shapes(*flags, cc=cc), SECONDS[engine], *CHAINS)
    check_chains(result.stacks, CHAINS)


def test_i386_is_walked_in_user_space():
    names = ["deep", "one_signal", "realigned", "child"]
    check_chains(record("--", shapes("-m32"), 0.05, *names).stacks, names)


def test_i386_takes_nothing_over_from_the_last_stack_on_its_cpu():
    script = f"{shapes()} 0.2 work & {shapes('-m32')} 0.1 realigned; wait"
    stacks = record("--", "taskset", "-c", min(os.sched_getaffinity(0)), "sh", "-c", script).stacks
    assert share(stacks, lambda stack: "realigned" in stack) > 0.2
    assert share(stacks, is_complete) >= 0.95


def test_i386_on_an_alternate_signal_stack_is_marked():
    chains = chains_under_spin(record("--", shapes("-m32"), 0.05, "signals").stacks)
    assert chains and all(chain.startswith("[incomplete: stack copy too short]")
                          and chain.endswith("inner_handler;work") for chain in chains)


def test_code_that_its_jit_is_patching_is_still_code():
    chains = chains_under_spin(record("--", shapes(), 0.2, "patched").stacks)
    assert chains and all(chain.endswith("main;patched;[generated code];patch_caller;work")
                          for chain in chains), chains


@pytest.mark.parametrize("engine", ["bpf", "ptrace"])
def test_data_that_is_made_executable_is_code(engine):
    stacks = record("--engine", engine, "--", shapes(), SECONDS[engine], "made_executable").stacks
    assert {chain.split(";main;")[-1] for chain in chains_under_spin(stacks)} == {
        "made_executable;work", "made_executable;[generated code];work"}


def test_frame_pointers_alone_will_do():
    program = shapes("-fno-omit-frame-pointer", "-fno-asynchronous-unwind-tables")
    check_chains(record("--", program, 0.05, "deep", "child").stacks, ["deep", "child"])


@pytest.mark.parametrize("engine", ["bpf", "ptrace"])
@pytest.mark.parametrize("shape, start", [
    ("smashed", "[incomplete: address outside any code];smashed;work"),
    ("smashed_with_data", "[incomplete: address outside any code];smashed_with_data;work"),
    ("zeroed", "[incomplete: return address is zero];zeroed;work"),
    ("nothing_to_go_by", "[incomplete: no unwind information];nothing_to_go_by;work"),
    ("too_deep", "[incomplete: stack too deep];descend;descend"),
])
def test_a_walk_that_cannot_finish_says_why(engine, shape, start):
    result = record("--engine", engine, "--", shapes(), SECONDS[engine], shape)
    chains = chains_under_spin(result.stacks)
    assert chains and all(chain.startswith(start) for chain in chains)


def test_a_coroutine_has_no_invented_callers():
    chains = chains_under_spin(record("--", shapes(), 0.05, "coroutine").stacks)
    assert chains and all(re.fullmatch(r"[^;]*(start_context|libc)[^;]*;work", chain)
                          for chain in chains)


def test_plt_and_vdso_are_walked_through():
    stacks = collections.Counter()

    def has_met_the_plt():
        stacks.update(record("--", shapes(), 0.5, "library_calls", rate=9999).stacks)
        return any(stack[-2:] == ("library_calls", "clock_gettime@plt") for stack in stacks)

    wait_until(has_met_the_plt, 60)
    in_clock = [stack for stack in stacks if any("clock_gettime" in frame for frame in stack)]
    assert all(stack[1] == "_start" and "library_calls" in stack for stack in in_clock)


@pytest.mark.parametrize("flags", [(), ("-static",), ("-O0",)])
def test_every_instruction_has_a_whole_stack(flags, monkeypatch):
    monkeypatch.setenv("STEPPED", "1")
    names = [name for name in CHAINS if name not in ("deep", "thread", "child")]
    stacks = single_step("--", shapes(*flags), -1, *names, steps=100000)
    assert {frame for stack in stacks for frame in stack} >= set(names)
    assert [stack for stack in stacks if stack[1] != "_start" or "main" not in stack] == []


def test_kernel_frames_sit_on_the_call_that_made_them():
    stacks = record("--", compiled("vm.c", "-O2"), 0.3).stacks
    reading = [";".join(stack) for stack in stacks if "ksys_read_[k]" in stack and "main" in stack]
    assert reading
    assert all(re.search(r";main(;execute_fn){4};read(;\S+_\[k\])+$", chain) for chain in reading)


def test_code_without_symbols_merges_by_function(monkeypatch, tmp_path):
    monkeypatch.setenv("TRUESTACK_CACHE_DIR", str(tmp_path / "empty"))
    program = shutil.copy(shapes(), "stripped")
    start = next(line.split()[0] for line in run("nm", program).stdout.splitlines()
                 if re.search(r" spin(\.|$)", line))
    run("strip", program)
    stacks = record("--", "./stripped", 0.2, "work").stacks
    assert share(stacks, lambda stack: f"stripped+{int(start, 16):#x}" in stack) > 0.9
    assert share(stacks, is_complete) == 1


def test_children_that_live_20_ms_get_whole_named_stacks():
    """Each is a file of its own, which has no table yet, and which is deleted as it ends."""
    script = f"for i in $(seq 15); do cp {shapes()} ./job; ./job 0.02 realigned; rm job; done"
    with first_in_line():
        stacks = record("--", "nice", "-n", 20, "sh", "-c", script).stacks
    assert share(stacks, lambda stack: "realigned" in stack, lambda stack: stack[0] == "job") > 0.8
    check_chains(stacks, ["realigned"])
    assert share(stacks, is_complete, lambda stack: stack[0] == "job") >= 0.99


def test_ptrace_takes_no_sample_of_a_process_that_has_just_ended():
    """The parent leaves them as zombies, which /proc goes on showing."""
    loop = """if True:
        import os, sys
        for _ in range(300):
            child = os.posix_spawn(sys.argv[1], sys.argv[1:], {})
            os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)"""
    stacks = record("--engine", "ptrace", "--", "/usr/bin/python3", "-c", loop, shapes(), 0.002,
                    "work", rate=2999, binary=RELEASE).stacks
    assert any("spin" in stack for stack in stacks)
    assert not any("[incomplete: address outside any code]" in stack for stack in stacks)


@pytest.mark.parametrize("in_place", [False, True])
def test_a_swapped_library_is_never_taken_for_the_one_before(in_place):
    plugins = [compiled("plugin.c", "-O2", "-shared", "-fPIC", f"-DNAME={name}",
                        f"-DPADDING={padding}", name=f"{name}.so")
               for name, padding in (("first", 200), ("other", 600))]
    arguments = (4, 0.05, *plugins, "./live.so") if in_place else (60, 0.003, *plugins)
    stacks = record("--", compiled("plugin_host.c", "-O2"), *arguments, rate=2999).stacks
    for caller, right, wrong in (("with_first", "first", "other"),
                                 ("with_second", "other", "first")):
        assert share(stacks, lambda stack: right in stack, lambda stack: caller in stack) > 0.7
        assert not any(caller in stack and wrong in stack for stack in stacks)
    assert share(stacks, is_complete) >= 0.99


def test_short_children_get_their_share_of_samples():
    """A timer that began afresh in each child would take almost none."""
    loop = f"for i in $(seq 500); do {shapes('-static')} 0.005 work; done"
    stacks = record("--", "sh", "-c", loop, rate=99).stacks
    spinning = sum(count for stack, count in stacks.items() if "spin" in stack)
    assert spinning == pytest.approx(500 * 0.005 * 99, rel=0.2)


@pytest.mark.parametrize("command", [
    ("/usr/bin/python3", "-c", "import json, re\nfor i in range(60000): json.dumps([i, str(i)])"),
    ("/usr/bin/perl", "-e", "my %h; $h{$_ % 999} .= sprintf '%x', $_ for 1 .. 1500000"),
    ("gcc", "-O2", "-S", "-o", "/dev/null", "shapes.c"),
    ("clang", "-O2", "-S", "-o", "/dev/null", "shapes.c"),
], ids=lambda command: os.path.basename(command[0]))
def test_real_stripped_programs_are_whole(command):
    shutil.copy(PROGRAMS / "shapes.c", ".")
    shutil.copy(PROGRAMS / "spin.h", ".")
    stacks = record("--", need(command[0]), *command[1:], rate=1999).stacks
    assert share(stacks, is_complete) >= 0.99


def build_go(*flags):
    run(need("/usr/lib/go-1.19/bin/go"), "build", *flags, "-o", "full", PROGRAMS / "descend.go",
        env={**os.environ, "GOCACHE": str(shapes().parent / "go")})
    run("strip", "-o", "stripped", "full")


@pytest.mark.slow
def test_damage_to_gos_table_is_survived():
    build_go()
    whole = pathlib.Path("stripped").read_bytes()
    header = whole.index(b"\xf0\xff\xff\xff\0\0\1\x08")
    parts = [header, *(header + offset for offset in struct.unpack_from("<5Q", whole, header + 32))]
    chance = random.Random(1)
    for start, reach in itertools.product(parts, (72, 20000)):
        image = bytearray(whole)
        for _ in range(1 + reach // 200):
            image[start + chance.randrange(reach)] = chance.choice((0, 0x7f, 0x80, 0xff))
        pathlib.Path("damaged").write_bytes(image)
        truestack("cache", "add", "damaged", env={**os.environ, "TRUESTACK_CACHE_DIR": "cache"})


@pytest.mark.parametrize("flags", [(), ("-buildmode=pie",), ("-ldflags=-linkmode=external",)])
@pytest.mark.slow
def test_a_stripped_go_program_has_the_stacks_of_the_unstripped_one(flags):
    build_go(*flags)
    chain = ("runtime.goexit", "runtime.main", "main.main", *["main.descend"] * 20, "main.spin")
    for program in "./stripped", "./full":
        stacks = record("--", program).stacks
        assert {tuple(frame.removesuffix(".abi0") for frame in stack[1:])
                for stack in stacks if stack[-1] == "main.spin"} == {chain}
