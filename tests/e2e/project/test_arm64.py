"""The static program in an emulated arm64 machine, with pointer authentication on.

It has the programs and the oracles of the tests on x86-64. The guests are Debian 12 with 4 KiB
pages, and Debian 13, whose own code is signed, with 16 KiB pages. CI has time for a part of the
first: the tests that take `quick`.
"""
import functools
import json
import os
import pathlib
import re
import shutil
import types

import pytest

import arm64
import go_chains
import guest
import harness
import java_backtraces
import spinning
from arm64 import cross_compiled
from backtraces import check_against_backtraces, check_same
from compilers import COMPILERS
from harness import (PROGRAMS, SANITIZED, compiled, is_complete, need, parse_folded, run,
                     script_frames, script_names, share, truestack)
from node_backtraces import CALLS, comparable
from perf_recordings import perf_record
from probing import FORMS, parse_lines, values_by_marker
from signatures import C, Go, tally_of

pytestmark = pytest.mark.slow
wide = pytest.mark.wide
JDK = pathlib.Path("/usr/lib/jvm/java-17-openjdk-amd64")
KERNELS = {"bookworm": "arm64", "trixie": "arm64-16k"}
ENVIRONMENT = f"""export LC_ALL=C.UTF-8 PYTHONPATH=$PWD/python PYTHONDONTWRITEBYTECODE=1
export PERL5LIB={PROGRAMS}/perl NATIVE=$PWD/luajit.so LUA_CPATH=$PWD/lua.so
export LUA_PATH='{PROGRAMS}/lua/?.lua;{PROGRAMS}/luajit/?.lua;;'
mkdir -p python; cp python.so python/native.so; mkdir -p ruby; cp ruby.so ruby/native.so
jdk=$(echo /usr/lib/jvm/java-??-openjdk-arm64); php=$(echo /usr/bin/php?.?)
[ -e Chains.class ] || tar -xf classes.tar; rm -f chains backtraces printed
"""
JAVA_PATHS = "-Djava.class.path=. -Djava.library.path=. -XX:-UsePerfData"
NODE_STEPS = ("node --allow-natives-syntax --expose-gc --single-threaded "
              f"--no-lazy-feedback-allocation {PROGRAMS}/node/stepped.js $PWD/native.node")
VALUES = ("--frame 'library_work=(long)in_library' "
          "--frame 'thread_main=(long)in_program * 10000 + "
          "(long)pthread_getspecific(first_key) * 100 + (long)pthread_getspecific(late_key)'")
BUSY = {
    "python": "python3 -IS -c 'import json, time\nwhile time.process_time() < 3: "
              "json.loads(json.dumps(sorted(map(str, range(99)), key=lambda n: n[::-1])))'",
    "perl": "perl -e 'sub work { join \",\", sort { $b cmp $a } map { $_ * 2 } 1 .. 99 } "
            "work() =~ /(\\d+),2/ while (times)[0] < 3'",
    "ruby": "ruby --disable-gems -e 'def work() = (1..99).map(&:to_s).sort_by { _1.reverse }.join; "
            "work while Process.times.utime < 3'",
    "php": "$php -n -r 'function work() { $a = range(1, 99); usort($a, fn($x, $y) => $y <=> $x); "
           "return preg_match_all(\"/(\\d+),(?=2)/\", implode(\",\", $a)); } "
           "for ($end = microtime(true) + 3; microtime(true) < $end;) work();'",
    "lua": f"lua5.4 {PROGRAMS}/lua/workload.lua 20",
    "luajit": f"luajit {PROGRAMS}/lua/workload.lua 40",
    "node": "node -e 'function work() { return JSON.stringify([...Array(99).keys()].map(String)"
            ".sort((a, b) => b.length - a.length)).match(/(\\d)2/g) } "
            "for (const end = Date.now() + 6000; Date.now() < end;) work()'",
}


def sampled(command, options="--lines", then="printed"):
    """Prints the profile, a form feed, and then a file."""
    return (f"truestack record -F 299 -o out.folded {options} -- {command} >printed && "
            f"cat out.folded && printf '\\f' && cat {then}")


