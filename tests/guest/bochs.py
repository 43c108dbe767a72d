# SPDX-License-Identifier: MIT
"""A guest in Bochs, an emulator that shares no code with QEMU. It boots from a CD, and sends its
results through a second serial port."""
import os
import shutil

from guest.vm import Guest
from harness import run

LOADER = ("/usr/lib/ISOLINUX/isolinux.bin", "/usr/lib/syslinux/modules/bios/ldlinux.c32")
# Its clock counts instructions. A triple fault, which is how the guest reboots, ends it.
SETTINGS = """
megs: {megabytes}
cpu: {cpu}, ips=400000000, reset_on_triple_fault=0
clock: sync=none
romimage: file=/usr/share/bochs/BIOS-bochs-latest, options=fastboot
vgaromimage: file=/usr/share/vgabios/vgabios.bin
ata0-master: type=cdrom, path=boot.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=console.log
com2: enabled=1, mode=file, dev=results.tar
display_library: term
speaker: enabled=0
sound: driver=dummy
log: bochs.log
panic: action=fatal
error: action=ignore
"""


class BochsGuest(Guest):
    """`cpu` is as in bochsrc(5), such as "model=ryzen"."""

    def __init__(self, kernel, cpu):
        super().__init__(kernel, cpus=1, megabytes=512)
        self.cpu = cpu
        self.kernel_options += ["reboot=t", "console=ttyS0,115200"]
        self.write("/results", "results=/dev/ttyS1; stty -F $results raw 115200\n")

    def emulate(self, folder, timeout):
        disc = folder / "disc"
        disc.mkdir(exist_ok=True)
        for path in LOADER:
            shutil.copy(path, disc)
        shutil.copy(self.kernel.image, disc / "kernel")
        shutil.copy(folder / "initramfs.cpio", disc / "initrd")
        (disc / "isolinux.cfg").write_text(
            f"default /kernel initrd=/initrd {self.kernel_command_line()}\n")
        run("genisoimage", "-quiet", "-o", "boot.iso", "-b", "isolinux.bin", "-no-emul-boot",
            "-boot-load-size", 4, "-boot-info-table", disc, cwd=folder)
        shutil.rmtree(disc)
        (folder / "bochsrc").write_text(SETTINGS.format(megabytes=self.megabytes, cpu=self.cpu))
        # Debian's build starts in its debugger.
        done = run("bochs", "-q", "-f", "bochsrc", cwd=folder, input="continue\nquit\n",
                   env={**os.environ, "TERM": "vt100"}, status=None, timeout=timeout)
        (folder / "boot.iso").unlink()
        assert (folder / "console.log").exists(), done.stderr
