# SPDX-License-Identifier: MIT
"""Generates x86-64 programs from a seed. Each prints its final registers, flags and memory.

A program is a loop around random pieces, so addresses and branches vary from round to round. Odd
seeds are linked far above 4 GiB, where a code cache cannot use absolute addresses. A `portable`
program keeps to what Valgrind runs alike: no AVX-512, and no use of undefined flags.
"""
import random
from pathlib import Path

from harness import run
from tracing import cpu_flags

NAMES = {f"r{x}x": (f"e{x}x", f"{x}x", f"{x}l") for x in "abcd"}
NAMES |= {f"r{x}": (f"e{x}", x, f"{x}l") for x in ("si", "di", "bp")}
NAMES |= {f"r{n}": (f"r{n}d", f"r{n}w", f"r{n}b") for n in range(8, 16)}
SUFFIXES = {8: "q", 4: "l", 2: "w", 1: "b"}
CONDITIONS = "o no b ae e ne be a s ns p np l ge le g".split()
DATA_BYTES = 16384
STORM_SIGNALS = 1500


def sized(register, size):
    return "%" + (register if size == 8 else NAMES[register][(4, 2, 1).index(size)])


class Generator:
    def __init__(self, seed, portable, short):
        self.short = short
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.low = seed % 2 == 0
        self.portable = portable
        self.features = set() if portable else cpu_flags()
        self.lines = []
        self.labels = 0

    def emit(self, text):
        self.lines += [line.strip() for line in text.split(";")]

    def label(self):
        self.labels += 1
        return f".L{self.labels}"

    def registers(self, count, avoid=()):
        return self.random.sample([name for name in NAMES if name not in avoid], count)

    def place(self):
        return f"data+{self.random.randrange(4096, DATA_BYTES - 4096, 64)}"

    def small(self, register):
        """Cuts a register to an index, with or without touching the flags."""
        self.emit(self.pick([f"movzbl {sized(register, 1)}, {sized(register, 4)}",
                             f"movsbq {sized(register, 1)}, %{register}",
                             f"and $63, %{register}"]))

    def memory(self, avoid=()):
        """Sets registers up for a memory operand of a random form, and returns it."""
        base, index = self.registers(2, avoid)
        scale, near = self.pick((1, 2, 4, 8)), self.random.randrange(-200, 200)
        form = self.pick(["base", "indexed", "indexed", "rip", "segment", "stack", "chased"] +
                         ["moved"] + ["absolute", "index", "narrow"] * self.low)
        if form in ("base", "indexed", "moved", "narrow"):
            self.emit(f"lea {self.place()}(%rip), %{base}")
        if form in ("indexed", "segment", "index", "narrow", "moved"):
            self.small(index)
        if form == "chased":
            self.emit(f"lea chain(%rip), %{base}; mov (%{base}), %{base}; mov 8(%{base}), %{base}")
        if form == "moved":
            self.emit(f"add %{index}, %{base}; movb $1, (%{base})")
            self.emit(self.pick([f"add ${near}, %{base}", f"sub $-128, %{base}", f"dec %{base}",
                                 f"lea 3(%{base}, %{index}), %{base}", f"and $-16, %{base}",
                                 f"xor $1, {sized(base, 1)}", f"mov $7, {sized(base, 1)}",
                                 f"push %{base}; xor %{base}, %{base}; pop %{base}",
                                 f"xchg %{base}, %{index}; mov %{index}, %{base}"]))
        if form == "narrow":
            self.emit(f"ror $32, %{base}; not {sized(base, 2)}; ror $32, %{base}")
        return {"indexed": f"{near}(%{base}, %{index}, {scale})",
                "rip": f"{self.place()}+{near}(%rip)",
                "segment": self.pick(["%fs:", "%gs:" if self.short else "%fs:"]) +
                self.pick([f"{near}", f"{near}(%{index})"]),
                "stack": f"{self.random.randrange(-128, 0)}(%rsp)",
                "absolute": f"{self.place()}+{near}",
                "index": f"{self.place()}(, %{index}, {scale})",
                "narrow": f"{near}({sized(base, 4)}, {sized(index, 4)}, {scale})",
                }.get(form, f"{self.pick([0, near])}(%{base})")

    def condition(self):
        if self.portable or self.random.random() < 0.5:
            self.emit("cmp {}, {}".format(*(sized(name, 1) for name in self.registers(2))))
        return self.pick(CONDITIONS)

    def piece_arithmetic(self):
        size = self.pick(list(SUFFIXES))
        a, b = (sized(name, size) for name in self.registers(2))
        suffix, memory = SUFFIXES[size], self.memory()
        operation = self.pick("add sub and or xor cmp mov test".split() +
                              ["adc", "sbb"] * (not self.portable))
        self.emit(self.pick([
            f"{operation} {a}, {memory}", f"{operation} {memory}, {a}", f"{operation} {a}, {b}",
            f"{operation}{suffix} ${self.random.randrange(-100, 100)}, {memory}",
            f"{self.pick(['inc', 'dec', 'neg', 'not', 'mul', 'imul'])}{suffix} {memory}",
            f"{self.pick(['rol', 'shl', 'sar'])}{suffix} $3, {memory}",
            f"lock add {a}, {memory}" if size == 1 else f"imul $77, {memory}, {a}",
            f"xadd {a}, {memory}", f"movsbq {memory}, %{self.pick(list(NAMES))}"]))

    def piece_stir(self):
        a, b = self.registers(2)
        self.emit(f"add rounds(%rip), %{a}; imul $1234567, %{a}, %{a}")
        self.emit(f"ror $17, %{a}; xor %{a}, %{b}")

    def piece_atomic(self):
        base, value = self.registers(2, ("rax", "rdx"))
        self.emit(f"lea {self.place()}(%rip), %{base}")
        self.emit(self.pick([f"xchg %{value}, (%{base})", f"lock xadd %{value}, 8(%{base})",
                             f"lock cmpxchg %{value}, (%{base})", f"lock cmpxchg16b (%{base})",
                             f"xchg %{base}, (%{base})", f"lock cmpxchg8b (%{base})"]))

    def piece_conditional(self):
        condition = self.condition()
        place = f"{self.place()}(%rip)"
        self.emit(self.pick([f"set{condition} {place}",
                             f"cmov{condition} {place}, %{self.pick(list(NAMES))}"]))

    def piece_stack(self):
        a, b = self.registers(2, ("rbp",))
        form = self.random.randrange(3)
        if form == 0:
            self.emit(f"pushq {self.memory()}")
            self.emit(f"popq {self.memory()}")
            return
        self.emit(self.pick([
            f"push %{a}; push $-5; pop %{b}; pop %{a}", f"push %rsp; pop %rsp; push %{a}; pop %{b}",
            f"push %{a}; push %{b}; popq (%rsp); pop %{a}", f"pushq 8(%rsp); pop %{a}",
            f"push %rbp; mov %rsp, %rbp; and $-64, %rsp; push %{a}; leave",
            f"enter $32, $0; mov %{a}, -8(%rbp); leave", f"pushw $3; popw {sized(a, 2)}",
            f"mov %rsp, %{a}; lea {self.place()}(%rip), %rsp; push %{b}; mov %{a}, %rsp"]))

    def piece_branch(self):
        end = self.label()
        self.emit(f"j{self.condition()} {end}")
        self.pick([self.piece_arithmetic, self.piece_stir, self.piece_call, self.piece_stack])()
        self.emit(f"{end}:")

    def piece_loop(self):
        top, end = self.label(), self.label()
        self.emit(f"and $7, %ecx; jrcxz {end}; lea {self.place()}(%rip), %rsi; {top}:")
        self.emit("add %rcx, (%rsi); lea 8(%rsi), %rsi")
        self.emit(self.pick([f"loop {top}", f"loopne {top}", f"dec %ecx; jnz {top}"]) + f"; {end}:")

    def piece_call(self):
        a, b = self.registers(2)
        self.emit(self.pick([
            f"call leaf{self.random.randrange(4)}", "push $1; call pops_argument",
            "call *leaves+8(%rip)", f"lea leaf2(%rip), %{a}; call *%{a}",
            f"and $3, %{a}; lea leaves(%rip), %{b}; call *(%{b}, %{a}, 8)",
            f"lea leaf1(%rip), %{a}; push %{a}; call *(%rsp); pop %{a}",
            f"call 1f; 1: pop %{a}", f"lea 1f(%rip), %{a}; push %{a}; ret; 1:",
            f"and $1, %{a}; lea 3f(%rip), %{b}; jmp *(%{b}, %{a}, 8); 1: inc %{b}; 2:;"
            ".pushsection .rodata; 3: .quad 1b, 2b; .popsection"]))

    def piece_string(self):
        size = self.pick("bwlq")
        operation = self.pick(["rep movs", "rep stos", "movs", "stos", "lods", "scas"] +
                              (["repe cmps", "repne scas", "repne cmps", "rep lods", "cmps"]
                               if not self.portable else ["repne scas"]))
        self.emit(f"lea {self.place()}(%rip), %rsi; lea {self.place()}(%rip), %rdi; and $15, %ecx")
        if self.low and not self.portable and self.random.random() < 0.2:
            operation = f"addr32 {operation}"
        self.emit(f"{self.pick(['std', 'cld', 'cld'])}; {operation}{size}; cld")

    def vector(self, width, count=16):
        return f"%{width}mm{self.random.randrange(count)}"

    def piece_vector(self):
        memory, x, y = self.memory(), self.vector("x"), self.vector("y")
        forms = [f"movdqu {memory}, {x}", f"movups {x}, {memory}", f"movq {memory}, {x}",
                 f"movhps {x}, {memory}", f"pinsrw $2, {memory}, {x}", f"movss {x}, {memory}",
                 f"paddd {self.place()}(%rip), {x}", f"movq %{self.pick(list(NAMES))}, {x}"]
        if "avx2" in self.features:
            forms += [f"vpaddd {memory}, {y}, {self.vector('y')}", f"vmovdqu {y}, {memory}",
                      f"vpbroadcastw {memory}, {y}", f"vextracti128 $1, {y}, {memory}",
                      f"vpmaskmovd {memory}, {y}, {self.vector('y')}",
                      f"vmaskmovpd {y}, {y}, {memory}", f"vpblendd $5, {memory}, {y}, {y}"]
        if {"avx512bw", "avx512vl"} <= self.features:
            z, k = self.vector(self.pick("xyzz"), 32), f"%k{self.random.randrange(1, 8)}"
            self.emit(f"kmovq %{self.pick(list(NAMES))}, {k}")
            forms += [f"vmovdqu8 {memory}, {z}{{{k}}}{{z}}", f"vmovdqu16 {z}, {memory}{{{k}}}",
                      f"vpaddq {memory}, {z}, {z}{{{k}}}", f"vpcompressd {z}, {memory}{{{k}}}",
                      f"vpexpandq {memory}, {z}{{{k}}}", f"vpmovdb {z}, {memory}{{{k}}}",
                      f"vpaddd {memory}{{1to16}}, %zmm3, %zmm20{{{k}}}", f"kmovw {k}, {memory}",
                      f"vpternlogd $0x96, {memory}, {z}, {z}", f"vpcmpeqb {memory}, {z}, {k}"]
        self.emit(self.pick(forms))

    def piece_gather(self):
        if "avx2" not in self.features:
            return
        base, bits = self.registers(2)
        a, b, c = self.random.sample(range(16), 3)
        self.emit(f"lea {self.place()}(%rip), %{base}; vpsrad $25, {self.vector('y')}, %ymm{a}")
        forms = [f"vpgatherdd %ymm{b}, 4(%{base}, %ymm{a}, 4), %ymm{c}",
                 f"vgatherdpd %ymm{b}, (%{base}, %xmm{a}, 8), %ymm{c}",
                 f"vpmovsxdq %xmm{a}, %ymm{a}; vpgatherqd %xmm{b}, (%{base}, %ymm{a}), %xmm{c}"]
        if "avx512bw" in self.features:
            start = f"kmovq %{bits}, %k1; vpsrad $25, {self.vector('z', 32)}, %zmm{a + 16}"
            forms += [f"{start}; vpgatherdd (%{base}, %zmm{a + 16}, 2), %zmm{c}{{%k1}}",
                      f"{start}; vpscatterdq %zmm{c}, 64(%{base}, %ymm{a + 16}, 8){{%k1}}"]
        self.emit(self.pick(forms))

    def piece_rare(self):
        a, b = self.registers(2)
        place = f"{self.place()}(%rip)"
        forms = [f"nopw 8(%{a}, %{b})", f"lea 8(%{a}, %{b}, 4), %{b}",
                 f"fildl {place}; fistpl 4+{place}", f"stmxcsr {place}", "mfence; pause",
                 f"xor %edx, %edx; orl $1, {place}; divl {place}",
                 f"movabs {self.place()}, %rax", f"movabs %al, {self.place()}", f"btsl $9, {place}",
                 f"mov %ah, {place}"]
        if self.short:
            forms += ["mov $110, %eax; syscall; xor %eax, %eax; mov %eax, %r11d"]
        if self.short and not self.portable:
            forms += [f"pushfq; pop %{a}", f"and $0x8d5, %{a}; push %{a}; popfq", "lahf", "sahf",
                      f"lea {place}, %rbx; xlat", "stc; cmc", f"prefetcht0 (%{a})",
                      f"clflush {place}", f"shld %cl, %{a}, {place}",
                      f"movsbq {sized(a, 1)}, %{a}; lea {place}, %{b}; btc %{a}, (%{b})",
                      f"movsbl {sized(a, 1)}, {sized(a, 4)}; bt {sized(a, 4)}, {place}",
                      "lea spare(%rip), %rdi; fxsave (%rdi); fxrstor (%rdi)",
                      "enter $16, $1; leave", f"lea {place}, %rdi; maskmovdqu %xmm1, %xmm2",
                      f"mov $158, %eax; mov ${self.pick([0x1001, 0x1002])}, %edi;"
                      f"lea {place}, %rsi; syscall"]
        if self.short and "fsgsbase" in self.features:
            forms += [f"lea {place}, %{a}; wr{self.pick('fg')}sbase %{a}", f"rdgsbase %{a}"]
        if {"bmi2", "movbe"} <= self.features:
            forms += [f"mulx {place}, %{a}, %{b}", f"rorx $5, {place}, %{a}",
                      f"movbe %{a}, {place}"]
        self.emit(self.pick(forms))

    def dump(self):
        for i, name in enumerate([*NAMES, "rsp"]):
            self.emit(f"mov %{name}, state+{8 * i}(%rip)")
        if not self.portable:
            self.emit("pushfq; popq state+128(%rip)")
        move, width, count = (("vmovdqu64", "z", 32) if "avx512bw" in self.features else
                              ("vmovdqu", "y", 16) if "avx2" in self.features else
                              ("movdqu", "x", 16))
        for i in range(count):
            self.emit(f"{move} %{width}mm{i}, state+{256 + 64 * i}(%rip)")
        for i in range(8 if "avx512bw" in self.features else 0):
            self.emit(f"kmovq %k{i}, state+{192 + 8 * i}(%rip)")
        self.emit("mov $1, %eax; mov $1, %edi; lea data(%rip), %rsi; mov $end-data, %edx; syscall")

    def storm(self):
        """Given an argument, it takes timer signals, whose handler sets the timer again."""
        self.emit("mov $131, %eax; lea other_stack(%rip), %rdi; xor %esi, %esi; syscall")
        self.emit("mov $13, %eax; mov $14, %edi; lea action(%rip), %rsi; xor %edx, %edx")
        self.emit("mov $8, %r10d; syscall; mov (%rsp), %rax; dec %eax; imul $200, %eax")
        self.emit("mov %rax, timer+24(%rip); lea stack+2048(%rip), %rsp; call handler")
        self.emit('.pushsection .text.handler, "ax"; .type handler, @function; handler:')
        self.emit(f"incq signals(%rip); cmpq ${STORM_SIGNALS}, signals(%rip); ja 1f")
        self.emit("mov $38, %eax; xor %edi, %edi; lea timer(%rip), %rsi; xor %edx, %edx; syscall")
        self.emit("1: ret; restorer: mov $15, %eax; syscall")
        self.emit(".size handler, . - handler; .popsection")
        self.emit(".pushsection .data; signals: .quad 0; timer: .zero 32")
        self.emit("action: .quad handler, 0x1c000000, restorer, 0; other_stack: .quad 2f, 0, 32768")
        self.emit("2: .zero 32768; .popsection")

    def program(self, pieces, rounds, storm):
        kinds = [getattr(self, name) for name in sorted(dir(self)) if name.startswith("piece_")]
        kinds += [self.piece_arithmetic, self.piece_vector, self.piece_rare, self.piece_branch]
        self.emit(".globl _start; .type _start, @function; _start:")
        if storm:
            self.storm()
        self.emit("lea stack+2048(%rip), %rsp")
        for code in (0x1001, 0x1002):
            self.emit(f"mov $158, %eax; mov ${code}, %edi; lea {self.place()}(%rip), %rsi; syscall")
        for name in NAMES:
            self.emit(f"movabs ${self.random.getrandbits(64)}, %{name}")
        self.emit(".Lround:")
        for _ in range(pieces):
            self.pick(kinds)()
        self.emit("decq rounds(%rip); jnz .Lround")
        self.dump()
        self.emit("mov $60, %eax; xor %edi, %edi; syscall; pops_argument: ret $8")
        self.emit("leaf0: ret; leaf1: not %rbx; jmp leaf0; leaf2: call leaf1; rep ret")
        self.emit("leaf3: xor (%rsp), %r9; ret; .size _start, . - _start")
        self.emit(f".data; rounds: .quad {rounds}; leaves: .quad leaf0, leaf1, leaf2, leaf3")
        self.emit("chain: .quad chain, data+8192; .balign 64; spare: .zero 512; data:")
        self.lines += [f".quad {self.random.getrandbits(64)}" for _ in range(DATA_BYTES // 8)]
        self.emit('stack: .zero 4096; state: .zero 2304; end:; .section .note.GNU-stack, ""')
        return "\n".join(self.lines) + "\n"


def build(folder, seed, portable=False, pieces=200, rounds=8, storm=False):
    # A long run leaves out system calls, and the instructions that the fast engine steps.
    generator = Generator(seed, portable, short=rounds < 100)
    program = Path(folder).resolve() / f"generated{seed}"
    program.with_suffix(".s").write_text(generator.program(pieces, rounds, storm))
    run("gcc", "-static", "-nostdlib", "-no-pie", program.with_suffix(".s"), "-o", program,
        *([] if generator.low else ["-Wl,-Ttext-segment=0x555500000000"]))
    return program
