"""The text that perf and Go print, against their own binary forms, and text that is no profile."""
import collections
import os
import pathlib
import re
import shutil

import pytest

from harness import PROGRAMS, compiled, conda, need, needs_root, parse_folded, run, truestack
from perf_recordings import perf_record

COMM = "tmux: a 12"  # looks like an event and a pid


def report(text, *options, **keywords):
    """The result also has .stacks."""
    result = truestack("report", "-", "--format", "folded", *options, input=text, **keywords)
    result.stacks = parse_folded(result.stdout)
    return result


def script(recording, options):
    return run(need("perf"), "script", "-i", recording, *options.split()).stdout


def in_function(stacks, name):
    return sum(weight for stack, weight in stacks.items() if stack[-1] == name)


@pytest.fixture(scope="module")
def faults(tmp_path_factory):
    """The period is fixed, since one that perf adjusts can grow until it skips a whole function."""
    folder = tmp_path_factory.mktemp("faults")
    program = shutil.copy(compiled("page_faults.c", "-O0", "-g", "-static"), folder / COMM)
    return perf_record(program, options=("-e", "page-faults/period=97/u", "-d", "--sample-cpu"),
                       size=None, name=folder / "perf.data")


@needs_root
@pytest.mark.parametrize("chains", ["", "-G"])
@pytest.mark.parametrize("fields", [
    "", "-F +pid", "--ns --header --show-task-events --show-mmap-events -F +misc,+addr",
    "-F comm,pid,tid,cpu,time,period,event,ip,sym,dso", "-F comm,pid,ip,sym", "-F ip,sym",
    "-F comm,ip,sym,dso", "-F comm,tid,period,ip,sym,symoff", "-F period,ip,sym",
    "-F comm,time,ip,sym", "-F comm,event,ip,sym", "-F tid,cpu,period,event,ip,sym",
    "-F comm,pid,tid,time,period,event,ip,sym,dso,srcline"])
def test_perf_script_with_any_fields(faults, fields, chains):
    def has(field):
        return not re.search(r"-F \w", fields) or field in fields
    weights = () if has("period") and has("event") else ("--sample-type", "samples")
    expected = parse_folded(truestack("report", faults, "--format", "folded", *weights).stdout)
    result = report(script(faults, f"{chains} {fields}"))
    assert result.stderr == "" if has("period") else "no periods" in result.stderr
    assert "skipped" not in result.stderr and result.stacks.total() == expected.total()
    for leaf in "few_faults", "many_faults":
        assert in_function(result.stacks, leaf) == in_function(expected, leaf) > 0
        [stack] = [stack for stack in result.stacks if stack[-1] == leaf]
        assert (stack[0] == COMM) == has("comm")
        assert stack[-2] == "main" if not chains else len(stack) == 1 + has("comm")


@needs_root
def test_perf_script_with_periods_that_differ():
    recording = perf_record(compiled("page_faults.c", "-O0"), size=None,
                            options=("-e", "page-faults:u", "--sample-cpu"))
    periods = [int(period) for period in script(recording, "-G -F period").split()]
    assert len(set(periods)) > 1
    for fields in ("", "-F period,ip,sym", "-F comm,tid,period,ip,sym,symoff",
                   "-F tid,cpu,period,event,ip,sym"):
        for chains in "", "-G":
            assert report(script(recording, f"{chains} {fields}")).stacks.total() == sum(periods)


@needs_root
def test_perf_script_as_people_save_it(faults):
    text = script(faults, "")
    expected = report(text).stacks
    for changed in (text.replace("\n", "\r\n"), text.expandtabs(4), text.replace("\n", "\n\n"),
                    re.sub(r"[ \t]+", " ", text), re.sub(r"(?m)^[ \t]+|[ \t]+$", "", text),
                    text.replace("\n\n", "\n").rstrip(), "Warning:\nProcessed 9 events\n\n" + text):
        assert report(changed).stacks == expected
    untimed = script(faults, "-F comm,tid,period,event,ip,sym,dso")
    assert report(re.sub(r"(?m)^\t *", "", untimed)).stacks == expected
    result = report(text.split("\n", 1)[1])
    assert "no heading" in result.stderr and result.stacks < expected


@needs_root
def test_perf_script_with_two_events_and_kernel_frames():
    recording = perf_record(compiled("page_faults.c", "-O0"), size=None,
                            options=("-e", "cpu-clock", "-e", "sched:sched_switch"))
    text = script(recording, "")
    for event in "cpu-clock", "sched:sched_switch":
        ours = report(text, "--event", event)
        assert ours.stacks.total() == text.count(f" {event}: ") > 0 and ours.stderr == ""
    assert all(stack[-1].endswith("_[k]") for stack in ours.stacks)
    assert "at 999 Hz" in truestack("report", "-", input=text).stdout
    for fields in "comm,tid,time,event", "comm,tid", "comm,tid,period":
        assert "no stacks" in report(script(recording, f"-F {fields}"), status=1).stderr


def test_stray_lines_never_join_two_chains():
    chain = "".join(f"\t{address:16x} {name}\n" for address,
                    name in ((0x12a, "f"), (0x13b, "main")))
    assert report(f"Values\n{chain}\n\n{chain}\n\n{chain}\n").stdout == "main;f 2\n"
    heading = "app 25345  3706.701490: 5 cpu-clock:\n"
    assert report(f"{heading}{chain}\n{chain}\n{heading}{chain}").stdout == "app;main;f 2\n"
    assert report(f"{heading}{chain}Lost 7 chunks!\n{chain}").stdout == (
        "app;[incomplete: recorded without its root];main;f 1\n")


