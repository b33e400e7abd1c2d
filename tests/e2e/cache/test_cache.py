"""The cache keeps what it is given, survives faults, and trusts nothing."""
import concurrent.futures
import dataclasses
import itertools
import os
import pathlib
import re
import shutil
import signal
import socket
import subprocess
import urllib.error
import urllib.request

import pytest

from bundle_format import Entry, read_bundle, write_bundle
from harness import (ROOT, TRUESTACK, compiled, need, needs_root, record, run, running,
                     script_names, share, truestack, wait_until)
from symbolizing import (SYMBOLIZE, UNKNOWN, addresses_in, ask, frames_at, functions_of, id_of,
                         stripped_copy)

NOBODY = 65534


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRUESTACK_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def program(*flags):
    return compiled("names.c", "-O2", "-g", *flags)


def hot_addresses(path):
    return addresses_in([functions_of(path)["has_cold_part"]])


def names_of(path, original=None):
    return frames_at(path, hot_addresses(original or path))


def use(path, original=None):
    """Does what a run does: names some addresses, and stores what it computed."""
    return ask(path, hex(hot_addresses(original or path)[0]), "store")


def listed():
    """(kind, made from) by id, and then by kind."""
    rows = [line.split() for line in truestack("cache", "list").stdout.splitlines()[1:]]
    return sorted((row[0], row[1], row[2]) for row in rows)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*/[!.]*")}


def bundle_of(*paths, flags=()):
    environment = {**os.environ, "TRUESTACK_CACHE_DIR": os.path.abspath("build-cache")}
    truestack("cache", "add", *paths, *flags, env=environment)
    return truestack("cache", "export", "-o", "-", *paths, env=environment, text=False).stdout


def import_bundle(data, **options):
    pathlib.Path("app.bundle").write_bytes(data)
    return truestack("cache", "import", "app.bundle", **options)


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_bundle_names_the_stripped_file(build_id):
    original = program(f"-Wl,--build-id={build_id}")
    expected = names_of(original)
    stripped = stripped_copy(original, "app")
    assert names_of(stripped, original) == [UNKNOWN] * len(expected)
    assert f"id {id_of(original)}" in import_bundle(bundle_of(original)).stderr
    assert names_of(stripped, original) == expected
    assert listed() == [(id_of(original), "added", "DWARF")]


def test_a_debug_file_and_its_stripped_file_add_up(cache):
    run("objcopy", "--only-keep-debug", program(), "app.debug")
    stripped = stripped_copy(program(), "app")
    expected = names_of(program())
    assert "has no debuginfo" in truestack("cache", "add", stripped).stderr
    assert listed() == [(id_of(stripped), "added", "stripped")]
    truestack("cache", "add", "app.debug")
    truestack("cache", "add", stripped)
    assert listed() == [(id_of(stripped), "added", "DWARF")]
    assert names_of(stripped, program()) == expected
    assert "unwind" in truestack("cache", "list", "-v").stdout


def test_an_automatic_entry_is_upgraded_when_debuginfo_appears():
    expected = names_of(program())
    stripped = stripped_copy(program(), "app")
    use(stripped, program())
    assert listed() == [(id_of(stripped), "automatic", "stripped")]
    assert names_of(program()) == expected
    use(program())
    assert listed() == [(id_of(stripped), "automatic", "DWARF")]
    assert names_of(stripped, program()) == expected


def test_a_warm_run_writes_nothing(cache):
    use(program())
    entry = cache / "automatic" / id_of(program())
    inode = entry.stat().st_ino
    with entry.open():  # keeps its inode from being used again
        use(program())
        assert entry.stat().st_ino == inode


def test_an_automatic_entry_of_another_analysis_is_made_again(cache):
    use(program())
    path = cache / "automatic" / id_of(program())
    entry = Entry.parse(path.read_bytes())
    assert re.fullmatch(rb"[\d.]+\+[0-9a-f]{16}", entry.maker)
    path.write_bytes(dataclasses.replace(entry, maker=entry.maker.split(b"+")[0]).pack())
    use(program())
    assert Entry.parse(path.read_bytes()).maker == entry.maker


