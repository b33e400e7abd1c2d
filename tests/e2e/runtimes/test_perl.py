"""Perl stacks, against what `caller` says."""
import functools
import pathlib
import re
import subprocess

import pytest

from spinning import callers_of, check_backtraces, outline, outlines, printed
from harness import (PROGRAMS, ROOT, anonymous_copy, compiled, conda, is_complete, need, needs_root,
                     record, run, running, script_frames, script_names, share, single_step,
                     truestack)
from releases import altered, from_conda, from_debian, offset_of_constant, slow, wide

pytestmark = needs_root
SCRIPTS = PROGRAMS / "perl"
SPIN = "main::spin"
ROOT_FRAME = "(top level)"
DEBIAN = pathlib.Path("/usr/bin/perl")
DEBIAN_BUILD, NEWEST = "debian", "5.44"
OLDEST, UNTHREADED = *slow("5.26"), *wide("unthreaded")
OTHER_DEBIANS = ["bullseye", "trixie", "sid"]  # 5.32, 5.40 and 5.42
THREADED = [DEBIAN_BUILD, NEWEST, OLDEST, *slow("trixie"),
            *wide("5.30", "5.32", "bullseye", "sid")]


@pytest.fixture(scope="session")
def stripped(tmp_path_factory):
    return anonymous_copy(DEBIAN, tmp_path_factory.mktemp("perl") / "renamed")


@pytest.fixture(params=[DEBIAN_BUILD, NEWEST, OLDEST, UNTHREADED])
def perl(request):
    if request.param == "debian":
        return request.getfixturevalue("stripped")
    if request.param == "unthreaded":
        return run(ROOT / "scripts" / "unthreaded-perl", timeout=900).stdout.strip()
    if request.param in OTHER_DEBIANS:
        return from_debian(request.param, "perl", "perl")
    return from_conda(f"perl={request.param}", "perl", "libperl.so")


@pytest.fixture(autouse=True)
def find_modules(monkeypatch):
    monkeypatch.setenv("PERL5LIB", str(SCRIPTS))


@functools.lru_cache(maxsize=None)
def config(perl, name):
    return run(perl, "-MConfig", "-e", f"print $Config{{{name}}}").stdout


def native_module(perl):
    source = pathlib.Path("Native.c").resolve()
    source.write_text(run(DEBIAN, need("xsubpp"), SCRIPTS / "Native.xs").stdout)
    source.with_name("xlocale.h").touch()  # older ones were configured with a glibc that had one
    defines = re.findall(r"-D\S+", config(perl, "ccflags"))
    return compiled(source, "-shared", "-fPIC", f"-I{config(perl, 'archlibexp')}/CORE",
                    f"-I{source.parent}", *defines)


def is_whole(stack):
    return is_complete(stack) and script_names(stack)[:1] == (ROOT_FRAME,)


def in_interpreter(stack):
    return any(frame.startswith(("perl_run", "perl_parse", "Perl_runops", "Perl_pp_"))
               for frame in stack)


def test_chains(perl):
    result = record("--", perl, PROGRAMS / "chains.pl", 1.6)
    expected = {(ROOT_FRAME, *names[:-1]) for names in printed(result.stdout)}
    assert len(expected) == 8
    assert callers_of(SPIN, result.stacks, script_names) == expected
    frames = {frame for stack in result.stacks for frame in script_frames(stack)}
    assert {f"main::__ANON__ ({PROGRAMS}/chains.pl:30)", f"hidden ({PROGRAMS}/chains.pl)"} <= frames


@pytest.mark.parametrize("perl", [*THREADED, UNTHREADED], indirect=True)
def test_names_files_and_lines(perl):
    check_backtraces(SPIN, perl, SCRIPTS / "callers.pl")


def test_without_bpf(stripped):
    check_backtraces(SPIN, stripped, SCRIPTS / "callers.pl", engine="ptrace")


def test_try_and_defer(stripped):
    check_backtraces(SPIN, stripped, SCRIPTS / "modern.pl")


def test_methods_of_classes():
    check_backtraces(SPIN, conda("perl=5.44") / "perl", "-MSpin", "-Mexperimental=class", "-e", """
        class Point {
            field $x = main::spin();
            ADJUST { main::spin() }
            method norm { main::spin() }
        }
        Point->new->norm""")


def test_debugger_calls_are_hidden(stripped, monkeypatch):
    monkeypatch.setenv("PERL5DB", "package DB; sub DB {} sub sub { &$sub } package main;")
    check_backtraces(SPIN, stripped, "-d", "-MSpin", "-e", "sub work { spin() }\nwork()")


