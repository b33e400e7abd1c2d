"""PHP stacks, against what debug_backtrace() says."""
import functools
import json
import os
import pathlib
import re
import signal
import socket
import struct
import subprocess
import textwrap

import pytest

from spinning import callers_of, check_backtraces, outlines, printed
from harness import (PROGRAMS, ROOT, TRUESTACK, is_complete, need, needs_root, parse_folded, record,
                     run, running, script_frames, script_names, share, single_step, truestack,
                     wait_until)
from releases import altered, from_conda, from_debian, launcher, slow, wide

pytestmark = needs_root
SCRIPTS = PROGRAMS / "php"
SPIN = "spin"
OTHER_DEBIANS = {"bullseye": "php7.4", "trixie": "php8.4"}
FROM_8_1 = ["debian", "8.5", *slow("trixie"), *wide("8.1", "thread-safe")]
FROM_8_0 = [*FROM_8_1, *wide("8.0")]
OPCACHE = ("-d", "opcache.enable_cli=1", "-d", "opcache.file_update_protection=0")

only_some = functools.partial(pytest.mark.parametrize, "php", indirect=True)
every_version = only_some([*FROM_8_0, *slow("7.4"), *wide("bullseye")])


@pytest.fixture(params=["debian", "8.5"])
def php(request):
    build = request.param
    if build == "debian":
        return need("php8.2")
    if build in OTHER_DEBIANS:
        return from_debian(build, f"{OTHER_DEBIANS[build]}-cli", OTHER_DEBIANS[build])
    if build == "thread-safe":
        return run(ROOT / "scripts" / "thread-safe-php", timeout=900).stdout.strip()
    return from_conda(f"php={build}", "php")


def with_extension(php, name, title):
    if title in run(php, "-m").stdout.splitlines():
        return php
    return launcher("php", php, "-d", f"{'zend_' * (name == 'opcache')}extension={name}")


def with_opcache(php):
    return with_extension(php, "opcache", "Zend OPcache"), *OPCACHE


def with_jit(php, kind):
    eager = [f"-dopcache.jit_hot_{what}=1" for what in ("loop", "func", "return", "side_exit")]
    return *with_opcache(php), f"-dopcache.jit={kind}", "-dopcache.jit_buffer_size=16M", *eager


def has_root(stack):
    return script_names(stack)[:1] == ("{main}",)


def in_interpreter(stack):
    return "zend_execute" in stack or "execute_ex" in stack or script_frames(stack)


@every_version
def test_names_files_and_lines(php):
    result = check_backtraces(SPIN, php, SCRIPTS / "callers.php")
    found = outlines(SPIN, result.stacks, "zend_(?:call_function|generator_resume)|execute_ex")
    assert {text.replace("Shop\\", "").removeprefix("{main} ") for text in found} >= {
        "Cart::total",
        "usort zend_call_function compare",
        "zend_generator_resume outer middle inner",
        "zend_call_function Guard::__destruct"}


def test_without_bpf():
    check_backtraces(SPIN, need("php8.2"), SCRIPTS / "callers.php", engine="ptrace")


@only_some(FROM_8_1)
def test_fibers(php):
    check_backtraces(SPIN, php, SCRIPTS / "fibers.php")


def test_with_opcache(php):
    check_backtraces(SPIN, *with_opcache(php), SCRIPTS / "callers.php")


each_jit = pytest.mark.parametrize("kind", ["tracing", *slow("function")])


@each_jit
@only_some(FROM_8_0)
def test_frames_under_the_jit_are_those_of_the_backtrace(php, kind):
    stacks = check_backtraces(SPIN, *with_jit(php, kind), SCRIPTS / "callers.php").stacks
    assert share(stacks, lambda stack: stack[-1] == "[generated code]",
                 among=lambda stack: SPIN in script_names(stack)) > 0.5
    assert "{main} usort zend_call_function Shop\\compare" in outlines(
        SPIN, stacks, "zend_call_function|execute_ex")


@each_jit
@only_some(["debian", *slow("trixie", "8.5")])
def test_busy_jit_code_has_only_true_and_whole_stacks(php, kind):
    stacks = check_busy_program(*with_jit(php, kind))
    assert share(stacks, lambda stack: "[generated code]" in stack) > 0.5


def test_deep_recursion(php):
    check_backtraces(SPIN, php, "-r", f"""require '{SCRIPTS}/spin.php';
        function cross($n) {{ $n ? array_map('down', [$n - 1]) : spin(); }}
        function down($n) {{ $n % 10 ? down($n - 1) : cross($n); }}
        down(1000);""")


@only_some(["debian", "8.5", *slow("trixie"), *wide("bullseye", "thread-safe")])
def test_line_of_the_innermost_frame(php):
    """Arithmetic on integers does not save the instruction: only a register has it."""
    result = record("--lines", "--", php, "-r", """function work() {
        for ($i = 0; $i < 20000000; $i++);
        for ($i = 0; $i < 20000000; $i++);
    } work();""")
    for line in (2, 3):
        assert share(result.stacks, lambda stack: script_frames(stack)[-1].endswith(f":{line})"),
                     among=lambda stack: "work" in script_names(stack)) > 0.1


@only_some(["debian", "8.5", *wide("bullseye", "trixie")])
def test_busy_program_has_only_true_and_whole_stacks(php):
    check_busy_program(php)


