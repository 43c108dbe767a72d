# SPDX-License-Identifier: MIT
"""What the recording layer does for every engine: windows, shared code, calls and outputs."""
import os
import pty
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import POST, SWTRACE, instructions, listing, run, stats, subject
from tracing import ENGINES, record

TRACE = "swtrace.nrm2"
each_engine = pytest.mark.parametrize("engine", ENGINES)


def events(word):
    return [line.split(" ", 3)[3] for line in listing(TRACE)
            if isinstance(line, str) and line.split()[3] == word]


def stacks():
    return [line.rsplit(" ", 1)[0] for line in run(POST, "-folded").stdout.splitlines()]


@pytest.mark.parametrize("engine, rounds, last", [
    ("ptrace", 3000, 1000), ("fast", 10**6, 1000), ("fast", 10**7, 5 * 10**6)])
def test_the_last_instructions_come_with_their_callers_and_mappings(engine, rounds, last):
    record(engine, subject("nested.c", "-static"), rounds, options=("--last", last),
           status=-signal.SIGSEGV)
    assert last <= stats(TRACE)["instructions"] <= 1.3 * last
    assert [stack.split(";")[-4:] for stack in stacks()] == [["main", "outer", "middle", "inner"]]
    head = run(POST, "-list", "-count", 1).stdout
    assert re.search(r" map .*\[stack\]", head) and re.search(r" map .*/nested", head)


@each_engine
def test_each_window_begins_with_its_callers(engine):
    program = subject("nested.c", "-static")
    record("fast", program, 6000, status=-signal.SIGSEGV)
    skip = stats(TRACE)["instructions"] - 20000
    record(engine, program, 6000, options=("--skip", skip, "--count", 50, "--every", 3000),
           status=-signal.SIGSEGV)
    assert [stack.split(";")[-4:] for stack in stacks()] == [["main", "outer", "middle", "inner"]]


def test_a_program_that_runs_again_adds_no_code_and_few_bytes():
    sizes = []
    for count in 4, 24:
        record("fast", "sh", "-c", "/bin/true; " * count)
        sizes.append(Path(TRACE).stat().st_size)
    assert (sizes[1] - sizes[0]) / 20 < 20000
    starts = {insn.pid: insn.address for insn in instructions(TRACE)
              if insn.symbol.startswith("__libc_start_main+0x0")}
    mapped = [line.split() for line in listing(TRACE) if isinstance(line, str) and "r-x" in line]
    assert len(starts) == 25
    for pid, address in starts.items():
        ranges = [[int(end, 16) for end in words[4].split("-")] for words in mapped
                  if int(words[1]) == pid and "libc" in words[-1]]
        assert any(start <= address < end for start, end in ranges)


@each_engine
def test_system_calls_have_names_results_and_what_they_wrote(engine):
    Path("input").write_text("12345")
    record(engine, subject("reads.c", "-static"), "input")
    lines = "\n".join(line.split(" ", 3)[3] for line in listing(TRACE) if isinstance(line, str))
    assert re.search(r"syscall 0 read arguments=\w+,(\w+),40\nresult 5\nwritten \1:5\n", lines)
    assert re.search(r"syscall 5 fstat arguments=\w+,(\w+)\nresult 0\nwritten \1:144\n", lines)
    assert re.search(r"syscall 0 read arguments=63,\w+,40\nresult -9 EBADF\n(?!written)", lines)
    assert stats(TRACE)["syscall_mix"]["read"] == {"count": 2, "failed": 1}
    assert re.search(r"\n  read +2 .* 1 failed\n", run(POST, "-stats", "-top", 99).stdout)


@pytest.mark.parametrize("command", [["./true"], ["/bin/cat", "true"]])
def test_a_trace_never_replaces_its_program_or_input(command):
    shutil.copy("/bin/true", "true")
    done = run(SWTRACE, "run", "-o", "true", "--", *command, status=None)
    assert done.returncode and "would replace true" in done.stderr
    assert Path("true").read_bytes() == Path("/bin/true").read_bytes()


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_a_trace_goes_to_the_standard_output_alone(name):
    done = run(SWTRACE, "run", "-o", name, "--", "/bin/echo", "greeting", text=False)
    assert b"greeting\n" in done.stderr and not Path("-").exists()
    Path(TRACE).write_bytes(done.stdout)
    assert stats(TRACE)["complete"] and events("exit") == ["exit status=0"]


def test_a_trace_is_not_written_to_a_terminal():
    controller, terminal = pty.openpty()
    done = run(SWTRACE, "run", "-o", "-", "--", "/bin/true", stdout=terminal, status=None)
    os.close(controller)
    os.close(terminal)
    assert done.returncode and "not for a terminal" in done.stderr
