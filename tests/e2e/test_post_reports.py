# SPDX-License-Identifier: MIT
"""-list, -stats, -arc and -show."""
import re
from collections import Counter

import pytest

import post_traces as traces
from harness import instructions, listing, stats, subject
from post_traces import Script, known_program, post, record, system_call_script

ROUNDS = 10
TOTAL = 2 + 12 * ROUNDS + 7


@pytest.fixture(scope="module", params=["ptrace", "fast"])
def known(request, tmp_path_factory):
    return record(tmp_path_factory.mktemp("known"), known_program(ROUNDS), "--engine",
                  request.param)


def arc_lines(trace, *options):
    return post(trace, "-arc", "-o", "-", *options).stdout.splitlines()


def arc_runs(trace, *options):
    """(symbol, instructions, kind) of each run."""
    fields = (line.split() for line in arc_lines(trace, *options))
    return [(f[6].split(":")[0], int(f[3]), f[8]) for f in fields if f[4:5] == ["@"]]


def test_stats_equal_a_count_by_hand(known):
    totals = stats(known)
    assert {key: totals[key] for key in ("instructions", "loads", "stores", "bytes_stored")} == {
        "instructions": TOTAL, "loads": 5 * ROUNDS + 1, "stores": 3 * ROUNDS + 1,
        "bytes_stored": 24 * ROUNDS + 5000}
    assert (totals["processes"], totals["threads"], totals["syscalls"]) == (1, 1, 1)
    assert totals["complete"] and sum(totals["mix"].values()) == TOTAL
    assert totals["branches"]["conditional"] == {"count": ROUNDS, "taken": ROUNDS - 1}
    assert {kind: entry["count"] for kind, entry in totals["branches"].items()} == {
        "conditional": ROUNDS, "direct_jump": ROUNDS, "indirect_jump": ROUNDS,
        "direct_call": ROUNDS, "indirect_call": ROUNDS, "return": 2 * ROUNDS}
    # The copy's source and destination, the jump's target and the stack.
    assert totals["footprint"]["data_lines"] == 79 + 79 + 1 + 1
    assert totals["footprint"]["data_pages"] == 2 + 2 + 1 + 1
    assert totals["footprint"]["static_instructions"] == 21
    assert {f["name"]: f["instructions"] for f in totals["top_functions"]} == {
        "_start": 9 + 6 * ROUNDS, "direct": 3 * ROUNDS, "indirect": 3 * ROUNDS}


def test_stats_is_the_default_and_reads_as_text(known):
    text = post(known).stdout
    assert re.search(rf"instructions +{TOTAL}\n", text) and "90.00% taken" in text


