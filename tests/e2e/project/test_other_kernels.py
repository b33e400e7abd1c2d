"""Every BPF program and each command's main options under Debian's kernels, each of which has a
verifier of its own, and kprobes. Whatever changes the machine itself is tried here too.

Each kernel boots once. What its verifier made of each program goes to build/verifier-KERNEL.txt.
"""
import re

import pytest

import guest
from harness import ROOT, compiled, is_complete, parse_folded, script_names, share
from probing import FORMS, forms, looper, parse_lines, probed, values_by_marker

pytestmark = pytest.mark.slow

RECORD = "truestack record -F 199 -o out.folded {} >&2 && cat out.folded"
TRACE = "truestack trace --json -o out.json {} >&2 && cat out.json"
WRITE = "dd if=/dev/zero of=written bs=123 count=2"
TINY = ROOT / "examples" / "tiny-jit"
CAPTURE = "--capture entry --frame 'execute_fn=real_fn_name'"
IN_CGROUP = ("mkdir -p /sys/fs/cgroup/busy; "
             "sh -c 'echo $$ >/sys/fs/cgroup/busy/cgroup.procs; exec {}'")
NOBODY = "TRUESTACK_CACHE_DIR=/tmp/own setpriv --reuid=65534 --regid=65534 --clear-groups"
CAPABLE = f"{NOBODY} --inh-caps=+bpf,+perfmon --ambient-caps=+bpf,+perfmon"
QUOTA = ("cd /sys/fs/cgroup; echo +cpu >cgroup.subtree_control; mkdir tight; "
         "echo 20000 100000 >tight/cpu.max; echo $$ >tight/cgroup.procs; cd - >/dev/null")
SECOND_CPU = "/sys/devices/system/cpu/cpu1/online"


def beside(target, command):
    """Runs the command while $target runs."""
    return f"{target} & target=$!; trap 'kill $target' EXIT; sleep 1; {command}"


def with_sysctl(name, value, command):
    return f"""(old=$(cat /proc/sys/kernel/{name}); trap "echo $old >/proc/sys/kernel/{name}" EXIT
        echo {value} >/proc/sys/kernel/{name}; {command})"""


