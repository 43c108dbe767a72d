# SPDX-License-Identifier: MIT
"""Compares a trace with Valgrind's record of the same program.

The program must run alike under both: no C library (it asks the CPU what it is), and its own stack.
Accesses are compared as the bytes that each instruction reads and writes, because lackey lists
each round of a string instruction, and lists the load of a locked instruction twice.
"""
import re

import differential
from harness import run, subject
from tracing import assert_same_steps

FREESTANDING = ("-static", "-nostdlib", "-fno-stack-protector", "-fno-pie", "-no-pie")
LINE = re.compile(r"^ ?([ILSM]) +([0-9a-f]+),(\d+)$", re.M)


def subjects(folder):
    """The programs to compare, by name. Their output is the same everywhere."""
    return {"plain": subject("hard/freestanding.c", *FREESTANDING, "-O0"),
            "optimized": subject("hard/freestanding.c", *FREESTANDING, "-O3"),
            "generated": differential.build(folder, seed=2, portable=True)}


def spans(ranges):
    merged = []
    for start, size in sorted(ranges):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], start + size)
        else:
            merged.append([start, start + size])
    return [f"{start:x}-{end:x}" for start, end in merged]


def step(address, length, reads, writes):
    return f"{address:x}", length, spans(reads), spans(writes)


def reference(program):
    """What lackey saw. Its optimizer is off, since that drops loads whose result is unused."""
    log = run("valgrind", "--tool=lackey", "--trace-mem=yes", "--vex-iropt-level=0",
              "--vex-guest-chase=no", program).stderr
    insns = []
    for kind, address, size in LINE.findall(log):
        where = int(address, 16), int(size)
        if kind == "I" and (not insns or insns[-1][:2] != where):
            insns.append((*where, [], []))
        if kind in "LM":
            insns[-1][2].append(where)
        if kind in "SM":
            insns[-1][3].append(where)
    assert len(insns) > 1000, log[-2000:]
    return [step(*insn) for insn in insns]


def assert_matches(trace, program):
    """`trace` is a tracing.Trace of a whole run of the program."""
    def ranges(insn, kind):
        return [(access.address, access.size) for access in insn.accesses if access.kind == kind]

    got = [step(insn.address, len(insn.bytes) // 2, ranges(insn, "r"), ranges(insn, "w"))
           for insn in trace.user]
    assert_same_steps(got, reference(program), f"{program} against lackey")
