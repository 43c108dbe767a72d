# SPDX-License-Identifier: MIT
"""Single steps and breakpoints, also on models of machines that differ from this one."""
import contextlib
import os
import signal
import time

import pytest

from collecting import endless, started
from hard_programs import build
from harness import run, subject
from tracing import ENGINES, Trace, assert_same_steps, bare_environment, offset_of, record

both_engines = pytest.mark.parametrize("engine", ENGINES)


def modelling(model="", **settings):
    return bare_environment(LD_PRELOAD=str(subject("stepping/other_machine.c", "-shared", "-fPIC")),
                            MODEL=model, **settings)


@pytest.mark.plain_build
@both_engines
def test_no_instruction_is_recorded_twice_under_fred(engine):
    traces = []
    for model in ("none", "fred"):
        record(engine, build("stepped"), "calls", options=("--function", "after_calls"),
               output=model, env=modelling(model))
        traces.append([(insn.address, insn.bytes) for insn in Trace(model).user])
    assert len(traces[0]) == 14
    assert_same_steps(traces[1], traces[0], "under FRED")
    assert [event.words[0] for event in Trace("fred").events("gap")] == ["off", "off"]


@pytest.mark.plain_build
@both_engines
def test_an_unknown_instruction_runs_and_what_is_missing_is_stated(engine):
    done = record(engine, build("stepped"), "unknown", options=("--function", "novel"),
                  env=modelling("old-decoder"))
    assert done.stdout == "8\n"
    trace = Trace()
    assert [(offset_of(insn), insn.bytes) for insn in trace.user] == [
        (0, "f3480fb807"), (5, "31c9"), (29, "c3")]
    assert [" ".join(event.words) for event in trace.events("gap")][1:-1] == [
        "data-address unknown instruction", "unsteppable unknown instruction"]


def test_code_that_another_process_changes_is_recorded_as_it_ran():
    done = record("ptrace", build("stepped"), "patched", options=("--function", "patched"))
    assert done.stdout == "2\n"
    loads = [insn.bytes for insn in Trace().user if offset_of(insn) == 3]
    assert (loads[0], loads[-1]) == ("b801000000", "b802000000")


@pytest.mark.plain_build
@pytest.mark.parametrize("model", ["", "read-only-code"])
def test_breakpoints_in_code_miss_no_call_of_any_thread(model):
    record("ptrace", build("stepped"), "crowd", options=("--function", "shared"),
           env=modelling(model, NO_DEBUG_REGISTERS="1"))
    assert len(Trace().calls("shared")) == 1 + 3 * 150


@pytest.mark.plain_build
def test_breakpoints_are_removed_where_a_memory_file_cannot_change_code():
    with endless("threads") as target:
        run("swtrace", "run", "--engine", "ptrace", "--function", "sum_to", "--count", 5000,
            "--pid", target.pid, env=modelling("read-only-code", NO_DEBUG_REGISTERS="1"))
    assert Trace().stats["instructions"] == 5000


def test_a_program_gets_on_under_a_timer_that_is_faster_than_its_steps():
    done = record("ptrace", build("stepped"), "hurried", options=("--function", "hurried"))
    assert done.stdout == "ticked\n"
    trace = Trace()
    assert len(trace.calls("tick")) == len(trace.events("signal", "14")) > 10
    assert len(trace.within("hurried")) > trace.stats["instructions"] / 10


def test_a_program_gets_on_while_another_keeps_signalling_it():
    with started("swtrace", "run", "--engine", "ptrace", "--function", "prodded", "--",
                 build("stepped"), "prodded") as tracing:
        target = os.pidfd_open(int(tracing.stdout.readline()))
        deadline = time.monotonic() + 60
        with contextlib.suppress(ProcessLookupError), os.fdopen(target):
            while time.monotonic() < deadline and tracing.poll() is None:
                signal.pidfd_send_signal(target, signal.SIGURG)
                time.sleep(1e-5)
        assert time.monotonic() < deadline, "the program got nowhere"
        assert tracing.wait(60) == 0, tracing.stderr.read()
    trace = Trace()
    assert len(trace.calls("long_tick")) == len(trace.events("signal", "23")) > 10


@both_engines
def test_a_fork_gets_through_under_such_a_timer(engine):
    done = record(engine, build("stepped"), "fork", options=("--function", "hurried_fork"),
                  timeout=60)
    assert done.stdout == "status 0\n"
