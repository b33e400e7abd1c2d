"""The main jobs under Debian's kernels, each of which has a verifier of its own, and kprobes.

Each kernel boots once. What its verifier made of each program goes to build/verifier-KERNEL.txt.
"""
import re

import pytest

import guest
from harness import ROOT, compiled, is_complete, parse_folded, script_names, share
from probing import FORMS, forms, looper, parse_lines, probed, values_by_marker

pytestmark = pytest.mark.slow

RECORD = "truestack record -F 199 -o out.folded {} >&2 && cat out.folded"
TRACE = "truestack trace --json -o out.json {} >&2 && cat out.json"
WRITE = "dd if=/dev/zero of=written bs=123 count=2"
COMMANDS = {
    "frame": RECORD.format("--frame 'execute_fn=fn->name' -- ./vm 1"),
    "python": RECORD.format("-- python3 -ISc 'def inner(): return sum(range(999))\n"
                            "def outer(): [inner() for _ in range(5000)]\nouter()'"),
    "perl": RECORD.format(
        "-- perl -e 'sub inner { $x++ for 1..2e6 } sub outer { inner() } outer()'"),
    "lua": RECORD.format("-- lua5.4 -e 'function inner() for i = 1, 5e6 do end end "
                         "function outer() inner() end outer()'"),
    "php": RECORD.format("-- php8.2 -n -r 'function inner() { for ($i = 0; $i < 5e6; $i++); } "
                         "function outer() { inner(); } outer();'"),
    "ruby": RECORD.format("-- ruby3.1 --disable-gems -e 'def inner() = 1000000.times {}; "
                          "def outer() = inner; outer'"),
    "markers": TRACE.format("'sdt_forms:*' -- ./sdt_forms"),
    "returns": TRACE.format("'tail*%return $retval' 'say text' --stack -- ./probed"),
    "counts": TRACE.format("sdt_loop:tick --count-by arg2:string --hist arg1 -- ./probed_loop 9"),
    "kprobe": TRACE.format("-k 'named=vfs_write $params file->f_path.dentry->d_name.name:string' "
                           f"'bare=generic_perform_write $regparams' --stack -- {WRITE}"),
    "kretprobe": TRACE.format(f"-k 'vfs_write%return count $retval' -- {WRITE}"),
    "boundary": "truestack trace -k vfs_write+1 -- true",
    "tracefs": f"""truestack probe -k --add 'vfs_write $params' && cd /sys/kernel/tracing &&
        echo 1 >events/probe/enable && (cd /tmp; {WRITE}) && echo 0 >events/probe/enable &&
        cat trace && truestack probe --del vfs_write && ! grep . kprobe_events""",
    "cgroup": """mkdir /sys/fs/cgroup/own
        (until grep -q Ctrl-C log; do sleep 0.2; done; ./probed_loop 2
         sh -c 'echo $$ >/sys/fs/cgroup/own/cgroup.procs; exec ./probed_loop 3'
         kill $(cat tracer)) &
        sh -c 'echo $$ >tracer; exec truestack trace -x probed_loop "sdt_loop:tick arg2:string" \\
            --json --file-wide --cgroup /sys/fs/cgroup/own' 2>log; cat log >&2""",
}


@pytest.fixture(scope="module", params=guest.KERNELS)
def results(request):
    commands = {name: f"export TRUESTACK_DEBUG_BPF=1\n{command}"
                for name, command in COMMANDS.items()}
    files = [compiled("vm.c", "-O0", "-g"), forms("-O2"), probed(), looper()]
    return request.param, guest.run(request.param, commands, files)


def output(results, name):
    result = results[1][name]
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_frames_by_expression(results):
    stacks = parse_folded(output(results, "frame"))
    assert share(stacks, is_complete) > 0.9
    assert share(stacks, script_names, lambda stack: "main" in stack) > 0.5


@pytest.mark.parametrize("language, names", [
    *((language, ("outer", "inner")) for language in ("python", "lua", "php", "ruby")),
    ("perl", ("main::outer", "main::inner"))])
def test_script_frames(results, language, names):
    stacks = parse_folded(output(results, language))
    assert share(stacks, lambda stack: names[0] in script_names(stack) and is_complete(stack),
                 lambda stack: names[1] in script_names(stack)) > 0.9


def test_markers(results):
    assert values_by_marker(parse_lines(output(results, "markers"))) == FORMS


def test_returns_untouched_pages_and_stacks(results):
    hits = parse_lines(output(results, "returns"))
    assert hits[0]["args"] == {"text": "on a page of its own"}
    assert [hit["args"]["retval"] for hit in hits if hit["probe"] == "tail%return"] == [20, 30]
    assert all(hit["stack"][0] == "_start" for hit in hits)


def test_counts(results):
    assert [(hit["key"], hit["count"]) for hit in parse_lines(output(results, "counts"))] == [
        ({"arg2": "other"}, 6), ({"arg2": "third"}, 3)]


def test_kprobes(results):
    named, bare = parse_lines(output(results, "kprobe"))[:2]
    assert list(named["args"]) == ["file", "buf", "count", "pos", "name"]
    assert (named["args"]["count"], named["args"]["name"]) == (123, "written")
    assert list(bare["args"]) == ["di", "si", "dx", "cx", "r8", "r9"]
    assert bare["stack"][-1] == "generic_perform_write_[k]" and "vfs_write_[k]" in bare["stack"]
    assert not bare["stack"][0].startswith("[incomplete")

    returned = parse_lines(output(results, "kretprobe"))[0]
    assert returned["args"] == {"count": 123, "retval": 123} and returned["duration_ns"] > 0
    assert "instruction boundary" in results[1]["boundary"].stderr


def test_a_kprobe_in_tracefs(results):
    assert output(results, "tracefs").count(" count=123 ") == 2


def test_a_cgroup(results):
    assert [hit["args"]["arg2"] for hit in parse_lines(output(results, "cgroup"))] == [
        "third", "other", "other"]


def test_programs_are_well_below_the_verifiers_limit(results):
    kernel, by_command = results
    worst = {}
    for command, result in by_command.items():
        for name, count, limit in re.findall(
                r"BPF program (\S+): (\d+) instructions verified, of (\d+)", result.stderr):
            key = f"{command} {name}"
            worst[key] = max(worst.get(key, 0), int(count) / int(limit))
    (ROOT / "build" / f"verifier-{kernel}.txt").write_text(
        "".join(f"{part:7.2%} {key}\n" for key, part in sorted(worst.items())))
    assert {key.split()[0] for key in worst} >= {"frame", "python", "perl", "markers", "kprobe"}
    assert max(worst.values()) < 0.5
