"""The recipe language against the C compiler's own answers, through `truestack recipe`."""
import pathlib
import random
import re

import pytest

from harness import ROOT, compiled, run, truestack

TOY = ROOT / "examples" / "toy"
INTEGERS = ["char", "signed char", "unsigned char", "short", "unsigned short", "int", "unsigned",
            "long", "unsigned long", "long long", "unsigned long long", "_Bool"]
EDGES = [0, 1, -1, 2, 7, 127, 128, 255, -128, 32767, 65535, 2**31 - 1, 2**31, 2**32 - 1, 2**32,
         2**63 - 1, -2**31, 0x123456789abcdef]
LITERALS = ["0", "1", "3", "255", "'a'", "'\\xff'", "010", "2147483647", "2147483648", "0x80000000",
            "4294967295u", "5l", "5ul", "5ll", "0xffffffffffffffff", "RED", "BLUE"]


def toy(*flags):
    return compiled(TOY / "vm.c", "-g", "-O2", *flags)


def check(text, program, status=0):
    pathlib.Path("test.recipe").write_bytes(text if isinstance(text, bytes) else text.encode())
    return truestack("recipe", "check", "test.recipe", "-x", program, status=status)


def values_by_recipe(expressions, program, declarations):
    """Constants are worked out by running their code on the file's data."""
    constants = "".join(f"const c{i} = (long long)({text});\n"
                        for i, text in enumerate(expressions))
    uses = "".join(f"yield(name: c{i});" for i in range(len(expressions)))
    report = check(f"runtime t {{ {declarations}\n{constants} frames main {{ {uses} }} }}", program)
    return [int(value) for value in re.findall(r"^  c\d+ +(-?\d+)", report.stdout, re.M)]


def assert_agrees_with_c(expressions, types, variables, flags, is_declared):
    """`variables` maps each declaration to its initial value."""
    pathlib.Path("oracle.c").write_text(
        "#include <stddef.h>\n#include <stdio.h>\n" + types
        + "".join(f"{name} = {value};\n" for name, value in variables.items())
        + "int main(void) {\n"
        + "".join(f'printf("%lld\\n", (long long)({text}));\n' for text in expressions) + "}\n")
    run("gcc", "-w", "-fwrapv", "-fno-zero-initialized-in-bss", *flags,
        *([] if is_declared else ["-g"]), "oracle.c", "-o", "oracle")
    declarations = types + "".join(f"extern {name};" for name in variables) if is_declared else ""
    expected = [int(line) for line in run("./oracle").stdout.split()]
    found = values_by_recipe(expressions, "oracle", declarations)
    assert list(zip(expressions, found)) == list(zip(expressions, expected))


def random_expression(rng, leaves, depth):
    if depth == 0:
        return rng.choice(leaves)
    a, b, c = (random_expression(rng, leaves, rng.randrange(depth)) for _ in range(3))
    operator = rng.choice("+ - * & | ^ < <= > >= == != && ||".split())
    return rng.choice([
        f"{a} {operator} {b}", f"({a} {operator} {b})", f"({a} {operator} {b})",
        f"({a} ? {b} : {c})", f"{rng.choice('-~!+')} {a}", f"({rng.choice(INTEGERS)}) {a}",
        f"(({a}) {rng.choice('/%')} ((({b}) & 62) * 4 - 126))",  # never by 0 or -1
        f"(({a}) {rng.choice(['<<', '>>'])} (({b}) & 31))"])


@pytest.mark.parametrize("is_declared", [False, True], ids=["dwarf", "declared"])
@pytest.mark.parametrize("flags", [(), ("-m32", "-no-pie")], ids=["x86-64", "i386"])
def test_arithmetic_is_that_of_c(flags, is_declared):
    rng = random.Random(f"{flags} {is_declared}")
    variables = {f"{rng.choice(INTEGERS)} v{i}": f"{rng.choice(EDGES)}ll" for i in range(30)}
    variables["enum colour colour"] = "BLUE"
    leaves = [f"v{i}" for i in range(30)] + LITERALS + ["colour"]
    expressions = [random_expression(rng, leaves, 4) for _ in range(500)]
    assert_agrees_with_c(expressions, "enum colour { RED = -2, GREEN, BLUE = GREEN + 9 };\n",
                         variables, flags, is_declared)