def stepped(command, then="chains", options=""):
    return f"./single_step 100000 {options} -- {command} && printf '\\f' && cat {then}"


def traced(arguments):
    return f"truestack trace --json -o out.json {arguments} >/dev/null && cat out.json"


def java_steps(tier):
    rounds, *flags = java_backtraces.TIERS[tier]
    return stepped(f"./java_steps $jdk/lib/server/libjvm.so stepped {rounds} {JAVA_PATHS} "
                   + " ".join([*java_backtraces.STEPPED_FLAGS, *flags]), "backtraces", "--lines")


COMMANDS = {
    "shapes": sampled("./shapes 0.3 work one_signal thread", ""),
    "shapes under ptrace": sampled("./shapes 0.3 work one_signal thread", "--engine ptrace"),
    "wall": sampled("./waiter alternate 0.5", "--wall"),
    "python": sampled(f"python3 {PROGRAMS}/python/places.py"),
    "python under ptrace": f"STOPS_PER_SPIN={harness.STOPS_PER_SPIN} " + sampled(
        f"python3 {PROGRAMS}/python/places.py callbacks threads", "--lines --engine ptrace"),
    "locks": sampled("sh -c 'python3 -ISc \"sum(range(9 ** 7))\"; ruby --disable-gems -e \""
                     "Thread.current.name = :busy.to_s; 900000.times {}\"'",
                     "--group-by gil --group-by thread"),
    "php under its JIT": sampled("$php -n -dzend_extension=opcache -dopcache.enable_cli=1 "
                                 "-dopcache.jit=tracing -dopcache.jit_buffer_size=16M "
                                 f"{PROGRAMS}/php/callers.php"),
    "go": sampled("./go_switches", ""),
    "stripped go": sampled("./stripped_go_switches", ""),
    "go labels": sampled("./labels", "--group-by route"),
    "goroutines": """./goroutines >printed & trap "kill $!" EXIT
        until [ -s printed ]; do sleep 0.2; done; truestack dump --tasks --json -p $!""",
    "ruby": sampled(f"ruby --disable-gems -EUTF-8 {PROGRAMS}/ruby/places.rb $PWD/ruby/native.so"),
    "perl": sampled(f"perl {PROGRAMS}/perl/callers.pl"),
    "php": sampled(f"$php -n {PROGRAMS}/php/callers.php"),
    "lua": sampled(f"lua5.4 {PROGRAMS}/lua/places.lua names metamethods callbacks coroutines"),
    "luajit": sampled(f"luajit {PROGRAMS}/luajit/places.lua names metamethods callbacks ffi errors "
                      "coroutines"),
    "node": sampled(f"node --no-concurrent-recompilation {PROGRAMS}/node/places.js "
                    "$PWD/native.node 40 5000"),
    "java": f"""$jdk/bin/java {JAVA_PATHS} Chains rounds 600 >&2 & trap "kill $!" EXIT
        until [ -s backtraces ]; do kill -0 $! || exit; sleep 1; done; sleep 3
        truestack record -F 299 --lines -o out.folded -d 8 -p $! && cat out.folded &&
        printf '\\f' && cat backtraces""",
    **{f"busy {name}": sampled(command, "") for name, command in BUSY.items()},
    **{f"{model} thread-locals": sampled(f"./values_{model} ./{model}.so", VALUES)
       for model in ("descriptor", "initial")},
    "markers": traced("'sdt_forms:*' -- ./sdt_forms"),
    "returns": traced("'tail*%return $retval' 'say text' --stack -- ./probed"),
    "signatures in C": traced("-x in_c 'fn[0-9]*_ $params' 'fn[0-9]*_%return $retval' -- ./in_c"),
    "signatures in optimised C": traced(
        "-x in_fast_c 'fn[0-9]*_ $params' 'fn[0-9]*_%return $retval' -- ./in_fast_c"),
    "signatures in Go": traced(
        "-x in_go 'main.*fn[0-9]* $params' 'main.*fn[0-9]*%return $retval' -- ./in_go"),
    "kernel returns": traced("-k 'vfs_write%return count $retval' -- "
                             "dd if=/dev/zero of=written bs=123 count=2"),
    "allocations": sampled("python3 -ISc 'import os\ndef load(): return bytes(9 << 20)\n"
                           "kept = load(); os._exit(0)'", "--alloc --sample-type inuse_space"),
    "dump": """python3 -ISc 'import time
def rest(): open("printed", "w").close(); time.sleep(600)
rest()' & trap "kill $!" EXIT; until [ -e printed ]; do sleep 0.2; done; sleep 0.5
        for engine in bpf ptrace; do truestack dump --json --engine $engine -p $!; done""",
    "recording of arm64": """perf record -q -N -F 299 -e cpu-clock --call-graph dwarf,2048 \\
        -o own.data -- ./static_shapes 0.3 work >&2 && base64 own.data""",
    "recording of x86-64": """truestack cache add x86_shapes >&2 && rm x86_shapes &&
        truestack report x86.data --format folded""",
}
QUICK = ("shapes", "shapes under ptrace", "python", "descriptor thread-locals",
         "initial thread-locals", "markers", "returns", "kernel returns", "dump",
         "recording of arm64", "recording of x86-64")
