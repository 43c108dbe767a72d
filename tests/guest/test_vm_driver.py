# SPDX-License-Identifier: MIT
"""The vm engine against the driver. The driver steps a program inside the vm engine's guest, so
both see the very same run, and the vm engine's trace also has each of the driver's traps."""
import os
from pathlib import Path

import pytest

from guest.debian import cached
from guest.kernels import SERIES, X86_64, Kernel, driver, fetch_kernel
from guest.test_driver_truth import Record, compare, windows
from harness import BUILD, SWTRACE, listing, run, subject


def kernel_with_9p():
    machine = X86_64._replace(flavour="amd64")
    root = cached(f"kernel-{SERIES[0]}-generic", lambda to: fetch_kernel(machine, SERIES[0], to))
    image = next(root.glob("boot/vmlinuz-*"))
    release = image.name.removeprefix("vmlinuz-")
    return Kernel(machine, release, image, root, root / f"usr/src/linux-headers-{release}")


@pytest.mark.guest
@pytest.mark.slow
@pytest.mark.plain_build
@pytest.mark.timeout(1800)
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can load the driver in the guest")
def test_kernel_code_equals_the_drivers():
    kernel = kernel_with_9p()
    script = f"""
        busybox insmod {driver(kernel)}
        grep -E ' (asm_|native_irq_return_iret|[a-z]*_entries_start)' /proc/kallsyms >kallsyms
        grep ^pitrace /proc/modules
        PITRACE_DIR=/run/inner swtrace run --engine driver --function work -o driver.nrm2 -- \\
            {subject("driver/kernel_work.c", "-static")} basics >/dev/null"""
    modules = run(SWTRACE, "run", "--engine", "vm", "--vm-kernel", kernel.image, "--function",
                  "work", "--", "sh", "-ec", script, timeout=1700).stdout
    converter = subject("vm/to_words.c", BUILD / "lib/libnrm.so", f"-Wl,-rpath,{BUILD}/lib")
    with open("record", "wb") as words:
        run(converter, "swtrace.nrm2", stdout=words)
    compare(Record(Path("record"), Path("kallsyms").read_text(), modules),
            windows(listing("driver.nrm2")))
    Path("record").unlink()
