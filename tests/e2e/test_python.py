# SPDX-License-Identifier: MIT
"""The Python package, against what post says of the same traces."""
import gc
import os
import pickle
import re
import shutil
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from harness import BUILD, ROOT, SWTRACE, instructions, run, stats, subject
from post_traces import folded
from tracing import function_of

pytestmark = pytest.mark.plain_build
RELEASED = ROOT / "tests/released/format-1"
ENVIRONMENT = os.environ | {"PYTHONPATH": str(BUILD / "python")}


@pytest.fixture
def pitrace(monkeypatch):
    monkeypatch.syspath_prepend(BUILD / "python")
    return __import__("pitrace")


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """C++ names, and two processes that have the same code at different addresses."""
    path = tmp_path_factory.mktemp("python") / "two.nrm2"
    program = subject("post/inlined.cc", "-O0")
    run(SWTRACE, "run", "-o", path, "--", "env", program, env={"PATH": os.defpath})
    return path


@pytest.fixture(params=["recorded", "driver", "ppc64le"])
def path(request, recorded):
    return recorded if request.param == "recorded" else RELEASED / f"{request.param}.nrm2"


def joined(batches, column):
    return np.concatenate([getattr(batch, column) for batch in batches]).tolist()


def test_each_column_is_what_the_listing_shows(pitrace, path):
    trace = pitrace.open(path)
    skip = max(0, trace.instructions - 30000)
    batches = list(trace.select(skip=skip).batches(1000))
    listed = instructions(path, "-skip", skip)
    assert joined(batches, "address") == [insn.address for insn in listed]
    assert [trace.tasks[task].tid for task in joined(batches, "task")] == [i.tid for i in listed]
    assert joined(batches, "kernel") == [insn.mode == "K" for insn in listed]
    assert joined(batches, "length") == [len(insn.bytes) // 2 for insn in listed]
    assert [(batch.code(i).hex(), batch.symbol(i).name) for batch in batches
            for i in range(len(batch))] == [(insn.bytes, function_of(insn)) for insn in listed]
    assert [(batch.position + index - skip, "rw"[write], address, size) for batch in batches
            for index, write, address, size in zip(*(
                getattr(batch.accesses, name).tolist()
                for name in ("instruction", "write", "address", "size")))] == [
        (index, *access) for index, insn in enumerate(listed) for access in insn.accesses
        if access.kind in "rw"]


def test_a_taken_branch_leads_elsewhere(pitrace):
    (batch,) = pitrace.open(RELEASED / "fast.nrm2").batches()
    conditional = np.flatnonzero(batch.flow[:-1] == pitrace.Flow.CONDITIONAL)
    left = batch.address[conditional + 1] != batch.address[conditional] + batch.length[conditional]
    assert set(left) == {True, False} and (batch.taken[conditional] == left).all()
    assert (batch.category[conditional] == pitrace.Category.BRANCH).all()
    assert not batch.taken[batch.flow == pitrace.Flow.NONE].any()


def test_the_enumerations_are_the_headers(pitrace):
    header = (ROOT / "include/nrm.h").read_text()
    for kind in pitrace.Flow, pitrace.Category:
        assert {name: int(value) for name, value in re.findall(
            rf"NRM_{kind.__name__.upper()}_(\w+) = (\d+)", header)} == {v.name: v for v in kind}


@pytest.mark.parametrize("parts", [1, 7])
def test_pickled_shards_give_the_stacks_of_the_folded_report(pitrace, recorded, parts):
    weights = Counter()
    for original in pitrace.open(recorded).shards(parts):
        shard = pickle.loads(pickle.dumps(original))
        for batch in shard.batches(stacks=True):
            for node, count in zip(*np.unique(batch.stack, return_counts=True)):
                weights[";".join(f.linkage_name for f in shard.trace.stack(node))] += count
    assert weights == folded(recorded, "-mangled", "-fold-inlined")


def test_shards_hold_each_instruction_and_event_once(pitrace, path):
    def contents(*shards):
        batches = [batch for shard in shards for batch in shard.batches()]
        return joined(batches, "address"), [(batch.position + event.index, event.kind, event.text)
                                            for batch in batches for event in batch.events]

    whole = pitrace.open(path).select()
    pieces = [piece for shard in whole.shards(3) for piece in shard.shards(5)]
    assert contents(*pieces) == contents(whole) and contents(whole)[1]


def test_a_profile_has_its_stacks(pitrace):
    trace = pitrace.open(RELEASED / "profile.nrm2")
    weights = Counter()
    for event in (event for batch in trace.batches() for event in batch.events):
        if event.kind == "sample":
            frame, weight = event.numbers[:2]
            weights[";".join(f.name for f in trace.sampled_stack(frame))] += weight / 1000
    assert weights == pytest.approx(folded(RELEASED / "profile.nrm2", "-fold-inlined"), abs=1)


def test_a_batch_outlives_its_trace(pitrace, recorded):
    batch = next(pitrace.open(recorded).batches())
    gc.collect()
    assert "ld-" in batch.symbol(0).module


def test_mistakes_are_named(pitrace, recorded):
    trace = pitrace.open(recorded)
    Path("text").write_text("no trace at all, but long enough to have been one\n" * 9)
    run(SWTRACE, "run", "--no-data", "-o", "bare", "--", "true")
    for mistake, error, words in [
            (lambda: pitrace.open("nowhere"), OSError, "No such file"),
            (lambda: pitrace.open("text"), pitrace.TraceError, "text"),
            (lambda: pitrace.open("bare").batches(accesses=True), OSError, "without --no-data"),
            (lambda: next(trace.batches()).stack, ValueError, r"batches\(stacks=True\)"),
            (lambda: trace.batches(1), ValueError, "from 512"),
            (lambda: trace.select(tid=1), ValueError, "no thread 1"),
            (lambda: trace.select(skip=-1), ValueError, "below 0"),
            (lambda: trace.shards(0), ValueError, "from 1"),
            (lambda: trace.function(10**9), IndexError, "no id of this trace")]:
        with pytest.raises(error, match=words):
            mistake()


def test_a_shard_refuses_another_file_at_its_path(pitrace, recorded):
    shutil.copy(recorded, "trace")
    packed = pickle.dumps(pitrace.open("trace").shards(2)[0])
    os.remove("trace")
    shutil.copy(RELEASED / "fast.nrm2", "trace")
    with pytest.raises(pitrace.TraceError, match="another trace"):
        pickle.loads(packed)


def test_a_damaged_file_warns(pitrace, recorded):
    Path("cut").write_bytes(recorded.read_bytes()[:-100])
    with pytest.warns(pitrace.TraceWarning, match="cut"):
        list(pitrace.open("cut").batches())


def test_the_example_in_the_docs_runs(recorded):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)
    shutil.copy(recorded, "swtrace.nrm2")
    assert " lines of 64 bytes" in run(sys.executable, "-c", example, env=ENVIRONMENT).stdout


def test_the_dask_example_on_a_local_cluster(recorded):
    rows = [line.split("\t") for line in run(sys.executable, ROOT / "examples/dask_functions.py",
                                             recorded, env=ENVIRONMENT).stdout.splitlines()]
    assert sum(int(row[0]) for row in rows) == stats(recorded)["instructions"]
    in_area = sum(count for stack, count in folded(recorded, "-mangled", "-fold-inlined").items()
                  if stack.endswith("_ZN6shapes4areaEi"))
    assert [str(in_area), "shapes::area(int)"] in [row[:2] for row in rows]


def test_pip_installs_it(recorded):
    run(sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation",
        "--target", "site", ROOT / "python", env=os.environ | {"PITRACE_BUILD": str(BUILD)})
    done = run(sys.executable, "-c", "import pitrace, sys; print(pitrace.open(sys.argv[1]))",
               recorded, env=os.environ | {"PYTHONPATH": "site"})
    assert "x86_64 instructions" in done.stdout and Path("site/pitrace/py.typed").exists()
