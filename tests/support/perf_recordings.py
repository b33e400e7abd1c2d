"""Makes perf recordings, takes them apart, and turns them into what a patched Sysprof writes."""
import pathlib
import re
import struct

from harness import need, run

SAMPLE, MMAP2, COMM, ATTR, ROUND = 9, 10, 3, 64, 68
IDENTIFIER, FIELDS_BEFORE_CHAIN = 0x10000, 0x103cf


def perf_record(*command, options=(), size=8192, pipe=False, name="perf.data"):
    """Gives the path of a recording of the command."""
    result = run(need("perf"), "record", "-q", "-N", "--no-bpf-event", "-F", 999, "-m", 1024,
                 *(() if "-e" in options else ("-e", "cpu-clock")), *options, "--call-graph",
                 f"dwarf,{size}", "-o", "-" if pipe else name, "--", *command, text=False)
    path = pathlib.Path(name).resolve()
    if pipe:
        path.write_bytes(result.stdout)
    return path


def perf_chains(path):
    """By thread, time and event: the frames that perf shows, as (address, symbol), leaf first."""
    text = run(need("perf"), "script", "-i", path, "--no-inline", "--ns", "--max-stack", 1000,
               "-F", "tid,time,event,ip,sym").stdout
    samples = [block.strip().split("\n") for block in re.split(r"\n\n+", text) if block.strip()]
    return {tuple(lines[0].split()): [tuple(line.split(None, 1)) for line in lines[1:]]
            for lines in samples}


def records_of(data):
    """The type and bytes of each record of a recording in pipe mode."""
    offset = 16
    while offset < len(data):
        kind, _, size = struct.unpack_from("<IHH", data, offset)
        yield kind, data[offset:offset + size]
        offset += size


def sysprof_frame(kind, pid, time, body):
    body += bytes(-len(body) % 8)
    return struct.pack("<HhiqB7x", 24 + len(body), 0, pid, time, kind) + body


def stack_user_frame(record, fields):
    pid, tid, time = struct.unpack_from("<iiq", record, 24 if fields & IDENTIFIER else 16)
    offset = 8 + 8 * (fields & FIELDS_BEFORE_CHAIN).bit_count()
    offset += 8 + 8 * struct.unpack_from("<Q", record, offset)[0]
    abi, *registers, size = struct.unpack_from("<22Q", record + bytes(176), offset)
    size = size if abi else 0  # the task is exiting
    stack = record[offset + 176:]
    stack = stack[:struct.unpack_from("<Q", stack, size)[0] if size else 0]
    return sysprof_frame(18, pid, time, struct.pack("<Qi4x", len(stack), tid) + stack
                         + struct.pack("<II17Q", 17, abi, *registers[:9], *registers[12:]))


def to_sysprof(data, with_maps=True):
    """From one process's recording in pipe mode, as perf_record makes it."""
    frames = [struct.pack("<IBB250x", 0xFDCA975E, 1, 1)]
    fields = 0
    for kind, record in records_of(data):
        pid = struct.unpack_from("<i", record + bytes(4), 8)[0]
        if kind == ATTR:
            fields = fields or struct.unpack_from("<Q", record, 32)[0]
        elif kind == SAMPLE:
            frames.append(stack_user_frame(record, fields))
        elif kind == COMM:
            frames.append(sysprof_frame(4, pid, 0, record[16:].split(b"\0")[0] + b"\0"))
        elif kind == MMAP2 and with_maps and record[64] & 4:
            start, size, offset, _, inode = struct.unpack_from("<5Q", record, 16)
            frames.append(sysprof_frame(3, pid, 0, struct.pack("<4Q", start, start + size, offset,
                                                               inode)
                                        + record[72:].split(b"\0")[0] + b"\0"))
    return b"".join(frames)
