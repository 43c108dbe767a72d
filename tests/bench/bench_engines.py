# SPDX-License-Identifier: MIT
"""The engines and post on real programs, beside native runs and other tracers.

PARTS chooses among the parts (speed, peers, stepping, reading, scaling) and PROGRAMS among the
programs, each as a list with commas. DRRUN names DynamoRIO's bin64/drrun, to compare with it.
"""
import os
import shutil
from functools import cache
from pathlib import Path

from harness import POST, SWTRACE, stats, subject
from measure import chosen, cost, drmemtrace, report
from real_programs import workloads

# Times the native wall time.
TARGETS = {"with data": {"gzip": 8, "sqlite3": 13}, "--no-data": {"gzip": 3, "sqlite3": 6},
           "--skip": {"gzip": 2}}
MODES = {"with data": (), "--no-data": ("--no-data",), "--skip": ("--skip", "1e15")}
SMALL = 0.002
STEPS = 100_000


def programs(scale=1):
    commands = workloads(scale)
    return {name: commands[name] for name in chosen("PROGRAMS", commands)}


def best(command, clean, repeat=3):
    """The cost of a run that writes files, with the removal of the last ones left out."""
    costs = []
    for _ in range(repeat):
        clean()
        costs.append(cost(*command, repeat=1))
    return min(costs)


def tracing(command, *options, engine="fast", output="scratch.nrm2", repeat=3):
    return best([SWTRACE, "run", "--engine", engine, "-o", output, *options, "--", *command],
                lambda: Path(output).unlink(missing_ok=True), repeat)


@cache
def native(name):
    return cost(*programs()[name], repeat=5)


@cache
def recorded(name):
    """The cost and the instructions of a whole trace, which stays in NAME.nrm2."""
    spent = tracing(programs()[name], output=f"{name}.nrm2")
    return spent, stats(f"{name}.nrm2")["instructions"]


def raw_trace(command, repeat):
    """drmemtrace's cost, and the folder of its trace."""
    spent = min(cost(*drmemtrace(), *command, repeat=1) for _ in range(repeat))
    return spent, next(Path("dr").iterdir())


def speed():
    for name, command in programs().items():
        spent, count = recorded(name)
        size = os.path.getsize(f"{name}.nrm2")
        report(f"{name}: instructions", count / 1e6, "M")
        report("  native", native(name).wall, "s")
        for mode, options in MODES.items():
            ours = tracing(command, *options) if options else spent
            report(f"  fast, {mode}", ours.wall / native(name).wall, "times native",
                   at_most=TARGETS[mode].get(name))
            report("    in CPU time, with the collector's", ours.cpu / native(name).cpu, "times")
        report("  speed with data", count / spent.wall / 1e6, "M/s")
        report("  size", size / count, "bytes each")
        report("  memory", spent.megabytes, "MB", at_most=256)
        if os.environ.get("DRRUN"):
            theirs, folder = raw_trace(command, repeat=2)
            raw = sum(path.stat().st_size for path in folder.glob("raw/*.lz4"))
            report("  drmemtrace", theirs.wall / native(name).wall, "times native")
            report("    in CPU time", theirs.cpu / native(name).cpu, "times")
            report("  our speed against it", theirs.wall / spent.wall, "times", at_least=3)
            report("  our size against its raw lz4", size / raw, "times", at_most=0.2)


def peers():
    """Tracers that write text are too slow for the whole input, so their rates are compared."""
    for name, command in programs(SMALL).items():
        ours = tracing(command)
        count = stats("scratch.nrm2")["instructions"]
        report(f"{name}, small input: instructions", count / 1e6, "M")
        report("  fast, with its start", count / ours.wall / 1e6, "M/s")
        path = [shutil.which(command[0]), *command[1:]]
        for peer, words in {
                "lackey": ["valgrind", "--tool=lackey", "--trace-mem=yes", "--log-file=log"],
                "qemu -d exec (blocks only)": ["qemu-x86_64", "-d", "exec,nochain", "-D", "log"],
        }.items():
            report(f"  {peer}", count / cost(*words, *path, repeat=1).wall / 1e6, "M/s")
            os.unlink("log")


def stepping():
    command = workloads(SMALL)["gzip"]
    bare = cost(subject("hard/step_loop.c"), STEPS, *command)
    ours = tracing(command, "--count", STEPS, engine="ptrace")
    report("bare single-step loop", STEPS / bare.wall / 1e3, "K/s")
    report("ptrace engine", STEPS / ours.wall / 1e3, "K/s")
    report("  against the loop", bare.wall / ours.wall, "times", at_least=0.85)
    report("    in CPU time", bare.cpu / ours.cpu, "times")


def converter_rate(command, count):
    """Instructions a second of drraw2trace."""
    converter = Path(os.environ["DRRUN"]).parent.parent / "clients/bin64/drraw2trace"
    if not converter.exists():
        converter = converter.parents[2] / "tools/bin64/drraw2trace"
    return count / cost(converter, "-indir", raw_trace(command, repeat=1)[1], repeat=1).wall


def reading():
    """bench_post.py has the text reports against libopcodes."""
    for name in programs():
        count = recorded(name)[1]
        post = (POST, "-r", f"{name}.nrm2")
        spent = cost(*post, "-stats")
        report(f"{name}: post -stats", count / spent.wall / 1e6, "M/s", at_least=150)
        report("  memory", spent.megabytes, "MB", at_most=200)
        seeks = [cost(*post, "-list", "-skip", int(count * share), "-count", 100).wall
                 for share in (0.1, 0.99)]
        report("  post -skip to 10%", seeks[0] * 1e3, "ms")
        report("  post -skip to 99%", seeks[1] * 1e3, "ms")
        if os.environ.get("DRRUN"):
            command = programs(0.03)[name]
            tracing(command, repeat=1)
            rate = converter_rate(command, stats("scratch.nrm2")["instructions"])
            report("  drraw2trace, on a smaller input", rate / 1e6, "M/s")
            report("  post -stats against it", count / spent.wall / rate, "times", at_least=20)


def scaling():
    """The longer run has ten times the input; times are scaled to ten times the instructions."""
    runs = []
    for scale in (0.25, 2.5):
        spent = tracing(workloads(scale)["gzip"], repeat=2)
        runs.append((stats("scratch.nrm2")["instructions"], spent,
                     cost(POST, "-r", "scratch.nrm2", "-stats", repeat=2)))
    growth = runs[1][0] / runs[0][0]
    report("gzip, longer run: instructions", runs[1][0] / 1e6, "M")
    for i, tool in ((1, "swtrace"), (2, "post -stats")):
        report(f"  {tool}: time for ten times the instructions",
               runs[1][i].wall / runs[0][i].wall * 10 / growth, "times", at_most=11)
        report("    in CPU time", runs[1][i].cpu / runs[0][i].cpu * 10 / growth, "times")
        report("    memory, shorter run", runs[0][i].megabytes, "MB")
        report("    memory, longer run", runs[1][i].megabytes, "MB", at_most=256)


def main():
    parts = {part.__name__: part for part in (speed, peers, stepping, reading, scaling)}
    if not os.environ.get("DRRUN"):
        print("DRRUN is not set, so DynamoRIO is left out")
    for name in chosen("PARTS", parts):
        parts[name]()
