# SPDX-License-Identifier: MIT
"""The engines against Valgrind, against each other and against untraced runs."""
from pathlib import Path

import pytest

import differential
import lackey
from collecting import started
from harness import run, stats
from tracing import ENGINES, Trace, assert_same_steps, record

VISITS = 10


def seeds(quick, total):
    return [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= quick)) for seed in range(total)]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ["plain", "optimized", "generated"])
def test_trace_equals_lackeys(name, engine, tmp_path):
    program = lackey.subjects(tmp_path)[name]
    assert record(engine, program, text=False).stdout == run(program, text=False).stdout
    lackey.assert_matches(Trace(), program)


@pytest.mark.parametrize("seed", seeds(6, 100))
def test_generated_program_runs_alike(seed, tmp_path):
    program = differential.build(tmp_path, seed)
    state = run(program, text=False).stdout
    assert len(state) > differential.DATA_BYTES
    for engine in ENGINES:
        traced = record(engine, program, output=engine, text=False).stdout
        differing = [at for at, (a, b) in enumerate(zip(traced, state)) if a != b]
        assert len(traced) == len(state) and not differing, f"{engine}: data+{differing[:8]}"
        assert not Trace(engine).events("gap")
    assert_same_steps(Trace("fast").steps(), Trace("ptrace").steps(), f"seed {seed}")


@pytest.mark.parametrize("options", [(), ("--no-data",), ("--skip", "1e9")])
@pytest.mark.parametrize("seed", [0, 1])
def test_hot_generated_program_keeps_its_state(seed, options, tmp_path):
    """Enough rounds to fill the buffers many times, and for whatever is done to hot code."""
    program = differential.build(tmp_path, seed, pieces=60, rounds=20000)
    traced = record("fast", program, options=options, text=False).stdout
    assert traced == run(program, text=False).stdout


@pytest.mark.parametrize("seed", seeds(1, 10))
def test_signals_at_any_instruction_change_nothing(seed, tmp_path):
    def digest(trace):
        """Without the handler, and the first instructions, which read the initial stack."""
        return run("sh", "-c", f"post -r {trace} -list -skip 20 | grep -Fv handler+ |"
                   "cut -s -f 4,9 | cksum")

    program = differential.build(tmp_path, seed, pieces=100, rounds=3000, storm=True)
    state = run(program, text=False).stdout
    assert record("fast", program, output="calm", text=False).stdout == state
    assert record("fast", program, "storm", output="storm", text=False).stdout == state
    assert stats("storm")["signals"] > 0 == stats("calm")["signals"]
    assert digest("storm").stdout == digest("calm").stdout


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("seed", seeds(1, 8))
def test_attach_and_detach_at_any_instruction_change_nothing(engine, seed, tmp_path):
    program = differential.build(tmp_path, seed, pieces=100, rounds=600000)
    state = run(program, text=False).stdout
    recorded = []

    def visit(target):
        """Only the program's end excuses a failure."""
        done = run("swtrace", "run", "--engine", engine, "--duration", f"{1 + len(recorded)}ms",
                   "--pid", target.pid, status=None)
        if "nothing was recorded" in done.stderr:
            recorded.append(0)  # The time was over before the first instruction.
        elif done.returncode:
            assert target.poll() is not None, done.stderr
        else:
            recorded.append(stats("swtrace.nrm2")["instructions"])

    for _ in range(VISITS):
        with open("state", "wb") as output, started(program, text=False, stdout=output) as target:
            while len(recorded) < VISITS and target.poll() is None:
                visit(target)
            assert target.wait(timeout=120) == 0 and Path("state").read_bytes() == state
        if len(recorded) == VISITS:
            break
    assert len(recorded) == VISITS and any(recorded), recorded
