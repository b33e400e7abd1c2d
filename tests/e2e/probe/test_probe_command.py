"""`probe` and `list`."""
import contextlib
import os
import pathlib
import re
import shlex
import subprocess

import pytest

from harness import TRUESTACK, compiled, need, needs_root, run, running, truestack, wait_until
from probing import FORMS, forms, probed

GROUP = f"truestack_test_{os.getpid()}"
ARM64_SOURCE = r"""
    struct job { int id; char *name; };
    int total;
    int work(struct job *job, long size) { return total += job->id + size; }
    void _start(void) { __asm__ volatile("990: nop\n"
        ".pushsection .note.stapsdt, \"\", @note\n.balign 4\n.4byte 8, 994f - 993f, 3\n"
        ".asciz \"stapsdt\"\n993: .8byte 990b, 0, 0\n"
        ".asciz \"arm\", \"forms\", \"8@x22 -4@[sp, 152] -4@1 8@[x1] 1@x0 8@[x0, x1]\"\n"
        "994: .balign 4\n.popsection"); }
"""
KERNEL_SOURCE = """
    const char linux_banner[] = "Linux";
    int jiffies;
    int start_kernel(int a, int b) { return a + b + jiffies; }
"""


def arguments(*words):
    """Of the one line that `probe -D` prints."""
    result = truestack("probe", *words)
    line, = result.stdout.splitlines()
    result.arguments = line.split()[2:]
    return result


def test_list_shows_markers_and_functions():
    listing = truestack("list", "-x", forms("-O2", "-g")).stdout
    notes = run("readelf", "-n", forms("-O2", "-g")).stdout
    site, semaphore = re.search(r"narrow\n.*?Location: (\w+),.*?Semaphore: (\w+)", notes).groups()
    assert (f"sdt_forms:narrow(s8 arg1, u16 arg2)\n    {int(site, 16):#x} in narrow, "
            f"semaphore {int(semaphore, 16):#x}") in listing
    assert "\nmain(int argc, char **argv) -> int\n" in listing
    assert truestack("list", "-x", probed(), "inl*").stdout == "inlined(int level)\n"
    assert truestack("list", "-x", probed(), "--", "inl*").stdout == "inlined(int level)\n"
    assert truestack("list", "-x", compiled("probed.c", "-O2"), "w*").stdout == "wide\n"
    assert "nothing" in truestack("list", "-x", probed(), "zzz", status=1).stderr


def test_marker_arguments_are_translated():
    result = truestack("probe", "-x", forms("-O2"), "-D", "sdt_forms:*")
    lines = {line.split()[0]: line.split()[1:] for line in result.stdout.splitlines()}
    assert re.fullmatch(rf"{forms('-O2')}:0x\w+\(0x\w+\)", lines["p:sdt_forms/offset"][0])
    assert lines["p:sdt_forms/offset"][1:] == ["arg1=+1600(%di):s64"]
    assert lines["p:sdt_forms/constant"][1:] == [r"arg1=\5:s32", r"arg2=\-9:s32"]
    assert re.fullmatch(r"arg1=@\+0x\w+:s32", lines["p:sdt_forms/symbol"][1])
    assert "arg1 of sdt_forms:thread_local is left out" in result.stderr


def test_what_cannot_be_expressed_shifts_nothing():
    program = compiled("sdt_by_hand.c", "-O2")
    assert [word.split("=")[0] for word in arguments(
        "-x", program, "-D", "sdt_hand:unreadable").arguments] == ["arg1", "arg4", "arg6", "arg9"]
    assert "arg6=%ax:b8@8/64" in arguments("-x", program, "-D", "sdt_hand:widths").arguments


def test_a_definition_needs_no_privilege():
    drop = [need("setpriv"), "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    line = run(*drop, TRUESTACK, "probe", "-x", probed(), "-D",
               "handle req->user->name req->body.sizes req->urgent tag").stdout
    assert line.split()[2:] == ["name=+0(+8(+0(%di))):string", "sizes=+8(%di):s16[4]",
                                "urgent=+24(%di):b1@0/8", "tag=%dx:s8"]


def test_an_i386_file():
    assert arguments("-x", probed("-O2", "-m32"), "-D", "many b h").arguments == [
        "b=+8(%sp):s32", "h=+32(%sp):s64"]


def test_an_arm64_file():
    pathlib.Path("arm.c").write_text(ARM64_SOURCE)
    run(need("clang"), "--target=aarch64-linux-gnu", "-fuse-ld=lld", "-nostdlib", "-static", "-O2",
        "-g", "arm.c", "-o", "arm")
    assert arguments("-x", "arm", "-D", "sdt_arm:forms").arguments == [
        "arg1=%x22:u64", "arg2=+152(%sp):s32", r"arg3=\1:s32", "arg4=+0(%x1):u64", "arg5=%x0:u8"]
    assert arguments("-x", "arm", "-D", "work size job->name").arguments == [
        "size=%x1:s64", "name=+0(+8(%x0)):string"]
    assert arguments("-x", "arm", "-D", "work $regparams").arguments == [
        f"x{n}=%x{n}:x64" for n in range(8)]
    assert "boundary" in truestack("probe", "-x", "arm", "-D", "work+2", status=1).stderr


def test_an_i386_kernel():
    pathlib.Path("kernel.c").write_text(KERNEL_SOURCE)
    run("gcc", "-m32", "-mregparm=3", "-O2", "-g", "-fno-pie", "-nostdlib", "-static", "-e",
        "start_kernel", "kernel.c", "-o", "vmlinux")
    result = truestack("probe", "-x", "vmlinux", "-D", "start_kernel $regparams b jiffies")
    assert result.stdout == ("p:probe/start_kernel start_kernel+0 ax=%ax:x32 dx=%dx:x32 "
                             "cx=%cx:x32 b=%dx:s32 jiffies=@jiffies+0:s32\n")
    assert "asmlinkage" in result.stderr


