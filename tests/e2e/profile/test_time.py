"""When samples were taken: --from and --to, what it costs, and the formats that keep the order."""
import collections
import glob
import gzip
import json
import pathlib
import random

import pytest

import pprof_wire
from harness import ROOT, compiled, needs_root, parse_folded, truestack
from timed_profiles import large, save_timed, spiky, thread

PHASES = """if True:
    import time
    def spin(seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end: pass
    def early(): spin(1.2)
    def late(): spin(1.2)
    early(); late()"""


def leaves(*arguments):
    counts = collections.Counter()
    for stack, count in parse_folded(
            truestack("report", *arguments, "--format", "folded").stdout).items():
        counts[stack[-1]] += count
    return counts


def test_any_cut_has_just_its_samples():
    chance, samples = random.Random(2), large(500, 20000)
    save_timed("large.pb.gz", samples, 100)
    truestack("report", "large.pb.gz", "-o", "again.pb.gz")
    for _ in range(5):
        start, end = sorted(chance.sample(range(100000), 2))
        assert leaves("again.pb.gz", "--from", start / 1000, "--to", end / 1000) == (
            collections.Counter(frames[-1] for ms, frames, _ in samples if start <= ms < end))


def test_a_stored_profile_of_version_2_keeps_its_times_labels_and_roles():
    stored = ROOT / "tests" / "data" / "version2.pb.gz"
    assert truestack("report", stored, "--from", 1.6, "--to", 1.9, "--where", "thread=python3",
                     "--view", "app").stdout.count("rebuild_index (shop.py:44)") == 1
    assert "rebuild_index" not in truestack("report", stored, "--to", 1.4, "--rows", 0).stdout
    assert "zlib.compress" in truestack("report", stored, "--thread", "worker-2").stdout


def test_a_profile_without_times_cannot_be_cut():
    result = truestack("report", ROOT / "tests" / "data" / "version1.pb.gz", "--from", 1, status=1)
    assert "when" in result.stderr or "time" in result.stderr
    truestack("report", spiky(), "--from", 3, "--to", 2, status=2)


@needs_root
def test_rotated_files_are_cut_as_one_recording():
    truestack("record", "-F", 499, "--rotate", "--interval", 1, "-o", "part.pb.gz", "--",
              "/usr/bin/python3", "-c", PHASES)
    parts = sorted(glob.glob("part-*"), reverse=True)

    def text(*cut):
        return truestack("report", *parts, *cut, "--format", "folded").stdout

    assert len(parts) >= 3
    assert "early" in text("--to", 1.1) and "late (" not in text("--to", 1.1)
    assert "late (" in text("--from", 1.9) and "early" not in text("--from", 1.9)
    assert leaves(*parts, "--to", 1.5) + leaves(*parts, "--from", 1.5) == leaves(*parts)


@needs_root
def test_a_time_takes_at_most_four_bytes():
    truestack("record", "-F", 4999, "--", compiled("vm.c", "-O0", "-g"), 1)
    stored = pathlib.Path("truestack.pb.gz").read_bytes()
    fields = pprof_wire.parse(gzip.decompress(stored))
    timeless = gzip.compress(pprof_wire.message(
        *((number, value) for number in fields if number != 1003 for value in fields[number])))
    assert fields[1003] and len(stored) - len(timeless) <= 4 * sum(leaves().values())


@pytest.mark.slow
def test_past_the_bound_times_get_coarser_and_no_sample_is_lost():
    count = 1500000
    save_timed("long.pb.gz", [(ms, ("main", "first" if ms < count // 2 else "second"), thread(1))
                              for ms in range(count)], count // 1000)
    truestack("report", "long.pb.gz", "-o", "again.pb.gz")
    times = pprof_wire.parse(gzip.decompress(pathlib.Path("again.pb.gz").read_bytes()))[1003]
    assert sum(len(list(pprof_wire.packed(pprof_wire.parse(part)[3]))) for part in times) < 1.1e6
    assert leaves("again.pb.gz") == {"first": count // 2, "second": count // 2}
    assert leaves("again.pb.gz", "--to", 700) == {"first": pytest.approx(700000, abs=8)}


def test_speedscope_has_each_thread_in_order():
    save_timed("in.pb.gz", [(1, ("a",), thread(1)), (2, ("b",), thread(1)), (3, ("c",), thread(2)),
                            (4, ("a",), thread(1))], 1)
    written = json.loads(truestack("report", "in.pb.gz", "--format", "speedscope").stdout)
    names = [frame["name"] for frame in written["shared"]["frames"]]
    assert ["".join(names[sample[-1]] for sample in profile["samples"])
            for profile in written["profiles"][1:]] == ["aba", "c"]


def test_firefoxs_format_has_each_thread_with_its_times():
    written = json.loads(truestack("report", spiky(), "--format", "firefox").stdout)
    times = {each["name"]: each["samples"]["time"] for each in written["threads"]}
    assert times == {"worker-1": list(range(0, 10000, 10)), "worker-2": list(range(4000, 6000, 2))}
