# SPDX-License-Identifier: MIT
"""The qemu engine beside the emulator's own instruction log, and beside plain emulation."""
import tempfile
from pathlib import Path

from foreign import program
from harness import SWTRACE, stats
from measure import cost, report

MODELS = {"ppc64le": "power10", "aarch64": "max,sme=off,pauth-impdef=on"}
WORDS = 400000
LOGGED_WORDS = 1500


def measure(arch, folder):
    sorter, trace, log = program(arch, "sorter.c", "-static"), folder / "trace", folder / "log"
    emulator = [f"qemu-{arch}", "-cpu", MODELS[arch]]
    record = [SWTRACE, "run", "-o", trace]

    logged = cost(*emulator, "-singlestep", "-d", "exec,nochain", "-D", log, sorter, LOGGED_WORDS)
    with open(log, "rb") as lines:
        logged_rate = sum(1 for _ in lines) / logged.wall
    plain = cost(*emulator, sorter, WORDS)
    traced = cost(*record, "--", sorter, WORDS)
    count = stats(trace)["instructions"]
    report(f"{arch}: qemu -singlestep -d exec", logged_rate / 1e6, "M insns/s")
    report(f"{arch}: qemu engine", count / traced.wall / 1e6, "M insns/s")
    report(f"{arch}: qemu engine against the log", count / traced.wall / logged_rate, "times",
           at_least=100)
    report(f"{arch}: qemu engine against plain emulation", traced.wall / plain.wall, "times")
    report(f"{arch}: trace size", trace.stat().st_size / count, "bytes/insn")
    for name, options in (("outside --function", ["--function", "_exit"]),
                          ("after --count", ["--count", 1000])):
        idle = cost(*record, *options, "--", sorter, WORDS, repeat=1)
        report(f"{arch}: {name} against plain emulation", idle.wall / plain.wall, "times")


def main():
    with tempfile.TemporaryDirectory() as folder:
        for arch in MODELS:
            measure(arch, Path(folder))
