"""truestack report: readers, views, filters, comparisons and the formats that are plain files."""
import gzip
import json
import pathlib
import random
import re
import shutil
import xml.etree.ElementTree as ElementTree

import pytest

import pprof_wire
from harness import ROOT, compiled, need, needs_root, parse_folded, run, truestack

STORED = ROOT / "tests" / "data" / "version1.pb.gz"
CLEAN = "app;main;parse file_[i] 3\napp;main;read_[k] 20\napp;main;run (é.py)_[j] 100\n"
HOSTILE = ["</script><script>alert(1)</script>", "a;b", "line\nbreak", "\x1b[2Jwipe", "]]>&\"'",
           b"bad\xff\xc3", "<!--<script>", "padded "]
SVG = "{http://www.w3.org/2000/svg}"


def save(name, content):
    pathlib.Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def folded(*arguments, **options):
    return truestack("report", *arguments, "--format", "folded", **options).stdout


def tooltips(*arguments):
    page = ElementTree.fromstring(truestack("report", *arguments, "--format", "svg").stdout)
    return {group[0].text: group[1].attrib for group in page.find(f"{SVG}g[@id='frames']")}


def hostile_profile():
    return save("hostile.pb.gz", pprof_wire.encode(
        [(["main", name], [1], {"comm": "#x;y"}) for name in HOSTILE]))


@pytest.mark.parametrize("options, expected", [
    ([], ["cat;[incomplete: no unwind table];memcpy 1",
          "vm;main;load (app.pl)_[j] 7",
          "vm;main;load (app.pl)_[j];read;ksys_read_[k] 5",
          "vm;start_thread;main::__ANON__ (app.pl:30)_[j];load (app.pl)_[j] 3"]),
    (["--view", "native"], ["cat;[incomplete: no unwind table];memcpy 1",
                            "vm;main;run 7", "vm;main;run;read;ksys_read_[k] 5",
                            "vm;start_thread;run;run 3"]),
    (["--view", "script", "--lines"], [
        "cat;[incomplete: no unwind table] 1", "vm;load (app.pl:3)_[j] 5",
        "vm;load (app.pl:4)_[j] 7", "vm;main::__ANON__ (app.pl:30)_[j];load (app.pl:4)_[j] 3"]),
])
def test_a_stored_profile_of_version_1_keeps_every_view(options, expected):
    assert folded(STORED, *options).splitlines() == expected
    truestack("report", STORED, "--view", "script", "-o", "again.pb.gz")
    assert folded("again.pb.gz", *options).splitlines() == expected
    assert truestack("report", "again.pb.gz").stdout.startswith("version 1: 16 samples at 100 Hz")


def test_a_newer_format_is_refused():
    newer = gzip.decompress(STORED.read_bytes()) + pprof_wire.message((1001, 3))
    assert "newer truestack" in truestack("report", save("new.pb", newer), status=1).stderr


def test_go_tool_pprof_sees_the_mixed_stack():
    go = shutil.which("/usr/lib/go-1.19/bin/go") or need("go")
    truestack("report", STORED, "-o", "out.pb.gz")
    traces = run(go, "tool", "pprof", "-traces", "out.pb.gz").stdout
    assert re.search(r"50ms +ksys_read\s+read\s+load\s+main\n", traces)
    assert re.search(r"memcpy\s+\[incomplete: no unwind table\]", traces)
    assert "thread:  worker" in traces
    save("rewritten.pb.gz", run(go, "tool", "pprof", "-proto", "out.pb.gz", text=False).stdout)
    assert folded("rewritten.pb.gz") == folded(STORED)


@pytest.mark.parametrize("content", [
    CLEAN.replace("\n", "\r\n"), CLEAN.replace("\n", "\r"), "\ufeff" + CLEAN, CLEAN.rstrip(),
    "\n\n" + CLEAN.replace("\n", " \t\n\n  "), "# recorded in 2024\n" + CLEAN + "  # end\n",
    re.sub(r" (\d+)\n", r"\t\1\n", CLEAN), re.sub(r" (\d+)\n", r"   \1.0\n", CLEAN),
    CLEAN.encode("utf-16"), b"\xfe\xff" + CLEAN.encode("utf-16-be"), gzip.compress(CLEAN.encode()),
    CLEAN.replace("100", "60") + "\ufeffapp;main;run (é.py)_[j] 40\napp;idle 0\n",
], ids=range(12))
def test_folded_files_as_people_save_them(content):
    result = truestack("report", save("saved", content), "--format", "folded")
    assert (result.stdout, result.stderr) == (CLEAN, "")


def test_unreadable_lines_are_reported_by_number():
    content = f"a;b 1\na;b\n\n7\na;b -2\na;b {2 ** 64}\na;b 1,000\na;b 2\n"
    result = truestack("report", save("in.folded", content), "--format", "folded")
    assert result.stdout == "a;b 3\n"
    assert re.findall(r"in.folded: line (\d+)", result.stderr) == ["2", "4", "5", "6", "7"]