def test_format(stripped):
    pathlib.Path("report.pl").write_text("format STDOUT =\n@*\nspin()\n.\nwrite;\n")
    result = record("--", stripped, "-MSpin", "report.pl")
    assert callers_of(SPIN, result.stacks, script_names) == {(ROOT_FRAME, "main::STDOUT")}


def test_anonymous_subs_are_told_apart(stripped):
    result = record("--", stripped, "-MSpin", "-e", "$_->() for sub { spin() },\nsub { spin() }")
    assert {frames[-1] for frames in callers_of(SPIN, result.stacks)} == {
        "main::__ANON__ (-e:1)", "main::__ANON__ (-e:2)"}


def test_line_of_the_innermost_frame(perl):
    result = record("--lines", "--", perl, "-e", """sub work {
        if (@_) {
            $_[0] = () = ('a' x 30) =~ /a.*a.*a.*a(*FAIL)/;
        }
    } work($found) for 1 .. 300""")
    assert share(result.stacks, lambda stack: "main::work (-e:3)" in script_frames(stack),
                 among=lambda stack: "Perl_regexec_flags" in stack) == 1


def test_callbacks_are_in_order_among_native_frames(perl):
    result = check_backtraces(SPIN, perl, SCRIPTS / "callbacks.pl", native_module(perl))
    found = outlines(SPIN, result.stacks, "native_.*|Perl_sortsv_flags")
    inner = "inner native_call leaf"
    sort = "Perl_sortsv_flags " * (run(perl, "-e", "print $]").stdout >= "5.028")
    assert {text.replace("main::", "").removeprefix("(top level) ") for text in found} == {
        f"plain native_call {inner}",
        f"guarded native_call (eval) {inner}",
        f"text native_eval (eval) {inner}",
        f"multi native_multicall {inner}",
        f"between idle native_multicall native_call {inner}",
        f"catching native_call catcher (eval) {inner}",
        f"catching native_call catcher {inner}",
        f"in_sort {sort}native_call {inner}",
        f"tail {sort}{inner}",
        "crossing native_call " * 50 + "crossing"}


@pytest.mark.parametrize("damage, reason", [("cyclic_stacks", "cyclic frame list"),
                                            ("wild_sub", "a Perl context has no sub")])
def test_damaged_contexts_are_marked(stripped, damage, reason):
    result = record("--", stripped, SCRIPTS / "callbacks.pl", native_module(DEBIAN),
                    f"spin_with_{damage}")
    assert {stack[1] for stack in result.stacks if "native_spin" in stack} == {
        f"[incomplete: {reason}]"}


def test_idle_callback_inside_a_running_one(stripped):
    """Its context has no run loop, so there is one boundary fewer than it seems."""
    check_backtraces(SPIN, stripped, "-MSpin", "-e", """
        sub order { 'a' =~ /(?{ 1 })(??{ bless [] })/ }
        sub text { spin(); 'a' } use overload q("") => \\&text;
        my @sorted = sort order 1, 2""")


def test_forked_workers(perl):
    check_backtraces(SPIN, perl, SCRIPTS / "workers.pl", "forks")


@pytest.mark.parametrize("perl", THREADED, indirect=True)
def test_threads(perl):
    check_backtraces(SPIN, perl, SCRIPTS / "workers.pl", "threads")


def test_time_to_create_a_thread_goes_to_its_creator(stripped):
    result = record("--", stripped, "-Mthreads", "-e",
                    "@data = 1 .. 200000; sub start { async {} } start()->join for 1 .. 5")
    assert share(result.stacks, lambda stack: script_names(stack)[1:2] == ("main::start",),
                 among=lambda stack: "perl_clone" in stack) > 0.95


def test_deep_recursion(stripped):
    check_backtraces(SPIN, stripped, "-MSpin", "-e",
                     "sub down { $_[0] ? down($_[0] - 1) : spin() } down(1000)")


def test_embedded():
    host = compiled("perl/embed.c", "-lperl")
    result = record("--", host, "-MSpin", "-e", "sub handler { eval { spin() } }")
    assert outlines(SPIN, result.stacks, "serve_request") == {
        "serve_request (top level) main::handler (eval)"}


def claiming_version(program, version):
    """A copy whose PL_version says so."""
    at = offset_of_constant(program, "PL_version")

    def change(data):
        assert data[at] == 36
        data[at] = version
    return altered(program, "other", change)


def test_debugging_build():
    check_backtraces(SPIN, need("debugperl"), "-MSpin", "-e", "sub work { spin() }\nwork()")


def test_unknown_version_works_from_its_debuginfo():
    check_backtraces(SPIN, claiming_version(need("debugperl"), 38), "-MSpin", "-e",
                     "sub work { spin() }\nwork()")


