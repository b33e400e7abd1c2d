import os
import re

from harness import ROOT, compiled, needs_root, run, running, truestack

pytestmark = needs_root


def test_each_finding_matches_the_machine():
    shown = truestack("doctor").stdout
    assert re.search("^ok +BPF sampling", shown, re.MULTILINE)
    assert re.search("^ok +ptrace sampling", shown, re.MULTILINE)
    has_kprobes = os.path.exists("/sys/bus/event_source/devices/kprobe")
    assert re.search(f"^{'ok' if has_kprobes else 'no'} +kprobes", shown, re.MULTILINE)


def test_a_process_is_described(monkeypatch, tmp_path):
    monkeypatch.setenv("TRUESTACK_CACHE_DIR", str(tmp_path / "empty"))
    program = compiled("shapes.c", "-O2", "-pthread", "-s")
    with running(program, 30, "smashed") as target:
        shown = truestack("doctor", "-p", target.pid).stdout
    assert re.search(f"{program}\n +unwind table; exported symbols only; no debuginfo", shown)
    assert "incomplete: address outside any code" in shown and "No recipe" in shown


def test_the_demo_draws_script_frames():
    run(ROOT / "examples" / "demo")
    with open("demo.svg") as picture:
        assert "fibonacci" in picture.read()
