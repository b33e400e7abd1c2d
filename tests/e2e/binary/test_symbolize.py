"""Addresses get the right functions, inlined calls and lines, wherever the debuginfo is."""
import os
import pathlib
import re
import shutil
import subprocess

import pytest

from harness import PROGRAMS, compiled, need, run, running
from symbolizing import (SYMBOLIZE, UNKNOWN, addresses_in, ask, frames_at, frames_in, functions_of,
                         id_of, llvm_frames_at, stripped_copy)

LIBC = "/lib/x86_64-linux-gnu/libc.so.6"
OURS = ("main", "has_cold_part", "gets_cloned", "complain")


def program(*flags, cc="gcc"):
    return compiled("names.c", "-O2", "-g", *flags, cc=cc)


def our_addresses(path):
    return addresses_in(symbol for name, symbol in functions_of(path).items()
                        if name.split(".")[0] in OURS)


def assert_same_names(path, original, **options):
    addresses = our_addresses(original)
    expected = frames_at(original, addresses)
    assert any(len(frames) == 3 for frames in expected)
    assert frames_at(path, addresses, **options) == expected


def split(original, *debug_flags, link=True):
    """Makes ./app and ./app.debug."""
    run("objcopy", "--only-keep-debug", *debug_flags, original, "app.debug")
    stripped_copy(original, "app")
    if link:
        run("objcopy", "--add-gnu-debuglink=app.debug", "app")


def install_by_id(debug_file, folder):
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", debug_file).stdout)[1]
    place = pathlib.Path(folder, ".build-id", build_id[:2], build_id[2:] + ".debug")
    place.parent.mkdir(parents=True, exist_ok=True)
    os.rename(debug_file, place)


@pytest.mark.parametrize("cc, flags", [
    ("gcc", "-O0"), ("gcc", "-gdwarf-5"), ("gcc", "-gdwarf-4"), ("gcc", "-gdwarf-3"),
    ("gcc", "-gdwarf64"), ("gcc", "-flto"), ("gcc", "-Os -no-pie"), ("gcc", "-m32"),
    ("clang", "-gdwarf-5"), ("clang", "-gdwarf-4"), ("clang", "-flto -fuse-ld=lld"),
])
def test_every_address_agrees_with_llvm(cc, flags):
    path = program(*flags.split(), cc=cc)
    addresses = our_addresses(path)
    ours = frames_at(path, addresses)
    assert ours == llvm_frames_at(path, addresses)
    assert ("has_cold_part", "middle", "innermost") in {
        tuple(frame[0] for frame in frames) for frames in ours}


@pytest.mark.parametrize("cc", ["gcc", "clang"])
@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_discarded_code_names_nothing(cc, linker):
    path = program("-ffunction-sections", "-Wl,--gc-sections", f"-fuse-ld={linker}", cc=cc)
    source = (PROGRAMS / "names.c").read_text().splitlines()
    first = source.index("int discarded(int x)") + 1
    frames = {frame for frames in frames_at(path, range(0, 0x4000, 3)) for frame in frames}
    assert {"main", "innermost"} <= {function for function, _, _ in frames}
    assert not [frame for frame in frames
                if frame[0] == "discarded" or first <= frame[2] <= first + 4]


@pytest.mark.parametrize("cc", ["g++", "clang++"])
def test_cpp_names_are_qualified_and_have_no_parameters(cc):
    path = compiled("names.cc", "-O2", "-g", cc=cc)
    chains = {tuple(frame[0] for frame in frames)
              for frames in frames_at(path, addresses_in(functions_of(path).values()))}
    assert ("shapes::Solver::solve", "shapes::Box<int>::doubled", "shapes::file_local",
            "(anonymous namespace)::hidden") in chains
    assert ("shapes::twice<int>",) in chains
    overloads, template, missing = ask(
        path, "find shapes::Solver::solve", "find shapes::twice", "find shapes::Solver").answers
    assert sorted(overloads) == ["_ZN6shapes6Solver5solveEd", "_ZN6shapes6Solver5solveEi"]
    assert len(template) == 1 and "5twice" in template[0]
    assert missing == [""]


