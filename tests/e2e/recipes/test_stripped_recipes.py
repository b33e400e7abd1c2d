"""match text, the find_ functions and cached(), in a user's own recipe."""
import pathlib
import re
import shutil

import pytest

from harness import compiled, needs_root, record, run, script_names, truestack


def program(*flags):
    return compiled("unnamed_loop.c", "-O2", "-s", "-rdynamic", *flags)


def recipe(name, text="bad opcode", size=512):
    pathlib.Path("own.recipe").write_text(f"""
        runtime own {{
            match text "{text}";
            struct object {{ char *name; }};
            extern struct object *current;
            when !find_function("dispatch", "bad opcode", {size}) {{ unsupported("no loop"); }}
            frames dispatch {{ let count = 0; yield(name: {name}); yield(name: count); }}
        }}""")
    return "own.recipe"


@needs_root
@pytest.mark.parametrize("flags, engine", [((), "bpf"), (("-fno-pie", "-no-pie"), "ptrace")])
def test_cached_name_is_worked_out_once(flags, engine):
    own = recipe('cached(++count ? current->name : "", of: current, otherwise: "plain")')
    stacks = record("--engine", engine, "--recipe", own, "--", program(*flags), rate=199).stacks
    counts = {script_names(stack): count for stack, count in stacks.items() if script_names(stack)}
    assert set(counts) == {(count, name) for count in "01" for name in ("named", "plain")}
    assert counts["1", "named"] == counts["1", "plain"] == 1


@pytest.mark.parametrize("changes, message", [
    ({"text": "no such text"}, "no file holds this text"),
    ({"size": 100000}, "no loop"),
    ({"name": 'cached("a", of: current)'}, "cached needs a text, and then of: and otherwise:"),
    ({"name": 'concat(cached("a"), "b")'}, "cached() can only be the whole of a yield's name:"),
])
def test_what_does_not_fit_is_explained(changes, message):
    own = recipe(**{"name": '"a"', **changes})
    assert message in truestack("recipe", "check", own, "-x", program(), status=None).stderr


TYPES = "struct object { char *name; }; extern struct object *current;"


def dispatch_address():
    symbols = run("nm", compiled("unnamed_loop.c", "-O2", "-rdynamic")).stdout
    return int(re.search(r"^(\w+) t dispatch$", symbols, re.M)[1], 16)


@needs_root
@pytest.mark.parametrize("way", ["constant", "address", "flag"])
def test_other_ways_to_name_a_function_without_a_symbol(way):
    shutil.copy(program(), "loop")
    function, body = f"loop+{dispatch_address():#x}", "{ yield(name: current->name); }"
    pathlib.Path("own.recipe").write_text(TYPES + {
        "constant": f'''runtime own {{ match text "bad opcode"; frames dispatch {body}
                        const found = find_function("dispatch", "bad opcode", 512); }}''',
        "address": f"runtime own {{ frames {function} {body} }}",
        "flag": ""}[way])
    flags = ("--frame", f"{function}=current->name") if way == "flag" else ()
    stacks = record("--recipe", "own.recipe", *flags, "--", "./loop", rate=199).stacks
    assert {script_names(stack) for stack in stacks} - {()} == {("named",)}


def said_by(declarations, binary):
    pathlib.Path("own.recipe").write_text(
        f'runtime own {{ match symbol "api_run"; {declarations} }}')
    return truestack("recipe", "check", "own.recipe", "-x", binary, status=None).stderr


@pytest.mark.parametrize("flags", [(), ("-fno-optimize-sibling-calls",)])
def test_callee_and_variable_are_found_without_their_symbols(flags):
    library = compiled("signposts.c", "-O2", "-shared", "-fPIC", *flags)
    run("strip", "-o", "stripped", library)
    address = {name: int(value, 16)
               for value, name in re.findall(r"(\w+) \w (\w+)", run("nm", library).stdout)}
    assert f"<{address['run']} {address['table']} 0 0>" in said_by("""
        unsupported("<", (u64)find_callee("run", "api_run"), " ",
                    (u64)find_variable("table", "api_run"), " ", (u64)find_callee("run", "none"),
                    " ", (u64)find_variable("table", "api_idle"), ">");""", "stripped")


@pytest.mark.parametrize("size, message", [
    ("n * 8", "<24>"), ("n", "past the end of its struct"), ("-n", "-3 cannot be a size")])
def test_size_can_be_computed(size, message):
    assert message in said_by(f"""const n = 3; struct s size ({size}) {{ long a; }};
                                  unsupported("<", sizeof(struct s), ">");""",
                              compiled("signposts.c", "-shared", "-fPIC"))
