"""--view app, and the first screens of record, report, dump and doctor."""
import json
import os
import re
import subprocess
import sys

import pytest

from harness import (PROGRAMS, RELEASE, anonymous_copy, compiled, need, needs_root, parse_folded,
                     record, running, script_names, share, truestack, wait_until)

pytestmark = needs_root
PYTHON = "/usr/bin/python3.11"


def in_app_view(*command, **options):
    return record("--view", "app", "--", *command, **options).stacks


def bare(stack):
    return tuple(re.sub(r"( \(.*\))?(_\[[ijk]\])?$", "", frame) for frame in stack[1:])


def anonymous(program):
    """A copy that nothing links to its debuginfo."""
    anonymous_copy(need(program), "python3")
    return "./python3"


@pytest.mark.parametrize("is_stripped", [False, True])
def test_python_shows_builtins_libraries_and_the_collector(is_stripped):
    stacks = in_app_view(anonymous(PYTHON) if is_stripped else PYTHON, "-c", """if True:
        import gc, os, zlib
        def pack(): zlib.compress(os.urandom(1 << 22))
        def collect():
            kept = [[] for _ in range(200000)]
            for _ in range(20): gc.collect()
        def count(): sum(n * n for n in range(2000000))
        pack(); collect(); count()""")
    chains = {bare(stack) for stack in stacks}
    assert any(chain[:4] == ("<module>", "pack", "zlib.compress", "deflate")
               and re.fullmatch(r"\[libz\.so.*\]", chain[-1]) and len(chain) == 5
               for chain in chains)
    assert ("<module>", "collect", "gc.collect", "[garbage collection]") in chains
    assert share(stacks, lambda stack: not re.search(r"_?Py|python3.*\+0x", ";".join(stack[1:])),
                 lambda stack: "count" in script_names(stack)) == 1


@pytest.mark.parametrize("command, chain", [
    (["perl", "-e", "sub inner { $x++ for 1..5e6 } sub outer { inner() } outer()"],
     ("(top level)", "main::outer", "main::inner")),
    (["lua5.4", "-e", "function inner() for i = 1, 3e7 do end end "
      "function outer() inner() end outer()"], ("main chunk", "outer", "inner")),
    (["luajit", "-e", "function inner() for i = 1, 3e8 do end end "
      "function outer() inner() end outer() os.execute 'sleep .2'"],
     ("main chunk", "outer", "inner")),
    (["php8.2", "-n", "-r", "function inner() { for ($i = 0; $i < 5e7; $i++); } "
      "function outer() { inner(); } outer();"], ("{main}", "outer", "inner")),
    (["ruby3.1", "--disable-gems", "-e", "def inner(i = 0) = (i += 1 while i < 30_000_000); "
      "def outer() = inner; outer"], ("<main>", "outer", "inner")),
    (["node", "--no-turbo-inlining", "-e", "function inner() { for (let i = 0; i < 4e8; i++); } "
      "function outer() { inner(); } outer()"], ("outer", "inner"))],
    ids=lambda value: value[0] if isinstance(value, list) else "")
def test_no_runtime_shows_its_plumbing(command, chain):
    stacks = in_app_view(need(command[0]), *command[1:], binary=RELEASE)
    assert share(stacks, lambda stack: bare(stack)[-len(chain):] == chain
                 and len(script_names(stack)) == len(stack) - 1,
                 lambda stack: chain[-1] in script_names(stack)) > 0.8


def test_a_stripped_ruby_shows_its_collector():
    anonymous_copy("/usr/lib/x86_64-linux-gnu/libruby-3.1.so.3.1", "libruby-3.1.so.3.1")
    stacks = in_app_view(need("ruby3.1"), "--disable-gems", "-e", "200.times { GC.start }",
                         env={**os.environ, "LD_LIBRARY_PATH": "."}, binary=RELEASE)
    assert share(stacks, lambda stack: "[garbage collection]" in stack,
                 lambda stack: any(name.endswith("start") for name in script_names(stack))) > 0.8


def test_only_overloads_that_both_appear_are_told_apart():
    truestack("record", "-o", "out.txt", "--", compiled("overloads.cc", "-O0", cc="g++"))
    listed = set(re.findall(r"native +((?:scale|shift).*)", open("out.txt").read()))
    assert listed == {"scale(int)", "scale(double)", "shift"}


def test_waits_have_their_causes_and_idle_threads_are_set_aside():
    truestack("record", "--wall", "--", PYTHON, PROGRAMS / "python" / "causes.py")
    stacks = parse_folded(truestack("report", "--view", "app", "--format", "folded").stdout)
    for cause in "sleep", "lock", "socket", "pipe", "child", "disk":
        assert share(stacks, lambda stack: stack[-1] == f"[waiting: {cause}]_[k]",
                     lambda stack: f"on_{cause}" in script_names(stack)
                     and re.match(r"\[waiting(?!: CPU)", stack[-1])) > 0.8, cause
    screen = truestack("report", "--group-by", "thread").stdout
    assert re.search(r"\d+ idle threads", screen) and "idler" not in screen
    assert "idler" in truestack("report", "--group-by", "thread", "--idle").stdout


def test_the_first_screen_fits_and_starts_with_the_line_to_change():
    with open("app.py", "w") as script:
        script.write("import os, zlib\ndef save():\n    zlib.compress(os.urandom(1 << 23))\nsave()")
    said = truestack("record", "-F", 499, "--", PYTHON, "app.py").stderr
    for screen in said, truestack("report").stdout:
        lines = screen.splitlines()
        assert len(lines) <= 24 and max(map(len, lines)) <= 100
        assert re.search(r"own code\n +[\d.]+%  save \(app.py:3\) > zlib.compress", screen)


def test_an_idle_target_gets_a_hint():
    with running("sleep", 60) as target:
        assert "--wall" in truestack("record", "-d", 0.3, "-p", target.pid).stderr


def test_dump_groups_equal_stacks_and_doctor_starts_with_its_verdict():
    with running(sys.executable, "-c", """if True:
            import threading, time
            def nap(): time.sleep(60)
            for n in range(200): threading.Thread(target=nap, name=f"napper-{n}").start()
            print(flush=True); time.sleep(60)""", stdout=subprocess.PIPE) as target:
        target.stdout.readline()

        def threads():
            return [json.loads(line) for line
                    in truestack("dump", "--json", "-p", target.pid).stdout.splitlines()]

        wait_until(lambda: all(thread["state"] == "off-cpu" for thread in threads()))
        napping = {thread["thread"] for thread in threads()
                   if "nap" in script_names(thread["stack"])}
        shown = truestack("dump", "-p", target.pid).stdout
        verdict = truestack("doctor", "-p", target.pid).stdout.splitlines()[0]
    assert napping == {f"napper-{n}" for n in range(200)}
    assert shown.count("nap (") == 1 and "200 threads" in shown and len(shown.splitlines()) < 30
    assert "can be profiled" in verdict and "python" in verdict


def test_truestack_is_not_taken_for_a_runtime_whose_recipe_it_holds():
    assert "warning" not in truestack("record", "--", RELEASE, "recipe", "list").stderr
