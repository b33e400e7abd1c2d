"""The built-in recipe for Lua, against debug.traceback and debug.getinfo."""
import functools
import os
import pathlib
import re
import shutil
import subprocess

import pytest

import harness
from backtraces import outline, share_with_all_frames, warnings_about
from harness import (PROGRAMS, anonymous_copy, compiled, conda, is_complete, need, needs_root,
                     record, run, running, script_frames, script_names, share, single_step,
                     truestack)
from releases import from_conda, from_debian, slow

LUA = PROGRAMS / "lua"
PLACES = LUA / "places.lua"
VERSIONS = ["5.1", *slow("5.2"), "5.3", "5.4", *slow("5.5")]
COMMON = ["names", "metamethods", "chunks", "callbacks", "errors", "coroutines", "deep",
          "late_module"]

pytestmark = needs_root
each_version = pytest.mark.parametrize("version", VERSIONS)


@functools.lru_cache(maxsize=None)
def anonymous(path):
    """A copy under another name, which nothing links to its symbols or DWARF."""
    copy = harness.compiled_folder / f"renamed-{abs(hash(path))}"
    anonymous_copy(path, copy)
    return copy


def all_places(version):
    return COMMON + ["yield_across_pcall"] * (version > "5.1") + ["close"] * (version > "5.3")


def stripped(version):
    if version == "5.5":
        return from_conda("lua=5.5", "lua", "liblua.so*")
    return anonymous(need(f"lua{version}"))


def environment(version):
    headers = conda("lua=5.5").parent / "include" if version == "5.5" else (
        f"/usr/include/lua{version}")
    module = compiled("lua/native.c", "-O2", "-shared", "-fPIC", f"-I{headers}", name="native.so")
    return {**os.environ, "LUA_CPATH": str(module), "LUA_PATH": f"{LUA}/?.lua"}


def embedder(version, *flags):
    return compiled("lua/embedder.c", "-O2", "-pthread", f"-I/usr/include/lua{version}", *flags,
                    "-lm")


def has_frame(stack, start):
    return any(frame.startswith(start) for frame in stack)


def without_names(frames):
    return tuple(frame.rsplit(" (", 1)[1] for frame in frames)


@functools.lru_cache(maxsize=None)
def tracebacks_of_5_4(places):
    printed = run(need("lua5.4"), PLACES, *places, env=environment("5.4")).stdout
    return {tuple(line.split("\t")) for line in printed.splitlines()}


def check_places(command, version, *places, options=()):
    """Files and lines are this Lua's own, and names are those of 5.4 in the same places."""
    result = record("--lines", *options, "--", command, PLACES, *places, env=environment(version))
    spinning = [stack for stack in result.stacks if "burn" in stack]
    assert [stack for stack in spinning if not is_complete(stack)] == []
    assert {script_frames(stack)[0].split(":")[0] for stack in spinning} == {
        f"main chunk ({PLACES}"}
    seen = {script_frames(stack)[1:] for stack in spinning}
    assert seen == tracebacks_of_5_4(places)
    assert set(map(without_names, seen)) == {
        without_names(line.split("\t")) for line in result.stdout.splitlines()}
    for stack in spinning:
        assert not has_frame(stack, "luaV_execute")
        assert not script_frames(stack[stack.index("burn"):])
    return spinning


@each_version
def test_frames_are_those_of_the_traceback_without_symbols(version):
    stacks = check_places(stripped(version), version, *all_places(version))
    assert not any(has_frame(stack, "luaD_") for stack in stacks)
    assert max(len(script_frames(stack)) for stack in stacks) > 1000
    deepest = max(stacks, key=lambda stack: stack.count("native_call"))
    assert outline(deepest, "", "native_call") == "ssss" + "ns" * 60
    assert {outline(stack, "", "lua_resume")[:7] for stack in stacks
            if stack.count("lua_resume") == 3} == {"snsssns"}


@pytest.mark.wide
@pytest.mark.parametrize("suite, version", [("bullseye", "5.3"), ("bullseye", "5.4"),
                                            ("trixie", "5.4"), ("sid", "5.5")])
def test_other_releases_of_debian(suite, version):
    check_places(from_debian(suite, f"lua{version}", f"lua{version}"), version,
                 *all_places(version))


@pytest.mark.parametrize("version", ["5.1", "5.3", "5.4"])
def test_with_debuginfo(version):
    stacks = check_places(need(f"lua{version}"), version, "callbacks", "errors", "coroutines")
    assert all(has_frame(stack, "luaD_rawrunprotected") for stack in stacks)


def test_newest_release_from_another_compiler():
    home = conda("lua=5.4").parent
    os.symlink(home / "lib", "lib")
    os.mkdir("bin")
    shutil.copy(anonymous(home / "bin" / "lua"), "bin/lua")
    check_places("bin/lua", "5.4", "names", "chunks", "errors", "yield_across_pcall")


def test_without_bpf():
    check_places(stripped("5.3"), "5.3", "callbacks", "deep", options=["--engine", "ptrace"])


