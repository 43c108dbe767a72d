# SPDX-License-Identifier: MIT
"""A traced program's stack starts at one offset in a random page, and is otherwise the same."""
from pathlib import Path

import pytest

from harness import run, subject
from tracing import bare_environment, record

PAGE = 4096


def start(*arguments, through=(), flags=(), **how):
    """Returns where the stack was, and what else the program saw; traced and untraced."""
    command = [*through, subject("diff/first_frame.c", *flags), *arguments]
    traced = record("ptrace", *command, options=("--function", "kernel_s_pointer"), **how)
    native = run(*command, **{"env": bare_environment(), **how})
    (frame, *seen), (_, *wanted) = (
        [line for line in done.stdout.splitlines() if not line.startswith("PITRACE_")]
        for done in (traced, native))
    assert seen == wanted
    return int(frame, 16)


@pytest.mark.parametrize("flags", [(), ("-static",)])
def test_the_offset_is_fixed_and_the_page_is_random(flags):
    frames = [start(*"abc"[:i], flags=flags, env=bare_environment(PAD="x" * 100 * i))
              for i in range(4)]
    frames.append(start(through=["env", "MORE=1"], flags=flags))
    assert len({frame % PAGE for frame in frames}) == 1
    if Path("/proc/sys/kernel/randomize_va_space").read_text() != "0\n":
        assert len({frame // (16 * PAGE) for frame in frames}) > 2


def test_a_long_command_or_a_small_stack_is_not_harmed():
    start(*map(str, range(20000)))
    start(through=["prlimit", f"--stack={40 << 10}:"])