def test_parts_and_aliases_bear_the_name_that_users_know():
    path = compiled("names.c", "-O2")
    symbols = functions_of(path)
    shown = {"has_cold_part.cold": "has_cold_part", "gets_cloned.constprop.0": "gets_cloned",
             "__private_alias": "public_alias"}
    found = frames_at(path, [symbols[name].address for name in shown])
    assert found == [[(name, "??", 0)] for name in shown.values()]
    assert ask(path, "find has_cold_part", "find gets_cloned", "find has_cold").answers == [
        ["has_cold_part", "has_cold_part.cold"], ["gets_cloned.constprop.0"], [""]]


@pytest.mark.parametrize("debug_path", ["/usr/lib/debug", ""])
def test_libc_functions_have_their_documented_names(debug_path, monkeypatch, tmp_path):
    monkeypatch.setenv("TRUESTACK_DEBUG_PATH", debug_path)
    monkeypatch.setenv("TRUESTACK_CACHE_DIR", str(tmp_path))
    names = ["read", "write", "malloc", "free", "open", "mmap", "fopen", "printf", "raise",
             "__libc_start_main", "pthread_mutex_lock", "clock_nanosleep", "strtol", "clone"]
    exported = run("nm", "-D", LIBC).stdout
    addresses = [int(re.search(rf"(\w+) . {name}@@", exported)[1], 16) + 1 for name in names]
    found = frames_at(LIBC, addresses)
    assert [frames[0][0] for frames in found] == names
    assert all(bool(frames[0][2]) == bool(debug_path) for frames in found)


def test_an_address_outside_every_symbol_has_no_name():
    path = compiled("names.c", "-O2", "-shared", "-fPIC")
    symbols = functions_of(path)
    last_byte = symbols["has_cold_part"].address + symbols["has_cold_part"].size - 1
    addresses = [symbols["gets_cloned.constprop.0"].address, last_byte, last_byte + 1, 0, 2**63]
    assert last_byte + 1 not in addresses_in(symbols.values())
    assert frames_at(stripped_copy(path, "lib.so"), addresses) == [
        UNKNOWN, [("has_cold_part", "??", 0)], UNKNOWN, UNKNOWN, UNKNOWN]


@pytest.mark.parametrize("flags", [
    "", "-Wl,-z,now", "-no-pie", "-fcf-protection -Wl,-z,ibtplt", "-fuse-ld=lld", "-fuse-ld=gold",
    "-m32", "-m32 -no-pie -fno-pie"])
def test_plt_stubs_agree_with_objdump(flags):
    path = stripped_copy(compiled("names.c", "-O2", *flags.split()), "app")
    stubs = re.findall(r"^(\w+) <(\w+@plt)>:", run("objdump", "-d", path).stdout, re.M)
    assert "getenv@plt" in dict(stubs).values()
    found = frames_at(path, [int(address, 16) + 5 for address, _ in stubs])
    assert [frames[0][0] for frames in found] == [name for _, name in stubs]


def test_arm64_files_are_read():
    pathlib.Path("arm.c").write_text("int other(int); int twice(int x) { return other(x) * 2; }\n")
    run(need("clang"), "--target=aarch64-linux-gnu", "-g", "-O2", "-shared", "-fPIC", "-nostdlib",
        "-fuse-ld=lld", "arm.c", "-o", "arm.so")
    listing = run("llvm-objdump", "-d", "arm.so").stdout
    addresses = [int(re.search(rf"(\w+) <{name}>:", listing)[1], 16)
                 for name in ("twice", "other@plt")]
    assert frames_at("arm.so", addresses) == [[("twice", os.path.abspath("arm.c"), 1)],
                                              [("other@plt", "??", 0)]]


@pytest.mark.parametrize("hash_style", ["gnu", "sysv"])
def test_a_file_without_section_headers_has_its_exported_names(hash_style):
    path = compiled("names.c", "-O2", "-shared", "-fPIC", f"-Wl,--hash-style={hash_style}")
    run(need("llvm-objcopy"), "--strip-sections", path, "bare.so")
    names = ["main", "has_cold_part", "public_alias", "discarded"]
    found = frames_at("bare.so", [functions_of(path)[name].address for name in names])
    assert [frames[0][0] for frames in found] == names
    assert id_of("bare.so") == id_of(path)


