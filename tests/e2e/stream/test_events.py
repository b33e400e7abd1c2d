"""What a recording's samples weigh, whose they are, and the parts of them that come separately."""
import base64
import collections
import gzip
import pathlib
import re
import struct

import pytest

import guest
import perf_recordings
from harness import compiled, is_complete, need, needs_root, parse_folded, run, share, truestack
from perf_recordings import (CONTEXT_KERNEL, CONTEXT_USER, CONTEXT_USER_DEFERRED, Stream,
                             perf_record, records_of, sysprof_frame)

HARDWARE, SOFTWARE, RAW = 0, 1, 4
KERNEL = (CONTEXT_KERNEL, 0xffffffff81000100)
NO_ROOT = "[incomplete: recorded without its root]"


def report(source, *options, **keywords):
    """The result also has .stacks."""
    if isinstance(source, Stream):
        pathlib.Path("made.data").write_bytes(source.data)
        source = "made.data"
    result = truestack("report", source, "--format", "folded", *options, **keywords)
    result.stacks = parse_folded(result.stdout)
    return result


def by_leaf(stacks):
    leaves = collections.Counter()
    for stack, weight in stacks.items():
        leaves[stack[-1]] += weight
    return leaves


def periods_by_perf(recording, event):
    """The sum of the periods, by the function that perf finds each sample in."""
    sums = collections.Counter()
    for line in run(need("perf"), "script", "-i", recording, "-G", "-F", "event,period,ip,sym"
                    ).stdout.splitlines():
        period, name, _, symbol = line.split(None, 3)
        sums[symbol] += int(period) * name.startswith(event)
    return sums


def faulting():
    return compiled("page_faults.c", "-O0")


def bare():
    """A program, and a whole chain in it."""
    program = compiled("bare.c", "-O0", "-static", "-nostdlib")
    address = {line.split()[2]: int(line.split()[0], 16)
               for line in run("nm", program).stdout.splitlines()}
    return program, (address["spin"] + 4, address["_start"] + 9)


@needs_root
@pytest.mark.parametrize("pipe", [False, True])
def test_a_sample_weighs_its_period(pipe):
    recording = perf_record(faulting(), options=("-e", "page-faults"), size=1024, pipe=pipe)
    theirs, ours = periods_by_perf(recording, "page-faults"), by_leaf(report(recording).stacks)
    assert (ours["many_faults"], ours.total()) == (theirs["many_faults"], theirs.total())
    samples = report(recording, "--sample-type", "samples").stacks.total()
    assert samples == len(perf_recordings.perf_chains(recording)) < ours.total() / 2
    truestack("report", recording, "-o", "stored.pb.gz")
    assert f"{ours.total():,} page-faults" in truestack("report", "stored.pb.gz").stdout
    assert "periods differ" in truestack("unwind", "-i", recording, "-o", "a.syscap").stderr


@needs_root
@pytest.mark.parametrize("events", ["cpu-clock,page-faults", "{cpu-clock,page-faults}:S"])
def test_an_event_is_chosen_by_name_or_number(events):
    recording = perf_record(faulting(), options=("-e", events), size=None)
    expected = periods_by_perf(recording, "page-faults").total()
    for event in "page-faults", 2:
        assert report(recording, "--event", event).stacks.total() == expected > 10000
    assert re.search(r"left out: page-faults\S* \(\d+\)", report(recording).stderr)
    for command in ("report", recording), ("unwind", "-i", recording, "--to", "sysprof"):
        refusal = truestack(*command, "--event", "cycles", "-o", "out.txt", status=1).stderr
        assert re.search(r"no event 'cycles', only cpu-clock\S*, page-faults", refusal)
        assert not pathlib.Path("out.txt").exists()


@pytest.mark.parametrize("small, large, kind", [
    ("cpu_atom/cycles/P", "cpu_core/cycles/P", HARDWARE),
    ("cpu_atom/cycles:ppp/", "cpu_core/cycles:ppp/", HARDWARE),
    ("armv8_cortex_a55/cycles/", "armv8_cortex_a76/cycles/", RAW), (None, None, HARDWARE)])
def test_one_event_on_two_kinds_of_core_is_added_up(small, large, kind):
    program, chain = bare()
    stream = Stream(("dummy:HG", SOFTWARE, 9), (small, kind, 10 << 32), (large, kind, 4 << 32),
                    ("cpu_core/instructions/", HARDWARE, 4 << 32 | 1))
    stream.start(7, program)
    for event, period in (2, 5), (3, 700), (4, 10000), (3, 20):
        stream.sample(7, (CONTEXT_USER, *chain), event, period)
    result = report(stream)
    assert result.stdout == "p7;_start;spin 725\n"
    assert "left out: cpu_core/instructions/ (1)\n" in result.stderr
    for event, total in ("cycles", 725), ("instructions", 10000), (2, 5), (large or 3, 720):
        assert report(stream, "--event", event).stacks.total() == total


def test_raw_codes_of_two_kinds_of_core_stay_apart_and_an_idle_event_is_passed_over():
    stream = Stream(("major-faults", SOFTWARE, 6), ("cpu_atom/event=0xd1/", 10, 0xd1),
                    ("cpu_core/event=0xd1/", RAW, 0xd1))
    stream.sample(7, KERNEL, 2, 5)
    stream.sample(7, KERNEL, 3, 700)
    assert report(stream).stacks.total() == 5


