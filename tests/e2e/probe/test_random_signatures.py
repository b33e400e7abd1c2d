"""`$params` and `$retval` of functions with random signatures are right, or else null.

`pytest -rP` shows the share that is null. SIGNATURE_SEED gives other functions.
"""
import os
import pathlib

import pytest

from compilers import build
from harness import needs_root
from probing import trace
from signatures import C, Cxx, Go, Rust, tally_of

pytestmark = needs_root

LANGUAGES = {"gcc": C, "clang": C, "g++": Cxx, "clang++": Cxx, "rust1.63": Rust, "rust": Rust,
             "go1.19": Go, "go1.26": Go}
# Of the values that are not floats. An optimiser drops those that a function does not use.
MOST_NULL = {False: 0.25, True: 0.5}


def check(compiler, optimised, count, *flags):
    seed = f"{os.environ.get('SIGNATURE_SEED', 1)} {compiler} {optimised} {count}"
    language = LANGUAGES[compiler](seed, count)
    source = pathlib.Path("program" + language.suffix)
    source.write_text(language.source)
    program = build(compiler, source, optimised, *flags)
    glob = "main.*fn[0-9]*" if isinstance(language, Go) else "fn[0-9]*_"
    result = trace("-x", program, f"{glob} $params", f"{glob}%return $retval", "--", program,
                   timeout=600)
    tally = tally_of(language, result.hits)
    print(f"{compiler} {'optimised' if optimised else 'unoptimised'} {' '.join(flags)}: {count} "
          f"functions, {sum(tally.counts.values())} values, {len(tally.wrong)} wrong, null: "
          f"{tally.share('null float'):.1%} floats and {tally.share('null'):.1%} others")
    assert not tally.wrong, "\n".join(tally.wrong)
    assert tally.share("null") <= MOST_NULL[optimised]
    assert result.stderr.count("will be null") <= 2  # one warning for each spec


@pytest.mark.parametrize("compiler, optimised", [
    ("gcc", False), ("clang++", True), ("rust1.63", False), ("rust1.63", True), ("go1.19", True)])
def test_a_few(compiler, optimised):
    check(compiler, optimised, 12)


@pytest.mark.slow
@pytest.mark.parametrize("optimised", [False, True])
@pytest.mark.parametrize("compiler", LANGUAGES)
def test_two_thousand(compiler, optimised):
    check(compiler, optimised, 125)
