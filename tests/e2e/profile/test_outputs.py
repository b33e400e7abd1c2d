"""An output goes where the user meant, and neither it nor an earlier recording is lost."""
import contextlib
import http.server
import os
import pathlib
import re
import shutil
import stat
import subprocess
import threading

import pytest

from harness import ROOT, TRUESTACK, compiled, needs_root, parse_folded, run, running, truestack

STORED = ROOT / "tests" / "data" / "version1.pb.gz"
NOBODY = 65534


@pytest.fixture(autouse=True)
def without_sudo(monkeypatch):
    monkeypatch.delenv("SUDO_UID", raising=False)


def spinner():
    return compiled("stack_shapes.c", "-O2", "-pthread")


def stacks_of(path):
    return parse_folded(truestack("report", path, "--format", "folded").stdout)


def link_of_nobody(name, target):
    os.symlink(target, name)
    os.lchown(name, NOBODY, NOBODY)


@pytest.mark.parametrize("arguments", [
    "report in -o in --format txt", "report in -o ./link --format txt",
    "report in -o hard --format txt", f"report {STORED} in -o in --format pprof",
    f"report {STORED} --base in -o in --format txt", "report - -o in --format txt"])
def test_a_report_never_replaces_its_input(arguments):
    shutil.copy(STORED, "in")
    os.symlink("in", "link")
    os.link("in", "hard")
    with open("in", "rb") as given:
        assert "same file" in truestack(*arguments.split(), stdin=given, status=1).stderr
    assert pathlib.Path("in").read_bytes() == STORED.read_bytes()


@pytest.mark.parametrize("arguments", [
    "cache export -o app ./app", "recipe layout -x app int -o app",
    pytest.param("trace -x ./app main -o app -- ./app", marks=needs_root)])
def test_no_command_replaces_the_program_that_it_reads(arguments):
    original = compiled("vm.c", "-O0", "-g")
    shutil.copy(original, "app")
    assert "same file" in truestack(*arguments.split(), status=1).stderr
    assert pathlib.Path("app").read_bytes() == original.read_bytes()


@needs_root
def test_the_recording_before_is_kept():
    shutil.copy(STORED, "truestack.pb.gz")
    truestack("record", "--", "no-such-command", status=1)
    assert os.listdir() == ["truestack.pb.gz"]
    truestack("record", "-F", 999, "--", spinner(), "plain", 50)
    assert pathlib.Path("truestack.pb.gz.old").read_bytes() == STORED.read_bytes()
    assert any("middle" in stack for stack in stacks_of("truestack.pb.gz"))


def test_a_folder_that_is_swapped_for_a_link_does_not_redirect_the_output():
    os.mkdir("out")
    os.mkdir("other")
    os.mkfifo("input")
    pathlib.Path("other/a.folded").write_text("precious")
    with running(TRUESTACK, "report", "input", "-o", "out/a.folded") as process:
        with open("input", "w") as fifo:  # which is opened after the output
            os.rename("out", "moved")
            os.symlink("other", "out")
            fifo.write("a;b 1\n")
        assert process.wait(60) == 0
    assert pathlib.Path("other/a.folded").read_text() == "precious"
    assert pathlib.Path("moved/a.folded").read_text() == "a;b 1\n"


def test_ones_own_links_and_descriptors_are_followed():
    os.makedirs("a/b")
    os.symlink("a/b", "folder")
    os.symlink("../new.folded", "a/b/link.folded")
    truestack("report", STORED, "-o", "folder/link.folded")
    assert stacks_of("a/new.folded") == stacks_of(STORED) and os.path.islink("a/b/link.folded")
    result = run("bash", "-c", f"{TRUESTACK} report {STORED} --format folded -o >(cat)")
    assert parse_folded(result.stdout) == stacks_of(STORED)
    os.symlink("loop.svg", "loop.svg")
    assert "symbolic links" in truestack("report", STORED, "-o", "loop.svg", status=1).stderr


@needs_root
@pytest.mark.parametrize("output", ["theirs/file.folded", "theirs/folder/a.folded", "ours.folded"])
def test_another_users_link_does_not_lead_root_to_its_own_files(output, monkeypatch):
    os.mkdir("theirs")
    os.chown("theirs", NOBODY, NOBODY)
    os.mkdir("private")
    pathlib.Path("private/a.folded").write_text("precious")
    link_of_nobody("theirs/file.folded", "../private/a.folded")
    link_of_nobody("theirs/folder", "../private")
    os.symlink("theirs/file.folded", "ours.folded")
    assert f"belongs to user {NOBODY}" in truestack("report", STORED, "-o", output, status=1).stderr
    assert pathlib.Path("private/a.folded").read_text() == "precious"
    monkeypatch.setenv("SUDO_UID", str(NOBODY))
    truestack("report", STORED, "-o", output)
    assert stacks_of("private/a.folded") == stacks_of(STORED)


