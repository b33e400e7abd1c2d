"""--stats, --since, --slowest, --weight and --budget, on a program whose values are known."""
import math
import pathlib
import re

import pytest

from harness import RELEASE, compiled, needs_root, parse_folded, truestack
from probing import looper, trace

pytestmark = needs_root
SIZES = {"odd": [n * n for n in range(1, 1001, 2)], "even": [-n * n for n in range(2, 1001, 2)]}
SPAN = ("sdt_shop:done id=arg1", "--since", "sdt_shop:start")


def server():
    return compiled("latency.c", "-O2", "-g")


@pytest.mark.parametrize("options", [[], ["--stack"]])
def test_stats_are_those_of_the_values(options):
    hits = trace("serve", "--stats", "size", "--count-by", "kind", *options, "--", server()).hits
    assert len(hits) == 2
    for hit in hits:
        values = sorted(SIZES[hit["key"]["kind"]])
        assert [hit[name] for name in ("count", "sum", "mean", "min", "max", "unknown")] == [
            500, sum(values), sum(values) / 500, values[0], values[-1], 0]
        for name, part in ("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p999", 0.999):
            assert hit[name] == pytest.approx(values[math.ceil(500 * part) - 1], rel=0.032)


def test_a_span_has_a_duration_only_if_its_start_was_seen():
    hit, = trace(*SPAN, "--stats", "$duration", "--", server()).hits
    assert (hit["count"], hit["unknown"]) == (1001, 1)
    assert hit["max"] >= 90.7e6 and hit["sum"] >= 182.1e6 and hit["p50"] < 10e6
    first, second = trace(*SPAN, "--if", "id < 2", "--", server()).hits
    assert first["duration_ns"] is None and second["duration_ns"] > 0
    text = truestack("trace", *SPAN, "--stats", "$duration", "--", server()).stdout
    assert re.search(r"1001  sdt_shop:done\n +sum [\d.]+ m?s .* max [\d.]+ ms  unknown 1", text)


@pytest.mark.parametrize("probes", [SPAN, ["serve%return id"]])
def test_the_slowest_have_their_arguments_and_stacks(probes):
    hits = trace(*probes, "--slowest", 10, "--stack", "--", server()).hits
    durations = [hit["duration_ns"] for hit in hits]
    assert len(hits) == 10 and durations == sorted(durations, reverse=True)
    planted = {hit["args"]["id"]: hit for hit in hits}
    for number in 307, 607, 907:
        assert planted[number]["duration_ns"] >= number * 1e5 and "main" in planted[number]["stack"]


def test_a_profile_is_weighed_by_an_expression():
    truestack("trace", "reserve", "--weight", "size", "-o", "out.folded", "--", server())
    stacks = parse_folded(pathlib.Path("out.folded").read_text())
    assert {stack[-2]: weight for stack, weight in stacks.items()} == {
        "small": 900 * 10, "large": 100 * 1000}
    said = truestack("trace", "serve", "--weight", "size", "-o", "out.folded", "--",
                     server()).stderr
    assert "500 hits weigh nothing" in said


@pytest.mark.slow
def test_a_budget_samples_the_stacks_and_keeps_their_total():
    def total(*options):
        # A marker's trap is cheap on any machine, so the stacks are a large part of the cost.
        said = truestack("trace", "sdt_loop:tick", *options, "--buffer", 256, "-o", "out.pb.gz",
                         "--", looper(), 400000, binary=RELEASE).stderr
        stacks = parse_folded(truestack("report", "out.pb.gz", "--format", "folded").stdout)
        return sum(stacks.values()), said

    exact, said = total()
    assert exact == 400000 and "taking stacks costs the target" in said
    sampled, said = total("--budget", 2)
    assert sampled != exact and sampled == pytest.approx(exact, rel=0.15) and "costs" not in said


@pytest.mark.parametrize("options, said", [
    (["--slowest", 3], "give --since"), (["--weight", "size"], "-o out.svg"),
    (["--stats", "size", "--hist", "size"], "only one"), (["--stats", "$duration"], "--since")])
def test_what_cannot_work_is_refused(options, said):
    result = truestack("trace", "serve", *options, "--", server(), status=None)
    assert result.returncode and said in result.stderr
