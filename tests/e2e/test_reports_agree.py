# SPDX-License-Identifier: MIT
"""Every report, the viewer's data and the recorder's summary say the same of one trace.

The reference is worked out here from -list, which the tests of the engines hold against Valgrind.
The other reports are asked for together, and read the trace in many shards.
"""
import gzip
import json
import os
import re
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from hard_programs import CASES
from harness import Insn, listing, run, subject
from post_traces import folded, post, read_champsim
from test_hard_programs import run_case
from tracing import bare_environment, function_of
from viewing import page_data, triples

TRACE = "swtrace.nrm2"
QUICK = {"handler_moves_the_program_counter", "exec_from_a_second_thread", "threads",
         "function_in_children_and_after_exec"}
SHARDS = 7
LONGEST = 2_000_000


def family(name):
    return re.sub(r"\.cold(\.\d+)?$", "", name)


def by_family(pairs):
    totals = Counter()
    for name, weight in pairs:
        totals[family(name)] += weight
    return +totals


class Reference:
    def __init__(self):
        self.instructions, self.tids, self.conditional = 0, set(), 0
        self.functions, self.taken, self.decided = Counter(), Counter(), Counter()
        self.open_branches = {}
        for line in listing(TRACE, "-mangled"):
            if isinstance(line, Insn):
                self.add_instruction(line)
            else:
                self.add_event(*line.split()[2:])

    def settle(self, tid, address):
        if (branch := self.open_branches.pop(tid, None)) and address is not None:
            self.decided[function_of(branch)] += 1
            self.taken[function_of(branch)] += address != branch.address + len(branch.bytes) // 2

    def add_instruction(self, insn):
        self.settle(insn.tid, insn.address)
        self.instructions += 1
        self.tids.add(insn.tid)
        self.functions[function_of(insn)] += 1
        if re.match(r"(bnd )?(j(?!mp)|loop)", insn.text):
            self.conditional += 1
            self.open_branches[insn.tid] = insn

    def add_event(self, tid, kind, *words):
        self.tids.add(int(tid))
        if kind == "signal":
            self.settle(int(tid), int(re.search(r"address=(\w+)", " ".join(words))[1], 16))
        elif kind in ("exit", "exec") or (kind == "gap" and words[0] != "data-address"):
            self.settle(int(tid), None)


def callgrind_weights(text):
    names, function, skip = {}, None, False
    for line in text.splitlines():
        if named := re.match(r"c?fn=\((\d+)\)(?: (.*))?", line):
            names.setdefault(named[1], named[2])
            function = function if line[0] == "c" else names[named[1]]
        elif line.startswith("0x") and not skip:
            yield function, int(line.split()[2])
        skip = line.startswith("calls=")


def viewer_weights(data):
    for cells in data["slices"]:
        for node, _, weight in triples(cells):
            yield data["functions"][data["tree"]["functions"][node]]["name"], weight


def viewer_code(data, series):
    totals = defaultdict(int)
    for function, code in data["code"].items():
        totals[data["functions"][int(function)]["name"]] += sum(
            sum(code["series"][row[series]][2::3]) for row in code["rows"] if series in row)
    return totals


def assert_reports_agree(summary):
    reference = Reference()
    functions = by_family(reference.functions.items())
    sharded = os.environ | {"POST_SHARD_SIZE": str(reference.instructions // SHARDS + 1)}
    plain = ("-mangled", "-fold-inlined")

    said = re.findall(r"recorded ([\d,]+) instructions? of (\d+) thread", summary)[-1]
    totals = json.loads(post(TRACE, "-stats", "-json", "-top", "9999", "-callgrind", "-html",
                             "-perfetto", "-clip", "0", *plain, env=sharded).stdout)
    assert totals["instructions"] == reference.instructions
    assert totals["threads"] == len(reference.tids) == int(said[1])
    assert totals["instructions"] == int(said[0].replace(",", ""))
    assert totals["branches"]["conditional"] == {"count": reference.conditional,
                                                 "taken": reference.taken.total()}
    assert by_family((row["name"], row["instructions"]) for row in totals["top_functions"]) \
        == functions
    assert totals == json.loads(post(TRACE, "-stats", "-json", "-top", "9999", *plain).stdout)

    callgrind = Path("output.callgrind").read_text()
    assert by_family(callgrind_weights(callgrind)) == functions
    assert callgrind == post(TRACE, "-callgrind", "-o", "-", *plain).stdout

    stacks = folded(TRACE, *plain)
    assert by_family((stack.split(";")[-1], n) for stack, n in stacks.items()) == functions
    assert post(TRACE, "-tree", "-clip", "0", *plain, env=sharded).stdout \
        == post(TRACE, "-tree", "-clip", "0", *plain).stdout

    data = page_data(Path("report.html").read_text())
    assert by_family(viewer_weights(data)) == functions
    assert len({thread["tid"] for thread in data["threads"]}) == len(reference.tids)
    for name, weight in viewer_code(data, "own").items():
        assert weight == reference.functions[name], name
    for name, taken in viewer_code(data, "taken").items():
        assert taken == reference.taken[name], name

    slices = json.loads(Path("output.perfetto.json").read_text())["traceEvents"]
    ends = defaultdict(int)
    for event in slices:
        if event["ph"] == "X":
            ends[event["tid"]] = max(ends[event["tid"]], round((event["ts"] + event["dur"]) * 1e3))
    assert sum(ends.values()) == reference.instructions

    post(TRACE, "-champsim", "-o", "out.champsim.gz")
    records = [record for path in Path().glob("out.*gz")
               for record in read_champsim(gzip.decompress(path.read_bytes()))]
    assert len(records) == reference.instructions
    assert sum(record.taken for record in records) \
        == sum(kind["taken"] for kind in totals["branches"].values())
    return reference


def annotated_outcomes(function):
    text = post(TRACE, "-annotate", function, "-mcpu", "none").stdout
    pairs = re.findall(r"; taken (\d+) of (\d+)", text)
    return sum(int(taken) for taken, _ in pairs), sum(int(runs) for _, runs in pairs)


@pytest.mark.parametrize("engine", ["fast", pytest.param("ptrace", marks=pytest.mark.slow)])
def test_a_branch_that_a_signal_follows(engine):
    done = run("swtrace", "run", "--engine", engine, "--",
               subject("post/never_taken.c", "-static"), env=bare_environment())
    reference = assert_reports_agree(done.stderr)
    assert (reference.taken["probe"], reference.decided["probe"]) == (0, 100)
    assert annotated_outcomes("probe") == (0, 100)
    assert annotated_outcomes("main") == (reference.taken["main"], reference.decided["main"])


@pytest.mark.parametrize("name", [
    pytest.param(name, marks=() if name in QUICK else pytest.mark.slow)
    for name, case in CASES.items() if "native.out" in case.text])
def test_hard_program(name, tmp_path):
    summary = run_case(name, "fast", tmp_path)
    count = json.loads(post(TRACE, "-stats", "-json").stdout)["instructions"]
    if not 0 < count <= LONGEST:
        pytest.skip(f"{count} instructions are none, or too many for a reference in Python")
    assert_reports_agree(summary)
