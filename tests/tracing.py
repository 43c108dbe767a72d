# SPDX-License-Identifier: MIT
"""What the tests of the instruction engines share."""
import os
from collections import namedtuple
from functools import cached_property
from pathlib import Path

from harness import Insn, listing, run, stats

ENGINES = ("ptrace", "fast")
Event = namedtuple("Event", "pid tid kind words")


def bare_environment(**settings):
    """The C library's start takes longer with each variable, which matters when stepping."""
    return {name: os.environ[name] for name in ("PATH", "PITRACE_DIR")} | settings


def cpu_flags():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return set(next(line for line in lines if line.startswith("flags")).split())


def symbols(program):
    rows = (line.split() for line in run("nm", program).stdout.splitlines())
    return {row[2]: int(row[0], 16) for row in rows if len(row) == 3}


def record(engine, *command, options=(), output="swtrace.nrm2", **how):
    """`swtrace run`; returns the finished process."""
    how.setdefault("env", bare_environment())
    return run("swtrace", "run", "--engine", engine, "-o", output, *options, "--", *command, **how)


def function_of(insn):
    return insn.symbol.rpartition("+0x")[0]


def offset_of(insn):
    return int(insn.symbol.rpartition("+0x")[2], 16)


def assert_same_steps(got, wanted, what):
    """Compares two sequences, and shows the first difference with what led to it."""
    at = next((i for i, (a, b) in enumerate(zip(got, wanted)) if a != b), None)
    assert at is None, "\n".join(
        [f"{what}: instruction {at} differs; before it", *map(str, got[max(0, at - 4):at]),
         f"got    {got[at]}", f"wanted {wanted[at]}"])
    assert len(got) == len(wanted), f"{what}: {len(got)} instructions, not {len(wanted)}"


class Trace:
    """A trace file, decoded when first asked."""

    def __init__(self, path="swtrace.nrm2"):
        self.path = Path(path)

    @cached_property
    def stats(self):
        return stats(self.path)

    @cached_property
    def lines(self):
        """User instructions and events, in order."""
        count = stats(self.path, status=None)["instructions"]
        assert count < 3_000_000, f"{count} instructions are too many to hold in Python"

        def event(line):
            _, pid, tid, kind, *words = line.split()
            return Event(int(pid), int(tid), kind, words)

        return [line if isinstance(line, Insn) else event(line) for line in listing(self.path)
                if not isinstance(line, Insn) or line.mode == "U"]

    @cached_property
    def user(self):
        return [line for line in self.lines if isinstance(line, Insn)]

    def events(self, kind, *words):
        return [line for line in self.lines if isinstance(line, Event) and line.kind == kind
                and tuple(line.words[:len(words)]) == words]

    def within(self, function):
        return [insn for insn in self.user if function_of(insn) == function]

    def calls(self, function):
        return [insn for insn in self.within(function) if offset_of(insn) == 0]

    def steps(self):
        """What must not depend on the engine."""
        return [(hex(insn.address), insn.bytes, insn.text.partition(" <")[0], insn.accesses)
                for insn in self.user]
