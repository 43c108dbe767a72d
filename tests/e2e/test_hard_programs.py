# SPDX-License-Identifier: MIT
"""Every case of hard_programs.py, under each engine that needs no driver."""
import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from hard_programs import CASES
from tracing import ENGINES, bare_environment, cpu_flags


def run_case(name, engine, tmp_path):
    """Returns what it printed."""
    case = CASES[name]
    if missing := case.cpu - cpu_flags():
        pytest.skip(f"this CPU lacks {', '.join(missing)}")
    Path("bin").mkdir()
    for program, path in case.programs().items():
        Path("bin", program).symlink_to(path)
    environment = bare_environment(PATH=f"{tmp_path}/bin:{os.environ['PATH']}")
    with open("log", "w") as log:
        shell = subprocess.Popen(["sh", "-ec", case.script(engine)], stdin=subprocess.DEVNULL,
                                 stdout=log, stderr=log, env=environment, start_new_session=True)
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            shell.wait(timeout=120)
        assert shell.returncode == 0, Path("log").read_text(errors="replace")[-4000:]
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    return Path("log").read_text(errors="replace")


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", CASES)
def test_hard_program(name, engine, tmp_path):
    run_case(name, engine, tmp_path)
    CASES[name].check(tmp_path)
