"""Step blocks, live constants, later calls and labels, on the tiny JIT of the tutorial."""
import pathlib
import re

import pytest

from harness import (ROOT, compiled, is_complete, need, needs_root, record, run, running,
                     script_names, single_step, truestack, wait_until)

TINY = ROOT / "examples" / "tiny-jit"
RECIPE = (TINY / "tiny.recipe").read_text()
YIELD = "yield(name: f->name, file: f->file);"
CHAINS = {"main run main draw burn", "main run main for_each_body run move collide burn"}
both_engines = pytest.mark.parametrize("engine", [pytest.param("bpf", marks=needs_root), "ptrace"])


def tiny(*flags):
    return compiled(TINY / "jit.c", "-g", "-O2", *flags, name="tiny")


def recipe_with(statement=YIELD, declarations=""):
    text = RECIPE.replace(YIELD, statement).replace("    step ", f"{declarations}\n    step ")
    pathlib.Path("tiny.recipe").write_text(text)
    return "--recipe", "tiny.recipe"


def chain_of(stack):
    names = [frame.removesuffix("_[j]").split(" (")[0] for frame in stack if "_[k]" not in frame]
    return " ".join(names[names.index("main"):] if "_start" in stack else names[1:])


def burning(engine, *arguments, seconds=0.2):
    result = record("--engine", engine, *arguments, "--", tiny(), seconds)
    result.chains = {chain_of(stack) for stack in result.stacks if "burn" in stack}
    return result


def recording_while_it_runs(engine, *arguments, depth=0):
    """A later call, or a walk that user space finishes, needs its process to outlive the sample."""
    with running(tiny(), 60, depth) as target:
        wait_until(lambda: "rwxp" in pathlib.Path(f"/proc/{target.pid}/maps").read_text())
        result = record("--engine", engine, *arguments, "-d", 0.3, "-p", target.pid)
    result.chains = {chain_of(stack) for stack in result.stacks if "burn" in stack}
    return result


@both_engines
def test_a_step_block_walks_generated_code(engine):
    assert burning(engine, *recipe_with()).chains == CHAINS


@both_engines
@pytest.mark.parametrize("depth", [8, 40])
def test_a_stack_may_alternate_between_native_and_generated_code(engine, depth):
    chains = recording_while_it_runs(engine, *recipe_with(), depth=depth).chains
    assert chains == {chain.replace("run move", "run nested for_each_body " * depth + "run move")
                      for chain in CHAINS}


def test_it_is_right_at_every_instruction():
    source = (TINY / "jit.c").read_text().replace(
        "run(MAIN);", "raise(SIGURG), run(MAIN), raise(SIGURG);")
    pathlib.Path("jit.c").write_text("#include <signal.h>\n" + source)
    run("gcc", "-g", "-O2", "-DWORK=1", "jit.c", "-o", "tiny")
    stacks = single_step(*recipe_with(), "--", "./tiny", 0)
    assert all(map(is_complete, stacks))
    assert {chain_of(stack) for stack in stacks if script_names(stack)} == {
        " ".join(chain.split()[:end]) for chain in CHAINS for end in range(3, 9)}


@both_engines
@pytest.mark.parametrize("body, expected", [
    ("root();", "[generated code] burn"),
    ('yield(name: "[stub]", native: true); root();', "[stub] burn"),
    ("hide(); root();", "burn"),
    ("yield(pc: (u64)&main); root();", "main burn"),
    ('incomplete("lost my way");', "[incomplete: lost my way] [generated code] burn"),
    ("caller(pc: *(u64 *)8, sp: $sp);",
     "[incomplete: script frame unreadable] [generated code] burn")])
def test_how_a_step_can_end(engine, body, expected):
    pathlib.Path("end.recipe").write_text(
        f'runtime end {{ match symbol "jit_functions"; step $generated {{ {body} }} }}')
    stacks = record("--engine", engine, "--recipe", "end.recipe", "--view", "native", "--", tiny(),
                    0.1).stacks
    assert {" ".join(stack[1:stack.index("burn") + 1])
            for stack in stacks if "burn" in stack} == {expected}


@both_engines
def test_a_step_on_a_named_function_can_make_it_a_root(engine):
    assert burning(engine, *recipe_with(declarations="step for_each_body { root(); }")).chains == {
        "main run main draw burn", "for_each_body run move collide burn"}


@both_engines
def test_a_block_that_declines_leaves_the_step_to_the_next(engine):
    declining = "step $generated, run { if ($sp == 1) root(); }"
    assert burning(engine, *recipe_with(declarations=declining)).chains == CHAINS


LATER = """function shout(char *name) {
        for (i = 0; name[i]; i++)
            append(utf8(name + i, 1), name[i + 1] ? "-" : "");
    }
    function describe(struct function *f, id) {
        if (f->id != id)
            fail();
        if (f->name == "collide")
            yield(name: "inlined");
        yield(name: shout(f->name));
    }"""


