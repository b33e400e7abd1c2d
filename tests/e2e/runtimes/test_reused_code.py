"""No name, file or line outlives its function, though the next has its address and its size.

Each program defines round_0 to round_7 once. Then it calls one of them at random, for ever. Round K
compiles a function, runs it for a moment, and frees it. The three bits of K choose that function's
name, its file and the line of its call, so some differ in nothing else.
"""
import pathlib
import re

import pytest

from harness import conda, need, needs_root, record

PYTHON = r"""
import random, time
def spin():
    for _ in range(9000): pass
def make(name, file, gap):
    exec(compile(f"def made_{name}():" + "\n" * gap + " spin()", f"file_{file}", "exec"), globals())
    return globals().pop(f"made_{name}")
for k in range(8): exec(f"def round_{k}(): make({k % 2}, {k // 2 % 2}, {4 + k // 4})()")
while time.process_time() < 1: globals()[f"round_{random.randrange(8)}"]()
"""
PERL = r"""
sub spin { 1 for 1 .. 9000 }
sub make {
    my ($name, $file, $gap) = ($_[0] % 2, $_[0] >> 1 & 1, 4 + ($_[0] >> 2));
    eval qq(#line 1 "file_$file"\nsub made_$name {) . "\n" x $gap . "spin() }";
    return \&{"made_$name"};
}
eval "sub round_$_ { make($_)->(); delete \@::{qw(made_0 made_1)} }" for 0 .. 7;
&{"round_" . int rand 8}() while times < 1;
"""
RUBY = r"""
def spin = 5000.times {}
def make(k) = eval("def made_#{k[0]}#{"\n" * (4 + k[2])}spin end", TOPLEVEL_BINDING, "file_#{k[1]}")
8.times { |k| eval "def round_#{k}; send make(#{k}); Object.remove_method :made_#{k[0]}; end" }
while Process.times.utime < 1
  send "round_#{rand 8}"
  GC.start(full_mark: false)
end
"""
LUA = r"""
load = loadstring or load
function spin() for _ = 1, 40000 do end end
function make(k)
  local gap = ("\n"):rep(k < 4 and 4 or 5)
  local text = ("local function made_N()" .. gap .. "spin() end made_N()"):gsub("N", k % 2)
  return load(text, k % 4 < 2 and "@file_0" or "@file_1")
end
local text = "function round_K() make(K)() end return function() round_K() end"
local rounds = {}
for k = 0, 7 do rounds[k] = load((text:gsub("K", k)))() end
while os.clock() < 1 do
  rounds[math.random(0, 7)]()
  collectgarbage()
end
"""
RUNTIMES = {"python": (lambda: need("/usr/bin/python3"), PYTHON),
            "python 3.14": (lambda: conda("python=3.14") / "python", PYTHON),
            "perl": (lambda: need("perl"), PERL), "ruby": (lambda: need("ruby3.1"), RUBY),
            "lua 5.1": (lambda: need("lua5.1"), LUA), "lua 5.4": (lambda: need("lua5.4"), LUA)}


@needs_root
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_each_frame_is_that_of_its_round(runtime):
    interpreter, source = RUNTIMES[runtime]
    pathlib.Path("program").write_text(source)
    seen = set()
    for stack in record("--lines", "--", interpreter(), "program", rate=4999).stacks:
        found = re.search(r"round_(\d) .*[;:](made_\d \S+)_\[j\];.*spin ", ";".join(stack))
        if found:
            k = int(found[1])
            assert found[2] == f"made_{k % 2} (file_{k // 2 % 2}:{5 + k // 4})", stack
            seen.add(k)
    assert len(seen) == 8
