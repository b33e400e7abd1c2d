"""Code that a linker, an optimiser, its own process or another tool has put in an odd place."""
import pathlib
import re
import subprocess

import pytest

import guest
from harness import (compiled, is_complete, need, needs_root, parse_folded, record, run, running,
                     share)

pytestmark = needs_root
each_engine = pytest.mark.parametrize("engine", ["bpf", "ptrace"])


def chains_to_spin(stacks):
    return {";".join(stack[1:stack.index("spin")]) for stack in stacks if "spin" in stack}


def check_chain(stacks, ending):
    assert {re.sub(r"^_start;(__libc\w+;|libc[^;]+;)+", "", chain)
            for chain in chains_to_spin(stacks)} == {ending}


def placed(*flags):
    return compiled("placed_code.c", "-O2", "-fomit-frame-pointer", *flags)


@each_engine
def test_code_moved_to_anonymous_pages_is_still_the_files(engine):
    stacks = record("--engine", engine, "--", placed(), 0.3, "moved").stacks
    check_chain(stacks, "main;hot_outer;work")


@each_engine
def test_code_that_was_moved_before_attaching(engine):
    with running(placed(), 60, "moved", stdout=subprocess.PIPE) as program:
        program.stdout.readline()
        stacks = record("--engine", engine, "-d", 0.5, "-p", program.pid).stacks
    check_chain(stacks, "main;hot_outer;work")


def test_other_code_at_a_files_address_does_not_get_its_names():
    check_chain(record("--", placed(), 0.2, "replaced").stacks, "main;[generated code];work")


@each_engine
@pytest.mark.parametrize("flags", [(), ("-no-pie",), ("-Wl,-z,noseparate-code", "-static")])
def test_two_code_segments_on_one_page_of_the_file(engine, flags):
    need("ld.lld")
    pathlib.Path("far.c").write_text(
        '#include "spin.h"\n'
        '__attribute__((noipa, section("far"))) void far_away(void) { spin(0.15); STAY(); }\n'
        "int main(void) { far_away(); return 0; }\n")
    program = compiled(pathlib.Path("far.c").resolve(), "-O2", "-fuse-ld=lld",
                       f"-I{pathlib.Path(__file__).parents[2] / 'programs'}",
                       "-Wl,--section-start=far=0x9000000", *flags)
    assert run("readelf", "-lW", program).stdout.count(" R E ") == 2
    check_chain(record("--engine", engine, "--", program).stacks, "main;far_away")


def test_of_two_fdes_the_one_in_the_header_holds():
    """BOLT leaves a function's old FDE after its new one, and out of .eh_frame_hdr."""
    pathlib.Path("twice.c").write_text(
        '#include "spin.h"\n'
        '__asm__(".globl outer, stale\\n.type outer, @function\\nouter: .cfi_startproc\\n'
        'push %rbx\\n.cfi_def_cfa_offset 16\\ncall work\\npop %rbx\\n.cfi_def_cfa_offset 8\\n'
        'ret\\n.cfi_endproc\\n.size outer, .-outer\\nstale: .cfi_startproc\\n'
        '.cfi_def_cfa_offset 48\\n.fill 8, 1, 0xcc\\n.cfi_endproc");\n'
        "void outer(void); void work(void) { spin(0.15); STAY(); }\n"
        "int main(void) { outer(); return 0; }\n")
    run("gcc", "-O2", f"-I{pathlib.Path(__file__).parents[2] / 'programs'}", "twice.c", "-o", "app")
    symbols = {line.split()[-1]: int(line.split()[0], 16)
               for line in run("nm", "--defined-only", "app").stdout.splitlines()}
    offsets = {name: int(offset, 16) for name, offset in re.findall(
        r"(\.eh_frame\w*) +\w+ +\w+ (\w+)", run("readelf", "-SW", "app").stdout)}
    fdes = {int(start, 16): offsets[".eh_frame"] + int(at, 16) for at, start in re.findall(
        r"^(\w+) .* FDE .* pc=(\w+)", run("readelf", "-wf", "app").stdout, re.M)}
    image = bytearray(pathlib.Path("app").read_bytes())

    def put(at, value):
        image[at:at + 4] = value.to_bytes(4, "little", signed=True)

    stale, header = fdes[symbols["stale"]], offsets[".eh_frame_hdr"]
    put(stale + 8, symbols["outer"] - (stale + 8))
    entry = image.index((stale - header).to_bytes(4, "little"), header + 12)
    put(entry - 4, symbols["outer"] - header)
    put(entry, fdes[symbols["outer"]] - header)
    pathlib.Path("app").write_bytes(image)
    check_chain(record("--", "./app").stacks, "main;outer;work")


@pytest.mark.parametrize("starter", [(), ("env",)], ids=["in_the_kernel", "deferred_at_first"])
def test_the_kernels_return_probe_is_walked_past(starter):
    stacks = record("--", *starter, compiled("return_probed.c", "-O2"), 0.3).stacks
    check_chain(stacks, "main;probed;probed;probed")
    assert share(stacks, is_complete) >= 0.99


@pytest.mark.slow
def test_on_the_oldest_kernel():
    results = guest.run("6.1", {
        name: f"truestack record -o out.folded -- {command} >/dev/null && cat out.folded"
        for name, command in (("moved", "./placed_code 2 moved"), ("probed", "./return_probed 2"))
    }, files=[placed(), compiled("return_probed.c", "-O2")])
    assert [result.stderr for result in results.values()
            if result.returncode or "ptrace" in result.stderr] == []
    check_chain(parse_folded(results["moved"].stdout), "main;hot_outer;work")
    check_chain(parse_folded(results["probed"].stdout), "main;probed;probed;probed")
