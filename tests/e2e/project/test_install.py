"""make install and make deb, from a copy of the project that is deleted before anything runs."""
import pathlib
import re
import shutil

import pytest

from harness import (RELEASE, ROOT, compiled, need, needs_root, parse_folded, run, script_names,
                     truestack)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder with staged/opt/ts from make install, and unpacked/usr from the package."""
    folder = tmp_path_factory.mktemp("installed")
    checkout = shutil.copytree(ROOT, folder / "checkout",
                               ignore=shutil.ignore_patterns("build", ".git"))
    binary = shutil.copy(RELEASE, checkout)
    run("make", "-C", checkout, "install", "deb", f"BINARY={binary}", "PREFIX=/opt/ts",
        f"DESTDIR={folder}/staged", f"DEB_DIR={folder}")
    shutil.rmtree(checkout)
    run("dpkg-deb", "-x", *folder.glob("truestack_*.deb"), folder / "unpacked")
    return folder


@needs_root
@pytest.mark.parametrize("prefix", ["staged/opt/ts", "unpacked/usr"])
def test_it_does_the_main_job(installed, prefix):
    binary = installed / prefix / "bin" / "truestack"
    # In a mount namespace of its own, the real checkout is gone too.
    run("unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', ROOT,
        binary, "record", "-d", 1, "--frame", "execute_fn=real_fn_name", "--",
        compiled("vm.c", "-O0", "-g"))
    stacks = parse_folded(truestack("report", "--format", "folded", binary=binary).stdout)
    assert ("script", "load", "parse") in {script_names(stack)[:3] for stack in stacks}
    assert binary.with_name("truestack-unwind").samefile(binary)


def test_the_package_names_its_libraries(installed):
    depends = run("dpkg-deb", "-f", *installed.glob("*.deb"), "Depends").stdout
    assert all(name in depends for name in ("libc6", "libprotobuf-c1", "libcurl4"))


def test_each_command_has_examples_and_a_manual_page(installed):
    names = re.findall(r"^  (?!truestack)(\w+) ", truestack("--help").stdout, re.M)
    assert {"record", "report"} <= set(names)
    for name in names:
        help_text = truestack(name, "--help").stdout
        page = run(need("groff"), "-k", "-man", "-Tascii", "-P-cbou", "-ww", "-rLL=200n",
                   installed / f"staged/opt/ts/share/man/man1/truestack-{name}.1")
        assert page.stderr == "" and "SYNOPSIS" in page.stdout and "EXAMPLES" in page.stdout, name
        assert all(option in page.stdout for option in re.findall(r"--\w[\w-]*", help_text))


@pytest.mark.parametrize("line, expected", [
    ("rep", ["report"]), ("report --vi", ["--view"]), ("report --view s", ["script"]),
    ("report x --format s", ["speedscope", "svg"]),
])
def test_completion(installed, line, expected):
    share = installed / "staged/opt/ts/share"
    bash = run("bash", "-c", f"source {share}/bash-completion/completions/truestack;"
               f"COMP_WORDS=(truestack {line}); COMP_CWORD={len(line.split())};"
               '_truestack; echo "${COMPREPLY[@]}"')
    fish = run(need("fish"), "--no-config", "-c",
               f"source {share}/fish/vendor_completions.d/truestack.fish;"
               f"complete -C 'truestack {line}' | cut -f1")
    assert sorted(bash.stdout.split()) == sorted(fish.stdout.split()) == expected


def test_zsh_accepts_its_completion(installed):
    run(need("zsh"), "-n", installed / "unpacked/usr/share/zsh/vendor-completions/_truestack")


def test_the_unit_is_valid_and_uninstall_removes_everything():
    prefix = pathlib.Path("prefix").resolve()
    run("make", "-C", ROOT, "install", f"BINARY={RELEASE}", f"PREFIX={prefix}")
    unit = prefix / "lib/systemd/system/truestack.service"
    assert f"ExecStart={prefix}/bin/truestack record" in unit.read_text()
    assert "truestack" not in run(need("systemd-analyze"), "verify", "--man=no", unit).stderr
    run("make", "-C", ROOT, "uninstall", f"PREFIX={prefix}")
    assert [path for path in prefix.rglob("*") if not path.is_dir()] == []
