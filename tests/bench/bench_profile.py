# SPDX-License-Identifier: MIT
"""swtrace profile beside `perf record --call-graph dwarf`, both at 1 kHz."""
import os
import shlex
import time
from collections import namedtuple
from pathlib import Path
from statistics import median

from harness import POST, SWTRACE, run, subject
from measure import cost, report
from profiling import Profile

ROUNDS = int(os.environ.get("BENCH_ROUNDS", 5))
Timing = namedtuple("Timing", "wall cpu until_saved")

CXX_SOURCE = """#include <map>
#include <regex>
#include <string>
int count(const std::string &text) {
    std::map<std::string, int> seen;
    std::regex word("\\\\w+");
    for (std::sregex_iterator i(text.begin(), text.end(), word), end; i != end; ++i)
        seen[i->str()]++;
    return seen.size();
}
"""
SQL = """create table t(a, b);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 1500000)
insert into t select i * 7919 % 1000003, printf('%x', i) from n;
create index by_a on t(a); create index by_b on t(b); select count(distinct b) from t;"""
PROGRAMS = {
    "clang++": ["clang++", "-O2", "-c", "words.cc"],
    "sqlite3": ["sqlite3", ":memory:", SQL],
}
RECORDERS = {
    "alone": [],
    "swtrace": [SWTRACE, "profile", "--engine", "perf", "--"],
    "perf": ["perf", "record", "-F", "1000", "--call-graph", "dwarf", "--no-buildid-cache",
             "-o", "perf.data", "--"],
}


def timed(recorder, command):
    """The program is timed from inside the recording, which leaves out the recorder's start."""
    script = (f"TIMEFORMAT='%R %U %S'; {{ time {shlex.join(command)}; }} 2>timing; "
              "echo $EPOCHREALTIME >>timing")
    run(*recorder, "bash", "-c", script, env=os.environ | {"LC_ALL": "C", "CCACHE_DISABLE": "1"})
    saved = time.time()
    wall, user, system, end = map(float, Path("timing").read_text().split()[-4:])
    return Timing(wall, user + system, saved - end)


def seconds(*command):
    return cost(*command, repeat=1).wall


def compare(name, command):
    rounds = [{tool: timed(recorder, command) for tool, recorder in RECORDERS.items()}
              for _ in range(ROUNDS)]
    best = {tool: Timing(*map(min, zip(*(each[tool] for each in rounds)))) for tool in RECORDERS}
    for clock in ("wall", "cpu"):
        ours, theirs = (100 * (getattr(best[tool], clock) / getattr(best["alone"], clock) - 1)
                        for tool in ("swtrace", "perf"))
        report(f"{name}: {clock} time added by perf record", theirs, "%")
        report(f"{name}: {clock} time added by swtrace profile", ours, "%", at_most=3)
        report(f"{name}: {clock} time under swtrace / under perf",
               (100 + ours) / (100 + theirs), "x", at_most=1)

    profile = Profile()
    size = os.path.getsize("swtrace.nrm2")
    report(f"{name}: bytes a sample", size / len(profile.samples))
    report(f"{name}: perf.data / swtrace.nrm2", os.path.getsize("perf.data") / size, "x",
           at_least=100)
    whole = sum(sample.stack == "whole" for sample in profile.samples)
    report(f"{name}: stacks that reach the thread's start", 100 * whole / len(profile.samples), "%",
           at_least=99)

    # Without --no-inline perf would also run addr2line, which makes it far slower.
    theirs = best["perf"].until_saved + seconds("perf", "report", "--stdio", "--no-inline",
                                                "-i", "perf.data")
    ours = best["swtrace"].until_saved + seconds(POST, "-tree")
    report(f"{name}: from the end to a call tree, perf", theirs, "s")
    report(f"{name}: from the end to a call tree, swtrace", ours, "s")
    report(f"{name}: the same, swtrace / perf", ours / theirs, "x", at_most=0.2)


def interruptions(kibibytes):
    """Unlike a program's run time, this does not move with the speed of a shared machine."""
    command = [subject("profile/interruptions.c"), kibibytes]
    recorders = RECORDERS | {"ptrace": (SWTRACE, "profile", "--engine", "ptrace", "--")}
    rounds = [{tool: float(run(*recorder, *command).stdout) for tool, recorder in recorders.items()}
              for _ in range(3 * ROUNDS)]
    ours, theirs, by_ptrace = (100 * median(each[tool] - each["alone"] for each in rounds)
                               for tool in ("swtrace", "perf", "ptrace"))
    name = f"a loop under {kibibytes} KiB of stack"
    report(f"{name}: time taken by perf record", theirs, "%")
    report(f"{name}: time taken by swtrace", ours, "%", at_most=min(3, theirs))
    report(f"{name}: time taken by swtrace through ptrace", by_ptrace, "%")


def main():
    Path("words.cc").write_text(CXX_SOURCE)
    for name, command in PROGRAMS.items():
        compare(name, command)
    for kibibytes in 4, 32:
        interruptions(kibibytes)
