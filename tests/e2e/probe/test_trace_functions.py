"""`trace` on functions, lines and returns."""
import os
import pathlib
import re

import pytest

from harness import PROGRAMS, compiled, need, needs_root, run, truestack
from probing import probed, stripped, trace

pytestmark = needs_root

BUILDS = [("gcc", "-O0"), ("gcc", "-O2"), ("gcc", "-O2 -no-pie -fno-pie"), ("gcc", "-O0 -m32"),
          ("gcc", "-O2 -m32"), ("clang", "-O0"), ("clang", "-O2")]
SOURCE = (PROGRAMS / "probed.c").read_text().splitlines()
MANY = {"a": 1, "b": -2, "c": 3, "d": 4, "e": 5, "f": 6, "g": 7, "h": -8}


def line_with(text):
    return next(number for number, line in enumerate(SOURCE, 1) if text in line)


def by_probe(result):
    found = {}
    for hit in result.hits:
        found.setdefault(hit["probe"], []).append(hit["args"])
    return found


@pytest.mark.parametrize("cc, flags", BUILDS)
def test_values(cc, flags):
    result = trace(
        "handle $params req->user->id req->user->name size=req->body.sizes[2] req->path "
        "req->urgent req->delta req->colour req->ratio served",
        "many $params", "many%return $retval g h", "by_value pair.second", "wide%return $retval",
        "handle%return $retval verb", "inlined level", "depth%return n $retval",
        "--", probed(*flags.split(), cc=cc))
    found = by_probe(result)
    first, second = found["handle"]
    assert re.fullmatch("0x[0-9a-f]+", first.pop("req"))
    assert list(first.items()) == list({
        "verb": "GET", "tag": 65, "retry": 1, "id": 21, "name": "ada", "size": -3,
        "path": "/index", "urgent": 1, "delta": -7, "colour": "GREEN", "ratio": 0.25,
        "served": 41}.items())
    assert (second["verb"], second["id"], second["name"]) == ("PUT", 4, None)
    assert found["many"] == [MANY]
    assert found["many%return"] == [{"retval": 116, "g": 7, "h": -8}]
    assert found["by_value"] == [{"second": 22}]
    assert found["wide%return"] == [{"retval": 3 << 40}]
    assert found["handle%return"] == [{"retval": -42, "verb": "GET"}, {"retval": -8, "verb": "PUT"}]
    assert [args["level"] for args in found["inlined"]] in ([1, 2], [None, None], [1, None])
    assert found["depth%return"] == [{"n": n, "retval": n * (n + 1) // 2} for n in range(4)]
    assert result.stdout == "done\n"


@pytest.mark.parametrize("cc", ["gcc", "clang"])
def test_lines(cc):
    line = line_with("the marked line")
    below = line - line_with("int handle(")
    found = by_probe(trace(f"probed.c:{line} doubled", f"handle:{below} $vars",
                           "named=handle;*themarkedline doubled", "--", probed("-O0", cc=cc)))
    assert found[f"probed.c:{line}"] == found["named"] == [{"doubled": 42}, {"doubled": 8}]
    assert list(found[f"handle:{below}"][0]) == ["req", "verb", "tag", "retry", "doubled"]


def test_a_line_of_a_library_is_found_by_itself():
    pathlib.Path("empty.c").write_text("")
    run("gcc", "empty.c", probed("-O0", "-shared", "-fPIC"), "-o", "host")
    result = trace(f"probed.c:{line_with('the marked line')} doubled", "--", "./host")
    assert result.args == [{"doubled": 42}, {"doubled": 8}] and "warning" not in result.stderr
    assert "debuginfo" in truestack("trace", "other.c:3", "--", "./host", status=1).stderr


def test_structs_arrays_and_types():
    found = by_probe(trace("handle req->body *req->user req->path:u8[3] req->delta:x8 "
                           "raw=+0(+0(%di)):s32 bits=req->colour:b2@1/32 $comm",
                           "by_value $params", "--", probed()))
    assert found["handle"][0] == {
        "body": {"sizes": [1, 2, -3, 4]}, "user": {"id": 21, "name": "ada"}, "path": [47, 105, 110],
        "delta": "0xf9", "raw": 21, "bits": 2, "comm": "probed"}
    assert found["by_value"] == [{"pair": {"first": 11, "second": 22}}]


@pytest.mark.parametrize("options", [[], ["--stack"]])
def test_a_page_that_the_target_has_not_touched_is_read(options):
    result = trace("say text", *options, "--", probed())
    assert result.args[0] == {"text": "on a page of its own"}


def test_globs_and_offsets():
    program = probed()
    found = by_probe(trace("ta*l*", "--", program))
    assert {name: len(hits) for name, hits in found.items()} == {
        "tail": 3, "tail_through": 1, "tail_to_library": 1}
    listing = run("objdump", "--disassemble=wide", "--no-show-raw-insn", program).stdout
    addresses = [int(address, 16) for address in re.findall(r"^ +(\w+):\t", listing, re.M)]
    last = addresses[-1] - addresses[0]
    assert trace(f"wide+{last} %ax", "--", program).args == [{"ax": hex(3 << 40)}]
    for offset in set(range(last)) - {address - addresses[0] for address in addresses}:
        refused = truestack("probe", "-x", program, "-D", f"wide+{offset}", status=1)
        assert "not at an instruction boundary" in refused.stderr


def test_without_debuginfo_there_are_registers_and_no_names():
    program = compiled("probed.c", "-O2")
    refused = truestack("trace", "many $params", "--", program, status=1)
    assert all(word in refused.stderr for word in ("$regparams", "$arg1", "cache add"))
    assert refused.stdout == ""
    registers, numbered, everything = trace(
        "a=many $regparams", "b=many $arg2 $arg7:s32", "c=many $regs", "--", program).args
    assert list(registers.items()) == [
        ("di", "0x1"), ("si", hex(2**64 - 2)), ("dx", "0x3"), ("cx", "0x4"), ("r8", "0x5"),
        ("r9", "0x6")]
    assert (numbered["arg7"], len(everything), everything["r9"]) == (7, 17, "0x6")


def test_i386_arguments_are_on_the_stack():
    program = compiled("probed.c", "-O2", "-m32")
    assert "$arg1" in truestack("trace", "many $regparams", "--", program, status=1).stderr
    assert trace("many $arg2:s32 $arg7:s32", "--", program).args == [{"arg2": -2, "arg7": 7}]


@pytest.mark.parametrize("cc", ["gcc", "clang"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_result_that_the_compiler_dropped_is_not_made_up(cc, level, tmp_path):
    source = tmp_path / "results.c"
    source.write_text("""
        volatile int sink;
        struct pair { int a, b; };
        #define COUNTER(name) static __attribute__((noinline)) int name(struct pair *p) { \\
            for (int i = 0; i < p->a; i++) sink += __COUNTER__; return sink - sink + 42; }
        COUNTER(r_ignored) COUNTER(r_ignored_last) COUNTER(r_used) COUNTER(r_passed_on)
        __attribute__((noinline)) void drop(int a) { r_ignored_last(&(struct pair){a}); }
        __attribute__((noinline)) int pass(int a) { return r_passed_on(&(struct pair){a}); }
        int main(int argc, char **argv) {
            struct pair p = {argc + 5};
            r_ignored(&p);
            sink = r_used(&p);
            drop(argc);
            return pass(argc) != 42;
        }""")
    run(cc, "-g", level, source, "-o", "results")
    result = trace("r_*%return $retval", "--", "./results")
    ignored = 42 if level == "-O0" else None
    assert {hit["probe"].split("%")[0]: hit["args"]["retval"] for hit in result.hits} == {
        "r_ignored": ignored, "r_ignored_last": ignored, "r_used": 42, "r_passed_on": 42}


def test_a_return_has_its_duration():
    hit, = trace("nap%return milliseconds took=$duration", "--", probed()).hits
    assert hit["duration_ns"] == hit["args"]["took"] >= 30e6


@pytest.mark.parametrize("cc, flags", [("gcc", "-O2"), ("clang", "-O2"), ("clang", "-Os")])
def test_tail_calls_switches_and_longjmp(cc, flags):
    result = trace("tail*%return $retval", "choose%return $retval", "callee%return $retval",
                   "--", probed(flags, cc=cc))
    assert [(hit["probe"][:-7], hit["args"]["retval"], "tail_call" in hit)
            for hit in result.hits] == [
        ("callee", 20, False), ("tail", 20, False), ("callee", 50, False),
        ("tail_through", None, True), ("callee", 70, False),
        *(("choose", value, False) for value in (13, 70, 5, 3, 80, 100)),
        # The call of tail that longjmp ended is not mistaken for the next, of callee.
        ("callee", 90, False), ("callee", 30, False), ("tail", 30, False),
        ("tail_to_library", None, True)]


@pytest.mark.parametrize("cc", ["g++", "clang++"])
def test_cxx_names_and_exceptions(cc):
    program = compiled("probed_throw.cc", "-O2", "-g", cc=cc)
    result = trace("shop::Till::add%return $retval", "Till::operator+ tip this->total", "--",
                   program)
    assert result.stdout == "caught\n1006 -1 7\n"
    assert result.args == [{"retval": 6}, {"retval": 1006}, {"retval": -1}, {"tip": 1, "total": 6}]


def test_exits_in_a_cold_part_without_a_symbol():
    program = stripped(compiled("probed_throw.cc", "-O2", "-rdynamic", cc="g++"))
    result = trace("_ZN4shop4Till3addEii%return $retval:s32", "--", program)
    assert result.args == [{"retval": 1006}, {"retval": -1}]
    assert all(hit["duration_ns"] for hit in result.hits)


def test_go_stacks_that_move():
    go = need("/usr/lib/go-1.19/bin/go")
    run(go, "build", "-o", "grow", PROGRAMS / "probed_grow.go",
        env={**os.environ, "GOCACHE": str(pathlib.Path.cwd() / "go"), "GOPROXY": "off"})
    result = trace("main.descend $arg1", "main.descend%return n=$arg1 $retval", "--", "./grow")
    found = by_probe(result)
    assert result.stdout == "60300\n"
    assert sorted(args["arg1"] for args in found["main.descend"]) == sorted([*range(201)] * 3)
    assert sorted((args["n"], args["retval"]) for args in found["main.descend%return"]) == sorted(
        [(n, n * (n + 1) // 2) for n in range(201)] * 3)
    assert "crash" in truestack("probe", "-x", "grow", "-D", "main.descend%return", status=1).stderr


def test_a_cached_probe_needs_no_debuginfo(monkeypatch):
    monkeypatch.setenv("TRUESTACK_CACHE_DIR", str(pathlib.Path.cwd() / "cache"))
    program, spec = probed("-O0"), f"probed.c:{line_with('the marked line')} doubled req->colour"
    bare = stripped(program)
    assert "cache add" in truestack("trace", "-x", bare, spec, "--", bare, status=1).stderr
    truestack("cache", "add", program, "--probe", spec)
    found = by_probe(trace("-x", bare, spec, "many $params", "--", bare))
    assert list(found.values()) == [
        [{"doubled": 42, "colour": "GREEN"}, {"doubled": 8, "colour": "GREEN"}], [MANY]]
    counted, = trace("-x", bare, spec, "--if", "doubled < 10", "--count-by", "doubled + colour",
                     "--", bare).hits
    assert (*counted["key"].values(), counted["count"]) == (13, 1)


@pytest.mark.parametrize("spec, words", [
    ("hendle", ["no function 'hendle'", "^~~~~~", "handle"]),
    ("handle req->usr", ["^~~", "user"]),
    ("handle verb:strnig", ["^~~~~~", "string"]),
    ("handle%retrun", ["only %return", "^"]),
    ("handle $retval", ["%return"]),
    ("say%return $retval", ["returns no value"]),
    ("inlined%return", ["inlined copy"]),
    ("handle+100000", ["bytes long"]),
    ("handle%return $regparams", ["only at a function's entry"]),
    ("sdt_no:such", ["no marker"]),
])
def test_a_bad_spec_is_explained_before_the_command_runs(spec, words):
    result = truestack("trace", "-x", probed(), spec, "--", probed(), status=None)
    assert result.returncode in (1, 2) and result.stdout == ""
    assert all(word in result.stderr for word in words), result.stderr
