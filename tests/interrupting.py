# SPDX-License-Identifier: MIT
"""Drives subjects/hard/interrupted.c, whose threads block in transfers and timed waits."""
import contextlib
import subprocess
import time
from functools import cache

from collecting import started
from hard_programs import build

# The waits last 2 s, so one that starts afresh after this long ends late.
HALFWAY = 1.0


class Blocked:
    def __init__(self, process):
        self.process = process
        self.pid = int(process.stdout.readline())
        self.began = None

    def tell(self, letter):
        self.process.stdin.write(letter)
        self.process.stdin.flush()
        assert self.process.stdout.readline() == "done\n", self.process.stderr.read()

    def begin(self):
        self.tell("b")
        self.began = time.monotonic()

    def halfway(self):
        time.sleep(max(0, self.began + HALFWAY - time.monotonic()))

    def ignored_signal(self):
        self.tell("i")

    def handled_signal(self):
        self.tell("h")

    def outcomes(self):
        """A line for each call: how it ended, and for a wait whether on time."""
        text, errors = self.process.communicate("f", timeout=60)
        assert self.process.returncode == 0, errors
        return text.splitlines()


@contextlib.contextmanager
def blocked(handled=False):
    """When a handled signal is to end the waits, they last long enough for any machine."""
    with started(build("interrupted"), 25 if handled else 2, stdin=subprocess.PIPE) as process:
        yield Blocked(process)


def assert_undisturbed(program, handled=False):
    got, wanted = program.outcomes(), untraced_outcomes(handled)
    differing = [f"{line}; untraced, {right}" for line, right in zip(got, wanted) if line != right]
    assert got == wanted, "\n".join(differing)


@cache
def untraced_outcomes(handled=False):
    with blocked(handled) as program:
        program.begin()
        program.ignored_signal()
        if handled:
            program.handled_signal()
        return program.outcomes()
