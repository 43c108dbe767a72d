# SPDX-License-Identifier: MIT
"""The engines against Valgrind, against each other and against untraced runs."""
import pytest

import differential
import lackey
from harness import run
from tracing import ENGINES, Trace, assert_same_steps, record


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ["plain", "optimized", "generated"])
def test_trace_equals_lackeys(name, engine, tmp_path):
    program = lackey.subjects(tmp_path)[name]
    assert record(engine, program, text=False).stdout == run(program, text=False).stdout
    lackey.assert_matches(Trace(), program)


@pytest.mark.parametrize("seed", [*range(12), *(pytest.param(seed, marks=pytest.mark.slow)
                                                for seed in range(12, 200))])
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