STEPS = {
    "python": stepped(f"python3 -S {PROGRAMS}/python/stepped.py"),
    "ruby": stepped(f"ruby --disable-gems {PROGRAMS}/ruby/stepped.rb"),
    **{f"luajit {mode}": stepped(f"luajit {mode} {PROGRAMS}/luajit/stepped.lua")
       for mode in ("-joff", "-jon")},
    **{f"node {tier}": stepped(f"{NODE_STEPS} {tier}", "/dev/null")
       for tier in ("interpreter", "CompileBaseline", "OptimizeFunctionOnNextCall")},
    **{f"java {tier}": java_steps(tier) for tier in java_backtraces.TIERS},
}
LANGUAGES = {"C": C("arm64", 60), "optimised C": C("arm64 optimised", 60), "Go": Go("arm64", 30)}


def built_by_go(source, stripped=False, **environment):
    program = harness.compiled_folder / ("stripped_" * stripped + source.stem)
    run(COMPILERS["go1.19"](), "build", *["-ldflags=-s -w"] * stripped, "-o", program,
        "." if source.is_dir() else source,
        cwd=source if source.is_dir() else ".", timeout=600,
        env={**os.environ, "GOCACHE": str(harness.compiled_folder / "go"), "GOARCH": "arm64",
             "GO111MODULE": "off", **environment})
    return program


def signature_programs(build):
    for name, language in (("in_c", "C"), ("in_fast_c", "optimised C"), ("in_go", "Go")):
        source = harness.compiled_folder / (name + LANGUAGES[language].suffix)
        source.write_text(LANGUAGES[language].source)
        yield (built_by_go(source) if language == "Go" else
               build(source, "-g", "-fsigned-char", "-O2" if "fast" in name else "-O0"))


def x86_recording():
    program = compiled("shapes.c", "-O2", "-pthread", "-static", name="x86_shapes")
    return program, perf_record(program, 0.1, "work", size=2048, name=program.with_name("x86.data"))


