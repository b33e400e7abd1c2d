"""The built-in recipe for LuaJIT, against debug.getinfo."""
import contextlib
import functools
import http.client
import os
import pathlib
import re
import socket
import subprocess
import threading

import pytest

import guest
import harness
from backtraces import check_against_backtraces, check_same, outline, warnings_about
from harness import (PROGRAMS, compiled, conda, is_complete, need, needs_root, parse_folded, record,
                     running, script_frames, script_names, share, single_step, truestack,
                     wait_until)

LUAJIT = PROGRAMS / "luajit"
PLACES = ["names", "metamethods", "chunks", "callbacks", "ffi", "errors", "coroutines", "deep"]
MODULES = "/usr/share/lua/5.1"

pytestmark = needs_root
both_engines = pytest.mark.parametrize("engine", ["bpf", "ptrace"])


@functools.lru_cache(maxsize=None)
def debian_upstream():
    """Its package conflicts with luajit2, which nginx needs."""
    folder = harness.compiled_folder / "upstream-luajit"
    folder.mkdir()
    guest.unpack_package("luajit", folder)
    return folder / "usr" / "bin" / "luajit"


BUILDS = {"debian-openresty": lambda: need("luajit"),
          "debian-upstream": debian_upstream,
          "conda-upstream": lambda: conda("luajit") / "luajit",
          "conda-openresty": lambda: conda("luajit-openresty") / "luajit"}
MARKS = {"debian-openresty": [], "debian-upstream": pytest.mark.slow}


@pytest.fixture(params=[pytest.param(name, marks=MARKS.get(name, pytest.mark.wide))
                        for name in BUILDS])
def luajit(request):
    return BUILDS[request.param]()


def native():
    return compiled("luajit/native.c", "-O2", "-shared", "-fPIC", name="native.so")


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("NATIVE", str(native()))
    monkeypatch.setenv("LUA_PATH", f"{LUAJIT}/?.lua;{MODULES}/?.lua;{MODULES}/?/init.lua;;")
    monkeypatch.setenv("LUA_CPATH", "/usr/lib/x86_64-linux-gnu/lua/5.1/?.so")


def is_whole(stack):
    return is_complete(stack) and not any("[unknown]" in frame or "[generated code]" in frame
                                          for frame in stack)


def leaf_number(stack):
    return next((frame[5] for frame in stack if frame.startswith("leaf_")), None)


def test_frames_are_those_of_the_traceback(luajit):
    result = record("--lines", "--", luajit, LUAJIT / "places.lua", *PLACES, rate=499)
    assert warnings_about(result, "Lua") == []
    stacks = check_against_backtraces(result)
    assert all(stack[1] == "_start" for stack in stacks)
    deepest = max(stacks, key=lambda stack: stack.count("native_call"))
    assert outline(deepest, "", "native_call") == "sss" + "ns" * 40 + "s"
    assert {outline(stack, "", "ffi_call_back") for stack in stacks
            if "ffi_call_back" in stack} == {"ssnss", "ssnsnss"}


def test_without_bpf():
    check_against_backtraces(record("--engine", "ptrace", "--lines", "--", need("luajit"),
                                    LUAJIT / "places.lua", "callbacks", "ffi", "coroutines"))


def test_a_coroutine_may_call_into_the_state_that_resumed_it():
    stacks = record("--lines", "--", need("luajit"), LUAJIT / "places.lua", "states").stacks
    lines = (LUAJIT / "places.lua").read_text().splitlines()
    assert {tuple(lines[int(frame.rsplit(":", 1)[1][:-1]) - 1].split("(")[0].strip()
                  for frame in script_frames(stack))
            for stack in stacks if "burn" in stack and is_complete(stack)} == {
        ("place", "end)", "support.call_on_main", "support.call_on_main")}


@both_engines
def test_calls_that_a_trace_has_inlined(luajit, engine):
    result = record("--engine", engine, "--", luajit, LUAJIT / "traces.lua", 0.6)
    printed = {number: script_names([f"{frame}_[j]" for frame in frames]) for number, *frames in
               (line.split("\t") for line in result.stdout.splitlines())}
    stacks = result.stacks
    assert share(stacks, is_whole, among=script_frames) >= 0.99
    in_leaves = [stack for stack in stacks if leaf_number(stack) in printed and is_whole(stack)]
    for stack in in_leaves:
        seen, expected = script_names(stack), printed[leaf_number(stack)]
        assert stack[1] == "_start"
        assert seen == expected or "[trace]" in stack and seen == expected[:max(len(seen), 2)]
    assert {leaf_number(stack) for stack in in_leaves if "[trace]" in stack} == set(printed)
    assert share(stacks, lambda stack: script_names(stack) == printed[leaf_number(stack)],
                 among=lambda stack: leaf_number(stack) in ("1", "2")) >= 0.99
    assert ("main chunk", "collatz", "parity") in map(script_names, stacks)


def test_no_name_is_stale_under_collection_and_flushing(luajit):
    stacks = record("--", luajit, LUAJIT / "churn.lua", 1.5, rate=2999).stacks

    def numbers(stack):
        return {name[-1] for name in script_names(stack) if re.fullmatch(r"\w+_\d", name)}

    def existed(stack):
        kinds = [name.split("_")[0] for name in script_names(stack)[2:] if name != "[unknown]"]
        return numbers(stack) <= {leaf_number(stack)} and all(
            kind in (expected, f"function <churned:{line}>") for kind, expected, line in
            zip(kinds, ("local", "field", "upvalue", None), (4, 3, 2, 0)))

    assert share(stacks, existed, among=leaf_number) >= 0.999
    assert share(stacks, numbers, among=leaf_number) > 0.25


