# SPDX-License-Identifier: MIT
"""DKMS builds the driver for a new kernel. It works in a mount namespace, on folders of its own."""
import pytest

from guest.kernels import SERIES, X86_64, debian_kernel, packages
from guest.vm import Guest
from harness import BUILD, ROOT, run, stats

SESSION = """
mount --bind var /var/lib
PATH={dkms}/usr/sbin:$PATH:/usr/sbin:/sbin
trees="--sourcetree $PWD/usr/src --installtree $PWD/modules --no-depmod"
dkms install $trees -k {old} --kernelsourcedir $PWD/modules/{old}/build \\
    pitrace/$(ls usr/src | sed 's/pitrace-//')
[ ! -e modules/{new}/updates ]
# What Debian's hook runs after it has installed a kernel.
dkms autoinstall $trees -k {new} --kernelsourcedir $PWD/modules/{new}/build
dkms status $trees
"""


@pytest.mark.slow
@pytest.mark.guest
@pytest.mark.timeout(1800)
def test_driver_is_rebuilt_after_a_kernel_update(tmp_path):
    old, new = (debian_kernel(series) for series in SERIES)
    run("make", "-C", ROOT, "install-dkms", f"BUILD={BUILD}", f"DESTDIR={tmp_path}")
    (tmp_path / "var/dkms").mkdir(parents=True)
    for kernel in (old, new):
        (tmp_path / "modules" / kernel.release).mkdir(parents=True)
        (tmp_path / "modules" / kernel.release / "build").symlink_to(kernel.headers)
    script = SESSION.format(dkms=packages(X86_64, "dkms"), old=old.release, new=new.release)
    output = run("unshare", "-rm", "sh", "-ec", script, timeout=1200).stdout
    for kernel in (old, new):
        assert f"{kernel.release}, x86_64: installed" in output

    [module] = (tmp_path / "modules" / new.release / "updates/dkms").glob("pitrace.ko*")
    guest = Guest(new)
    guest.file(module, f"/{module.name}")
    guest.script("trace", f"pi_load.sh /{module.name}; swtrace run --count 3000 -- busybox true")
    totals = stats(guest.boot(tmp_path / "guest")["trace"].check().folder / "swtrace.nrm2")
    assert totals["engine"] == "driver" and totals["kernel_instructions"] > 0
