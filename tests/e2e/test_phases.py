# SPDX-License-Identifier: MIT
"""From a program to weighted simulator traces. SIMPOINT may name SimPoint 3.2's program."""
import os
from collections import Counter
from pathlib import Path

import pytest

from harness import SWTRACE, instructions, peer, run, stats, subject
from post_traces import Script, known_program, post, read_champsim, record
from tracing import function_of

INTERVAL = 20000


@pytest.fixture(scope="module")
def two_phases(tmp_path_factory):
    return record(tmp_path_factory.mktemp("phases"), subject("post/two_phases.c", "-static"),
                  "--function", "main")


def rows(path):
    return [line.split() for line in Path(path).read_text().splitlines() if line[0] != "#"]


def shares(trace, weighted_starts):
    """The share of each function in the run, as the chosen intervals estimate it."""
    found = Counter()
    for start, weight in weighted_starts:
        for insn in instructions(trace, "-skip", start, "-count", INTERVAL):
            found[function_of(insn)] += weight / INTERVAL
    return {name: found[name] for name in ("early", "late")}


def shares_by_phases(trace):
    post(trace, "-phases", "-interval", INTERVAL)
    return shares(trace, [(start, float(weight)) for start, _, weight, _ in rows("output.phases")])


def test_the_chosen_intervals_stand_for_the_run(two_phases):
    totals = stats(two_phases)
    truth = {entry["name"]: entry["instructions"] / totals["instructions"]
             for entry in totals["top_functions"][:2]}
    assert shares_by_phases(two_phases) == pytest.approx(truth, abs=0.01)
    assert 2 <= len(rows("output.phases")) <= 4
    assert sum(float(row[2]) for row in rows("output.phases")) == pytest.approx(1, abs=1e-4)


def test_phases_agree_with_simpoint(two_phases):
    simpoint = peer("SIMPOINT")
    post(two_phases, "-bbv", "-interval", INTERVAL)
    run(simpoint, "-loadFVFile", "output.bb", "-maxK", 10, "-saveSimpoints", "chosen",
        "-saveSimpointWeights", "weights")
    theirs = [(int(number) * INTERVAL, float(weight))
              for (number, _), (weight, _) in zip(rows("chosen"), rows("weights"))]
    assert shares_by_phases(two_phases) == pytest.approx(shares(two_phases, theirs), abs=0.02)


def test_shards_change_no_choice(two_phases):
    whole = post(two_phases, "-phases", "-o", "-").stdout
    cut = post(two_phases, "-phases", "-o", "-", env={**os.environ, "POST_SHARD_SIZE": "33333"})
    assert [line.split()[1:3] for line in cut.stdout.splitlines()] == [
        line.split()[1:3] for line in whole.splitlines()]


def test_recording_the_intervals_equals_cutting_them_out(tmp_path):
    program = subject("post/two_phases.c", "-static")
    whole = record(tmp_path, program, "--function", "main", "--skip", 1000)
    post(whole, "-phases", "-interval", INTERVAL, "-warmup", 500)
    post(whole, "-champsim", "-simpoints", "output.phases", "-o", "cut.trace")
    run(SWTRACE, "run", "--function", "main", "--intervals", "output.phases", "--", program)
    post("swtrace.nrm2", "-champsim", "-o", "direct.trace")
    chosen = rows("output.phases")
    assert stats("swtrace.nrm2")["instructions"] <= len(chosen) * (INTERVAL + 500)
    for phase, cut, direct in zip(chosen, rows("cut.weights"), rows("direct.weights"), strict=True):
        assert direct[:3] == [phase[2], "500", str(INTERVAL)] and cut[0] == phase[2]
        records = [[r.address for r in read_champsim(Path(row[3]).read_bytes())]
                   for row in (cut, direct)]
        assert records[0] == records[1][-len(records[0]):] and len(records[0]) >= INTERVAL


@pytest.mark.parametrize("engine", ["ptrace", "fast"])
def test_intervals_as_people_type_them(tmp_path, engine):
    lines = instructions(record(tmp_path, known_program(10)))
    Path("typed").write_bytes(b"\xef\xbb\xbf0x64\t10 25% # late\r\n\r\n20 10 .5 5\n30 4 0.25 8")
    trace = record(tmp_path, known_program(10), "--engine", engine, "--intervals", "typed")
    assert [line.address for line in instructions(trace)] == [
        line.address for line in lines[15:34] + lines[100:110]]
    post(trace, "-din")
    assert [row[:3] for row in rows("output.weights")] == [
        ["0.5", "5", "10"], ["0.25", "8", "4"], ["0.25", "0", "10"]]
    assert rows("output.interval1.din")[0][1] == f"{lines[22].address:x}"


def test_an_interval_is_that_of_its_busiest_thread():
    script = Script()
    for tid, address in [(7, 1), (8, 2), (8, 3), (7, 4), (8, 5), (8, 6), (7, 7)]:
        script.task(7, tid).insn(address, "90")
    Path("chosen").write_text("3 3 1 1\n")
    post(script.write(), "-din", "-simpoints", "chosen")
    assert Path("output.interval0.din").read_text() == "i 3 1\ni 5 1\ni 6 1\n"
    assert rows("output.weights") == [["1", "1", "2", "output.interval0.din"]]


@pytest.mark.parametrize("text, options, words", [
    ("3 1\n", (), "START COUNT WEIGHT"), ("# nothing\n", (), "names no interval"),
    ("5 0 1\n", (), "count of 1 or more"), ("five 1 1\n", (), "line 1 of chosen"),
    ("1 1 1\n" * 501, (), "more than 500"), ("1 1 1\n", ("--skip", 5), "leave out --skip")],
    ids=["SimPoint's", "empty", "no count", "a word", "too many", "with --skip"])
def test_unusable_intervals_start_nothing(text, options, words):
    Path("chosen").write_text(text)
    assert words in run(SWTRACE, "run", "--intervals", "chosen", *options, "--", "touch", "ran",
                        status=2).stderr
    assert os.listdir() == ["chosen"]


@pytest.mark.parametrize("options, words", [
    ("-phases -interval 1G", "give an -interval"), ("-phases -interval 0", "give an -interval"),
    ("-phases -max-phases 0", "1 to 100"), ("-din -simpoints late", "nothing of the interval")])
def test_mistakes_name_their_remedy(two_phases, options, words):
    Path("late").write_text("0 5 0.5\n1G 5 0.5\n")
    assert words in post(two_phases, *options.split(), status=2).stderr
    assert os.listdir() == ["late"]
