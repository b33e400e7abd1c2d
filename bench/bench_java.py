"""The memory that it takes to profile javac."""
import pathlib
import re
import subprocess
import time
import zipfile

from measure import Result, Word, conda, main
from sampling import truestack_record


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


def measure() -> list[Result]:
    jdk = conda("openjdk=21").parent / "lib" / "jvm"
    with zipfile.ZipFile(jdk / "lib" / "src.zip") as sources:
        names = [name for name in sources.namelist() if name.startswith("java.base/java/util/")]
        sources.extractall(members=names)
    peak = own_peak_mb(*truestack_record(rate=999), jdk / "bin" / "javac", "-nowarn",
                       "--patch-module", "java.base=java.base", "-d", "out", *names)
    return [Result("javac on java.util at 999 Hz, empty cache: memory", "MB", peak, at_most=200)]


if __name__ == "__main__":
    main(measure)