@functools.lru_cache(maxsize=None)
def files(suite):
    build, include = functools.partial(cross_compiled,
                                       suite=suite), arm64.root(suite) / "usr/include"
    library, jni = ("-O2", "-shared", "-fPIC"), (f"-I{JDK}/include", f"-I{JDK}/include/linux")
    classes = harness.compiled_folder / "classes"
    run(need(JDK / "bin" / "javac"), "-encoding", "UTF-8", "-d", classes,
        PROGRAMS / "java/Chains.java", PROGRAMS / "java/Plugin.java",
        env={**os.environ, "LC_ALL": "C.UTF-8"})
    run("tar", "-cf", classes.with_suffix(".tar"), "-C", classes, ".")
    values = [build("thread_values.c", *library, "-g", "-DLIBRARY", f"-ftls-model={flag}",
                    f"-Wl,-soname,./{model}.so", name=f"{model}.so")
              for model, flag in (("descriptor", "global-dynamic"), ("initial", "initial-exec"))]
    return [
        arm64.tool("single_step"), classes.with_suffix(".tar"), *values, *x86_recording(),
        *signature_programs(build), built_by_go(PROGRAMS / "labels.go"),
        built_by_go(PROGRAMS / "goroutines.go"),
        *(built_by_go(PROGRAMS / "go_switches", stripped, CGO_ENABLED="1",
                      CC=f"clang {arm64.flags(suite)}") for stripped in (False, True)),
        *(build("thread_values.c", "-O2", "-g", "-Wl,--no-as-needed", each,
                name=f"values_{each.stem}")
          for each in values),
        *(build(f"{name}.c", "-O2", "-g", "-pthread")
          for name in ("shapes", "waiter", "probed", "sdt_forms")),
        build("shapes.c", "-O2", "-pthread", "-static", name="static_shapes"),
        build("python/native.c", *library, f"-I{next(include.glob('python3*'))}", name="python.so"),
        build("ruby/native.c", *library, *(f"-I{path}" for path in include.glob("**/ruby-3*")),
              name="ruby.so"),
        build("lua/native.c", *library, f"-I{include}/lua5.4", name="lua.so"),
        build("luajit/native.c", *library, name="luajit.so"),
        build("node/native.c", *library, name="native.node"),
        build("java/chains.c", *library, *jni, name="libchains.so"),
        build("java/chains.c", "-O2", *jni, name="java_steps")]


def run_in(suite, commands):
    return guest.run(KERNELS[suite], {key: ENVIRONMENT + text for key, text in commands.items()},
                     files(suite), timeout=2400, root=arm64.root(suite))


@pytest.fixture(scope="module", params=["bookworm", pytest.param("trixie", marks=wide)])
def quick(request):
    return {**run_in(request.param, {name: COMMANDS[name] for name in QUICK}),
            "suite": request.param}


@pytest.fixture(scope="module", params=[pytest.param(suite, marks=wide) for suite in KERNELS])
def results(request):
    return run_in(request.param, {name: COMMANDS[name] for name in COMMANDS.keys() - QUICK})


@pytest.fixture(scope="module", params=[pytest.param("bookworm", marks=wide)])
def steps(request):
    return run_in(request.param, STEPS)


def output(results, name):
    assert results[name].returncode == 0, results[name].stderr
    return results[name].stdout


def profile(results, name):
    """As harness.record() gives it."""
    folded, printed = output(results, name).split("\f", 1)
    assert ("using --engine ptrace" not in results[name].stderr), results[name].stderr
    return types.SimpleNamespace(stacks=parse_folded(folded), stdout=printed)


def is_whole(stack):
    return is_complete(stack) and "[unknown]" not in script_names(stack)


def check_whole(stacks, least=0.99):
    found = share(stacks, is_whole)
    print(f"{found:.2%} of {stacks.total()} are whole")
    assert found >= least, "\n".join(f"{count} {';'.join(stack[1:2] + stack[-5:])}" for stack, count
                                     in stacks.most_common() if not is_whole(stack))


@pytest.mark.parametrize("name", ["shapes", "shapes under ptrace"])
def test_leaves_signal_handlers_and_threads(quick, name):
    stacks = profile(quick, name).stacks
    spinning = [stack for stack in stacks if "spin" in stack]
    assert all(map(is_complete, spinning))
    assert {"work", "inner_handler", "thread_main"} <= {frame for stack in spinning
                                                        for frame in stack}
    assert all(stack[1] == "_start" for stack in spinning if "thread_main" not in stack)


def test_waits_and_the_clock_in_the_vdso(results):
    stacks = profile(results, "wall").stacks
    check_whole(stacks)
    assert 0.2 < share(stacks, lambda stack: "nap" in stack and "main" in stack) < 0.8


def test_frames_of_python(quick):
    check_against_backtraces(profile(quick, "python"))


@pytest.mark.parametrize("name", ["python under ptrace", "luajit"])
def test_frames_are_those_of_the_backtrace(results, name):
    check_against_backtraces(profile(results, name))


@pytest.mark.parametrize("name, shown", [
    ("ruby", lambda stack: script_frames(stack)[:-1]),
    ("lua", lambda stack: script_frames(stack)[1:]),
    ("node", script_frames)])
