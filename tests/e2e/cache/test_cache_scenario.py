"""With only a bundle and the stripped file, each command answers as it does from DWARF."""
import json
import os
import pathlib
import re
import shutil

import pytest

from harness import (RELEASE, compiled, need, needs_root, record, run, script_names, share,
                     truestack)
from symbolizing import addresses_in, frames_at, functions_of

FRAME = "execute_fn=fn->name"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRUESTACK_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TRUESTACK_DEBUG_PATH", "")
    return tmp_path / "cache"


def ship(cache, *flags, **options):
    """Turns the build host, where ./app has debuginfo, into the production host."""
    truestack("cache", "add", "app", *flags, **options)
    truestack("cache", "export", "-o", "app.bundle", "app", **options)
    shutil.rmtree(cache)
    run("strip", "app")
    truestack("cache", "import", "app.bundle")


@needs_root
@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_record(cache, build_id):
    shutil.copy(compiled("vm.c", "-O0", "-g", f"-Wl,--build-id={build_id}"), "app")
    ship(cache, "--frame", FRAME)
    stacks = record("--frame", FRAME, "--", "./app", "0.3").stacks
    assert share(stacks, lambda stack: "main" in stack and script_names(stack)[:1] == ("script",),
                 among=lambda stack: len(script_names(stack)) > 1) > 0.95
    error = truestack("record", "--frame", FRAME + " + 1", "--", "./app", status=1).stderr
    assert re.search(r"truestack cache add \S*app --frame 'execute_fn=fn->name \+ 1'", error)


@pytest.mark.parametrize("cc", ["gcc", "clang"])
def test_probe_and_list(cache, cc):
    shutil.copy(compiled("names.c", "-O2", "-g", cc=cc), "app")
    bound, unbound = "has_cold_part:2 x", "has_cold_part:7 x"
    commands = [("probe", "-x", "./app", "-D", spec) for spec in (
        "has_cold_part $params", "main argv[0]:string sink", "middle", "gets_cloned%return $retval",
        bound)] + [("list", "-x", "./app")]
    expected = [truestack(*command).stdout for command in commands]
    assert all(expected)
    ship(cache, "--probe", bound)
    assert [truestack(*command).stdout for command in commands] == expected
    error = truestack("probe", "-x", "./app", "-D", unbound, status=1).stderr
    assert "truestack cache add" in error and f"--probe '{unbound}'" in error


@needs_root
def test_trace(cache):
    shutil.copy(compiled("names.c", "-O2", "-g"), "app")

    def events():
        truestack("trace", "-x", "./app", "main argc name=argv[1]:string", "has_cold_part $params",
                  "--stack", "--json", "-o", "events", "--", "./app", "hello")
        return [(event["probe"], event["args"], event["stack"])
                for event in map(json.loads, pathlib.Path("events").read_text().splitlines())]
    expected = events()
    assert [event[1] for event in expected] == [{"argc": 2, "name": "hello"}, {"x": 2}]
    ship(cache)
    assert events() == expected


@needs_root
def test_unwind(cache):
    shutil.copy(compiled("vm.c", "-O2", "-g"), "app")
    run(need("perf"), "record", "--no-buildid-cache", "--buildid-mmap", "-e", "cpu-clock:u",
        "-F", 499, "--call-graph", "dwarf", "-o", "perf.data", "--", "./app", "0.1")

    def folded():
        truestack("unwind", "-i", "perf.data", "-o", "out.folded")
        return pathlib.Path("out.folded").read_text()
    expected = folded()
    assert ";main;execute_fn;execute_fn" in expected
    ship(cache)
    assert folded() == expected
    os.remove("app")
    assert folded() == expected


def test_sdt_markers(cache):
    shutil.copy(compiled("sdt_forms.c", "-O2", "-g"), "app")
    commands = [("list", "-x", "./app"), ("probe", "-x", "./app", "-D", "sdt_forms:offset")]
    expected = [truestack(*command).stdout for command in commands]
    ship(cache)
    run("objcopy", "--remove-section=.note.stapsdt", "app")
    assert [truestack(*command).stdout for command in commands] == expected


def test_btf_is_stored_under_its_kernels_id(cache):
    btf = pathlib.Path("/sys/kernel/btf/vmlinux")
    if not btf.exists():
        pytest.skip("needs a kernel with BTF")
    pathlib.Path("copy").write_bytes(btf.read_bytes())
    assert "--build-id" in truestack("cache", "add", "copy", status=2).stderr
    truestack("cache", "add", "copy", "--build-id", "abcd")
    assert (cache / "added" / "abcd").exists()
    truestack("cache", "add", btf)
    assert truestack("cache", "list").stdout.count(" BTF ") == 2


def test_a_vmlinux_serves_the_kernel_with_its_build_id(cache):
    notes = pathlib.Path("/sys/kernel/notes").read_bytes()
    build_id = re.search(rb"\x04\0\0\0\x14\0\0\0\x03\0\0\0GNU\0(.{20})", notes, re.S)[1].hex()
    pathlib.Path("kernel.c").write_text("""
        const char linux_banner[] = "Linux";
        struct boot { long time; int stage; };
        int start_kernel(struct boot *boot) { return boot->stage; }""")
    run("gcc", "-O2", "-g", "-nostdlib", "-static", "-fno-pie", "-mcmodel=kernel", "kernel.c",
        "-Wl,-estart_kernel,-Ttext-segment=0xffffffff81000000", f"-Wl,--build-id=0x{build_id}",
        "-o", "app")
    ship(cache)
    os.remove("app")
    assert "stage=+8(%di):s32" in truestack("probe", "-k", "-D", "start_kernel boot->stage").stdout


def test_resolving_a_probe_stores_the_index():
    shutil.copy(compiled("names.c", "-O2", "-g"), "app")
    command = ("probe", "-x", "./app", "-D", "has_cold_part $params")
    expected = truestack(*command).stdout
    run("strip", "app")
    assert truestack(*command).stdout == expected


@pytest.mark.slow
def test_every_function_of_a_real_program(cache):
    shutil.copy(need("/usr/bin/python3.11d"), "app")
    functions = functions_of("app")
    addresses = addresses_in(functions.values(), step=127)

    def answers():
        # One glob may match only so many places.
        text = "".join(run(RELEASE, "probe", "-x", "./app", "-D", f"{glob} $params").stdout
                       for glob in ("_*", "P*", "[!_P]*"))
        return text.splitlines(), frames_at("app", addresses)
    definitions, frames = answers()
    assert len(definitions) >= len(functions) * 0.95 > 5000
    assert sum("=%" in line for line in definitions) > 5000
    assert sum(len(stack) > 1 for stack in frames) > 100
    ship(cache, binary=RELEASE)
    assert answers() == (definitions, frames)