def test_frames_as_perf_script_spells_them():
    text = """\
node  7/8 [001]  1.000000:  30 cpu_atom/cycles/P:
\tffffffffc0001000 nft_do_chain+0x1 (/lib/modules/6.1/nf_tables.ko.xz)
\t            7f10 JS:*f (/a.js:1) (/tmp/perf-7.map)
\t            1200 std::function<void (int)>::operator()(int) const+0x5 (inlined)
\t            1200 (anonymous namespace)::run(char*)+0x20 (/opt/a (1)/node (deleted))
\t            2000 [unknown] (/lib/libuv.so.1)
\t            3000 __libc_start_main_impl+0x84 (inlined)
\tffffffffffffffff [unknown] ([unknown])

node  7/8 [002]  1.100000:  12 cpu_core/cycles/P:
\tffffffff81000000 schedule+0x1 ([kernel.kallsyms])
\t       b00000006 (cookie) ([unknown])

node  7/8 [002]  1.200000: PERF_RECORD_LOST lost 4
"""
    assert report(text, "--pid", 7, "--tid", 8).stdout.splitlines() == [
        "node;[incomplete: recorded without its root];schedule_[k] 12",
        "node;[unknown];__libc_start_main_impl;[libuv.so.1];(anonymous namespace)::run(char*);"
        "std::function<void (int)>::operator()(int) const_[i];"
        "JS:*f (/a.js:1)_[j];nft_do_chain_[k] 30"]
    assert "42 cycles over 100.00 ms, 4 lost" in truestack("report", "-", input=text).stdout


@pytest.fixture(scope="module", params=["debian", pytest.param("newest", marks=pytest.mark.slow)])
def go_profiles(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("go")
    go = (need("/usr/lib/go-1.19/bin/go") if request.param == "debian"
          else conda("go-nocgo=1.26") / "go")
    run(go, "run", PROGRAMS / "go_profiles.go", cwd=folder,
        env={**os.environ, "GOCACHE": str(folder / "cache"), "CGO_ENABLED": "0"})
    return folder


def by_own_frames(path, *options):
    """Go's text leaves out some of the runtime's frames, and does not say which are inlined."""
    result = truestack("report", path, "--format", "folded", "--lines", *options)
    assert result.stderr == ""
    weights = collections.Counter()
    for stack, weight in parse_folded(result.stdout).items():
        frames = tuple(frame.removesuffix("_[i]") for frame in stack
                       if re.match(r"main\.(\(\*store\)\.grow|wait|inlined|contend)", frame))
        if frames:
            weights[frames] += weight
    return weights


@pytest.mark.parametrize("name, sample_type", [
    ("goroutine", None), ("heap", None), ("heap", "alloc_space"), ("heap", "alloc_objects"),
    ("heap", "inuse_objects"), ("block", None), ("block", "contentions"), ("mutex", "delay"),
    ("mutex", "contentions")])
def test_gos_text_says_what_its_pprof_says(go_profiles, name, sample_type):
    options = ("--sample-type", sample_type) if sample_type else ()
    expected = by_own_frames(go_profiles / f"{name}.pb.gz", *options)
    assert expected and by_own_frames(go_profiles / f"{name}.txt", *options) == pytest.approx(
        expected, abs=4)  # each rounds its records
    truestack("report", go_profiles / f"{name}.txt", "--base", go_profiles / f"{name}.pb.gz",
              *options)


def test_gos_traceback(go_profiles):
    text = (go_profiles / "traceback.txt").read_text()
    stacks = report(f"serving on port 8080\nSIGQUIT: quit\n\n{text}\nrax    0xca\n").stacks
    assert stacks.total() == len(re.findall(r"(?m)^goroutine \d", text))
    assert stacks["main.wait", "main.inlined_[i]"] == 3
    assert stacks["main.wait", "main.wait", "main.inlined_[i]"] == 1
    assert [stack[0] for stack in stacks if len(stack) > 40] == ["[incomplete: stack too deep]"]


@pytest.mark.parametrize("text, complaint", [
    ("Dear reader,\nthe answer is 42\n", "line 1 is: Dear reader,"),
    ("2024-05-01 10:00:01 request took 12\n2024-05-01 10:00:02 request took 9\n", "no stacks"),
    ('1.2.3.4 "GET /" "Mozilla/5.0 (X11; Linux)" 200 512\n', "no stacks"),
    ("\x1b[1;31mfailed\x1b[0m tests 3\n", "no stacks"),
    ("Threads: 1\nPid: 7\n", "no stacks"), ("1 2\n3 4\n", "no stacks"),
    ("name;count\nmain;3\n", "no stacks"),
    ("#define A 1\nint f(void)\n{\n\tfor (;;)\n\t\tg();\n}\nint i;// 3\n", "no stacks"),
    ("# Overhead  Command  Symbol\n    98.00%  app  [.] work 1\n", "perf report"),
    ("version: 1\nevents: Ir\nfn=main\n16 20\n", "Callgrind"),
    ("heap profile: 0: 0 [0: 0] @ heap/2\ngoroutine profile: total 0\n", "another kind"),
], ids=range(11))
def test_other_text_is_refused_by_name(text, complaint):
    pathlib.Path("notes.txt").write_text(text)
    refusal = truestack("report", "notes.txt", status=1).stderr
    assert "error: notes.txt: " in refusal and complaint in refusal and "warning" not in refusal


@pytest.mark.parametrize("text", [
    "Web Content 5\nswapper 7\n", "<module> (a long name.py:1) 3\noperator new(unsigned long) 2\n",
    "app 25345\n", "add;dead;beef 1\ncafe 12\n", "goroutine;profile: total 4\n"], ids=range(5))
def test_odd_folded_stacks_are_still_read(text):
    assert report(text).stdout == text