def check_busy_program(*php):
    """It runs for long enough that the JIT's few milliseconds of compiling hardly count."""
    result = record("--", *php, SCRIPTS / "busy.php", 20000, rate=4999)
    assert share(result.stacks, has_root, among=in_interpreter) >= 0.99
    # PCRE compiles patterns to machine code, where the native walk stops.
    assert share(result.stacks, is_complete,
                 among=lambda stack: "preg_split" not in script_names(stack)) >= 0.99
    calls = {
        "{main}": {"index", "file_get_contents", "Word::__destruct"},
        "index": {"all_words", "check", "array_map", "array_keys", "usort", "serialize",
                  "Word::__destruct"},
        "all_words": {"words"}, "words": {"preg_split", "strtolower"},
        "check": {"Exception::__construct"}, "array_map": {"make"}, "make": {"Word::__construct"},
        "usort": {"by_count"}, "by_count": {"strcmp"}}
    for stack in result.stacks:
        names = script_names(stack)
        assert all(callee in calls[caller] for caller, callee in zip(names, names[1:])), stack
    return result.stacks


@only_some(["debian", "8.5", *slow("7.4"), *wide("8.0")])
def test_every_instruction_has_a_true_stack(php):
    source = (SCRIPTS / "steps.php").read_text().splitlines()
    calls = {
        "{main}": {"maps", "iterates", "catches", "evaluates", "posix_kill", "getmypid"},
        "evaluates": {"eval"},
        "maps": {"array_map"}, "array_map": {"mapped", "Guard::__destruct"},
        "iterates": {"outer", "leaf"}, "outer": {"inner"}, "catches": {"throws", "leaf"},
        **{name: {"leaf"} for name in ("mapped", "Guard::__destruct", "inner", "eval")}}
    seen = {}
    for stack in single_step("--lines", "--", php, SCRIPTS / "steps.php", steps=50000):
        assert is_complete(stack) and has_root(stack), stack
        names = script_names(stack)
        for caller, name in zip(names, names[1:]):
            seen.setdefault(caller, set()).add(name)
        for name, line in re.findall(r"(\w+) \(\S+:(\d+)\)", " ".join(script_frames(stack))):
            assert f"function {name}(" in source[int(line) - 1], stack
    assert seen == calls


def fastcgi_get(path, script):
    """The body of the response to one request."""
    def packet(kind, content):
        return struct.pack(">BBHHxx", 1, kind, 1, len(content)) + content

    begin, parameters, stdin, stdout = 1, 4, 5, 6
    pairs = b"".join(struct.pack(">II", len(key) | 1 << 31, len(value) | 1 << 31) + key + value
                     for key, value in [(b"SCRIPT_FILENAME", bytes(script)),
                                        (b"REQUEST_METHOD", b"GET")])
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(path)
        server.sendall(packet(begin, b"\0\1" + bytes(6)) + packet(parameters, pairs) +
                       packet(parameters, b"") + packet(stdin, b""))
        response, stream = b"", server.makefile("rb")
        while header := stream.read(8):
            _, kind, _, size, padding = struct.unpack(">BBHHBx", header)
            response += stream.read(size + padding)[:size] * (kind == stdout)
    return response.decode().split("\r\n\r\n", 1)[1]


def test_fpm_workers():
    pathlib.Path("fpm.conf").write_text(textwrap.dedent("""
        [global]
        pid = fpm.pid
        error_log = fpm.log
        [pool]
        user = root
        listen = fpm.socket
        pm = static
        pm.max_children = 2
        pm.max_requests = 1"""))
    fpm = [need("php-fpm8.2"), "-F", "-R", "-p", pathlib.Path.cwd(), "-y", "fpm.conf"]
    with running(TRUESTACK, "record", "-F", 999, "--lines", "-o", "out.folded", "--", *fpm) as both:
        wait_until(pathlib.Path("fpm.socket").exists)
        # The third is served by a worker that replaces one of the first two.
        output = "".join(fastcgi_get("fpm.socket", SCRIPTS / name)
                         for name in ("fibers.php", "fibers.php", "callers.php"))
        os.kill(int(pathlib.Path("fpm.pid").read_text()), signal.SIGQUIT)
        assert both.wait() == 0
    assert callers_of(SPIN, parse_folded(pathlib.Path("out.folded").read_text())) == printed(output)


def claiming(api, release):
    def change(data):
        data[:] = data.replace(b"API20220829", api).replace(b"PHP/8.2", release)
    return altered(need("php8.2"), "other", change)


def test_layouts_that_do_not_fit_give_no_frames():
    """The script calls no internal function, whose layout is the same in both versions."""
    stacks = record("--", claiming(b"API20230831", b"PHP/8.3"), "-n", "-r",
                    "function spin() { for ($i = 0; $i < 20000000; $i++); } spin();").stacks
    assert share(stacks, is_complete, among=lambda stack: "execute_ex" in stack) < 0.1
    assert not any(script_frames(stack) for stack in stacks)


def test_unknown_version_gets_one_warning_and_native_frames():
    result = record("--", claiming(b"API20990101", b"PHP/9.9"), "-n", "-r",
                    f"require '{SCRIPTS}/spin.php'; spin();")
    assert len(re.findall(r"PHP 9\.9\S* has no built-in layouts", result.stderr)) == 1
    assert not any(script_frames(stack) for stack in result.stacks)
    assert any("execute_ex" in stack for stack in result.stacks)


def test_trace(php):
    truestack("trace", "-x", php, "zend_sort", "--stack", "--json", "-o", "hits.json", "--", php,
              "-r", "function sorts($list) { usort($list, 'strcmp'); }\nsorts(['b', 'a']);")
    hits = pathlib.Path("hits.json").read_text().splitlines()
    stacks = [script_names(json.loads(hit)["stack"]) for hit in hits]
    assert [set(names) for names in stacks if names] == [{"{main}", "sorts", "usort"}]


def test_dump(php):
    with running(php, "-r", "function waits() { echo 1; sleep(100); } waits();",
                 stdout=subprocess.PIPE) as process:
        process.stdout.read(1)
        assert re.search(r"waits.*\{main\}", truestack("dump", "-p", process.pid).stdout, re.DOTALL)
