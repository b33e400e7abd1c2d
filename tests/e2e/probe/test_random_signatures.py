"""`$params` and `$retval` of functions with random signatures are right, or else null.

`pytest -rP` shows the share that is null. SIGNATURE_SEED gives other functions.
"""
import os
import pathlib
import re

import pytest

from compilers import build
from harness import needs_root
from probing import trace
from signatures import NOTHING, C, Cxx, Go, Rust, Tally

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
    tally, seen = Tally(), set()
    for hit in result.hits:
        name = re.search(r"fn\d+_", hit["probe"])[0]
        call, is_return = language.calls[name], hit["probe"].endswith("%return")
        if re.search(r"\.(func|deferwrap)\d|\[int\]", hit["probe"]):
            continue  # Go's wrappers
        seen.add((name, is_return))
        if is_return and call.result is not NOTHING:
            tally.compare(f"{name} $retval", hit["args"]["retval"], call.result)
        elif not is_return:
            # rustc forgets some names, and then the parameter goes by its position.
            shown = {f"p{int(key[3:]) - 1}" if key.startswith("arg") else key: value
                     for key, value in hit["args"].items()}
            assert shown.keys() <= call.parameters.keys(), name
            for key, expected in call.parameters.items():
                tally.compare(f"{name} {key}", shown.get(key), expected)
    print(f"{compiler} {'optimised' if optimised else 'unoptimised'} {' '.join(flags)}: {count} "
          f"functions, {sum(tally.counts.values())} values, {len(tally.wrong)} wrong, null: "
          f"{tally.share('null float'):.1%} floats and {tally.share('null'):.1%} others")
    assert not tally.wrong, "\n".join(tally.wrong)
    assert len(seen) == 2 * count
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
