"""`trace` on the values and names of Go, Rust and C++."""
import pathlib
import shutil

import pytest

from bundle_format import read_bundle, write_bundle
from compilers import build
from harness import PROGRAMS, ROOT, compiled, needs_root, run, truestack
from probing import probed, stripped, trace

pytestmark = needs_root

slow = pytest.mark.slow
PATHS = ["/index", "/gone", "/index", ""]
built = {}


def program_of(compiler, optimised=True, *flags):
    suffix = ".go" if "go" in compiler else ".rs" if "rust" in compiler else ".cc"
    key = compiler, optimised, flags
    if key not in built:
        built[key] = shutil.copy(build(compiler, PROGRAMS / f"values{suffix}", optimised, *flags),
                                 compiled("bare.c", "-c").parent / f"values{len(built)}")
    return built[key]


def name_of(parameter):
    return parameter.__name__ if callable(parameter) else " ".join(map(str, parameter))


def traced(program, *arguments):
    return trace("-x", program, *arguments, "--", program)


def counted(program, *arguments):
    return {next(iter(hit["key"].values())): hit["count"]
            for hit in traced(program, *arguments).hits}


def check_strings(program, serve):
    assert counted(program, serve, "--count-by", "path") == {"/index": 2, "/gone": 1, "": 1}
    assert traced(program, f"{serve} p=path:string", "--if", 'p != "/index" && path != "/g"'
                  ).args == [{"p": "/gone"}, {"p": ""}]


def check_go(program):
    result = traced(program, "main.serve path body body:string *r", "main.many $params",
                    "main.serve%return $retval.size failed=err!=nil", "main.many%return $retval l",
                    "main.ratio%return $retval")
    assert result.args[0] == {"path": "/index", "body": [104, 105], "body_2": "hi", "r": {
        "urgent": 1, "path": "/index", "sizes": [0] * 16 + ["..."]}}
    assert [tuple(args.values()) for args in result.args[1:8:2]] == [(6, 0), (-1, 1), (6, 0),
                                                                     (0, 0)]
    assert result.args[8:] == [dict(zip("abcdefghijkl", range(1, 13))),
                               {"retval": [11, 23], "l": 12}, {"retval": None}]
    assert result.stderr.count("warning") == 1 and "floating-point" in result.stderr
    check_strings(program, "main.serve")


def check_rust(program):
    result = traced(program, "serve $params third=sizes[2] fourth=sizes[3] n=limit.Some.__0",
                    "serve%return $retval", "step $params", "step%return $retval owned")
    assert result.args[:4] == [
        {"path": "/index", "sizes": [1, 2, 3], "limit": {"Some": 9}, "third": 3, "fourth": None,
         "n": 9}, {"retval": {"Ok": 9}},
        {"path": "/gone", "sizes": [1, 2, 3], "limit": "None", "third": 3, "fourth": None,
         "n": None}, {"retval": {"Err": 4}}]
    assert result.args[8::2] == [
        {"shape": shape, "owned": "mine", "borrowed": "yours", "file": "/a"}
        for shape in ("Dot", {"Line": [-1, 2]}, {"Box": {"wide": 3, "label": "lid"}})]
    assert result.args[9] == {"retval": {"__0": 1, "__1": -2}, "owned": None}
    assert "changed or freed" in result.stderr
    assert traced(program, "serve%return path", "--if", '$retval == "Err"').args == [
        {"path": "/gone"}, {"path": ""}]
    check_strings(program, "serve")


def check_cxx(program):
    result = traced(program, "serve path view copy pointer:string", "serve%return $retval")
    assert result.args[::2] == [
        {"path": path, "view": "seen", "copy": "!",
         "pointer": "a text that is too long for the string itself"} for path in PATHS]
    assert result.args[1::2] == [{"retval": path + "!"} for path in PATHS]
    check_strings(program, "serve")


@pytest.mark.parametrize("check, arguments", [
    (check_go, ["go1.19"]), (check_rust, ["rust1.63", False]), (check_cxx, ["g++"]),
    *(pytest.param(*case, marks=slow) for case in [
        (check_go, ["go1.19", False]), (check_go, ["go1.26"]), (check_rust, ["rust1.63"]),
        (check_rust, ["rust", False]), (check_rust, ["rust"]), (check_cxx, ["clang++"]),
        (check_cxx, ["g++", False, "-D_GLIBCXX_USE_CXX11_ABI=0"]),
        (check_cxx, ["clang++", False, "-stdlib=libc++"])])], ids=name_of)
def test_values(check, arguments):
    check(program_of(*arguments))


@pytest.mark.parametrize("check, arguments", [
    (check_go, ["go1.19"]), pytest.param(check_rust, ["rust1.63", False], marks=slow),
    pytest.param(check_cxx, ["g++"], marks=slow)], ids=name_of)