def test_stats_agree_with_the_listing_of_a_real_program(tmp_path):
    trace = record(tmp_path, subject("post/inlined.cc"), "--engine", "fast")
    totals, lines = stats(trace, "-top", "10000"), instructions(trace)
    accesses = [access for line in lines for access in line.accesses]
    assert totals["instructions"] == len(lines) > 10000
    assert Counter(access.kind for access in accesses) == {"r": totals["loads"],
                                                           "w": totals["stores"]}
    assert totals["footprint"]["data_lines"] == len(
        {n for _, at, size in accesses for n in range(at // 64, (at + size - 1) // 64 + 1)})
    assert totals["footprint"]["static_instructions"] == len({line.address for line in lines})
    taken = sum(after.address != line.address + len(line.bytes) // 2
                for line, after in zip(lines, lines[1:]) if re.match(r"j(?!mp)", line.text))
    assert totals["branches"]["conditional"]["taken"] == taken


def test_list_names_code_and_accesses(known):
    lines = instructions(known)
    call, load = lines[2:4]
    assert (call.mode, call.symbol, call.module) == ("U", "_start+0xd", str(known_program(ROUNDS)))
    assert call.text == f"call {load.address:#x} <direct>"
    assert (load.bytes, load.symbol, load.text) == ("488b13", "direct+0x0", "mov (%rbx),%rdx")
    assert [(a.kind, a.size) for a in lines[8].accesses] == [("r", 8), ("w", 8)]
    assert [(a.kind, a.size) for a in lines[-4].accesses] == [("r", 5000), ("w", 5000)]


@pytest.mark.parametrize("options, first, end", [
    (["-skip", "7"], 7, TOTAL), (["--count=5"], 0, 5), (["-skip", "33", "-count", "50"], 33, 83),
    (["-p", "9"], 0, 9), (["-pp", "4", "20"], 3, 20)])
def test_selection(known, options, first, end):
    assert instructions(known, *options) == instructions(known)[first:end]
    assert stats(known, *options)["instructions"] == end - first


def test_registers_get_a_column():
    script = Script(capabilities=traces.INSTRUCTIONS | traces.REGISTERS)
    script.insn(0x1000, "4801d8").register("rax", 8, 0x1f).register("rflags", 8, 0x202)
    trace = script.insn(0x1003, "90").insn(0x1004, "0f28c1").register("xmm0", 16, 2, 1).write()
    assert [line.split("\t")[9] for line in post(trace, "-list", "-regs").stdout.splitlines()] == [
        "rax=1f,rflags=202", "", "xmm0=10000000000000002"]
    assert len(listing(trace)) == 3


def test_text_from_a_trace_cannot_forge_a_line():
    script = Script().module(r"/a\tb\nc", 0x1000, {0x1000: r"f\n7\t7\033[2J\377"})
    trace = script.task(7, 7, r"x\ny").insn(0x1000, "90").gap(0, 0, r"one\ntwo").write()
    line, gap = listing(trace)
    assert (line.module, line.symbol[:10], gap[-7:]) == ("/a?b?c", "f?7?7?[2J\ufffd", "one?two")
    assert stats(trace)["thread_list"][0]["name"] == "x\ny"
    assert "\033" not in post(trace).stdout + "".join(arc_lines(trace))


@pytest.mark.parametrize("arch, code, shown", [
    (traces.PPC64LE, "a602087c", " 4 7c0802a6 mflr"),
    (traces.PPC64, "7c0802a6", " 4 7c0802a6 mflr"),
    (traces.PPC64LE, "0000000605006038", " 8 0600000038600005 pli"),
    (traces.X86_64, "b801000000", " 5 b8010000 mov")])
def test_arc_shows_whole_words_as_the_manuals_write_them(arch, code, shown):
    trace = Script(arch).module("/tmp/demo", 0x1000, {}).insn(0x1000, code).write()
    assert f" ss: 0000000000001000 {shown}" in "\n".join(arc_lines(trace, "-ssi"))


def test_arc_has_the_classic_layout():
    script = Script(traces.PPC64).task(1234, 1234)
    script.module("/tmp/demo", 0x10000000, {0x10000400: "main"})
    trace = script.insn(0x10000410, "38600005").insn(0x10000414, "480000ed").write()
    lines = arc_lines(trace, "-ssi")
    assert lines[:2] == ["", "# arc Field Definition:"]
    assert lines[-9:-4] == [
        " tid 4d2 pid 4d2",
        "  0 K 0      0 ?    0 callflow:disp   4d2_4d2_demo_ - 0",
        " ss: 0000000010000410  4 38600005 li r3,5",
        " ss: 0000000010000414  4 480000ed bl 0x10000500",
        "  0 U 1      2 @   10 main:/tmp/demo   4d2_4d2_demo_ CALL 0"]
    assert [line.split()[1] for line in lines[-4:]] == [
        "Processors", "ProcessorSpeed", "TraceCycles", "TraceTime"]
    assert " ss: 0000000010000410  4          li r3,5" in arc_lines(trace, "-ss")


def test_arc_runs_end_at_taken_branches(known):
    runs = arc_runs(known)
    assert runs[:7] == [("_start", 3, "CALL"), ("direct", 2, "JUMP"), ("direct", 1, "RETURN"),
                        ("_start", 2, "CALL"), ("indirect", 2, "JUMP"), ("indirect", 1, "RETURN"),
                        ("_start", 3, "JUMP")]
    assert runs[-1] == ("_start", 10, "INTRPT") and sum(count for _, count, _ in runs) == TOTAL
    assert arc_runs(known, "-c")[:5] == [
        ("_start", 3, "CALL"), ("direct", 3, "RETURN"), ("_start", 2, "CALL"),
        ("indirect", 3, "RETURN"), ("_start", 4, "CALL")]
    assert sum(line.startswith(" ss:") for line in arc_lines(known, "-ss")) == TOTAL


def test_arc_merges_a_loop_a_thousand_at_a_time():
    script = Script().module("/bin/demo", 0x1000, {0x1000: "spin"})
    for _ in range(1100):
        script.insn(0x1000, "90").jump(0x1001, 0x1000)
    assert [count for _, count, _ in arc_runs(script.write(), "-c")] == [1000, 1000, 200]


def test_arc_merges_kernel_code_and_stubs():
    trace = system_call_script().write()
    assert len(arc_runs(trace)) == 11
    assert arc_runs(trace, "-ck", "-cp") == [
        ("main", 3, "CALL"), ("getpid", 1, "INTRPT"), ("entry", 8, "OTHER"),
        ("getpid", 1, "RETURN"), ("main", 1, "OTHER")]
    assert "  3 K 1      1 @    0 entry:[kernel]   7_7_demo_ CALL 0" in arc_lines(trace)


def test_arc_shows_interrupts_and_switches():
    script = Script().insn(0x1000, "90").transition(traces.FAULT, 14, 0x5000)
    lines = arc_lines(script.task(7, 8).insn(0x2000, "90").write())
    assert lines[-8:-5] == ["  0 K 0      0 ?    0 Int_0x0e:VECTOR   7_7_demo_ - 0",
                            " tid 8 pid 7", "  0 K 0      0 ?    0 callflow:disp   7_8_demo_ - 0"]
    assert lines[-9] == "  0 U 0      1 @    1 NoSymbols:NoModule   7_7_demo_ INTRPT 0"


@pytest.mark.parametrize("report", ["-show", "-showx"])
def test_show_dumps_every_record(report, tmp_path):
    post(system_call_script().write(), report)
    records = [line.split() for line in (tmp_path / "post.show").read_text().splitlines()
               if not line.startswith("#")]
    assert Counter(fields[2] for fields in records) == {"21": 6, "20": 8, "2f": 2, "4": 1, "12": 1}
    assert {fields[1] for fields in records} == {"3"}
    assert records[1][6:9] == ["1000", "1000", "1"]


def test_stats_count_kernel_code_and_gaps():
    totals = stats(system_call_script().gap(traces.GAP_SKIPPED, 500).write())
    assert (totals["user_instructions"], totals["kernel_instructions"], totals["gaps"]) == (6, 8, 3)
    assert totals["gap_reasons"]["skipped"] == {"count": 1, "missing": 500}


def test_processes_have_their_own_data_and_share_code():
    script = Script().module("/bin/demo", 0x1000, {0x1000: "main"})
    for pid, tid in (7, 7), (7, 8), (9, 9):
        script.task(pid, tid).insn(0x1000, "488b13", ("r", 0x503c, 8))
    totals = stats(script.write())
    assert (totals["processes"], totals["threads"], len(totals["top_functions"])) == (2, 3, 1)
    assert (totals["footprint"]["data_lines"], totals["footprint"]["code_lines"]) == (4, 1)
    assert [line.tid for line in instructions("script.nrm2", "-tid", "8")] == [8]


def test_a_signal_does_not_hide_a_branch_outcome():
    script = Script().insn(0x1000, "7510").transition(traces.SIGNAL, 10, 0x1012)
    trace = script.insn(0x3000, "90").write()
    assert stats(trace)["branches"]["conditional"] == {"count": 1, "taken": 1}
    post(trace, "-champsim", "-o", "out")
    assert traces.read_champsim(open("out", "rb").read())[0].taken
