"""The built-in layouts, against what the compiler makes of each interpreter's own headers.

This also covers builds that cannot be installed, but have the same headers with other macros.
"""
import pathlib
import re

import pytest

from harness import ROOT, conda, need, run, truestack

pytestmark = pytest.mark.wide


def members_of(layout):
    """(type, member) for each member that has an offset, and (type, None) for a stated size."""
    text = re.sub(r"//.*", "", (ROOT / "recipes" / "layouts" / layout).read_text())
    while (plainer := re.sub(r"\([^()]*\)", "0", text)) != text:
        text = plainer
    found, open_types = set(), []
    for head, is_end, name in re.findall(
            r"((?:struct|union) (?:\w+ )*\{)"
            r"|(?:(\} ?\*?)|@[\d.]+ [\w ]+?[ *]+)(\w*)(?:\[\w+\]| : \d+)?;",
            text):
        if head:
            open_types.append((head, []))
        elif not is_end:
            open_types[-1][1].append(name)
        elif open_types:
            head, members = open_types.pop()
            if open_types:
                open_types[-1][1].extend([name] if "*" in is_end else
                                         [f"{name}.{member}" for member in members])
            else:
                whole = name or " ".join(head.split()[:2])
                found |= {(whole, member) for member in members + [None] * (" size " in head)}
    return sorted(found, key=str)


def offsets(members, declarations, binary):
    """Those that the declarations give, or else the binary's DWARF."""
    values = ', " ", '.join(
        f"has_member({whole}, {member}) ? (long)offsetof({whole}, {member}) : -1" if member else
        f"has_type({whole}) ? (long)sizeof({whole}) : -1" for whole, member in members)
    pathlib.Path("offsets.recipe").write_text(
        f'runtime offsets {{ match symbol "main"; {declarations} '
        f'unsupported("<", {values}, ">"); }}')
    said = truestack("recipe", "check", "offsets.recipe", "-x", binary, status=None).stderr
    numbers = re.search(r"<([-\d ]+)>", said)
    assert numbers, said
    return {member: int(number) for member, number in zip(members, numbers[1].split())
            if number != "-1"}


def check_layout(runtime, constants, source, *flags, at_least):
    run(need("gcc"), "-w", "-g", "-fno-eliminate-unused-debug-types", "-shared", "-fPIC", *flags,
        "-xc", "-", "-o", "headers", input=source + "\nint main(void) {}")
    members = members_of(f"{runtime}.layout")
    declarations = "".join(f"const {name} = {int(value)};" for name, value in constants.items())
    real = offsets(members, "", "headers")
    run("strip", "-g", "headers")
    own = offsets(members, f'{declarations} include "layouts/{runtime}.layout";', "headers")
    shared = own.keys() & real.keys()
    assert {key: (own[key], real[key]) for key in shared if own[key] != real[key]} == {}
    assert len(shared) >= at_least


@pytest.mark.parametrize("minor, is_free_threaded", [
    *((minor, False) for minor in range(8, 16)), *((minor, True) for minor in range(13, 16))])
def test_python(minor, is_free_threaded):
    include = conda(f"python=3.{minor}").parent / "include" / f"python3.{minor}"
    headers = ["Python.h", "frameobject.h", "pycore_pystate.h"] + [
        f"pycore_{name}.h" for name, since in [("interp", 9), ("frame", 11), ("interpframe", 14)]
        if minor >= since]
    constants = {"version": 300 + minor, "is_free_threaded": is_free_threaded,
                 "has_bytecode_copies": is_free_threaded and minor >= 14}
    check_layout("python", constants, "".join(f"#include <{name}>\n" for name in headers),
                 "-DPy_BUILD_CORE", *["-DPy_GIL_DISABLED"] * is_free_threaded,
                 *(f"-I{include}/{folder}" for folder in ("", "internal", "internal/mimalloc")),
                 at_least=25)


@pytest.mark.parametrize("threaded", [True, False])
@pytest.mark.parametrize("version", [26, 30, 32, 44])
def test_perl(version, threaded):
    run("cp", "-RL", next(conda(f"perl=5.{version}").parent.glob("lib/**/CORE")), ".")
    pathlib.Path("CORE/xlocale.h").touch()  # older ones were configured with a glibc that had one
    if not threaded:
        run("sed", "-i", "-E", r"/define\s+(USE_I?THREADS|USE_REENTRANT_API|MULTIPLICITY)\b/d",
            "CORE/config.h")
    check_layout("perl", {"version": version, "threaded": threaded},
                 "#include <EXTERN.h>\n#include <perl.h>", "-ICORE", "-DPERL_CORE", "-D_GNU_SOURCE",
                 at_least=40)


@pytest.mark.parametrize("flags", [[], ["-DZTS", "-DPTHREADS"]])
@pytest.mark.parametrize("version", ["7.4", "8.0", "8.1", "8.5"])
def test_php(version, flags):
    include = conda(f"php={version}").parent / "include" / "php"
    check_layout("php", {"version": version.replace(".", "0")},
                 "#include <php.h>\n#include <zend_generators.h>", "-D_GNU_SOURCE", *flags,
                 *(f"-I{include}/{folder}" for folder in ("", "main", "Zend", "TSRM")), at_least=20)


@pytest.mark.parametrize("version", ["2.7", "3.1", "3.2"])
def test_ruby(version):
    """These have a header for their JIT compiler, which describes the whole VM."""
    header, = conda(f"ruby={version}").parent.glob("include/**/rb_mjit_min_header*")
    check_layout("ruby", {"version": version.replace(".", "0")}, f'#include "{header}"',
                 at_least=30)
