"""The built-in recipe for CPython, against each interpreter's own tracebacks."""
import functools
import os
import pathlib
import re
import shutil

import pytest

from backtraces import (check_against_backtraces, check_each_instruction, outline,
                        share_with_all_frames, warnings_about)
from harness import (PROGRAMS, ROOT, compiled, conda, is_complete, need, needs_root, record, run,
                     script_frames, script_names, share)
from releases import debian_folder, from_debian, slow, wide

PLACES = PROGRAMS / "python" / "places.py"
STEPPED = PROGRAMS / "python" / "stepped.py"
DEBIAN = "/usr/bin/python3.11"
EVAL = "_PyEval_EvalFrameDefault"
VERSIONS = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15", "3.13t", "3.14t"]

pytestmark = needs_root


def interpreter(version):
    """Debian's is static, stripped and not position-independent."""
    if version == "debian":
        return need(DEBIAN)
    if version == "debug":
        return need(DEBIAN + "d")
    if version == "tail-calling":
        return run(ROOT / "scripts" / "tail-calling-python", timeout=1200).stdout.strip()
    extra = ["python-freethreading"] * version.endswith("t")
    return conda(f"python={version.rstrip('t')}", *extra) / "python3"


@functools.lru_cache(maxsize=None)
def path_of(python, name):
    script = f"import sysconfig; print(sysconfig.get_path({name!r}))"
    return run(python, "-c", script).stdout.strip()


def environment(python, **more):
    extension = compiled("python/native.c", "-O2", "-shared", "-fPIC",
                         "-I" + path_of(python, "include"), name="native.so")
    return {**os.environ, "PYTHONPATH": str(extension.parent), "PYTHONUTF8": "1",
            "PYTHONDONTWRITEBYTECODE": "1", "PYTHONWARNINGS": "ignore", **more}


def stripped(python):
    """A copy without symbols or DWARF, under another name, and the environment that it needs."""
    run("strip", "-o", "renamed", python)
    home = pathlib.Path(python).resolve().parents[1]
    return "./renamed", environment(python, PYTHONHOME=str(home), LD_LIBRARY_PATH=str(home / "lib"))


def check_places(command, env, *places, options=()):
    result = record("--lines", *options, "--", command, PLACES, *places, env=env)
    spinning = check_against_backtraces(result)
    for stack in spinning:
        assert EVAL not in stack
        assert re.fullmatch("(sn)*", outline(stack, "through_c ", "native_call")), stack
        assert not script_frames(stack[stack.index("native_spin"):])
    return spinning


@pytest.mark.parametrize("version", ["debian", *VERSIONS, *slow("3.8"), *wide("tail-calling")])
def test_frames_are_those_of_the_traceback(version):
    python = interpreter(version)
    stacks = check_places(python, environment(python))
    assert max(len(script_frames(stack)) for stack in stacks) > 1000
    assert max(stack.count("native_call") for stack in stacks) == 100


@pytest.mark.parametrize("version", [
    pytest.param(version, marks=[] if version in ("debian", "3.12") else pytest.mark.slow)
    for version in ["debian", *VERSIONS]] + wide("tail-calling"))
def test_half_pushed_frames_are_skipped(version):
    for stack in check_each_instruction(interpreter(version), "-S", STEPPED, at_least=0.999):
        assert outline(stack, ("work ", "key "), "min_max") in ("", "s", "sn", "sns")


@pytest.mark.parametrize("version", ["3.8", "3.9", "3.12", "3.15"])
def test_needs_no_symbols_debuginfo_or_name(version):
    check_places(*stripped(interpreter(version)), "callbacks", "threads", "subinterpreter")


def test_throw_that_unlinks_the_callers_is_marked():
    python = interpreter("3.9")
    stacks = record("--", python, PLACES, "delegated_throw", env=environment(python)).stacks
    assert {(stack[1], *script_names(stack)) for stack in stacks if "burn" in stack} == {
        ("[incomplete: generator without a caller]", "catcher", "spin")}


@pytest.mark.parametrize("version", ["debian", "3.13"])
@pytest.mark.parametrize("damage, reason", [("cyclic", "cyclic frame list"),
                                            ("wild", "script frame unreadable")])
def test_damaged_frame_list_is_marked(version, damage, reason):
    python = interpreter(version)
    stacks = record("--", python, PLACES.with_name("damaged.py"), damage,
                    env=environment(python)).stacks
    assert {(stack[1], *script_names(stack)) for stack in stacks if "burn" in stack} == {
        (f"[incomplete: {reason}]", "damaged")}


@pytest.mark.parametrize("version", [*slow("3.13"), "3.14", "3.15"])
def test_jit_code_has_whole_stacks(version):
    script = ("import time\n"
              "def add(x): return x + 1\n"
              "def loop(_):\n"
              "    for i in range(100000): add(i)\n"
              "    return 0\n"
              "while time.process_time() < 0.3: max([0], key=loop)")
    stacks = record("--", interpreter(version), "-S", "-c", script, rate=4999,
                    env={**os.environ, "PYTHON_JIT": "1"}).stacks
    in_jit = {script_names(stack) for stack in stacks if "[generated code]" in stack
              and "_find_and_load" not in script_names(stack)}  # start-up has hot loops too
    assert ("<module>", "loop") in in_jit
    assert in_jit <= {("<module>", "loop"), ("<module>", "loop", "add")}
    for stack in filter(is_complete, stacks):
        assert outline(stack, "loop ", "min_max") in ("", "n", "ns")
    if version != "3.15":  # where a frame pointer is half set up, the walk skips a frame
        assert share(stacks, is_complete, among=lambda stack: "[generated code]" in stack) >= 0.99


