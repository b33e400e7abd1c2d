"""Runs commands under another kernel, in QEMU. Only a real load tells what its verifier takes.

    results = guest.run("6.1", {"sdt": "truestack trace sdt_forms:offset -- ./sdt_forms"},
                        files=[compiled("sdt_forms.c", "-O2")])
    assert results["sdt"].returncode == 0, results["sdt"].stderr

One boot runs the whole batch, in order, as root, each command in a shell of its own. The guest sees
the host's /usr and /etc and the checkout, read-only. Commands start in a tmpfs that holds copies of
`files`, and `truestack` is the release build, since emulation is slow enough without sanitizers.
An arm64 guest has the static build, and the /usr and /etc of `root`, from scripts/debian-env.

As a script: guest.py KERNEL COMMAND [FILE]...
"""
import fcntl
import functools
import lzma
import os
import pathlib
import re
import shutil
import subprocess
import sys
import tempfile
import zlib

import harness

# The Debian suite of each (None for the host's own), and a pattern for its package.
SOURCES = {
    "5.10": ("bullseye-security", r"linux-image-5\.10\.0-[0-9]+-amd64"),
    "6.1": (None, r"linux-image-6\.1\.0-[0-9]+-amd64"),
    "6.12": (None, r"linux-image-6\.12\.[0-9]+\+deb12-amd64"),
    "6.18": ("trixie-backports", r"linux-image-6\.18\.[0-9]+\+deb13-amd64"),
    "7.3": ("trixie-backports", r"linux-binary-7\.3\.[0-9]+\+deb13-amd64"),
    "arm64": ("bookworm", r"linux-image-6\.1\.0-[0-9]+-arm64"),
    "arm64-16k": ("trixie", r"linux-image-6\.12\.[0-9]+\+deb13-arm64-16k"),
}
KERNELS = ["6.1", "6.12", "6.18"]  # those on which BPF works
# What `modprobe` can load in a guest. Each kernel has some of them built in.
BOOT_MODULES = ["virtio_pci", "9pnet_virtio", "9p"]
MODULES = BOOT_MODULES + ["overlay", "loop", "crc32c_generic", "btrfs"]
CACHE = pathlib.Path(os.environ.get("XDG_CACHE_HOME") or pathlib.Path.home() / ".cache")
DOWNLOADS = pathlib.Path(os.environ.get("TRUESTACK_TEST_DOWNLOADS") or CACHE / "truestack-tests",
                         "guests")
SHARED = {"usr": "/usr", "etc": "/etc", "checkout": harness.ROOT}
DEBIAN_KEYS = "/usr/share/keyrings/debian-archive-keyring.gpg"
XZ_MAGIC = b"\xfd7zXZ\0"

INIT = f"""#!/boot/busybox sh
/boot/busybox --install -s /boot
export PATH=/boot
mkdir -p /proc /sys /dev /run /tmp /batch /scratch
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
mkdir /dev/pts
mount -t devpts pts /dev/pts
mount -t tmpfs scratch /scratch
mount -t tracefs tracefs /sys/kernel/tracing
mount -t securityfs securityfs /sys/kernel/security
mount -t cgroup2 cgroup /sys/fs/cgroup
/boot/load-modules {" ".join(BOOT_MODULES)}
share() {{
    mkdir -p "$2"
    mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000$3" "$1" "$2"
}}
{"; ".join(f"share {tag} '{path}' ,ro,cache=loose" for tag, path in SHARED.items())}
share batch /batch
for folder in bin sbin lib lib32 lib64; do ln -s usr/$folder /$folder; done
cp -a /batch/files/. /scratch
ln -s /boot/load-modules /scratch/modprobe
cd /scratch
for script in /batch/*.sh; do
    PATH=/scratch:/usr/bin:/usr/sbin:/boot HOME=/scratch TRUESTACK_CACHE_DIR=/scratch/cache \\
        /bin/sh "$script" </dev/null >/tmp/stdout 2>/tmp/stderr
    echo $? >"$script.status"
    cp /tmp/stdout "$script.stdout"
    cp /tmp/stderr "$script.stderr"
done
poweroff -f
"""
LOAD_MODULES = """#!/boot/busybox sh
for module; do
    [ -f /boot/$module.ko ] && ! [ -d /sys/module/$module ] || continue
    /boot/load-modules $(cat /boot/$module.depends)
    /boot/insmod /boot/$module.ko
done
"""


