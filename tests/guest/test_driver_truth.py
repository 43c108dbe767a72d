# SPDX-License-Identifier: MIT
"""The driver's trace against QEMU's own record of the same run."""
import itertools
from array import array

import pytest

from guest.kernels import SERIES, debian_kernel
from guest.vm import Guest
from harness import ROOT, Insn, listing, run, subject
from tracing import function_of

TAGS = {2: "r", 3: "w"}  # See recorder.c.
MARK_START, MARK_END = "0f1f8001746970", "0f1f8002746970"
LONGEST_ENTRY = 400
LONGEST_WAY_INTO_DRIVER = 12
LARGEST_XSAVE_PADDING = 128
# QEMU credits a trap's own accesses, which lie here, to the instruction before it.
CPU_ENTRY_AREA = range(0xfffffe0000000000, 0xfffffe8000000000)
LARGEST_FRAME = 64
INTERFACES = {7: 1, 8: 1, 10: 3}
ASYNCHRONOUS = ("asm_exc_debug", "asm_exc_nmi", "asm_sysvec_")


def tag_of(word):
    return (word >> 60) ^ (15 if word >> 63 else 0)


class Record:
    """Every instruction that QEMU ran: also debug traps, interrupts and the driver."""

    def __init__(self, path, kallsyms, modules):
        self.words = array("Q", path.read_bytes())
        rows = [(int(row[0], 16), row[2]) for row in map(str.split, kallsyms.splitlines())]
        address_of = {name: address for address, name in rows}
        self.iret = address_of["native_irq_return_iret"]
        self.entries = {address for address, name in rows if name.startswith(ASYNCHRONOUS)}
        self.entries.update(range(address_of["irq_entries_start"],
                                  address_of["spurious_entries_start"]))
        self.nesting = self.entries | {address_of["asm_exc_page_fault"]}
        _, size, _, _, _, start = modules.split()[:6]
        self.driver = range(int(start, 16), int(start, 16) + int(size))

    def skip_handler(self, at):
        """The position after the iretq that ends the handler which starts at `at`."""
        depth, frame = 1, self.next_access(at)
        # Other tasks may run meanwhile, but a frame on the thread's own stack tells its return.
        while frame not in CPU_ENTRY_AREA:
            at = self.words.index(self.iret, at + 1)
            if 0 <= self.next_access(at) - frame < LARGEST_FRAME:
                return self.next_insn(at)
        while depth:
            end = self.words.index(self.iret, at + 1)
            inside = self.words[at + 1:end]
            depth += sum(map(inside.count, self.nesting.intersection(inside))) - 1
            at = end
        return self.next_insn(at)

    def next_access(self, at):
        while not tag_of(self.words[at]):
            at += 1
        return self.words[at] ^ tag_of(self.words[at]) << 60

    def next_insn(self, at):
        end = len(self.words)
        return next((later for later in range(at + 1, end) if not tag_of(self.words[later])), end)

    def run_from(self, at):
        """Yields (position, address, accesses) of what the thread itself ran."""
        last = None
        while at < len(self.words):
            word = self.words[at]
            tag = tag_of(word)
            if word in self.entries:
                at = self.skip_handler(at)
                continue
            if tag and last:
                last[2].add((TAGS[tag], word ^ tag << 60))
            elif not tag and not (last and last[1] == word):  # Rounds of a rep are one.
                if last:
                    yield last
                last = (at, word, set())
            at += 1
        if last:
            yield last

    def without_driver(self, run, insn):
        """Passes over a call into the driver, which must return to `insn`."""
        way_in = [address for _, address, _ in itertools.islice(run, LONGEST_WAY_INTO_DRIVER)]
        if not any(address in self.driver for address in way_in):
            return None
        return next(step for step in run if step[1] == insn.address)

    def match(self, at, stretch):
        """Compares instructions with the record from `at`. Returns the last one's position."""
        run = self.run_from(at)
        for count, insn in enumerate(stretch):
            step = next(run)
            if step[1] != insn.address and 0 < insn.address - step[1] <= 7:
                step = self.without_driver(run, insn) or step
            assert step[1] == insn.address, (
                f"QEMU ran {step[1]:x} for", *stretch[max(0, count - 3):count + 1])
            for kind, address, size in insn.accesses:
                assert (kind, address) in step[2], (insn, step)
            # xrstor's area counts as compacted, since only its contents tell its layout.
            slack = LARGEST_XSAVE_PADDING * insn.text.startswith("xrstor")
            for kind, address in step[2]:
                assert address in CPU_ENTRY_AREA or any(
                    kind == ours.kind and 0 <= address - ours.address < ours.size + slack
                    for ours in insn.accesses), (insn, kind, hex(address))
        return step[0]


