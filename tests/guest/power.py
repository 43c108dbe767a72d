# SPDX-License-Identifier: MIT
"""swtrace as built for ppc64le, against Debian's libraries unpacked under the cache directory."""
import functools
import os

from foreign import cross_make
from guest.debian import archive, cached
from guest.kernels import PPC64LE, debian_kernel
from guest.vm import Guest

LIBRARIES = """libglib2.0-dev libglib2.0-0 libpcre2-dev libpcre2-8-0 libzstd-dev libzstd1
    libxxhash-dev libxxhash0 libzydis-dev libzydis4.0 libzycore-dev libzycore1.4 libdw-dev libdw1
    libelf-dev libelf1 zlib1g-dev zlib1g liblzma-dev liblzma5 libbz2-1.0 libiberty-dev
    libsodium-dev libsodium23 libjansson-dev libjansson4""".split()


def fill_sysroot(root):
    archive("bookworm", PPC64LE.debian).unpack(LIBRARIES, root)
    for link in root.rglob("*.so"):
        if link.is_symlink() and os.path.isabs(target := os.readlink(link)):
            link.unlink()
            link.symlink_to(f"{root}{target}")


def library_folders():
    root = cached(f"sysroot-{len(LIBRARIES)}-ppc64el", fill_sysroot)
    return root, [root / prefix / PPC64LE.triplet for prefix in ("usr/lib", "lib")]


@functools.cache
def build(target):
    root, folders = library_folders()
    search = " ".join(f"-L{folder} -Wl,-rpath-link,{folder}" for folder in folders)
    return cross_make(
        "ppc64le", target, f"LDFLAGS={search}",
        f"CPPFLAGS=-isystem {root}/usr/include -isystem {root}/usr/include/{PPC64LE.triplet}",
        f"PKG_CONFIG=PKG_CONFIG_SYSROOT_DIR={root} PKG_CONFIG_LIBDIR={folders[0]}/pkgconfig "
        "pkg-config")


def power_guest(**options):
    guest = Guest(debian_kernel(machine=PPC64LE), tools=None, **options)
    guest.library_folders += library_folders()[1]
    for name in ("swtrace", "it_setup", "it_teardown"):
        guest.program(build(f"bin/{name}"))
    return guest


if __name__ == "__main__":
    print(build("bin/swtrace"), build("lib/libperfutil.a"), sep="\n")
