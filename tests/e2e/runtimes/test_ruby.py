"""The built-in recipe for Ruby, against the interpreter's own backtraces."""
import functools
import pathlib
import re
import shutil

import pytest

from backtraces import (check_against_backtraces, check_each_instruction, outline,
                        share_with_all_frames, warnings_about)
from harness import (PROGRAMS, ROOT, compiled, conda, is_complete, need, needs_root, record, run,
                     script_frames, script_names, share, single_step)
from releases import from_conda, from_debian, slow, wide

PLACES = PROGRAMS / "ruby" / "places.rb"
STEPPED = PROGRAMS / "ruby" / "stepped.rb"
DEBIAN = "/usr/bin/ruby3.1"
OTHER_DEBIANS = {"bullseye": "2.7", "trixie": "3.3"}
EAGER_YJIT = ("--yjit", "--yjit-call-threshold=1", "--yjit-exec-mem-size=8")

pytestmark = needs_root


def interpreter(build):
    if build == "debian":
        return need(DEBIAN)
    if build in OTHER_DEBIANS:
        return from_debian(build, f"ruby{OTHER_DEBIANS[build]}", f"ruby{OTHER_DEBIANS[build]}")
    if build.endswith("-symbols"):
        return conda(f"ruby={build[:3]}") / "ruby"
    return from_conda(f"ruby={build}", "ruby", "libruby.so*")


@functools.lru_cache(maxsize=None)
def setting(ruby, name):
    return run(ruby, "-e", f"print RbConfig::CONFIG['{name}']").stdout


def extension(build):
    ruby = DEBIAN if build == "debian" else conda(
        f"ruby={OTHER_DEBIANS.get(build, build[:3])}") / "ruby"
    folders = [f"-I{setting(ruby, name)}" for name in ("rubyhdrdir", "rubyarchhdrdir")]
    return compiled("ruby/native.c", "-O2", "-shared", "-fPIC", *folders, name="native.so")


def without_internal_files(frames):
    """Newer backtraces show a core method that is written in Ruby as if it were in C: at the
    place of its call, and without what it calls in turn before it gets back to the program."""
    shown, is_within = [], False
    for frame in frames:
        name, place = frame.rsplit(" (", 1) if frame.endswith(")") else (frame, "")
        if not place.startswith("<internal:"):
            shown.append(frame)
        elif not is_within:
            shown.append(f"{name} ({shown[-1].rsplit(' (', 1)[1]}" if shown else name)
        is_within = place.startswith("<internal:")
    return tuple(shown)


def callers_of_spin(stack):
    *callers, innermost = script_frames(stack)
    assert re.match(r"(Kernel#)?spin(_without_gvl)? \(.*places\.rb:\d+\)", innermost)
    return tuple(callers)


def check_places(build, *flags, options=()):
    result = record("--lines", *options, "--", interpreter(build), "--disable-gems", "-EUTF-8",
                    *flags, PLACES, extension(build))
    result.stdout = "\n".join("\t".join(without_internal_files(line.split("\t")))
                              for line in result.stdout.splitlines())
    spinning = check_against_backtraces(
        result, lambda stack: without_internal_files(callers_of_spin(stack)))
    for stack in spinning:
        assert "rb_vm_exec" not in stack
        assert re.fullmatch("(sn)*", outline(stack, ("call_back ", "Kernel#call_back "),
                                             "native_call")), stack
    return spinning


@pytest.mark.parametrize("build", [
    "debian", "4.0", *slow("trixie", "2.7", "3.3", "3.4"), *wide("bullseye", "3.2", "3.4-symbols")])
def test_frames_are_those_of_the_backtrace(build):
    check_places(build)


def test_without_bpf():
    check_places("debian", options=["--engine", "ptrace"])


@pytest.mark.parametrize("build, flags", [
    ("3.4", EAGER_YJIT),
    *(pytest.param(build, flags, marks=pytest.mark.slow) for build, flags in [
        ("debian", EAGER_YJIT), ("3.3", EAGER_YJIT), ("4.0", EAGER_YJIT),
        ("3.3", (*EAGER_YJIT, "--yjit-perf=fp")), ("4.0", ("--zjit", "--zjit-call-threshold=1"))])])
def test_frames_under_a_jit_are_those_of_the_backtrace(build, flags):
    spinning = check_places(build, *flags)
    assert max(stack.count("[generated code]") for stack in spinning) >= 100


def test_half_pushed_frames_are_skipped():
    check_each_instruction(need(DEBIAN), "--disable-gems", STEPPED, at_least=0.98)


