"""`truestack unwind`, with perf and Sysprof's own reader as the oracles."""
import os
import pathlib
import pty
import re
import select
import shutil
import signal
import struct
import subprocess

import pytest

import perf_recordings
from harness import (PROGRAMS, RELEASE, TRUESTACK, compiled, is_complete, need, needs_root,
                     parse_folded, run, running, share, truestack, wait_until)
from perf_recordings import perf_chains, perf_record, records_of

pytestmark = needs_root  # for perf's kernel frames
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
NO_CFI = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables")


def shapes(*flags):
    return compiled("stack_shapes.c", "-O2", "-pthread", *flags)


@pytest.fixture(scope="module")
def piped(tmp_path_factory):
    return perf_record(shapes(), "plain", 200, pipe=True, name=tmp_path_factory.mktemp("p") / "p")


@pytest.fixture(scope="module")
def filed(tmp_path_factory):
    return perf_record(shapes(), "plain", 200, name=tmp_path_factory.mktemp("f") / "f")


def unwind(data, *options, **keywords):
    return truestack("unwind", *options, input=data, text=False, **keywords)


def folded(path, *options):
    return parse_folded(truestack("unwind", "-i", path, "--to", "folded", *options).stdout)


def assert_whole(stacks, *callers):
    def is_right(stack):
        end = stack.index("middle")
        return is_complete(stack) and stack[end - len(callers):end] == callers
    assert share(stacks, lambda stack: "middle" in stack) > 0.6
    assert share(stacks, is_right, lambda stack: "middle" in stack) == 1


def assert_same_as_perf(recording, output, least=50):
    theirs, ours = perf_chains(recording), perf_chains(output)
    assert ours.keys() == theirs.keys()
    # Under the dynamic linker's own _start, perf follows frame pointers and skips _dl_start.
    rooted = [key for key, chain in theirs.items() if len(chain) > 1 and chain[-1][1] == "_start"
              and chain[-2][1].startswith("__libc_start_main")]
    assert len(rooted) >= least
    different = [(theirs[key], ours[key]) for key in rooted if theirs[key] != ours[key]]
    assert len(different) <= len(rooted) // 1000, different[0]


# perf's unwinder gives up at random in a recording of several processes, so each is just one. clang
# is sampled at every 8th page fault, whatever the load is, which lands in all its passes.
# Its whole recording fits in the buffer, so none of it is lost.
@pytest.mark.parametrize("command, options, least", [
    (("/usr/bin/python3", "-c",
      "import json, re, decimal; [json.dumps([i]) for i in range(50000)]"),
     (), 20),
    (("/usr/bin/perl", "-e", "my %h; $h{$_ % 999} .= sprintf '%d', $_ for 1..1000000"), (), 20),
    pytest.param(("clang", "-fintegrated-cc1", "-O2", "-c", PROGRAMS / "vm.c"),
                 ("-e", "page-faults/period=8/u", "-m", "64M"), 150, marks=pytest.mark.slow),
], ids=["python3", "perl", "clang"])
def test_chains_are_those_of_perf(command, options, least):
    recording = perf_record(*command, options=options, size=49152)
    truestack("unwind", "-i", recording, "-o", "out.data")
    assert_same_as_perf(recording, "out.data", least)


@pytest.mark.parametrize("pipe", [False, True])
def test_compressed_with_several_events(pipe):
    recording = perf_record(shapes(), "calls", 150, pipe=pipe,
                            options=("-z", "-e", "cpu-clock", "-e", "task-clock"))
    truestack("unwind", "-i", recording, "-o", "out.data")
    chains = perf_chains("out.data")
    assert {key[2] for key in chains} == {"cpu-clock:", "task-clock:"}
    names = [[name for _, name in chain] for chain in chains.values()]
    assert sum("do_syscall_64" in chain and chain[-1] == "_start" for chain in names) > 20
    first, second = (sum(folded(recording, "--event", n).values()) for n in (1, 2))
    assert first and second and first + second == len(chains)


