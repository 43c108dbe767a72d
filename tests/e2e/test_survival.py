# SPDX-License-Identifier: MIT
"""Programs come through unharmed: killed collectors, endless attaching, sandboxes, test suites."""
import contextlib
import itertools
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from collecting import children_of, collector, endless, info, is_running, kill_collector, started
from hard_programs import build
from harness import run, subject, wait_for
from tracing import ENGINES, Trace, bare_environment, record

both_engines = pytest.mark.parametrize("engine", ENGINES)
# Only the end of a long trace is kept.
BOUNDED = ("--last", "100k")


def slow(*values):
    return pytest.param(*values, marks=[pytest.mark.slow, pytest.mark.timeout(3600)])


def thread_states(pid):
    """The state and the tracer of each thread."""
    states = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):
            status = (task / "status").read_text()
            states.append(re.search(r"State:\t(.).*TracerPid:\t(\d+)", status, re.S).groups())
    return states


@contextlib.contextmanager
def loaded_server():
    program = subject("servers/counter_server.c")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with started(program, "serve", port) as server:
        wait_for(lambda: not run(program, "load", port, 8, status=None).returncode, "the server")
        loop = f"until [ -e stop ]; do {program} load {port} 2000 >/dev/null || exit; done"
        with started("sh", "-c", loop) as clients:
            yield server
            Path("stop").touch()
            assert clients.wait(60) == 0, server.poll() and server.stderr.read()


TARGETS = {
    "server": (loaded_server, ()),
    "crowd": (lambda: endless("crowd"), ()),
    "forks": (lambda: endless("restless"), ()),
    "faults": (lambda: endless("faults"), ()),
    "streams": (lambda: endless(program="streams"), ()),
    "function": (lambda: endless("threads"), ("--function", "sum_to")),
}


@both_engines
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kills", [2, slow(200)])
def test_no_program_suffers_when_the_collector_is_killed(engine, target, kills):
    start, options = TARGETS[target]
    moments = random.Random(kills)
    with start() as program:
        for _ in range(kills):
            with started("swtrace", "run", "--engine", engine, *BOUNDED, *options, "--pid",
                         program.pid) as tracer:
                wait_for(lambda: "collector" in info() or tracer.poll(), "the collector")
                time.sleep(moments.uniform(0, 0.1))
                assert tracer.poll() is None, tracer.stderr.read()
                kill_collector()
                assert tracer.wait(60) == 2
            assert program.poll() is None, program.stderr.read()
            assert [state for state in thread_states(program.pid)
                    if state[0] in "tT" or state[1] != "0"] == []


@pytest.mark.plain_build
@pytest.mark.parametrize("mode, options, settings, stride", [
    ("paced", (), {}, 5),
    ("threads", ("--function", "sum_to"), {}, 7),
    ("threads", ("--function", "sum_to"), {"NO_DEBUG_REGISTERS": "1"}, 7),
], ids=["steps", "debug-registers", "breakpoints"])
def test_a_stepped_program_survives_a_kill_at_any_request(mode, options, settings, stride):
    preload = " ".join(str(subject(name, "-shared", "-fPIC"))
                       for name in ("cache/fatal_ptrace.c", "stepping/other_machine.c"))
    with endless(mode) as target:
        for call in itertools.count(1, stride):
            environment = bare_environment(LD_PRELOAD=preload, ORPHANING_CALL=str(call), **settings)
            done = run("swtrace", "run", "--engine", "ptrace", "--count", 20, *options, "--pid",
                       target.pid, env=environment, status=None)
            assert target.poll() is None
            if done.returncode == 0:
                break
            assert "the collector died" in done.stderr
    assert call > 60


@both_engines
def test_a_program_that_was_started_outlives_the_collector(engine):
    with started("swtrace", "run", "--engine", engine, "--function", "twice", "--",
                 subject("cache/patient.c"), stdin=subprocess.PIPE) as tracing:
        def answer():
            print(file=tracing.stdin, flush=True)
            return tracing.stdout.readline()

        assert answer() == "2\n"
        kill_collector()
        assert answer() == "4\n"


def test_the_collector_ends_with_its_tracer():
    with endless() as target, started("swtrace", "run", "--engine", "fast", "--pid",
                                      target.pid) as tracer:
        pid = int(wait_for(lambda: info().get("collector"), "the collector"))
        holder, = children_of(pid)
        os.kill(holder, signal.SIGKILL)
        assert tracer.wait(60) == 2 and "the collector died" in tracer.stderr.read()
        assert not is_running(pid)


@both_engines
@pytest.mark.parametrize("cycles", [30, slow(10_000)])
def test_streams_lose_no_byte_to_attaching_and_detaching(engine, cycles):
    with endless(program="streams") as program, collector("--engine", engine, *BOUNDED):
        for _ in range(cycles):
            run("swtrace", "itracepids", program.pid)
            run("swtrace", "off")
            assert program.poll() is None, program.stderr.read()


def without_privileges():
    """Root may suspend a filter, and read it."""
    return ("setpriv", "--bounding-set=-sys_admin") if os.geteuid() == 0 else ()


