"""Builds one source file of C, C++, Go or Rust, with debuginfo."""
import os
import pathlib

import harness
from harness import conda, need, run

# Debian's are the oldest that are tested, and conda-forge's the newest.
COMPILERS = {
    "go1.19": lambda: need("/usr/lib/go-1.19/bin/go"),
    "go1.26": lambda: conda("go-nocgo=1.26") / "go",
    "rust1.63": lambda: need("/usr/bin/rustc"),
    "rust": lambda: conda("rust") / "rustc",
}


def build(compiler, source, optimised, *flags):
    """The program, in the current folder."""
    program = pathlib.Path(pathlib.Path(source).stem).resolve()
    path = COMPILERS[compiler]() if compiler in COMPILERS else need(compiler)
    if compiler.startswith("go"):
        cache = pathlib.Path(harness.compiled_folder or ".").resolve() / "go"
        run(path, "build", *([] if optimised else ["-gcflags=-N -l"]), *flags, "-o", program,
            source,
            env={**os.environ, "GOCACHE": str(cache), "GOPROXY": "off", "CGO_ENABLED": "0"},
            timeout=600)
    elif compiler.startswith("rust"):
        run(path, "-g", f"-Copt-level={3 * optimised}", "-Clinker=gcc", "--edition=2021", *flags,
            source, "-o", program, timeout=600)
    else:
        run(path, "-g", "-w", f"-O{2 * optimised}", *["-std=gnu++17"] * compiler.endswith("++"),
            *flags, source, "-o", program, timeout=600)
    return program
