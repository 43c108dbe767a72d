# SPDX-License-Identifier: MIT
"""A new user's first steps, in a Debian root that holds nothing else."""
import os
import platform
import shutil
from pathlib import Path

import pytest

from guest.debian import mirror
from harness import BUILD, ROOT, run

pytestmark = [
    pytest.mark.slow,
    pytest.mark.plain_build,
    pytest.mark.timeout(0),
    pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap and chroot need root"),
]
# How this machine reaches its package servers, for the root to do the same.
SETTINGS = ["/etc/hosts", "/etc/resolv.conf", "/etc/apt/apt.conf.d",
            "/usr/local/share/ca-certificates", Path.home() / ".npmrc"]
ENTER = """
    mount --bind "$1" "$1" && mount -t proc proc "$1/proc" && mount --rbind /dev "$1/dev" &&
    mount --rbind /sys "$1/sys" && cd "$1" && mkdir -p old && pivot_root . old && umount -l /old &&
    exec sh -ec "$2"
"""
MAIN_JOB = """
    cd /tmp
    cc /usr/share/doc/pitrace/examples/testcase.c $(pkg-config --cflags --libs perfutil) -o testcase
    it_setup; ./testcase; it_teardown --trace-output=trace.nrm2
    post -qt -r trace.nrm2; post -arc -ssi -r trace.nrm2
    swtrace run -- gzip -9 -k arc; post -stats
"""


def inside(root, script):
    variables = {"PATH": "/usr/sbin:/usr/bin", "HOME": "/root", "DEBIAN_FRONTEND": "noninteractive"}
    variables.update((name, value) for name, value in os.environ.items() if "proxy" in name.lower())
    if Path("/etc/ssl/certs/ca-certificates.crt").exists():
        shutil.copy("/etc/ssl/certs/ca-certificates.crt", root / "etc/host-certificates.crt")
        variables["NODE_EXTRA_CA_CERTS"] = "/etc/host-certificates.crt"
    return run("unshare", "--mount", "sh", "-c", ENTER, "sh", root, script, env=variables,
               timeout=None).stdout


@pytest.fixture
def root(request, tmp_path):
    """Of the release that the test names, or else of this machine's."""
    release = getattr(request, "param", None) or platform.freedesktop_os_release()[
        "VERSION_CODENAME"]
    folder = tmp_path / "root"
    run("debootstrap", "--variant=minbase", release, folder, mirror(), timeout=None)
    for setting in filter(os.path.exists, SETTINGS):
        run("cp", "-RL", "--parents", setting, folder)
    (folder / "etc/dpkg/dpkg.cfg.d/no-sync").write_text("force-unsafe-io\n")
    inside(folder, "apt-get update -qq")
    yield folder
    shutil.rmtree(folder)


def install(packages):
    return f"apt-get install -y -qq --no-install-recommends {packages} >/dev/null"


def test_the_packages_do_the_main_job(root):
    run("make", "-C", ROOT, "deb", f"BUILD={BUILD}", timeout=None)
    for package in (BUILD / "deb").glob("pitrace*.deb"):
        if "dbgsym" not in package.name:
            shutil.copy(package, root / "root")
    inside(root, install("/root/pitrace*.deb gcc libc6-dev pkgconf linux-headers-cloud-amd64"))
    assert "instructions" in inside(root, MAIN_JOB)
    assert (root / "tmp/output.qt").stat().st_size and "median" in (root / "tmp/arc").read_text()
    assert list(root.glob("lib/modules/*/updates/dkms/pitrace.ko*"))


def clone(root):
    run("git", "clone", "--bare", "--no-local", ROOT, root / "srv/pitrace.git")
    inside(root, install("git make") + " && git clone -q file:///srv/pitrace.git /root/pitrace")


@pytest.mark.parametrize("root", ["bookworm", "trixie"], indirect=True)
def test_a_clone_passes_demo_and_check(root):
    clone(root)
    assert "instructions" in inside(root, "cd /root/pitrace && make demo")
    assert " passed" in inside(root, "cd /root/pitrace && make check").splitlines()[-1]


@pytest.mark.parametrize("root", ["sid"], indirect=True)
def test_a_clone_passes_the_end_to_end_tests(root):
    clone(root)
    assert " passed" in inside(root, """
        cd /root/pitrace && scripts/install-deps.sh build test && make -j$(nproc) test-programs
        python3 -m pytest -n $(nproc) -m 'not slow' tests/unit tests/e2e""").splitlines()[-1]
