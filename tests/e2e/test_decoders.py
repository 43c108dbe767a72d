# SPDX-License-Identifier: MIT
"""nrm_decode() against objdump, over the cross compilers' libraries and over random words."""
import ctypes
import random
import re
from collections import Counter

import pytest

from harness import BUILD, run

pytestmark = pytest.mark.plain_build  # Python loads the library.

PPC64LE, PPC64, AARCH64 = 2, 3, 4
LOAD, STORE, TARGET, CONDITIONAL = 1, 2, 4, 8
NONE, BRANCH_IF, JUMP, JUMP_TO, CALL, CALL_TO, RETURN, SYSCALL = range(8)
NOP = 11
STACK, FLAGS, GENERAL, VECTOR, POWER_CR = 1, 2, 3, 35, 99


class Facts(ctypes.Structure):
    _fields_ = [("target", ctypes.c_uint64), ("size", ctypes.c_uint32),
                *((name, ctypes.c_uint8) for name in ("length", "flow", "category", "flags")),
                ("reads", ctypes.c_uint8 * 8), ("writes", ctypes.c_uint8 * 8)]


def checked_mnemonics(arch, triplet, arguments, check):
    """Fails with one example of each mnemonic that check() faults."""
    decode = ctypes.CDLL(str(BUILD / "lib/libnrm.so")).nrm_decode
    decode.argtypes = [ctypes.c_uint32, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64,
                       ctypes.POINTER(Facts)]
    decode.restype = ctypes.c_bool
    text = run(f"{triplet}-objdump", "--insn-width=8", *arguments).stdout
    seen, wrong, mnemonics, facts = set(), {}, set(), Facts()
    for address, code, name, operands in re.findall(
            r"^ *(\w+):\t([0-9a-f ]+)\t([a-z]\S*)[ \t]*([^<\n]*)", text, re.M):
        if code in seen:
            continue
        seen.add(code)
        data = bytes.fromhex(code)[::-1 if arch == AARCH64 else 1]
        known = decode(arch, data, len(data), int(address, 16), facts)
        fault = check(name, operands.split("//")[0].strip(), facts if known else None)
        mnemonics.add(name)
        if fault or (known and facts.length != len(data)):
            wrong[name] = f"{code.strip()}: {name} {operands}: {fault}"
    if wrong:
        pytest.fail("\n".join(wrong.values()))
    return mnemonics


def check_registers(facts, named, result, tracked):
    """`named` are the registers in the text, and `result` those that must be the written ones."""
    reads, writes = (set(ids) & tracked for ids in (facts.reads, facts.writes))
    sources = Counter(named) - Counter(result)
    if reads | writes != set(named) or writes != set(result) or not reads >= set(sources):
        return f"reads {sorted(reads)}, writes {sorted(writes)}"
    return None


POWER_TRACKED = {STACK, *range(GENERAL, POWER_CR)}
POWER_SIZES = [("lxvkq|stop", 0), ("lxvp|stxvp", 32), ("lxvdsx|(l|st)(xsd|xvrd)", 8),
               ("lxvwsx|(l|st)(xssp|xsiw|fs|fiw|vew|xvrw)", 4), ("(l|st)(xsih|veh|xvrh)", 2),
               ("(l|st)(xsib|veb|xvrb)", 1), ("(l|st)(xv|vx|q|fdp)", 16), ("(l|st)f?d", 8),
               ("(l|st)w", 4), ("(l|st)h", 2), ("(l|st)b", 1), ("dcbz", 128)]
# Their text names only the first of several registers.
POWER_GROUPS = re.compile(r"p?(l|st)(q|mw|sw|fdp|xvp)|d.*q\.?$|dctqpq|.*xv.*ger|.*acc")
POWER_NO_RESULT = re.compile(r"p?st|t[dw]|dcb|icb|dst|mt(?!vsr)|tlb|slb(mte|i)|msg|copy|paste|"
                             r"tabort|treclaim|hash")
# Other processors' instructions, which objdump still accepts for Power10.
NOT_POWER10 = re.compile(r"attn|m[tf]sr|ec[io]wx|dcbi|tlbia|tlbl[di]|rfi$|mcrxr$|pbt|icswx|mtsle|"
                         r"msg...u|rmieg")


def power_register(kind, number):
    if kind == "r":
        return STACK if number == 1 else GENERAL + number
    return VECTOR + number + (32 if kind == "v" else 0)