def test_either_mode_through_pipes(filed, piped):
    for recording in filed, piped:
        output = unwind(recording.read_bytes()).stdout
        report = run("perf", "report", "-i", "-", "--stdio", input=output, text=False).stdout
        assert b"cpu-clock" in report and b"outer" in report
        pathlib.Path("out.data").write_bytes(output)
        assert_same_as_perf(recording, "out.data")


def test_other_records_pass_through_in_order(piped):
    data = piped.read_bytes() + struct.pack("<IHH5s", 200, 0, 13, b"novel")
    before, after = list(records_of(data)), list(records_of(unwind(data).stdout))
    assert [kind for kind, _ in before] == [kind for kind, _ in after]
    assert {a[0] for a, b in zip(before, after) if a != b} == {perf_recordings.SAMPLE, 64, 80}
    assert unwind(data, "--mode", "passthru").stdout == data
    assert unwind(data, "-o", "/dev/stdout").stdout == unwind(data).stdout
    assert unwind(data, "--mode", "none").stdout == b""


def test_mappings_that_come_after_their_samples(piped):
    data = piped.read_bytes()
    records = [record for record in records_of(data) if record[0] != perf_recordings.ROUND]
    records.sort(key=lambda record: record[0] in (perf_recordings.MMAP2, perf_recordings.COMM))
    pathlib.Path("late").write_bytes(data[:16] + b"".join(record for _, record in records))
    assert folded("late") == folded(piped)


@pytest.mark.parametrize("flags,shape,callers", [
    ((), "fork", ("main", "outer")),
    ((), "thread", ("outer",)),
    ((), "signal", ("handler", "outer")),
    (("-m32",), "signal", ("handler", "outer")),
    (("-static",), "signal", ("handler", "outer")),
    (("-g", *NO_CFI), "plain", ("main", "outer")),
    (("-fuse-ld=lld", *NO_CFI), "calls", ("main", "outer")),
    (("-O0", *NO_CFI), "plain", ("main", "outer")),
])
def test_shapes_of_stacks(flags, shape, callers):
    stacks = folded(perf_record(shapes(*flags), shape, 150, size=16384))
    assert_whole(stacks, *callers)


def test_both_word_sizes_across_exec():
    wide, narrow = (compiled("stack_shapes.c", "-O2", "-pthread", f"-m{bits}", name=f"bits{bits}")
                    for bits in (64, 32))
    stacks = folded(perf_record("sh", "-c", f"{wide} calls 150; exec {narrow} calls 150"))
    for name in "bits64", "bits32":
        assert_whole({s: n for s, n in stacks.items() if s[0] == name}, "main", "outer")
    assert any("__kernel_vsyscall" in stack and stack[-1].endswith("_[k]") for stack in stacks)


def test_go_has_compressed_debug_frame():
    pathlib.Path("m.go").write_text(
        "package main\nvar n int\n//go:noinline\nfunc spin() { for n < 1e8 { n++ } }\n"
        "func main() { spin() }\n")
    run(need("/usr/lib/go-1.19/bin/go"), "build", "-o", "m", "m.go",
        env={**os.environ, "GOCACHE": os.path.abspath("go")})
    stacks = folded(perf_record("./m"))
    # Go's signal handlers run on another stack, and perf copies only that one.
    assert share(stacks, lambda stack: is_complete(stack) and stack[2:4] == (
        "runtime.main", "main.main"), lambda stack: stack[-1] == "main.spin") == 1


def test_a_file_without_section_headers():
    image = bytearray(shapes().read_bytes())
    image[40:48], image[60:64] = bytes(8), bytes(4)
    pathlib.Path("bare").write_bytes(image)
    os.chmod("bare", 0o755)
    assert share(folded(perf_record("./bare", "plain", 150)), is_complete) > 0.9


