# SPDX-License-Identifier: MIT
"""Runs shell scripts in a QEMU guest. One boot serves many scripts:

    guest = Guest(debian_kernel("6.12"))        # with swtrace, the scripts and /pitrace.ko
    guest.program(subject("loop.c"))            # /bin/loop, with its libraries
    guest.script("load", "pi_load.sh")
    guest.script("trace", "swtrace run -- loop", user=True)
    results = guest.boot(folder)
    results["trace"].check()                    # also .status, .stdout, .stderr
    results["trace"].folder / "swtrace.nrm2"    # each script's working directory comes back

Scripts run in order under BusyBox's `sh -e`. Two ordinary users exist: user and other.
"""
import os
import re
import shutil
import stat
import subprocess
import tarfile
from dataclasses import dataclass
from pathlib import Path

from guest.debian import host_architecture
from guest.kernels import debian_kernel, driver, packages, stock_modules
from harness import BIN, ROOT, run

DISK_BYTES = 4 << 30
# Two warnings are about the emulated machine: it has no NVRAM, and no microcode against SRSO.
COMPLAINT = re.compile(r"WARNING:(?! nvram| See \S+/srso)|BUG:|Oops|general protection|"
                       r"double fault|rcu.*stall|lockup|blocked for more than|Kernel panic|"
                       r"INFO: (?!NMI handler)|bad: scheduling|Bad page")