@pytest.mark.parametrize("version", ["3.12", *slow("3.14")])
def test_perf_trampolines_leave_no_trace(version):
    python = interpreter(version)
    maps = set(pathlib.Path("/tmp").glob("perf-*.map"))
    try:
        stacks = check_places(python, environment(python, PYTHONPERFSUPPORT="1"), "lines",
                              "generators", "threads", "linger")
    finally:
        own = [path for path in set(pathlib.Path("/tmp").glob("perf-*.map")) - maps
               if str(PLACES) in path.read_text(errors="replace")]
        for path in own:
            path.unlink()
    assert own
    assert not any(frame.startswith(("py::", "[generated")) for stack in stacks for frame in stack)


@pytest.mark.parametrize("version", ["debian", *slow("3.12"), *wide("3.14")])
def test_a_greenlet_is_a_root(version):
    python = need(DEBIAN) if version == "debian" else conda(f"python={version}",
                                                            "gevent") / "python3"
    if run(python, "-c", "import greenlet", status=None).returncode:
        pytest.skip("needs python3-greenlet")
    result = record("--lines", "--", python, PLACES.with_name("greenlets.py"),
                    env=environment(python))
    for stack in check_against_backtraces(result):
        assert ("inner_bootstrap" in stack[1]) == (script_names(stack)[0] != "<module>"), stack


@pytest.mark.wide
@pytest.mark.parametrize("suite, version", [("bullseye", "3.9"), ("trixie", "3.13"),
                                            ("sid", "3.14")])
def test_other_releases_of_debian(suite, version):
    """In that of sid, nearly all of the interpreter's loop is a cold part with no symbol."""
    name = f"python{version}"
    symbols = run("nm", "-DS", debian_folder(suite, name) / "usr" / "bin" / name).stdout
    assert (int(re.search(rf"(\w+) T {EVAL}\n", symbols)[1], 16) < 4096) == (suite == "sid")
    check_places(from_debian(suite, name, name), environment(interpreter(version)))


def test_interpreter_embedded_in_another_program():
    flags = run(need(DEBIAN + "-config"), "--embed", "--includes", "--ldflags").stdout.split()
    embedder = compiled("python/embedder.c", "-O2", *flags)
    assert "libpython3.11.so" in run("ldd", embedder).stdout
    check_places(embedder, environment(DEBIAN, PYTHONHOME="/usr"), "callbacks", "threads", "forked")


def test_without_bpf():
    check_places(DEBIAN, environment(DEBIAN), "qualified", "non_ascii", "callbacks", "threads",
                 options=["--engine", "ptrace"])


def test_unknown_build_works_from_its_dwarf():
    python = interpreter("debug")
    check_places(python, environment(python), "lines", "generators", "callbacks", "threads")


def test_unknown_build_without_dwarf_gets_one_warning():
    command, env = stripped(interpreter("debug"))
    result = record("--", command, PLACES, "callbacks", "forked", env=env)
    assert len(warnings_about(result, "CPython")) == 1, result.stderr
    assert any("burn" in stack and EVAL in stack for stack in result.stacks)
    assert not any(script_frames(stack) for stack in result.stacks)


def test_release_that_states_other_offsets_is_refused():
    command, env = stripped(interpreter("3.13"))
    data = bytearray(pathlib.Path(command).read_bytes())
    stated = re.search(rb"xdebugpy..\x0d\x03", data, re.DOTALL).start()
    data[stated + 24:stated + 400] = bytes(376)
    pathlib.Path(command).write_bytes(data)
    result = record("--", command, PLACES, "callbacks", env=env)
    assert len(warnings_about(result, "CPython 3.13 with other layouts")) == 1, result.stderr
    assert not any(script_frames(stack) for stack in result.stacks)


@pytest.mark.parametrize("version", ["debian", "3.14"])
@pytest.mark.slow
def test_no_stack_is_torn(version):
    left = ("<module>", "left_1", "left_2", "left_3")
    right = ("<module>", "right_1", "right_2", "right_3")
    whole = marked = 0
    while whole < 10000:
        stacks = record("--", interpreter(version), PROGRAMS / "torn.py", 2.5, rate=4999).stacks
        assert any(is_complete(stack) and "left_1" in script_names(stack) for stack in stacks)
        for stack, count in stacks.items():
            names = script_names(stack)
            if not any(name.startswith(("left_", "right_")) for name in names):
                continue
            if is_complete(stack):
                assert names in (left[:len(names)], right[:len(names)])
                whole += count
            else:  # a page that the kernel is moving cannot be read
                assert any(" ".join(names) in " ".join(chain) for chain in (left, right))
                marked += count
    assert marked <= 10


@pytest.mark.parametrize("version", ["debian", "3.10", "3.15"])
def test_real_program_has_all_its_frames(version):
    python = interpreter(version)
    for package in "asyncio", "email", "xml":
        shutil.copytree(f"{path_of(python, 'stdlib')}/{package}", f"source/{package}")
    stacks = record("--", python, "-S", "-m", "compileall", "-qf", "source", rate=4999).stacks
    assert share_with_all_frames(stacks, EVAL) >= 0.99
    callers = {names[:names.index("compile_file")] for names in map(script_names, stacks)
               if "compile_file" in names}
    assert callers == {("_run_module_as_main", "_run_code", "<module>", "main", "compile_dir")}


def test_short_script_has_all_its_frames():
    script = "import time\ndef work(): sum(range(99))\nwhile time.process_time() < 0.1: work()"
    stacks = record("--", DEBIAN, "-S", "-c", script, rate=4999).stacks
    assert share_with_all_frames(stacks, EVAL) >= 0.99
    assert ("<module>", "work") in map(script_names, stacks)
