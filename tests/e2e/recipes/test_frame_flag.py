"""--frame and --capture entry."""
import re
import shutil
import subprocess
import time

import pytest

from harness import (compiled, is_complete, need, needs_root, record, run, running, script_names,
                     share, single_step, truestack)

pytestmark = needs_root

VM_STACKS = {("script", "load", "parse", "read_chunk"), ("script", "render", "layout"),
             ("script", "render", "paint")}
VM_PREFIXES = {stack[:length] for stack in VM_STACKS for length in range(5)}


def check_vm(stacks, named=0.95):
    def is_named(stack):
        return "execute_fn" not in stack and is_complete(stack) and script_names(stack)

    assert {script_names(stack) for stack in stacks if is_named(stack)} <= VM_PREFIXES
    assert {script_names(stack) for stack in stacks} >= VM_STACKS
    assert share(stacks, is_named, lambda stack: "main" in stack and "clock" not in stack) >= named


def calls(stack):
    """For each activation in named_calls.c: its true name, and the frame that was shown."""
    return [(outer[4:], inner) for outer, inner in zip(stack, stack[1:])
            if outer.startswith("via_")]


def check_names(stacks, named):
    shown = [(name, frame, count) for stack, count in stacks.items()
             for name, frame in calls(stack)]
    assert {(name, frame) for name, frame, _ in shown
            if frame.endswith("_[j]") and frame != f"{name}_[j]"} == set()
    right = sum(count for _, frame, count in shown if frame.endswith("_[j]"))
    assert shown and right >= named * sum(count for _, _, count in shown)


@pytest.mark.parametrize("engine", ["bpf", "ptrace"])
def test_script_frames_replace_native_ones(engine):
    program = compiled("vm.c", "-g", "-O2", "-DKEEP_NAME")
    stacks = record("--engine", engine, "--frame", "execute_fn=real_fn_name",
                    "--", program, 0.5).stacks
    check_vm(stacks)
    chain = r";main;script_\[j\];load_\[j\];parse_\[j\];read_chunk_\[j\];read"
    kernel = r";.*ksys_read_\[k\]" if engine == "bpf" else "$"
    assert any(re.search(chain + kernel, ";".join(stack)) for stack in stacks)


@pytest.mark.parametrize("cc", ["gcc", "clang"])
@pytest.mark.parametrize("flags", ["-O0", "-O2 -gdwarf-4", "-Os"])
def test_every_frame_that_gdb_can_name_is_named(cc, flags):
    program = compiled("vm.c", "-g", *flags.split(), cc=cc)
    expected = []
    for level in (4, 3, 2, 1):
        shown = run(need("gdb"), "-batch", "-ex", "break main", "-ex", "run", "-ex", "break read",
                    "-ex", "continue", "-ex", f"frame {level}", "-ex", "print real_fn_name",
                    "-ex", "print fn->name", program, status=None).stdout
        name = re.search(r'^\$\d = .*"(\w+)"', shown, re.MULTILINE)
        expected.append(f"{name[1]}_[j]" if name else "execute_fn")
    stacks = record("--frame", "execute_fn=real_fn_name ?? fn->name", "--", program, 0.2).stacks
    assert expected[0] == "script_[j]"
    assert {stack[stack.index("main") + 1:stack.index("read")] for stack in stacks
            if "read" in stack and "main" in stack} == {tuple(expected)}


@pytest.mark.parametrize("cc", ["gcc", "clang"])
@pytest.mark.parametrize("flags", ["-O0", "-O2", "-O2 -gdwarf-4", "-Os", "-O2 -DKEEP_NAME",
                                   "-O2 -DINLINED", "-O0 -DINLINED", "-O3 -DCLONED"])
def test_no_instruction_shows_a_wrong_name(cc, flags):
    program = compiled("named_calls.c", "-g", *flags.split(), cc=cc)
    for expression, named in (("real_fn_name", 0), ("fn->label", 0.5),
                              ("fn->name ?? real_fn_name", 0.6)):
        check_names(single_step("--frame", f"execute_fn={expression}", "--", program), named)


@pytest.mark.parametrize("flags", ["-O0", "-O2", "-O2 -DINLINED"])
def test_the_kernel_shows_no_wrong_name_either(flags):
    program = compiled("named_calls.c", "-g", *flags.split())
    stacks = record("--frame", "execute_fn=real_fn_name ?? fn->name", "--", program, 0.4, 2,
                    rate=9999).stacks
    check_names(stacks, named=0.7)


def test_other_values_print_as_numbers():
    program = compiled("named_calls.c", "-g", "-O2")
    stacks = record("--frame", "execute_fn=fn->number * 10", "--", program, 0.2).stacks
    assert ("10", "40", "50") in {script_names(stack) for stack in stacks}


def test_views_bring_the_native_frames_back():
    program = compiled("vm.c", "-g", "-O0")
    truestack("record", "-F", 999, "--frame", "execute_fn=fn->name", "--", program, 0.2)

    def view(name):
        return truestack("report", "truestack.pb.gz", "--view", name, "--format", "folded",
                         "-o", "-").stdout

    assert "main;execute_fn;execute_fn;execute_fn " in view("native")
    assert "_[j]" not in view("native")
    assert "vm;script_[j];render_[j];layout_[j] " in view("script")


