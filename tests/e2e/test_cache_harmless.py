# SPDX-License-Identifier: MIT
"""The code cache keeps its speed, and stays out of the way, whatever a program does to itself."""
import subprocess
from pathlib import Path

import pytest

from collecting import await_instructions, kill_collector, started
from hard_programs import build
from harness import run, stats, subject, wait_for
from tracing import bare_environment

LEAST_INSTRUCTIONS = 15_000_000


def assert_alike_and_fast(program, mode, *options, before=(), within=()):
    """Stepping so many instructions would take longer than the test may."""
    done = run(*before, "swtrace", "run", "--engine", "fast", *options, "--", *within,
               program, mode, env=bare_environment(), timeout=100)
    assert done.stdout == run(program, mode).stdout and "single-stepped" not in done.stderr
    assert stats("swtrace.nrm2")["instructions"] > LEAST_INSTRUCTIONS
    return done.stdout


@pytest.mark.plain_build
@pytest.mark.parametrize("limit", ["--as=512000000", "--fsize=51200000"])
@pytest.mark.parametrize("whose", ["before", "within"])
def test_limits(limit, whose):
    assert_alike_and_fast(build("confined"), "compute", **{whose: ("prlimit", limit)})


def test_nothing_of_ours_is_locked():
    if run(build("confined"), "locked", status=None).returncode:
        pytest.skip("this user may not lock a program's memory")
    assert assert_alike_and_fast(build("confined"), "locked").endswith("\n0\n")


@pytest.mark.parametrize("options", [(), ("--function", "compute")], ids=["whole", "function"])
@pytest.mark.parametrize("mode", ["hinted", "fixed", "exclusive"])
def test_the_cache_moves_for_a_mapping(mode, options):
    assert_alike_and_fast(subject("hard/confined.c", "-pie", "-fPIE"), mode, *options)


@pytest.mark.parametrize("mode", ["without-futex", "own-calls-only", "trapped-call",
                                  "without-clock", "hurried"])
def test_a_program_that_restricts_or_hurries_itself(mode):
    assert_alike_and_fast(build("confined"), mode)


@pytest.mark.parametrize("mode", ["changed-memory", "changed-file"])
def test_code_that_another_process_changes(mode):
    assert assert_alike_and_fast(build("confined"), mode).startswith("1 2\n")


@pytest.mark.parametrize("options", [(), ("--function", "compute")], ids=["whole", "outside"])
def test_a_sequence_whose_descriptor_comes_from_memory_is_aborted(options):
    assert assert_alike_and_fast(build("confined"), "restartable", *options).startswith("1\n")


@pytest.mark.parametrize("killed", ["collector", "tracer"])
def test_the_next_attach_clears_what_a_killed_collector_left(killed):
    def caches():
        return Path(f"/proc/{program.pid}/maps").read_text().count("/memfd:pitrace")

    def go_on():
        print(file=program.stdin, flush=True)
        return program.stdout.readline()

    attach = ("swtrace", "run", "--engine", "fast", "--last", "1k", "--pid")
    with started(build("confined"), "half-asleep", stdin=subprocess.PIPE) as program:
        assert program.stdout.readline() == "ready\n"
        with started(*attach, program.pid) as tracing:
            await_instructions(0)
            assert go_on() == "asleep\n"
            await_instructions(5_000_000)
            if killed == "collector":
                kill_collector()
            else:
                status = Path(f"/proc/{program.pid}/status").read_text()
                run("kill", "-KILL", status.partition("TracerPid:")[2].split()[0])
            tracing.wait(60)
        assert caches()
        with started(*attach, program.pid) as tracing:
            await_instructions(5_000_000)
            tracing.terminate()
        wait_for(lambda: not caches(), "every cache to be gone")
        assert go_on() == "done\n" and program.wait(60) == 0
