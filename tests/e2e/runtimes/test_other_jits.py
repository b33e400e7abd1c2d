"""Generated code that no recipe walks: its callers, and advice about its perf map."""
import json
import os
import pathlib
import shutil

import pytest

from harness import (PROGRAMS, compiled, conda, is_complete, needs_root, record, run, script_names,
                     share)

pytestmark = needs_root
both_engines = pytest.mark.parametrize("engine", ["bpf", "ptrace"])
# The scratch folder is under /tmp too, and stays the working folder.
PRIVATE_TMP = ("unshare", "--mount", "sh", "-ec", 'mount -t tmpfs none /tmp; exec "$@"', "sh")


@both_engines
def test_code_without_a_frame_pointer_hides_no_caller(engine):
    stacks = record("--engine", engine, "--", compiled("jit/frameless.c", "-O2"), 0.4).stacks
    chains = {tuple(frame for frame in stack[stack.index("main"):] if "_[k]" not in frame)[:4]
              for stack in stacks if "[generated code]" in stack and is_complete(stack)}
    both = ("main", "[generated code]", "[generated code]")
    assert chains - {both[:2]} == {both, (*both, "callback")}
    assert share(stacks, lambda stack: stack[-2:] == both[:2]) < 0.01
    assert share(stacks, is_complete, lambda stack: "[generated code]" in stack) > 0.7


def test_a_map_that_lacks_code_is_called_stale():
    shutil.copy(compiled("jit/frameless.c", "-O2"), ".")
    result = record("--", *PRIVATE_TMP, "./frameless", 0.2, "map")
    assert "is stale: it lacks code that has run" in result.stderr
    assert any("outer_[j]" in stack for stack in result.stacks)


def test_a_map_of_an_earlier_process_is_called_stale():
    shutil.copy(compiled("jit/frameless.c", "-O2"), ".")
    script = ("echo 1 ffffff old >/tmp/perf-$$.map; touch -d yesterday /tmp/perf-$$.map;"
              "exec ./frameless 0.1")
    assert "older than its process" in record("--", *PRIVATE_TMP, "sh", "-c", script).stderr


@pytest.mark.wide
def test_dotnet():
    home = conda("dotnet-sdk=8").parent / "lib" / "dotnet"
    runtime, = home.glob("shared/Microsoft.NETCore.App/*")
    environment = {**os.environ, "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1"}
    run(home / "dotnet", *home.glob("sdk/*/Roslyn/bincore/csc.dll"), "-optimize", "-out:Chain.dll",
        f"-r:{runtime}/System.Private.CoreLib.dll",
        PROGRAMS / "jit" / "Chain.cs", env=environment)
    pathlib.Path("Chain.runtimeconfig.json").write_text(json.dumps({"runtimeOptions": {
        "framework": {"name": "Microsoft.NETCore.App", "version": runtime.name}}}))
    command = ("--", home / "dotnet", "Chain.dll")
    assert "DOTNET_PerfMapEnabled=1" in record(*command, env=environment).stderr

    in_own_tmp = ("--", "unshare", "--mount", "sh", "-ec",
                  'mount --bind . /tmp; cd /tmp; exec "$@"',
                  "sh", *command[1:])
    stacks = record(*in_own_tmp, env={**environment, "DOTNET_PerfMapEnabled": "1",
                                      "DOTNET_EnableWriteXorExecute": "0"}).stacks

    def methods(stack):
        return tuple(name.split("Chain::")[1].split("(")[0] for name in script_names(stack)
                     if "Chain::" in name)

    def is_mixing(stack):
        return "Mix" in methods(stack)

    assert {methods(stack)[-3:] for stack in stacks if is_mixing(stack) and is_complete(stack)} == {
        ("Main", "Spin", "Mix")}
    assert share(stacks, is_complete, is_mixing) > 0.8
    assert not any("[incomplete: mappings in doubt]" in stack for stack in stacks)


@pytest.mark.wide
def test_erlang():
    command = (conda("erlang=28") / "erl", "-noshell", "-eval",
               "lists:foldl(fun(X, S) -> X + S end, 0, lists:seq(1, 3000000)), halt().")
    assert "+JPperf true" in record("--", *command).stderr
    result = record("--", *PRIVATE_TMP, *command, "+JPperf", "map")
    assert "+JPperf true" not in result.stderr
    assert any("lists:" in name for stack in result.stacks for name in script_names(stack))