@needs_root
def test_what_another_user_leaves_in_a_shared_folder():
    os.chmod(".", 0o1777)
    os.mkfifo("fifo.folded")
    pathlib.Path("open.folded").touch()
    os.chmod("open.folded", 0o666)
    os.mkdir("theirs")
    for name in "fifo.folded", "open.folded", "theirs":
        os.chown(name, NOBODY, NOBODY)
    link_of_nobody("link", "theirs")
    assert "FIFO" in truestack("report", STORED, "-o", "fifo.folded", status=1, timeout=20).stderr
    truestack("report", STORED, "-o", "open.folded", umask=0o077)
    assert stat.S_IMODE(os.stat("open.folded").st_mode) == 0o600
    truestack("report", STORED, "-o", "link/a.folded")
    assert stacks_of("theirs/a.folded") == stacks_of(STORED)


@contextlib.contextmanager
def accepting_server():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.server_port
        server.shutdown()


def on_a_small_disk(size, script):
    os.mkdir("small")
    return run("unshare", "-m", "sh", "-c", f"mount -t tmpfs -o size={size} none small && {script}",
               status=None, env={**os.environ, "TMPDIR": os.getcwd(), "no_proxy": "127.0.0.1"})


@needs_root
@pytest.mark.parametrize("arguments", [
    "trace -x ./app middle --stack -o small/a.svg", "record -F 999 -o - >small/a",
    "record -F 999 --push http://127.0.0.1:{port} -o small/a.svg"], ids=["trace", "stdout", "push"])
def test_a_full_disk_loses_no_profile(arguments):
    shutil.copy(spinner(), "app")
    with accepting_server() as port:
        result = on_a_small_disk("4k", f"head -c 4096 /dev/zero >small/filler && {TRUESTACK} "
                                       f"{arguments.format(port=port)} -- ./app plain 50")
    assert result.returncode == 1 and "No space left" in result.stderr
    saved = re.search(r"is in (\S+) instead", result.stderr)[1]
    assert any("middle" in stack for stack in stacks_of(saved))


@needs_root
def test_a_full_disk_keeps_the_hits_that_fitted():
    shutil.copy(spinner(), "app")
    result = on_a_small_disk("4k", f"{TRUESTACK} trace -x ./app leaf --json -o small/hits -- "
                                   "./app plain 300; cp -r small left")
    assert "No space left" in result.stderr and "are in hits.partial" in result.stderr
    assert os.listdir("left") == ["hits.partial"]
    assert pathlib.Path("left/hits.partial").read_text().count('"comm":"app"') > 10


@needs_root
@pytest.mark.parametrize("keep, oldest_left", [(100, 1), (2, None)])
def test_old_files_give_way_on_a_full_disk(keep, oldest_left):
    names = [f"a-2020010{day}T000000.000Z.pb.gz" for day in range(1, 5)]
    result = on_a_small_disk("20k", f"""
        for name in {' '.join(names)} a-notes.pb.gz; do head -c 4096 /dev/zero >small/$name; done
        {TRUESTACK} record -F 999 --rotate --interval 100 --keep {keep} -o small/a.pb.gz -- \\
            {spinner()} plain 50 && cp -r small left""")
    assert result.returncode == 0, result.stderr
    *old, new, notes = sorted(os.listdir("left"))
    assert old == (names[oldest_left:] if oldest_left else names[-1:]) and notes == "a-notes.pb.gz"
    assert any("middle" in stack for stack in stacks_of(f"left/{new}"))
    assert ("fewer than 100 files" in result.stderr) == (keep == 100)


@pytest.mark.parametrize("frame", ["f", "f_[i]"])
def test_the_deepest_stack_that_is_written_is_read_again(frame):
    text = "app;main" + f";{frame}" * 300000 + " 1\n"
    truestack("report", "-", "-o", "deep.pb.gz", input=text)
    assert truestack("report", "deep.pb.gz", "--format", "folded").stdout == text


@pytest.mark.parametrize("command, complaint", [
    (("cache", "import"), "not a truestack bundle"), (("report",), "not a profile")])
def test_endless_input_is_refused_by_its_first_bytes(command, complaint):
    with running(TRUESTACK, *command, "-", stdin=subprocess.PIPE, stderr=subprocess.PIPE,
                 bufsize=0) as process:
        process.stdin.write(bytes(64))
        assert process.wait(60) == 1  # though the input stays open
        assert complaint in process.stderr.read().decode()


@needs_root
@pytest.mark.parametrize("form", ["{}\n{}\n", "{}, {}", " {}\t{}"])
def test_pids_as_pgrep_and_people_list_them(form):
    with running(spinner(), "plain", 60000) as one, running(spinner(), "plain", 60000) as other:
        pids = form.format(one.pid, other.pid)
        dumped = truestack("dump", "-p", pids).stdout
        assert str(one.pid) in dumped and str(other.pid) in dumped
    kept = truestack("report", STORED, "-p", form.format(10, 20), "--format", "folded").stdout
    assert parse_folded(kept) == stacks_of(STORED)
    assert "empty list" in truestack("dump", "-p", "\n", status=2).stderr
