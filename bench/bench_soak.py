"""An agent that is left running, on a host that is a PID namespace: bench_soak.py [SECONDS].

Processes, containers and binaries that it has never seen come and go all the while: one of each
of five kinds every five seconds, beside three that keep the CPUs busy.
"""
import os
import pathlib
import re
import statistics
import subprocess
import sys
import time

from bench_host import PERL, PYTHON
from bench_record import descriptor_numbers, kernel_memory_mb, summary
from measure import PROGRAMS, TRUESTACK, Result, main, run
from sampling import cpu_seconds

# Each container has a cgroup, a root and a copy of the program of its own. A new binary has other
# bytes in its build id, and a new name for a function.
LOAD = f"""
mount -t tmpfs none work; cd work
cgroups=$(awk '$3 == "cgroup2" {{ print $2; exit }}' /proc/mounts)/$CGROUP
native() {{ ../shapes $1 realigned; }}
python() {{ /usr/bin/python3 -c "$PYTHON" $1; }}
perl() {{ /usr/bin/perl -e "$PERL" $1; }}
unseen() {{
    cc -pthread -Wl,--build-id=uuid,--defsym=f$RANDOM=main ../shapes.o -o unseen$i
    ./unseen$i $1 realigned; rm unseen$i
}}
container() {{
    id=$(head -c 9 /dev/urandom | sha256sum | cut -c-64); mkdir -p $id $cgroups/docker-$id.scope
    (echo 0 >$cgroups/docker-$id.scope/cgroup.procs
     exec unshare -mpf sh -c "mount -t tmpfs none $id; cp ../static $id
                              chroot $id /static $1 work")
    rmdir $id $cgroups/docker-$id.scope
}}
for kind in native python perl; do nice -n 19 bash -c "$(declare -f); $kind 99999" & done
for kind in native python perl unseen container; do
    for ((i = 0; ; i++)); do $kind 0.2; sleep 5; done &
done
exec {TRUESTACK} record -a -F 99 --rotate --keep 3 -o host.pb.gz -d $1
"""


def usage_of(pid: int) -> dict[str, float]:
    status = pathlib.Path(f"/proc/{pid}/status").read_text()
    resident = {name: int(size) / 1024 for name, size in re.findall(r"Rss(\w+):\s+(\d+)", status)}
    tables = run("bpftool", "-j", "map", "dump", "id", table_id(pid)).stdout
    return {"heap": resident["Anon"], "mapped files": resident["File"] + resident["Shmem"],
            "BPF maps": kernel_memory_mb(pid), "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
            "files in the kernel": tables.count('"formatted"') or tables.count('"key"')}


def table_id(pid: int) -> int:
    return next(number for number in descriptor_numbers(pid, "map_id")
                if " name files " in run("bpftool", "map", "show", "id", number).stdout)


def watch(pid: int, seconds: float) -> list[dict[str, float]]:
    usages, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        time.sleep(3.7)
        usages.append(usage_of(pid))
    return usages


def soak() -> list[Result]:
    seconds = float(sys.argv[1]) if sys.argv[1:] else 1800
    run("cc", "-O2", "-c", PROGRAMS / "shapes.c")
    run("cc", "-pthread", "shapes.o", "-o", "shapes")
    run("cc", "-pthread", "-static", "shapes.o", "-o", "static")
    os.mkdir("work")
    cgroup = f"truestack-soak-{os.getpid()}"
    unshare = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    with subprocess.Popen([*unshare, "bash", "-c", LOAD, "load", str(seconds + 15)],
                          env={**os.environ, "PYTHON": PYTHON, "PERL": PERL, "CGROUP": cgroup},
                          stderr=subprocess.PIPE, text=True) as namespace:
        time.sleep(2)
        pid = int(pathlib.Path(f"/proc/{namespace.pid}/task/{namespace.pid}/children").read_text())
        usages, own = watch(pid, seconds), cpu_seconds(pid)
        samples, complete, _ = summary(namespace.communicate()[1])
    run("find", "/sys/fs/cgroup", "-depth", "-type", "d", "-path", f"*/{cgroup}*", "-delete")
    fifth = len(usages) // 5
    results = [
        Result(f"-a --rotate for {seconds:.0f} s, own share of the CPUs", "%",
               100 * own / seconds / (os.cpu_count() or 1), at_most=0.5),
        Result("the same, most memory with BPF maps", "MB", max(
            use["heap"] + use["mapped files"] + use["BPF maps"] for use in usages), at_most=100),
        Result(f"the same, complete of {samples}", "%", complete, at_least=99)]
    for name in usages[0]:
        unit = "" if name in ("descriptors", "files in the kernel") else "MB"
        warm, last = (statistics.median(use[name] for use in part)
                      for part in (usages[fifth:2 * fifth], usages[-fifth:]))
        results.append(Result(f"the same, {name} in the last fifth", unit, last,
                              "in the second", warm, at_most=1.05))
    return results


if __name__ == "__main__":
    main(soak)
