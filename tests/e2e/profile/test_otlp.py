"""record --otlp, decoded by the Collector's own receiver, and in less time by field numbers."""
import collections
import gzip
import json
import os
import pathlib
import re
import socket
import struct
import time

import pytest

from harness import (PROGRAMS, compiled, debian_root, needs_root, parse_folded, run, running,
                     truestack, wait_until)
from pprof_wire import message, packed, parse
from stand_in import DIRECT, accepted, recording, serving

pytestmark = needs_root
WORK = "import os\ndef load():\n    for _ in range(300): os.urandom(400000)\nload()"

# The fields of version 1.11.0 that are checked, by their names in its JSON. A list is repeated.
VALUE = {1: ("stringValue", str), 3: ("intValue", int)}
TYPE = {1: ("typeStrindex", int), 2: ("unitStrindex", int)}
SAMPLE = {1: ("stackIndex", int), 2: ("attributeIndices", [int]), 4: ("values", [int]),
          5: ("timestampsUnixNano", "fixed")}
PROFILE = {1: ("sampleType", TYPE), 2: ("samples", [SAMPLE]), 4: ("durationNano", int),
           6: ("period", int)}
RESOURCE = {1: ("resource", {1: ("attributes", [{1: ("key", str), 2: ("value", VALUE)}])}),
            2: ("scopeProfiles", [{2: ("profiles", [PROFILE])}])}
LOCATION = {1: ("mappingIndex", int), 4: ("attributeIndices", [int]),
            3: ("lines", [{1: ("functionIndex", int), 2: ("line", int)}])}
REQUEST = {1: ("resourceProfiles", [RESOURCE]), 2: ("dictionary", {
    1: ("mappingTable", [{4: ("filenameStrindex", int), 5: ("attributeIndices", [int])}]),
    2: ("locationTable", [LOCATION]), 3: ("functionTable", [{1: ("nameStrindex", int)}]),
    5: ("stringTable", [str]),
    6: ("attributeTable", [{1: ("keyStrindex", int), 2: ("value", VALUE)}]),
    7: ("stackTable", [{1: ("locationIndices", [int])}])})}


def decode(data, form):
    if form in (int, str):
        return data.decode() if form is str else data
    fields, result = parse(data), {}
    for number, (name, kind) in form.items():
        if values := fields[number]:
            result[name] = ([each for each, in struct.iter_unpack("<Q", values[0])]
                            if kind == "fixed"
                            else list(packed(values)) if kind == [int]
                            else [decode(value, kind[0]) for value in values]
                            if isinstance(kind, list) else decode(values[0], kind))
    return result


Frame = collections.namedtuple("Frame", "name line kind file build_id")


def samples_of(request):
    """Each is (frames from the root, attributes with those of its resource, times, values)."""
    tables = request["dictionary"]
    strings = tables["stringTable"]
    assert strings[0] == "" and not any(tables[name][0] for name in ("stackTable", "locationTable"))

    def texts_of(pair):
        """The Collector moves the texts of resources into the table."""
        (kind, value), = pair["value"].items()
        return (pair.get("key") or strings[pair["keyStrindex"]],
                strings[value] if kind.endswith("Strindex") else str(value))

    def attributes(owner):
        pairs = [tables["attributeTable"][index] for index in owner.get("attributeIndices", [])]
        return dict(map(texts_of, pairs))

    def frames(location):
        mapping = tables["mappingTable"][location.get("mappingIndex", 0)]
        return [Frame(strings[tables["functionTable"][line["functionIndex"]]["nameStrindex"]],
                      int(line.get("line", 0)), attributes(location).get("profile.frame.type"),
                      strings[mapping.get("filenameStrindex", 0)],
                      attributes(mapping).get("process.executable.build_id.gnu"))
                for line in location["lines"]]

    for each in request["resourceProfiles"]:
        common = dict(map(texts_of, each["resource"]["attributes"]))
        for profile in each["scopeProfiles"][0]["profiles"]:
            kind = "/".join(strings[index] for index in profile["sampleType"].values())
            for sample in profile["samples"]:
                locations = tables["stackTable"][sample["stackIndex"]]["locationIndices"]
                stack = [frame for index in locations
                         for frame in frames(tables["locationTable"][index])]
                yield (stack[::-1], {**common, **attributes(sample), "type": kind},
                       list(map(int, sample["timestampsUnixNano"])),
                       list(map(int, sample["values"])))


