# SPDX-License-Identifier: MIT
"""Transfers and timeouts end as they would untraced, whatever tracing does meanwhile."""
import time

import pytest

from collecting import collector, kill_collector
from hard_programs import build
from harness import run
from interrupting import assert_undisturbed, blocked, untraced_outcomes
from tracing import ENGINES, Trace, record

both_engines = pytest.mark.parametrize("engine", ENGINES)


def attach(program):
    run("swtrace", "itracepids", program.pid)


def test_the_subject_blocks_and_times_out_untraced():
    outcomes = untraced_outcomes()
    for line in ("write to a pipe: whole", "recvmsg all: whole", "epoll_wait: nothing, on time",
                 "timed recv all: part, on time", "recv until a reset: part, then ECONNRESET",
                 "timed connect: EINPROGRESS, on time", "status 0"):
        assert line in outcomes
    assert "write to a pipe: part" in untraced_outcomes(handled=True)
    assert "epoll_wait: EINTR, early" in untraced_outcomes(handled=True)


@both_engines
@pytest.mark.parametrize("options", [(), ("--function", "on_signal")], ids=["recorded", "outside"])
def test_ignored_signals_change_nothing(engine, options):
    with collector("--engine", engine, *options), blocked() as program:
        attach(program)
        program.begin()
        program.halfway()
        for _ in range(3):
            program.ignored_signal()
            time.sleep(0.05)
        assert_undisturbed(program)


@both_engines
@pytest.mark.parametrize("cycles", [0, 3])
def test_attaching_and_detaching_change_nothing(engine, cycles):
    with collector("--engine", engine), blocked() as program:
        program.begin()
        program.halfway()
        attach(program)
        for cycle in range(cycles):
            if cycle:
                attach(program)
            run("swtrace", "off")
        assert_undisturbed(program)


@both_engines
def test_calls_finish_after_the_collector_is_killed(engine):
    with collector("--engine", engine), blocked() as program:
        attach(program)
        program.begin()
        program.halfway()
        program.ignored_signal()
        time.sleep(0.3)
        kill_collector()
        assert_undisturbed(program)


@both_engines
@pytest.mark.parametrize("detached", [False, True])
def test_a_handler_still_cuts_calls_short(engine, detached):
    with collector("--engine", engine), blocked(handled=True) as program:
        attach(program)
        program.begin()
        program.ignored_signal()
        if detached:
            run("swtrace", "off")
        program.handled_signal()
        assert_undisturbed(program, handled=True)


@both_engines
def test_a_resumed_call_is_recorded_once_with_its_whole_result(engine):
    done = record(engine, build("bystander"), options=("--function", "transfer"))
    assert done.stdout == "1000000 1000000\n"
    trace = Trace()
    calls = [event for event in trace.lines if getattr(event, "kind", "") in ("syscall", "result")]
    assert [event.kind for event in calls] == ["syscall", "result"] * 2
    assert [event.words[-1] for event in calls[1::2]] == ["1000000"] * 2
    assert all(event.words[-1].endswith(",f4240") for event in calls[::2])
    assert not any(insn.module == "[vdso]" for insn in trace.user)
