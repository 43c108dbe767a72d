# SPDX-License-Identifier: MIT
"""Monitored programs and perf_server, for the perfometer tests and benchmark.

PYTEST_DONT_REWRITE, since test modules both import it and name it in pytest_plugins.
"""
import collections
import contextlib
import json
import os
import re
import socket
import struct
import subprocess
import time
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

from harness import BIN, BUILD, POST, SWTRACE, run, subject, wait_for

PERF_SERVER = BIN / "perf_server"
LIBPERFUTIL = BUILD / "lib/libperfutil.a"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))

Recorded = collections.namedtuple("Recorded", "marks counters gaps")


class Process:
    """A child whose output goes to files in the current folder."""

    count = 0

    def __init__(self, *command, **settings):
        Process.count += 1
        self.out, self.err = (Path(f"{name}.{Process.count}").resolve() for name in ("out", "err"))
        with open(self.out, "wb") as out, open(self.err, "wb") as err:
            self.child = subprocess.Popen(
                [str(word) for word in command], stdin=subprocess.PIPE, stdout=out, stderr=err,
                bufsize=0, start_new_session=True,
                env=os.environ | {name: str(value) for name, value in settings.items()})
        self.pid = self.child.pid

    def output(self):
        return self.out.read_text(errors="replace")

    def errors(self):
        return self.err.read_text(errors="replace")

    def said(self, pattern):
        """Waits for a match on standard error."""
        def search():
            ended = self.child.poll() is not None
            found = re.search(pattern, self.errors())
            assert found or not ended, f"it ended without {pattern!r}:\n{self.errors()}"
            return found
        return wait_for(search, f"{pattern!r} from {self.child.args}")

    @property
    def port(self):
        return int(self.said(r"(?:listening|accepting programs) on port (\d+)\n")[1])

    def agents(self):
        """The pids of the agents that perfometer() started for it."""
        found = []
        for command in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                if command.read_text(errors="replace").endswith(
                        f"--from-library\0--pid\0{self.pid}\0"):
                    found.append(int(command.parent.name))
        return found

    def finish(self, status=0):
        self.child.stdin.close()
        assert self.child.wait(120) == status, self.errors()

    def kill(self):
        if self.child.poll() is None:
            os.killpg(self.pid, 9)
        self.child.wait()
        self.child.stdin.close()


class Script(Process):
    """tests/subjects/perfometer_script.c, perhaps under another command."""

    def __init__(self, *prefix, **settings):
        super().__init__(*prefix, subject("perfometer_script.c", LIBPERFUTIL), **settings)
        self.sent = 0

    def send(self, *lines):
        self.sent += len(lines)
        self.child.stdin.write("".join(f"{line}\n" for line in lines)
                               .encode(errors="surrogateescape"))

    def do(self, *lines):
        """Returns the last answer."""
        self.send(*lines)
        wait_for(lambda: self.output().count("done\n") == self.sent, f"the answer to {lines}")
        return self.output().splitlines()[-1]

    def progress(self):
        return struct.unpack("Q", Path(f"progress.{self.pid}").read_bytes())[0]

    def wait_running(self):
        before = self.progress()
        wait_for(lambda: self.progress() > before, "the program to run")

    def wait_paused(self):
        def states():
            return {state_of(task) for task in Path(f"/proc/{self.pid}/task").iterdir()}
        wait_for(lambda: states() == {"t"}, "every thread to stop")
        before = self.progress()
        time.sleep(0.2)
        assert self.progress() == before


def state_of(folder):
    return (folder / "stat").read_text().rpartition(")")[2].split()[0]


class Server(Process):
    """perf_server, and the routes of its page."""

    def __init__(self, *arguments, prefix=(), **settings):
        super().__init__(*prefix, PERF_SERVER, *arguments, **settings)

    @property
    def url(self):
        return wait_for(lambda: re.match(r"http://\S+\n", self.output()), "its address")[0].strip()

    def fetch(self, route, data=None, headers=(), **query):
        address = f"{self.url}{route}?{urllib.parse.urlencode(query)}"
        with DIRECT.open(urllib.request.Request(address, data, dict(headers)), timeout=60) as reply:
            return reply.read()

    def get(self, route, **query):
        return json.loads(self.fetch(route, **query))

    def post(self, route, **query):
        return json.loads(self.fetch(route, b"", **query))

    def wait_state(self, state, program=1):
        def check():
            graph = self.get("graph", program=program)
            return graph and graph["state"] == state and graph
        return wait_for(check, f"program {program} to be {state}")

    def values(self, metric, program=1):
        return self.get("graph", program=program, metric=metric)["values"]

    def labels(self, program=1):
        return [label for _, _, label in self.get("graph", program=program)["phases"]]

    def phase_sums(self, metric, program=1):
        totals = self.get("graph", program=program, metric=metric)["totals"]
        return {label: amount for _, label, _, _, amount in totals}

    def metrics(self, program=1):
        listed = wait_for(lambda: self.get("details", program=program)["metrics"], "its metrics")
        return {metric["name"]: metric for metric in listed}

    def stop(self, status=0):
        self.child.terminate()
        self.finish(status)


def total(values):
    """What a rate adds up to."""
    return sum((end - start) * value for start, end, value in values)


class Lab(contextlib.ExitStack):
    """Starts processes, and ends those that are left."""

    def keep(self, process):
        self.callback(process.kill)
        return process

    def process(self, *command, **settings):
        return self.keep(Process(*command, **settings))

    def script(self, *prefix, **settings):
        return self.keep(Script(*prefix, **settings))

    def server(self, *arguments, **settings):
        return self.keep(Server(*arguments, **settings))

    def agent(self, *arguments, **settings):
        return self.process(SWTRACE, "monitor", *arguments, **settings)

    def watched(self, *arguments, **settings):
        """A script that has called perfometer(), and a server that is connected to it."""
        script = self.script(**settings)
        script.send("start")
        server = self.server(*arguments, "127.0.0.1", script.port)
        script.do()
        if "-nogui" not in arguments:
            server.wait_state("running")
        return script, server


@pytest.fixture
def lab(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("PERFOMETER_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    with Lab() as started:
        yield started


@pytest.fixture
def closed_port():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def recorded(path, status=0):
    """What `post -list` shows of a recording: for each pid, its marks, counters and gaps."""
    processes = collections.defaultdict(lambda: Recorded([], collections.defaultdict(list), []))
    for line in run(POST, "-r", path, "-list", status=status).stdout.splitlines():
        _, pid, _, kind, *rest = line.split(" ", 5)
        process = processes[int(pid)]
        if kind == "mark":
            process.marks.append((int(rest[0].removeprefix("color="), 16), "".join(rest[1:])))
        elif kind == "counter":
            process.counters[rest[1]].append(float(rest[0].removeprefix("value=")))
        elif kind == "gap":
            process.gaps.append(" ".join(rest))
    return dict(processes)
