"""Recipes that a user writes, run by `truestack record`."""
import os
import pathlib
import re
import shutil
import subprocess

import pytest

from harness import (ROOT, TRUESTACK, compiled, is_complete, needs_root, parse_folded, record, run,
                     running, script_frames, script_names, share, single_step, truestack)

TOY = ROOT / "examples" / "toy"
ENGINES = [pytest.param("bpf", marks=needs_root), "ptrace"]


def reachable(*library_flags, program_flags=()):
    library = compiled("reachable.c", "-g", "-O2", "-DLIBRARY", "-shared", "-fPIC", *library_flags,
                       name="libreachable.so")
    return compiled("reachable.c", "-g", "-O2", "-pthread", library, *program_flags)


def profile(body, program, engine, function="run", declarations="", attach=False):
    """The stacks that pass through spin()."""
    pathlib.Path("test.recipe").write_text(
        f"runtime test {{ {declarations}\nframes {function} {{ {body} }} }}")
    options = ("--engine", engine, "--recipe", "test.recipe")
    if attach:
        with running(program, 100, stdout=subprocess.PIPE) as target:
            target.stdout.read(1)
            stacks = record(*options, "-p", target.pid, "-d", 0.3).stacks
    else:
        stacks = record(*options, "--", program, 0.15).stacks
    spinning = {stack: count for stack, count in stacks.items() if "spin" in stack}
    assert spinning, stacks
    return spinning


def assert_yields(expressions, *arguments, **options):
    """Each expression has to give the name that it is listed under."""
    body = "".join(f"yield(name: {expression});" for expression in expressions.values())
    stacks, names = profile(body, *arguments, **options), tuple(reversed(expressions))
    assert {(script_names(stack), is_complete(stack)) for stack in stacks} == {(names, True)}


@pytest.mark.parametrize("engine", ENGINES)
def test_globals_of_every_kind(engine):
    assert_yields({
        "file_local": '@var("file_local@reachable.c")',
        "program_tls": "program_tls",
        "odd": "odd_size",
        "first_key": "(char *)pthread_getspecific(first_key)",
        "late_key": "(char *)pthread_getspecific(late_key)",
        "copied": '@var("copied", "libreachable")',
        "library_static": '@var("library_static@reachable.c", "libreachable.so")',
        "library_tls": "library_tls",
        "hidden_tls": '@var("hidden_tls", "libreach*")',
    }, reachable(), engine, attach=True)


@needs_root
def test_another_files_globals_come_into_reach_of_a_launched_program():
    stacks = profile('yield(name: @var("copied", "libreachable"));', reachable(), "bpf")
    found = {(script_names(stack), is_complete(stack)) for stack in stacks}
    # Until truestack has heard where that file was mapped, the stacks are marked.
    assert found - {((), False)} == {(("copied",), True)}


@needs_root
@pytest.mark.parametrize("flag", ["-ftls-model=global-dynamic", "-ftls-model=initial-exec",
                                  "-mtls-dialect=gnu2"])
def test_thread_locals_of_a_library(flag):
    assert_yields({"library_tls": "library_tls", "hidden_tls": "hidden_tls", "copied": "copied",
                   "3": "((long *)$thread_locals)[2]",
                   "program_tls": '@var("program_tls", "reachable")'},
                  reachable(flag), "bpf", function="library_run", attach=True)


@needs_root
def test_declared_layouts_on_a_stripped_program():
    program = reachable(program_flags=("-rdynamic", "-no-pie", "-Wl,--strip-debug"))
    assert_yields({"inner": "cyclic[0].name", "outer": "cyclic[1].caller->name",
                   "program_tls": "(char *)program_tls", "copied": "*(char **)&copied"},
                  program, "bpf",
                  declarations="struct frame size 16 { @8 struct frame *caller; @0 char *name; };"
                               "extern struct frame cyclic[3];")


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("body, reason, names", [
    ("for (f = cyclic; f; f = f->caller) yield(name: f->name);",
     "cyclic frame list", ("outer", "middle", "inner")),
    ("for (f = wild; f; f = f->caller) yield(name: f->name);",
     "script frame unreadable", ("middle", "inner")),
    ('yield(name: "first"); for (;;) {}', "recipe ran out of steps", ("first",)),
    ('yield(name: "first"); incomplete("no reason");', "no reason", ("first",)),
], ids=["cyclic", "wild", "endless", "said"])
def test_a_bad_frame_list_is_marked(engine, body, reason, names):
    for stack in profile(body, reachable(), engine):
        assert stack[1] == f"[incomplete: {reason}]"
        assert script_names(stack) == names


@pytest.mark.parametrize("engine", ENGINES)
def test_endless_yields_are_cut_off(engine):
    stacks = profile('for (;;) yield(name: "again");', reachable(), engine)
    assert not any(is_complete(stack) for stack in stacks)


