"""Interpreters of many versions, stripped as their users have them."""
import functools
import pathlib
import shlex
import tempfile

import pytest

import harness
from harness import conda, need, run


def slow(*names):
    return [pytest.param(name, marks=pytest.mark.slow) for name in names]


def wide(*names):
    return [pytest.param(name, marks=pytest.mark.wide) for name in names]


def new_folder():
    return pathlib.Path(tempfile.mkdtemp(dir=harness.compiled_folder))


def launcher(name, *command):
    """A program that becomes the command, with its own arguments added."""
    script = new_folder() / name
    script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    script.chmod(0o755)
    if command[0] in harness.of_other_releases:
        harness.of_other_releases[script] = (*harness.of_other_releases[command[0]], *command[1:])
    return script


def debian_folder(suite, package):
    need("apt-get")
    return harness.debian_root(suite, *package.split())


@functools.lru_cache(maxsize=None)
def from_debian(suite, package, program):
    """Runs a program of another Debian release, with that release's libraries."""
    folder = debian_folder(suite, package)
    script = launcher(program, folder / "run", program)
    harness.of_other_releases[script] = folder / "usr", f"/usr/bin/{program}"
    return script


@functools.lru_cache(maxsize=None)
def from_conda(package, program, library=None):
    """A program of conda-forge, without the symbols of it and of the libraries that match."""
    home, copy = conda(package).parent, new_folder()
    run("cp", "-RsT", home, copy)
    for path in [copy / "bin" / program, *(copy.glob(f"lib/**/{library}") if library else [])]:
        original = path.resolve()
        path.unlink()
        run("strip", "-o", path, original)
    return copy / "bin" / program


def altered(program, name, change):
    """A copy with change(bytearray) made, which no build id ties to the original."""
    data = bytearray(pathlib.Path(program).read_bytes())
    change(data)
    copy = pathlib.Path(name).resolve()
    copy.write_bytes(data)
    copy.chmod(0o755)
    run("objcopy", "-R", ".note.gnu.build-id", "-R", ".gnu_debuglink", copy)
    return copy


def offset_of_constant(program, symbol):
    """Read-only data has its offset in the file as its address."""
    return next(int(line.split()[0], 16) for line in run("nm", "-D", program).stdout.splitlines()
                if line.endswith(f" R {symbol}"))
