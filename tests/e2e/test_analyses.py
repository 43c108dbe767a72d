# SPDX-License-Identifier: MIT
"""post's analyses: against Cachegrind, against brute force, and on programs with known faults."""
import json
import os
import platform
import random
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

import post_traces as traces
from harness import SUBJECTS, SWTRACE, instructions, listing, run, stats, subject
from post_traces import Script, folded, post
from tracing import function_of

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64",
                                reason="the subjects are too long to be stepped")
needs_valgrind = pytest.mark.skipif(not shutil.which("valgrind"), reason="it needs valgrind")
SHAPES = [{"I1": "32768,8,64", "D1": "32768,8,64", "LL": "1048576,16,64"},
          {"I1": "16384,2,32", "D1": "8192,1,32", "LL": "262144,4,128"},
          {"I1": "65536,4,64", "D1": "49152,12,64", "LL": "8388608,16,64"}]
SMALL_D1 = ("-D1", "32K,8,64")


def line_of(name):
    lines = (SUBJECTS / "analyses/slow.c").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f"/* slow: {name} */" in line)


def record(*command, options=()):
    run(SWTRACE, "run", "-o", "trace", *options, "--", *command)
    return "trace"


def slow(*arguments, options=()):
    return record(subject("analyses/slow.c", "-fno-if-conversion"), *arguments, options=options)


def kernel(number, scale):
    return subject("analyses/kernels.c", "-nostdlib", "-static", f"-DKERNEL={number}",
                   f"-DSCALE={scale}")


def results(trace, *options, shard_size=None):
    settings = {"POST_SHARD_SIZE": str(shard_size)} if shard_size else {}
    return json.loads(post(trace, *options, "-json", env=os.environ | settings).stdout)


def callgrind_totals(path):
    text = Path(path).read_text()
    names, sums = (re.search(rf"^{key}: (.*)", text, re.M)[1].split()
                   for key in ("events", "summary"))
    return dict(zip(names, map(int, sums)))


def assert_agrees_with_cachegrind(program, shapes):
    run("valgrind", "--tool=cachegrind", "--cache-sim=yes", "--branch-sim=yes",
        "--vex-guest-chase=no", "--cachegrind-out-file=theirs",
        *(f"--{name}={shape}" for name, shape in shapes.items()), program)
    theirs = callgrind_totals("theirs")
    wanted = {"instructions": theirs["Ir"], "reads": theirs["Dr"], "writes": theirs["Dw"],
              "i1_misses": theirs["I1mr"], "d1_read_misses": theirs["D1mr"],
              "d1_write_misses": theirs["D1mw"], "conditional_branches": theirs["Bc"],
              "ll_misses": theirs["ILmr"] + theirs["DLmr"] + theirs["DLmw"]}
    options = [f"-{name}={shape}" for name, shape in shapes.items()]
    for shard_size in theirs["Ir"] // 20, None:
        ours = results("trace", "-cache", *options, shard_size=shard_size)
        ours |= results("trace", "-predict")
        assert {key: ours[key] for key in wanted} == pytest.approx(wanted, rel=0.01, abs=3)
    assert ours["simple_mispredicts"] == pytest.approx(theirs["Bcm"] + theirs["Bim"], rel=0.05,
                                                       abs=50)


@needs_valgrind
@pytest.mark.parametrize("number", range(3), ids=["sort", "scatter", "transpose"])
def test_misses_agree_with_cachegrind(number):
    record(kernel(number, 64))
    assert_agrees_with_cachegrind(kernel(number, 64), SHAPES[number])


@needs_valgrind
@pytest.mark.slow
@pytest.mark.parametrize("shapes", SHAPES)
@pytest.mark.parametrize("number, scale", [(0, 512), (1, 512), (2, 2048)])
def test_long_runs_agree_with_cachegrind(number, scale, shapes):
    assert stats(record(kernel(number, scale)))["instructions"] > 40_000_000
    assert_agrees_with_cachegrind(kernel(number, scale), shapes)


def loads(addresses, size=8):
    script = Script().module("/bin/demo", 0x1000, {0x1000: "main"})
    for address in addresses:
        script.insn(0x1000, "488b03", ("r", address, size))
    return script


