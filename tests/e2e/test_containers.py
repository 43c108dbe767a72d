# SPDX-License-Identifier: MIT
"""The steps of docs/containers.md. The container is made of namespaces and a seccomp filter."""
import contextlib
import os
import subprocess
from pathlib import Path

from collecting import run_confined, started
from harness import POST, run, stats, subject, wait_for
from tracing import bare_environment

MAY_READ_FILTERS = os.geteuid() == 0 and "Seccomp:\t0" in Path("/proc/self/status").read_text()
# The program is where only the container sees it, and perf_event_open() is refused there.
ENTER = """
mkdir app && mount -t tmpfs app app && cp {program} app/busy
exec {filter} {command}
"""


def script(command):
    return ENTER.format(program=subject("profile/busy.c", "-O2"), command=command,
                        filter=subject("perfometer_deny_events.c"))


def functions(*options):
    return run(POST, "-functions", *options).stdout


@contextlib.contextmanager
def container():
    """Gives the pid by which the host knows the program."""
    run_confined("true")
    with started("unshare", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc",
                 "sh", "-ec", script("app/busy split 600000"), stdout=subprocess.DEVNULL) as outer:
        children = Path(f"/proc/{outer.pid}/task/{outer.pid}/children")
        pid = int(wait_for(children.read_text, "the container"))
        wait_for(lambda: Path(f"/proc/{pid}/comm").read_text() == "busy\n", "its program")
        assert not Path("app/busy").exists()
        yield pid


def test_tracing_inside_needs_no_privilege():
    run_confined(script("swtrace run --count 3M -- app/busy split 50"), env=bare_environment())
    assert stats("swtrace.nrm2")["engine"] == "fast" and " hot" in functions()


def test_profiling_inside_needs_no_perf_events():
    run_confined(script("swtrace profile -- app/busy split 300"), env=bare_environment())
    assert " hot" in functions()


def test_the_host_traces_a_program_that_it_cannot_see():
    with container() as pid:
        done = run("swtrace", "run", "--engine", "fast", "--pid", pid, "--count", "30k")
        assert ("single-stepped" in done.stderr) != MAY_READ_FILTERS
        assert " hot" in functions()
        assert "busy.c:" in run(POST, "-annotate", "hot", "-sympath", f"/proc/{pid}/root").stdout


def test_the_host_profiles_it():
    with container() as pid:
        run("swtrace", "profile", "--pid", pid, "--duration", "0.5")
    assert " hot" in functions()
