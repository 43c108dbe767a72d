# SPDX-License-Identifier: MIT
"""A small kernel without modules, built from Debian's source with our patch, lockdep and KASAN."""
import functools
import os
import shutil
from pathlib import Path

from guest.debian import archive, cached, locked
from guest.kernels import X86_64, Kernel
from harness import BUILD, ROOT, run

SERIES = "6.12"
CONFIG = Path(__file__).with_name("tiny.config")
BUILD_SECONDS = 2 * 3600


def fetch_source(root):
    archive().unpack([f"linux-source-{SERIES}"], root)
    run("tar", "xf", *root.glob("usr/src/linux-source-*.tar.xz"), "-C", root, timeout=1800)
    shutil.rmtree(root / "usr")


@functools.cache
def builtin_kernel():
    """The tree is kept, so that after the first time only the driver is compiled."""
    root = cached(f"source-{SERIES}", fetch_source)
    tree = root / f"linux-source-{SERIES}"
    applied, configured = root / "applied.patch", root / CONFIG.name
    image = BUILD / "guest/builtin/bzImage"
    in_tree = functools.partial(run, cwd=tree, timeout=BUILD_SECONDS)
    with locked(root):
        run("make", "-C", ROOT, "kernel-patch", f"BUILD={BUILD}")
        patch = (BUILD / "pitrace-builtin.patch").read_text()
        if not applied.exists() or applied.read_text() != patch:
            if applied.exists():
                in_tree("patch", "-p1", "--reverse", input=applied.read_text())
                applied.unlink()
            in_tree("patch", "-p1", "--fuzz=0", input=patch)
            applied.write_text(patch)
        if not configured.exists() or configured.read_text() != CONFIG.read_text():
            in_tree("make", "tinyconfig")
            in_tree("scripts/kconfig/merge_config.sh", "-m", ".config", CONFIG)
            in_tree("make", "olddefconfig")
            shutil.copy(CONFIG, configured)
        in_tree("make", f"-j{os.cpu_count()}", "bzImage")
        settings = (tree / ".config").read_text().splitlines()
        missing = [line for line in CONFIG.read_text().splitlines()
                   if line.startswith("CONFIG_") and line not in settings]
        assert not missing and "CONFIG_MODULES=y" not in settings, missing
        image.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(tree / "arch/x86/boot/bzImage", image.with_suffix(".new"))
        image.with_suffix(".new").replace(image)
    return Kernel(X86_64, "builtin", image, tree, None)