def test_functions_of_libraries_that_are_loaded_later():
    plugins = [compiled("plugin.c", "-g", "-O2", "-shared", "-fPIC", f"-DNAME={name}",
                        "-DPADDING=8", name=f"{name}.so") for name in ("first", "other")]
    result = record("--frame", "first=label", "--frame", "other=label", "--",
                    compiled("plugin_host.c", "-O2"), 2, 0.15, *plugins)
    assert {(stack[stack.index("main") + 1], *script_names(stack)) for stack in result.stacks
            if script_names(stack)} == {("with_first", "one"), ("with_second", "two")}


def test_advice_names_the_variable_that_would_work():
    result = record("--frame", "execute_fn=real_fn_name", "--", compiled("vm.c", "-g", "-O2"), 0.1)
    assert re.search(r"\bfn\b", result.stderr) and "--capture entry" in result.stderr


@pytest.mark.parametrize("flag, wrong, right", [("exceute_fn=fn->name", "exceute_fn", "execute_fn"),
                                                ("execute_fn=fn->nmae", "nmae", "name")])
def test_a_typo_gets_a_caret_and_near_matches(flag, wrong, right):
    result = truestack("record", "--frame", flag, "--", compiled("vm.c", "-g", "-O2"), 60,
                       status=None)
    lines = result.stderr.splitlines()
    caret = next(number for number, line in enumerate(lines) if line.strip().startswith("^"))
    assert lines[caret].index("^") == lines[caret - 1].index(wrong)
    assert f"'{right}'" in result.stderr and result.returncode == 1


def test_capture_serves_a_binary_without_debuginfo():
    result = record("--capture", "entry", "--frame", "execute_fn=(char *)$arg1", "--",
                    compiled("vm.c", "-O2"), 0.5)
    check_vm(result.stacks, named=0.99)
    assert "µs" in result.stderr


@pytest.mark.parametrize("cc, flags", [("gcc", "-O0"), ("gcc", "-O2"), ("clang", "-O2"),
                                       ("gcc", "-O2 -fcf-protection")])
def test_capture_is_right_inside_its_own_trap_and_after_longjmp(cc, flags):
    """Calls are so short here that most samples fall in the probe."""
    program = compiled("named_calls.c", *flags.split(), cc=cc)
    stacks = record("--capture", "entry", "--frame", "execute_fn=(char *)$arg1", "--",
                    program, 0.5, 2, rate=9999).stacks
    check_names(stacks, named=0.98)
    assert share(stacks, lambda stack: stack[1] == "_start", lambda stack: calls(stack)) > 0.995
    assert all(is_complete(stack) for stack in stacks if "push_emulate_op_[k]" in stack)


def test_capture_follows_forks_and_lets_them_succeed():
    program = compiled("vm.c", "-O2")
    stacks = record("--capture", "entry", "--frame", "execute_fn=(char *)$arg1", "--",
                    "sh", "-ec", f"{program} 0.3; {program} 0.3").stacks
    check_vm(stacks, named=0.5)


def test_frames_entered_before_capture_began_stay_native():
    program = shutil.copy(compiled("shapes.c", "-O2", "-pthread"), "./shapes")
    with running(program, 30, "deep", stdout=subprocess.DEVNULL) as target:
        time.sleep(0.2)
        stacks = record("--capture", "entry", "--frame", "descend=$arg1", "-d", 0.6,
                        "-p", target.pid).stacks
    assert {stack.count("descend") for stack in stacks} == {1024}


def test_frames_that_the_full_capture_map_forgets_stay_native(tmp_path):
    source = tmp_path / "crowd.c"
    source.write_text("""
        volatile long sink;
        __attribute__((noipa)) void run(const char *name, long depth, long spins) {
            if (depth)
                run("filler", depth - 1, 0);
            if (spins < 0)
                run("late", 0, -spins);
            for (long i = 0; i < spins; i++) sink++;
        }
        int main(void) { run("early", 60000, -100000000); }""")
    run("gcc", "-O0", source, "-o", "crowd")
    stacks = record("--capture", "entry", "--frame", "run=(char *)$arg1", "--", "./crowd").stacks
    spinning = {stack[stack.index("main") + 1:][:2] for stack in stacks if "late_[j]" in stack}
    assert spinning == {("run", "late_[j]")}


def test_a_name_on_a_page_that_was_never_touched_comes_from_the_file(tmp_path):
    source = tmp_path / "untouched.c"
    source.write_text("""
        static const char far_away[3][1 << 20] = {[1] = "never read"};
        volatile long sink;
        __attribute__((noipa)) void run(const char *name) {
            for (long i = 0; i < 100000000; i++) sink += name != 0;
        }
        int main(void) { run(far_away[1]); }""")
    run("gcc", "-g", "-O0", source, "-o", "untouched")
    stacks = record("--frame", "run=name", "--", "./untouched").stacks
    assert share(stacks, lambda stack: script_names(stack) == ("never read",)) > 0.8
