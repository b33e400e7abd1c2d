"""The built-in recipe for Ruby, against the interpreter's own backtraces."""
import os
import pathlib
import re
import shutil

import pytest

from backtraces import (check_against_backtraces, check_each_instruction, outline,
                        share_with_all_frames, warnings_about)
from harness import (PROGRAMS, ROOT, TRUESTACK, compiled, conda, need, needs_root, record, run,
                     script_frames, script_names)

PLACES = PROGRAMS / "ruby" / "places.rb"
DEBIAN = "/usr/bin/ruby3.1"

pytestmark = needs_root


def setting(ruby, name):
    return run(ruby, "-e", f"print RbConfig::CONFIG['{name}']").stdout


def extension(ruby):
    folders = [f"-I{setting(ruby, name)}" for name in ("rubyhdrdir", "rubyarchhdrdir")]
    return compiled("ruby/native.c", "-O2", "-shared", "-fPIC", *folders, name="native.so")


def callers_of_spin(stack):
    *callers, innermost = script_frames(stack)
    assert re.match(r"spin(_without_gvl)? \(.*places\.rb:\d+\)", innermost)
    return tuple(callers)


def check_places(command, native, *options, **how):
    result = record("--lines", *options, "--", command, "--disable-gems", "-EUTF-8", PLACES, native,
                    **how)
    for stack in check_against_backtraces(result, callers_of_spin):
        assert "rb_vm_exec" not in stack
        assert re.fullmatch("(sn)*", outline(stack, "call_back ", "native_call")), stack


@pytest.mark.parametrize("engine", ["bpf", "ptrace"])
def test_frames_are_those_of_the_backtrace(engine):
    check_places(DEBIAN, extension(need(DEBIAN)), "--engine", engine)


def test_half_pushed_frames_are_skipped():
    check_each_instruction(need(DEBIAN), "--disable-gems", PROGRAMS / "ruby" / "stepped.rb",
                           at_least=0.98)


def test_jit_code_keeps_its_ruby_frames():
    script = ("def leaf(n) = n.to_s\n"
              "def work = 1000.times { |n| leaf(n) }\n"
              "work while Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) < 0.4")
    stacks = record("--", need(DEBIAN), "--disable-gems", "--yjit", "--yjit-exec-mem-size=1", "-e",
                    script).stacks
    chain = ("<main>", "work", "times", "block in work", "leaf", "to_s")
    in_jit = {script_names(stack) for stack in stacks if "[generated code]" in stack}
    assert chain in in_jit
    assert in_jit <= {chain[:count] for count in range(1, 7)} | {("<main>", "clock_gettime")}


def test_other_version_works_from_its_dwarf():
    """The package has no DWARF for the VM, so a copy of it gets that of its own JIT header."""
    ruby = conda("ruby=3.2") / "ruby"
    header, = pathlib.Path(setting(ruby, "rubyarchhdrdir")).glob("rb_mjit_min_header*")
    run(need("gcc"), "-w", "-g", "-fno-eliminate-unused-debug-types", "-shared", "-fPIC",
        "-nostdlib", "-x", "c", header, "-o", "types.so")
    sections = [".debug_info", ".debug_abbrev", ".debug_str", ".debug_line", ".debug_line_str"]
    run("objcopy", *(f"--dump-section={name}={name}" for name in sections), "types.so")
    libraries = ruby.parents[1] / "lib"
    os.mkdir("lib")
    run("objcopy", "--strip-debug", libraries / "libruby.so", "lib/libruby.so.3.2")
    run("objcopy", *(f"--add-section={name}={name}" for name in sections), "lib/libruby.so.3.2")
    os.mkdir("bin")
    check_places(shutil.copy(ruby, "bin"), extension(ruby),
                 env={**os.environ, "LD_LIBRARY_PATH": str(libraries)})


def test_other_version_without_dwarf_gets_one_warning():
    result = record("--", conda("ruby=4.0") / "ruby", "-e", "5_000_000.times { |n| n.to_s }")
    assert len(warnings_about(result, "Ruby 4.0")) == 1, result.stderr
    assert any("rb_vm_exec" in stack for stack in result.stacks)
    assert not any(script_frames(stack) for stack in result.stacks)


def test_real_program_has_all_its_frames():
    ruby = need(DEBIAN)
    shutil.copy(pathlib.Path(setting(ruby, "rubylibdir"), "optparse.rb"), ".")
    stacks = record("--", ruby, "--disable-gems", "-rrdoc/rdoc", "-e",
                    "RDoc::RDoc.new.document(%w[--quiet optparse.rb])", rate=4999).stacks
    assert share_with_all_frames(stacks, "rb_vm_exec") >= 0.99
    assert {names[:2] for names in map(script_names, stacks) if "parse_files" in names} == {
        ("<main>", "document")}


@pytest.mark.slow
def test_committed_layout_is_what_the_header_gives():
    run(ROOT / "scripts" / "layouts" / "ruby", ".",
        env={**os.environ, "TRUESTACK_UNDER_TEST": str(TRUESTACK)})
    made = pathlib.Path("ruby-3.1.layout")
    assert made.read_text() == (ROOT / "recipes" / "layouts" / made).read_text()