@needs_root
def test_the_toy_recipe_interleaves_frames():
    stacks = record("--recipe", TOY / "toy.recipe", "--lines", "--",
                    compiled(TOY / "vm.c", "-g", "-O2"), 0.4).stacks
    main, move = "main (game.toy:{})", "move (physics.toy:{})"
    real = {(main.format(2), move.format(2), "collide (physics.toy:6)"),
            (main.format(2), move.format(3)), (main.format(3), "draw (game.toy:6)")}
    assert real <= {script_frames(stack) for stack in stacks}
    assert share(stacks, lambda stack: script_frames(stack) in real, among=script_frames) > 0.95
    for stack in stacks:
        if "collide" in script_names(stack):
            assert re.search(r"game.toy:2\)_\[j];for_each_body [^;]*;move ", ";".join(stack))


@needs_root
def test_the_lisp_example_needs_only_a_flag():
    folder = ROOT / "examples" / "lisp"
    stacks = record("--frame", "call_function=function->name", "--",
                    compiled(folder / "lisp.c", "-g", "-O2"), folder / "numbers.lisp", 0.3).stacks
    assert {script_names(stack)[:2] for stack in stacks} >= {
        ("main", "fibonacci"), ("main", "count-primes"), ("main", "sum-totients")}
    assert share(stacks, lambda stack: "call_function" in stack) < 0.1


@pytest.mark.parametrize("cc", ["g++", "clang++"])
def test_names_of_cplusplus(cc):
    flag = ('Vm::run=concat(function.name, " ", function.file, " ", label, Vm::count, '
            'function.kind == Function::Kind::Script, function.file == "main.toy")')
    stacks = record("--frame", flag, "--", compiled("methods.cc", "-g", cc=cc)).stacks
    assert {script_names(stack) for stack in stacks} - {()} == {
        ("longer than what fits in the string itself main.toy vm711",)}


def tutorial_blocks():
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.S)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_the_tutorials_recipe_is_right_at_every_instruction(level):
    source = re.sub(r"WORK, \d+", "WORK, 1", (TOY / "vm.c").read_text())
    pathlib.Path("vm.c").write_text("#include <signal.h>\n" + source.replace(
        "toy_run(&functions[MAIN]);", "raise(SIGURG), toy_run(&functions[MAIN]), raise(SIGURG);"))
    run("gcc", "-g", level, "vm.c", "-o", "toy")
    pathlib.Path("toy.recipe").write_text(
        next(text for kind, text in tutorial_blocks() if kind == "recipe" and "$cfa" in text))
    stacks = single_step("--recipe", "toy.recipe", "--", "./toy", 0.05)
    seen = {" ".join(frame.split()[0] for frame in stack
                     if frame.endswith("_[j]") or frame in ("toy_run", "for_each_body"))
            for stack in stacks}
    assert seen == {"", "toy_run", "main", "main draw", "main for_each_body",
                    "main for_each_body toy_run", "main for_each_body move",
                    "main for_each_body move collide"}
    assert all(is_complete(stack) for stack in stacks)


def test_the_tutorial_works_as_written(tmp_path):
    environment = {**os.environ, "XDG_CONFIG_HOME": str(tmp_path / "config"),
                   "PATH": f"{TRUESTACK.parent}:{os.environ['PATH']}"}
    shutil.copy(TOY / "vm.c", ".")
    shutil.copy(ROOT / "examples" / "tiny-jit" / "jit.c", ".")
    blocks = [block for block in tutorial_blocks() if block[0] != "text"]
    assert {kind for kind, _ in blocks} == {"recipe", "sh", "folded"}
    for kind, text in blocks:
        if kind == "recipe":
            pathlib.Path(re.search(r"runtime (\w+)", text)[1] + ".recipe").write_text(text)
        elif kind == "sh":
            quicker = text.replace("record", "record -F 499").replace("y 1", "y 0.2")
            run("bash", "-ec", quicker, env=environment)
        else:
            stacks = parse_folded(max(pathlib.Path().glob("*.folded"), key=os.path.getmtime)
                                  .read_text())
            assert any(";".join(stack).endswith(text.strip()) for stack in stacks), stacks


def test_a_recipe_that_matches_nothing_is_an_error():
    pathlib.Path("typo.recipe").write_text((TOY / "toy.recipe").read_text().replace(
        '"toy_run"', '"toy_rnu"'))
    result = truestack("record", "--recipe", "typo.recipe", "-o", "out.folded", "--",
                       compiled(TOY / "vm.c", "-g", "-O2"), 0.05, status=1)
    assert "typo.recipe:2:18: runtime toy does not match" in result.stderr
    assert "did you mean 'toy_run'?" in result.stderr


@needs_root
def test_bound_forms_serve_a_stripped_program(monkeypatch, tmp_path):
    monkeypatch.setenv("TRUESTACK_CACHE_DIR", str(tmp_path / "cache"))
    shutil.copy(compiled(TOY / "vm.c", "-g", "-O2"), "toy")
    recipe, flag = ("--recipe", TOY / "toy.recipe"), ("--frame", "toy_run=fn->name")
    truestack("cache", "add", "toy", *recipe, *flag)
    run("strip", "toy")
    for options, wanted in [(recipe, ("main", "move", "collide")),
                            ((*flag, "--capture", "entry"), ("main", "move"))]:
        assert wanted in map(script_names, record(*options, "--", "./toy", 0.2).stacks)