def windows(lines):
    """For each marked window, its (gap before, instructions) stretches."""
    found, inside = [], False
    for line in lines:
        if isinstance(line, Insn) and line.bytes == MARK_START:
            found.append([(None, [])])
            inside = True
        if isinstance(line, Insn) and line.bytes == MARK_END:
            inside = False
        if inside and isinstance(line, Insn):
            found[-1][-1][1].append(line)
        elif inside and line.split()[3] == "gap":
            found[-1].append((line.split(maxsplit=4)[4], []))
    return found


def find_after_gap(record, at, first):
    """A stepped instruction is followed by a debug trap, which tells it from other runs of it."""
    while True:
        at = record.words.index(first.address, at + 1)
        if record.words[record.next_insn(at)] in record.entries:
            return at


def unseen_entry(record, start, end):
    """How many instructions the kernel ran from a user instruction until it called the driver."""
    run = itertools.takewhile(lambda step: step[0] < end and step[1] not in record.driver,
                              record.run_from(start))
    return sum(1 for _ in run)


def compare(record, traced):
    expected = ["__task_pid_nr_ns", "pipe_write", "finish_task_switch", "handle_mm_fault"]
    assert len(traced) == len(expected)
    at = -1
    for window, function in zip(traced, expected):
        for gap, stretch in window:
            assert gap in (None, "kernel-entry", "unsteppable the context switch itself")
            start = find_after_gap(record, at, stretch[0])
            if gap == "kernel-entry":
                assert unseen_entry(record, at, start) < LONGEST_ENTRY
            at = record.match(start, stretch)
        insns = [insn for _, stretch in window for insn in stretch]
        assert any(function in function_of(insn) for insn in insns) and insns[-1].mode == "U"
        print(function, len(insns), "instructions in", len(window), "stretches")


@pytest.mark.guest
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("series", [
    SERIES[0], *(pytest.param(series, marks=pytest.mark.slow) for series in SERIES[1:])])
def test_trace_equals_qemus_record(series, tmp_path):
    release = int(run("qemu-system-x86_64", "--version").stdout.split()[3].split(".")[0])
    if release not in INTERFACES:
        pytest.skip(f"the recording plugin is not written for QEMU {release}")
    plugin = subject(ROOT / "tests/guest/recorder.c", "-shared", "-fPIC", "-O2", f"-I{ROOT}",
                     f"-DINTERFACE={INTERFACES[release]}")
    guest = Guest(debian_kernel(series), cpus=1)
    guest.program(subject("driver/kernel_work.c", "-static"))
    guest.count_instructions()
    guest.qemu_options += ["-plugin", plugin]
    # The first program has the collector read the kernel's symbols before QEMU records.
    guest.script("trace", """
        pi_load.sh
        grep -F -e ' asm_' -e ' native_irq_return_iret' -e _entries_start /proc/kallsyms >kallsyms
        grep ^pitrace /proc/modules
        swtrace run --engine driver --function work -- \\
            sh -c 'kernel_work copy >/dev/null; kernel_work recorder; exec kernel_work basics'""")
    result = guest.boot(tmp_path, timeout=1700)["trace"].check()
    record = Record(tmp_path / "record", (result.folder / "kallsyms").read_text(), result.stdout)
    compare(record, windows(listing(result.folder / "swtrace.nrm2"))[1:])
    (tmp_path / "record").unlink()