def check_power_flow(name, operands, facts):
    always = name in ("b", "bl", "ba", "bla") or int(operands.split(",")[0]) & 20 == 20
    links = name in ("bl", "bla", "bcl", "bcla", "bclrl", "bcctrl", "bctarl")
    if re.match("bc(lr|ctr|tar)", name):
        flows = [CALL_TO if links else RETURN if name == "bclr" else JUMP_TO]
    elif facts.target % 2**32 != int(operands.split(",")[-1], 16) % 2**32:
        return "target"
    else:
        flows = [CALL] * links + [JUMP if always else BRANCH_IF]
    return (facts.flow not in flows or always == bool(facts.flags & CONDITIONAL)) and "flow"


def check_power(name, operands, facts):
    if NOT_POWER10.match(name):
        return None
    if not facts:
        return "unknown"
    if re.fullmatch(r"bl?a?|bc(l?a?|(lr|ctr|tar)l?)", name):
        return check_power_flow(name, operands, facts)
    if name in ("sc", "scv"):
        return facts.flow != SYSCALL and "flow"
    plain = name.removeprefix("p")
    size = next((size for start, size in POWER_SIZES if re.match(start, plain)), 0)
    way = LOAD | STORE if re.fullmatch("(l|st)[wd]at", name) else LOAD if plain[0] == "l" else STORE
    if not re.match("(l|st)(mw|sw)", name) and \
            (facts.size, facts.flags & 3) != (size, size and way):
        return f"size {facts.size}, flags {facts.flags}"
    if POWER_GROUPS.match(name) or facts.category == NOP:
        return None
    named = [power_register(kind, int(number))
             for kind, number in re.findall(r"\b(r|f|vs|v)(\d+)\b", operands)]
    has_result = re.match(r"xsrqp|dquai|drint|d..dpd|denbcd", name) or (
        re.match(r"(r|f|vs|v)\d", operands) and not POWER_NO_RESULT.match(name))
    result = named[:1] if has_result else []
    if size and re.search("ux?$", name):
        result.append(named[1])
    field = re.match(r"cr(\d)", operands)
    if field and (POWER_CR + int(field[1]) if field[1] != "0" else FLAGS) not in facts.writes:
        return "condition field"
    if name.endswith(".") and not {FLAGS, POWER_CR + 1, POWER_CR + 6} & set(facts.writes):
        return "record form"
    return check_registers(facts, named, result, POWER_TRACKED)


ARM_TRACKED = {STACK, *range(GENERAL, VECTOR + 32)}
ARM_BYTES = {"b": 1, "h": 2, "w": 4, "s": 4, "x": 8, "d": 8, "q": 16}
ARM_FLOWS = [(r"bc?\.(al|nv)|b", JUMP), (r"bc?\...|[ct]bn?z", BRANCH_IF), ("bl", CALL),
             ("br(a.*)?", JUMP_TO), ("blr.*", CALL_TO), ("ret.*", RETURN), ("svc", SYSCALL)]
ARM_NO_RESULT = re.compile(r"st(?!l?x)|f?c?cm[pn]e?$|tst|prf|msr|sys$|dc|ic|at$|tlbi|rmif|setf|wf")
ARM_UPDATES = re.compile(r"cas|swp|(ld|st)(add|clr|eor|set|[su]m(ax|in))")
# Memory tags, block copies, scalable vectors, matrices and new hints are decoded in part at most.
ARM_LEFT_OUT = re.compile(r"((st|ld)z?2?gm?|addg|subg|irg|gmi|subps?|cmpp|pacga) |cpy|"
                          r"set(ffr|[gpme])|(ld|st)64b|(sq|uq)?(cnt|inc|dec)[bhwd] |"
                          r"(add|rd)s?[vp]l|cterm|zero|chkfeat|sysp|rprfm|"
                          r"cb[bh]?(g[te]|h[is]|l[to]|eq|ne) |.* \W?([zp]\d|za)")


def arm_registers(operands):
    operands = re.sub(r"v(\d+)(\.\w+)-v(\d+)", lambda span: ", ".join(
        f"v{(int(span[1]) + n) % 32}{span[2]}"
        for n in range((int(span[3]) - int(span[1])) % 32 + 1)), operands)
    return [0 if name[1:] == "zr" else STACK if name.endswith("sp") else
            (GENERAL if name[0] in "xw" else VECTOR) + int(name[1:])
            for name in re.findall(r"(?<![.\w#])(w?sp|[xw]zr|[xwbhsdqv]\d+)\b", operands)]


def arm_size(name, data):
    if match := re.search(r"\.(\d*)(\w)", data):
        return len(arm_registers(data)) * ARM_BYTES[match[2]] * (
            1 if name.endswith("r") else int(match[1] or 1))
    if name != "ldrab" and re.search("([bh]|sw)$", name):
        size = ARM_BYTES[name[-1]]
    else:
        size = ARM_BYTES[re.findall(r"\b([a-z])(?:\d|zr)", data)[-1]]
    return size * (2 if re.match(r"(ld|st)([al]?x|n|g)?p|casp", name) else 1)