COMMANDS = {
    "one cpu": f"echo 0 >{SECOND_CPU}",
    "frame": RECORD.format("--frame 'execute_fn=fn->name' -- ./vm 1"),
    "python": RECORD.format("-- python3 -ISc 'def inner(): return sum(range(999))\n"
                            "def outer(): [inner() for _ in range(5000)]\nouter()'"),
    "perl": RECORD.format(
        "-- perl -e 'sub inner { $x++ for 1..2e6 } sub outer { inner() } outer()'"),
    "lua": RECORD.format("-- lua5.4 -e 'function inner() for i = 1, 5e6 do end end "
                         "function outer() inner() end outer()'"),
    "php": RECORD.format("-- php8.2 -n -r 'function inner() { for ($i = 0; $i < 5e6; $i++); } "
                         "function outer() { inner(); } outer();'"),
    "ruby": RECORD.format("-- ruby3.1 --disable-gems -e 'def inner() = 1000000.times {}; "
                          "def outer() = inner; outer'"),
    "markers": TRACE.format("'sdt_forms:*' -- ./sdt_forms"),
    "returns": TRACE.format("'tail*%return $retval' 'say text' --stack -- ./probed"),
    "counts": TRACE.format("sdt_loop:tick --count-by arg2:string --hist arg1 -- ./probed_loop 9"),
    "kprobe": TRACE.format("-k 'named=vfs_write $params file->f_path.dentry->d_name.name:string' "
                           f"'bare=generic_perform_write $regparams' --stack -- {WRITE}"),
    "kretprobe": TRACE.format(f"-k 'vfs_write%return count $retval' -- {WRITE}"),
    "boundary": "truestack trace -k vfs_write+1 -- true",
    "tracefs": f"""truestack probe -k --add 'vfs_write $params' && cd /sys/kernel/tracing &&
        echo 1 >events/probe/enable && (cd /tmp; {WRITE}) && echo 0 >events/probe/enable &&
        cat trace && truestack probe --del vfs_write && ! grep . kprobe_events""",
    "cgroup": """mkdir /sys/fs/cgroup/own
        (until grep -q Ctrl-C log; do sleep 0.2; done; ./probed_loop 2
         sh -c 'echo $$ >/sys/fs/cgroup/own/cgroup.procs; exec ./probed_loop 3'
         kill $(cat tracer)) &
        sh -c 'echo $$ >tracer; exec truestack trace -x probed_loop "sdt_loop:tick arg2:string" \\
            --json --file-wide --cgroup /sys/fs/cgroup/own' 2>log; cat log >&2""",
    "capture": RECORD.format(f"{CAPTURE} -- ./vm 1"),
    "capture in a cgroup": beside(IN_CGROUP.format("./vm 600"), RECORD.format(
        f"{CAPTURE} --wall --cgroup /sys/fs/cgroup/busy -d 1")),
    "all in a namespace": "unshare -pf --mount-proc sh -c './shapes 600 work & sleep 1; "
                          + RECORD.format("-a -d 1") + "'",
    "steps": RECORD.format(f"--wall --recipe {TINY}/tiny.recipe -- ./tiny 0.5 0"),
    "i386": RECORD.format("-- ./shapes32 0.5 work"),
    "hot waits": RECORD.format("--wall --budget 1 -- sh -c 'exec ./switching >&2'"),
    "quota": RECORD.format("--wall --view app -- sh -c '" + QUOTA + "; exec ./shapes 0.3 work'"),
    "page faults": RECORD.format("-e page-faults -- ./shapes 0.1 work"),
    "memory": RECORD.format("--alloc --sample-type inuse_space -- python3 -ISc 'import os\n"
                            "def load(): return bytes(9 << 20)\nkept = load(); os._exit(0)'"),
    "latency": TRACE.format(
        "sdt_shop:done --since sdt_shop:start --stats '$duration' -- ./latency"),
    "off-cpu": RECORD.format("--off-cpu -- ./waiter alternate 0.5"),
    "dump": beside("./vm 600", """for _ in $(seq 20); do # it may be between two scripts
        truestack dump --engine bpf --view mixed --frame 'execute_fn=fn->name' -p $target >dumped
        ! grep -q script_ dumped || break; done; cat dumped"""),
    "ptrace": RECORD.format("--engine ptrace -- ./shapes 0.5 work"),
    "top": "script -qec 'stty rows 30 cols 100; TERM=xterm truestack top -- ./shapes 0.5 work' "
           "/dev/null",
    "script stacks": TRACE.format("lookup --if 'name == \"paint\"' --stack "
                                  "--frame execute_fn=real_fn_name -- ./vm 1"),
    "tracepoint": TRACE.format("-k 'syscalls:sys_enter_read count' --if 'count == 1 << 20' --stack "
                               "--frame execute_fn=real_fn_name -- ./vm 1"),
    "kernel counts": TRACE.format(
        f"-k 'vfs_write%return' --count-by count --hist '$duration' -- {WRITE}"),
    "overwritten": """for wide in '' --file-wide; do cp probed app
        truestack trace -x app 'handle*' 'tail*' many choose depth main $wide --count \\
            -o /dev/null -- sh -c './app; cp probed_loop app
            ./app 3 fork; echo status $?'; done""",
    "first thread ends": """mkfifo lines; ./relay <lines >echoed & target=$!; exec 3>lines
        echo pass >&3; until [ -s echoed ]; do sleep 0.1; done
        truestack trace tick --json -p $target 2>log 3>&- & tracer=$!
        until grep -q Ctrl-C log; do sleep 0.2; done
        echo >&3; echo pass >&3; sleep 3; echo >&3; echo >&3; exec 3>&-
        wait $tracer; cat log >&2""",
    "doctor": "truestack doctor",
    "doctor, paranoid": with_sysctl("perf_event_paranoid", 3, f"{CAPABLE} truestack doctor"),
    "doctor, yama": with_sysctl("yama/ptrace_scope", 1, f"{NOBODY} truestack doctor"),
    "throttled": with_sysctl("perf_event_max_sample_rate", 250,
                             "truestack record -F 999 -o out.folded -- ./shapes 2 work"),
    "new cpu": RECORD.format(f"""-- sh -c 'for shape in work realigned; do
        echo 0 >{SECOND_CPU}; echo 1 >{SECOND_CPU}; sleep 2
        taskset 2 ./shapes 0.5 $shape; done'"""),
    # This cannot be undone.
    "doctor, lockdown": "echo confidentiality >/sys/kernel/security/lockdown; truestack doctor",
}


def shapes(*flags, name="shapes"):
    return compiled("shapes.c", "-O2", "-pthread", *flags, name=name)


@pytest.fixture(scope="module", params=guest.KERNELS)
def results(request):
    commands = {name: f"export TRUESTACK_DEBUG_BPF=1\n{command}"
                for name, command in COMMANDS.items()}
    files = [compiled("vm.c", "-O0", "-g"), forms("-O2"), probed(), looper(), shapes(),
             shapes("-m32", name="shapes32"), compiled("waiter.c", "-O2", "-pthread"),
             compiled("switching.c", "-O2", "-pthread"), compiled("latency.c", "-O2", "-g"),
             compiled("relay.c", "-O2", "-pthread"), compiled(TINY / "jit.c", "-g", "-O2",
                                                              name="tiny")]
    return request.param, guest.run(request.param, commands, files, timeout=1800, cpus=2)