def test_frames_of_ruby_lua_and_node(results, name, shown, request):
    """Ruby's backtraces hide its own files, each version in another way."""
    if name == "ruby" and request.node.callspec.params["results"] == "trixie":
        request.applymarker(pytest.mark.xfail(reason="a fiber's root is unknown", strict=True))

    def compared(frames):
        return tuple(frame.split(" (")[0] if name == "ruby" and ".rb" not in frame.split(" (")[0]
                     and any("<internal" in other for other in frames) else frame
                     for frame in comparable(frames))

    result = profile(results, name)
    result.stdout = "\n".join("\t".join(compared(line.split("\t")))
                              for line in result.stdout.splitlines())
    check_against_backtraces(result, lambda stack: compared(shown(stack)))


@pytest.mark.parametrize("name, spin", [("perl", "main::spin"), ("php", "spin"),
                                        ("php under its JIT", "spin")])
def test_frames_of_perl_and_php(results, name, spin):
    result = profile(results, name)
    check_same(spinning.callers_of(spin, result.stacks), spinning.printed(result.stdout))


def test_who_holds_the_interpreters_lock(results):
    stacks = profile(results, "locks").stacks
    for name in "python3", "ruby":
        assert share(stacks, lambda stack: "[gil=held]" in stack,
                     lambda stack: stack[0] == name and script_frames(stack)) > 0.9
    assert any("[thread=busy]" in stack for stack in stacks)


def test_the_stack_switches_of_go(results):
    stacks = profile(results, "go").stacks
    # The guest's libc has no symbols, so a thread is known by the function that it starts.
    chains = {go_chains.landmarks(frame.replace("thread_main", "start_thread") for frame in stack)
              for stack in stacks if is_complete(stack)}
    assert {chain for chain in chains if not go_chains.is_possible(chain)} == set()
    assert go_chains.CHAINS - chains == set()
    check_whole(stacks, 0.9)


def test_stripped_go_is_named_and_walked_by_its_own_table(results):
    def go_frames(name):
        return {frame.removesuffix(".abi0") for stack in profile(results, name).stacks
                for frame in stack if frame.startswith("main.") and not frame.endswith("_[i]")}

    assert len(go_frames("go") & go_frames("stripped go")) >= 0.8 * len(go_frames("go"))
    check_whole(profile(results, "stripped go").stacks, 0.9)


def test_the_labels_and_the_goroutines_of_go(results):
    assert {stack[1] for stack in profile(results, "go labels").stacks
            if "main.buy" in stack and is_complete(stack)} == {"[route=/buy]"}
    tasks = [task for task in parse_lines(output(results, "goroutines"))
             if task["state"] == "suspended"]
    assert all(is_complete(task["stack"]) for task in tasks)
    assert any("main.main" in task["stack"] for task in tasks) and len(tasks) > 2


def check_java(result, whole):
    pathlib.Path("backtraces").write_text(result.stdout)
    java_backtraces.check_against_backtraces(result.stacks, whole)
    check_whole(result.stacks, whole)


def test_frames_of_java(results):
    check_java(profile(results, "java"), 0.99)


@pytest.mark.parametrize("name", BUSY)
def test_nearly_all_samples_are_whole(results, name):
    stacks = profile(results, f"busy {name}").stacks
    check_whole(stacks)
    assert share(stacks, script_frames) > 0.5


@pytest.mark.parametrize("model", ["descriptor", "initial"])
def test_thread_locals_and_keys(quick, model):
    assert {tuple(re.search(r"\d+", name)[0] for name in script_names(stack))
            for stack in profile(quick, f"{model} thread-locals").stacks
            if "spin" in stack} == {("111213", "14"), ("212223", "24")}


def test_markers(quick):
    assert values_by_marker(parse_lines(output(quick, "markers"))) == FORMS


def test_returns_and_stacks(quick):
    hits = parse_lines(output(quick, "returns"))
    assert hits[0]["args"] == {"text": "on a page of its own"}
    assert [hit["args"]["retval"] for hit in hits if hit["probe"] == "tail%return"] == [20, 30]
    assert all(hit["stack"][0] == "_start" for hit in hits)
    assert [hit["args"] for hit in parse_lines(output(quick, "kernel returns"))][:2] == [
        {"count": 123, "retval": 123}] * 2


