# SPDX-License-Identifier: MIT
"""A guest in Bochs, an emulator that shares no code with QEMU. It boots from a CD, and sends its
results through a second serial port."""
import os
import shutil

from guest.vm import COMPLAINT, Guest
from harness import run

LOADER = ("/usr/lib/ISOLINUX/isolinux.bin", "/usr/lib/syslinux/modules/bios/ldlinux.c32")
# Its clock counts instructions.
SETTINGS = """
megs: {megabytes}
cpu: {cpu}, ips=400000000
clock: sync=none
romimage: file=/usr/share/bochs/BIOS-bochs-latest, options=fastboot
vgaromimage: file=/usr/share/vgabios/vgabios.bin
ata0-master: type=cdrom, path=boot.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=console.log
com2: enabled=1, mode=file, dev=results.tar
speaker: enabled=0
log: bochs.log
panic: action=fatal
error: action=ignore
"""
DEBIANS_SETTINGS = "display_library: term\nsound: driver=dummy\n"


def run_bochs(*arguments, **options):
    """BOCHS names a build of your own, without a display or sound. Debian's starts in its
    debugger, which needs commands."""
    return run(os.environ.get("BOCHS") or "bochs", *arguments, status=None,
               input="continue\nquit\n", env={**os.environ, "TERM": "vt100"}, **options)


class BochsGuest(Guest):
    """`cpu` is as in bochsrc(5), such as "model=ryzen"."""

    def __init__(self, kernel, cpu):
        super().__init__(kernel, cpus=1, megabytes=512)
        self.cpu = cpu
        self.kernel_options += ["console=ttyS0,115200", "earlyprintk=ttyS0,115200", "panic=0"]
        # Bochs 2.7 misreports the size of a compacted xsave area.
        self.kernel_options.append("clearcpuid=xsaves,xsavec")
        self.write("/machine", "results=/dev/ttyS1 end=poweroff; stty -F $results raw 115200\n")

    def complaint(self):
        """While it boots, Linux objects to what Bochs says of the processor's cores."""
        return COMPLAINT.search(self.console, max(self.console.find("guest: "), 0))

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
        (folder / "bochsrc").write_text(
            SETTINGS.format(megabytes=self.megabytes, cpu=self.cpu) +
            ("" if os.environ.get("BOCHS") else DEBIANS_SETTINGS))
        done = run_bochs("-q", "-f", "bochsrc", cwd=folder, timeout=timeout)
        (folder / "boot.iso").unlink()
        assert (folder / "console.log").exists(), done.stderr