def output(results, name):
    result = results[1][name]
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("name", ["frame", "capture", "capture in a cgroup"])
def test_frames_by_expression(results, name):
    """A call has no name yet in its first instructions, and may lack one if it began unprobed."""
    stacks = parse_folded(output(results, name))
    assert share(stacks, is_complete) > 0.9
    assert share(stacks, script_names, lambda stack: "main" in stack) > 0.5
    chains = {("script", "load", "parse", "read_chunk"), ("script", "render", "layout"),
              ("script", "render", "paint")}
    assert share(stacks, lambda stack: is_complete(stack) and any(
        script_names(stack) == chain[:len(script_names(stack))] for chain in chains),
        lambda stack: script_names(stack) and "execute_fn" not in stack) == 1
    assert share(stacks, lambda stack: "execute_fn" not in stack[:-1] or "lookup" in stack,
                 lambda stack: "execute_fn" in stack or script_names(stack)) > 0.9


@pytest.mark.parametrize("name, caller, callee", [
    ("all in a namespace", "work", "spin"), ("i386", "work", "spin"), ("ptrace", "work", "spin"),
    ("off-cpu", "main", "nap"), ("steps", "main", "burn"), ("new cpu", "realigned", "spin")])
def test_native_stacks(results, name, caller, callee):
    stacks = parse_folded(output(results, name))
    assert share(stacks, lambda stack: stack[1] == "_start", lambda stack: callee in stack) == 1
    assert any(caller in stack and callee in stack for stack in stacks)


def test_waits_keep_to_their_budget_and_add_up(results):
    stacks = parse_folded(output(results, "hot waits"))
    said = results[1]["hot waits"].stderr
    assert "short waits were sampled" in said
    in_main = sum(count for stack, count in stacks.items() if "main" in stack)
    assert in_main / 1e6 == pytest.approx(float(re.search(r"all ([\d.]+)", said)[1]), rel=0.1)


def test_a_quota_is_told_from_a_busy_host(results):
    stacks = parse_folded(output(results, "quota"))
    assert share(stacks, lambda stack: stack[-1] == "[waiting: CPU quota]_[k]",
                 lambda stack: "spin" in stack) > 0.6


def test_events_and_spans(results):
    assert sum(parse_folded(output(results, "page faults")).values()) > 10
    stats, = parse_lines(output(results, "latency"))
    assert (stats["count"], stats["unknown"]) == (1001, 1) and stats["max"] >= 90.7e6


def test_memory_in_use(results):
    stacks = parse_folded(output(results, "memory"))
    assert sum(count for stack, count in stacks.items()
               if "load" in script_names(stack)) == pytest.approx(9 << 20, rel=0.01)


def test_dump_and_top(results):
    assert re.search(r"^    script_\[j\]\n    main\n", output(results, "dump"), re.MULTILINE)
    assert "spin" in output(results, "top")


@pytest.mark.parametrize("name, chain", [("script stacks", ("script", "render", "paint")),
                                         ("tracepoint", ("script", "load", "parse", "read_chunk"))])
def test_script_frames_at_a_probe(results, name, chain):
    assert {script_names(hit["stack"]) for hit in parse_lines(output(results, name))} == {chain}


def test_a_program_that_is_overwritten_runs_unharmed(results):
    assert re.findall(r"status \d+", output(results, "overwritten")) == ["status 0"] * 2


def test_probes_outlive_the_threads_that_they_were_set_through(results):
    """Only an old kernel misses a hit, the one just after a thread has ended."""
    missed = "hits in between were missed" in results[1]["first thread ends"].stderr
    assert missed == (results[0] == "6.1")
    assert 4 - missed <= len(parse_lines(output(results, "first thread ends"))) <= 4


def test_doctor_names_what_is_in_the_way(results):
    assert re.findall(r"^no +(.*)", output(results, "doctor"), re.M) == ["debuginfo downloads"]
    for name, obstacle in (("paranoid", "kernel.perf_event_paranoid is 3"),
                           ("yama", "kernel.yama.ptrace_scope is 1"), ("lockdown", "lockdown")):
        shown = output(results, f"doctor, {name}")
        assert obstacle in shown and "no  uprobes" in shown and "ok  ptrace sampling" in shown


def test_throttled_samples_are_counted(results):
    said = results[1]["throttled"].stderr
    samples, lost = map(int, re.search(r"(\d+) samples.* (\d+) lost", said).groups())
    assert "perf_event_max_sample_rate, which is 250" in said and lost > samples / 2


