"""Stacks through the code that PCRE2 compiles regular expressions to."""
import pytest

from harness import compiled, conda, is_complete, need, needs_root, record, share, single_step

REGEX = "[compiled regex]"
PHP = r"""function count_dates($text) { return preg_match_all('/\d{4}-\d\d-\d\d|[a-z]+@/', $text); }
$text = str_repeat('sent on 2031-01-02 by nobody ', 9999);
for ($i = 0; $i < 600; $i++) count_dates($text);"""


def program():
    return compiled("regex.c", "-O2", "-lpcre2-8")


def callers_of_regex(stacks):
    """Of the program's own functions. No generated code may be left over."""
    for stack in stacks:
        assert is_complete(stack) and "[generated code]" not in stack, stack
    return {tuple(frame for frame in stack
                  if frame in ("_start", "main", "shallow", "deep", REGEX, "callout"))
            for stack in stacks if REGEX in stack}


EXPECTED = {("_start", "main", caller, REGEX, *inner)
            for caller in ("shallow", "deep") for inner in ((), ("callout",))}


@pytest.mark.parametrize("engine", [pytest.param("bpf", marks=needs_root), "ptrace"])
def test_stacks_are_whole(engine):
    stacks = record("--engine", engine, "--", program(), 0.4, rate=2999).stacks
    assert callers_of_regex(stacks) == EXPECTED


@pytest.mark.parametrize("library", [
    None, pytest.param(lambda: conda("php=8.5").parent / "lib", marks=pytest.mark.slow)])
def test_it_is_right_at_every_instruction(library, monkeypatch):
    if library:
        monkeypatch.setenv("LD_PRELOAD", str(library() / "libpcre2-8.so.0"))
        monkeypatch.setenv("ASAN_OPTIONS", "verify_asan_link_order=0")
    assert callers_of_regex(single_step("--", program(), 0, steps=100000)) == EXPECTED


@needs_root
@pytest.mark.parametrize("php", [
    lambda: need("php"), pytest.param(lambda: conda("php=8.0") / "php", marks=pytest.mark.slow)],
    ids=["shared", "bundled"])
def test_php(php):
    stacks = record("--", php(), "-n", "-r", PHP).stacks
    assert share(stacks, is_complete) >= 0.99
    assert share(stacks, lambda stack: REGEX in stack) > 0.3
    assert share(stacks, lambda stack: {"php_pcre_match_impl", "__libc_start_main"} <= set(stack),
                 among=lambda stack: REGEX in stack) >= 0.99
