# SPDX-License-Identifier: MIT
"""Profiles through ptrace, which swtrace takes by itself where perf events are forbidden."""
import os
import re
import signal
import subprocess

import pytest

from collecting import info, refusal, started
from harness import run, subject, wait_for
from interrupting import assert_undisturbed, blocked
from profiling import (CASES, Profile, assert_likely, check_case, programs, script_of,
                       within_sampling_error)

QUICK = {"split", "threads_and_children", "running_process", "waits", "exit_status",
         "library_replaced_at_its_address"}


def without_perf_events():
    return subject("perfometer_deny_events.c")


@pytest.mark.parametrize("name", [
    name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in CASES
    if name != "size_limit"])  # That needs a rate which a busy machine does not allow.
@within_sampling_error
def test_known_profile(name, tmp_path):
    os.makedirs("bin", exist_ok=True)
    for program, path in programs().items():
        if not os.path.exists(f"bin/{program}"):
            os.symlink(path, f"bin/{program}")
    done = run(without_perf_events(), "sh", "-ec", script_of(name, "auto", tmp_path / "bin"))
    check_case(name, "ptrace", False, tmp_path, done.stdout, done.stderr)


def test_a_command_that_ends_at_once():
    run(without_perf_events(), "swtrace", "profile", "--", "false", status=1)
    assert "status=1" in run("post", "-list").stdout


@within_sampling_error
def test_time_in_children_too_short_to_sample_is_stated():
    done = run(without_perf_events(), "swtrace", "profile", "--rate", "20", "--", "sh", "-c",
               "for i in $(seq 400); do env true; done")
    assert_likely(re.search("CPU time is not in the profile.*too short to sample", done.stderr))


def test_what_ptrace_cannot_sample_is_refused_with_both_reasons():
    text = refusal(without_perf_events(), "swtrace", "profile", "--event", "faults", "--", "true")
    assert "perf: cannot sample faults" in text and "only on a timer" in text


@pytest.mark.parametrize("engine", ["ptrace", "auto"])
def test_blocked_calls_are_not_disturbed(engine):
    with blocked() as program:
        program.begin()
        with started("swtrace", "profile", "--engine", engine, "--thread-time", "--rate", "10000",
                     "--pid", program.pid) as profiler:
            program.halfway()
            program.ignored_signal()
            assert_undisturbed(program)
            profiler.communicate(timeout=60)
    assert Profile().samples


def test_calls_that_are_sampled_end_as_they_would():
    done = run("swtrace", "profile", "--engine", "ptrace", "--rate", "10000", "--",
               subject("profile/streams.c"))
    assert done.stdout == "whole\n" and len(Profile().samples) > 50


def test_a_killed_profiler_leaves_the_program_running():
    with started("swtrace", "profile", "--engine", "ptrace", "--rate", "10000", "--",
                 programs()["busy"], "phases", "600", stdin=subprocess.DEVNULL) as recorder:
        wait_for(lambda: run("swtrace", "info", status=None).stdout.count("attached: 1"), "a start")
        os.kill(int(info()["collector"]), signal.SIGKILL)
        assert "late" in recorder.communicate(timeout=60)[0]
