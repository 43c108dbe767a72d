# SPDX-License-Identifier: MIT
"""it_setup, it_teardown and the commands that steer a collector."""
import os
import random
import re
import signal
import socket
import struct
from pathlib import Path

import pytest

from collecting import (PERFUTIL, await_instructions, calls, collector, endless, info, is_running,
                        kill_collector, refusal)
from harness import BIN, ROOT, run, stats, wait_for
from tracing import ENGINES, Trace

REGION = ("ITrace_On_CurPID", "work=100", "ITrace_Off")
SETUPS = [(), *(("--engine", engine) for engine in ENGINES)]


def directory():
    return Path(os.environ["PITRACE_DIR"])


def decode_the_classic_way():
    run("post", "-qt", "-r", "trace.nrm2")
    run("post", "-arc", "-ssi", "-r", "trace.nrm2")
    arc = Path("arc").read_text()
    assert arc.count("\n ss:") == stats("trace.nrm2")["instructions"]
    assert Path("output.qt").stat().st_size > stats("trace.nrm2")["instructions"]
    return arc


@pytest.mark.parametrize("options", SETUPS)
def test_classic_recipe_with_libperfutil(options):
    run("cc", f"-I{ROOT}/include", ROOT / "examples/testcase.c", PERFUTIL, "-o", "testcase")
    with collector(*options):
        done = run("./testcase")
        assert (done.stdout, done.stderr) == ("the median is 50\n", "")
        run("it_teardown", "--trace-output=trace.nrm2")
    arc = decode_the_classic_way()
    assert " median:" in arc and " compare:" in arc and "printf" not in arc
    assert Path("trace.nrm2").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("options", SETUPS)
def test_classic_recipe_with_itracepids(options):
    with endless() as target, collector(*options):
        run("swtrace", "itracepids", target.pid)
        await_instructions(10000)
        run("swtrace", "off")
        run("it_teardown", "--trace-output=trace.nrm2")
    assert " sum_to:" in decode_the_classic_way()


@pytest.mark.parametrize("engine", ENGINES)
def test_on_off_mark_get_and_info(engine):
    with endless() as target, collector("--engine", engine):
        assert "choose some" in refusal("swtrace", "on")
        assert "nothing has been recorded" in refusal("swtrace", "get")
        run("swtrace", "itracepids", f"{target.pid}, {target.pid}\r\n")
        assert info().items() >= {"engine": engine, "tracing": "on", "attached": "1",
                                  "pids": str(target.pid)}.items()
        await_instructions(1000)
        assert "name a file" in refusal("swtrace", "get", "/dev/stdout")
        run("swtrace", "get", "early")
        run("swtrace", "off")
        run("swtrace", "off")
        first = int(info()["instructions"])
        run("swtrace", "mark", "half", "--way")
        assert (info()["tracing"], info()["attached"]) == ("off", "0")
        assert int(info()["instructions"]) == first
        run("swtrace", "on")
        await_instructions(first + 1000)
        run("it_teardown")
    trace = Trace()
    [mark], [gap] = trace.events("mark"), trace.events("gap", "off")
    assert mark.words[1:] == ["half", "--way"] and mark.pid == gap.pid == target.pid
    assert sum(not hasattr(line, "kind") for line in trace.lines[:trace.lines.index(mark)]) == first
    early = Trace("early")
    assert early.stats["complete"] and early.user == trace.user[:len(early.user)] != []


@pytest.mark.parametrize("command", ["swtrace on", "swtrace off", "swtrace info", "swtrace get",
                                     "swtrace itracepids 1", "swtrace maj", "it_teardown"])
def test_without_a_collector(command):
    assert "no collector is running" in (message := refusal(*command.split()))
    assert "it_setup" in message and not list(Path().iterdir())


def test_second_setup_is_refused():
    with collector():
        first = info()["collector"]
        assert "already running" in refusal("it_setup")
        assert info()["collector"] == first and directory().stat().st_mode & 0o777 == 0o700
    for _ in range(5):
        run("it_setup")
        run("it_teardown", "--trace-output=/dev/null")