def test_a_tlb_and_a_cache_of_odd_size():
    trace = loads([0x100000 + 4096 * (i % 13) for i in range(130)]).write()
    for entries, misses in (13, 13), (12, 130):
        assert results(trace, "-cache", "-DTLB", f"{entries},{entries},4K")["dtlb_misses"] == misses
    assert results(trace, "-cache", "-DTLB", "2,2,2M")["dtlb_misses"] == 1
    assert results(trace, "-cache", "-D1", "832,1,64")["d1_read_misses"] == 13


def test_threads_share_only_the_last_level_and_processes_nothing():
    script = loads([0x5000]).task(7, 8).insn(0x1000, "488b03", ("r", 0x5000, 8))
    found = results(script.task(9, 9).insn(0x1000, "488b03", ("r", 0x5000, 8)).write(), "-cache")
    assert (found["d1_read_misses"], found["i1_misses"], found["ll_misses"]) == (3, 3, 4)


def test_kernel_code_has_costs_too():
    found = results(traces.system_call_script().write(), "-cache")["cache"]["functions"]
    assert {"main", "entry", "helper"} <= {row["function"] for row in found}


def test_the_default_shape_is_the_recording_machine_s():
    size = Path("/sys/devices/system/cpu/cpu0/cache/index0/size")
    if not size.exists():
        pytest.skip("the kernel does not describe the caches")
    shape = results(record("true"), "-cache")["cache"]["shapes"]["D1"]
    assert (f"{shape['size'] >> 10}K\n", shape["from"]) == (size.read_text(), "recording machine")


def test_both_engines_give_the_same_results():
    found = []
    for engine in "ptrace", "fast":
        trace = record(kernel(1, 1), options=("--engine", engine, "--count", 20000))
        whole = results(trace, "-cache", "-predict", "-reuse", "-D1", "1K,2,64")
        found.append([whole[key] for key in ("reads", "writes", "d1_read_misses", "line_uses",
                                             "tage_mispredicts")] + whole["reuse"]["distances"])
    assert found[0] == found[1]


def test_misses_by_data_object():
    found = results(slow("objects"), "-cache", *SMALL_D1)["cache"]["objects"][:5]
    nodes, large, matrix, stack, aligned = found
    assert [row["d1_misses"] for row in found] == pytest.approx(
        [40 * 4096, 30 * 4096, 5 * 16384, 60 * 1024, 160 * 256], rel=0.15)
    assert nodes["stack"][1:4] == ["checked_malloc", "make_list", "objects"]
    assert [row["allocated_at"]["line"] for row in (large, aligned)] == [
        line_of("large"), line_of("aligned")]
    assert (matrix["kind"], matrix["name"], stack["kind"]) == ("global", "matrix", "stack")


def test_only_the_tage_like_predictor_learns_a_long_pattern():
    def rates(name):
        rows = results(slow(name), "-predict", "-top", 10000)["predict"]["lines"]
        [row] = (row for row in rows if row["function"] == name and row["line"] == line_of(name))
        return [row[f"{kind}_mispredicts"] / 200000 for kind in ("simple", "tage")]

    assert rates("coin") == pytest.approx([0.5, 0.5], abs=0.02)
    assert rates("pattern") == pytest.approx([1 / 24, 0], abs=0.002)


def brute_force(lines):
    """The distance of each use; None for a first one."""
    stack = []
    for line in lines:
        distance = stack.index(line) if line in stack else None
        if distance is not None:
            del stack[distance]
        stack.insert(0, line)
        yield distance


