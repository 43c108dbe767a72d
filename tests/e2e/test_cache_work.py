# SPDX-License-Identifier: MIT
"""The fast engine on system calls, processes, threads and calls of --function."""
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from collecting import collector, started
from hard_programs import build
from harness import BUILD, POST, SUBJECTS, Insn, run, stats, subject, wait_for
from tracing import ENGINES, Trace, function_of, offset_of, record

CALLS = 20000
LSEEK = "8"
EBADF = "-9"
NRM = (BUILD / "lib/libnrm.a", "-lzstd", "-lZydis")


def serving(mode, *options, engine="fast"):
    return record(engine, build("serving"), mode, options=options).stdout


def course_of(function, trace):
    """The offsets of a function's instructions, and the events of its system calls."""
    course = []
    for line in trace.lines:
        if isinstance(line, Insn) and function_of(line) == function:
            course.append(offset_of(line))
        elif not isinstance(line, Insn) and line.kind == "syscall" and line.words[0] == LSEEK:
            course.append(re.search(r"arguments=\w+,(\w+),7", " ".join(line.words))[1])
        elif not isinstance(line, Insn) and line.kind == "result" and line.words[0] == EBADF:
            course.append(EBADF)
    return course


def course_of_calls(count):
    return [step for call in range(count) for step in (0, 5, 8, 15, f"{call:x}", EBADF, 17, 20)]


def test_a_call_needs_no_stop_and_has_its_arguments_and_result():
    assert int(serving("calls")) < CALLS / 20
    assert course_of("call_and_count", Trace()) == course_of_calls(CALLS)


def test_signals_around_calls_change_nothing():
    made, handled = map(int, serving("pestered").split())
    assert handled > 0
    assert course_of("call_and_count", Trace()) == course_of_calls(made)


def test_a_snapshot_has_all_that_a_sleeping_thread_did():
    def answer():
        print(file=program.stdin, flush=True)
        program.stdout.readline()

    with collector("--engine", "fast"), \
            started(subject("cache/patient.c"), stdin=subprocess.PIPE) as program:
        answer()
        run("swtrace", "itracepids", program.pid)
        for count in range(1, 6):
            answer()
            run("swtrace", "get", "now.nrm2")
            assert len(Trace("now.nrm2").calls("twice")) == count
        wait_for(lambda: run("swtrace", "get", "now.nrm2") and
                 Trace("now.nrm2").events("syscall")[-1].words[0] == "0",
                 "the read in which it sleeps")


@pytest.mark.plain_build
def test_each_process_has_its_own_addresses_in_code_that_is_defined_once():
    program = subject("cache/global.c", "-pie", "-fPIE")
    sizes = []
    for count in (2, 6):
        printed = record("fast", "sh", "-c", f"{program}; (exec {program}); " * (count // 2)).stdout
        sizes.append(int(run(subject("cache/count_blocks.c", *NRM), "swtrace.nrm2").stdout))
    insns = Trace().within("write_variable")
    for pid, function, variable, _ in map(str.split, printed.splitlines()):
        own = [insn for insn in insns if insn.pid == int(pid)]
        assert own[0].address == int(function, 16)
        assert [access.address - int(variable, 16) for insn in own for access in insn.accesses
                if access.kind == "w"] == [0, 8]
    # Timing decides how some code is cut into blocks. Unshared, they would more than double.
    assert sizes[1] < 1.6 * sizes[0]


def test_a_program_that_is_written_over_runs_as_it_then_is():
    original = Path(shutil.copy(subject("cache/global.c", "-pie", "-fPIE"), "program")).read_bytes()
    Path("other").write_bytes(original.replace(b"\xea\x1d\x0d\x60", b"\xea\x1d\xad\x0b"))
    printed = record("fast", "sh", "-c", "./program; cat other >program; ./program").stdout
    assert [line.split()[-1] for line in printed.splitlines()] == ["600d1dea", "bad1dea"]


def test_any_number_of_threads_run_in_the_cache():
    assert serving("crowd") == "0\n"
    summary = stats("swtrace.nrm2")
    assert summary["threads"] == 301 and not summary["gaps"]


def test_atomic_instructions_are_in_their_true_order():
    def changes(owners):
        return sum(one != other for one, other in zip(owners, owners[1:]))

    owners = serving("tickets").strip()
    shown = [insn.tid for insn in Trace().within("draw") if "xadd" in insn.text]
    assert len(shown) == len(owners)
    assert abs(changes(shown) - changes(owners)) <= 0.1 * changes(owners) + 4


def test_threads_that_talk_through_plain_memory_are_in_order():
    serving("turns")
    passes = [insn.tid for insn in Trace().within("take_turn") if insn.text.startswith("inc")]
    assert len(passes) == 200 and all(one != other for one, other in zip(passes, passes[1:]))


def test_calls_of_a_function_need_no_stop_and_keep_their_callers():
    assert int(serving("small", "--function", "leaf")) < CALLS / 20
    folded = run(POST, "-folded", "-o", "/dev/stdout").stdout
    weights = dict(re.findall(r";small_function;(\w+);middle;leaf (\d+)", folded))
    assert weights == {"left": str(2 * CALLS // 4), "right": str(2 * CALLS * 3 // 4)}


@pytest.mark.parametrize("engine", ENGINES)
def test_a_call_lasts_while_a_neighbouring_stack_runs(engine):
    serving("coroutines", "--function", "yielding", engine=engine)
    trace = Trace()
    assert len(trace.calls("leaf")) == 1 and function_of(trace.user[-1]) == "yielding"


@pytest.mark.parametrize("engine", ["fast", pytest.param("ptrace", marks=pytest.mark.slow)])
def test_a_call_follows_its_goroutine(engine):
    run("go", "build", "-o", "program", SUBJECTS / "hard/moving_stack.go")
    record(engine, "./program", options=("--function", "main.target"))
    trace = Trace()
    assert len([insn for insn in trace.within("main.deep") if insn.text == "ret"]) == 301
    assert 5 * 1000 <= len(trace.within("main.count")) < 5 * 2000
    assert not trace.within("main.bystander") and not trace.within("main.main")
    assert function_of(trace.user[-1]) == "main.target"


def test_registers_are_recorded_after_a_skip_too_long_to_step():
    record("fast", build("confined"), "compute",
           options=("--regs", "--skip", "10M", "--count", 50))
    assert len(Trace().within("compute")) == 50 and "rax=" in run(POST, "-list", "-regs").stdout


def test_a_window_after_counting_begins_with_its_outer_frames():
    record("fast", build("confined"), "compute", options=("--skip", "10M", "--count", 50))
    assert run(POST, "-folded", "-o", "/dev/stdout").stdout.endswith(";main;compute 50\n")
