# SPDX-License-Identifier: MIT
"""--values against the native run, and how soon gdb's questions are answered in a long trace."""
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

from harness import POST, SWTRACE, run, stats
from measure import chosen, cost, report
from real_programs import workloads


class Session:
    def __init__(self, *options):
        self.process = subprocess.Popen([POST, "-gdb", *map(str, options)], stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE, bufsize=0)

    def ask(self, packet):
        """Returns the answer, and the seconds that it took."""
        start, answer = time.perf_counter(), b""
        self.process.stdin.write(f"${packet}#{sum(packet.encode()) % 256:02x}".encode())
        while not re.search(rb"#..$", answer):
            more = self.process.stdout.read(65536)
            assert more, "post has ended"
            answer += more
        return answer.decode(), time.perf_counter() - start

    def close(self):
        """Returns its peak memory, in megabytes."""
        self.process.stdin.close()
        return os.wait4(self.process.pid, 0)[2].ru_maxrss / 1024


def measure_debugging(instructions):
    session = Session("-skip", instructions * 99 // 100)
    report("  post -gdb: start", session.ask("?")[1], "s")
    report("  registers at a new position", 1000 * session.ask("g")[1], "ms", at_most=200)
    session.ask("Z2,1000,8")
    answer, seconds = session.ask("bc")
    assert "replaylog:begin" in answer
    report("  reverse watchpoint, per billion instructions", seconds / instructions * 1e9, "s",
           at_most=2)
    report("  memory", session.close(), "MB", at_most=500)


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in chosen("PROGRAMS", ["gzip", "sqlite3"]):
            command = workloads()[name]
            native = cost(*command).wall
            traced = cost(SWTRACE, "run", "--values", "--", *command, repeat=1).wall
            instructions = stats("swtrace.nrm2")["instructions"]
            report(f"{name} with --values", traced / native, "times native", at_most=20)
            report("  size", Path("swtrace.nrm2").stat().st_size / instructions,
                   "B/instruction", at_most=0.6)
            measure_debugging(instructions)
            run("rm", "swtrace.nrm2")


if __name__ == "__main__":
    main()