@pytest.mark.parametrize("compression", ["none", "zlib", "zlib-gnu", "zstd"])
def test_debuglink_is_followed_whatever_the_compression(compression):
    split(program(), f"--compress-debug-sections={compression}")
    assert_same_names("app", program())


def test_debug_file_is_found_by_build_id(monkeypatch):
    split(program(), link=False)
    install_by_id("app.debug", "second")
    monkeypatch.setenv("TRUESTACK_DEBUG_PATH", "first:second")
    assert_same_names("app", program())


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_debug_file_of_another_build_is_refused(build_id):
    original = program(f"-Wl,--build-id={build_id}")
    split(original)
    os.mkdir(".debug")
    os.rename("app.debug", ".debug/app.debug")
    assert_same_names("app", original)
    run("objcopy", "--only-keep-debug", program("-Os", f"-Wl,--build-id={build_id}"),
        ".debug/app.debug")
    result = ask("app", hex(functions_of(original)["main"].address))
    assert frames_in(result.answers[0]) == UNKNOWN
    assert "app.debug is of another build" in result.stderr


def test_links_are_followed_only_under_the_files_own_root():
    split(program())
    os.makedirs("root/bin")
    os.rename("app", "root/bin/app")
    os.symlink(os.path.abspath("app.debug"), "root/bin/app.debug")
    os.makedirs("root/bin/.debug")
    os.mkfifo("root/bin/.debug/app.debug")
    assert frames_at("/bin/app", our_addresses(program())[:1], root="root") == [UNKNOWN]
    install_by_id("app.debug", "root/usr/lib/debug")
    assert_same_names("/bin/app", program(), root="root")


@pytest.mark.parametrize("by_id", [False, True])
def test_dwz_file_is_found(by_id, monkeypatch):
    shutil.copy(program(), "app")
    shutil.copy(program("-Os"), "other")
    run(need("dwz"), "-m", "shared.dwz", "-M", "shared.dwz", "app", "other")
    if by_id:
        install_by_id("shared.dwz", "debug")
        monkeypatch.setenv("TRUESTACK_DEBUG_PATH", "debug")
    assert_same_names("app", program())


def test_a_missing_dwz_file_leaves_the_symbols():
    shutil.copy(program(), "app")
    shutil.copy(program("-Os"), "other")
    run(need("dwz"), "-m", "shared.dwz", "-M", os.path.abspath("shared.dwz"), "app", "other")
    os.remove("shared.dwz")
    os.mkfifo("shared.dwz")
    result = ask("app", hex(functions_of("app")["main"].address))
    assert result.answers == [["main", "??", "0"]]
    assert "dwz file" in result.stderr


@pytest.mark.parametrize("cc", ["gcc", "clang"])
@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
def test_split_dwarf(cc, version):
    run(need(cc), "-O2", version, "-gsplit-dwarf", "-c", PROGRAMS / "names.c")
    run(cc, "names.o", "-o", "app")
    assert_same_names("app", program(version, cc=cc))
    os.remove("names.dwo")
    os.mkfifo("names.dwo")
    result = ask("app", hex(functions_of("app")["main"].address))
    assert result.answers[0][:2] == ["main", str(PROGRAMS / "names.c")]
    assert ".dwo files are missing" in result.stderr


@pytest.mark.parametrize("cc, version, packer", [
    ("gcc", "-gdwarf-4", "dwp"), ("clang", "-gdwarf-4", "llvm-dwp"),
    ("clang", "-gdwarf-5", "llvm-dwp")])
def test_dwarf_package(cc, version, packer):
    with open("first.c", "w") as first:
        first.write("int first(int x) { return x / 3; }")
    run(need(cc), "-O2", version, "-gsplit-dwarf", "-c", "first.c", PROGRAMS / "names.c")
    run(cc, "names.o", "first.o", "-o", "app")
    run(cc, "-O2", version, PROGRAMS / "names.c", "first.c", "-o", "unsplit")
    run(need(packer), "first.dwo", "names.dwo", "-o", "app.dwp")
    os.remove("names.dwo")
    os.remove("first.dwo")
    assert_same_names("app", "unsplit")
    os.truncate("app.dwp", 200)
    assert "ignoring" in ask("app", hex(functions_of("app")["main"].address)).stderr


