# SPDX-License-Identifier: MIT
"""Programs for other architectures, and what their traces should hold."""
import fcntl
import os
import re

import pytest

from harness import BUILD, POST, ROOT, instructions, run, subject
from tracing import function_of

TRIPLETS = {"ppc64le": "powerpc64le-linux-gnu", "ppc64": "powerpc64-linux-gnu",
            "aarch64": "aarch64-linux-gnu"}


def program(arch, name, *flags):
    return subject(f"foreign/{name}", *flags, compiler=f"{TRIPLETS[arch]}-gcc")


def need_plugins(arch):
    if "-plugin" not in run(f"qemu-{arch}", "--help").stdout:
        pytest.skip(f"this qemu-{arch} was built without plugins, as Debian 13's is")


def cross_make(arch, target, *variables):
    """Builds one of the project's files, such as lib/libperfutil.a, and returns its path."""
    folder = BUILD / "cross" / arch
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        relative = os.path.relpath(folder, ROOT)
        run("make", "-C", ROOT, f"BUILD={relative}", f"CC={TRIPLETS[arch]}-gcc", "SANITIZE=",
            *variables, f"{relative}/{target}", timeout=900)
    return folder / target


def entries(insns, function):
    """How often a function ran, by the count of its most frequent instruction."""
    addresses = [insn.address for insn in insns if function_of(insn) == function]
    return max(map(addresses.count, set(addresses)), default=0)


def folded_stacks(trace):
    return {tuple(line.rpartition(" ")[0].split(";"))
            for line in run(POST, "-r", trace, "-folded", "-o", "-").stdout.splitlines()}


def check_callers(trace, innermost="wanted"):
    """The stacks of callers.c that lead to `innermost`, without the C library's frames."""
    own = {"main", "grown", "descend", "on_signal", "in_thread", "forking", "wanted"}
    assert {" ".join(name for name in stack if name in own)
            for stack in folded_stacks(trace) if stack[-1].endswith(innermost)} == {
        "main grown wanted", "main on_signal wanted", "main descend descend descend wanted",
        "in_thread wanted", "main forking wanted"}


def check_yielding(trace):
    """Of yielding.c, with --function step."""
    insns = instructions(trace)
    assert (entries(insns, "finish"), entries(insns, "between")) == (5, 0)


def check_crash(trace):
    """Of `events.c crash`."""
    report = run(POST, "-r", trace, "-crash").stdout
    assert re.search(r"crashed: SIGSEGV.*\n  in touch.*\n.*\| \*at = 1;", report), report
    assert re.findall(r"#[012] +\.?(\w+)", report)[:3] == ["touch", "crash", "main"]
    return report


def logged_states(arch, log):
    """The address and the general registers before each instruction, from `qemu -d cpu`."""
    if arch == "aarch64":
        for state in log.split(" PC=")[1:]:
            values = re.findall(r"(?:X\d\d|SP)=(\w{16})", state)
            yield int(state[:16], 16), [int(value, 16) for value in values]
    else:
        for state in log.split("NIP ")[1:]:
            values = " ".join(re.findall(r"GPR\d\d (.*)", state)).split()
            yield int(state[:16], 16), [int(value, 16) for value in values]


def power_address(name, operands, address, registers):
    def value(text):
        return 0 if text == "0" else registers[int(text[1:])]

    if match := re.search(r"(-?\d+)\((\w+)\)(,1)?", operands):
        return int(match[1]) + (address if match[3] else value(match[2]))
    if name.startswith("p"):
        return address + int(operands.split(",")[1].split()[0])
    base, index = map(value, operands.split(",")[name != "dcbz":][:2])
    if re.fullmatch("(l|st)xvll?", name):
        return base if index >> 56 else None
    return (base + index) & -{"dcbz": 128, "lvx": 16, "stvx": 16, "stvewx": 4}.get(name, 1)


def arm_address(name, operands, address, registers):
    def value(text):
        whole = 0 if text[1:] == "zr" else registers[31 if text == "sp" else int(text[1:])]
        return whole % 2**32 if text[0] == "w" else whole

    if name == "dc":
        return value(operands.split()[-1]) & -512
    match = re.search(r"\[(x\d+|sp)(?:, ([^,\]]+))?(?:, (\w+)(?: #(\d+))?)?\]", operands)
    if not match:
        return int(operands.split()[1], 16)
    base, offset, extension, shift = match.groups("")
    index = 0 if not offset else int(offset[1:]) if offset[0] == "#" else value(offset)
    if extension == "sxtw":
        index -= index >> 31 << 32
    return value(base) + (index << int(shift or 0))


def expected_start(arch, insn, registers):
    """Where the disassembly and the registers say that an instruction accesses memory, or None."""
    name, _, operands = re.sub(r"\s+", " ", insn.text).partition(" ")
    if arch == "aarch64":
        touches = re.match("ld|st|cas|swp", name) or operands.startswith("zva")
    else:
        touches = re.match("p?(l[bhwdfqx]|lv[xe]|st)|dcbz", name) and name != "lwsync"
    compute = arm_address if arch == "aarch64" else power_address
    start = compute(name, operands, insn.address, registers) if touches else None
    return start and start % 2**64


def placed_alike(insns):
    """ppc64le instructions, with stack and thread-local addresses counted from their first.
    Prefetches are left out, since QEMU does not tell their addresses."""
    firsts = {}

    def relative(insn, access):
        area = "stack" if access.address >> 32 else "local" if "(r13)" in insn.text else None
        return access._replace(
            address=access.address - (firsts.setdefault(area, access.address) if area else 0))

    return [(insn.address, insn.bytes,
             [relative(insn, access) for access in insn.accesses if access.kind != "p"])
            for insn in insns]