PASSWD = "root:x:0:0::/:/bin/sh\nuser:x:1000:1000::/tmp:/bin/sh\nother:x:1001:1001::/tmp:/bin/sh\n"
INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin:/usr/bin HOME=/tmp
mkdir -p /proc /sys /dev
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
mkdir -p /dev/shm /tmp /run /out
chmod 1777 /dev/shm /tmp
ip link set lo up 2>/dev/null
for module in /modules/*; do [ ! -e "$module" ] || insmod "$module"; done
script() {
    echo "guest: $1, $(cut -d" " -f1 /proc/uptime) s after boot"
    mkdir "/out/$1" && chown "$2" "/out/$1" && cd "/out/$1"
    timeout -s KILL "$3" su "$2" -c "PATH=$PATH exec sh -e /scripts/$1" \\
        </dev/null >"/out/$1.stdout" 2>"/out/$1.stderr"
    echo $? >"/out/$1.status"
}
. /machine
. /plan
tar cf $results -C /out . 2>/dev/null
sync
echo "guest: finished"
$end -f
"""


@dataclass
class Result:
    name: str
    status: int
    stdout: str
    stderr: str
    folder: Path

    def check(self, status=0):
        assert self.status == status, (
            f"{self.name} exited {self.status}\n{self.stdout[-3000:]}\n{self.stderr[-3000:]}")
        return self


def write_cpio(path, files):
    """An initramfs of {path: (mode, contents)}, all owned by root."""
    folders = {str(parent) for name in files for parent in Path(name).parents} - {"/"}
    entries = [(name, (stat.S_IFDIR | 0o755, b"")) for name in sorted(folders)]
    with open(path, "wb") as archive:
        for inode, (name, (mode, data)) in enumerate(
                [*entries, *files.items(), ("TRAILER!!!", (0, b""))], 1):
            name = os.fsencode(name.lstrip("/")) + b"\0"
            fields = (inode, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name), 0)
            for part in (b"070701" + b"".join(b"%08x" % n for n in fields) + name, data):
                archive.write(part + bytes(-len(part) % 4))


class Guest:
    """`tools` is the folder of swtrace as built for the guest, or None for a bare guest."""

    def __init__(self, kernel=None, tools=BIN, with_driver=True, cpus=2, megabytes=1024):
        self.kernel = kernel or debian_kernel()
        self.cpus = cpus
        self.megabytes = megabytes
        # With a thread for each CPU, QEMU 7.2 can run a stale translation of code that the
        # kernel is patching, as it does for a tracepoint, and the guest dies of an int3.
        self.threads = "single"
        self.isolates_page_tables = True
        self.qemu_options = []
        self.kernel_options = []
        self.console = ""
        self.files = {}
        self.plan = {}
        machine = self.kernel.machine
        # Where the libraries of a foreign guest are; a caller may add folders.
        self.library_folders = [Path(f"/usr/{machine.triplet}/lib"),
                                Path(f"/usr/lib/{machine.triplet}")]
        self.file(packages(machine, "busybox-static") / "bin/busybox", "/bin/busybox")
        self.write("/init", INIT, 0o755)
        self.write("/machine", "results=/dev/vda end=reboot\n")
        self.write("/etc/passwd", PASSWD)
        self.write("/etc/group", "root:x:0:\nuser:x:1000:\nother:x:1001:\n")
        self.modules("virtio_pci", "virtio_blk")
        for name in ("swtrace", "it_setup", "it_teardown") if tools else ():
            if (tools / name).exists():
                self.program(tools / name)
        if with_driver:
            for script in ROOT.glob("scripts/pi_*.sh"):
                self.program(script)
            if self.kernel.headers:
                self.file(driver(self.kernel), "/pitrace.ko")
                self.file(driver(self.kernel), "/driver/pitrace.ko")

    def write(self, path, contents, mode=0o644):
        data = contents.encode() if isinstance(contents, str) else contents
        self.files[str(path)] = (stat.S_IFREG | mode, data)

    def file(self, source, path=None, mode=None):
        """Copies a file, by default to the path that it has on the host."""
        source = Path(source)
        self.write(path or source, source.read_bytes(), mode or source.stat().st_mode & 0o777)

    def modules(self, *names):
        """Has these modules of the stock kernel loaded at boot."""
        for name, code in stock_modules(self.kernel, names).items():
            if not any(path.endswith(f"-{name}.ko") for path in self.files):
                self.write(f"/modules/{len(self.files):04}-{name}.ko", code)

    def program(self, source, path=None, mode=None):
        """Copies a program (a path, or a name on PATH) to /bin, with its libraries."""
        source = Path(shutil.which(source) or source)
        self.file(source, path or f"/bin/{source.name}", mode)
        if self.kernel.machine.debian != host_architecture():
            self.foreign_libraries(source)
            return
        for library in re.findall(r"(/\S+) \(0x", run("ldd", source, status=None).stdout):
            self.file(library, os.path.normpath(library))

    def foreign_libraries(self, source):
        text = run("readelf", "-ldW", source, status=None).stdout
        needed = [f"/lib/{self.kernel.machine.triplet}/{name}"
                  for name in re.findall(r"Shared library: \[(.*)\]", text)]
        for path in map(Path, needed + re.findall(r"interpreter: (.*)\]", text)):
            if str(path) not in self.files:
                found = [folder / path.name for folder in self.library_folders
                         if (folder / path.name).exists()]
                assert found, f"{source} needs {path.name}, which is not in {self.library_folders}"
                self.file(found[0], path)
                self.foreign_libraries(found[0])

    def count_instructions(self):
        """Makes the guest's clock count instructions, so that the host's load changes nothing."""
        self.qemu_options += ["-icount", "shift=0,sleep=off"]
        # Linux 6.1 then waits for ever for its second CPU to start.
        if self.kernel.release.startswith("6.1."):
            self.cpus = 1

    def script(self, name, text, user=False, timeout=300):
        assert re.fullmatch(r"[\w-]+", name) and name not in self.plan, name
        self.write(f"/scripts/{name}", text + "\n")
        self.plan[name] = f"script {name} {'user' if user else 'root'} {timeout}\n"

    def kernel_command_line(self):
        return " ".join([f"console={self.kernel.machine.console}", "loglevel=5", "panic=-1",
                         "oops=panic", "no_timer_check", "cryptomgr.notests",
                         f"pti={'on' if self.isolates_page_tables else 'off'}",
                         *self.kernel_options])

    def command(self, folder):
        # A kernel without ACPI is told of only one CPU in each socket.
        return [*self.kernel.machine.qemu, "-accel", f"tcg,thread={self.threads}",
                "-smp", f"{self.cpus},sockets={self.cpus}",
                "-m", self.megabytes, "-nic", "none", "-nodefaults", "-display", "none",
                "-no-reboot", "-serial", "file:console.log", "-kernel", self.kernel.image,
                "-initrd", folder / "initramfs.cpio", "-append", self.kernel_command_line(),
                "-drive", "file=results.tar,format=raw,if=virtio,cache=unsafe", *self.qemu_options]

    def emulate(self, folder, timeout):
        """Boots initramfs.cpio, and leaves console.log and results.tar."""
        with open(folder / "results.tar", "wb") as disk:
            disk.truncate(DISK_BYTES)
        run(*self.command(folder), cwd=folder, timeout=timeout)

    def complaint(self):
        return COMPLAINT.search(self.console)

    def boot(self, folder, timeout=560):
        """Runs the scripts and returns {name: Result}. Fails when the kernel complains."""
        folder = Path(folder).resolve()
        shutil.rmtree(folder / "out", ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        self.write("/plan", "".join(self.plan.values()))
        write_cpio(folder / "initramfs.cpio", self.files)
        try:
            self.emulate(folder, timeout)
        except subprocess.TimeoutExpired:
            pass  # The console, below, says how far it came.
        (folder / "initramfs.cpio").unlink()
        self.console = (folder / "console.log").read_text(errors="replace")
        complaint = self.complaint()
        assert not complaint, f"the kernel complained:\n{self.console[complaint.start():][:6000]}"
        assert "guest: finished" in self.console, f"the guest hung:\n{self.console[-4000:]}"
        with tarfile.open(folder / "results.tar") as archive:
            for member in archive:
                if member.isfile() or member.isdir():
                    archive.extract(member, folder / "out", set_attrs=False)
        (folder / "results.tar").unlink()

        def text(name, suffix):
            return (folder / f"out/{name}.{suffix}").read_text(errors="replace")

        return {name: Result(name, int(text(name, "status")), text(name, "stdout"),
                             text(name, "stderr"), folder / "out" / name) for name in self.plan}
