# SPDX-License-Identifier: MIT
"""The ptrace and driver engines on Debian's ppc64el kernel, against the qemu engine."""
import pytest

from foreign import entries, placed_alike, program
from guest.cross import INTERRUPTIONS, build, endings, foreign_guest, interrupting
from guest.kernels import PPC64LE
from harness import POST, SWTRACE, Insn, instructions, listing, run, stats, subject
from tracing import function_of

pytestmark = [pytest.mark.guest, pytest.mark.slow, pytest.mark.timeout(2400)]

ENGINES = {"ptrace": "--engine ptrace", "driver": "--engine driver --user-only"}
both_engines = pytest.mark.parametrize("engine", ENGINES)

# Programs built for the C library take too long to step whole, so most cases name a function.
CASES = {
    "bare": ("bare", []),
    "accesses": ("accesses", ["--function", "work"]),
    "atomics": ("atomics", ["--function", "sequences"]),
    "fault": ("events fault", ["--function", "touch"]),
    "leap": ("events calls", ["--function", "leap"]),
    "count": ("events calls", ["--skip", "100", "--count", "500"]),
    "registers": ("accesses", ["--function", "special", "--regs"]),
    "switched": ("switched", ["--start-off"]),
}


def subjects():
    return {"bare": program("ppc64le", "bare.c", "-static", "-nostdlib"),
            "switched": program("ppc64le", "switched.c", build(PPC64LE, "lib/libperfutil.a")),
            **{name: program("ppc64le", f"{name}.c", "-static")
               for name in ("accesses", "atomics", "events")}}


def add_user_scripts(guest, engine):
    choice = ENGINES[engine]
    for name, (command, options) in CASES.items():
        guest.script(f"{engine}-{name}", f"swtrace run {choice} {' '.join(options)} -- {command}")
    guest.script(f"{engine}-attach", f"""mkfifo input; events endless <input >output &
        exec 3>input; until [ -s output ]; do sleep 0.1; done
        swtrace run {choice} --count 2000 --pid $! 3>&-; exec 3>&-; wait $!""")
    guest.script(f"{engine}-restart", f"""mkfifo input; cat <input >output & target=$!
        exec 3>input; echo first >&3; until [ -s output ]; do sleep 0.1; done
        it_setup {choice} >&2 3>&-; swtrace itracepids $target >&2
        kill -STOP $target; sleep 0.2; kill -CONT $target; sleep 0.2
        echo kept >&3; exec 3>&-; wait $target
        it_teardown --trace-output=swtrace.nrm2 >&2; cat output""")


def add_call_scripts(guest):
    guest.program(subject("hard/interrupted.c", "-static", compiler=f"{PPC64LE.triplet}-gcc"))
    for name, steps in INTERRUPTIONS.items():
        guest.script(f"calls-{name}", interrupting("ptrace", "--function on_signal", steps))


def add_kernel_scripts(guest):
    guest.script("kernel-bare", "swtrace run --engine driver -- bare")
    guest.script("kernel-atomics", "swtrace run --engine driver --function sequences -- atomics")
    guest.script("kernel-refusal", "swtrace run --engine driver --interrupts -- bare")
    guest.script("kernel-unload", "pi_unload.sh")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """The result of each script, by name. A guest boots for each first word of the names."""
    class Results(dict):
        def __missing__(self, name):
            group = name.split("-")[0]
            needs_driver = group in ("driver", "kernel")
            guest = foreign_guest(PPC64LE, with_driver=needs_driver)
            for path in subjects().values():
                guest.program(path)
            if needs_driver:
                guest.script("load", "pi_load.sh --group user")
            if group == "calls":
                add_call_scripts(guest)
            elif group == "kernel":
                add_kernel_scripts(guest)
            else:
                add_user_scripts(guest, group)
            self.update(guest.boot(tmp_path_factory.mktemp(group), timeout=2000))
            return self.get(name)

    return Results()


def trace_of(results, name, status=0):
    return results[name].check(status).folder / "swtrace.nrm2"


def emulated(name, folder):
    command, options = CASES[name]
    first, *rest = command.split()
    run(SWTRACE, "run", "-o", folder / "qemu.nrm2", *options, "--", subjects()[first], *rest,
        status=None)
    return instructions(folder / "qemu.nrm2")