def test_directory_that_anyone_may_write_is_refused():
    directory().mkdir()
    directory().chmod(0o777)
    assert "anyone may write" in refusal("it_setup")
    assert calls("ITrace_On_CurPID") == ["ACCESS_DENIED"]


def test_every_file_is_private_whatever_the_umask():
    def modes(*paths):
        return {path.name: path.stat().st_mode & 0o777 for path in paths}

    run("it_setup", umask=0)
    calls(*REGION)
    inside = modes(directory(), *directory().iterdir())
    run("swtrace", "get", "got", umask=0)
    run("it_teardown", "-o", "saved", umask=0)
    run("swtrace", "init", "-f", "streamed", umask=0)
    calls(*REGION)
    growing = modes(*Path().glob("*.partial"))
    run("swtrace", "free")
    assert inside == {"d": 0o700, "collector": 0o600, "log": 0o600, "trace.nrm2": 0o600}
    assert list(growing.values()) == [0o600]
    assert modes(*Path().iterdir()) == {"got": 0o600, "saved": 0o600, "streamed": 0o600}


def test_collector_never_waits_for_a_pipe():
    os.mkfifo("pipe")
    with collector():
        assert "name a file" in refusal("swtrace", "init", "-f", "pipe")
        calls(*REGION)
        assert "name a file" in refusal("swtrace", "get", "pipe")


def test_long_directory_and_busybox(monkeypatch):
    monkeypatch.setenv("PITRACE_DIR", str(directory() / ("é " * 60)))
    run("busybox", "sh", BIN / "it_setup")
    assert calls(*REGION) == ["0"] * 3
    run("busybox", "sh", BIN / "it_teardown", "--trace-output=a b")
    assert len(Trace("a b").within("count_down")) == 201


def test_one_bad_pid_attaches_none():
    with endless() as target, collector():
        assert "not running" in refusal("swtrace", "itracepids", target.pid, 2147483647)
        assert "collector itself" in refusal("swtrace", "itracepids", info()["collector"])
        assert "not a pid" in refusal("swtrace", "itracepids", "0")
        assert "too many" in refusal("swtrace", "itracepids", *range(2000000, 2001025))
        assert (info()["attached"], info()["pids"]) == ("0", "")


def test_teardown_to_a_bad_place_loses_nothing():
    with collector():
        calls(*REGION)
        assert "cannot write" in refusal("it_teardown", "--trace-output=missing/trace")
        assert info()
        assert "try again" in refusal("it_teardown", "--trace-output=/dev/full")
        run("it_teardown")
    assert len(Trace().within("count_down")) == 201


def test_empty_trace_does_not_replace_a_file():
    with collector():
        assert "nothing was recorded" in run("it_teardown").stderr
    assert stats("swtrace.nrm2")["instructions"] == 0
    Path("swtrace.nrm2").write_text("earlier")
    with collector():
        assert "untouched" in refusal("it_teardown")
    assert Path("swtrace.nrm2").read_text() == "earlier"


def test_killed_collector_leaves_its_trace_for_teardown():
    with collector("--user-only"):
        calls(*REGION)
        spool = directory() / "trace.nrm2"
        recorded = int(info()["instructions"])
        wait_for(lambda: run("post", "-r", spool, "-list", status=None).stdout.count("\tU\t") ==
                 recorded, "a flush")
        kill_collector()
        assert calls("ITrace_On_CurPID") == ["DRIVER_NOT_LOADED"]
        assert "it_teardown" in refusal("swtrace", "info")
        assert "had ended" in run("it_teardown").stderr
    assert stats("swtrace.nrm2", status=3)["instructions"] == recorded > 201


def test_lost_teardown_is_set_aside_by_the_next_setup():
    with collector():
        calls(*REGION)
        pid = int(info()["collector"])
        os.kill(pid, signal.SIGTERM)
        wait_for(lambda: not is_running(pid), "the collector's end")
        kept = Trace(run("it_setup").stderr.split("it is now ")[1].strip())
    assert kept.stats["complete"] and len(kept.within("count_down")) == 201