@pytest.mark.parametrize("is_declared", [False, True], ids=["dwarf", "declared"])
@pytest.mark.parametrize("flags", [(), ("-m32", "-no-pie")], ids=["x86-64", "i386"])
def test_layouts_are_those_of_the_abi(flags, is_declared):
    rng = random.Random(f"{flags} {is_declared}")
    widths = {"char": 8, "unsigned char": 8, "short": 16, "int": 32, "unsigned": 32,
              "long long": 64, "unsigned long long": 64}
    types, variables, expressions = "", {}, []
    for n in range(40):
        fields, values = "", []
        for m in range(rng.randint(1, 8)):
            kind, value = rng.choice(list(widths)), rng.getrandbits(63)
            shape = rng.choice(["plain", "bits", "bits", "array", "union", "nested", "gap"])
            path = f"m{m}"
            if shape == "bits":
                fields += f"{kind} m{m} : {rng.randint(1, widths[kind])}; "
            elif shape == "array":
                fields += f"{kind} m{m}[2][{rng.randint(2, 3)}]; "
                path += "[1][1]"
            elif shape == "union":
                fields += f"union {{ char c{m}[3]; {kind} m{m}; }}; "
            elif shape == "nested":
                fields += f"struct {{ char c; {kind} x, y; }} m{m}; "
                path += ".y"
            else:
                fields += f"{kind} : {rng.choice([0, 3])}; " * (shape == "gap") + f"{kind} m{m}; "
            values.append(f".{path} = {value}ll")
            expressions.append(f"s{n}.{path}")
            if shape != "bits":
                expressions.append(f"offsetof(struct t{n}, {path})")
        types += f"struct t{n} {{ {fields}}};\n"
        variables[f"struct t{n} s{n}"] = f"{{{', '.join(values)}}}"
        expressions.append(f"sizeof(s{n})")
    assert_agrees_with_c(expressions, types, variables, flags, is_declared)


@pytest.mark.parametrize("is_declared", [False, True], ids=["dwarf", "declared"])
def test_pointers_are_those_of_c(is_declared):
    types = ("typedef struct node { short id; struct node *next; char tag[6]; int (*run)(int);"
             " long *cells[2]; } Node; typedef Node *Link;\n")
    variables = {"long cells[5]": "{10, 20, 30, 40, 50}", "int back": "-2",
                 "Node nodes[3]": '{{1, &nodes[2], "one", 0, {cells, cells + 3}}, {2}, {3, nodes}}',
                 "Link head": "nodes", "const char *text": '"text"'}
    assert_agrees_with_c([
        "head->next->next->id", "(*head).next->id", "head[2].id", "(head + 2)[back].tag[1]",
        "head->next - head", "head - head->next", "(char *)&head->tag[2] - (char *)head",
        "head->cells[1][back]", "*(head->cells[0] + 4)", "*(2 + cells)", "&cells[4] - cells",
        "head->next > head", "head->run == 0", "!nodes[1].next", "sizeof(Node)", "sizeof *head",
        "sizeof(head->cells)", "sizeof(Link)", "sizeof(struct node *)", "((Link)head->next)->id",
        "((struct node *)((char *)head + sizeof(Node)))->id", "text[3]", "*text",
        "(back < 0 ? head : head->next)->id", "(unsigned char)-back", "(back) - 1", "(back) * 2",
        "*(short *)&cells[1]", "(&nodes[1])->id", "offsetof(Node, cells[1])", "nodes->id",
    ], types, variables, (), is_declared)


def test_layout_output_reads_back():
    truestack("recipe", "layout", "-x", toy(), "-o", "toy.layout", "struct frame",
              "struct function", "enum opcode")
    expressions = ["sizeof(struct frame)", "offsetof(struct frame, entered_from_c)", "RETURN",
                   "offsetof(struct function, code[2].line)"]
    assert (values_by_recipe(expressions, toy("-Wl,--strip-debug"), 'include "toy.layout";')
            == values_by_recipe(expressions, toy(), "") == [32, 28, 3, 48])


def test_check_shows_what_names_stand_for():
    report = truestack("recipe", "check", TOY / "toy.recipe", "-x", toy()).stdout
    address = int(re.search(r"(\w+) b current_vm", run("nm", toy()).stdout)[1], 16)
    assert re.search(rf"current_vm +struct vm \*.*at {address:#x}", report)
    assert re.search(r"frame\.caller +struct frame \* at offset 16", report)
    assert "once for each stack" in report


@pytest.mark.parametrize("change", [
    lambda text: text.replace("\n", "\r\n"), lambda text: "\ufeff" + text,
    lambda text: text.replace("    ", "\t"), str.rstrip,
], ids=["crlf", "bom", "tabs", "no-last-newline"])
def test_files_from_any_editor(change):
    text = (TOY / "toy.recipe").read_text()
    assert check(change(text), toy()).stdout == check(text, toy()).stdout
    assert check(change(text.replace("fn->file", "fn->fiel")), toy(), status=1).stderr.endswith(
        "test.recipe:7:{}: const struct function has no member 'fiel'\n"
        "    yield(name: f->fn->name, file: f->fn->fiel, line: f->line);\n"
        "                                          ^~~~\n"
        "  did you mean 'file'?\n".format(42 if "\t" in change(text) else 51))


