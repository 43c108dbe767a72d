# SPDX-License-Identifier: MIT
"""Debian's kernels and headers, and the driver built for them. Nothing is installed on the host,
and nothing is loaded into its kernel."""
import functools
import lzma
import os
import re
from collections import namedtuple
from pathlib import Path

from guest.debian import archive, cached, host_architecture, locked, use_own_libraries
from harness import BUILD, ROOT, run

NEWEST = "newest"
# For each series, the release of Debian that has it and the package that names its headers.
SOURCES = {
    "6.1": ("bookworm", "linux-headers-{}"),
    "6.12": ("bookworm", "linux-headers-6.12-{}"),
    NEWEST: ("sid", "linux-headers-{}"),
}
SERIES = tuple(SOURCES)

# `flavour` ends the names of the kernel packages; `make` holds kbuild's variables.
Machine = namedtuple("Machine", "name debian flavour triplet qemu console make")
# Five levels of page tables would only make the emulation slower.
X86_64 = Machine("x86_64", "amd64", "cloud-amd64", "x86_64-linux-gnu",
                 ("qemu-system-x86_64", "-cpu", "max,la57=off"), "ttyS0", ())
PPC64LE = Machine("ppc64le", "ppc64el", "powerpc64le", "powerpc64le-linux-gnu",
                  ("qemu-system-ppc64", "-M", "pseries,x-vof=on", "-cpu", "power10"), "hvc0",
                  ("ARCH=powerpc", "CROSS_COMPILE=powerpc64le-linux-gnu-"))
AARCH64 = Machine("aarch64", "arm64", "cloud-arm64", "aarch64-linux-gnu",
                  ("qemu-system-aarch64", "-M", "virt,mte=on",
                   "-cpu", "max,sme=off,pauth-impdef=on"), "ttyAMA0",
                  ("ARCH=arm64", "CROSS_COMPILE=aarch64-linux-gnu-"))

# `root` holds the unpacked packages. A kernel with the driver built in has no `headers`.
Kernel = namedtuple("Kernel", "machine release image root headers")


def packages(machine, *names):
    """A folder that holds the files of these packages of Debian 12."""
    return archive("bookworm", machine.debian).files_of(*names)


def fetch_kernel(machine, series, root):
    debian, package = SOURCES[series]
    source = archive(debian, machine.debian)
    headers = source.dependency(package.format(machine.flavour), "linux-headers-")
    image = headers.replace("-headers-", "-image-")
    parts = [name for name in source.dependencies(image) + source.dependencies(headers)
             if re.match(r"linux-(base|binary|headers|modules)-\d", name)]
    source.unpack([image, headers, *parts], root)
    makefile = root / "usr/src" / headers / "Makefile"
    makefile.write_text(makefile.read_text().replace("/usr/src/", f"{root}/usr/src/"))


def fetch_tools(kernel, debian, root):
    """kbuild's programs and the kernel's own compiler, for the host. The cache keeps them apart
    from the kernel, so that a guest without the driver needs neither."""
    machine, host = kernel.machine, archive(debian)
    kbuild = archive(debian, machine.debian).dependency(kernel.headers.name, "linux-kbuild-")
    compiler = re.search(r"gcc-\d+", (kernel.headers / ".kernelvariables").read_text())[0]
    if machine.debian != host_architecture() or debian != "bookworm":
        compiler += "-" + machine.triplet.replace("_", "-")
    host.unpack([kbuild, *host.with_dependencies(compiler, "libelf1", "libssl3")], root)
    use_own_libraries(root, "usr/bin", "usr/lib/gcc*", "usr/libexec", "usr/lib/linux-kbuild-*")
    (kernel.root / "usr/lib").mkdir(exist_ok=True)
    for folder in root.glob("usr/lib/linux-kbuild-*"):
        link = kernel.root / "usr/lib" / folder.name
        link.unlink(missing_ok=True)
        link.symlink_to(folder)


@functools.cache
def debian_kernel(series=SERIES[0], machine=X86_64):
    root = cached(f"kernel-{series}-{machine.debian}",
                  lambda folder: fetch_kernel(machine, series, folder))
    headers = next(root.glob(f"usr/src/linux-headers-*-{machine.flavour}"))
    release = headers.name.removeprefix("linux-headers-")
    image = next(path for pattern in ("boot/vmlinu[xz]-*", "usr/lib/modules/*/vmlinu[xz]")
                 for path in root.glob(pattern) if path.exists())
    return Kernel(machine, release, image, root, headers)


def build_path(kernel):
    """A PATH with which modules can be built for a kernel."""
    debian = SOURCES[kernel.root.name.split("-")[1]][0]
    tools = cached(f"tools-{kernel.release}", lambda root: fetch_tools(kernel, debian, root))
    return f"{tools}/usr/bin:{os.environ['PATH']}"


def make_driver(kernel, folder, *flags):
    with locked(folder):
        run("make", "-C", ROOT, f"-j{os.cpu_count()}", "driver", f"KDIR={kernel.headers}",
            f"DRIVER_BUILD={folder}",
            f"KBUILD_FLAGS={' '.join([*kernel.machine.make, 'KCFLAGS=-Werror', *flags])}",
            env={**os.environ, "PATH": build_path(kernel)}, timeout=1800)
    return Path(folder) / "pitrace.ko"


@functools.cache
def driver(kernel):
    """Builds pitrace.ko for a kernel, and returns its path."""
    return make_driver(kernel, BUILD / "guest" / kernel.release)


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
    # `make lint`. Debian 12's sparse cannot read the newest kernel's headers.
    for checked in map(debian_kernel, SERIES[:-1]):
        make_driver(checked, BUILD / "sparse" / checked.release, "C=2", "CF=-Wsparse-error")
