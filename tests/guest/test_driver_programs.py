# SPDX-License-Identifier: MIT
"""User code under the driver: the programs that trip tracers, Valgrind's record, and gdb."""
import encodings
import functools
import os
from pathlib import Path

import pytest

import lackey
from guest.kernels import NEWEST
from guest.suite import Suite
from hard_programs import CASES
from harness import BUILD, run, subject
from tracing import Trace, assert_same_steps, record

EMULATED_FLAGS = {"avx2"}
# One of each kind runs by default.
QUICK = {
    "rep_is_one_instruction", "rep_faults_halfway", "trap_flag_is_hidden", "own_breakpoints",
    "own_trap_flag", "handler_moves_the_program_counter", "restartable_sequence",
    "function_in_children_and_after_exec", "exec_from_a_second_thread", "exec_into_32_bits",
    "code_changed_by_alias", "gathers_and_masks", "seccomp_filter", "attach_during_epoll",
}
# What the trap flag touches on its way through the kernel is checked with kernel stepping too.
WITH_KERNEL = {
    "trap_flag_is_hidden", "own_trap_flag", "own_breakpoints", "rep_faults_halfway",
    "handler_moves_the_program_counter", "faulting_instruction_appears_once", "interrupted_calls",
    "fork_vfork_and_spawn", "exec_from_a_second_thread", "threads", "seccomp_filter",
    "exec_into_32_bits", "job_control", "crash", "restartable_sequence", "own_gs_base",
}


@functools.cache
def exact_subjects():
    folder = BUILD / f"tests/generated/{os.environ.get('PYTEST_XDIST_WORKER', 'main')}"
    folder.mkdir(parents=True, exist_ok=True)
    return lackey.subjects(folder)


def prepare(guest):
    # QEMU 7.2 reads the stack of a far return with the kernel's rights, which SMAP refuses.
    guest.qemu_options += ["-cpu", "max,la57=off,smap=off"]
    # The newest kernel would refuse the hard programs' writes of their own code, traced or not.
    guest.kernel_options.append("proc_mem.force_override=always")
    for case in CASES.values():
        for name, path in case.programs().items():
            guest.program(path, f"/bin/{name}")
    for name, path in exact_subjects().items():
        guest.program(path, f"/bin/exact_{name}")
    for name in ("shadows", "repeats"):
        guest.program(subject(f"driver/{name}.c", "-static"))
    guest.program(subject("diff/first_frame.c", "-static"))


suite = Suite("programs", prepare, default=("6.1",))


def script(case, options=""):
    # BusyBox's shell would run its own strings.
    return 'strings() { /bin/strings "$@"; }' + case.script("driver", options)


def hard_jobs():
    for name, case in CASES.items():
        if not case.cpu <= EMULATED_FLAGS:
            yield pytest.param(None, name, id=name, marks=pytest.mark.skip(
                f"QEMU does not emulate {' '.join(sorted(case.cpu))}"))
            continue
        jobs = [*suite.jobs(name, script(case, "--user-only"), slow=name not in QUICK)]
        if name in WITH_KERNEL:
            jobs += suite.jobs(f"{name}-kernel", script(case), slow=True,
                               kernels=("6.12", NEWEST))
        for job in jobs:
            yield pytest.param(*job.values, name, marks=job.marks, id=job.id)


@pytest.mark.parametrize("result, name", hard_jobs(), indirect=["result"])
def test_hard_program(result, name):
    CASES[name].check(result.folder)


def exact_jobs():
    for name, options, slow in (("plain", "--user-only", True), ("optimized", "", False),
                                ("generated", "--user-only", False)):
        text = f"swtrace run --engine driver {options} -- exact_{name} >output"
        for job in suite.jobs(f"exact-{name}", text, slow=slow):
            yield pytest.param(*job.values, name, marks=job.marks, id=job.id)


@pytest.mark.parametrize("result, name", exact_jobs(), indirect=["result"])
def test_trace_equals_lackeys_and_the_fast_engines(result, name):
    program = exact_subjects()[name]
    trace = Trace(result.folder / "swtrace.nrm2")
    assert (result.folder / "output").read_bytes() == run(program, text=False).stdout
    lackey.assert_matches(trace, program)
    record("fast", program, text=False)
    assert_same_steps(trace.steps(), Trace().steps(), name)


SHADOWS = "swtrace run --engine driver --user-only --regs --function shadowed -- shadows"


@suite.runs(SHADOWS)
def test_instruction_after_mov_ss_and_registers(result):
    check_shadows(result)


def check_shadows(result):
    trace = Trace(result.folder / "swtrace.nrm2")
    assert result.stdout == "trap flag 0\n"
    assert [insn.text.split()[0] for insn in trace.user] == [
        "mov", "mov", "pushf", "pop", "mov", "ret"]
    assert "rcx=1234" in run("post", "-r", trace.path, "-list", "-regs").stdout


def check_repeats(result):
    """The host's processor and the fast engine say what is right."""
    def ranges(trace):
        return [(insn.address, insn.accesses) for insn in trace.user if "rep" in insn.text]

    done = record("fast", subject("driver/repeats.c", "-static"), "kinds",
                  options=("--function", "traced"))
    assert result.stdout == done.stdout and "fault at" in done.stdout
    wanted = ranges(Trace())[:57]
    assert len(wanted) == 57 and ranges(Trace(result.folder / "swtrace.nrm2"))[:57] == wanted


REPEATS = "swtrace run --engine driver --user-only --function traced -- repeats kinds"


@suite.runs(REPEATS)
def test_every_kind_of_rep(result):
    check_repeats(result)


def prepare_gdb(guest):
    guest.program("gdb")
    # Its Python does not start without these.
    for path in Path(encodings.__file__).parent.glob("*.py"):
        guest.file(path)
    guest.program(subject("driver/kernel_work.c", "-static"))


debugging = Suite("gdb", prepare_gdb, default=(), kernels=("6.12",))


@debugging.runs("""
kernel_work wait &
target=$!
swtrace run --engine driver --user-only --pid $target &
await 'swtrace info | grep -q "attached: 1"'
gdb -q -nx -batch -p $target -ex 'p/x $eflags & 0x100' -ex 'break *get_pid' -ex 'shell touch go' \\
    -ex continue -ex 'stepi 2' -ex 'p/x $eflags & 0x100' -ex 'watch *(long *)($sp - 8)' \\
    -ex continue -ex delete -ex continue
wait $target
wait""")
def test_gdb_on_a_traced_task(result):
    assert "$1 = 0x0" in result.stdout and "$2 = 0x0" in result.stdout
    assert "Breakpoint 1, " in result.stdout and "New value" in result.stdout
    assert "exited normally" in result.stdout
    trace = Trace(result.folder / "swtrace.nrm2")
    assert [insn.text.split()[0] for insn in trace.within("get_pid")][-1] == "ret"
    assert trace.events("syscall", "39") and trace.events("exit", "status=0")


@suite.runs("""
swtrace run --engine driver --user-only -o a -- first_frame | sed -n 1p
swtrace run --engine driver --user-only -o b -- first_frame | sed -n 1p
swtrace run --engine driver --user-only --function main -- first_frame | sed -n 1p
""", user=True)
def test_the_stack_starts_at_one_offset(result):
    result.check()
    assert [int(line, 16) % 4096 for line in result.stdout.split()] == [
        int(result.stdout.split()[0], 16) % 4096] * 3