def test_a_mapping_at_the_end_of_a_large_first_round_is_in_time():
    """A process starts on one CPU, and runs on another whose buffer is written first."""
    program, chain = bare()
    stream = Stream(("cycles", HARDWARE, 0))
    head, stream.data = stream.data, b""
    stream.start(7, program)
    start, stream.data = stream.data, b""
    stream.sample(7, (CONTEXT_USER, *chain))
    samples = 400000
    assert samples * len(stream.data) > 20 << 20
    stream.data = head + stream.data * samples + start
    assert report(stream).stdout == f"p7;_start;spin {samples}\n"


def test_deferred_chains_find_their_own_samples():
    program, chain = bare()
    stream = Stream(("cycles", HARDWARE, 0))

    def sample(pid, cookie, period):
        stream.sample(pid, (*KERNEL, CONTEXT_USER_DEFERRED, cookie), period=period)
    stream.start(7, program)
    stream.start(8, program)
    sample(7, 100, 1)
    sample(8, 101, 2)
    sample(7, 100, 4)
    stream.deferred_chain(8, 101, chain[1:])
    stream.deferred_chain(7, 100, chain)
    sample(7, 100, 8)  # between the walk and the return to user space
    sample(7, 102, 16)  # its chain is lost
    stream.deferred_chain(7, 103, chain)
    sample(7, 104, 32)  # in an exec, after which the stack is another program's
    stream.start(7, program)
    stream.deferred_chain(7, 104, chain[1:])
    sample(8, 105, 64)  # it is still in the kernel at the end
    assert report(stream).stacks == {
        ("p7", "_start", "spin", "[kernel]_[k]"): 1 + 4 + 8, ("p8", "_start", "[kernel]_[k]"): 2,
        ("p7", NO_ROOT, "[kernel]_[k]"): 16 + 32, ("p8", NO_ROOT, "[kernel]_[k]"): 64}
    assert truestack("unwind", input=stream.data, text=False).stdout == stream.data


@pytest.mark.slow
def test_the_kernels_own_deferred_chains():
    """They came with Linux 6.19, so a guest records them, under the program's path on the host."""
    program = compiled("deferred_chains.c", "-O0", "-static")
    result = guest.run("7.3", {0: f"bash -c 'exec -a {program} ./{program.name}' >data && "
                                  "base64 data"}, [program])[0]
    assert result.returncode == 0, result.stderr
    data = base64.b64decode(result.stdout)
    kinds = collections.Counter(kind for kind, _ in records_of(data))
    assert kinds[perf_recordings.SAMPLE] > kinds[perf_recordings.DEFERRED_CHAIN] > 0
    pathlib.Path("perf.data").write_bytes(data)
    truestack("unwind", "-i", "perf.data", "-o", "joined.syscap")
    for path in "perf.data", "joined.syscap":
        stacks = report(path).stacks
        assert stacks.total() == kinds[perf_recordings.SAMPLE]
        assert share(stacks, lambda stack: stack[-4:-1] == ("main", "caller", "in_kernel")) > 0.9


@needs_root
@pytest.mark.parametrize("options", [(), ("-g", "--kernel-callchains")])
def test_a_stack_without_its_user_part_is_not_complete(options):
    run(need("perf"), "record", "-q", "-N", "-e", "cpu-clock:k", *options, "-o", "perf.data", "--",
        compiled("stack_shapes.c", "-O2", "-pthread"), "calls", 100)
    assert share(report("perf.data").stacks, is_complete) == 0


@needs_root
def test_a_capture_carries_the_kernels_names():
    recording = perf_record(compiled("stack_shapes.c", "-O2", "-pthread"), "calls", 100)
    truestack("unwind", "-i", recording, "-o", "out.syscap")

    def kernel_parts(path):
        return {tuple(frame for frame in stack if frame.endswith("_[k]"))
                for stack in report(path).stacks}
    assert kernel_parts("out.syscap") == kernel_parts(recording)
    flags = run(need("pkg-config"), "--cflags", "--libs", "sysprof-4").stdout.split()
    resolver = compiled("sysprof_kernel_names.c", *flags, "-lsysprof-capture-4")
    # The name is changed, to tell the capture's names from those of the running kernel.
    pathlib.Path("renamed").write_bytes(
        pathlib.Path("out.syscap").read_bytes().replace(b" do_syscall_64\n", b" do_renamed_64\n"))
    expected = sum(weight for stack, weight in report(recording).stacks.items()
                   if "do_syscall_64_[k]" in stack)
    assert run(resolver, "renamed").stdout.count("do_renamed_64 ") == expected > 0


@pytest.mark.parametrize("suffix, pack", [(b"", bytes), (b".gz", gzip.compress)])
def test_another_hosts_kernel_is_named_from_its_capture(suffix, pack):
    symbols = pack(b"ffffffff81000000 T other_hosts_read\nffffffff81000200 T next\n")
    frames = [struct.pack("<IBB250x", 0xFDCA975E, 1, 1)]
    for is_last, piece in enumerate((symbols[:20], symbols[20:])):
        frames.append(sysprof_frame(13, -1, 1, struct.pack(
            "<HH256s", is_last, len(piece), b"/proc/kallsyms" + suffix) + piece))
    frames.append(sysprof_frame(2, 0, 2, struct.pack("<II2Q", 2, 0, *KERNEL)))
    pathlib.Path("capture").write_bytes(b"".join(frames))
    result = report("capture")
    assert (result.stdout, result.stderr) == ("swapper;other_hosts_read_[k] 1\n", "")
