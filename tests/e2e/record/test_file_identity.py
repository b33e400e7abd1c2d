"""Code gets its own names and tables, whatever happens to paths, inodes, sizes and times.

Each scenario is a shell script that runs here, in a mount namespace of its own, and in each guest.
It records `old`, `new` or both, which differ in little but a name, and prints the profile.
"""
import os
import pathlib
import re
import shutil
import signal
import subprocess

import pytest

import guest
from harness import (RELEASE, TRUESTACK, compiled, is_complete, need, needs_root, parse_folded,
                     record, run, running, script_names, share, wait_until)

pytestmark = needs_root

PRELUDE = """set -e
base=$PWD; mkdir "$0.d"; mount -t tmpfs none "$0.d"; cd "$0.d"
cp -p "$base/old" "$base/new" .; touch -r old new
record() { truestack record -F 299 -o "$base/out.folded" "$@" >&2; cat "$base/out.folded"; }
overlay() {
    mkdir -p lower "$1.upper" "$1.work" "$1"
    mount -t overlay none -o "lowerdir=lower,upperdir=$1.upper,workdir=$1.work" "$1"
}
await() { until [ -e "$1" ]; do sleep 0.05; done; }
"""
# Each build is started under a name of its own, which becomes the root of its stacks.
IN_TURN = "ln -s {0} as_old; ln -s {1} as_new; record -- sh -c './as_old .4; {2}; ./as_new .4'"
# Once truestack waits in ppoll, it is sampling.
ATTACH = """truestack record -F 299 -o out.folded -p {} & profiler=$!
until grep -q '^271 ' /proc/$profiler/syscall; do sleep .05; done
rm ready*; wait $profiler; cat out.folded"""
BOTH = {
    "deploy in place": "cp -p old app;" + IN_TURN.format("app", "app", "cp -p new app"),
    "deploy by rename": "cp -p old app;" + IN_TURN.format(
        "app", "app", "cp -p new next; mv next app"),
    "deleted and made again": "cp -p old app;" + IN_TURN.format(
        "app", "app", "rm app; cp -p new app"),
    "bind mount": "cp -p old app;" + IN_TURN.format("app", "app", "mount --bind new app"),
    "overlay, copied over": "mkdir lower; cp -p old lower/app; overlay root;" + IN_TURN.format(
        "root/app", "root/app", "cp -p new root/app"),
    "two containers of one image": (
        "mkdir lower; cp -p old lower/app; overlay a; overlay b; cp -p new b/app; mkdir at;"
        + IN_TURN.format("at/app", "at/app", "umount at; mount --bind b at").replace(
            "record", "mount --bind a at; record")),
}
BTRFS = """truncate -s 120M disk; mkfs.btrfs -q -M disk >&2; mkdir volume at
mount -o loop disk volume
btrfs subvolume create volume/image >&2
for name in old new; do
    btrfs subvolume snapshot volume/image volume/$name >&2; cp -p $name volume/$name/app
    ln -s at/app as_$name
    unshare -m sh -c "mount --bind volume/$name at; exec ./as_$name .4 ready_$name" &
    pids=${pids:+$pids,}$!; await ready_$name
done
[ "$(stat -c %i volume/old/app)" = "$(stat -c %i volume/new/app)" ]
""" + ATTACH.format("$pids")
ONLY_OLD = {
    "overlay, copied up before": "mkdir lower; cp old lower/app; overlay root; chmod g+w root/app;"
    "ln -s root/app as_old; ./as_old .4 ready & pid=$!; await ready;" + ATTACH.format("$pid"),
    "overlay, copied up while it runs": "mkdir lower; cp old lower/app; overlay root;"
    "ln -s root/app as_old; ./as_old .4 ready & pid=$!; await ready; chmod g+w root/app;"
    + ATTACH.format("$pid"),
    "overlay, replaced while it runs": "mkdir lower; cp -p old lower/app; overlay root;"
    "ln -s root/app as_old; ./as_old .4 ready & pid=$!; await ready; cp -p new root/next;"
    "mv root/next root/app;" + ATTACH.format("$pid"),
}
# The first of each pair has to keep its script frames after the second has gone.
PERL = "-e 'sub busy { $end = (times)[0] + .4; 1 while (times)[0] < $end } system(@ARGV); busy()'"
INTERPRETERS = {
    "hard link": f"cp /usr/bin/perl a; ln a b; record -- ./a {PERL} './b -e 1; sleep 1.5'",
    "touch": f"cp /usr/bin/perl a; record -- ./a {PERL} 'touch a; ln a b; sleep .1'",
    "containers": "mkdir lower; cp /usr/bin/perl lower; overlay a; overlay b;"
    f"record -- a/perl {PERL} 'b/perl -e 1; sleep 1.5; umount b'",
}
RELEASED = {
    "unmount": "mkdir volume; mount -t tmpfs none volume; cp old volume/as_old;"
    "record -- sh -c 'volume/as_old .4; sleep 1; umount volume && touch done'; [ -e done ]",
    "space": "mkdir volume; mount -t tmpfs none volume; cp old volume/as_old; record -- sh -c "
    "'volume/as_old .4; rm volume/as_old; sleep 1; df volume >used'; grep -q ' 0% ' used",
}
SCENARIOS = {**BOTH, **ONLY_OLD, **INTERPRETERS, **RELEASED}