def test_utf16_is_refused_by_name():
    text = (TOY / "toy.recipe").read_text().encode("utf-16")
    assert "not UTF-16" in check(text, toy(), status=1).stderr


def test_the_users_folder_is_listed_and_a_bad_file_in_it_is_skipped(monkeypatch, tmp_path):
    folder = tmp_path / "truestack" / "recipes"
    folder.mkdir(parents=True)
    (folder / "a.recipe").write_text("runtime broken {")
    (folder / "b.recipe").write_text((TOY / "toy.recipe").read_text())
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    result = truestack("recipe", "list")
    assert re.search(rf"^toy +{folder}/b.recipe +toy_run$", result.stdout, re.M)
    assert "warning: skipping a recipe" in result.stderr and "a.recipe:1:17" in result.stderr
    assert "runtime toy" in truestack("recipe", "check", "-x", toy()).stdout


def test_an_unsupported_version_is_one_warning():
    result = check('runtime t { version = sizeof(struct frame); when version != 24 {'
                   ' unsupported("toy ", version / 10, ".", version % 10, " is not known"); }'
                   ' frames toy_run { yield(name: missing); } }', toy(), status=1)
    assert result.stderr.count("warning") == 1
    assert "vm: toy 3.2 is not known; its frames stay native" in result.stderr


def test_advice_names_the_variables_that_would_work():
    pathlib.Path("dead.c").write_text(
        "void *find(const char *), work(void *);\n"
        "void run(const char *name) {\n void *found = find(name);\n work(found);\n work(found);\n"
        " work(0); __asm__ volatile(\"\" : : \"r\"(found)); }\n")
    run("gcc", "-g", "-O2", "-shared", "-fPIC", "dead.c", "-o", "dead.so")
    advice = truestack("recipe", "check", "--frame", "run=name", "-x", "dead.so").stderr
    assert "unreadable at 4 of the 4 call sites in run" in advice
    assert "at dead.c:4, found would work" in advice and "--capture entry" in advice
    assert not truestack("recipe", "check", "--frame", "run=name", "--capture", "entry",
                         "-x", "dead.so").stderr


def test_a_value_that_the_call_sites_have_is_not_called_unreadable():
    pathlib.Path("passed.c").write_text(
        "void work(void *), *find(const char *);\n"
        "__attribute__((noipa)) static void run(const char *name) { work(find(name)); }\n"
        'void start(void) { run("a"); run("b"); work(0); }\n')
    run("gcc", "-g", "-O2", "-shared", "-fPIC", "-fno-optimize-sibling-calls", "passed.c",
        "-o", "passed.so")
    advice = truestack("recipe", "check", "--frame", "run=name", "-x", "passed.so").stderr
    assert "depends on what the caller's debuginfo says" in advice and "unreadable" not in advice


@pytest.mark.parametrize("block, warns", [
    ("pause; if ($beyond) yield(name: real_fn_name);", True),
    ("while (!$beyond) pause; yield(name: real_fn_name);", True),
    ("pause; if (!$beyond) stop; yield(name: real_fn_name);", True),
    ("pause; if (!$beyond) yield(name: real_fn_name);", False),
    ('pause; if ($beyond) yield(name: real_fn_name ?? "lost");', False),
    ("let name = real_fn_name; pause; if ($beyond) yield(name: name);", False),
])
def test_a_parameter_under_beyond_is_warned_of(block, warns):
    result = check(f"runtime t {{ frames execute_fn {{ {block} }} }}", compiled("vm.c", "-g"))
    assert ("real_fn_name" in result.stderr and "under $beyond" in result.stderr) == warns


def test_a_local_has_its_address_before_it_has_a_value():
    pathlib.Path("slot.c").write_text(
        "void before(void), fill(long *);\n"
        "long run(void) { long slot; before(); slot = 1; fill(&slot); return slot; }\n")
    run("gcc", "-g", "-O0", "-shared", "-fPIC", "slot.c", "-o", "slot.so")

    def advice(expression):
        return truestack("recipe", "check", "--frame", f"run={expression}", "-x", "slot.so").stderr

    assert not advice("&slot")
    assert "unreadable at 1 of the 2" in advice("slot")
    assert "unreadable at 1 of the 2" in advice("*&slot")


def test_a_users_runtime_replaces_the_built_in_one_of_its_name(monkeypatch, tmp_path):
    assert re.search(r"^perl +built-in", truestack("recipe", "list").stdout, re.M)
    folder = tmp_path / "truestack" / "recipes"
    folder.mkdir(parents=True)
    (folder / "mine.recipe").write_text('runtime perl { match symbol "mine"; }')
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    assert re.findall(r"^perl +(\S+)", truestack("recipe", "list").stdout, re.M) == [
        str(folder / "mine.recipe")]