def keep_modules(tree, boot):
    paths = {path.name.split(".")[0].replace("-", "_"): path
             for path in tree.glob("**/modules/**/*.ko*")}
    wanted = list(MODULES)
    for name in wanted:
        if name in paths and not (boot / f"{name}.ko").exists():
            data = paths[name].read_bytes()
            data = lzma.decompress(data) if data.startswith(XZ_MAGIC) else data
            depends = re.search(rb"\0depends=([^\0]*)", data)[1].decode().replace("-", "_")
            wanted += depends.split(",")
            (boot / f"{name}.ko").write_bytes(data)
            (boot / f"{name}.depends").write_text(depends.replace(",", " "))


def unpack_package(name, folder, apt_options=()):
    harness.run(harness.need("apt-get"), *apt_options, "download", name, cwd=folder, timeout=600)
    package, = folder.glob(f"{name}_*.deb")
    harness.run("dpkg-deb", "-x", package, folder, timeout=600)


def open_suite(suite, folder, architecture="amd64"):
    """Options that make apt see another suite of the host's mirror, and leave its own lists be."""
    own = harness.run(harness.need("apt-get"), "indextargets", "--format", "$(REPO_URI) $(LABEL)")
    label = "Debian-Security" if suite.endswith("-security") else "Debian"
    mirror = re.search(rf"^(\S+) {label}$", own.stdout, re.MULTILINE)[1]
    (folder / "lists" / "partial").mkdir(parents=True)
    (folder / "sources.list").write_text(
        f"deb [signed-by={DEBIAN_KEYS} check-valid-until=no] {mirror} {suite} main\n")
    options = [f"-oDir::State::Lists={folder}/lists", "-oDir::State::status=/dev/null",
               f"-oDir::Etc::SourceList={folder}/sources.list", "-oDir::Etc::SourceParts=/dev/null",
               f"-oDir::Cache={folder}", "-oAcquire::Languages=none",
               f"-oAPT::Architecture={architecture}", f"-oAPT::Architectures={architecture}"]
    harness.run("apt-get", *options, "update", timeout=600)
    return options


def fetch_kernel(suite, pattern, destination):
    """Keeps the newest matching image, busybox and a few modules."""
    with tempfile.TemporaryDirectory(dir=DOWNLOADS) as scratch:
        tree = pathlib.Path(scratch)
        is_arm = "arm64" in pattern
        options = open_suite(suite, tree / "apt", "arm64" if is_arm else "amd64") if suite else []
        names = harness.run(harness.need("apt-cache"), *options, "pkgnames", "linux-").stdout
        matches = [name for name in names.split() if re.fullmatch(pattern, name)]
        assert matches, f"no package matches {pattern}"
        newest = max(matches, key=lambda name: [int(n) for n in re.findall(r"\d+", name)])
        # Newer kernels come in two packages.
        for package in {newest, newest.replace("-binary-", "-modules-")}:
            unpack_package(package, tree, options)
        unpack_package("busybox-static", tree, options if is_arm else [])
        boot = tree / "kept" / "boot"
        boot.mkdir(parents=True)
        shutil.copy(next(tree.glob("**/bin/busybox")), boot)
        keep_modules(tree, boot)
        image = next(tree.glob("**/vmlinuz*")).read_bytes()
        start = image.find(XZ_MAGIC + b"\0\1")
        if start >= 0 and not is_arm:  # an emulated CPU takes seconds to unpack it
            image = lzma.LZMADecompressor().decompress(image[start:])
        (tree / "kept" / "kernel").write_bytes(image)
        (tree / "kept").rename(destination)


