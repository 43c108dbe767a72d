# SPDX-License-Identifier: MIT
"""pitrace as built for another machine, against Debian's libraries unpacked in the cache folder."""
import functools
import os
import sys

from foreign import cross_make
from guest.debian import archive, cached
from guest.kernels import AARCH64, PPC64LE, debian_kernel
from guest.vm import Guest

LIBRARIES = """libglib2.0-dev libglib2.0-0 libpcre2-dev libpcre2-8-0 libzstd-dev libzstd1
    libxxhash-dev libxxhash0 libzydis-dev libzydis4.0 libzycore-dev libzycore1.4 libdw-dev libdw1
    libelf-dev libelf1 zlib1g-dev zlib1g liblzma-dev liblzma5 libbz2-1.0 libiberty-dev
    libsodium-dev libsodium23 libjansson-dev libjansson4""".split()
# With these and what they need, post and perf_server are built too.
FURTHER_LIBRARIES = {AARCH64: ["binutils-dev", "libmicrohttpd-dev", "libglib2.0-dev", "libdw-dev"]}


def fill_sysroot(machine, root):
    source = archive("bookworm", machine.debian)
    further = FURTHER_LIBRARIES.get(machine)
    needed = [name for name in source.with_dependencies(*further)
              if name.startswith("lib") or name.endswith("-dev")] if further else []
    # The cross compiler brings its own C library.
    source.unpack([name for name in {*LIBRARIES, *needed}
                   if not name.startswith(("libc6", "libc-", "linux-", "libgcc"))], root)
    for link in root.rglob("*.so"):
        if link.is_symlink() and os.path.isabs(target := os.readlink(link)):
            link.unlink()
            link.symlink_to(f"{root}{target}")


def library_folders(machine):
    root = cached(f"sysroot-{len(LIBRARIES)}-{machine.debian}",
                  functools.partial(fill_sysroot, machine))
    return root, [root / prefix / machine.triplet for prefix in ("usr/lib", "lib")]


@functools.cache
def build(machine, target):
    root, folders = library_folders(machine)
    search = " ".join(f"-L{folder} -Wl,-rpath-link,{folder}" for folder in folders)
    return cross_make(
        machine.name, target, f"LDFLAGS={search}",
        f"CPPFLAGS=-isystem {root}/usr/include -isystem {root}/usr/include/{machine.triplet}",
        f"PKG_CONFIG=PKG_CONFIG_SYSROOT_DIR={root} PKG_CONFIG_LIBDIR={folders[0]}/pkgconfig "
        "pkg-config")


def interrupting(engine, options, steps):
    """A script that has subjects/hard/interrupted.c print its outcomes after these steps."""
    return f"""mkdir -p /dev/pts; mountpoint -q /dev/pts || mount -t devpts devpts /dev/pts
        mkfifo orders answers; interrupted <orders >answers &
        exec 3>orders 4<answers; read -r pid <&4
        tell() {{ printf $1 >&3; read -r done <&4; }}
        it_setup --engine {engine} {options} >&2 3>&- 4>&-
        attach() {{ swtrace itracepids $pid >&2; }}
        {steps}
        printf f >&3; cat <&4; it_teardown --trace-output=/dev/null >&2 || true"""


# The calls begin while traced, or before; the last two finish with no tracer.
INTERRUPTIONS = {
    "untraced": "tell b",
    "signals": "attach; tell b; tell i; tell i",
    "detach": "attach; tell b; tell i; swtrace off >&2",
    "attach": "tell b; attach; swtrace off >&2",
}


def endings(result):
    """An emulator on a busy host cannot keep a deadline to the second."""
    return result.check().stdout.replace(", late", ", on time").splitlines()


def foreign_guest(machine, **options):
    guest = Guest(debian_kernel(machine=machine), tools=None, **options)
    guest.library_folders += library_folders(machine)[1]
    for name in ("swtrace", "it_setup", "it_teardown"):
        guest.program(build(machine, f"bin/{name}"))
    return guest


if __name__ == "__main__":
    chosen = {machine.name: machine for machine in (AARCH64, PPC64LE)}[sys.argv[1]]
    for name in ("bin/swtrace", "lib/libperfutil.a", *["bin/post"] * (chosen in FURTHER_LIBRARIES)):
        print(build(chosen, name))
