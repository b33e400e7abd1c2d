"""`trace` and `list` on SDT markers."""
import os
import pathlib
import re
import shutil
import subprocess
import tempfile

import pytest

from harness import TRUESTACK, compiled, need, needs_root, run, running, truestack, wait_until
from probing import FORMS, copy_of, forms, looper, trace, values_by_marker

pytestmark = needs_root


@pytest.mark.parametrize("cc, flags", [
    ("gcc", "-O2"), ("gcc", "-O2 -no-pie -fno-pie"), ("gcc", "-O0"),
    ("gcc", "-O2 -m32"), ("gcc", "-O2 -m32 -no-pie -fno-pie"), ("gcc", "-O2 -static"),
    ("clang", "-O2"), ("clang", "-O2 -m32"), ("clang", "-O2 -fuse-ld=lld"),
])
def test_every_form_gives_what_the_program_prints(cc, flags):
    program = forms(*flags.split(), cc=cc)
    result = trace("sdt_forms:*", "--", program)
    assert values_by_marker(result.hits) == FORMS
    assert result.stdout == run(program).stdout
    assert "warning" not in result.stderr and "10 hits, 0 lost" in result.stderr


def test_a_line_has_the_fields_of_the_contract_in_order():
    hit, = trace("sdt_forms:offset", "--", forms("-O2")).hits
    assert list(hit) == ["time_ns", "pid", "tid", "comm", "probe", "args"]
    assert (hit["comm"], hit["probe"], hit["args"]) == (
        "sdt_forms", "sdt_forms:offset", {"arg1": 4242})


def test_text_is_aligned():
    truestack("trace", "%narrow", "sdt_forms:symbol_offset", "-o", "hits.log", "--",
              forms("-O2"))
    heading, narrow, offset = pathlib.Path("hits.log").read_text().splitlines()
    assert narrow[heading.index("ARGUMENTS"):] == "arg1=-3 arg2=65535"
    assert offset[heading.index("ARGUMENTS"):] == "arg1=4242"


def test_markers_in_a_shared_library():
    library = compiled("sdt_forms.c", "-O2", "-shared", "-fPIC", name="libforms.so")
    pathlib.Path("empty.c").write_text("")
    run("gcc", "empty.c", library, "-o", "host")
    assert values_by_marker(trace("sdt_forms:*", "--", "./host").hits) == FORMS


def test_notes_of_a_file_that_was_moved_are_adjusted():
    program = forms("-O2")
    run("objcopy", "--dump-section", ".note.stapsdt=notes", program, "moved")
    notes = bytearray(pathlib.Path("notes").read_bytes())
    for note in re.finditer(b"stapsdt\0", notes):
        for at in range(note.end(), note.end() + 24, 8):
            value = int.from_bytes(notes[at:at + 8], "little") + 0x5000
            notes[at:at + 8] = value.to_bytes(8, "little")
    pathlib.Path("notes").write_bytes(notes)
    run("objcopy", "--update-section", ".note.stapsdt=notes", program, "moved")
    assert values_by_marker(trace("sdt_forms:*", "--", "./moved").hits) == FORMS


def test_hand_written_operands_and_malformed_notes():
    result = trace("sdt_hand:*", "--", compiled("sdt_by_hand.c", "-O2"))
    assert values_by_marker(result.hits) == {
        "widths": [0x11223344556677f8, 0x556677f8, 0x77f8, 0xf8, -8, 0x77, 0x77f8, 2],
        "constants": [2**64 - 1, 2**31, -1, 16, 1.5],
        "memory": [10, -20, -20, -20, 30, 40, 1234, 0.5],
        "intel": [40, 5, 2, -20],
        "threads": [71, 72],
        "unreadable": [1, None, None, 4, None, None, None, None, 9],
        "bad_semaphore": [6],
        "sites": [1234],
    }
    assert [hit["args"]["arg1"] for hit in result.hits[-3:]] == [1, 2, 1234]
    assert re.findall(r"warning: (arg\d) of sdt_hand:unreadable", result.stderr) == [
        "arg2", "arg3", "arg5", "arg7", "arg8"]
    assert "skipping the malformed SDT note" in result.stderr
    assert "leaving out 2 of" in result.stderr and "not in the file's writable" in result.stderr