@pytest.mark.parametrize("mode", ["-joff", "-jon"])
@pytest.mark.slow
def test_it_is_right_at_every_instruction(luajit, mode):
    stacks = single_step("--", luajit, mode, LUAJIT / "stepped.lua", steps=100000)
    chains = {tuple(line.split("\t")) for line in pathlib.Path("chains").read_text().splitlines()}
    assert all(stack[1] == "_start" for stack in stacks if is_complete(stack))
    seen = {script_names(stack) for stack in stacks if is_complete(stack)}
    if mode == "-joff":
        check_same(seen, {chain for chain in chains if "run" in chain})
    assert seen <= chains
    assert share(stacks, is_whole) >= 0.995


def test_luacheck(luajit):
    result = record("--", luajit, need("luacheck"), "--no-color", "-qqq", f"{MODULES}/luacheck",
                    f"{MODULES}/resty", status=None)
    assert "Total:" in result.stdout
    assert share(result.stacks, is_whole) >= 0.99
    assert {"check", "parse_block", "next_token"} <= {
        name for stack in result.stacks for name in script_names(stack)}


@contextlib.contextmanager
def nginx_under_load():
    """Gives the master process."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    pathlib.Path("nginx.conf").write_text((LUAJIT / "nginx.conf").read_text().replace(
        "PROGRAMS/", f"{LUAJIT}/").replace(":PORT", f":{port}"))
    client = http.client.HTTPConnection("127.0.0.1", port)
    is_done = threading.Event()

    def is_served():
        with contextlib.suppress(ConnectionRefusedError):
            client.request("GET", "/shop/items?count=200")
            return client.getresponse().read().count(b"<li>#") == 200
        client.close()

    served = set()

    def load():
        while not is_done.is_set():
            served.add(is_served())

    with running(need("nginx"), "-p", os.getcwd(), "-c", "nginx.conf", "-e", "stderr") as master:
        wait_until(is_served)
        with contextlib.closing(client):
            thread = threading.Thread(target=load)
            thread.start()
            try:
                yield master
            finally:
                is_done.set()
                thread.join()
    assert served == {True}


@both_engines
def test_nginx_keeps_its_own_frames_below(engine):
    with nginx_under_load() as master:
        worker = pathlib.Path(f"/proc/{master.pid}/task/{master.pid}/children").read_text().strip()
        stacks = record("--engine", engine, "-d", 1.5, "-p", worker).stacks

    def was_walked(stack):
        """The ptrace engine leaves a thread alone in a call that a stop would disturb."""
        return "[incomplete: thread not stopped]" not in stack

    assert share(stacks, was_walked) >= (0.8 if engine == "ptrace" else 1)
    assert share(stacks, is_whole, was_walked) >= 0.99
    for stack in filter(is_complete, stacks):
        assert "ngx_master_process_cycle" in stack
        assert not script_names(stack) or "ngx_process_events_and_timers" in stack
        assert "price" not in script_names(stack) or "ngx_http_lua_run_thread" in stack
    assert {"serve", "price", "render"} <= {
        name for stack in stacks for name in script_names(stack)}


WAITING = """local ffi = require "ffi"
ffi.cdef "int usleep(int);"
local function nap() if ffi.C.usleep(100) < -1 then error() end end
local function loop() for i = 1, math.huge do nap() if i == 500 then print() io.flush() end end end
loop()"""


@pytest.mark.parametrize("command", [
    ("dump",), ("record", "--wall", "-d", 0.3, "--format", "folded", "-o", "-"),
    ("record", "--wall", "--engine", "ptrace", "-d", 0.3, "--format", "folded", "-o", "-"),
    ("trace", "--stack", "-d", 0.3, "-x", "libc", "usleep")],
    ids=["dump", "wall", "wall-ptrace", "trace"])
def test_other_commands_see_into_a_trace(command):
    with running(need("luajit"), "-e", WAITING, stdout=subprocess.PIPE) as target:
        target.stdout.readline()
        wait_until(lambda: re.search(r"\bnap\b", truestack(*command, "-p", target.pid).stdout))


@pytest.mark.parametrize("old, new, warning", [
    (b"LuaJIT 2.1.", b"LuaJIT 3.0.", "not of version 2.1"),
    # The same instruction in its other encoding: mov %r11,%rbp.
    (bytes.fromhex("488b69f04989eb"), bytes.fromhex("488b69f04c8bdd"), "not like those")])
def test_an_unknown_build_gets_one_warning_and_native_frames(old, new, warning):
    pathlib.Path("other").write_bytes(pathlib.Path(need("luajit")).read_bytes().replace(old, new))
    os.chmod("other", 0o755)
    result = record("--", "./other", "-joff", "-e", "for _ = 1, 3e7 do end")
    assert [warning in line for line in warnings_about(result, "Lua")] == [True], result.stderr
    assert result.stacks and not any(map(script_frames, result.stacks))


@pytest.mark.slow
def test_on_the_oldest_kernel():
    start = (f"NATIVE=./native.so LUA_PATH='{LUAJIT}/?.lua' truestack record -F 199 --engine bpf "
             f"-o out.folded -- {need('luajit')} {LUAJIT}/traces.lua 4 >/dev/null "
             "&& cat out.folded")
    result = guest.run("6.1", {"traces": start}, files=[native()])["traces"]
    assert result.returncode == 0 and "warning" not in result.stderr, result.stderr
    assert ("main chunk", "straight", "both", "second") in {
        script_names(stack) for stack in parse_folded(result.stdout)
        if is_whole(stack) and "[trace]" in stack}