@pytest.mark.parametrize("build", [*slow("3.4"), *wide("debian", "3.3", "4.0")])
def test_each_instruction_of_jit_code_has_a_stack_of_the_interpreter(build):
    def stepped(*flags):
        return single_step("--", interpreter(build), "--disable-gems", *flags, STEPPED, "jit",
                           steps=100000)

    # With YJIT enabled, some core methods are other ones.
    real = set(map(script_names, stepped(*EAGER_YJIT, "--yjit-call-threshold=1000")))
    in_jit = [stack for stack in stepped(*EAGER_YJIT) if "[generated code]" in stack]
    assert any(stack[-1] == "[generated code]" for stack in in_jit)
    for stack in in_jit:
        assert is_complete(stack) or stack[1] == "[incomplete: switching fibers]", stack
        assert script_names(stack) in real, stack


@pytest.mark.parametrize("build", ["debian", *slow("3.3", "3.4", "4.0")])
def test_busy_jit_code_has_whole_stacks(build):
    script = ("def leaf(n) = n.to_s\n"
              "def work = (1..1000).each { |n| leaf(n) }\n"
              "work while Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) < 0.4\n"
              "exit!(0)")
    stacks = record("--", interpreter(build), "--disable-gems", *EAGER_YJIT, "-e", script).stacks
    assert share(stacks, is_complete, among=lambda stack: "[generated code]" in stack) >= 0.99
    chain = ("<main>", "work", "each", "block in work", "leaf", "to_s")
    # Compiled code pops an outermost frame before it returns, and then has none. So the script
    # never returns, and only the files that Ruby runs as it starts may have such a stack.
    in_jit = {tuple(re.sub(r"\w+[#.]", "", name) for name in script_names(stack))
              for stack in stacks if "[generated code]" in stack
              and (script_frames(stack) or "ruby_options" not in stack)}
    assert chain in in_jit
    in_jit = {names for names in in_jit if not names[:1] or not names[0].startswith("<internal:")}
    assert in_jit <= {*(chain[:count] for count in range(1, 7)),
                      ("<main>", "clock_gettime"), ("<main>", "exit!")}


def record_as_version(version):
    """Ruby will not start with another version in it, so the recipe is told one."""
    recipe = (ROOT / "recipes" / "ruby.recipe").read_text()
    pathlib.Path("ruby.recipe").write_text(
        re.sub("version = ruby_api_version.*", f"version = {version};", recipe))
    return record("--recipe", "ruby.recipe", "--", need(DEBIAN), "--disable-gems", "-e",
                  "2_000_000.times { |n| n.to_s }")


def test_unknown_version_gets_one_warning():
    result = record_as_version(409)
    assert len(warnings_about(result, "Ruby 4.9")) == 1, result.stderr
    assert any("rb_vm_exec" in stack for stack in result.stacks)
    assert not any(script_frames(stack) for stack in result.stacks)


def test_memory_that_is_gone_is_not_blamed_on_the_layouts():
    """A child that is forked with a block frees its VM while the VM's native frames still run."""
    stacks = record("--", interpreter("4.0"), "--disable-gems", "-e",
                    "100.times { Process.wait(fork {}) }", rate=4999).stacks
    assert any("ruby_vm_destruct" in stack for stack in stacks)
    assert not [stack for stack in stacks if "does not fit its layouts" in stack[1]]


def test_layouts_that_do_not_fit_give_no_frames():
    stacks = record_as_version(300).stacks
    assert share(stacks, lambda stack: "does not fit its layouts" in stack[1],
                 among=lambda stack: "rb_vm_exec" in stack) > 0.9
    assert not any(script_frames(stack) for stack in stacks)


@pytest.mark.parametrize("build, flags", [
    ("debian", ()), *(pytest.param(*case, marks=pytest.mark.wide) for case in [
        ("bullseye", ()), ("trixie", ()), ("3.4", ("--yjit",))])])
@pytest.mark.slow
def test_real_program_has_all_its_frames(build, flags):
    shutil.copy(pathlib.Path(setting(need(DEBIAN), "rubylibdir"), "optparse.rb"), ".")
    stacks = record("--", interpreter(build), *flags, "-rrdoc/rdoc", "-e",
                    "RDoc::RDoc.new.document(%w[--quiet optparse.rb])", rate=4999).stacks
    assert share_with_all_frames(stacks, "rb_vm_exec") >= 0.99
    chains = {tuple(name.split("#")[-1] for name in script_names(stack)) for stack in stacks}
    assert {names[:2] for names in chains if "parse_files" in names} == {("<main>", "document")}