@both_engines
@pytest.mark.parametrize("filter_", ["lenient", "harsh", "no-new-code", "strict"])
@pytest.mark.parametrize("privileged", [False, True])
@pytest.mark.parametrize("attached", [False, True])
def test_no_call_of_ours_trips_a_filter(engine, filter_, privileged, attached):
    if privileged and os.geteuid():
        pytest.skip("needs root")
    swtrace = (*(() if privileged else without_privileges()), "swtrace", "run", "--engine", engine,
               "--function", "compute")
    program = (*without_privileges(), build("sandboxed"), filter_)
    if attached:
        with started(*program, stdin=subprocess.PIPE) as target:
            assert target.stdout.readline() == "locked\n"
            with started(*swtrace, "--pid", target.pid) as tracer:
                wait_for(lambda: info().get("attached") == "1", "the attach")
                assert target.communicate("\n") == ("done\n", "") and target.returncode == 0
                summary = tracer.communicate()[1]
    else:
        done = run(*swtrace, "--", *program[-2:], env=bare_environment())
        assert done.stdout == "locked\ndone\n"
        summary = done.stderr
    assert len(Trace().within("compute")) > 4000
    if engine == "fast" and filter_ == "lenient" and (privileged or not attached):
        assert "single-stepped" not in summary


@contextlib.contextmanager
def behind_a_filter_that_cannot_be_read():
    with started(*without_privileges(), subject("perfometer_deny_events.c"), "sh", "-c",
                 "echo locked; while :; do :; done") as target:
        assert target.stdout.readline() == "locked\n"
        yield target


@pytest.mark.parametrize("options", [(), ("--quiet",)])
def test_stepping_is_announced_at_once_and_only_once(options):
    with behind_a_filter_that_cannot_be_read() as target, started(
            *without_privileges(), "swtrace", "run", "--engine", "fast", *options,
            "--pid", target.pid) as tracer:
        notice = tracer.stderr.readline()
        assert "single-stepped" in notice and "trace it as root" in notice
        target.kill()
        assert "single-stepped" not in tracer.stderr.read()


def test_itracepids_and_info_announce_stepping():
    with behind_a_filter_that_cannot_be_read() as target:
        run(*without_privileges(), "it_setup", "--engine", "fast")
        try:
            run("swtrace", "itracepids", target.pid)
            assert "single-stepped" in wait_for(lambda: info().get("notice"), "the notice")
            for command in ("itracepids", target.pid), ("on",):
                run("swtrace", "off")
                assert "single-stepped" in run("swtrace", *command).stderr
        finally:
            summary = run("it_teardown").stderr
    assert "single-stepped" in summary


def test_no_call_of_ours_trips_the_filter_that_the_collector_has_too():
    command = f"swtrace run --engine fast --function compute -- {build('sandboxed')} none"
    done = run(build("sandboxed"), "wrapper", env=bare_environment(COMMAND=command))
    assert done.stdout == "locked\ndone\n" and len(Trace().within("compute")) > 4000


# Their sockets are not for loopback, and some reach beyond any namespace.
OTHER_FAMILIES = ("VSOCK", "CANTest", "ISOTP", "J1939", "RDS", "QIPCRTR", "Bluetooth", "TIPC")


def python_verdicts(*tracer, arguments):
    """CPython's own tests, in a network of their own that has only loopback."""
    alone = ("unshare", "--net", *(("--map-root-user",) if os.geteuid() else ()))
    if run(*alone, "true", status=None).returncode:
        pytest.skip("network namespaces are not available")
    ignored = [word for family in OTHER_FAMILIES for word in ("--ignore", f"*{family}*")]
    text = run(*alone, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *tracer,
               "/usr/bin/python3", "-m", "test", "-v", *ignored, *arguments, status=None,
               timeout=3000, env=bare_environment()).stdout
    return dict(re.findall(r"^\w+ \((test\.[\w.]+)\)(?:\n.*)? \.\.\. (ok|FAIL|ERROR|skipped)",
                           text, re.M))


@pytest.mark.parametrize("arguments", [
    ("test_threading", "-m", "EventTests"),
    *(slow((f"test_{name}",)) for name in ("threading", "subprocess", "signal", "os", "socket")),
], ids=lambda arguments: "-".join(arguments[::2]))
def test_cpython_passes_the_same_tests(arguments):
    untraced = python_verdicts(arguments=arguments)
    traced = python_verdicts("swtrace", "run", "--engine", "fast", *BOUNDED, "--",
                             arguments=arguments)
    assert list(untraced.values()).count("ok") >= 5
    assert traced == untraced


STRESSORS = ("cpu fork vfork pthread pipe sockpair futex signal sigsegv sigpipe sigq itimer mmap "
             "mremap mprotect poll sendfile splice sem-sysv msg eventfd longjmp context").split()


@pytest.mark.parametrize("stressors, operations", [
    (["pipe", "sigq", "pthread"], 20),
    *(slow([name], 5 if name in ("mmap", "mremap") else 500) for name in STRESSORS),
], ids=lambda value: "-".join(value) if isinstance(value, list) else "")
def test_stress_ng_verifies_the_same(stressors, operations):
    command = ["prlimit", f"--as={8 << 30}", shutil.which("stress-ng"), "--verify", "--timeout",
               100, "--mmap-bytes", "1M", "--mremap-bytes", "1M", "--pthread-max", 8]
    for name in stressors:
        command += [f"--{name}", 1, f"--{name}-ops", operations]
    untraced = run(*command, status=None)
    traced = record("fast", *command, options=BOUNDED, status=untraced.returncode)
    assert "successful run completed" in untraced.stdout + untraced.stderr
    assert not re.search("unsuccessful|fail:", traced.stdout + traced.stderr), traced.stderr
