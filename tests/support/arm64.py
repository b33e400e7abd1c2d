"""Programs for arm64, and the roots that they run in."""
import functools

from harness import ROOT, compiled, debian_root, run

RUNTIMES = {
    "bookworm": ("python3", "ruby3.1", "php8.2-cli", "openjdk-17-jre-headless", "libpython3.11-dev",
                 "ruby3.1-dev"),
    "trixie": ("python3", "ruby3.3", "php8.4-cli", "openjdk-21-jre-headless", "libpython3.13-dev",
               "ruby3.3-dev"),
}
COMMON = ("perl", "lua5.4", "liblua5.4-dev", "luajit", "nodejs", "dash", "coreutils", "util-linux",
          "grep", "tar", "libc-bin", "linux-perf", "libc6-dev", "libgcc-12-dev")


def root(suite="bookworm"):
    return debian_root(f"{suite}:arm64", *RUNTIMES[suite], *COMMON)


@functools.lru_cache(maxsize=None)
def tool(name):
    """A static build of one of tests/tools."""
    run(ROOT / "scripts" / "build-static", "aarch64", name, timeout=900)
    return ROOT / "build" / "static" / "aarch64" / "build" / name


def flags(suite):
    """For clang. The code signs its return addresses."""
    return (f"--target=aarch64-linux-gnu --sysroot={root(suite)} -w -Qunused-arguments "
            "-fuse-ld=lld -Wl,-z,separate-loadable-segments -mbranch-protection=standard")


def cross_compiled(source, *more, name=None, suite="bookworm"):
    """sys/sdt.h comes from the host."""
    return compiled(source, *flags(suite).split(), "-idirafter", "/usr/include/x86_64-linux-gnu",
                    *more, cc="clang", name=name)
