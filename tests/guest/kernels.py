# SPDX-License-Identifier: MIT
"""Debian's kernels and headers, unpacked under the user's cache directory, and the driver built
for them. Nothing is installed on the host, and nothing is loaded into its kernel."""
import contextlib
import fcntl
import functools
import lzma
import os
import re
import shutil
from collections import namedtuple
from pathlib import Path

from harness import BUILD, ROOT, run

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pitrace"
SERIES = ("6.1", "6.12")

# `flavour` ends the names of the kernel packages; `make` holds kbuild's variables.
Machine = namedtuple("Machine", "name debian flavour triplet qemu console make")
X86_64 = Machine("x86_64", "amd64", "cloud-amd64", "x86_64-linux-gnu",
                 ("qemu-system-x86_64", "-cpu", "qemu64"), "ttyS0", ())
PPC64LE = Machine("ppc64le", "ppc64el", "powerpc64le", "powerpc64le-linux-gnu",
                  ("qemu-system-ppc64", "-M", "pseries,x-vof=on", "-cpu", "power10"), "hvc0",
                  ("ARCH=powerpc", "CROSS_COMPILE=powerpc64le-linux-gnu-"))

# `root` holds the unpacked packages. A kernel with the driver built in has no `headers`.
Kernel = namedtuple("Kernel", "machine release image root headers")


@contextlib.contextmanager
def locked(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@functools.cache
def host_architecture():
    return run("dpkg", "--print-architecture").stdout.strip()


@functools.cache
def apt_options(machine):
    """Package lists of our own, so that neither root nor `dpkg --add-architecture` is needed."""
    state = CACHE / f"apt-{machine.debian}"
    options = [f"-oDir::State::Lists={state}", f"-oDir::Cache={state}/cache",
               "-oDir::State::status=/dev/null", "-oDebug::NoLocking=1",
               f"-oAPT::Architecture={machine.debian}", f"-oAPT::Architectures={machine.debian}"]
    with locked(state):
        (state / "partial").mkdir(parents=True, exist_ok=True)
        (state / "cache").mkdir(exist_ok=True)
        run("apt-get", *options, "update", timeout=600)
    return options


def dependency(machine, package, prefix):
    """The package named PREFIX... that `package` depends on today."""
    text = run("apt-cache", *apt_options(machine), "depends", package).stdout
    return re.search(rf"Depends: <?({re.escape(prefix)}[^\s>:]*)", text)[1]


def unpack(machine, packages, root):
    downloads = root / "downloads"
    downloads.mkdir(parents=True)
    run("apt-get", *apt_options(machine), "download", *packages, cwd=downloads, timeout=1800)
    for package in downloads.glob("*.deb"):
        run("dpkg", "-x", package, root, timeout=1800)
    shutil.rmtree(downloads)


def cached(name, fill):
    """The cache's folder NAME, which fill(folder) makes the first time."""
    folder = CACHE / name
    with locked(folder):
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            (folder / "complete").touch()
    return folder


def packages(machine, *names):
    """A folder that holds the files of these Debian packages."""
    return cached(f"{'+'.join(names)}-{machine.debian}", lambda root: unpack(machine, names, root))


def fetch_kernel(machine, series, root):
    suffix = machine.flavour if series == SERIES[0] else f"{series}-{machine.flavour}"
    headers = dependency(machine, f"linux-headers-{suffix}", f"linux-headers-{series}.")
    release = headers.removeprefix("linux-headers-")
    unpack(machine, [f"linux-image-{release}", headers,
                     dependency(machine, headers, "linux-headers-")], root)
    # kbuild's own programs run on the host.
    host = machine._replace(debian=host_architecture())
    unpack(host, [dependency(machine, headers, "linux-kbuild-")], root)
    makefile = root / "usr/src" / headers / "Makefile"
    makefile.write_text(makefile.read_text().replace("/usr/src/", f"{root}/usr/src/"))


@functools.cache
def debian_kernel(series=SERIES[0], machine=X86_64):
    root = cached(f"linux-{series}-{machine.debian}",
                  lambda folder: fetch_kernel(machine, series, folder))
    image = next(root.glob("boot/vmlinu[xz]-*"))
    release = image.name.split("-", 1)[1]
    return Kernel(machine, release, image, root, root / f"usr/src/linux-headers-{release}")


@functools.cache
def driver(kernel):
    """Builds pitrace.ko for a kernel, and returns its path."""
    folder = BUILD / "guest" / kernel.release
    with locked(folder):
        run("make", "-C", ROOT, "driver", f"KDIR={kernel.headers}", f"DRIVER_BUILD={folder}",
            f"KBUILD_FLAGS={' '.join(kernel.machine.make)}", timeout=1200)
    return folder / "pitrace.ko"


def stock_modules(kernel, names):
    """The contents of those of the kernel's modules that are not built in, in loading order."""
    found = {}
    tree = next((path for prefix in ("lib", "usr/lib")
                 for path in kernel.root.glob(f"{prefix}/modules/*/kernel")), None)

    def add(name):
        pattern = re.sub("[-_]", "[-_]", name) + ".ko*"
        path = next(tree.rglob(pattern), None)
        if name in found or not path:
            return
        code = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        for needed in filter(None, re.search(rb"depends=([^\0]*)", code)[1].decode().split(",")):
            add(needed)
        found[name] = code

    for name in names if tree else ():
        add(name)
    return found


if __name__ == "__main__":
    print(*(debian_kernel(series).headers for series in SERIES), sep="\n")