@pytest.mark.parametrize("flags", [["-O2"], ["-O2", "-g"]])
def test_statics_of_one_name_are_told_apart(flags):
    for name, value in (("one", 1), ("two", 2)):
        pathlib.Path(f"{name}.c").write_text(f"""#include <sys/sdt.h>
            static int count = {value};
            void {name}(int n) {{ if (n) count += n; else DTRACE_PROBE1(statics, {name}, count); }}
            """)
    pathlib.Path("main.c").write_text("void one(int), two(int); int main() { one(0); two(0); }")
    run("gcc", *flags, "one.c", "two.c", "main.c", "-o", "statics")
    assert values_by_marker(trace("sdt_statics:*", "--", "./statics").hits) == {
        "one": [1], "two": [2]}


def test_arguments_can_be_cast_and_followed():
    result = trace("sdt_loop:tick arg2:string first=*(char*)arg2 sum=arg1+100 low=arg1:x8",
                   "--if", "arg1 >= 2", "--", looper(), 4)
    assert result.args == [{"arg2": "other", "first": ord("o"), "sum": 102, "low": "0x2"},
                           {"arg2": "third", "first": ord("t"), "sum": 103, "low": "0x3"}]


def test_the_semaphore_is_raised_and_is_restored_after_kill_9():
    with running(looper(), 1, "wait", stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                 stderr=subprocess.DEVNULL, text=True) as target:
        def semaphore():
            print(file=target.stdin, flush=True)
            return int(target.stdout.readline())

        assert semaphore() == 0
        with running(TRUESTACK, "trace", "sdt_loop:tick", "-p", target.pid,
                     stdout=subprocess.DEVNULL) as tracer:
            wait_until(lambda: semaphore() == 1)
            tracer.kill()
            wait_until(lambda: semaphore() == 0)


def test_python():
    python = copy_of("/usr/bin/python3.11")
    result = trace("sdt_python:function__entry file=arg1:string name=arg2:string line=arg3",
                   "--if", 'name == "greet"', "--", python, "-ISc",
                   "\n\ndef greet(): pass\ngreet(); greet()")
    assert result.args == [{"file": "<string>", "name": "greet", "line": 3}] * 2


def test_ruby():
    copy_of("/usr/lib/x86_64-linux-gnu/libruby-3.1.so.3.1")
    result = trace("-x", "./libruby-3.1.so.3.1", "sdt_ruby:raise arg1:string arg2:string arg3",
                   "--", need("ruby"), "--disable-gems", "-e", "\nInteger('x') rescue 0",
                   env={**os.environ, "LD_LIBRARY_PATH": os.getcwd()})
    assert {"arg1": "ArgumentError", "arg2": "-e", "arg3": 2} in result.args


def test_libstdcxx():
    copy_of("/usr/lib/x86_64-linux-gnu/libstdc++.so.6")
    program = compiled("probed_throw.cc", "-O2", "-g", cc="g++")
    result = trace("-x", "./libstdc++.so.6", "sdt_libstdcxx:throw type=((char**)arg2)[1]", "--",
                   program, env={**os.environ, "LD_LIBRARY_PATH": os.getcwd()})
    assert result.args == [{"type": "St16invalid_argument"}] * 2


@pytest.mark.slow
def test_postgres():
    installed = next(pathlib.Path("/usr/lib/postgresql").glob("*/bin/initdb"), None)
    as_nobody = [need("setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups"]
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, 65534)
        run(*as_nobody, installed or pytest.skip("needs postgresql"), "-N", "data", cwd=folder)
        copy = pathlib.Path(folder, "bin", "postgres")
        copy.parent.mkdir()
        copy_of(str(installed.with_name("postgres")), copy)
        pathlib.Path(folder, "lib").symlink_to(installed.parents[1] / "lib")
        result = trace("-x", copy, "sdt_postgresql:checkpoint__done", "--", *as_nobody, "env", "-C",
                       folder, copy, "--single", "-D", "data", "-B", "77", "postgres",
                       input="CHECKPOINT\n")
    assert result.args and all(len(args) == 5 and args["arg2"] == 77 for args in result.args)
    assert None not in result.args[0].values()
