"""Makes perf recordings, takes them apart, and turns them into what a patched Sysprof writes."""
import pathlib
import re
import struct

from harness import need, run

SAMPLE, MMAP2, COMM, ATTR, ROUND = 9, 10, 3, 64, 68
IDENTIFIER, FIELDS_BEFORE_CHAIN = 0x10000, 0x103cf


def perf_record(*command, options=(), size=8192, pipe=False, name="perf.data"):
    """Gives the path of a recording of the command. With no size, the kernel walks the stacks."""
    result = run(need("perf"), "record", "-q", "-N", "--no-bpf-event", "-F", 999, "-m", 1024,
                 *(() if "-e" in options else ("-e", "cpu-clock")), *options, "--call-graph",
                 f"dwarf,{size}" if size else "fp", "-o", "-" if pipe else name, "--", *command,
                 text=False)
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


DEFERRED_CHAIN, CONTEXT_KERNEL, CONTEXT_USER, CONTEXT_USER_DEFERRED = (
    22, 2 ** 64 - 128, 2 ** 64 - 512, 2 ** 64 - 640)


class Stream:
    """A recording in pipe mode, for what this CPU or this perf cannot record.

    An event is (name or None, type, config). Its id is its number, from 1.
    """
    FIELDS = IDENTIFIER | 0x126  # and the task, the time, the call chain and the period
    FLAGS = 1 << 10 | 1 << 18 | 1 << 38  # freq, sample_id_all, defer_callchain

    def __init__(self, *events):
        self.data, self.time = b"PERFILE2" + struct.pack("<Q", 16), 0
        for number, (_, kind, config) in enumerate(events, 1):
            self.add(ATTR, struct.pack("<IIQQQQQ80xQ", kind, 128, config, 1000, self.FIELDS, 0,
                                       self.FLAGS, number))
        for number, (name, _, _) in enumerate(events, 1):
            if name:
                self.add(78, struct.pack("<QQ", 2, number) + name.encode() + b"\0")

    def add(self, kind, body, misc=0):
        body += bytes(-len(body) % 8)
        self.data += struct.pack("<IHH", kind, misc, 8 + len(body)) + body

    def task_and_time(self, pid):
        self.time += 1000
        return struct.pack("<IIQ", pid, pid, self.time)

    def add_side_record(self, kind, pid, body, misc=0):
        self.add(kind, body + bytes(-len(body) % 8) + self.task_and_time(pid) + struct.pack("<Q",
                                                                                            1),
                 misc)

    def start(self, pid, program):
        """The program is static, and not position independent."""
        self.add_side_record(COMM, pid, struct.pack("<II", pid, pid) + b"p%d\0" % pid, 0x2000)
        self.add_side_record(1, pid, struct.pack("<IIQQQ", pid, pid, 0x401000, 0x1000, 0x1000)
                             + bytes(program) + b"\0", 2)

    def sample(self, pid, chain, event=1, period=1):
        self.add(SAMPLE, struct.pack("<Q", event) + self.task_and_time(pid)
                 + struct.pack(f"<QQ{len(chain)}Q", period, len(chain), *chain), 2)

    def deferred_chain(self, pid, cookie, chain):
        self.add_side_record(DEFERRED_CHAIN, pid,
                             struct.pack(f"<QQ{len(chain)}Q", cookie, len(chain), *chain))
