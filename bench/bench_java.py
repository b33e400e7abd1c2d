"""One sample of 40 Java frames against the bare interrupt, and the memory to profile javac."""
import pathlib
import re
import subprocess
import time
import zipfile

from measure import PROGRAMS, Result, Word, conda, main, median_pair, run
from sampling import pause_us, perf_record, truestack_record

BIN = pathlib.Path("/usr/lib/jvm/java-17-openjdk-amd64/bin")
DEPTH = 40


def build_frames() -> None:
    calls = [f"f{i}" for i in range(DEPTH)] + ["Stall.meter"]
    methods = "".join(f"static void f{i}() {{ {calls[i + 1]}(); }}\n" for i in range(DEPTH))
    pathlib.Path("Frames.java").write_text(
        f"public class Frames implements Runnable {{ public void run() {{ f0(); }}\n{methods}}}\n")
    run(BIN / "javac", "-d", ".", "Frames.java", PROGRAMS / "java" / "Stall.java")


def pause(kind: str, rounds: int) -> Result:
    # Inlined calls would cost nothing, so each method gets a frame.
    command: list[Word] = [BIN / "java", "-XX:CompileCommand=quiet",
                           "-XX:CompileCommand=dontinline,Frames::*", "Stall", 0.5, rounds]
    ours, theirs = median_pair([(pause_us(truestack_record(), command, times=1),
                                 pause_us(perf_record(), command, times=1)) for _ in range(5)])
    return Result(f"{DEPTH} distinct {kind} Java frames: pause", "µs", ours, "bare timer", theirs,
                  at_most=1.6)


def own_peak_mb(*command: Word) -> float:
    """Of that process alone. What wait4 gives may be a child's."""
    peak_kb = 0
    with subprocess.Popen([str(word) for word in command], stderr=subprocess.DEVNULL) as process:
        status = pathlib.Path(f"/proc/{process.pid}/status")
        while process.poll() is None:
            found = re.search(r"VmHWM:\s+(\d+)", status.read_text())
            peak_kb = int(found[1]) if found else peak_kb
            time.sleep(0.002)
    if process.returncode:
        raise RuntimeError(f"{command} failed")
    return peak_kb / 1024


def javac_memory() -> Result:
    jdk = conda("openjdk=21").parent / "lib" / "jvm"
    with zipfile.ZipFile(jdk / "lib" / "src.zip") as sources:
        names = [name for name in sources.namelist() if name.startswith("java.base/java/util/")]
        sources.extractall(members=names)
    peak = own_peak_mb(*truestack_record(rate=999), jdk / "bin" / "javac", "-nowarn",
                       "--patch-module", "java.base=java.base", "-d", "out", *names)
    return Result("javac on java.util at 999 Hz, empty cache: memory", "MB", peak, at_most=200)


def measure() -> list[Result]:
    memory = javac_memory()
    build_frames()
    return [pause("compiled", 100000), pause("interpreted", 0), memory]


if __name__ == "__main__":
    main(measure)