@pytest.mark.parametrize("pipe", [False, True])
def test_another_build_is_never_used(pipe, tmp_path, monkeypatch):
    monkeypatch.setenv("TRUESTACK_CACHE_DIR", str(tmp_path / "cache"))
    program = pathlib.Path(shutil.copy(shapes(), tmp_path / "app"))
    recording = perf_record(program, "plain", 100, pipe=pipe)
    kept = tmp_path / "root" / program.relative_to("/")
    kept.parent.mkdir(parents=True)
    program.rename(kept)
    shutil.copy(shapes("-O0", *NO_CFI), program)
    result = truestack("unwind", "-i", recording, "--to", "folded")
    assert "--sysroot" in result.stderr and "file unreadable" in result.stderr
    assert "middle" not in result.stdout
    assert_whole(folded(recording, "--sysroot", "root"), "main", "outer")
    if not pipe:  # which has no build ids
        truestack("cache", "add", kept)
        kept.unlink()
        assert_whole(folded(recording), "main", "outer")


def test_the_size_that_is_advised_is_enough():
    summary = truestack("unwind", "-i", perf_record(shapes(), "large", 100), "-o", "out").stderr
    assert re.search(r"incomplete \(.*stack copy too short: \d+", summary)
    size = int(re.search(r"--call-graph dwarf,(\d+)", summary)[1])
    assert_whole(folded(perf_record(shapes(), "large", 100, size=size)), "main", "large", "outer")


def test_debug_and_the_summary():
    recording = perf_record(shapes("-g", *NO_CFI), "plain", 100)
    text = truestack("unwind", "-i", recording, "-o", "out", "--debug").stderr
    assert "left by .debug_frame" in text and "left by .eh_frame" in text
    assert re.search(r"^\* frame 1: pc_adjusted=\w+ sp=\w+\+\(\w+\) \[dwarf\]", text, re.M)
    assert re.search(r"^\d+ stack_shapes -- max \d+ frames, received \d+ samples, lost", text, re.M)
    assert f"TOTAL -- received {len(perf_chains('out'))} samples" in text


def sysprof_frames(path):
    reader = compiled("sysprof_frames.c", "-I/usr/include/sysprof-4", "-lsysprof-capture-4")
    return run(reader, path).stdout.splitlines()


def test_sysprof_through_a_fifo_and_a_link(piped):
    os.mkfifo("fifo")
    os.symlink(TRUESTACK, "truestack-unwind")
    note = perf_recordings.sysprof_frame(1, 1, 1, b"")
    with running("./truestack-unwind", "--input", "fifo", "--output", "out.syscap") as process:
        pathlib.Path("fifo").write_bytes(perf_recordings.to_sysprof(piped.read_bytes()) + note)
        assert process.wait(60) == 0
    frames = sysprof_frames("out.syscap")
    assert frames[-1] == "other 1" and f"map {shapes()}" in frames
    truestack("unwind", "-i", piped, "--to", "sysprof", "-o", "converted")
    converted = {re.sub(r" ffff\w{12}", "", line) for line in sysprof_frames("converted")}
    samples = [line for line in frames if line.startswith("sample")]
    assert len(samples) == len(perf_chains(piped))
    assert all(line in converted for line in samples if len(line.split()) > 4)
    assert_whole(parse_folded(truestack("report", "out.syscap", "-o", "-").stdout), "main", "outer")


def test_sysprof_without_maps_asks_the_live_process():
    with running(shapes(), "plain", 60000) as target:
        data = perf_record("sleep", 0.5, options=("-p", target.pid), pipe=True).read_bytes()
        output = unwind(perf_recordings.to_sysprof(data, with_maps=False), "--to", "folded").stdout
    assert_whole(parse_folded(output.decode()), "main", "outer")


def test_profiles_in_one_step(filed):
    truestack("unwind", "-i", filed, "-o", "out.pb.gz")
    for path in "out.pb.gz", filed:
        assert parse_folded(truestack("report", path, "-o", "-").stdout) == folded(filed)


