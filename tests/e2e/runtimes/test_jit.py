"""Generated code, named from perf maps."""
import os
import pathlib
import shutil

from harness import (PROGRAMS, RELEASE, compiled, is_complete, need, needs_root, parse_folded,
                     record, script_frames, script_names, share, truestack)
from perf_recordings import perf_record

pytestmark = needs_root
# The scratch folder is under /tmp too, and stays the working folder.
PRIVATE_TMP = ("unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-ec",
               'mount -t tmpfs none /tmp; exec "$@"', "sh")


def record_runtime(*command):
    """With sanitizers, these large programs could end before their tables were built."""
    try:
        return record("--", "sh", "-c", 'echo $$ > pid; exec "$@"', "sh", *command, binary=RELEASE)
    finally:
        pid = int(pathlib.Path("pid").read_text())
        pathlib.Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)


def test_a_reused_address_has_the_name_of_its_time():
    shutil.copy(compiled("jit/mapped.c", "-O2"), ".")
    stacks = record("--", *PRIVATE_TMP, "./mapped").stacks
    chains = {stack[stack.index("main") + 1:stack.index("spin")]
              for stack in stacks if "spin" in stack}
    assert chains == {("first\\x3b</script>_[j]", "as_first"),
                      ("second (/app.js)_[j]", "as_second")}


def test_a_perf_recording_gets_names_from_the_map():
    recording = perf_record("sh", "-c", 'echo $$ > pid; exec "$@"', "sh", need("node"),
                            "--perf-basic-prof", PROGRAMS / "jit" / "chain.js", 0.3)
    path = pathlib.Path(f"/tmp/perf-{int(pathlib.Path('pid').read_text())}.map")
    try:
        for command in (("unwind", "-i", recording, "--to", "folded"),
                        ("report", recording, "--format", "folded")):
            stacks = parse_folded(truestack(*command, binary=RELEASE).stdout)
            assert any("chain.js" in frame for stack in stacks for frame in script_frames(stack))
    finally:
        path.unlink()


def test_a_map_cannot_lead_out_of_its_root_or_hang():
    os.makedirs("root/tmp")
    os.mkfifo("root/fifo")
    shutil.copy(compiled("jit/mapped.c", "-O2", "-static"), "root")
    for link in ("/fifo", os.path.abspath("outside")):
        with open("outside", "w") as outside:
            outside.write("".join(f"{start:x} 4000000 secret\n"
                                  for start in range(0, 1 << 28, 1 << 26)))
        stacks = record("--", "chroot", "root", "/mapped", link).stacks
        assert {stack[stack.index("main") + 1] for stack in stacks
                if "spin" in stack} == {"[generated code]"}


def test_node_has_named_mixed_stacks():
    result = record_runtime(need("node"), "--perf-basic-prof", "--no-turbo-inlining",
                            "--interpreted-frames-native-stack", PROGRAMS / "jit" / "chain.js", 0.8)

    def own_functions(stack):
        return ";".join(name for name, frame in zip(script_names(stack), script_frames(stack))
                        if "chain.js" in frame and name != "(anonymous)")

    def is_spinning(stack):
        return "spin" in script_names(stack)

    expected = set(result.stdout.split())
    assert expected == {"parsing;revive;spin", "throwing;handling;spin"}

    def is_right(stack):
        return own_functions(stack) in expected and is_complete(stack) and "node::Start" in stack

    assert share(result.stacks, is_right, is_spinning) >= 0.99
    assert any("Json" in frame for stack in result.stacks if is_spinning(stack) for frame in stack)
