# SPDX-License-Identifier: MIT
"""The fast engine on work that makes system calls and starts processes: servers, builds, scripts.

ROWS chooses among the rows at the end of this file, as a list with commas. SCALE (1) multiplies
the work and REPEAT (2) is how often a command runs. DRRUN names DynamoRIO's bin64/drrun.
"""
import contextlib
import os
import shutil
import socket
import subprocess
from pathlib import Path

from collecting import collector, info, started
from harness import POST, SWTRACE, run, stats, subject, wait_for
from measure import chosen, cost, drmemtrace, report
from real_programs import workloads

SCALE = float(os.environ.get("SCALE", 1))
REPEAT = int(os.environ.get("REPEAT", 2))
TRACE = Path("scratch.nrm2")
WITHOUT_AVX512 = {"GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX512F"}
SOURCE = """#include <stdio.h>
#include <string.h>
void print{n}(const char *s) {{ for (size_t i = 0; i < strlen(s); i++) printf("%d", s[i] * {n}); }}
"""
SCRIPT = """for round in $(seq {rounds}); do
    word=$(echo "old$round" | sed s/old/new/)
    expr "$round" + 1
done"""


def scaled(amount):
    return max(1, int(amount * SCALE))


def pitrace(*options):
    TRACE.unlink(missing_ok=True)
    return [SWTRACE, "run", "--engine", "fast", "-o", TRACE, *options, "--"]


def seconds(tracer, command, repeat=REPEAT, **options):
    """`tracer` removes the last run's files, and returns the words that go before the command."""
    return min(cost(*tracer(), *command, repeat=1, **options).wall for _ in range(repeat))


def compare(name, command, at_most_native=None, at_least_peer=None, repeat=REPEAT):
    """Returns the seconds of the peer, if there is one."""
    native = seconds(list, command, repeat=3)
    ours = seconds(pitrace, command, repeat)
    report(f"{name}: native", native, "s")
    report("  fast", ours / native, "times native", at_most=at_most_native)
    if not os.environ.get("DRRUN"):
        return None
    theirs = seconds(drmemtrace, command, repeat)
    report("  drmemtrace", theirs / native, "times native")
    report("  our speed against it", theirs / ours, "times", at_least=at_least_peer)
    return theirs


def dd():
    compare("dd", ["dd", "if=/dev/zero", "of=/dev/null", "bs=64", f"count={scaled(100_000)}"],
            at_least_peer=3)


def find():
    compare("find", ["find", "/usr/include", "/usr/share/doc", "-size", "+100k"], at_least_peer=2)


def tar():
    compare("tar", ["tar", "-cf", "headers.tar", "-C", "/usr/include", "linux", "c++"],
            at_least_peer=2)


@contextlib.contextmanager
def serving(command):
    """Starts command(port), and gives the process and the port once it answers."""
    def answers():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with started(*command(port), env=os.environ, stdout=subprocess.DEVNULL) as process:
        wait_for(answers, "the server's start")
        yield process, port


def compare_server(name, command, load):
    """load(port, requests) returns the requests answered in a second."""
    def rate(port):
        load(port, 2000)
        return max(load(port, scaled(40_000)) for _ in range(REPEAT))

    def started_under(tracer):
        with serving(lambda port: [*tracer(), *command(port)]) as (process, port):
            found = rate(port)
            process.terminate()
            process.wait()
        return found

    with serving(command) as (process, port):
        native = rate(port)
        with collector("--engine", "fast"):
            run("swtrace", "itracepids", process.pid)
            ours = {"attached": rate(port)}
            assert int(info()["instructions"]) > 0
            run("swtrace", "off")
    ours["started"] = started_under(pitrace)
    report(f"{name}: native", native / 1e3, "K requests/s")
    for how, found in ours.items():
        report(f"  fast, {how}", 100 * found / native, "% of native", at_least=55)
    if os.environ.get("DRRUN"):
        theirs = started_under(drmemtrace)
        report("  drmemtrace", 100 * theirs / native, "% of native")
        report("  our speed against it", min(ours.values()) / theirs, "times", at_least=1)


