"""Writes the seeds and files that no installed tool makes, in the current folder."""
import gzip
import json
import pathlib
import re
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
ID = "0123456789abcdef" * 4
HOST_FILES = (
    f"run/containerd/io.containerd.runtime.v2.task/k8s.io/{ID}/config.json",
    f"var/lib/docker/containers/{ID}/config.v2.json",
    "var/lib/containers/storage/overlay-containers/containers.json",
    "run/crun/one/status", "run/runc/two/state.json", "bundle/config.json", "etc/php/php.ini")
HOST_TEXTS = {
    "bundle": json.dumps({"annotations": {"io.kubernetes.cri.sandbox-name": "web"},
                          "cgroup-path": "/bare", "bundle": "/bundle"}),
    "runc": json.dumps({"cgroup_paths": {"": "/sys/fs/cgroup/bare/inner"}}),
    "docker": json.dumps({"Config": {"Labels": {"nerdctl/name": ""}}, "Name": "/web"}),
    "podman": json.dumps([{"id": ID, "names": ["web"]}]),
    "pod": f"/kubepods.slice/kubepods-pod1_a.slice/cri-containerd-{ID}.scope/a.service",
    "lxc": "/lxc.payload.web/system.slice/systemd-nspawn@a.service",
    "script": "#!/usr/bin/env -S A=1 sh\nexec perl a.pl\n",
    "php": "[opcache]\n opcache.huge_code_pages = 'off'\n",
}
READERS = {"unwind": "bundle", "symbols": "bundle", "lines": "bundle", "probe": "bundle",
           "debuginfo": "debuginfo", "hooks": "recipe"}  # the fuzzer of each section
OTEL_KEYS = (b"\x12\x2b\x0a\x1dthreadlocal.attribute_key_map\x12\x0a\x2a\x08"
             b"\x0a\x06\x0a\x04name")


def go_table(text_size):
    """Two functions, each of which has half of the code, and a frame after its first byte."""
    half = text_size // 2
    names = b"main.main\0runtime.goexit\0"
    depths = bytes([0, 2, 1, 16, min(half - 1, 127), 0])
    index = struct.pack("<6I", 0, 24, half, 44, 2 * half, 0)
    records = struct.pack("<10I", 0, 0, 8, 0, 1, half, 10, 0, 0, 1)
    header = struct.pack("<IHBB8Q", 0xfffffff1, 0, 1, 8, 2, 0, 0, 72, 0, 0, 72 + len(names),
                         72 + len(names) + len(depths))
    return header + names + depths + index + records


def sections_of(entry):
    """The name, without any key, and the bytes of each section of a cache entry."""
    start = 24 + struct.unpack_from("<I", entry, 12)[0]
    row = rb"(%s|names|section)(?:/[^\0]*)?\0.(.{8}).{8}" % "|".join(READERS).encode()
    for name, size in re.findall(row, entry[:start], re.DOTALL):
        start += -start % 8
        end = start + int.from_bytes(size, "little")
        yield name.decode(), entry[start:end]
        start = end
    assert start == len(entry)


def make_root():
    """For fuzz_host_files."""
    for name in HOST_FILES:
        path = pathlib.Path("root", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to("/input")
    pathlib.Path("root/input").touch()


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
for name, text in HOST_TEXTS.items():
    (seeds / "host_files" / name).write_text(text)
for name, content in sections_of(next(pathlib.Path("added").glob("added/[!.]*")).read_bytes()):
    if name in READERS:
        (seeds / READERS[name] / name).write_bytes(content)
(seeds / "otel_keys" / "one").write_bytes(OTEL_KEYS)
(seeds / "walker" / "counting").write_bytes(bytes(range(256)))
pathlib.Path("go.table").write_bytes(go_table(pathlib.Path("bare.text").stat().st_size))
make_root()
