"""The static programs and the Debian package, on other systems than the one that built them."""
import json
import os
import pathlib
import shutil
import ssl

import pytest

import pprof_wire
from harness import (ROOT, compiled, debian_root, need, needs_root, parse_folded, run, script_names,
                     static)
from stand_in import DIRECT, accepted, serving

pytestmark = [needs_root, pytest.mark.slow]
wide = pytest.mark.wide


def in_root(base, script, *command):
    """Runs a command in a copy of a root, after a script has filled that in as `root`."""
    return run("unshare", "-m", "sh", "-ec", f"""mkdir -p root upper work
        mount -t overlay -o lowerdir={base},upperdir=upper,workdir=work none root
        mkdir -p root/proc root/sys; mount -t proc none root/proc; mount --rbind /sys root/sys
        {script}
        exec chroot root "$@" """, "sh", *command, timeout=1500)


@wide
@pytest.mark.parametrize("suite", [None, "bullseye", "trixie"])
def test_the_static_program_needs_nothing(suite):
    os.mkdir("empty")
    base = debian_root(suite, "libc6") if suite else "empty"
    os.mkdir("upper")
    shutil.copy(static("x86_64"), "upper/truestack")
    shutil.copy(compiled("vm.c", "-O0", "-g", "-static"), "upper/vm")
    in_root(base, "", "/truestack", "record", "-d", 1, "--frame", "execute_fn=real_fn_name", "--",
            "/vm")
    stacks = parse_folded(in_root(base, "", "/truestack", "report", "--format", "folded").stdout)
    assert ("script", "load", "parse") in {script_names(stack)[:3] for stack in stacks}
    in_root(base, "", "/truestack", "trace", "--json", "-o", "hits", "-d", 1, "main", "--", "/vm")
    assert json.loads(pathlib.Path("upper/hits").read_text())["probe"] == "main"


@wide
def test_the_static_program_pushes_over_tls():
    run(need("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "key", "-out",
        "certificate", "-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("certificate", "key")
    with serving(tls=tls) as server:
        command = (static("x86_64"), "record", "--push",
                   server.url.replace("127.0.0.1", "localhost"),
                   "--", compiled("shapes.c", "-O2", "-pthread"), 0.2, "work")
        run(*command, env={**os.environ, **DIRECT, "CURL_CA_BUNDLE": "certificate"})
        assert any("spin" in stack for stack in pprof_wire.decode(accepted(server)[0].body))
        untrusted = run(*command, env={**os.environ, **DIRECT}, status=1)
    assert "cert" in untrusted.stderr.lower() and len(server.requests) == 1


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    run("make", "-C", ROOT, "deb", f"DEB_DIR={folder}", timeout=600)
    return next(folder.glob("*.deb"))


def test_the_package_passes_lintian(package):
    run(need("lintian"), "--allow-root", "--fail-on", "error,warning", package, timeout=300)


def test_the_package_runs_on_the_next_debian(package):
    """apt finds what it depends on there, or fails."""
    needed = [name.split()[0]
              for name in run("dpkg-deb", "-f", package, "Depends").stdout.split(",")]
    result = in_root(debian_root("trixie", *needed), f"dpkg-deb -x {package} root; cp "
                     f"{compiled('shapes.c', '-O2', '-pthread')} root", "truestack", "record", "-o",
                     "out.folded", "--", "/shapes", 0.2, "work")
    assert "spin" in pathlib.Path("upper/out.folded").read_text(), result.stderr


@wide
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_it_builds_without_a_warning_on_the_next_debian(compiler):
    packages = [line for line in (ROOT / "scripts/packages/build.txt").read_text().splitlines()
                if line and line[0] != "#"]
    root = debian_root("trixie", *" ".join(packages).split(), "bash", "coreutils", "dash",
                       "findutils",
                       "grep", "sed", "gawk")
    result = in_root(root, f"""mkdir -p root/source root/dev root/tmp; mount --rbind /dev root/dev
        mount --bind -r {ROOT} root/source
        ln -sf gawk root/usr/bin/awk; ln -sf gcc root/usr/bin/cc""",
                     "sh", "-ec", f"CC={compiler} meson setup -Dwerror=true /build /source; "
                     "ninja -C /build -k 0 >&2; /build/truestack --version")
    assert "warning" not in (result.stdout + result.stderr).lower()