def redis():
    def load(port, requests):
        table = run("redis-benchmark", "-h", "127.0.0.1", "-p", port, "-c", 20, "-t", "get",
                    "-n", requests, "--csv").stdout
        return float(table.splitlines()[-1].split(",")[1].strip('"'))

    compare_server("redis", lambda port: ["redis-server", "--bind", "127.0.0.1", "--port", port,
                                          "--save", ""], load)


def threaded():
    program = subject("servers/counter_server.c")
    compare_server("threaded server", lambda port: [program, "serve", port],
                   lambda port, requests: float(run(program, "load", port, requests).stdout))


def make():
    files = range(scaled(24))
    Path("project").mkdir()
    for n in files:
        Path(f"project/{n}.c").write_text(SOURCE.format(n=n))
    compiler = os.path.realpath(shutil.which("gcc", path=os.defpath))
    compare("make -j2", ["make", "-Bj2", "-C", "project", f"CC={compiler}", "CFLAGS=-O2",
                         *(f"{n}.o" for n in files)], at_most_native=20, repeat=1)
    report("  trace", TRACE.stat().st_size / 1e6, "MB", at_most=60)
    for option in ("-stats", "-tree"):
        report(f"  post {option}", cost(POST, "-r", TRACE, option, repeat=1).megabytes, "MB",
               at_most=300)


def script():
    compare("shell script", ["sh", "-c", SCRIPT.format(rounds=scaled(300))], at_most_native=12,
            repeat=1)
    report("  trace", TRACE.stat().st_size / 1e6, "MB", at_most=20)


def processes():
    times = []
    for count in (scaled(1000), 10 * scaled(1000)):
        command = ["sh", "-c", f"for round in $(seq {count}); do /bin/true; done"]
        times.append((seconds(pitrace, command, repeat=1),
                      cost(POST, "-r", TRACE, "-stats", repeat=1).wall))
    report(f"{count} processes: trace", TRACE.stat().st_size / 1e6, "MB")
    for tool, fewer, more in zip(("swtrace", "post -stats"), *times):
        report(f"  {tool}", more, "s")
        report("    against a tenth of the processes", more / fewer, "times", at_most=11)


def function():
    command = [subject("servers/small_function.c")]
    whole = seconds(pitrace, command)
    calls = seconds(lambda: pitrace("--function", "append"), command)
    assert stats(TRACE)["instructions"] > 100_000
    report("--function, on a small function called often", calls / whole, "times whole", at_most=3)


def order():
    happened = int(run(*pitrace(), subject("servers/tickets.c")).stdout)
    with subprocess.Popen([POST, "-r", TRACE, "-list"], stdout=subprocess.PIPE) as post:
        owners = [line.split(b"\t", 2)[1] for line in post.stdout if b"\tdraw+0x3\t" in line]
    shown = sum(before != after for before, after in zip(owners, owners[1:]))
    report("two threads at one counter: changes of owner", happened)
    report("  in the trace", 100 * shown / happened, "%", at_least=90)


def computing(name):
    command = workloads(SCALE)[name]
    theirs = compare(name, command, at_least_peer=6)
    if theirs:
        ours = seconds(pitrace, command, env=os.environ | WITHOUT_AVX512)
        report("    with AVX2 alone", theirs / ours, "times", at_least=4.5)


def gzip():
    computing("gzip")


def sqlite3():
    computing("sqlite3")


def main():
    rows = {row.__name__: row for row in (dd, find, tar, redis, threaded, make, script, processes,
                                          function, order, gzip, sqlite3)}
    os.environ["PATH"] = f"{SWTRACE.parent}:{os.environ['PATH']}"
    os.environ["PITRACE_DIR"] = os.path.abspath("collector")
    if not os.environ.get("DRRUN"):
        print("DRRUN is not set, so DynamoRIO is left out")
    for name in chosen("ROWS", rows):
        rows[name]()