@both_engines
def test_a_later_call_gives_the_frames(engine):
    result = recording_while_it_runs(
        engine, *recipe_with('yield(name: "[unknown]", later: describe(f, f->id));', LATER))
    assert result.chains == {
        "main run m-a-i-n d-r-a-w burn",
        "main run m-a-i-n for_each_body run m-o-v-e c-o-l-l-i-d-e inlined burn"}


@both_engines
def test_where_its_guard_fails_the_frame_of_the_sample_stays(engine):
    statement = "yield(name: f->name, later: describe(f, f->id + 1));"
    assert recording_while_it_runs(engine, *recipe_with(statement, LATER)).chains == CHAINS


@both_engines
def test_constants_and_offsets_come_from_the_live_process(engine):
    # The second function's frame has 24 bytes, but not until it has been compiled.
    declarations = """const size = live(jit_functions[MOVE]->frame_size);
        struct shadow { @(size - 24) char *name; };"""
    result = burning(engine, *recipe_with("yield(name: ((struct shadow *)f)->name);", declarations))
    assert result.chains - CHAINS <= {"[incomplete: recipe not loaded yet] [generated code] burn"}
    assert result.chains >= CHAINS


def test_a_live_constant_can_be_checked_on_a_running_process():
    recipe = recipe_with(declarations="const size = live(jit_functions[MOVE]->frame_size);"
                         "when size != 24 { unsupported(size); }")[1]
    assert "-p" in truestack("recipe", "check", recipe, "-x", tiny(), status=1).stderr
    with running(tiny(), 60) as target:
        wait_until(lambda: truestack("recipe", "check", recipe, "-p", target.pid,
                                     status=None).returncode == 0)
        assert re.search(r"size +24 ", truestack("recipe", "check", recipe, "-p",
                                                 target.pid).stdout)


@both_engines
def test_labels_reach_the_stored_profile(engine):
    recipe = recipe_with(YIELD + 'label("leaf", f->name);',
                         'sample { label(concat("per-", "thread"), $tid == $pid ? "first" : ""); }')
    truestack("record", "--engine", engine, "-F", 999, *recipe, "-o", "p.pb.gz", "--", tiny(), 0.2)
    tags = run(need("/usr/lib/go-1.19/bin/go"), "tool", "pprof", "-tags", "p.pb.gz").stdout
    values = {block.split(":")[0].strip(): set(re.findall(r"\): (\S+)", block))
              for block in tags.split("\n\n") if block.strip()}
    assert values["leaf"] - {"main", "move"} == {"collide", "draw"}
    assert values["per-thread"] == {"first"}


def test_dump_shows_what_a_recipe_prints():
    with running(tiny(), 60) as target:
        wait_until(lambda: "rwxp" in pathlib.Path(f"/proc/{target.pid}/maps").read_text())
        recipe = recipe_with('print("in", f->name, f->frame_size, *(int *)8);' + YIELD)
        wait_until(lambda: re.search(r"tiny.recipe:\d+: in main 56 \(unreadable\)",
                                     truestack("dump", *recipe, "-p", target.pid).stderr))


@both_engines
def test_arrays_and_registers_by_number(engine):
    statement = """u64 seen[4];
        for (let n = 0; n < 4; n++)
            seen[n] = n * 10;
        seen[f->id % 4] += f->id;
        let known = 0;
        for (let n = 0; n < $callee_saved_count; n++)
            known += readable(callee_saved(n));
        let is_right = seen[f->id % 4] == f->id % 4 * 10 + f->id && !readable(seen[f->id + 3]) &&
            known == 6 && register(7) == $sp;
        yield(name: is_right ? f->name : "wrong");"""
    assert burning(engine, *recipe_with(statement)).chains == CHAINS


@needs_root
def test_a_bundle_carries_steps_and_later_calls():
    recipe = recipe_with('yield(name: "[unknown]", later: describe(f, f->id));', LATER)
    truestack("cache", "add", tiny(), *recipe)
    run("strip", "-o", "stripped", tiny())
    stacks = record(*recipe, "--", "./stripped", 0.3).stacks
    assert ("m-a-i-n", "d-r-a-w") in map(script_names, stacks)


@both_engines
@pytest.mark.parametrize("statement, spelled, address", [
    ("yield(name: ((struct function *)64)->file);", r"\(64\)->file", "0x48"),
    ("yield(name: (char *)f->id);", "f->id", "0x[13]"),
    ("yield(name: utf8(f->id, 3));", r"utf8\(...\)", "0x[13]")])
def test_a_failed_read_is_explained(engine, statement, spelled, address):
    result = burning(engine, *recipe_with(statement), seconds=0.3)
    line = pathlib.Path("tiny.recipe").read_text().split(statement)[0].count("\n") + 1
    failed, total = re.search(rf"tiny.recipe:{line}: `{spelled}` could not be read in (\d+) of "
                              rf"(\d+) stacks, the first time at address {address}",
                              result.stderr).groups()
    assert int(total) == sum(result.stacks.values())
    assert int(failed) == sum(count for stack, count in result.stacks.items()
                              if "[incomplete: script frame unreadable]" in stack)