def test_a_cpu_that_comes_online_is_sampled(results):
    """The first time it is new, and the second time it is back before anyone has looked."""
    stacks = parse_folded(output(results, "new cpu"))
    assert {"realigned" in stack for stack in stacks if "spin" in stack} == {False, True}
    assert set(re.findall(r"CPU (\d) has come online", results[1]["new cpu"].stderr)) == {"1"}


@pytest.mark.parametrize("language, names", [
    *((language, ("outer", "inner")) for language in ("python", "lua", "php", "ruby")),
    ("perl", ("main::outer", "main::inner"))])
def test_script_frames(results, language, names):
    stacks = parse_folded(output(results, language))
    assert share(stacks, lambda stack: names[0] in script_names(stack) and is_complete(stack),
                 lambda stack: names[1] in script_names(stack)) > 0.9


def test_markers(results):
    assert values_by_marker(parse_lines(output(results, "markers"))) == FORMS


def test_returns_untouched_pages_and_stacks(results):
    hits = parse_lines(output(results, "returns"))
    assert hits[0]["args"] == {"text": "on a page of its own"}
    assert [hit["args"]["retval"] for hit in hits if hit["probe"] == "tail%return"] == [20, 30]
    assert all(hit["stack"][0] == "_start" for hit in hits)


def test_counts(results):
    assert [(hit["key"], hit["count"]) for hit in parse_lines(output(results, "counts"))] == [
        ({"arg2": "other"}, 6), ({"arg2": "third"}, 3)]
    assert [hit["count"] for hit in parse_lines(output(results, "kernel counts"))
            if hit["key"] == {"count": 123}] == [2]


def test_kprobes(results):
    named, bare = parse_lines(output(results, "kprobe"))[:2]
    assert list(named["args"]) == ["file", "buf", "count", "pos", "name"]
    assert (named["args"]["count"], named["args"]["name"]) == (123, "written")
    assert list(bare["args"]) == ["di", "si", "dx", "cx", "r8", "r9"]
    assert bare["stack"][-1] == "generic_perform_write_[k]" and "vfs_write_[k]" in bare["stack"]
    assert not bare["stack"][0].startswith("[incomplete")

    returned = parse_lines(output(results, "kretprobe"))[0]
    assert returned["args"] == {"count": 123, "retval": 123} and returned["duration_ns"] > 0
    assert "instruction boundary" in results[1]["boundary"].stderr


def test_a_kprobe_in_tracefs(results):
    assert output(results, "tracefs").count(" count=123 ") == 2


def test_a_cgroup(results):
    assert [hit["args"]["arg2"] for hit in parse_lines(output(results, "cgroup"))] == [
        "third", "other", "other"]


def test_programs_are_well_below_the_verifiers_limit(results):
    kernel, by_command = results
    worst = {}
    for command, result in by_command.items():
        for name, count, limit in re.findall(
                r"BPF program (\S+): (\d+) instructions verified, of (\d+)", result.stderr):
            key = f"{command} {name}"
            worst[key] = max(worst.get(key, 0), int(count) / int(limit))
    (ROOT / "build" / f"verifier-{kernel}.txt").write_text(
        "".join(f"{part:7.2%} {key}\n" for key, part in sorted(worst.items())))
    assert max(worst.values()) < 0.5
    unused = "on_resume_probe" if kernel == "6.18" else "on_resume"
    assert {key.split()[-1] for key in worst} == {name[:15] for name in all_programs() - {unused}}


def all_programs():
    """Those that are compiled, and those that truestack generates."""
    skeleton = next((ROOT / "build" / "src").rglob("sampler.skel.h")).read_text()
    return {*re.findall(r"struct bpf_program \*(\w+);", skeleton),
            "hooks", "capture_entry", "truestack_probe", "try_link", "trial"}


def test_an_old_kernel_gets_a_clear_message_and_ptrace():
    old = guest.run("5.10", {
        "record": RECORD.format("-- ./shapes 0.5 work"),
        "dump": beside("./shapes 600 work", "truestack dump -p $target"),
        "bpf": "truestack record --engine bpf -- true", "trace": "truestack trace main -- ./shapes",
        "doctor": "truestack doctor"}, [shapes()])
    assert "using --engine ptrace" in old["record"].stderr
    assert share(parse_folded(old["record"].stdout), is_complete,
                 lambda stack: "spin" in stack) == 1
    assert "    spin\n    work\n" in old["dump"].stdout
    for said in *(old[name].stderr for name in ("record", "bpf", "trace")), old["doctor"].stdout:
        assert "BPF needs Linux 6.1 or later, and this is 5.10" in said and "libbpf" not in said
