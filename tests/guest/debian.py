# SPDX-License-Identifier: MIT
"""Debian's packages of any release and architecture, unpacked under the user's cache directory.
Nothing is installed, so neither root nor `dpkg --add-architecture` is needed."""
import contextlib
import fcntl
import functools
import os
import re
import shlex
import shutil
from pathlib import Path

from harness import run

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pitrace"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
# What apt reads for each release. It takes from experimental only what is asked for by name.
SUITES = {"bookworm": ("bookworm", "bookworm-security"), "trixie": ("trixie",),
          "sid": ("sid", "experimental")}


@contextlib.contextmanager
def locked(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name, fill):
    """The cache's folder NAME, which fill(folder) makes the first time."""
    folder = CACHE / name
    with locked(folder):
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            (folder / "complete").touch()
    return folder


@functools.cache
def host_architecture():
    return run("dpkg", "--print-architecture").stdout.strip()


def mirror():
    """The one that this machine uses. Debian's security archive lies beside it."""
    addresses = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").stdout
    assert addresses, "the guest tests need Debian's package lists; run apt-get update"
    return addresses.split()[0].rstrip("/")


class Archive:
    def __init__(self, release, architecture):
        self.name = f"{release}-{architecture}"
        self.release = release
        self.architecture = architecture

    @functools.cached_property
    def options(self):
        state = CACHE / f"apt-{self.name}"
        options = [f"-oDir::Etc::SourceList={state}/sources.list", "-oDir::Etc::SourceParts=-",
                   f"-oDir::State::Lists={state}/lists", f"-oDir::Cache={state}",
                   "-oDir::State::status=/dev/null", "-oDebug::NoLocking=1",
                   f"-oAPT::Architecture={self.architecture}",
                   f"-oAPT::Architectures={self.architecture}"]
        with locked(state):
            (state / "lists/partial").mkdir(parents=True, exist_ok=True)
            (state / "sources.list").write_text("".join(
                f"deb [signed-by={KEYRING}] {mirror()}{'-security' * suite.endswith('-security')} "
                f"{suite} main\n" for suite in SUITES[self.release]))
            run("apt-get", *options, "update", timeout=600)
        return options

    def dependencies(self, package):
        """What the newest version of a package depends on, with the first of each choice."""
        text = run("apt-cache", *self.options, "show", package).stdout
        return re.findall(r"(?:^|, )([^\s,:]+)", re.search("^Depends: (.*)", text, re.M)[1])

    def dependency(self, package, prefix):
        return next(name for name in self.dependencies(package) if name.startswith(prefix))

    def with_dependencies(self, *packages):
        text = run("apt-get", *self.options, "install", "--simulate", "--no-install-recommends",
                   *packages).stdout
        return re.findall(r"^Inst (\S+)", text, re.M)

    def unpack(self, packages, root):
        downloads = root / "downloads"
        downloads.mkdir(parents=True)
        run("apt-get", *self.options, "download", *packages, cwd=downloads, timeout=1800)
        for package in downloads.glob("*.deb"):
            run("dpkg", "-x", package, root, timeout=1800)
        shutil.rmtree(downloads)

    def files_of(self, *packages):
        """A folder that holds the files of these packages."""
        return cached(f"{'+'.join(packages)}-{self.name}", lambda root: self.unpack(packages, root))


@functools.cache
def archive(release="bookworm", architecture=None):
    return Archive(release, architecture or host_architecture())


def use_own_libraries(root, *folders):
    """Has the programs in these folders run with the C library under `root`, not the host's."""
    loader = next(root.glob("**/*-linux-gnu/ld-linux*.so.*"))
    libraries = ":".join(map(str, [*root.glob("lib/*-gnu"), *root.glob("usr/lib/*-gnu")]))
    for path in [path for folder in folders for path in root.glob(f"{folder}/**/*")]:
        if path.is_symlink() or not path.is_file() or not os.access(path, os.X_OK):
            continue
        with open(path, "rb") as file:
            start = file.read(4096)
        if start.startswith(b"\x7fELF") and b"/ld-linux" in start and ".so" not in path.name:
            program = path.rename(f"{path}.elf")
            path.write_text(f'#!/bin/sh\nexec {shlex.quote(str(loader))} --argv0 "$0" '
                            f'--library-path {shlex.quote(libraries)} '
                            f'{shlex.quote(str(program))} "$@"\n')
            path.chmod(0o755)