def test_fractions_keep_their_proportions():
    result = truestack("report", "-", "--format", "folded", input="a;b 0.25\na;c 2\n")
    assert result.stdout == "a;b 250\na;c 2000\n" and "multiplied by 1000" in result.stderr


@pytest.mark.parametrize("content, expected", [
    ("Attaching 1 probe...\n^C\n\n@[\n    work+12\n    main+7\n]: 5\n@[\n    main+9\n]: 2\n",
     "main 2\nmain;work 5\n"),
    ("@s[\n    read+1\n    main+7\n, \n    vfs_read+3\n    do_syscall_64+9\n, 42, app]: 4\n",
     "app;main;read;do_syscall_64_[k];vfs_read_[k] 4\n"),
    ("@[app, \n\t7f01a0 operator+(A, B)+16 (/lib/x.so)\n\t4011d6 main+7 (/bin/app)\n]: 3\n"
     "@[app, ]: 1\n", "app 1\napp;main;operator+(A, B) 3\n"),
    (" 0xffffffff8103ce3b : vfs_read+0xb/0x10 [kernel]\n 0x4011 : A::f+0x1/0x9 [/bin/a] (inexact)\n"
     " 0x4022 : main+0x16/0x40 [/bin/a]\n\t12\nmain+0x2/0x40 [/bin/a]\n\t3\n",
     "main 3\nmain;A::f;vfs_read_[k] 12\n"),
], ids=["bpftrace", "bpftrace keys", "bpftrace perf style", "systemtap"])
def test_tracers_output(content, expected):
    assert folded("-", input=content) == expected
    assert folded("-", input=content.replace("\n", "\r\n")) == expected


@needs_root
def test_perf_data_from_a_file_and_from_a_pipe():
    run(need("perf"), "record", "-N", "-e", "cpu-clock", "-F", 200, "--call-graph", "dwarf",
        "-o", "perf.data", "--", "timeout", 0.5, compiled("vm.c", "-O0", "-g"), status=None)
    stacks = folded("perf.data")
    assert ";main;execute_fn" in stacks
    assert folded("-", input=pathlib.Path("perf.data").read_bytes(), text=False).decode() == stacks


def test_another_tools_sample_types():
    heap = save("heap", pprof_wire.encode([(["main", "new"], [2, 4096], {})],
                                          [("alloc_objects", "count"), ("alloc_space", "bytes")]))
    assert folded(heap) == "main;new 4096\n"
    assert folded(heap, "--sample-type", "alloc_objects") == "main;new 2\n"
    assert "alloc_space" in truestack("report", heap, "--sample-type", "x", status=1).stderr
    assert "measures alloc_space" in truestack("report", STORED, heap, status=1).stderr


def test_merging_adds_up_and_minds_the_rates():
    assert parse_folded(folded(STORED, STORED, save("a", "vm;main;load (app.pl)_[j] 1\n")))[
        "vm", "main", "load (app.pl)_[j]"] == 15
    slow, fast = (save(f"{period}.pb.gz", pprof_wire.encode([(["f"], [10], {})], period=period))
                  for period in (10 ** 7, 10 ** 6))
    assert folded(slow, fast) == "f 110000\n"
    assert folded(slow, "--base", fast) == "f 10000 100000\n"


@pytest.mark.parametrize("options, total", [
    ("--pid 20", 1), ("-p 10,20", 16), ("--comm v*", 15), ("--tid 11", 3), ("--thread work*", 3),
    ("--cgroup /web", 15), ("--focus ^read$", 5), ("--focus app.pl --ignore ksys", 10),
    ("--pid 20 --focus load", 0), ("--state off-cpu", 0), ("--ignore ^read --ignore memcpy", 10),
])
def test_filters(options, total):
    assert sum(parse_folded(folded(STORED, *options.split())).values()) == total


def test_the_table_counts_a_recursive_call_once():
    text = truestack("report", "-", "--rows", 0, input="p;f;g;f 3\np;f;g 1\np;h 4\n").stdout
    rows = [line.split() for line in text.splitlines()]
    assert "37.5% 3 50.0% 4 native f".split() in rows
    assert "50.0% 4 0 ├─ f".split() in rows


