# SPDX-License-Identifier: MIT
"""The vm engine beside the same guest with no plugin. Its start is timed apart."""
import os
import shutil
import tempfile
from pathlib import Path

from harness import ROOT, stats
from machines import command
from measure import cost, report

TEXT_BYTES = 2 << 20


def without_plugin(folder):
    """An environment whose emulator drops the plugin, but for swtrace's trial of it."""
    emulator = shutil.which("qemu-system-x86_64")
    script = folder / "qemu-system-x86_64"
    script.write_text(f'#!/bin/sh\ncase $2 in *shared=*) shift 2;; esac\nexec {emulator} "$@"\n')
    script.chmod(0o755)
    return {**os.environ, "PATH": f"{folder}:{os.environ['PATH']}"}


def measure(folder):
    text = b"".join(path.read_bytes() for path in sorted(ROOT.glob("[lps]*/**/*.c")))
    Path("text").write_bytes((text * (TEXT_BYTES // len(text) + 1))[:TEXT_BYTES])
    cache = {**os.environ, "XDG_CACHE_HOME": str(folder)}
    plain = without_plugin(folder) | {"XDG_CACHE_HOME": str(folder)}
    report("true, first run with a kernel", cost(*command("true"), repeat=1, env=cache).wall, "s")
    start = cost(*command("true"), env=cache).wall
    report("true", start, "s", at_most=4)
    plain_start = cost(*command("true", options=["-o", "/dev/null"]), repeat=2, env=plain).wall
    for name, words, target in (
            ("gzip -9", ["gzip", "-9c", "text"], 100),
            ("dd bs=1", ["dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=300k"], 50)):
        traced = cost(*command(*words), repeat=1, env=cache).wall - start
        count = stats("swtrace.nrm2")["instructions"]
        untraced = cost(*command(*words, options=["-o", "/dev/null"]), repeat=1, env=plain).wall
        report(name, count / traced / 1e6, "M insns/s", at_least=target)
        report(f"{name} against the guest with no plugin", traced / (untraced - plain_start),
               "times")
        report(f"{name}: trace size", Path("swtrace.nrm2").stat().st_size / count, "bytes/insn")
    short, long = (cost(*command("dd", "if=/dev/zero", "of=/dev/null", "bs=1", f"count={count}"),
                        repeat=1, env=cache).megabytes for count in ("50k", "250k"))
    report("memory of the largest process", long, "MB")
    report("memory for a trace five times as long", long / short, "times", at_most=1.1)


def main():
    home = os.getcwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            measure(Path(folder))
        finally:
            os.chdir(home)