@pytest.mark.skipif(not os.path.exists("/sys/kernel/btf/vmlinux"), reason="needs BTF")
def test_a_kernel_function_by_btf():
    assert arguments("-k", "-D", "vfs_write $params").arguments[::2] == [
        "file=%di:x64", "count=%dx:u64"]


def test_a_return_probe_warns():
    result = arguments("-x", probed(), "-D", "handle%return $retval")
    assert result.stdout.startswith("r:probe_probed/handle__return ")
    assert result.arguments == ["retval=$retval:s32"] and "can crash" in result.stderr


def test_instructions_that_a_probe_would_break_are_refused():
    pathlib.Path("odd.s").write_text("".join(
        f".globl {name}\n.type {name}, @function\n{name}: {code}; ret\n.size {name}, . - {name}\n"
        for name, code in [("locked", "lock incl (%rdi)"), ("vector", "vpbroadcastb %esi, %ymm16"),
                           ("spin", "1: dec %edi; jnz 1b"),
                           ("data", "jmp 1f + 1; 1: .byte 0xb8; nop; nop; nop; nop")]))
    run("gcc", "-shared", "-nostdlib", "odd.s", "-o", "odd.so")
    for spec, reason in [("locked", "lock"), ("vector", "wrongly"), ("data+2", "may hold data")]:
        assert reason in truestack("probe", "-x", "odd.so", "-D", spec, status=1).stderr
    assert "loops back" in truestack("probe", "-x", "odd.so", "-D", "spin").stderr


def in_tracefs(script):
    """Runs a script where tracefs is mounted, whether or not the machine has it."""
    mount = "mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing"
    return [need("unshare"), "--mount", "sh", "-ec", f"{mount}\n{script}"]


def defined():
    listing = run(*in_tracefs("cat /sys/kernel/tracing/uprobe_events")).stdout
    return sorted({line.split()[0].split("/")[1] for line in listing.splitlines() if GROUP in line})


def command(line):
    run(*in_tracefs(f"echo {shlex.quote(line)} >>/sys/kernel/tracing/uprobe_events"))


@pytest.fixture
def own_group():
    yield
    for name in defined():
        command(f"-:{GROUP}/{name}")


def add(program, *specs, **options):
    words = [f"--add={GROUP}:{spec}" for spec in specs]
    return truestack("probe", "-x", program, *words, **options)


@needs_root
@pytest.mark.parametrize("flags", ["-O2", "-O2 -no-pie -fno-pie", "-O0"])
def test_perf_shows_the_right_values(own_group, flags):
    markers, functions = forms(*flags.split()), probed(*flags.split())
    names = FORMS.keys() - {"indexed", "thread_local", "floating"}
    add(markers, *(f"{name}=sdt_forms:{name}" for name in names))
    add(functions, "many=many $params", "back=handle%return $retval",
        "handle=handle req->user->id req->path req->urgent req->body.sizes[2] served")
    report = run(*in_tracefs(
        f"{need('perf')} record -o data -BNq -e '{GROUP}:*' -- sh -c '{markers}; {functions}' >&2\n"
        "perf script -i data -F event,trace")).stdout
    seen = {}
    for name, fields in re.findall(rf"{GROUP}:(\w+): \(.*?\)(.*)", report):
        seen.setdefault(name, [word.split("=")[1] for word in fields.split()])
    # perf script prints an s8 or an s16 without extending its sign.
    assert seen == {**{name: [str(value) for value in FORMS[name]] for name in names},
                    "narrow": [str(-3 % 2**8), "65535"],
                    "many": ["1", "-2", "3", "4", "5", "6", "7", "-8"], "back": ["-42"],
                    "handle": ["21", '"/index"', "1", str(-3 % 2**16), "41"]}


@needs_root
def test_the_probes_of_others_are_never_touched(own_group):
    theirs = truestack("probe", "-x", probed(), "-D", f"{GROUP}:theirs=nap").stdout.strip()
    command(theirs)
    assert "not truestack's" in add(probed(), "mine=say", "theirs=say", status=1).stderr
    assert defined() == ["theirs"]
    add(probed(), "mine=say")
    assert [line.split()[0] for line in truestack("probe", "--list").stdout.splitlines()
            if GROUP in line] == [f"p:{GROUP}/mine"]
    assert "left alone" in truestack("probe", "--del", f"{GROUP}:mine", "--del", f"{GROUP}:theirs",
                                     status=1).stderr
    assert defined() == ["mine", "theirs"]
    truestack("probe", "--del", f"{GROUP}:*")
    assert defined() == ["theirs"]


@needs_root
def test_changes_are_all_or_nothing(own_group):
    add(probed(), "first=say", "second=no_such_function", status=1)
    assert "no probe was added" in add(probed(), "first=say", f"{'x' * 70}=nap", status=1).stderr
    assert defined() == []

    add(probed(), "first=say", "second=nap")
    with running(*in_tracefs(f"exec perf stat -e {GROUP}:second -- sh -c 'touch on; read line'"),
                 stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as perf:
        wait_until(pathlib.Path("on").exists)
        assert "in use" in truestack("probe", "--del", f"{GROUP}:*", status=1).stderr
        with contextlib.suppress(BrokenPipeError):
            perf.communicate(b"\n")
    assert defined() == ["first", "second"]
    truestack("probe", "--del", f"{GROUP}:*")
    assert defined() == []