def check_content(url, requests):
    start = time.time_ns()
    truestack("record", "-F", 499, "--otlp", url, "--service", "shop", "--label", "zone=é 1",
              "--interval", 0.2, "-o", "whole.folded", "--", "/usr/bin/python3", "-c", WORK,
              env={**os.environ, **DIRECT})
    samples = [sample for request in requests() for sample in samples_of(request)]
    sent, stored = collections.Counter(), collections.Counter()
    for stack, attributes, times, values in samples:
        sent[tuple(frame.name for frame in stack)] += sum(values)
        assert len(times) == len(values) and all(start < each < time.time_ns() for each in times)
        assert attributes.items() >= {"service.name": "shop", "zone": "é 1",
                                      "type": "samples/count",
                                      "host.name": socket.gethostname()}.items()
        assert int(attributes["process.pid"]) > 0
    for stack, count in parse_folded(pathlib.Path("whole.folded").read_text()).items():
        stored[tuple(re.sub(r"( \(<.*|( \(/.*)?_\[[ijk]\])$", "", name)
                     for name in stack[1:])] += count
    assert sent.total() == stored.total() and sent.most_common(1) == stored.most_common(1)
    stack = next(stack for stack, *_ in samples
                 if stack[-1].kind == "kernel" and any(frame.name == "load" for frame in stack))
    by_name = {frame.name: frame for frame in stack}
    assert (by_name["load"].kind, by_name["load"].line) == ("cpython", 3)
    assert by_name["_start"].kind == "native"
    assert f"Build ID: {by_name['_start'].build_id}" in run("readelf", "-n",
                                                            by_name["_start"].file).stdout


def test_times_labels_frame_types_and_build_ids():
    with serving() as server:
        check_content(server.url, lambda: [decode(gzip.decompress(request.body), REQUEST)
                                           for request in server.requests])
    assert {(request.path, request.headers["Content-Type"]) for request in server.requests} == {
        ("/v1development/profiles", "application/x-protobuf")}


@pytest.mark.wide
def test_the_collectors_receiver_reads_the_same():
    root = debian_root("sid", "golang-opentelemetry-collector-dev", "golang-go")
    run(root / "run", "go", "build", "-o", "receiver", PROGRAMS / "otlp_receiver.go", timeout=900,
        env={"PATH": f"/usr/bin:/usr/sbin:/usr/lib/{next(root.glob('usr/lib/go-1*')).name}/bin",
             "GO111MODULE": "off", "GOPATH": "/usr/share/gocode", "CGO_ENABLED": "0",
             "GOCACHE": str(root / "go-cache")})
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    printed = pathlib.Path("printed")
    with printed.open("w") as out, running("./receiver", address, stdout=out):
        wait_until(printed.read_text)
        check_content(f"http://{address}",
                      lambda: map(json.loads, printed.read_text().splitlines()[1:]))


def test_only_what_the_protocol_allows_is_retried():
    with serving() as server:
        server.statuses = [503, (400, message((2, b"no such thing"))),
                           (200, message((1, message((1, 1), (2, b"too late")))))]
        with recording("--otlp", server.url) as recorder:
            wait_until(lambda: len(accepted(server)) > 1, 60)
    bodies = [request.body for request in server.requests]
    assert bodies[0] == bodies[1] and len(set(bodies)) == len(bodies) - 1
    assert "HTTP 400: no such thing" in recorder.said and "too late" in recorder.said


def test_waits_are_in_nanoseconds():
    with serving() as server:
        truestack("record", "--off-cpu", "--otlp", server.url, "--",
                  compiled("waiter.c", "-O2", "-pthread"), "alternate", 0.3,
                  env={**os.environ, **DIRECT})
    naps = [sample for sample in samples_of(decode(gzip.decompress(server.requests[0].body),
                                                   REQUEST))
            if any(frame.name == "nap" for frame in sample[0])]
    assert {attributes["type"] for _, attributes, *_ in naps} == {"off_cpu/nanoseconds"}
    assert 0.05e9 < sum(sum(values) for *_, values in naps) < 5e9