def test_any_change_to_the_analysis_changes_its_id():
    for folder in ("src", "scripts"):
        shutil.copytree(ROOT / folder, folder)
    run("scripts/analysis-id", "before.c", "1.0")
    with open("src/binary/unwind/table.c", "a") as source:
        source.write("\n")
    run("scripts/analysis-id", "after.c", "1.0")
    assert pathlib.Path("before.c").read_text() != pathlib.Path("after.c").read_text()


@pytest.mark.parametrize("build_id", ["none", "0x1234abcd"])
def test_builds_that_differ_only_in_a_name_keep_their_own(build_id):
    flag = f"-Wl,--build-id={build_id}"
    first, second = program(flag), program(flag, "-Dhas_cold_part=was_warm_part")
    use(first)
    assert "was_warm_part" in ask(second, hex(hot_addresses(first)[0])).stdout


@pytest.mark.parametrize("build_id", ["sha1", "none", "0x1234abcd"])
def test_an_entry_is_never_used_for_another_build(build_id):
    first, second = (program(level, f"-Wl,--build-id={build_id}") for level in ("-O2", "-O1"))
    shutil.copy(first, "app")
    times = os.stat("app")
    truestack("cache", "add", "app")
    use("app")
    stripped_copy(second, "app")
    os.utime("app", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert {tuple(frames) for frames in names_of("app", first)} == {tuple(UNKNOWN)}
    if build_id.startswith("0x"):
        assert "same build id, but other code" in truestack("cache", "add", second, status=1).stderr


@needs_root
def test_another_users_file_cannot_plant_names_for_a_build():
    run("objcopy", "--strip-debug", "--redefine-sym", "has_cold_part=planted", program(), "theirs")
    os.chown("theirs", NOBODY, NOBODY)
    assert use("theirs", program()).answers[0][0] == "planted"
    assert names_of(stripped_copy(program(), "ours"), program())[0] == UNKNOWN


def test_the_least_recently_used_automatic_entry_is_evicted(cache, monkeypatch):
    old, kept, new, added = (program(f"-Wl,--build-id=0x{n}{n}") for n in range(1, 5))
    truestack("cache", "add", added)
    use(kept)
    use(old)
    for path in cache.glob("*/[!.]*"):
        os.utime(path, (1, 2 if path.name == "11" else 1))
    size = (cache / "automatic" / "11").stat().st_size
    monkeypatch.setenv("TRUESTACK_CACHE_SIZE", str(size * 5 // 2))
    use(kept)
    use(new)
    assert [row[:2] for row in listed()] == [("22", "automatic"), ("33", "automatic"),
                                             ("44", "added")]


def test_prune_removes_added_entries_only_when_named():
    first, second = program(), program("-O1")
    use(first)
    truestack("cache", "add", first, second)
    truestack("cache", "prune")
    assert [row[1] for row in listed()] == ["added", "added"]
    assert "neither a file nor" in truestack("cache", "prune", first, "nothing", status=1).stderr
    assert len(listed()) == 2
    truestack("cache", "prune", first)
    assert [row[0] for row in listed()] == [id_of(second)]
    truestack("cache", "prune", id_of(second)[:10])
    assert listed() == []


@pytest.mark.parametrize("arguments", [[], ["ad"], ["add"], ["export"], ["import"], ["list", "x"],
                                       ["list", "--frame", "f=x"]])
def test_bad_usage(arguments):
    truestack("cache", *arguments, status=2)


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 0x40]) + data[position:][1:]


@pytest.mark.parametrize("damage", [
    lambda data: b"", lambda data: data[:len(data) // 2], lambda data: flipped(data, 9),
    lambda data: flipped(data, 100), lambda data: flipped(data, len(data) // 2),
    lambda data: flipped(data, len(data) - 1)])
def test_a_damaged_automatic_entry_is_rebuilt(cache, damage):
    answers = use(program()).answers
    entry = cache / "automatic" / id_of(program())
    entry.write_bytes(damage(entry.read_bytes()))
    assert [row[2] for row in listed()] == ["(damaged)"]
    result = use(program())
    assert (result.answers, result.stderr) == (answers, "")
    assert [row[2] for row in listed()] == ["DWARF"]


def test_a_damaged_added_entry_is_reported_and_not_exported(cache):
    truestack("cache", "add", program())
    entry = cache / "added" / id_of(program())
    entry.write_bytes(entry.read_bytes().replace(b"has_cold_part", b"has_bold_part"))
    result = use(stripped_copy(program(), "app"), program())
    assert result.answers[0][0] == "??" and "add or import it again" in result.stderr
    assert "damaged" in truestack("cache", "export", "-o", "app.bundle", status=1).stderr
    assert not os.path.exists("app.bundle")
    truestack("cache", "add", program())
    assert use("app", program()).answers[0][0] == "has_cold_part"


def forged(change):
    """Changes the last entry and gets all checksums right."""
    def forge(data):
        entries = read_bundle(data)
        change(entries[-1])
        return write_bundle(entries)
    return forge


def with_field(name, value):
    return forged(lambda entry: setattr(entry, name, value))


def with_section(name, body):
    return forged(lambda entry: entry.sections.update({name: (3, body)}))


def test_a_bad_bundle_is_refused_whole(cache):
    bundle = bundle_of(program("-O1"), program())
    truestack("cache", "add", stripped_copy(program("-O1"), "app"))
    before = contents(cache)
    for damage, message in [
        (lambda data: b"", "not a truestack bundle"),
        (lambda data: program().read_bytes(), "not a truestack bundle"),
        (lambda data: data[:10], "cut short"),
        (lambda data: data[:20], "cut short"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: data + b"\0", "altered"),
        (lambda data: flipped(data, len(data) - 9), "checksum"),
        (lambda data: data[:8] + b"\2" + data[9:], "version 2, which is newer"),
        (lambda data: write_bundle(read_bundle(data) * 2), "comes twice"),
        (with_field("version", 2), "version 2, which is newer"),
        (with_field("id", b"../../escaped"), "not a build id"),
        (with_field("id", os.path.abspath("escaped").encode()), "not a build id"),
        (with_section(b"../../escaped", b"x"), "no such kind of section"),
        (with_section(b"unwind", b"\xff" * 64), 'section "unwind"'),
        (with_section(b"hooks/0", b"\xff" * 64), 'section "hooks/0"'),
        (with_section(b"probe/0", b"\xff" * 64), 'section "probe/0"'),
        (with_section(b"btf", bytes(50 << 20)), "over the limit"),
    ]:
        assert message in import_bundle(damage(bundle), status=1).stderr
        assert contents(cache) == before and not os.path.exists("escaped")
    import_bundle(write_bundle(read_bundle(bundle)))
    assert [row[2] for row in listed()] == ["DWARF", "DWARF"]


@pytest.mark.parametrize("flags", [("--frame", "has_cold_part=x"), ("--probe", "has_cold_part x")])
def test_bound_addresses_have_to_lie_in_code(flags):
    def without_code(entry):
        for segment in entry.segments:
            segment[-1] &= ~1
    bundle = bundle_of(program(), flags=flags)
    assert "section" in import_bundle(forged(without_code)(bundle), status=1).stderr
    assert listed() == []
    import_bundle(bundle)


def test_a_path_in_a_bundle_stays_text():
    import_bundle(with_field("path", b"/x\x1b[2J\ny")(bundle_of(program())))
    assert truestack("cache", "list").stdout.endswith("/x\\x1b[2J\\x0ay\n")


def with_fault(call, fault, number, *command, **options):
    """Makes the numbered system call fail. None if the command made fewer of them."""
    environment = {**os.environ, "ASAN_OPTIONS": os.environ["ASAN_OPTIONS"] + ":detect_leaks=0"}
    result = run(need("strace"), "-o", "calls", "-e", f"trace={call}", "-e",
                 f"inject={call}:{fault}:when={number}", *command, env=environment, status=None,
                 **options)
    log = pathlib.Path("calls").read_text()
    return result if "INJECTED" in log or "killed by" in log else None


@pytest.mark.parametrize("fault", ["error=ENOSPC", "signal=KILL"])
def test_a_fault_at_any_write_leaves_each_entry_old_or_new(cache, fault):
    pathlib.Path("app.bundle").write_bytes(bundle_of(program("-O1"), program()))
    truestack("cache", "add", stripped_copy(program(), "app"))
    shutil.copytree(cache, "old")
    old = contents(cache)
    truestack("cache", "import", "app.bundle")
    new = contents(cache)
    for call in ("write", "fsync", "/^rename"):
        for number in itertools.count(1):
            shutil.rmtree(cache)
            shutil.copytree("old", cache)
            result = with_fault(call, fault, number, TRUESTACK, "cache", "import", "app.bundle")
            if not result:
                break
            now = contents(cache)
            assert now == new or result.returncode in (1, -signal.SIGKILL)
            assert now in (old, new) or call == "/^rename"
            assert set(old) <= set(now)
            assert all(now[name] in (old.get(name), new[name]) for name in now)
        assert number > 2
    with_fault("fsync", fault, 2, TRUESTACK, "cache", "import", "app.bundle")
    truestack("cache", "import", "app.bundle")
    assert sorted(os.listdir(cache / "added")) == [".lock", *sorted(new)]


@needs_root
@pytest.mark.parametrize("spoil, message", [
    ("cat /dev/zero > cache/filler", "No space left"),
    ("mount -o remount,ro cache", "Read-only file system"),
    ("ulimit -f 1", "File too large")])
def test_a_cache_that_cannot_be_written_leaves_the_run_working(cache, spoil, message):
    cache.mkdir()
    old, new = stripped_copy(program(), "old"), program("-O1")
    script = f"""mount -t tmpfs -o size=256k,mode=700 none cache || exit
        {TRUESTACK} cache add {program()}
        {spoil} 2> /dev/null
        {TRUESTACK} cache add {new}; echo status $?
        printf '{hot_addresses(new)[0]:x}\\nstore\\n' | {SYMBOLIZE} {new}; echo status $?
        printf '{hot_addresses(program())[0]:x}\\n' | {SYMBOLIZE} {old}
        ls -A cache/added"""
    result = run("unshare", "--mount", "sh", "-c", script)
    assert [line.split("\t")[0] for line in result.stdout.splitlines() if line] == [
        "status 1", "has_cold_part", "status 0", "has_cold_part", ".lock", id_of(program())]
    assert result.stderr.count(message) == 2


def test_concurrent_runs_lose_nothing():
    path = program("-O0")
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        jobs = [pool.submit(truestack, "cache", "add", path, "--frame", f"has_cold_part=x + {n}")
                for n in range(4)] + [pool.submit(use, path) for _ in range(4)]
    for job in jobs:
        assert "warning" not in job.result().stderr
    listing = truestack("cache", "list", "-v").stdout
    truestack("cache", "prune", path)
    truestack("cache", "add", path, "--frame", "has_cold_part=x")
    hooks_of_one = truestack("cache", "list", "-v").stdout.count("hooks/")
    assert listing.count("hooks/") == 4 * hooks_of_one > 0 and "damaged" not in listing


@needs_root
@pytest.mark.parametrize("place", ["..", ".", "added", "added/ID"])
@pytest.mark.parametrize("spoil", [lambda path: os.chown(path, NOBODY, NOBODY),
                                   lambda path: os.chmod(path, 0o770)])
def test_root_does_not_use_a_cache_that_another_user_can_write_to(cache, place, spoil):
    stripped = stripped_copy(program(), "app")
    truestack("cache", "add", program())
    spoil(cache / place.replace("ID", id_of(program())))
    result = use(stripped, program())
    assert result.answers[0][0] == "??" and "another user can write to" in result.stderr
    assert "another user can write" in truestack("cache", "export", "-o", "x", status=1).stderr


@needs_root
def test_a_cache_that_is_out_of_reach_gets_one_warning(cache):
    """As when privileges are dropped and HOME stays root's."""
    cache.mkdir(exist_ok=True)
    cache.chmod(0o700)
    with open(TRUESTACK, "rb") as binary:
        result = truestack("record", "--format", "folded", "-o", "-", "--", "true",
                           binary=f"/proc/self/fd/{binary.fileno()}", pass_fds=[binary.fileno()],
                           user=NOBODY, group=NOBODY, extra_groups=[])
    about_cache = [line for line in result.stderr.splitlines() if str(cache) in line]
    assert len(about_cache) == 1 and "cannot use the cache" in about_cache[0]


def test_the_cache_is_under_xdg_cache_home(tmp_path, monkeypatch):
    monkeypatch.delenv("TRUESTACK_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    truestack("cache", "add", program())
    assert (tmp_path / "xdg/truestack/added" / id_of(program())).exists()


def test_version_1_stays_readable(cache):
    kept = ROOT / "tests" / "data" / "cache-v1"
    questions = (kept / "questions.txt").read_text().splitlines()
    for install in (lambda: truestack("cache", "import", kept / "names.bundle"),
                    lambda: shutil.copy(kept / "names.entry",
                                        cache / "added" / id_of(kept / "names"))):
        install()
        assert ask(kept / "names", *questions).stdout == (kept / "answers.txt").read_text()
        definition = truestack("probe", "-x", kept / "names", "-D", "has_cold_part $params").stdout
        assert definition.split()[2:] == ["x=%di:s32"]
        assert not (cache / "automatic").exists()
        truestack("cache", "prune", kept / "names")


def test_stored_hooks_of_version_2_stay_readable():
    kept = ROOT / "tests" / "data" / "hooks-v2"
    entry, = read_bundle((kept / "vm.bundle").read_bytes())
    assert [body[0] for name, (_, body) in entry.sections.items() if b"hooks/" in name] == [2]
    truestack("cache", "import", kept / "vm.bundle")
    stacks = record("--engine", "ptrace", "--recipe", kept / "vm.recipe", "--", kept / "vm",
                    0.3).stacks
    assert share(stacks, script_names, lambda stack: "main" in stack) > 0.5


def serve_from(port, monkeypatch):
    monkeypatch.setenv("DEBUGINFOD_URLS", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", os.path.abspath("downloads"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def is_served(url):
    try:
        with urllib.request.urlopen(url, timeout=10):
            return True
    except (urllib.error.URLError, ConnectionError):
        return False


def test_debuginfo_and_its_dwz_file_come_from_debuginfod(monkeypatch):
    expected = names_of(program())
    os.mkdir("served")
    shutil.copy(program(), "served/app")
    shutil.copy(program("-O1"), "served/other")
    run(need("dwz"), "-m", "served/dwz", "-M", "/nowhere", "served/app", "served/other")
    ids = [run("readelf", "-n", f"served/{name}").stdout.split("Build ID: ")[1].split()[0]
           for name in ("app", "dwz")]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with running(need("debuginfod"), "-p", port, "-d", ":memory:", "-F", "served",
                 stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        serve_from(port, monkeypatch)
        wait_until(lambda: all(is_served(f"http://127.0.0.1:{port}/buildid/{build_id}/debuginfo")
                               for build_id in ids))
        assert names_of(stripped_copy(program(), "app"), program()) == expected
        assert use(stripped_copy(program("-O0"), "unknown"), program("-O0")).stderr == ""
        truestack("cache", "add", "app")
    assert (ids[0], "added", "DWARF") in listed()


def test_a_server_that_never_answers_costs_only_the_time_limit(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        serve_from(silent.getsockname()[1], monkeypatch)
        monkeypatch.setenv("DEBUGINFOD_MAXTIME", "1")
        result = use(compiled("names.c", "-O2"))
    assert result.answers[0][0] == "has_cold_part" and "debuginfo" in result.stderr


@needs_root
def test_a_download_does_not_hold_up_sampling(monkeypatch):
    command = f"{compiled('vm.c', '-O2')} 0.2; touch finished"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        serve_from(silent.getsockname()[1], monkeypatch)
        monkeypatch.setenv("DEBUGINFOD_MAXTIME", "1000")
        with running(TRUESTACK, "record", "-F", 999, "-o", "out.folded", "--", "sh", "-c",
                     command) as recorder:
            wait_until(lambda: os.path.exists("finished"))
            assert recorder.poll() is None
            silent.close()
            assert recorder.wait(60) == 0
    assert "main;execute_fn" in pathlib.Path("out.folded").read_text()