def assert_distances(found, lines):
    distances = Counter(brute_force(lines))
    assert (found["line_uses"], found["first_uses"]) == (len(lines), distances.pop(None))
    for bucket in found["reuse"]["distances"]:
        assert bucket["count"] == sum(distances[at] for at in range(bucket["from"],
                                                                    bucket["to"] + 1))
    for point in found["reuse"]["miss_curve"]:
        assert point["misses"] == found["first_uses"] + sum(
            count for at, count in distances.items() if at >= point["size"] // 64)
    assert found["reuse"]["miss_curve"][-1]["misses"] == found["first_uses"]


def test_reuse_distances_and_working_sets_equal_a_brute_force_count():
    chance = random.Random(1)
    lines = [0x1000 + chance.randrange(chance.choice([3, 40, 40, 1500])) for _ in range(150000)]
    found = results(loads([line * 64 for line in lines]).write(), "-reuse")
    assert_distances(found, lines)
    assert [window["bytes"] // 64 for window in found["reuse"]["working_set"]] == [
        len(set(lines[at:at + 1500])) for at in range(0, len(lines), 1500)]
    cut = results("script.nrm2", "-reuse", shard_size=2345)
    for key in "distances", "miss_curve", "working_set", "functions":
        assert cut["reuse"][key] == found["reuse"][key]


def test_reuse_distances_of_a_real_program():
    trace, lines = record(kernel(1, 1)), []
    for insn in instructions(trace):
        for at, size in dict.fromkeys((access.address, access.size) for access in insn.accesses):
            lines += range(at // 64, (at + size - 1) // 64 + 1)
    assert_distances(results(trace, "-reuse"), lines)


def test_reuse_across_shards_is_that_of_a_fully_associative_cache():
    """The sort's accesses are aligned, so that each is the use of one line."""
    found = results(record(kernel(0, 32)), "-reuse", "-cache", "-D1", "2K,32,64", shard_size=99999)
    assert found["first_uses"] + found["reuses_beyond_d1"] == (
        found["d1_read_misses"] + found["d1_write_misses"])
    assert max(window["bytes"] for window in found["reuse"]["working_set"]) <= (
        found["first_uses"] * 64) == stats("trace")["footprint"]["data_lines"] * 64


def test_the_stride_of_an_instruction():
    top = results(slow("columns"), "-reuse")["reuse"]["instructions"][0]
    assert (top["line"], top["strides"][0]) == (line_of("columns"),
                                                {"stride": 4096, "count": 1024 * 1023})


@pytest.mark.parametrize("name, kind, fields", [
    ("neighbours", "false", {"counters.hits[0]", "counters.hits[1]"}),
    ("one_counter", "true", {"counters.hits[0]"})])
def test_sharing_names_both_sides(name, kind, fields):
    line = results(slow(name), "-sharing")["sharing"]["cache_lines"][0]
    assert line["kind"] == kind and line["possible_moves"] > 1000 and line[f"{kind}_moves"]
    writers = [side for side in line["sides"] if side["writes"]]
    assert {side["field"] for side in writers} == fields
    assert len({side["tid"] for side in writers}) == 2
    assert {side["line"] for side in writers} == {line_of("neighbours")}
    assert f"{kind} sharing in counters" in post("trace", "-sharing").stdout


def test_each_move_of_a_line_is_counted():
    script = Script()
    for tid, kind, address in [(7, "w", 0), (8, "w", 8), (7, "r", 8), (9, "r", 0), (8, "r", 8),
                               (7, "r", 0), (8, "w", 0), (7, "r", 128), (8, "r", 128)]:
        script.task(7, tid).insn(0x1000, "90", (kind, 0x5000 + address, 8))
    found = results(script.write(), "-sharing")
    assert (found["moved_lines"], found["true_moves"], found["false_moves"]) == (1, 2, 2)


def test_the_slowest_call_and_what_it_did():
    [handle] = results(slow("rehash"), "-calls", "handle")["calls"]["functions"]
    assert handle["calls"] == sum(row["count"] for row in handle["histogram"]) == 100000
    assert handle["least"] == handle["median"] == handle["p99"] < 20
    call = handle["slowest"][0]
    selection = "-skip", call["position"], "-count", call["span"]
    [first], [last] = (instructions("trace", "-skip", call["position"] + offset, "-count", 1)
                       for offset in (0, call["span"] - 1))
    assert call["span"] == call["instructions"] == handle["most"] > 65536 * 4
    assert (first.symbol, function_of(last), last.text) == ("handle+0x0", "handle", "ret")
    assert handle["outlier"]["functions"][0]["function"] == "grow"
    assert handle["outlier"]["lines"][0]["line"] == line_of("rehash")
    assert " ".join(map(str, selection)) in post("trace", "-calls", "handle").stdout
    assert results("trace", "-calls")["calls"]["functions"][0]["function"] == "handle"


def test_a_call_across_shards_is_one_call():
    found = results(record(kernel(0, 16)), "-calls", "merge_sort", shard_size=99999)
    [call] = found["calls"]["functions"]
    assert call["calls"] == 1 and call["most"] == call["slowest"][0]["span"] > 1_000_000
    [first] = instructions("trace", "-skip", call["slowest"][0]["position"], "-count", 1)
    assert first.symbol == "merge_sort+0x0"


@pytest.mark.parametrize("name, kind, words", [
    ("columns", "stride", "4096 bytes"), ("coin", "branch", "mispredicted"),
    ("neighbours", "false_sharing", "counters.hits[1]"), ("rehash", "slow_call", "of handle")])
def test_explain_finds_a_fault_until_it_is_fixed(name, kind, words):
    [finding] = results(slow(name), "-explain", *SMALL_D1)["findings"]
    assert (finding["kind"], finding["line"]) == (kind, line_of(name))
    assert words in finding["evidence"]
    text = post("trace", "-explain", *SMALL_D1).stdout
    assert f"slow.c:{line_of(name)}" in text and "models" in text and text.count("\n") < 24
    assert results(slow(name, "fixed"), "-explain", *SMALL_D1)["findings"] == []


@pytest.mark.parametrize("name", ["nothing", "pattern", "relay"])
def test_explain_invents_nothing(name):
    assert "No line stands out" in post(slow(name), "-explain").stdout


def test_annotate_and_callgrind_show_the_costs():
    found = results(slow("columns"), "-cache", "-predict")
    post("trace", "-callgrind", "-cache", "-predict")
    totals = callgrind_totals("output.callgrind")
    assert [totals[name] for name in ("Ir", "D1mr", "LLm", "Bcm")] == [
        found[key] for key in ("instructions", "d1_read_misses", "ll_misses",
                               "simple_conditional_mispredicts")]
    misses = found["cache"]["instructions"][0]["d1_read_misses"]
    text = post("trace", "-annotate", "columns", "-cache", "-mcpu", "none").stdout
    assert re.search(rf"\(%r.*; D1mr {misses}\b", text)
    if shutil.which("callgrind_annotate"):
        printed = run("callgrind_annotate", "--show=D1mr", "--sort=D1mr", "--auto=no",
                      "output.callgrind").stdout
        assert re.search(rf"{found['cache']['functions'][0]['d1_read_misses']:,} .*:columns",
                         printed)


@pytest.mark.parametrize("options, words", [
    ("-cache -D1 32K,8", "SIZE,WAYS,LINE"), ("-cache -D1 32K,8,48", "power of two"),
    ("-cache -LL 1000,8,64", "multiple of 512"), ("-cache -I1 32K,0,64", "give 1 to"),
    ("-cache -LL 1024G,8,64", "a smaller one"), ("-cache -D1 0,8,64", "whole sets"),
    ("-cache -DTLB 64,4,64", "impossible page"), ("-cache -D1 big,8,64", "big"),
    ("-predict -D1 32K,8,64", "add -cache"), ("-calls absent", "no whole call"),
    ("-explain -top 0", "1 or more"), ("-cache -skip 1M", "no instructions")])
def test_mistakes_name_their_remedy(options, words):
    assert words in post(loads([0x5000]).write(), *options.split(), status=2).stderr


@pytest.mark.parametrize("report", ["-cache", "-reuse", "-sharing", "-explain"])
def test_a_trace_without_data_addresses_is_refused(report):
    trace = Script(capabilities=traces.INSTRUCTIONS).insn(0x1000, "90").write()
    assert "without --no-data" in post(trace, report, status=2).stderr
    post(trace, "-predict", "-calls")


def test_several_analyses_write_one_output():
    post(slow("coin"), "-sharing", "-reuse", "-predict", "-cache", "-calls", "-explain", "-o=all")
    text = Path("all").read_text()
    for words in "Accesses", "TAGE-like", "Working set", "no cache line moves", "Median", "1. An":
        assert words in text


def test_list_shows_source_lines_and_one_function():
    trace = slow("objects", options=("--function", "make_list", "--count", 5000))
    lines = listing(trace, "-focus", "checked_malloc", "-source")
    ran = [line for line in lines if not isinstance(line, str)]
    inside = sum(weight for stack, weight in folded(trace).items() if "checked_malloc" in stack)
    assert len(ran) == inside < 5000 and ran[0].symbol == "checked_malloc+0x0"
    assert {"malloc@plt", "checked_malloc"} < set(map(function_of, ran))
    call = next(at for at, line in enumerate(lines) if line in ran and "call" in line.text)
    assert re.fullmatch(r"# \d+ \d+ source .*slow.c:\d+ return malloc\(size\).*", lines[call - 1])
    assert "holds 'absent'" in post(trace, "-list", "-focus", "absent", status=2).stderr
