# SPDX-License-Identifier: MIT
"""Fixtures and helpers for tests that drive a collector."""
import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from hard_programs import build
from harness import BUILD, run, subject, wait_for
from tracing import bare_environment

PERFUTIL = BUILD / "lib/libperfutil.a"


def info():
    """`swtrace info` as a dictionary; empty when no collector answers."""
    lines = run("swtrace", "info", status=None).stdout.splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def await_instructions(count):
    wait_for(lambda: int(info().get("instructions", 0)) > count, f"{count} instructions")


def is_running(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def children_of(pid):
    return [int(child) for task in Path(f"/proc/{pid}/task").iterdir()
            for child in (task / "children").read_text().split()]


def kill_collector():
    if "thread" in os.environ.get("SANITIZE", ""):
        pytest.skip("ThreadSanitizer holds back the signal that tells the tracer of this")
    pid = int(info()["collector"])
    family = [pid, *children_of(pid)]
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not any(map(is_running, family)), "the end of the collector and its tracer")


@contextlib.contextmanager
def started(*command, **options):
    """A process in a group of its own, all of which is ended afterward."""
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE,
               "env": bare_environment(), "text": True, "start_new_session": True} | options
    with subprocess.Popen([str(word) for word in command], **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextlib.contextmanager
def endless(mode="paced", program="endless"):
    """A working program that must turn out unharmed and untraced."""
    for name in ("pid", "stop"):
        Path(name).unlink(missing_ok=True)
    with started(build(program), mode) as process:
        wait_for(Path("pid").exists, "the program's start")
        yield process
        Path("stop").touch()
        assert process.communicate(timeout=60) == ("untraced\n", "") and process.returncode == 0


@contextlib.contextmanager
def collector(*options):
    run("it_setup", *options)
    try:
        yield
    finally:
        run("it_teardown", "--trace-output=/dev/null", status=None)


def calls_program():
    return subject("perfutil/calls.c", "-static", PERFUTIL)


def calls(*words, prefix=()):
    """Makes libperfutil calls, and returns their results without the prefix PU_ERROR_."""
    text = run(*prefix, calls_program(), *words, env=bare_environment()).stdout
    return text.replace("PU_ERROR_", "").split()


def refusal(*command, **options):
    """The message of a command that must fail, which has a cause and a remedy."""
    message = run(*command, status=2, **options).stderr
    assert message.startswith("swtrace: ") and "; " in message, message
    return message


def run_confined(script, **options):
    """Runs a script in a PID namespace of its own, so that nothing outlives it or is in reach."""
    confined = ("unshare", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc")
    if run(*confined, "true", status=None).returncode:
        pytest.skip("user namespaces are not available")
    return run(*confined, "sh", "-ec", script, **options)