def builds():
    return [compiled("one_of_two.c", "-O2", f"-DNAME={name}_code", f"-DPADDING={padding}",
                     name=name)
            for name, padding in (("old", 520), ("new", 904))]


def in_namespace(script, number):
    quoted = (PRELUDE + script).replace("'", "'\\''")
    return f"unshare -m sh -c '{quoted}' case{number}"


def check(name, result):
    assert result.returncode == 0, result.stderr
    stacks = parse_folded(result.stdout)
    if name in INTERPRETERS:
        assert share(stacks, lambda stack: "main::busy" in script_names(stack),
                     lambda stack: "Perl_pp_tms" in stack) > 0.9
        return
    for build in ("old", "new") if name in (*BOTH, "btrfs") else ("old",):
        chains = {stack[1:stack.index("spin")][-2:] for stack in stacks
                  if stack[0] == f"as_{build}" and "spin" in stack}
        assert chains == {("main", f"{build}_code")}
        assert share(stacks, lambda stack: "spin" in stack and is_complete(stack),
                     lambda stack: stack[0] == f"as_{build}") > 0.7


@pytest.mark.parametrize("name", SCENARIOS)
def test_on_this_kernel(name):
    old, new = builds()
    assert old.stat().st_size == new.stat().st_size
    for path in (old, new):
        shutil.copy(path, ".")
    check(name, run("sh", "-c", in_namespace(SCENARIOS[name], 0), status=None,
                    env={**os.environ, "PATH": f"{TRUESTACK.parent}:{os.environ['PATH']}"}))


@pytest.fixture(scope="module", params=["6.1", "6.12", pytest.param("6.18",
                                                                    marks=pytest.mark.wide)])
def in_guest(request):
    need("mkfs.btrfs")
    commands = {name: in_namespace(script, number) for number, (name, script)
                in enumerate({**SCENARIOS, "btrfs": BTRFS}.items())}
    late_module = """truestack record -a -F 499 --rotate --interval 2 -o late.folded & pid=$!
        until ls late-* >/dev/null 2>&1; do sleep .2; done
        modprobe overlay; mkdir l u w o; touch l/file
        mount -t overlay none -o lowerdir=l,upperdir=u,workdir=w o
        perl -e 'open F, "o/file" while (times)[0] + (times)[1] < 1'
        kill $pid; wait $pid; cat late-*"""
    return guest.run(request.param, {"late module": late_module,
                                     "modules": "modprobe loop crc32c_generic btrfs", **commands},
                     builds())


@pytest.mark.slow
@pytest.mark.parametrize("name", [*SCENARIOS, "btrfs"])
def test_on_other_kernels(in_guest, name):
    check(name, in_guest[name])


@pytest.mark.slow
def test_a_kernel_module_that_is_loaded_later_has_names(in_guest):
    assert re.search(r";ovl_\w+_\[k\]", in_guest["late module"].stdout)


