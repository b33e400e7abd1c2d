"""What a later call can ask for, and what stands in where it fails, on the tiny JIT."""
import pathlib

import pytest

from harness import (PROGRAMS, ROOT, compiled, is_complete, needs_root, record, running,
                     script_frames, truestack, wait_until)

TINY = ROOT / "examples" / "tiny-jit"
YIELD = "yield(name: f->name, file: f->file);"
both_engines = pytest.mark.parametrize("engine", [pytest.param("bpf", marks=needs_root), "ptrace"])


def tiny():
    return compiled(TINY / "jit.c", PROGRAMS / "jit" / "texts.c", "-g", "-O2", name="tiny")


def write_recipe(statement, declarations):
    text = (TINY / "tiny.recipe").read_text().replace(YIELD, statement)
    pathlib.Path("tiny.recipe").write_text(text.replace("    step ", f"{declarations}\n    step "))


def burning(statement, declarations="", engine="ptrace"):
    write_recipe(statement, declarations)
    with running(tiny(), 60) as target:
        wait_until(lambda: "rwxp" in pathlib.Path(f"/proc/{target.pid}/maps").read_text())
        stacks = record("--engine", engine, "--recipe", "tiny.recipe", "-d", 0.5, "-p",
                        target.pid).stacks
    found = [stack for stack in stacks if "burn" in stack]
    assert found
    return found


def frames_of(stacks):
    return {frame for stack in stacks for frame in script_frames(stack)}


def test_lines_are_counted_in_any_order_and_across_blocks():
    """Each text repeats five units. In the wide one, the last ends a line too."""
    counts = [9000, 0, 2, 3, 2047, 2048, 2049, 4096, 4097, 4098, 20000, 6145]
    calls = ', " ", '.join(f"count_lines({text}, {count}), 1)" for count in counts
                           for text in ("latin1(narrow_text", "ucs2(wide_text"))
    stacks = burning('yield(name: "?", later: lines());',
                     f"function lines() {{ yield(name: concat({calls})); }}")
    expected = [len(((unit * 4000)[:count] + "x").splitlines()) - 1
                for count in counts for unit in ("a\r\n\rb", "\u010a\r\n\r\u2028")]
    assert frames_of(stacks) == {" ".join(map(str, expected))}


def test_a_later_call_can_tell_a_files_code_from_generated_code():
    stacks = burning('yield(name: "?", later: tell(pc));', """
        function tell(pc) { yield(name: concat(is_in_file(pc), is_in_file(&main))); }""")
    assert frames_of(stacks) == {"01"}


@both_engines
def test_a_cached_name_and_file_stand_in_for_a_later_call_and_the_stack_is_marked(engine):
    stacks = burning("""yield(name: cached(f->name, file: f->file, of: f, otherwise: "?"),
                              later: gone() ?? incomplete("it has gone"));""",
                     "function gone() { fail(); }", engine)
    assert frames_of(stacks) == {"main (game.tiny)", "draw (game.tiny)", "move (physics.tiny)",
                                 "collide (physics.tiny)"}
    assert all("[incomplete: it has gone]" in stack for stack in stacks)


def test_an_address_is_named_by_its_file_or_else_as_given():
    stacks = burning('yield(pc: (u64)&main, name: "no"); yield(pc: pc, name: "[stub]");')
    assert frames_of(stacks) == {"[stub]"}
    assert all(is_complete(stack) and stack.count("main") > 1 for stack in stacks)


def test_lines_cannot_be_counted_during_a_sample():
    write_recipe('yield(name: count_lines(latin1(f->name, 4), 0));', "")
    assert "belongs in a function that later: calls" in truestack(
        "recipe", "check", "tiny.recipe", "-x", tiny(), status=None).stderr