def test_version_with_other_ops_is_refused(stripped):
    result = record("--", claiming_version(stripped, 40), "-MSpin", "-e", "spin()")
    assert result.stderr.count("Perl 5.40 does not fit its layouts") == 1
    assert not any(script_frames(stack) for stack in result.stacks)


def test_unknown_version_gets_one_warning_and_native_frames(stripped):
    unknown = claiming_version(stripped, 38)
    result = record("--", "sh", "-c", f"for n in 1 2; do {unknown} -MSpin -e 'spin()'; done")
    assert result.stderr.count("Perl 5.38 has no built-in layouts") == 1
    assert not any(script_frames(stack) for stack in result.stacks)
    assert any("Perl_runops_standard" in stack for stack in result.stacks)


@pytest.mark.parametrize("perl", [DEBIAN_BUILD, OLDEST, *slow(NEWEST)], indirect=True)
def test_every_instruction_has_a_true_stack(perl):
    """Contexts are pushed and popped a member at a time. See steps.pl for the files."""
    calls = {
        ROOT_FRAME: {"loops", "jumps", "leaf", "catches", "sorts", "magic"},
        "catches": {"(eval)"}, "(eval)": {"leaf", "throws", "DESTROY"}, "sorts": {"compares"},
        "magic": {"FETCH", "(eval)"},
        **{name: {"leaf"} for name in ("loops", "compares", "FETCH", "DESTROY")}}
    seen = {}
    for stack in single_step("--", perl, SCRIPTS / "steps.pl", steps=100000):
        assert is_complete(stack)
        names = [name.removeprefix("main::") for name in script_names(stack)]
        if stack[-1] == "perl_run" or "longjmp" in stack[-1]:
            continue  # `die` leaves the run loop, and another is started
        assert script_frames(stack)[0] == f"{ROOT_FRAME} (top)", stack
        for frame, name, caller in zip(script_frames(stack)[1:], names[1:], names):
            seen.setdefault(caller, set()).add(name)
            assert frame.endswith(f" ({caller if name == '(eval)' else name})"), stack
        order = outline(stack, "Perl_call_sv|Perl_sortsv_flags")
        assert not re.search("(FETCH|DESTROY|compares) Perl_|Perl_.*::(magic|sorts)", order), stack
    assert seen == calls


def test_real_program(stripped):
    pages = [run(DEBIAN, f"-M{name}", "-e", f"print $INC{{'{name.replace('::', '/')}.pm'}}").stdout
             for name in ("Math::BigInt", "Math::BigFloat", "Getopt::Long", "CPAN")]
    arguments = [word for page in pages for word in (page, "page.3")]
    result = record("--", stripped, need("pod2man"), *arguments)
    assert share(result.stacks, is_whole, among=in_interpreter) >= 0.99
    assert share(result.stacks, lambda stack: "Pod::Man::parse_file" in script_names(stack)) > 0.5


def test_short_script(perl):
    result = record("--", perl, "-MTime::HiRes=clock", "-e",
                    "sub work { 1 while clock() < 0.1 } work()", rate=4999)
    assert share(result.stacks, is_whole, among=in_interpreter) >= 0.99
    assert share(result.stacks, lambda stack: "main::work" in script_names(stack)) > 0.5


@pytest.mark.parametrize("perl", [NEWEST], indirect=True)
def test_a_foreseen_library_needs_no_word_from_user_space(perl):
    """truestack stands still while the script starts, and calls a module that it has not seen."""
    script = (f"kill -STOP $PPID; {perl} -MTime::HiRes=clock -e "
              "'sub work { 1 while clock() < 0.1 } work(); kill CONT, $ARGV[0]; sleep 1' $PPID")
    stacks = record("--", "sh", "-c", script, rate=499).stacks
    assert share(stacks, lambda stack: is_whole(stack) and "main::work" in script_names(stack),
                 among=lambda stack: any("HiRes_clock" in frame for frame in stack)) == 1


def test_a_script_that_a_shell_starts_is_whole_from_its_first_sample():
    result = record("--", "sh", "-c", "pod2man /usr/share/perl/5.36/Pod/Man.pm page.3", rate=4999)
    assert share(result.stacks, is_whole, among=in_interpreter) >= 0.99


def test_dump(stripped):
    with running(stripped, "-e", "sub waits { syswrite STDOUT, 1; 1 while 1 } waits()",
                 stdout=subprocess.PIPE) as process:
        process.stdout.read(1)
        assert re.search(r"main::waits.*\(top level\)", truestack("dump", "-p", process.pid).stdout,
                         re.DOTALL)