def arm_results(name, data, address):
    named = arm_registers(data)
    if re.match("st(l?x)|cas", name):
        result = named[:2 if name.startswith("casp") else 1]
    elif ARM_NO_RESULT.match(name):
        result = []
    elif ARM_UPDATES.match(name):
        result = named[1:]
    else:
        result = named if address else named[:1]
    return result + (arm_registers(address)[:1] if re.search(r"\][!,]", address) else [])


def is_later_arm(name, operands):
    """Whether the assembler says that it is of an extension after Armv9.3, the last we decode."""
    return "selected processor does not support" in run(
        "aarch64-linux-gnu-as", "-march=armv9.3-a+crypto+sha3+sm4+fp16", "-o", "/dev/null",
        input=f"{name} {operands}\n", status=None).stderr


def check_arm(name, operands, facts):
    fault = arm_fault(name, operands, facts)
    return fault and not is_later_arm(name, operands) and fault


def arm_fault(name, operands, facts):
    if ARM_LEFT_OUT.match(f"{name} {operands}"):
        return None
    if not facts:
        return "unknown"
    flow = next((flow for pattern, flow in ARM_FLOWS if re.fullmatch(pattern, name)), NONE)
    if flow:
        if flow in (JUMP, BRANCH_IF, CALL) and facts.target != int(operands.split()[-1], 16):
            return "target"
        return facts.flow != flow and "flow"
    if re.match("(pac|aut)i[ab](sp|z|1716)|xpaclri|hint|dc$", name):
        return None
    data, address = re.fullmatch(r"(.*?)(?:(?:^|, )(\[[xs].*))?", operands).groups("")
    if re.match("ldr|prfm|adr", name) and not address:
        data = data.rsplit(",", 1)[0]
    way = (LOAD | STORE if ARM_UPDATES.match(name) else
           LOAD if name.startswith("ld") else STORE if name.startswith("st") else 0)
    if (facts.flags & 3, facts.size) != (way, way and arm_size(name, data)):
        return f"size {facts.size}, flags {facts.flags}"
    if re.fullmatch("(add|sub|and|bic|adc|sbc|neg|ngc)s|f?c?cmpe?|c?cmn|tst", name) and \
            FLAGS not in facts.writes:
        return "flags"
    named = list(filter(None, arm_registers(data) + arm_registers(address)))
    return check_registers(facts, named, list(filter(None, arm_results(name, data, address))),
                           ARM_TRACKED)


TARGETS = {"ppc64le": (PPC64LE, "powerpc64le-linux-gnu", ["-Mpower10,raw"], check_power),
           "ppc64": (PPC64, "powerpc64-linux-gnu", ["-Mpower10,raw"], check_power),
           "aarch64": (AARCH64, "aarch64-linux-gnu", [], check_arm)}


@pytest.mark.parametrize("name", TARGETS)
def test_libraries_decode_as_objdump_reads_them(name):
    arch, triplet, options, check = TARGETS[name]
    libraries = [f"/usr/{triplet}/lib/{library}" for library in ("libm.so.6", "libc.so.6")]
    assert len(checked_mnemonics(arch, triplet, ["-d", *options, *libraries], check)) > 200


def random_words(arch, count):
    generator = random.Random(arch)
    for _ in range(count):
        word = generator.getrandbits(32)
        if arch == AARCH64:
            yield word & generator.choice([~0, ~0, ~0x1f0000, ~0x1e0000])
            continue
        # Many encodings want their unused fields to be zero.
        for field in (0x600000, 0x1f0000, 0xf800, 1):
            word &= ~field if generator.random() < 0.4 else ~0
        primary = generator.choice([4, 4, 19, 31, 31, 31, 59, 60, 60, 63, 63, word >> 26])
        if generator.random() < 0.03:
            yield 1 << 26 | generator.getrandbits(2) << 24 | generator.choice([0, 5, 9 << 20])
            yield word & ~(1 << 26) if word >> 26 == 1 else word
        elif primary != 1:
            yield primary << 26 | word & 0x3ffffff


@pytest.mark.parametrize("name", TARGETS)
def test_random_words_decode_as_objdump_reads_them(name, tmp_path):
    arch, triplet, options, check = TARGETS[name]
    order = "big" if arch == PPC64 else "little"
    words = tmp_path / "words"
    words.write_bytes(b"".join(word.to_bytes(4, order) for word in random_words(arch, 100000)))
    machine = "aarch64" if arch == AARCH64 else "powerpc:common64"
    arguments = ["-D", "-bbinary", f"-m{machine}", f"--endian={order}", *options, words]
    assert len(checked_mnemonics(arch, triplet, arguments, check)) > 500