@pytest.mark.parametrize("version, flags", [
    ("5.1", ["-l:liblua5.1.a", "-s", "-no-pie"]),
    ("5.3", ["-llua5.3"]),
    ("5.4", ["-llua5.4-c++"]),
])
def test_embedded_with_a_state_in_each_thread(version, flags):
    program = embedder(version, *flags)
    places = ("callbacks", "errors", "coroutines")
    result = record("--lines", "--", program, PLACES, *places, env=environment(version))
    seen = {script_frames(stack)[1:] for stack in result.stacks}
    assert seen >= tracebacks_of_5_4(places)
    assert share(result.stacks, is_complete, among=script_frames) >= 0.99


@each_version
def test_states_that_call_each_other(version):
    stacks = record("--", stripped(version), LUA / "states.lua", env=environment(version)).stacks
    spinning = [stack for stack in stacks if "burn" in stack]
    assert {script_names(stack) for stack in spinning} == {
        ("main chunk", "first", "main chunk", "second", "main chunk", "third")}
    assert {outline(stack, "", "native_in_new_state") for stack in spinning} == {"ssnssnss"}


@each_version
def test_line_of_a_loop_that_calls_nothing(version):
    stacks = record("--lines", "--", stripped(version), LUA / "lines.lua").stacks
    for line in 4, 5:
        assert share(stacks, lambda stack: stack[-1].endswith(f":{line})_[j]"),
                     among=lambda stack: "loops" in script_names(stack)) > 0.25


# Below `work` in stepped.lua. A number is the line of a function that has no name, and | is
# native code that calls back.
STEPPED_CHAINS = [
    "varargs leaf", "tailer", "7 leaf", "| 9 maker", "| 11 thrower", "index leaf",
    "for_iterator", "4", "maker", "| 13 pauser leaf",
    "nester | 17 | 17", "looper", "18", "| 20" + " grower" * 8,
]


def stepped_chain(stack):
    words = ["|" if frame in ("native_call", "lua_pcall", "lua_pcallk", "lua_resume") else
             re.sub(r"function <.*:(\d+)>", r"\1", script_names([frame])[0]).replace(" ", "_")
             for frame in stack if frame.endswith("_[j]") or frame in (
                 "native_call", "lua_pcall", "lua_pcallk", "lua_resume")]
    return " ".join(words).split("main_chunk", 1)[1].strip(" |")


@each_version
@pytest.mark.slow
def test_no_instruction_has_a_wrong_stack(version, monkeypatch):
    monkeypatch.setenv("LUA_CPATH", environment(version)["LUA_CPATH"])
    stacks = single_step("--", stripped(version), LUA / "stepped.lua")
    chains = [["work", *chain.split()] for chain in STEPPED_CHAINS]
    real = {" ".join(chain[:n]).strip(" |") for chain in chains for n in range(len(chain) + 1)}
    assert {stepped_chain(stack) for stack in stacks if is_complete(stack)} == real
    assert share(stacks, is_complete) >= 0.99


@each_version
def test_real_program_has_all_its_frames(version):
    lua = conda("lua=5.5") / "lua" if version == "5.5" else need(f"lua{version}")
    stacks = record("--", lua, LUA / "workload.lua", 40, rate=4999).stacks
    assert share_with_all_frames(stacks, "luaV_execute") >= 0.99
    # At a few of the interpreter's instructions the state is not found, and the stack is marked.
    assert share(stacks, is_complete, among=lambda stack: "lua_resume" in stack) >= 0.98
    assert share(stacks, lambda stack: script_names(stack)[:2] == ("main chunk", "round"),
                 among=lambda stack: "lua_resume" in stack and is_complete(stack)) == 1


def test_dump_and_trace():
    script = "function wait() print() io.flush() io.read() end wait()"
    with running(stripped("5.4"), "-e", script, stdin=subprocess.PIPE,
                 stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert re.search(r"(?s)wait .*main chunk", truestack("dump", "-p", process.pid).stdout)
    traced = truestack("trace", "--stack", "lua_resume", "--", stripped("5.4"),
                       "-e", "function start() coroutine.wrap(print)() end start()")
    assert re.search(r"(?s)lua_resume.*start .*main chunk", traced.stdout)


def with_other_text(old, new):
    data = stripped("5.4").read_bytes().replace(old, new)
    pathlib.Path("other").write_bytes(data)
    os.chmod("other", 0o755)
    return "./other"


@pytest.mark.parametrize("interpreter, warning", [
    (lambda: with_other_text(b"Lua 5.4", b"Lua 5.6"), "Lua 5.6"),
    (lambda: with_other_text(b"%.14g", b"%.07g"), "numbers are doubles"),
])
def test_unsupported_build_gets_one_warning(interpreter, warning):
    result = record("--", interpreter(), LUA / "lines.lua")
    assert [warning in line for line in warnings_about(result, "Lua")] == [True], result.stderr
    assert result.stacks and not any(map(script_frames, result.stacks))