def test_values_from_a_bundle(check, arguments, monkeypatch):
    program = program_of(*arguments)
    monkeypatch.setenv("TRUESTACK_CACHE_DIR", str(pathlib.Path("there").resolve()))
    truestack("cache", "add", program)
    truestack("cache", "export", "-o", "bundle")
    monkeypatch.setenv("TRUESTACK_CACHE_DIR", str(pathlib.Path("here").resolve()))
    truestack("cache", "import", "bundle")
    check(stripped(program))


def test_text_is_spelled_as_in_the_source():
    program = program_of("rust1.63", False)
    shown = truestack("trace", "serve limit sizes", "step shape", "--", program).stdout
    assert all(text in shown for text in (
        "limit=Some(9) sizes=[1, 2, 3]", "limit=None", "shape=Line(-1, 2)",
        'shape=Box{wide=3, label="lid"}'))
    refused = truestack("trace", "serve", "--if", 'limit == "Sone"', "--", program, status=1)
    assert "Some" in refused.stderr


def test_the_string_of_a_cached_probe_is_compared_and_counted(monkeypatch):
    monkeypatch.setenv("TRUESTACK_CACHE_DIR", str(pathlib.Path("cache").resolve()))
    lines = (PROGRAMS / "values.go").read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if "marked line" in text)
    program, spec = program_of("go1.19", False), f"values.go:{line} path $comm"
    truestack("cache", "add", program, "--probe", spec)
    assert counted(stripped(program), spec, "--if", 'path != ""', "--count-by", "path") == {
        "/index": 2}


def test_a_bundles_probe_reads_no_string_of_the_kernel_but_comm(monkeypatch):
    monkeypatch.setenv("TRUESTACK_CACHE_DIR", str(pathlib.Path("there").resolve()))
    spec, bare = "handle:1 $comm", stripped(probed("-O0"))
    truestack("cache", "add", probed("-O0"), "--probe", spec)
    assert traced(bare, spec).args[0] == {"comm": "stripped"}
    truestack("cache", "export", "-o", "bundle")
    entry, = read_bundle(pathlib.Path("bundle").read_bytes())
    name, = (name for name in entry.sections if name.startswith(b"probe/"))
    grade, body = entry.sections[name]
    # The first instruction gets register 1 (the address of $comm) of frame 1. Make that of frame 0.
    frame = body.index(b"comm\0") + len(b"comm\0") + 3 + 9
    assert (body[frame], body[frame + 2]) == (1, 1)
    entry.sections[name] = grade, body[:frame] + b"\0" + body[frame + 1:]
    pathlib.Path("bundle").write_bytes(write_bundle([entry]))
    monkeypatch.setenv("TRUESTACK_CACHE_DIR", str(pathlib.Path("here").resolve()))
    truestack("cache", "import", "bundle")
    refused = truestack("trace", "-x", bare, spec, "--", bare, status=1)
    assert "reads the kernel's memory" in refused.stderr


def test_go_parameters_follow_a_stack_that_has_moved():
    assert traced(program_of("go1.19"), "main.grow%return text counts").args == [
        {"text": "ok", "counts": [8, 9]}]


@pytest.mark.parametrize("version, name, state", [(1, None, None), (2, "ada", {"Some": 9})])
def test_the_index_of_each_version(version, name, state, monkeypatch):
    """The release that wrote version 1 stored no place for Rust's pairs, and showed none."""
    monkeypatch.setenv("TRUESTACK_CACHE_DIR", str(pathlib.Path("cache").resolve()))
    kept = ROOT / "tests" / "data" / "index"
    truestack("cache", "import", kept / f"version{version}.bundle")
    program = pathlib.Path(shutil.copy(kept / "tiny", "tiny")).resolve()
    assert traced(program, "greet $params", "greet%return $retval").args == [
        {"name": name, "state": state}, {"retval": 12}]


def test_a_short_name_needs_no_debuginfo():
    """The C library has a function `step` too."""
    run("strip", "--strip-debug", "-o", "bare", program_of("rust1.63", False))
    assert [hit["probe"] for hit in trace("step", "--", "./bare").hits] == ["values::step"] * 3


@pytest.mark.parametrize("spec, hint", [
    ("parse(int)", "as in 'parse'"), ("malloc@GLIBC_2.2.5", "'malloc' probes the current version"),
    ("malloc@@GLIBC_2.2.5", "not a symbol's version"), ("parse@other.cc", "file 'other.cc'")])
def test_a_name_in_another_tools_spelling_gets_a_hint(spec, hint):
    assert hint in truestack("trace", spec, "--", program_of("g++"), status=1).stderr