@functools.lru_cache(maxsize=None)
def kernel_folder(kernel):
    DOWNLOADS.mkdir(parents=True, exist_ok=True)
    with open(DOWNLOADS / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        folder = DOWNLOADS / f"{kernel}-{zlib.crc32(' '.join(MODULES).encode()):08x}"
        if not folder.exists():
            fetch_kernel(*SOURCES[kernel], folder)
    return folder


def make_initramfs(kernel, folder):
    tree = folder / "root"
    shutil.copytree(kernel_folder(kernel) / "boot", tree / "boot")
    for path, text in (("init", INIT), ("boot/load-modules", LOAD_MODULES)):
        (tree / path).write_text(text)
        (tree / path).chmod(0o755)
    names = "\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*")))
    harness.run(harness.need("cpio"), "-o", "-H", "newc", "-O", folder / "initramfs",
                input=names, cwd=tree)
    return folder / "initramfs"


def boot(kernel, folder, timeout, cpus, root):
    """Returns what the guest wrote to its console."""
    shared = {**SHARED, "usr": root / "usr", "etc": root / "etc"}
    shares = [f"path={path},mount_tag={tag},readonly=on" for tag, path in shared.items()]
    shares.append(f"path={folder / 'batch'},mount_tag=batch")
    # The standard way to sign pointers takes an emulator far longer than QEMU's own.
    machine, console = (
        ([harness.need("qemu-system-aarch64"), "-M", "virt", "-cpu", "max,sve=off,pauth-impdef=on"],
         "ttyAMA0") if kernel.startswith("arm64") else
        ([harness.need("qemu-system-x86_64")], "ttyS0"))
    return harness.run(
        *machine, "-accel", "tcg", "-m", "1536", "-smp", cpus,
        "-nodefaults", "-display", "none", "-serial", "stdio", "-nic", "none", "-no-reboot",
        "-kernel", kernel_folder(kernel) / "kernel", "-initrd", make_initramfs(kernel, folder),
        # On a busy host, the guest's check of its timer fails, and it panics.
        "-append",
        f"console={console} quiet panic=-1 no_timer_check mitigations=off cryptomgr.notests",
        *(word for share in shares
          for word in ("-virtfs", f"local,security_model=none,multidevs=remap,{share}")),
        timeout=timeout).stdout


def run(kernel, commands, files=(), timeout=900, cpus=1, root=pathlib.Path("/")):
    """Runs a dict of shell commands, and gives a CompletedProcess under each one's key."""
    with tempfile.TemporaryDirectory() as scratch:
        batch = pathlib.Path(scratch, "batch")
        (batch / "files").mkdir(parents=True)
        shutil.copy(harness.static("aarch64") if kernel.startswith("arm64") else harness.RELEASE,
                    batch / "files" / "truestack")
        for path in files:
            shutil.copy(path, batch / "files")
        scripts = {key: batch / f"{number:04}.sh" for number, key in enumerate(commands)}
        for key, script in scripts.items():
            script.write_text(commands[key])
        console = boot(kernel, pathlib.Path(scratch), timeout, cpus, root)

        def result(script, kind):
            path = pathlib.Path(f"{script}.{kind}")
            assert path.exists(), f"the guest stopped early:\n{console}"
            return path.read_text(errors="backslashreplace")

        return {key: subprocess.CompletedProcess(commands[key], int(result(script, "status")),
                                                 result(script, "stdout"), result(script, "stderr"))
                for key, script in scripts.items()}


if __name__ == "__main__":
    only = run(sys.argv[1], {0: sys.argv[2]}, sys.argv[3:])[0]
    print(only.stdout, end="")
    print(only.stderr, end="", file=sys.stderr)
    sys.exit(only.returncode)
