"""What the tests of trace, list and probe share."""
import json
import pathlib
import shutil

import pytest

from harness import compiled, run, truestack

# What sdt_forms.c prints for each of its markers.
FORMS = {
    "constant": [5, -9], "narrow": [-3, 65535], "offset": [4242], "symbol": [-77],
    "symbol_offset": [4242], "indexed": [30], "thread_local": [99], "floating": [2.5],
    "twelve": list(range(1, 13)), "guarded": [7],
}


def parse_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def trace(*arguments, **options):
    """Runs `truestack trace`. The result also has .hits, and .args with each one's arguments."""
    result = truestack("trace", "--json", "-o", "hits.json", *arguments, **options)
    result.hits = parse_lines(pathlib.Path("hits.json").read_text())
    result.args = [hit.get("args") for hit in result.hits]
    return result


def values_by_marker(hits):
    return {hit["probe"].split(":")[1]: list(hit["args"].values()) for hit in hits}


def forms(*flags, cc="gcc"):
    """Debian keeps sys/sdt.h among the 64-bit headers, though it serves any architecture."""
    return compiled("sdt_forms.c", *flags, "-idirafter", "/usr/include/x86_64-linux-gnu", cc=cc)


def probed(*flags, cc="gcc"):
    return compiled("probed.c", "-g", *(flags or ["-O2"]), cc=cc)


def looper():
    return compiled("probed_loop.c", "-O2", "-g", "-pthread")


def copy_of(pattern, name=None):
    """Probes go in a copy, which no other process on the machine has mapped."""
    source = next(pathlib.Path("/").glob(pattern.lstrip("/")), None) or pytest.skip(
        f"needs {pattern}")
    return pathlib.Path(shutil.copy(source, name or source.name)).resolve()


def stripped(program):
    run("strip", "-o", "stripped", program)
    return pathlib.Path("stripped").resolve()
