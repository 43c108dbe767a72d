# SPDX-License-Identifier: MIT
"""post's analyses against Cachegrind, and against drmemtrace's tool when DRRUN names drrun."""
import os
from pathlib import Path

from harness import POST, SWTRACE, stats
from measure import chosen, cost, drmemtrace, report

SQL = ("create table t(a, b); with recursive n(i) as (select 1 union all select i + 1 from n "
       "where i < 50000) insert into t select i, i * 7919 % 100003 from n; "
       "create index by_b on t(b); select count(*) from t x join t y on x.a = y.b;")
PROGRAMS = {"gzip": ("gzip", "-9", "-c", "text"), "sqlite3": ("sqlite3", ":memory:", SQL)}


def against_cachegrind(name, command):
    theirs = cost("valgrind", "--tool=cachegrind", "--cache-sim=yes", "--branch-sim=yes",
                  "--cachegrind-out-file=theirs", *command, repeat=1).wall
    recording = cost(SWTRACE, "run", "--", *command, repeat=1).wall
    count = stats("swtrace.nrm2")["instructions"]
    ours = cost(POST, "-cache", "-predict", repeat=1).wall
    report(f"{name}: post -cache -predict", count / ours / 1e6, "M/s")
    report("  against Cachegrind", theirs / ours, "times", at_least=2)
    report("  the same, with the recording", theirs / (recording + ours), "times", at_least=1)
    half = cost(POST, "-cache", "-predict", "-count", count // 2, repeat=1).wall
    report("  time for the whole trace, against its half", ours / half, "times", at_most=2.5)
    for option in "-reuse", "-calls", "-explain", "-phases":
        report(f"{name}: post {option}", count / cost(POST, option, repeat=1).wall / 1e6, "M/s")


def against_drmemtrace():
    command = "gzip", "-9", "-c", "short"
    cost(*drmemtrace(), *command, repeat=1)
    [folder] = Path("dr").iterdir()
    tool = os.environ["DRRUN"], "-t", "drcachesim", "-indir", folder, "-tool"
    # Its first reading converts the trace.
    cost(*tool, "basic_counts", repeat=1)
    theirs = cost(*tool, "reuse_distance", repeat=1).wall
    cost(SWTRACE, "run", "--", *command, repeat=1)
    report("post -reuse against drmemtrace's reuse_distance", theirs / cost(POST, "-reuse").wall,
           "times", at_least=10)


def main():
    text = b"".join(path.read_bytes() for path in sorted(Path("/usr/include").rglob("*.h"))[:600])
    Path("text").write_bytes(text[:4 << 20])
    Path("short").write_bytes(text[:16 << 10])
    for name in chosen("PROGRAMS", PROGRAMS):
        against_cachegrind(name, PROGRAMS[name])
    if os.environ.get("DRRUN"):
        against_drmemtrace()
