# SPDX-License-Identifier: MIT
"""DKMS builds the driver for a new kernel, and passes over one that it cannot support. It works in
a mount namespace, on folders of its own."""
import pytest

from guest.debian import archive
from guest.kernels import NEWEST, build_path, debian_kernel
from guest.vm import Guest
from harness import BUILD, ROOT, run, stats

SESSION = """
mount --bind var /var/lib
PATH={dkms}/usr/sbin:{path}:/usr/sbin:/sbin
trees="--sourcetree $PWD/usr/src --installtree $PWD/modules --no-depmod"
on() {{ dkms $2 $trees -k $1 --kernelsourcedir $PWD/modules/$1/build $3; }}
module=pitrace/$(ls usr/src | sed 's/pitrace-//')
on {old} install $module
[ ! -e modules/{new}/updates ]
# What Debian's hooks run after a kernel has been installed, and after the driver's package has.
on {new} autoinstall
on 99.0-unsupported autoinstall
on 99.0-unsupported build $module || echo "build: status $?"
dkms status $trees
"""


def withdraw_an_export(headers, folder):
    run("cp", "-rs", headers, folder)
    symbols = (headers / "Module.symvers").read_text().splitlines(keepends=True)
    (folder / "Module.symvers").unlink()
    (folder / "Module.symvers").write_text("".join(
        line for line in symbols if "\tregister_die_notifier\t" not in line))


@pytest.mark.slow
@pytest.mark.guest
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("debian, series", [("bookworm", "6.12"), ("sid", NEWEST)])
def test_kernel_updates(debian, series, tmp_path):
    old, new = debian_kernel("6.1"), debian_kernel(series)
    run("make", "-C", ROOT, "install-dkms", f"BUILD={BUILD}", f"DESTDIR={tmp_path}")
    (tmp_path / "var/dkms").mkdir(parents=True)
    for release in (old.release, new.release, "99.0-unsupported"):
        (tmp_path / "modules" / release).mkdir(parents=True)
    for kernel in (old, new):
        (tmp_path / "modules" / kernel.release / "build").symlink_to(kernel.headers)
    withdraw_an_export(old.headers, tmp_path / "modules/99.0-unsupported/build")
    script = SESSION.format(dkms=archive(debian).files_of("dkms"), old=old.release, new=new.release,
                            path=f"{build_path(new).partition(':')[0]}:{build_path(old)}")
    done = run("unshare", "-rm", "sh", "-ec", script, timeout=3000)
    for kernel in (old, new):
        assert f"{kernel.release}, x86_64: installed" in done.stdout
    assert "pitrace: skipping Linux 99.0-unsupported" in done.stderr
    assert "register_die_notifier" in done.stderr and "build: status 77" in done.stdout
    assert not (tmp_path / "modules/99.0-unsupported/updates").exists()

    [module] = (tmp_path / "modules" / new.release / "updates/dkms").glob("pitrace.ko*")
    guest = Guest(new)
    guest.file(module, f"/{module.name}")
    guest.script("trace", f"pi_load.sh /{module.name}; swtrace run --count 3000 -- busybox true")
    totals = stats(guest.boot(tmp_path / "guest")["trace"].check().folder / "swtrace.nrm2")
    assert totals["engine"] == "driver" and totals["kernel_instructions"] > 0
