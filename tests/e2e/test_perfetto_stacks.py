# SPDX-License-Identifier: MIT
"""A reader must find the stacks of -folded in the slices of -perfetto."""
import json
from collections import Counter

import pytest

from harness import POST, ROOT, SWTRACE, peer, run, subject
from post_traces import folded

TRACE = "swtrace.nrm2"
EXPORT = "output.perfetto.json"


def model_reader():
    """Reads as Perfetto does: times are truncated, and equal starts nest in the file's order."""
    with open(EXPORT) as file:
        events = [event for event in json.load(file)["traceEvents"] if event["ph"] == "X"]
    slices, stacks = {}, {}
    for number, event in sorted(enumerate(events), key=lambda pair: pair[1]["ts"]):
        start, length = int(event["ts"] * 1000), int(event["dur"] * 1000)
        stack = stacks.setdefault(event["tid"], [])
        while stack and stack[-1][1] <= start:
            stack.pop()
        assert not stack or start + length <= stack[-1][1], f"{event} outlasts its caller"
        slices[number] = (stack[-1][0] if stack else None, event["name"], length)
        stack.append((number, start + length))
    return slices


def ask_perfetto(sql):
    script = ROOT / "tests/perfetto_query.js"
    return json.loads(run("node", script, peer("PERFETTO"), EXPORT, sql).stdout)


def perfetto():
    assert not ask_perfetto("select json_group_array(name) from stats "
                            "where value and severity != 'info'")
    rows = ask_perfetto("select json_group_array(json_array(id, parent_id, name, dur)) from slice")
    return {row[0]: row[1:] for row in rows}


def own_times(reader):
    """The nanoseconds that each stack of the export spends outside its callees."""
    run(POST, "-perfetto", "-clip", 0)
    slices, times = reader(), Counter()

    def stack_of(number):
        parent, name, _ = slices[number]
        return name if parent is None else f"{stack_of(parent)};{name}"
    for number, (parent, _, length) in slices.items():
        times[stack_of(number)] += length
        if parent is not None:
            times[stack_of(parent)] -= length
    return {stack: time for stack, time in times.items() if time}


@pytest.mark.parametrize("reader", [model_reader, perfetto])
@pytest.mark.parametrize("window", ["", "--skip 50000", "--count 3000 --every 20000"])
def test_traces_give_each_stack_its_instructions(reader, window):
    run(SWTRACE, "run", *window.split(), "--", "env", subject("call_counts.c"))
    assert own_times(reader) == folded(TRACE)


@pytest.mark.parametrize("reader", [model_reader, perfetto])
@pytest.mark.parametrize("sampling", ["", "--thread-time", "--event page-faults --period 5"])
def test_profiles_keep_their_stacks(reader, sampling):
    script = f"sleep 0.02; exec env {subject('profile/busy.c')} split 100"
    run(SWTRACE, "profile", *sampling.split(), "--", "sh", "-c", script)
    assert set(own_times(reader)) == set(folded(TRACE))
