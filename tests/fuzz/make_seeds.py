"""Writes the seeds that no installed tool makes, under seeds/ in the current folder."""
import gzip
import pathlib
import struct

from perf_recordings import CONTEXT_KERNEL, CONTEXT_USER_DEFERRED, Stream, sysprof_frame

KERNEL = (CONTEXT_KERNEL, 0xffffffff81000100)
GO_FRAME = "#\t0x4b4fda\tmain.wait+0x1a\t/m.go:7\n"
TEXTS = {
    "go_count": f"goroutine profile: total 3\n3 @ 0x4b4fdb\n# labels: {{}}\n{GO_FRAME}",
    "go_heap": f"heap profile: 1: 9 [2: 18] @ heap/1048576\n1: 9 [2: 18] @ 0x4b4fdb\n{GO_FRAME}",
    "go_mutex": f"--- mutex:\ncycles/second=1000\nsampling period=2\n25 1 @ 0x4b\n{GO_FRAME}",
    "go_traceback": "goroutine 1 [running]:\nmain.f(...)\n\t/m.go:7\nmain.g(0x1)\n\t/m.go:9 +0x1b\n"
                    "...3 frames elided...\ncreated by main.main in goroutine 1\n",
    "hybrid": "a 7/8 [001] U 1.000000: 30 cpu_atom/cycles/P:\n\t 12 f+0x1 (inlined)\n"
              "\t 12 [unknown] (/a)\n\na 7/8 [002] K 1.100000: 9 cpu_core/cycles/P:\n"
              "\t b6 (cookie) ([unknown])\n\na 7/8 1.2: PERF_RECORD_LOST lost 4\n",
    "bpftrace": "@[app, 7,\n    work+12\n    main+7\n]: 5\n",
    "systemtap": " 0x4022 : main+0x16/0x40 [/bin/a]\n\t12\n",
}


def deferred_chains():
    stream = Stream(("cpu_atom/cycles/P", 0, 10 << 32), ("cpu_core/cycles/P", 0, 4 << 32))
    stream.start(7, pathlib.Path("bare").resolve())
    for event, cookie in (1, 100), (2, 100), (2, 101):
        stream.sample(7, (*KERNEL, CONTEXT_USER_DEFERRED, cookie), event, cookie)
        stream.deferred_chain(7, 100, (0x401004, 0x401040))
    return stream.data


def capture_with(path, content):
    return (struct.pack("<IBB250x", 0xFDCA975E, 1, 1)
            + sysprof_frame(13, -1, 1, struct.pack("<HH256s", 1, len(content), path) + content)
            + sysprof_frame(2, 0, 2, struct.pack("<II2Q", 2, 0, *KERNEL)))


seeds = pathlib.Path("seeds")
symbols = b"ffffffff81000000 T read\nffffffff81000200 t next\t[module]\nffffffff81000300 D data\n"
for name, text in TEXTS.items():
    (seeds / "profile" / name).write_text(text)
(seeds / "perf" / "deferred").write_bytes(deferred_chains())
(seeds / "sysprof" / "kallsyms").write_bytes(capture_with(b"/proc/kallsyms", symbols))
(seeds / "sysprof" / "gzipped").write_bytes(
    capture_with(b"/proc/kallsyms.gz", gzip.compress(symbols)))
