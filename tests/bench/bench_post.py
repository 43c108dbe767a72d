# SPDX-License-Identifier: MIT
"""post's text reports against libopcodes, its simulator outputs against cat, and its summaries on
all cores against one."""
import os
import tempfile
from pathlib import Path

from harness import POST, SWTRACE, instructions, run, stats, subject
from measure import cost, report

TEXT_COUNT = 30_000_000
BINARY_COUNT = 10_000_000
SAMPLE_COUNT = 200_000
ROUNDS = 10
QUERY = """create table t(a, b);
    with recursive c(x) as (select 1 union all select x + 1 from c where x < 60000)
    insert into t select x, hex(x * 7919 % 10007) from c;
    create index i on t(b); select count(distinct b) from t;"""


def record_gzip(trace):
    text = b"".join(path.read_bytes() for path in sorted(Path("/usr/include").glob("*.h")))
    run(SWTRACE, "run", "-o", trace, "--count", TEXT_COUNT, "--", "gzip", "-9", input=text,
        text=False)
    assert stats(trace)["instructions"] == TEXT_COUNT


def libopcodes_rate(trace, folder):
    """Instructions a second when libopcodes formats every one, and nothing is written."""
    code = folder / "code"
    lines = instructions(trace, "-skip", TEXT_COUNT // 2, "-count", SAMPLE_COUNT)
    code.write_bytes(bytes.fromhex("".join(line.bytes for line in lines)))
    program = subject("post/disassemble_all.c", "-O2", "-lopcodes")
    return SAMPLE_COUNT * ROUNDS / cost(program, code, ROUNDS).wall


def summaries(folder):
    trace = folder / "sqlite.nrm2"
    run(SWTRACE, "run", "-o", trace, "--", "sqlite3", ":memory:", QUERY)
    count, cores = stats(trace)["instructions"], os.sched_getaffinity(0)
    walls = []
    for options in ["-stats"], ["-tree"], ["-callgrind"], ["-stats", "-tree", "-callgrind"]:
        command = (POST, "-r", trace, *options)
        walls.append(cost(*command, cwd=folder).wall)
        report(f"post {' '.join(options)}", count / walls[-1] / 1e6, "M/s")
        if len(options) == 1:
            alone = cost("taskset", "-c", min(cores), *command, cwd=folder).wall
            report("  against one core", alone / walls[-1], "times",
                   at_least=1.5 if len(cores) > 1 else None)
    report("  against one after the other", sum(walls[:-1]) / walls[-1], "times", at_least=1.3)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        summaries(folder)
        trace, out = folder / "gzip.nrm2", folder / "out"
        record_gzip(trace)
        baseline = libopcodes_rate(trace, folder)
        report("libopcodes on every instruction", baseline / 1e6, "M/s")
        for options in ["-list"], ["-arc", "-ssi"]:
            rate = TEXT_COUNT / cost(POST, "-r", trace, *options, "-o", "-").wall
            report(f"post {' '.join(options)}", rate / 1e6, "M/s")
            report("  against libopcodes", rate / baseline, "times", at_least=10)
        for option in "-qt", "-champsim":
            command = (POST, "-r", trace, option, "-count", BINARY_COUNT, "-o", "-")
            alone = cost(*command).wall
            written = cost(*command, stdout=out).wall
            copied = cost("cat", out, stdout=folder / "copy").wall
            report(f"post {option}, to /dev/null", BINARY_COUNT / alone / 1e6, "M/s")
            # Either target will do, so the other is shown only when the first is missed.
            rate = BINARY_COUNT / written / 1e6
            report(f"post {option}, to a file", rate, "M/s", at_least=30 if rate >= 30 else None)
            report("  against cat", copied / written, "times", at_least=None if rate >= 30 else 0.5)
        for option in "-din", "-bbv":
            wall = cost(POST, "-r", trace, option, "-o", "-").wall
            report(f"post {option}, to /dev/null", TEXT_COUNT / wall / 1e6, "M/s")
        for suffix in "gz", "xz":
            packed = folder / f"out.{suffix}"
            spent = cost(POST, "-r", trace, "-champsim", "-count", BINARY_COUNT, "-o", packed,
                         repeat=1)
            report(f"post -champsim, {suffix}", BINARY_COUNT / spent.wall / 1e6, "M/s")
            report("  cores busy", spent.cpu / spent.wall)
            report("  size", os.path.getsize(packed) / BINARY_COUNT, "bytes each")