def test_short_reads_early_output_and_ctrl_c(piped):
    data = piped.read_bytes()
    expected = unwind(data).stdout
    with open("out", "wb") as out, running(TRUESTACK, "unwind", **{**PIPES, "stdout": out},
                                           bufsize=0) as process:
        half = len(data) // 2
        for offset in range(0, half, 97):
            process.stdin.write(data[offset:min(offset + 97, half)])
        wait_until(lambda: os.path.getsize("out") > len(expected) // 4)
        process.send_signal(signal.SIGINT)
        assert b"draining" in process.stderr.readline()
        process.stdin.write(data[half:])
        assert process.wait(60) == 0  # though the input stays open
    assert len(perf_chains("out")) == len(perf_chains(piped))


def test_a_closed_output_ends_it_quietly(filed):
    for options in (), ("--to", "folded"):
        reader, writer = os.pipe()
        os.close(reader)
        with running(TRUESTACK, "unwind", "-i", filed, *options,
                     **{**PIPES, "stdout": writer}) as process:
            os.close(writer)
            assert process.communicate(timeout=60)[1] == b"" and process.returncode == 0


def test_damage_keeps_what_was_whole(piped, filed):
    data = piped.read_bytes()
    records = [record for _, record in records_of(data)]
    whole = data[:16] + b"".join(records[:-40])
    capture = perf_recordings.to_sysprof(whole)
    for start, rest in ((whole, records[-40][:7]), (whole, bytes(64)),
                        (whole, struct.pack("<IHHQ", 9, 0, 16, 0)), (capture, bytes(64)),
                        (capture, perf_recordings.sysprof_frame(18, 1, 1, bytes(64))[:50])):
        result = unwind(start + rest, status=1)
        assert f"byte offset {len(start)}".encode() in result.stderr
        assert result.stdout == unwind(start).stdout
    pathlib.Path("cut").write_bytes(filed.read_bytes()[:filed.stat().st_size // 2])
    assert "byte offset" in truestack("unwind", "-i", "cut", "-o", "out", status=1).stderr
    assert len(perf_chains("out")) > 50


@pytest.mark.parametrize("data,message", [
    (b"", b"empty"), (b"2ELIFREP" + bytes(99), b"byte order"), (b"some text", b"neither"),
    (struct.pack("<IB251x", 0xFDCA975E, 1), b"byte order"), (b"PERFILE2\x10", b"truncated")],
    ids=["empty", "perf", "text", "sysprof", "cut"])
def test_input_that_is_refused(data, message):
    assert message in unwind(data, "-o", "out", status=1).stderr
    assert not os.path.exists("out")


def test_the_input_and_terminals_are_safe(filed):
    shutil.copy(filed, "in")
    os.link("in", "same")
    assert "same file" in truestack("unwind", "-i", "in", "-o", "same", status=1).stderr
    assert pathlib.Path("same").read_bytes() == filed.read_bytes()
    master, terminal = pty.openpty()
    assert "terminal" in truestack("unwind", "-i", "in", "-o", os.ttyname(terminal),
                                   status=2).stderr
    assert not select.select([master], [], [], 0)[0]
    os.close(master)
    os.close(terminal)


def test_valgrind_finds_nothing(filed, piped):
    pathlib.Path("capture").write_bytes(perf_recordings.to_sysprof(piped.read_bytes()))
    for path in filed, "capture":
        run(need("valgrind"), "-q", "--leak-check=full", "--error-exitcode=9", RELEASE, "unwind",
            "-i", path, "-o", "out")


def test_more_counters_than_a_pipe_can_list_need_a_file(filed):
    """There is one for each thread on each CPU."""
    data = bytearray(filed.read_bytes())
    attr_size, attrs = struct.unpack_from("<QQ", data, 16)
    start, size = struct.unpack_from("<QQ", data, attrs + attr_size - 16)
    ids = data[start:start + size] + struct.pack("<9000Q", *range(1 << 40, (1 << 40) + 9000))
    struct.pack_into("<QQ", data, attrs + attr_size - 16, len(data), len(ids))
    pathlib.Path("many").write_bytes(data + ids)
    refused = truestack("unwind", "-i", "many", "-o", "-", status=1)
    assert "write to a file" in refused.stderr and not refused.stdout
    truestack("unwind", "-i", "many", "-o", "out")
    assert_same_as_perf(filed, "out")
