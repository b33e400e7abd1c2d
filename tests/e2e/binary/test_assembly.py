"""Code without CFI, against two independent truths: stripped CFI, and a shadow stack."""
import os
import pathlib
import re

import pytest

from harness import SANITIZED, compiled, is_complete, need, needs_root, record, run, share

TOOLS = SANITIZED.parent / "tests"
LIBRARIES = pathlib.Path("/usr/lib/x86_64-linux-gnu")
slow = pytest.mark.slow


def counts_of(*command, **options):
    line = run(*command, **options).stdout.splitlines()[-1]
    print(line)
    return {name: int(count) for name, count in re.findall(r"(\w+)=(\d+)", line)}


# Landing pads are what stays unknown in C++: nothing but its CFI leads to them.
@pytest.mark.parametrize("path, least_right", [
    (LIBRARIES / "libzstd.so.1", 0.999),
    pytest.param(LIBRARIES / "libc.so.6", 0.99, marks=slow),
    pytest.param(LIBRARIES / "libstdc++.so.6", 0.9, marks=slow),
    pytest.param("/usr/bin/python3.11", 0.999, marks=slow),
    pytest.param("/usr/bin/perl", 0.995, marks=slow),
    pytest.param("/usr/lib32/libm.so.6", 0.95, marks=slow),
], ids=lambda value: os.path.basename(str(value)))
def test_rows_read_from_code_are_those_of_its_stripped_cfi(path, least_right):
    if not os.path.exists(path):
        pytest.skip(f"needs {path}")
    removed = (".eh_frame", ".eh_frame_hdr", ".gnu_debuglink", ".note.gnu.build-id")
    run("objcopy", "--strip-all", *(f"-R{name}" for name in removed), path, "bare")
    counts = counts_of(TOOLS / "check_rows", path, "bare")
    compared = counts["right"] + counts["unknown"] + counts["wrong"]
    assert compared > 50000 and counts["not_comparable"] < 0.05 * compared
    assert counts["wrong"] < 0.001 * compared and counts["right"] >= least_right * compared


def check_beside_shadow_stack(steps, least_seen, *command, **options):
    counts = counts_of(TOOLS / "shadow_stack", steps, "--", *command, **options)
    seen = sum(counts.values())
    assert seen >= least_seen
    assert counts["wrong"] < 0.001 * seen and counts["right"] >= 0.99 * seen


def assembly(*flags):
    return compiled("assembly.c", "-O2", "-fomit-frame-pointer", *flags)


@needs_root
@pytest.mark.parametrize("flags", [(), ("-s",)])
def test_each_instruction_of_every_idiom_has_its_true_callers(flags):
    counts = counts_of(TOOLS / "shadow_stack", 4000, "--", assembly(*flags), 5)
    assert counts["right"] > 90 and counts["unknown"] == counts["wrong"] == 0


@needs_root
@pytest.mark.parametrize("engine", ["bpf", "ptrace"])
def test_assembly_is_named_and_walked(engine):
    stacks = record("--engine", engine, "--", assembly(), 0.5, rate=2999).stacks
    chains = {";".join(stack[stack.index("main") + 1:]) for stack in stacks if "main" in stack}
    assert chains >= {"no_size", "no_type", "sp_in_register", "sp_in_memory", "sp_popped",
                      "jump_table", "cfa_in_scratch;helper", "described_scratch;described_helper",
                      "blank_fde"}
    assert share(stacks, is_complete) == 1


@needs_root
def test_a_stripped_function_does_not_take_the_name_before_it():
    program = assembly("-rdynamic", "-s")
    stacks = record("--", program, 0.3, rate=2999).stacks
    callees = {stack[stack.index("cfa_in_scratch") + 1:][:1] for stack in stacks
               if "cfa_in_scratch" in stack}
    assert any(callee and callee[0].startswith("assembly+0x") for callee in callees)
    assert not any(stack.count("cfa_in_scratch") > 1 for stack in stacks)


@needs_root
@pytest.mark.parametrize("engine", ["bpf", "ptrace"])
def test_a_stale_return_address_is_not_believed(engine):
    stacks = record("--engine", engine, "--", assembly(), 0.2, "misleading").stacks
    chains = {stack[1:stack.index("misleading") + 1] for stack in stacks if "misleading" in stack}
    false = ("[incomplete: no call leads here]", "misleading")
    assert false in chains and all(chain == false or chain[-2] == "main" for chain in chains)


@pytest.fixture(name="video")
def video_fixture():
    run(need("ffmpeg"), "-f", "lavfi", "-i", "testsrc2=s=352x288:d=4", "-pix_fmt", "yuv420p",
        "in.y4m")
    return "in.y4m"


@slow
@needs_root
def test_x264_beside_a_shadow_stack(video):
    check_beside_shadow_stack(150000, 2000, need("x264"), "--quiet", "--threads", 1, "--preset",
                              "slow", "-o", "/dev/null", video)


@slow
@needs_root
def test_libjpeg_turbo_beside_a_shadow_stack(video):
    run("ffmpeg", "-i", video, "-frames", 1, "-s", "4000x4000", "in.ppm")
    check_beside_shadow_stack(60000, 500, need("cjpeg"), "-progressive",
                              "-outfile", "/dev/null", "in.ppm")


@slow
@needs_root
def test_musl_beside_a_shadow_stack():
    program = compiled("musl_threads.c", "-O2", cc="musl-gcc")
    check_beside_shadow_stack(60000, 1000, program, 5)


@needs_root
@pytest.mark.parametrize("flags", [(), ("-static",), ("-static", "-s")])
def test_stacks_on_musl_are_whole(flags):
    program = compiled("musl_threads.c", "-O2", *flags, cc="musl-gcc")
    stacks = record("--", program, 0.15).stacks
    assert sum(stacks.values()) > 100 and share(stacks, is_complete) >= 0.99
    if "-s" not in flags:
        assert {"main", "thread_main"} <= {stack[stack.index("churn") - 1]
                                           for stack in stacks if "churn" in stack}


@slow
@needs_root
@pytest.mark.parametrize("command", [
    ("openssl", "speed", "-seconds", 1, "-bytes", 16384, "-evp", "aes-128-gcm"),
    ("zstd", "-b3", "-i1", "/usr/bin/perl"),
    ("/usr/bin/python3", "-c", "import numpy\na = numpy.ones((900, 900))\n"
                               "for _ in range(20): a @ a"),
], ids=["openssl", "zstd", "numpy"])
def test_packaged_assembly_is_whole(command):
    stacks = record("--", need(command[0]), *command[1:]).stacks
    assert share(stacks, is_complete) >= 0.99