@both_engines
@pytest.mark.parametrize("name, status", [("bare", 7), ("accesses", 3), ("fault", 0)])
def test_it_agrees_with_the_qemu_engine(results, engine, name, status, tmp_path):
    trace = trace_of(results, f"{engine}-{name}", status)
    native, foreign = instructions(trace), emulated(name, tmp_path)
    if name == "fault":  # Its handler makes a system call, with scv only on a real kernel.
        native, foreign = ([insn for insn in insns if function_of(insn) == "touch"]
                           for insns in (native, foreign))
    assert native and placed_alike(native) == placed_alike(foreign)
    summary = stats(trace)
    assert (summary["engine"], summary["arch"]) == (engine, "ppc64le")
    assert summary["signals"] == (name == "fault") and set(summary["gap_reasons"]) <= {"off"}


@both_engines
def test_atomic_sequences_finish_and_stay_atomic(results, engine, tmp_path):
    insns = instructions(trace_of(results, f"{engine}-atomics"))
    assert len({insn.tid for insn in insns}) == 3
    assert entries(insns, "count") >= 190

    def uncontended(insns):
        return [insn.address for insn in insns if function_of(insn) == "widths"]

    assert set(uncontended(insns)) == set(uncontended(emulated("atomics", tmp_path)))


@both_engines
def test_windows(results, engine):
    assert entries(instructions(trace_of(results, f"{engine}-leap")), "tick") == 3
    assert stats(trace_of(results, f"{engine}-count"))["instructions"] == 500
    insns = instructions(trace_of(results, f"{engine}-switched"))
    assert (entries(insns, "traced"), entries(insns, "untraced")) == (3, 0)


@both_engines
def test_a_running_program_is_left_unharmed(results, engine):
    assert entries(instructions(trace_of(results, f"{engine}-attach")), "tick") > 100
    assert results[f"{engine}-restart"].check().stdout == "first\nkept\n"
    assert stats(trace_of(results, f"{engine}-restart"))["instructions"] > 100


@pytest.mark.parametrize("name", list(INTERRUPTIONS)[1:])
def test_interrupted_calls_end_as_untraced(results, name):
    assert "write to a pipe: whole" in endings(results["calls-untraced"])
    assert endings(results[f"calls-{name}"]) == endings(results["calls-untraced"])


@both_engines
def test_written_registers(results, engine):
    text = run(POST, "-r", trace_of(results, f"{engine}-registers", 3), "-list", "-regs").stdout
    written = {" ".join(fields[7].split()): fields[9] for fields in
               (line.split("\t") for line in text.splitlines() if line[0] != "#")}
    assert written["li r9,23"] == "r9=17" and written["stdcx. r9,0,r3"].startswith("cr=")
    assert any(value.startswith("vs32=") for value in written.values()) == (engine == "ptrace")


def test_kernel_code_lies_between_the_same_user_instructions(results, tmp_path):
    assert results["kernel-bare"].stdout == "hello\n"
    lines = listing(trace_of(results, "kernel-bare", 7))
    insns = [line for line in lines if isinstance(line, Insn)]
    assert placed_alike([insn for insn in insns if insn.mode == "U"]) == \
        placed_alike(emulated("bare", tmp_path))
    names = {function_of(insn) for insn in insns if insn.mode == "K"}
    # On a busy host the budget may end any stay in the kernel early, so these come near its start.
    assert {"sys_getppid", "syscall_exit_prepare", "___do_page_fault", "_switch"} <= names
    assert not any(insn.module == "[pitrace]" for insn in insns)
    assert any(insn.text.startswith("stwcx.") and insn.accesses for insn in insns)


def test_kernel_code_is_continuous_between_gaps(results):
    """Each instruction leads to the next as its disassembly says."""
    for name, status in ("kernel-bare", 7), ("kernel-atomics", 0):
        previous, checked = {}, 0
        for line in listing(trace_of(results, name, status)):
            if isinstance(line, str):
                if line.split()[3] == "gap":
                    previous.pop(int(line.split()[2]), None)
                continue
            before = previous.get(line.tid)
            previous[line.tid] = line
            if before and before.mode == line.mode == "K" and before.text[0] != "b":
                checked += 1
                assert line.address == before.address + 4 or called_driver(before, line), line
        assert checked > 2000


def called_driver(before, after):
    """The call of a probe is left out together with the probe."""
    return after.address == before.address + 8


def test_what_it_cannot_do_is_refused(results):
    assert "cannot step interrupts" in results["kernel-refusal"].check(2).stderr
    results["kernel-unload"].check()
