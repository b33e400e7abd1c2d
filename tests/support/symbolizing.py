"""Asks truestack's library, and other tools, for the names of a file's addresses."""
import collections
import os
import re

from harness import SANITIZED, need, run

SYMBOLIZE = SANITIZED.parent / "tests" / "symbolize"
UNKNOWN = [("??", "??", 0)]

Symbol = collections.namedtuple("Symbol", "address size")


def ask(path, *questions, root=None, **options):
    """Runs tests/tools/symbolize.c. The result also has .answers, a list of fields for each."""
    result = run(SYMBOLIZE, *(["--root", root] if root else []), path,
                 input="".join(f"{question}\n" for question in questions), **options)
    result.answers = [line.rstrip("\t").split("\t") for line in result.stdout.splitlines()]
    return result


def frames_in(fields):
    return [(fields[i], os.path.normpath(fields[i + 1]), int(fields[i + 2]))
            for i in range(0, len(fields), 3)]


def frames_at(path, addresses, **options):
    """For each address, (function, file, line) of each frame, outermost first."""
    return [frames_in(fields) for fields in ask(path, *map(hex, addresses), **options).answers]


def llvm_frames_at(path, addresses, names="short"):
    text = run(need("llvm-symbolizer"), f"--obj={path}", f"--functions={names}",
               input="".join(f"{address:#x}\n" for address in addresses)).stdout
    return [[(function, os.path.normpath(file), int(line))
             for function, file, line in re.findall(r"(.*)\n(.*):(\d+):\d+", block)][::-1]
            for block in text.strip().split("\n\n")]


def functions_of(path):
    """The functions that state a size, by name."""
    rows = (line.split() for line in run("nm", "-S", "--defined-only", path).stdout.splitlines())
    return {row[3]: Symbol(int(row[0], 16), int(row[1], 16))
            for row in rows if len(row) == 4 and row[2] in "tTW"}


def addresses_in(symbols, step=1):
    return sorted({address for symbol in symbols
                   for address in range(symbol.address, symbol.address + symbol.size, step)})


def id_of(path):
    return ask(path, "id").answers[0][0]


def stripped_copy(path, name):
    run("strip", "-o", name, path)
    return os.path.abspath(name)