def plugins():
    return [compiled("plugin.c", "-O2", "-shared", "-fPIC", f"-DNAME={name}",
                     f"-DPADDING={padding}", name=f"{name}.so")
            for name, padding in (("first", 520), ("second", 904))]


def plugin_chains(stacks):
    return {tuple(frame for frame in stack if frame.endswith(("first", "second")))
            for stack in stacks if "spin" in stack and is_complete(stack)}


def test_no_chain_is_guessed_after_truestack_has_stood_still():
    for path in plugins():
        for number in range(400):
            shutil.copy(path, f"{number}{path.name}")
    script = ("for n in $(seq 0 399); do [ $n != 20 ] || touch begun;"
              f"{compiled('plugin_host.c', '-O2')} 9 0.0002 ./${{n}}first.so ./${{n}}second.so;"
              "[ $n != 300 ] || touch late; done")
    with running(TRUESTACK, "record", "-F", 999, "-o", "out.folded", "--", "sh", "-c", script,
                 stderr=subprocess.DEVNULL) as profiler:
        wait_until(pathlib.Path("begun").exists)
        profiler.send_signal(signal.SIGSTOP)
        wait_until(pathlib.Path("late").exists, 60)
        profiler.send_signal(signal.SIGCONT)
        assert profiler.wait(60) == 0
    stacks = parse_folded(pathlib.Path("out.folded").read_text())
    assert plugin_chains(stacks) == {("with_first", "first"), ("with_second", "second")}
    assert any("[incomplete: mappings in doubt]" in stack for stack in stacks)


def test_ptrace_sees_a_plugin_that_was_swapped_just_before_the_stop():
    stacks = record("--engine", "ptrace", "--", compiled("plugin_host.c", "-O2"), 3000, 0.0002,
                    *plugins()).stacks
    assert plugin_chains(stacks) == {("with_first", "first"), ("with_second", "second")}


def test_a_plugin_that_was_closed_lets_its_volume_go():
    first, second = plugins()
    script = (f"mkdir volume; mount -t tmpfs none volume; cp {first} volume;"
              f"{compiled('plugin_host.c', '-O2')} 1 2 volume/first.so {second} & sleep 1;"
              "until umount volume; do sleep .1; done; kill $! && touch let_go")
    stacks = record("--", "unshare", "-m", "sh", "-c", script).stacks
    assert os.path.exists("let_go") and ("with_first", "first") in plugin_chains(stacks)


def test_a_probe_lets_its_volume_go():
    shutil.copy(plugins()[0], ".")
    script = ("mkdir volume; mount -t tmpfs none volume; cp first.so volume;"
              f"{compiled('plugin_host.c', '-O2')} 2 .2 volume/first.so volume/first.so; sleep 1;"
              "umount volume && touch let_go")
    result = run(TRUESTACK, "trace", "-x", "first.so", "first", "--", "unshare", "-m", "sh", "-c",
                 script)
    assert os.path.exists("let_go") and "first" in result.stdout


def test_a_large_stack_in_an_unforeseen_file_is_whole():
    plugin = compiled("plugin.c", "-O2", "-shared", "-fPIC", "-DNAME=first", "-DPADDING=900000",
                      "-m32", name="first.so")
    stacks = record("--", compiled("plugin_host.c", "-O2", "-m32"), 1, 0.1, plugin, plugin,
                    rate=99).stacks
    assert share(stacks, is_complete, lambda stack: "spin" in stack) == 1


@pytest.mark.slow
def test_no_sample_is_lost_while_a_large_unforeseen_library_is_analysed(monkeypatch, tmp_path):
    monkeypatch.setenv("TRUESTACK_CACHE_DIR", str(tmp_path / "cold"))
    pathlib.Path("big.cc").write_text("#include <regex>\nstd::regex pattern(\"a+\");\n")
    script = f"{builds()[0]} 3 & {need('clang++')} -O2 -c big.cc; wait"
    with running(RELEASE, "record", "-F", 499, "-o", "out.folded", "--", "sh", "-c", script,
                 stderr=subprocess.PIPE, text=True) as profiler:
        said = profiler.stderr.read()
    assert " 0 lost" in said
    assert share(parse_folded(pathlib.Path("out.folded").read_text()), is_complete) > 0.99
