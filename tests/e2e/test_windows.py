# SPDX-License-Identifier: MIT
"""Options that record a part of a run, each against the whole trace of the same run."""
import re
import signal
from pathlib import Path

import pytest

import differential
import lackey
from collecting import await_instructions, started
from hard_programs import build
from harness import POST, run, stats, subject
from tracing import ENGINES, Trace, assert_same_steps, record, symbols

each_engine = pytest.mark.parametrize("engine", ENGINES)


@pytest.fixture
def program():
    return subject("hard/freestanding.c", *lackey.FREESTANDING, "-O3")


@pytest.fixture
def whole(program):
    record("ptrace", program, output="whole")
    return Trace("whole")


@each_engine
@pytest.mark.parametrize("skip, count", [(0, 1), (1, 1), (1234, 777), (3000, 10**6)])
def test_skip_and_count(engine, skip, count, program, whole):
    record(engine, program, options=("--skip", skip, "--count", count))
    assert_same_steps(Trace().steps(), whole.steps()[skip:skip + count], engine)


@each_engine
def test_periodic_windows(engine, program, whole):
    record(engine, program, options=("--skip", 50, "--count", 33, "--every", 500))
    wanted = [step for at, step in enumerate(whole.steps()[50:]) if at % 500 < 33]
    assert_same_steps(Trace().steps(), wanted, engine)
    skipped = [gap.words[1] for gap in Trace().events("gap", "skipped")]
    assert skipped[:3] == ["count=50", "count=467", "count=467"]


def test_windows_of_a_long_run():
    """Long enough for the fast engine to change between counting and recording."""
    program = differential.build(".", 4, portable=True, pieces=40, rounds=120000)
    record("fast", program, output="whole", text=False)
    every, total = 3000017, stats("whole")["instructions"]
    record("fast", program, options=("--skip", 2000003, "--count", 300, "--every", every),
           text=False)
    wanted = [line for start in range(2000003, total, every) for line in
              run(POST, "-r", "whole", "-list", "-skip", start, "-count", 300).stdout.splitlines()
              if not line.startswith("#")]
    got = [line for line in run(POST, "-list").stdout.splitlines() if not line.startswith("#")]
    assert len(wanted) >= 900
    got, wanted = ([line.split("\t")[3:] for line in lines] for lines in (got, wanted))
    assert_same_steps(got, wanted, "fast")


@each_engine
def test_no_data(engine, program, whole):
    record(engine, program, options=("--no-data",))
    assert_same_steps(Trace().steps(), [(*step[:3], ()) for step in whole.steps()], engine)


@each_engine
def test_function_has_each_call_with_its_callees(engine, program, whole):
    record(engine, program, options=("--function", "interpret"))
    assert len(Trace().calls("interpret")) == 64
    assert [insn[3:] for insn in Trace().user] == [insn[3:] for insn in whole.within("interpret")]
    record(engine, program, options=("--function", "work"))
    assert_same_steps(Trace().steps(), whole.steps()[2:-3], engine)


@each_engine
def test_recursive_function_ends_at_its_outermost_return(engine):
    program = subject("hard/freestanding.c", *lackey.FREESTANDING, "-O0")
    record("ptrace", program, output="whole")
    record(engine, program, options=("--function", "sort", "--skip", 10))
    assert [insn[3:] for insn in Trace().user] == [
        insn[3:] for insn in Trace("whole").within("sort")[10:]]


@pytest.mark.parametrize("engine", ["auto", *ENGINES])
def test_registers_add_up_to_the_final_state(engine):
    program = differential.build(".", 6, pieces=100, rounds=2)
    printed = record(engine, program, options=("--regs",), text=False).stdout
    at = symbols(program)
    state, registers = printed[at["state"] - at["data"]:], {}
    for line in run(POST, "-list", "-regs").stdout.splitlines():
        if f"w:{at['state']:x}:8" in line:
            break
        registers |= dict(re.findall(r"(\w+)=(\w+)", "" if line[0] == "#" else line.split("\t")[9]))
    for i, name in enumerate([*differential.NAMES, "rsp"]):
        assert int(registers[name], 16) == int.from_bytes(state[8 * i:8 * i + 8], "little"), name


@each_engine
def test_flight_recorder_shows_how_a_crash_came(engine):
    record(engine, build("signals"), "crash", options=("--last", 100), status=-signal.SIGSEGV)
    trace = Trace()
    assert len(trace.user) >= 100 and trace.user[-1].symbol == "load+0x0"
    assert trace.events("exit", "signal=11")


def test_flight_recorder_keeps_the_end_of_a_long_run():
    program = differential.build(".", 4, portable=True, pieces=40, rounds=120000)
    record("fast", program, output="whole", text=False)
    record("fast", program, options=("--last", 5000), text=False)
    total, kept = stats("whole")["instructions"], stats("swtrace.nrm2")
    assert 5000 <= kept["instructions"] < total
    assert kept["gap_reasons"]["overwritten"]["missing"] == total - kept["instructions"]
    ends = [[line.split("\t")[3:] for line in
             run(POST, "-r", path, "-list", "-skip", count - 5000).stdout.splitlines()
             if not line.startswith("#")]
            for path, count in (("swtrace.nrm2", kept["instructions"]), ("whole", total))]
    assert_same_steps(*ends, "the last instructions")


@each_engine
def test_flight_recorder_saves_on_off(engine):
    with started("swtrace", "run", "--engine", engine, "--last", 1000, build("endless"),
                 "paced") as tracer:
        await_instructions(30000)
        assert not Path("swtrace.nrm2").exists()
        run("swtrace", "off")
        assert stats("swtrace.nrm2")["instructions"] >= 1000
        Path("stop").touch()
        assert tracer.communicate(timeout=60)[0] == "untraced\n"
