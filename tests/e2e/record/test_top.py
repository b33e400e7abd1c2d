"""truestack top, under a tmux server of its own."""
import re
import shlex
import sys
import time

import pytest

from harness import TRUESTACK, compiled, need, needs_root, run, running, truestack, wait_until


class Terminal:
    def tmux(self, *words, status=0):
        return run(need("tmux"), "-u", "-f", "/dev/null", "-S", "tmux.socket", *words,
                   status=status).stdout

    def start(self, *arguments):
        command = shlex.join(map(str, [TRUESTACK, "top", *arguments]))
        self.tmux("new-session", "-d", "-x", 100, "-y", 40, "sh", "-c",
                  f'trap : INT; {command}; echo "status $?"; stty -a; exec cat')

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def expect(self, pattern, *keys):
        self.tmux("send-keys", *keys)
        wait_until(lambda: re.search(pattern, self.screen()), 60)
        return self.screen()


def column(screen, name):
    rows = re.finditer(r"^ +(?P<self>[\d.]+)% +(?P<total>[\d.]+)% +\w+ +(?P<name>.*)", screen, re.M)
    return [row[name] if name == "name" else float(row[name]) for row in rows]


@pytest.fixture
def terminal():
    started = Terminal()
    yield started
    started.tmux("kill-server", status=None)


@needs_root
def test_sorting_pause_and_views(terminal):
    vm = compiled("vm.c", "-O0", "-g")
    with running("sh", "-c", f"while {vm} >/dev/null; do :; done") as target:
        terminal.start("-p", target.pid, "--frame", "execute_fn=real_fn_name", "--view", "mixed")
        terminal.expect(r"script +parse")
        paused = terminal.expect("PAUSED", "p")
        time.sleep(1.5)
        assert terminal.screen() == paused
        assert column(paused, "self") == sorted(column(paused, "self"), reverse=True)
        totals = column(terminal.expect("sort: total", "s"), "total")
        assert totals == sorted(totals, reverse=True) and totals[0] > 50
        assert "native" not in terminal.expect("view: script", "v")
        native = column(terminal.expect("view: native", "v"), "name")
        assert "execute_fn" in native and "parse" not in native
        names = column(terminal.expect("sort: name", "s"), "name")
        assert names == sorted(names)
        terminal.tmux("resize-window", "-x", 30, "-y", 4)
        terminal.tmux("resize-window", "-x", 100, "-y", 40)
        terminal.expect(r"(?m)^view: native[\s\S]*q quit.*\n\Z", "p", "End")
        assert " icanon" in terminal.expect(r"status 0[\s\S]*icanon", "q")
        assert target.poll() is None


@needs_root
def test_a_launched_command_ends_it_and_leaves_a_table(terminal):
    terminal.start("--", sys.executable, "-c", "sum(range(30_000_000))")
    assert re.search(r"self +total +function\n.*sum", terminal.expect("status 0"))


def test_it_needs_a_terminal():
    assert "needs a terminal" in truestack("top", "--", "true", status=1).stderr