def test_mini_debug_info():
    split(program(), link=False)
    run("objcopy", "--strip-debug", "app.debug", "mini")
    run(need("xz"), "mini")
    run("objcopy", "--add-section", ".gnu_debugdata=mini.xz", "app")
    assert frames_at("app", [functions_of(program())["complain"].address]) == [
        [("complain", "??", 0)]]


@pytest.mark.parametrize("change", ["delete", "touch", "truncate", "rewrite"])
def test_a_file_that_changes_while_open_never_gives_wrong_names(change):
    shutil.copy(program(), "app")
    address = functions_of("app")["main"].address
    with running(SYMBOLIZE, "app", stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                 stderr=subprocess.PIPE, text=True) as tool:
        print("id", file=tool.stdin, flush=True)
        tool.stdout.readline()
        {"delete": lambda: os.remove("app"), "touch": lambda: os.utime("app", (1, 1)),
         "truncate": lambda: os.truncate("app", 0),
         "rewrite": lambda: shutil.copyfile(program("-O0"), "app")}[change]()
        answer, warnings = tool.communicate(f"{address:x}\n")
    assert tool.returncode == 0, warnings
    is_kept = change in ("delete", "touch")
    assert [frames_in(answer.split())] == (frames_at(program(), [address]) if is_kept
                                           else [[("main", "??", 0)]])
    assert ("was rewritten while in use" in warnings) != is_kept


@pytest.mark.parametrize("damage, message", [
    (lambda data: b"", "is not an ELF file"),
    (lambda data: b"#!/bin/sh\n", "is not an ELF file"),
    (lambda data: data[:40], "its ELF header is cut"),
    (lambda data: data[:100], "its program headers lie outside"),
    (lambda data: data[:5000], "may have been cut short"),
    (lambda data: data[:5] + b"\2" + data[6:], "big-endian"),
    (lambda data: data[:16] + b"\1" + data[17:], "not a program or a shared library"),
    (lambda data: data[:18] + b"\xf3" + data[19:], "unsupported CPU"),
])
def test_a_damaged_file_gets_one_message(damage, message):
    pathlib.Path("bad").write_bytes(damage(program().read_bytes()))
    lines = ask("bad", status=1).stderr.splitlines()
    assert len(lines) == 1 and lines[0].startswith("bad ") and message in lines[0]


def test_damaged_section_headers_leave_the_exported_names():
    path = program("-rdynamic")
    pathlib.Path("bad").write_bytes(path.read_bytes()[:-100])
    result = ask("bad", hex(functions_of(path)["main"].address))
    assert result.answers == [["main", "??", "0"]]
    assert len(result.stderr.splitlines()) == 1 and "section headers" in result.stderr


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_a_file_without_a_build_id_has_a_hash_that_survives_strip(linker):
    flags = ("-Wl,--build-id=none", f"-fuse-ld={linker}")
    original = program(*flags)
    for tool in ("strip", "eu-strip", "llvm-strip"):
        run(need(tool), "-o", tool, original)
        assert id_of(tool) == id_of(original)
    assert id_of(original).startswith("hash-")
    pathlib.Path("other").write_bytes(original.read_bytes().replace(b"odd\n", b"Odd\n"))
    assert id_of("other") != id_of(original)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["python3.11d", "python3.11"])
def test_a_real_program_agrees_with_llvm(name):
    """Compressed debug files, dwz and LTO. llvm reads no names from dwz files, so compare lines."""
    path = need(f"/usr/bin/{name}")
    build_id = id_of(path)
    debug = pathlib.Path(f"/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug")
    debug = debug if debug.exists() else path
    addresses = addresses_in(functions_of(debug).values(), step=509)
    pairs = zip(addresses, frames_at(path, addresses), llvm_frames_at(debug, addresses))
    assert len(addresses) > 5000
    assert not [(address, ours, theirs) for address, ours, theirs in pairs
                if [frame[2] for frame in ours] != [frame[2] for frame in theirs]]
