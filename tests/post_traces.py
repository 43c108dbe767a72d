# SPDX-License-Identifier: MIT
"""Traces for the tests of post, and readers of its binary outputs."""
import struct
from collections import Counter, namedtuple
from pathlib import Path

from harness import BUILD, POST, SWTRACE, run, subject

X86_64, PPC64LE, PPC64, AARCH64 = 1, 2, 3, 4
INSTRUCTIONS, DATA, KERNEL, REGISTERS, SAMPLES, COUNTERS = 1, 2, 4, 8, 16, 64
SYSCALL, SIGNAL, SIGNAL_RETURN, FAULT, INTERRUPT, SWITCH_OUT, SWITCH_IN, CPU = range(8)
GAP_OFF, GAP_SKIPPED, GAP_BUFFER_FULL, GAP_UNSTEPPABLE, GAP_KERNEL_ENTRY = 0, 1, 3, 4, 5
KERNEL_TEXT = 0xffffffff81000000

QtRecord = namedtuple("QtRecord", "address word flags termination data")
ChampSimRecord = namedtuple("ChampSimRecord", "address is_branch taken writes reads stores loads")


def post(trace, *options, **keywords):
    return run(POST, "-r", trace, *options, **keywords)


def folded(trace, *options):
    """Adds up equal stacks: functions of one name in two files have a line each."""
    weights = Counter()
    for line in post(trace, "-folded", *options).stdout.splitlines():
        stack, weight = line.rsplit(" ", 1)
        weights[stack] += int(weight)
    return weights


def record(folder, program, *options):
    trace = Path(folder) / "trace.nrm2"
    run(SWTRACE, "run", "-o", trace, *options, "--", program)
    return trace


def known_program(rounds):
    return subject("post/known.S", "-nostdlib", "-static", f"-DROUNDS={rounds}")


class Script:
    """Describes a trace to tests/subjects/post/make_trace.c. Each call returns the script."""

    def __init__(self, arch=X86_64, capabilities=INSTRUCTIONS | DATA):
        self.lines = [f"{arch:x} {capabilities:x}"]
        self.task(7, 7)

    def add(self, *words):
        self.lines.append(" ".join(f"{w:x}" if isinstance(w, int) else w for w in words))
        return self

    def task(self, pid, tid, name="demo"):
        return self.add("task", pid, tid, name)

    def module(self, path, start, symbols, kind=0, bias=0):
        """`symbols` maps run-time addresses to names; each function has 0x100 bytes."""
        self.add("module", kind, start, start + 0x100000, bias, path)
        for address, name in symbols.items():
            self.add("symbol", address - bias, 0x100, name)
        return self

    def insn(self, address, code, *accesses):
        fields = (n for kind, at, size in accesses for n in (int(kind == "w"), at, size))
        return self.add("insn", address, code, *fields)

    def call(self, address, target):
        return self.insn(address, "e8" + struct.pack("<i", target - address - 5).hex())

    def jump(self, address, target):
        return self.insn(address, "e9" + struct.pack("<i", target - address - 5).hex())

    def transition(self, what, number=0, address=0):
        return self.add("event", 5, what, number, address)

    def gap(self, reason, count=0, text=""):
        return self.add("event", 9, reason, count, 0, text)

    def numbers(self, kind, *numbers):
        return self.add("numbers", kind, *numbers, *[0] * (9 - len(numbers)))

    def outer_frame(self, depth, return_address, mapping=1):
        return self.numbers(13, depth, return_address, 0, mapping, 2)

    def register(self, name, size, low, high=0):
        return self.add("event", 10, size, low, high, name)

    def write(self, path="script.nrm2"):
        with open(path, "w+b") as trace:
            run(BUILD / "tests/make_trace", input="\n".join(self.lines) + "\n", stdout=trace)
        return Path(path)


def system_call_script(kernel_symbols=True, slide=0):
    """main calls getpid through its PLT stub; the kernel calls a helper through a retpoline."""
    text = KERNEL_TEXT + slide
    names = {text + 0x100: "entry", text + 0x200: "helper",
             text + 0x300: "__x86_indirect_thunk_rax", text + 0x400: "__x86_return_thunk"}
    script = Script(capabilities=INSTRUCTIONS | DATA | KERNEL)
    script.module("/bin/demo", 0x1000, {0x1000: "main", 0x1100: "getpid@plt", 0x1200: "getpid"})
    script.module("[kernel]", text, names if kernel_symbols else {}, kind=3, bias=slide)
    script.transition(CPU, 3).insn(0x1000, "90").call(0x1001, 0x1100).jump(0x1100, 0x1200)
    script.insn(0x1200, "0f05").transition(SYSCALL, 39).gap(GAP_KERNEL_ENTRY)
    script.call(text + 0x100, text + 0x300).call(text + 0x300, text + 0x310)
    script.insn(text + 0x310, "48890424").insn(text + 0x314, "c3")
    script.insn(text + 0x200, "90").jump(text + 0x201, text + 0x400).insn(text + 0x400, "c3")
    script.insn(text + 0x105, "90").gap(GAP_KERNEL_ENTRY)
    return script.insn(0x1202, "c3").insn(0x1006, "90")


def read_qtrace(data):
    """The header comment and the records of a file with only the fields that post writes."""
    opening, header, version, address = struct.unpack_from(">QHIQ", data)
    assert (opening, header & ~2, version) == (0x10002, 0x6000, 0x07010000)
    at, comment, records = 22, "", []

    def take(size):
        nonlocal at
        at += size
        assert at <= len(data)
        return int.from_bytes(data[at - size:at], "big")

    if header & 2:
        length = take(2)
        comment, at = data[at:at + length].decode(), at + length
    while at < len(data):
        word, flags = take(4), take(2)
        assert take(2) == 0 and flags & ~0xe840 == 1
        termination = take(3) if flags & 0x2000 else None
        records.append(QtRecord(address, word, flags, termination,
                                take(8) if flags & 0x800 else None))
        address = take(8) if flags & 0x40 else address + 4
    return comment, records


def read_champsim(data):
    def used(slots):
        return [slot for slot in slots if slot]

    return [ChampSimRecord(*f[:3], used(f[3:5]), used(f[5:9]), used(f[9:11]), used(f[11:]))
            for f in struct.iter_unpack("<Q8B6Q", data)]


def champsim_kind(record):
    """The branch kind that ChampSim derives from a record's registers, or None."""
    stack, pointer, flags = (special in record.reads for special in (6, 26, 25))
    other = bool(set(record.reads) - {6, 25, 26})
    moves_stack = 6 in record.writes
    if 26 not in record.writes:
        return None
    if not (stack or flags or other):
        return "direct_jump"
    if not (stack or pointer or flags):
        return "indirect_jump"
    if pointer and (flags or other) and not (stack or moves_stack):
        return "conditional"
    if stack and pointer and moves_stack and not flags:
        return "indirect_call" if other else "direct_call"
    return "return" if stack and moves_stack and not pointer else "other"