def test_collector_ends_with_its_directory():
    with collector():
        pid = int(info()["collector"])
        run("rm", "-r", directory())
        wait_for(lambda: not is_running(pid), "the collector's end")


def test_collector_survives_silent_and_malformed_clients():
    def connect():
        client = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        client.connect(str(directory() / "collector"))
        return client

    noise = random.Random(1)
    with collector(), connect():
        for size in (1, 31, 32, 100, 20000):
            for head in (b"", struct.pack("<4I", 0x31544950, 1, 0, 0xffffffff),
                         struct.pack("<4I", 0x31544950, 999, 0, 0)):
                with connect() as client:
                    client.send(head + noise.randbytes(size))
                    assert struct.unpack_from("<Ii", client.recv(10000))[1] < 0
        assert calls(*REGION) == ["0"] * 3


def majors():
    return {int(line.split()[0]) for line in run("swtrace", "maj").stdout.splitlines()
            if "always" not in line}


def test_classic_controls_from_init_to_free():
    notes = run("swtrace", "init", "-s", "3", "-sm", "5", "-ss", "64", "-anon", "1").stderr
    assert re.findall(r"(\S+) has no effect", notes) == ["-sm", "-ss", "-anon"]
    pid = int(info()["collector"])
    assert info()["buffer"].startswith("norm")
    run("swtrace", "disable")
    assert majors() == set() and calls("ITrace_On_CurPID") == ["INCORRECT_STATE"]
    run("swtrace", "enable", "tprof")
    assert majors() == {16}
    assert run("swtrace", "itinit", "-i", "-ss").stderr.count("no effect") == 2
    run("swtrace", "disable", "0x31", "32")
    assert majors() == {33} and "no effect" in run("swtrace", "disable", "18").stderr
    assert "no meaning" in refusal("swtrace", "enable", "5")
    assert Path("/dev/pitrace").exists() or "no engine" in refusal("swtrace", "it_install", "-intr")
    calls(*REGION)
    assert "once recording has begun" in refusal("swtrace", "enable", "49")
    run("swtrace", "it_remove")
    run("swtrace", "get")
    run("swtrace", "free")
    wait_for(lambda: not is_running(pid), "the collector's end")
    assert len(Trace().within("count_down")) == 201
    assert not any(insn.accesses for insn in Trace().user)
    assert not (directory() / "trace.nrm2").exists()


def test_continuous_mode_streams_to_its_file():
    assert "cannot write" in refusal("swtrace", "init", "-t", "cont", "-f", "missing/x")
    assert "no buffer mode" in refusal("swtrace", "init", "-t", "ring") and not info()
    run("swtrace", "init", "-t", "cont", "-f", "stream")
    calls(*REGION)
    run("swtrace", "off")
    assert len(Trace("stream").within("count_down")) == 201
    calls(*REGION)
    run("swtrace", "free")
    assert len(Trace("stream").within("count_down")) == 402 and not list(Path().glob("*.partial"))


@pytest.mark.parametrize("mode", ["norm", "wrap"])
def test_bounded_buffers(mode):
    with endless("busy") as target, collector("--engine", "fast"):
        run("swtrace", "init", "-t", mode, "-s", 0.02 / os.cpu_count())
        run("swtrace", "itracepids", target.pid)
        if mode == "norm":
            wait_for(lambda: info()["tracing"] == "full", "a full buffer")
            assert "full" in run("swtrace", "off").stderr
            assert calls("ITrace_On_CurPID") == ["BUFFER_FULL"]
        else:
            wait_for(lambda: run("swtrace", "get", status=None).returncode == 0 and
                     stats("swtrace.nrm2")["gap_reasons"], "the buffer to wrap")
        run("it_teardown")
    reasons = stats("swtrace.nrm2")["gap_reasons"]
    assert list(reasons) == ["buffer-full" if mode == "norm" else "overwritten"]
