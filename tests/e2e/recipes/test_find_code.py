"""find_code(), function_start(), function_end() and name_code(), on a stripped program."""
import pathlib
import re

import pytest

from harness import record, run, script_names, truestack

SOURCE = r"""
#include <time.h>
__attribute__((noinline)) static void spin(void) {
    __asm__ volatile("movabs $0x1122334455667788, %%rax; mov $100000, %%ecx;"
                     "1: dec %%ecx; jnz 1b;"
                     "movabs $0x1122334455667799, %%rax; mov $100000, %%ecx;"
                     "2: dec %%ecx; jnz 2b" ::: "rax", "rcx");
}
int main(void) { while (clock() < CLOCKS_PER_SEC / 5) spin(); }
"""
FIRST = 'find_code("48 b8 ?? 77 66 55 44 33 22 11")'


@pytest.fixture(autouse=True)
def program():
    pathlib.Path("spin.c").write_text(SOURCE)
    run("gcc", "-O2", "spin.c", "-o", "named")
    run("strip", "named", "-o", "spin")


def recipe(body):
    pathlib.Path("own.recipe").write_text(
        f'runtime own {{ match text "\\x01"; when !{FIRST} {{ unsupported(); }} {body} }}')
    return "own.recipe"


def test_code_is_found_by_its_bytes():
    own = recipe(f"""const first = {FIRST};
        const second = find_code("48 b8 ?? 77", first + 1);
        const start = (u64)function_start(second);
        const size = function_end(first) - function_start(first);
        const none = !find_code("48 b8 88 77", second) && !function_start(0);
        name_code("one", first, second);
        name_code("two", second, second + 16);
        name_code("two", second + 16, function_end(first));
        frames one, two {{
            yield(name: concat(in_function(one) ? "one" : "two", " ", start, " ", size, " ", none));
        }}""")
    start, size = re.search(r"(\w+) (\w+) t spin", run("nm", "-S", "named").stdout).groups()
    result = record("--recipe", own, "--", "./spin")
    assert set(map(script_names, result.stacks)) - {()} == {
        (f"{name} {int(start, 16)} {int(size, 16)} 1",) for name in ("one", "two")}
    assert "warning" not in result.stderr  # the other files that match are left in silence


@pytest.mark.parametrize("body, message", [
    ('when find_code("4") {}', "bytes in hex"),
    ('when find_code("?? 48") {}', "the first cannot be ??"),
    (f'when find_code("{"90" * 129}") {{}}', "up to 128 bytes"),
    (f'name_code("f", {FIRST}, {FIRST});', "is not a stretch of"),
    (f'name_code("f", {FIRST}, {FIRST} + (1 << 30));', "is not a stretch of"),
    ('frames * { name_code("f", 1, 2); }', "belongs among the declarations")])
def test_a_mistake_is_explained(body, message):
    assert message in truestack("recipe", "check", recipe(body), "-x", "spin", status=1).stderr
