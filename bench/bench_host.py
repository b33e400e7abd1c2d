"""A whole busy host, as a PID namespace: bench_host.py [SECONDS]. And the accuracy of --off-cpu."""
import os
import pathlib
import re
import subprocess
import sys
import time

from bench_record import kernel_memory_mb, summary
from measure import PROGRAMS, TRUESTACK, Result, main, run
from sampling import cpu_seconds

PYTHON = """
import json, sys, time
while time.process_time() < float(sys.argv[1]):
    json.dumps([str(n) for n in range(99)])
"""
PERL = "sub work { join ',', map { $_ * 2 } 1 .. 99 } work() while (times)[0] < $ARGV[0]"
# 180 that stay, and 20 loops of ones that live for 20 ms of CPU time.
LOAD = f"""
native() {{ ./shapes $1 realigned; }}
python() {{ /usr/bin/python3 -c "$PYTHON" $1; }}
perl() {{ /usr/bin/perl -e "$PERL" $1; }}
kinds=(native python perl)
for i in {{1..180}}; do ${{kinds[i % 3]}} 9999 & done
for i in {{1..20}}; do while :; do ${{kinds[i % 3]}} 0.02; done & done
exec {TRUESTACK} record -a -F 99 -o host.pb.gz -d $1
"""


def resident_mb(pid: int) -> float:
    found = re.search(r"VmRSS:\s+(\d+)", pathlib.Path(f"/proc/{pid}/status").read_text())
    assert found
    return int(found[1]) / 1024 + kernel_memory_mb(pid)


def busy_host() -> list[Result]:
    seconds = float(sys.argv[1]) if sys.argv[1:] else 600
    run("cc", "-O2", "-pthread", PROGRAMS / "shapes.c", "-o", "shapes")
    unshare = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    with subprocess.Popen([*unshare, "bash", "-c", LOAD, "load", str(seconds + 10)],
                          env={**os.environ, "PYTHON": PYTHON, "PERL": PERL},
                          stderr=subprocess.PIPE, text=True) as namespace:
        time.sleep(seconds / 5)
        pid = int(pathlib.Path(f"/proc/{namespace.pid}/task/{namespace.pid}/children").read_text())
        warm = resident_mb(pid)
        time.sleep(seconds * 4 / 5)
        final, own = resident_mb(pid), cpu_seconds(pid)
        samples, complete, _ = summary(namespace.communicate()[1])
    return [
        Result(f"-a on 200 busy processes for {seconds:.0f} s, own share of the CPUs", "%",
               100 * own / seconds / (os.cpu_count() or 1), at_most=1),
        Result("the same, memory with BPF maps", "MB", final, at_most=150),
        Result("the same, growth after the first fifth", "MB", final - warm, at_most=0),
        Result(f"the same, complete of {samples}", "%", complete, at_least=99),
    ]


def off_cpu() -> list[Result]:
    run("cc", "-O2", "-pthread", PROGRAMS / "waiter.c", "-o", "waiter")
    slept = float(run(TRUESTACK, "record", "--off-cpu", "-o", "off.folded", "--",
                      "./waiter", "alternate", 2).stdout.split()[1])
    lines = pathlib.Path("off.folded").read_text().splitlines()
    counted = sum(int(line.rsplit(" ", 1)[1]) for line in lines if ";nap;" in line) / 1e6
    return [Result("--off-cpu, error against the time slept", "%", 100 * abs(counted / slept - 1),
                   at_most=5)]


if __name__ == "__main__":
    main(off_cpu, busy_host)