def test_comparison():
    old = save("old", "p;same 10\np;slow 10\np;fast 40\np;old 5\n")
    new = save("new", "p;same 10\np;slow 50\np;fast 20\np;fresh 1\n")
    rows = [line.split() for line in truestack("report", new, "--base", old).stdout.splitlines()]
    assert [(row[0], row[1], row[-1]) for row in rows[3:7]] == [
        ("+40", "+400.0%", "slow"), ("-20", "-50.0%", "fast"), ("-5", "gone", "old"),
        ("+1", "new", "fresh")]
    colours = {title.split()[0]: bytes.fromhex(box["fill"][1:])
               for title, box in tooltips(new, "--base", old).items()}
    assert [name for name, (r, _, b) in colours.items() if r > b + 50] == ["fresh", "slow"]
    assert [name for name, (r, _, b) in colours.items() if b > r + 50] == ["fast", "old"]
    assert folded(save("a", "p;f 30\np;g 10\n"), "--base", save("b", "p;f 1\np;g 1\n"),
                  "--normalize") == "p;f 20 30\np;g 20 10\n"


def test_flame_graph_geometry_and_colours():
    boxes = tooltips(save("in", CLEAN))
    main, script = boxes["main (123 samples, 100.00%)"], boxes["run (é.py) (100 samples, 81.30%)"]
    assert float(script["width"]) / float(main["width"]) == pytest.approx(100 / 123)
    assert float(script["y"]) < float(main["y"])

    def strongest(box):
        return max(zip(bytes.fromhex(box["fill"][1:]), "rgb"))[1]
    kernel = boxes["read (20 samples, 16.26%)"]
    assert [strongest(box) for box in (main, script, kernel)] == [*"rgb"]


def test_random_profiles_survive_every_round_trip():
    chance = random.Random(1)
    frames = ["f", "g(int, char)", "f_[i]", "k_[k]", "s (a.py)_[j]", "e ((eval 1))_[j]", "n_[j]"]
    text = "".join(";".join([chance.choice(["a", "b c", "a;[incomplete: why]"]),
                             *chance.choices(frames, k=chance.randrange(9))])
                   + f" {chance.randrange(1, 2 ** 40)}\n" for _ in range(3000))
    text += "deep" + ";f" * 20000 + " 1\n"
    for name in "in.pb.gz", "in.speedscope.json", "in.svg", "in.txt", "in.html":
        truestack("report", save("in", text), "-o", name)
    assert parse_folded(folded("in.pb.gz")) == parse_folded(text)
    document = json.loads(pathlib.Path("in.speedscope.json").read_text())
    names, [profile] = document["shared"]["frames"], document["profiles"]
    assert {tuple(names[frame]["name"] for frame in stack): weight for stack, weight
            in zip(profile["samples"], profile["weights"], strict=True)} == parse_folded(text)


def test_hostile_names_stay_text():
    source = hostile_profile()
    outputs = {name: truestack("report", source, "--format", name, "--title", HOSTILE[0],
                               text=False).stdout.decode()
               for name in ("folded", "txt", "svg", "html", "speedscope")}
    assert not any("\x1b" in text or "line\nbreak" in text or HOSTILE[0] in text and name != "txt"
                   and name != "folded" for name, text in outputs.items())
    assert [len(stack) for stack in parse_folded(outputs["folded"])] == [3] * len(HOSTILE)
    assert folded("-", input=outputs["folded"]) == outputs["folded"]
    assert {f"{name} (1 sample, 12.50%)" for name in (HOSTILE[0], "a;b", "]]>&\"'", r"bad\xff\xc3")
            } <= tooltips(source).keys()
    stored = truestack("report", source, "--format", "pprof", text=False).stdout
    assert ("main", r"line\x0abreak") in pprof_wire.decode(stored)


@pytest.mark.parametrize("content, complaint", [
    (STORED.read_bytes()[:-20], "truncated"),
    (gzip.decompress(STORED.read_bytes())[:-3], "truncated"),
    (gzip.decompress(STORED.read_bytes()) + pprof_wire.message(
        (2, pprof_wire.message((1, 99), (2, 1), (2, 1)))), "no location 99"),
    (b"\x7fELF\2\1\1" + bytes(100), "not a profile"),
    (b"Dear reader,\nhello.\n", "no stacks"),
    (b'{"shared": 1}', "only written"),
], ids=range(6))
def test_bad_input_leaves_the_output_alone(content, complaint):
    save("out.svg", "earlier")
    assert complaint in truestack("report", save("bad", content), "-o", "out.svg", status=1).stderr
    assert pathlib.Path("out.svg").read_text() == "earlier"


@pytest.mark.parametrize("options, complaint", [
    ("-o out.png", ".speedscope.json"), ("--format png", "speedscope"), ("--view all", "mixed"),
    ("--focus (", "regular expression"), ("--base x -o x.pb.gz", "cannot show a base"),
])
def test_bad_usage(options, complaint):
    assert complaint in truestack("report", STORED, *options.split(), status=2).stderr


@pytest.mark.parametrize("name", ["folded", "txt", "svg", "html", "speedscope", "pprof"])
def test_an_empty_profile_is_still_written(name):
    result = truestack("report", save("empty", ""), "--format", name, "-o", "out")
    assert "no samples" in result.stderr and pathlib.Path("out").exists()