@pytest.mark.parametrize("language", LANGUAGES)
def test_no_value_is_wrong(results, language):
    tally = tally_of(LANGUAGES[language], parse_lines(output(results, f"signatures in {language}")))
    print(f"{sum(tally.counts.values())} values, {tally.share('null'):.1%} null")
    assert not tally.wrong, "\n".join(tally.wrong)
    assert tally.share("null") <= 0.5


def test_allocations(results):
    stack, size = profile(results, "allocations").stacks.most_common(1)[0]
    assert script_names(stack) == ("<module>", "load") and 9 << 20 <= size < 10 << 20


def test_dump(quick):
    threads = [json.loads(line) for line in output(quick, "dump").splitlines()]
    assert [(thread["stack"][0], script_names(thread["stack"])) for thread in threads] == [
        ("_start", ("<module>", "rest"))] * 2


def check_recording(folded):
    stacks = parse_folded(folded)
    assert share(stacks, lambda stack: stack[1] == "_start" and "work" in stack,
                 lambda stack: "spin" in stack) == 1


def test_each_machine_unwinds_the_recordings_of_the_other(quick):
    check_recording(output(quick, "recording of x86-64"))
    pathlib.Path("arm64.data").write_bytes(
        run("base64", "-d", input=output(quick, "recording of arm64").encode(),
            text=False).stdout)
    truestack("cache", "add", next(path for path in files(quick["suite"])
                                   if path.name == "static_shapes"))
    check_recording(truestack("report", "arm64.data", "--format", "folded").stdout)


def chains_of(result):
    return {tuple(line.split("\t")) for line in result.stdout.splitlines()}


@pytest.mark.parametrize("name, least", [("python", 0.99), ("ruby", 0.98), ("luajit -joff", 0.99),
                                         ("luajit -jon", 0.99)])
def test_no_instruction_has_a_wrong_chain(steps, name, least):
    result = profile(steps, name)
    seen = {script_names(stack) for stack in result.stacks if is_complete(stack)}
    assert len(seen) > 1 and seen <= chains_of(result), seen - chains_of(result)
    check_whole(result.stacks, least)


@pytest.mark.parametrize("name", [name for name in STEPS if name.startswith("node")])
def test_no_instruction_of_node_skips_a_caller(steps, name):
    stacks = profile(steps, name).stacks
    check_whole(stacks)
    chains = {}
    for stack in filter(is_complete, stacks):
        names = [name for name in script_names(stack) if not name.startswith("[")]
        chains[" ".join(names[names.index("main") + 1:])] = stack[-4:]
    assert {"all maps each leaf", "all texts", "all calledBack"} <= chains.keys()
    assert not {chain: end for chain, end in chains.items() if chain not in CALLS}


@pytest.mark.parametrize("tier", java_backtraces.TIERS)
def test_java_is_right_at_every_instruction(steps, tier):
    check_java(profile(steps, f"java {tier}"), 0.99)


@pytest.mark.parametrize("path", ["usr/lib/aarch64-linux-gnu/libc.so.6", "usr/bin/python3.11"])
def test_rows_agree_with_libdw(path):
    run(SANITIZED.parent / "tests" / "test_unwind_table",
        env={**os.environ, "ROWS_OF": str(arm64.root() / path)})


def test_rows_read_from_code_are_those_of_its_stripped_cfi():
    path = shutil.copy(arm64.root() / "usr/lib/aarch64-linux-gnu/libc.so.6", ".")
    run("llvm-objcopy", "--strip-all", "-R.eh_frame", "-R.eh_frame_hdr", "-R.note.gnu.build-id",
        path, "bare")
    said = run(SANITIZED.parent / "tests" / "check_rows", path, "bare").stdout
    print(said)
    counts = {name: int(count) for name, count in re.findall(r"(\w+)=(\d+)", said)}
    assert counts["wrong"] < 0.001 * counts["right"] and counts["right"] > 3 * counts["unknown"]
