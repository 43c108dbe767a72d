# SPDX-License-Identifier: MIT
"""What the tests and the benchmark of the vm engine share."""
import functools
import re
from collections import defaultdict, namedtuple

from foreign import TRIPLETS
from guest.debian import CACHE, locked
from harness import BIN, POST, SWTRACE, parse_listing, run, subject

Step = namedtuple("Step", "insn physical events after")
BRANCHES = {"x86_64": r"(notrack |bnd |cs )*(j|call|ret|loop|sys|iret|int|lret)",
            "ppc64le": r"b|sc|rf", "aarch64": r"b(?![fi]|ti|sl|cax)|cb|tb[nz]|ret|eret|svc"}


@functools.cache
def kernel(arch="x86_64"):
    """The folder that pi_fetch_kernel.sh fills."""
    folder = CACHE / "vm" / arch
    with locked(CACHE / f"vm-{arch}"):
        if not folder.exists():
            run(BIN / "pi_fetch_kernel.sh", arch, timeout=1800)
    return folder


def program(name, *flags, arch="x86_64"):
    return subject(name, *flags, compiler=f"{TRIPLETS[arch]}-gcc" if arch in TRIPLETS else None)


def command(*words, options=(), arch="x86_64"):
    return [SWTRACE, "run", "--engine", "vm", "--vm-kernel", kernel(arch), *options, "--", *words]


def record(*words, options=(), arch="x86_64", **how):
    return run(*command(*words, options=options, arch=arch), timeout=550, **how)


def steps(*options):
    """Each thread's instructions, with their physical addresses and the events before them.
    The last also has those after it."""
    threads, events = defaultdict(list), defaultdict(list)
    for line in run(POST, "-list", "-physical", *options).stdout.splitlines():
        if line.startswith("#"):
            events[int(line.split()[2])].append(line.split(maxsplit=3)[3])
            continue
        [insn] = parse_listing(line)
        threads[insn.tid].append(Step(insn, line.split("\t")[9].split(","),
                                      events.pop(insn.tid, []), []))
    for tid, thread in threads.items():
        thread[-1].after.extend(events[tid])
    return threads


def assert_unbroken(thread, arch):
    """Each instruction follows from the one before, unless an event says what came between."""
    for before, step in zip(thread, thread[1:]):
        last, after = before.insn, before.insn.address + len(before.insn.bytes) // 2
        if any(event.startswith(("fault", "interrupt", "signal", "gap off", "switch-in"))
               for event in step.events):
            continue
        target = re.search(r"\b(?:0x)?([0-9a-f]{5,})\b", last.text)
        if not re.match(BRANCHES[arch], last.text):
            assert step.insn.address == after, (before, step)
        elif target and "*" not in last.text:
            assert step.insn.address in (after, int(target[1], 16)), (before, step)
