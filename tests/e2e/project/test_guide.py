"""Runs the commands of docs/guide.md, and finds in their output what the guide shows first."""
import os
import re
import shutil
import signal

import pytest

from harness import RELEASE, ROOT, anonymous_copy, need, needs_root, run, running, wait_until

pytestmark = needs_root
NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")


def example(question):
    """The commands under that heading, and their output."""
    section = (ROOT / "docs" / "guide.md").read_text().split(f"## {question}\n")[1]
    lines = section.split("```\n")[1].splitlines()
    return ("\n".join(line[2:] for line in lines if line.startswith("$ ")),
            "\n".join(line for line in lines if not line.startswith("$ ")))


def without_figures(text):
    """Shares, counts and ids vary. The numbers of lines do not."""
    return [re.sub(r"(?<![:\d.])[-+]?\d[\d.,]*%?", "N", " ".join(line.split()))
            for line in text.splitlines()]


def follow(question, **options):
    commands, shown = example(question)
    for name in "shop.py", "warehouse.py":
        shutil.copy(ROOT / "examples" / name, ".")
    printed = run("bash", "-ec", f"exec 2>&1\n{commands}", **options, env={
        **os.environ, "PATH": f"{RELEASE.parent}:/usr/bin:{os.environ['PATH']}"}).stdout
    return shown, printed


def first_ranked(text):
    return without_figures(re.search(r"^ +[-+]?[\d.]+.*%.*", text, re.M)[0])[0]


@pytest.mark.parametrize("question", ["Which endpoint is slow?", "Did my fix help?",
                                      "What do my tasks wait for?", "What leaks?"])
@pytest.mark.slow
def test_the_first_row_is_the_answer(question):
    shown, printed = follow(question)
    assert first_ranked(printed) == first_ranked(shown)


@pytest.mark.parametrize("question", ["What happened in that spike?",
                                      pytest.param("Who holds the GIL?", marks=pytest.mark.slow)])
def test_the_first_row_has_the_line(question):
    shown, printed = follow(question)
    assert first_ranked(printed).split(">")[0] == first_ranked(shown).split(">")[0]


@pytest.mark.slow
def test_the_starved_thread():
    shown, printed = follow("Is it starved of CPU?")
    assert first_ranked(shown) in without_figures(printed)


@pytest.mark.slow
def test_the_pauses():
    shown, printed = (without_figures(re.sub(r" [mun]?s\b", "", text))
                      for text in follow("How long are the pauses?"))
    assert set(shown) <= set(printed)


def test_the_lock():
    shown, printed = follow("Who holds the lock?")
    wanted = [line for line in without_figures(shown) if re.search(r"shop\.py|waiting|thread",
                                                                   line)]
    assert len(wanted) > 5 and set(wanted) <= set(without_figures(printed))


def test_the_readme_shows_the_first_answer():
    assert first_ranked((ROOT / "README.md").read_text()) == first_ranked(
        example("Which endpoint is slow?")[1])


@pytest.mark.slow
def test_the_query(monkeypatch):
    """The server is Debian's, without anything that leads to its debuginfo."""
    home = need("/usr/lib/postgresql/15/bin/postgres").removesuffix("/postgres")
    folder = run("mktemp", "-d", "-p", "/tmp").stdout.strip()
    monkeypatch.chdir(folder)
    os.chmod(folder, 0o777)
    try:
        anonymous_copy(f"{home}/postgres", "postgres")
        run(*NOBODY, f"{home}/initdb", "-N", "-A", "trust", "--locale=C", "data")
        psql = (f"{home}/psql", "-h", folder, "-U", "nobody", "postgres")
        with running("unshare", "-m", "sh", "-c", f"mount --bind postgres {home}/postgres; exec "
                     f"{' '.join(NOBODY)} {home}/postgres -D data -k {folder} -h '' "
                     "2>log") as server:
            wait_until(lambda: run(*psql, "-c", "", status=None).returncode == 0)
            with open("queries", "w") as queries:
                queries.write("SELECT count(*) FROM generate_series(1, 100000);\nSELECT "
                              "max(md5(n::text)) FROM generate_series(1, 100000) n;\n" * 1000)
            with running(*psql, "-f", "queries", "-o", "/dev/null"):
                shown, printed = follow("Which query burns the CPU?")
            server.send_signal(signal.SIGQUIT)
            server.wait()
    finally:
        shutil.rmtree(folder)
    assert first_ranked(printed) == first_ranked(shown)
