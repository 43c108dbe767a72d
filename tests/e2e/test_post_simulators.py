# SPDX-License-Identifier: MIT
"""Simulator inputs. QTDIS, DINERO, SIMPOINT and CHAMPSIM may name readers; see simulators.md."""
import gzip
import json
import lzma
import os
import re
import shutil
import zlib
from collections import Counter
from pathlib import Path

import pytest

import post_traces as traces
from foreign import need_plugins
from harness import ROOT, SWTRACE, instructions, listing, peer, run, stats, subject
from post_traces import (Script, champsim_kind, known_program, post, read_champsim, read_qtrace,
                         record)
from tracing import function_of

COMPILERS = {"x86_64": "gcc", "ppc64le": "powerpc64le-linux-gnu-gcc",
             "aarch64": "aarch64-linux-gnu-gcc"}
HEADER = "00000000 0001 0002 6000 07010000 0000000010000000"
VECTOR = (f"{HEADER} e8640000 0801 0000 00007fff00000008"
          " 48000010 e041 0000 000008 0000000010000014 60000000 0001 0000")


@pytest.fixture(scope="module", params=list(COMPILERS))
def real(request, tmp_path_factory):
    """A static C program of each architecture, from its first instruction to its last."""
    compiler = COMPILERS[request.param]
    for tool in [compiler] + [f"qemu-{request.param}"] * (compiler != "gcc"):
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")
    if compiler != "gcc":
        need_plugins(request.param)
    return record(tmp_path_factory.mktemp("real"),
                  subject("post/sorting.c", "-static", compiler=compiler))


@pytest.fixture(scope="module", params=["ptrace", "fast"])
def known(request, tmp_path_factory):
    return record(tmp_path_factory.mktemp("known"), known_program(10), "--engine", request.param)


def output(trace, *options):
    return post(trace, *options, "-o", "-", text=False).stdout


def first_addresses(lines):
    return [(line.address, line.accesses[0].address if line.accesses else None) for line in lines]


def vectors(text):
    return [{int(block): int(count) for block, count in re.findall(r":(\d+):(\d+)", line)}
            for line in text.splitlines() if line.startswith("T")]


def qtrace_file(text):
    Path("in.qt").write_bytes(bytes.fromhex(text))
    return "in.qt"


@pytest.mark.parametrize("arch, order", [(traces.PPC64, 1), (traces.PPC64LE, -1)])
def test_qt_gives_the_reference_bytes(arch, order):
    def word(text):
        return bytes.fromhex(text)[::order].hex()

    script = Script(arch).insn(0x10000000, word("e8640000"), ("r", 0x7fff00000008, 8))
    script.insn(0x10000004, word("48000010")).insn(0x10000014, word("60000000"))
    assert post(script.write(), "-qt").stderr == ""
    assert Path("output.qt").read_bytes() == bytes.fromhex(VECTOR)


def test_qt_encodes_each_kind_of_flow():
    kernel = 0xc000000000000c00
    script = Script(traces.PPC64).insn(0x100, "40820010").insn(0x104, "40820010")
    script.insn(0x114, "48000004").insn(0x118, "04000001e4642340", ("r", 0x5000, 8))
    script.insn(0x120, "44000002").insn(kernel, "4c000024").insn(0x124, "38630001")
    script.insn(kernel, "00000000").insn(kernel + 4, "4e800020")
    assert "written as nop: 1" in post(script.write(), "-qt").stderr
    assert read_qtrace(Path("output.qt").read_bytes())[1] == [
        (0x100, 0x40820010, 0x6001, 0x80, None), (0x104, 0x40820010, 0xe041, 0x80, None),
        (0x114, 0x48000004, 0x6001, 0x08, None), (0x118, 0x04000001, 0x0801, None, 0x5000),
        (0x11c, 0xe4642340, 0x0001, None, None), (0x120, 0x44000002, 0xe041, 0x08, None),
        (kernel, 0x4c000024, 0xe041, 0x08, None), (0x124, 0x38630001, 0xe041, 0x10, None),
        (kernel, 0x60000000, 0x0001, None, None), (kernel + 4, 0x4e800020, 0x6001, 0x08, None)]
    assert [line.address for line in instructions("output.qt")][3:5] == [0x118, 0x120]


def test_the_stand_in_says_what_it_is(known):
    notice = post(known, "-qt").stderr
    assert "stand-in" in notice and "-champsim" in notice and "did not fit: 1\n" in notice
    comment, records = read_qtrace(Path("output.qt").read_bytes())
    assert "stand-in" in comment
    assert [r.word >> 26 for r in records[:14]] == [14, 14, 18, 58, 18, 19, 14, 19, 58, 19, 19, 14,
                                                    14, 16]
    assert [r.termination for r in records if r.word >> 26 == 16] == [0x80] * 9 + [None]
    assert "stand in" in post("output.qt").stderr


def test_qt_holds_the_listing(real):
    post(real, "-qt")
    expected = first_addresses(instructions(real))
    records = read_qtrace(Path("output.qt").read_bytes())[1]
    suffixes = {n + 1 for n, r in enumerate(records) if r.word >> 26 == 1}
    assert [(r.address, r.data) for n, r in enumerate(records) if n not in suffixes] == expected
    assert first_addresses(instructions("output.qt")) == expected


def test_qtdis_prints_the_listing(real):
    qtdis = peer("QTDIS")
    post(real, "-qt")
    found = []
    for line in run(qtdis, "-v", "output.qt").stdout.splitlines():
        data = re.search(r"# (0x[0-9a-f]{16})", line)
        found.append((int(line.split()[0], 16), int(data[1], 16) if data else None))
    assert found == first_addresses(instructions(real))


@pytest.mark.parametrize("real", ["ppc64le"], indirect=True)
def test_a_power_trace_survives_qtrace(real):
    post(real, "-qt", "-o", "power.qt.gz")
    assert gzip.open("power.qt.gz").read() == output("power.qt.gz", "-qt")
    for key in "instructions", "loads", "stores", "branches", "mix":
        assert stats("power.qt.gz")[key] == stats(real)[key]
    assert output("power.qt.gz", "-bbv", "-interval", "1k") == output(real, "-bbv", "-interval=1k")


def test_qtrace_input_skips_every_optional_field():
    vsid, table = "11" * 7, "22" * 8
    header = (f"00000000 0001 0003 01e0 f852 33333333 07010000 0000000000000100 {vsid} {table * 4}"
              f" 00000001 10 10 {table} {table} 00000002 0002 6869")
    registers = f"0100000100 0001000001 03{table} 0001{table * 2} 01{table} 0008{table}"
    busy = (f"e8640000 fff9 532d 0400 00 0008 05 0000000000005000 {vsid} 0202 {table * 7} 00000003"
            f" 02 abcd 0000000000000200 {vsid} 00000004 {registers} 00000005 00 10 10 10 10 10")
    text = f"{header} {busy} 07000000 0000 00000000 0000 60000000 0000 {VECTOR}"
    lines = listing(qtrace_file(text))
    assert "gap" in lines.pop(3)
    assert first_addresses(lines) == [(0x100, 0x5000), (0x200, None), (0x208, None),
                                      (0x10000000, 0x7fff00000008), (0x10000004, None),
                                      (0x10000014, None)]
    assert (lines[0].text, lines[0].accesses[0], lines[1].text) == (
        "ld r3,0(r4)", ("r", 0x5000, 8), "pnop")


@pytest.mark.parametrize("ending, words", [
    ("e8640000 0801 0000 0000", "cut short at byte offset 65"),
    ("60000000 0004 60000000 0000", "malformed record at byte offset 65"),
    ("04000001 0000", "cut short")])
def test_a_damaged_qtrace_gives_what_is_whole(ending, words):
    totals = stats(qtrace_file(f"{VECTOR} {ending}"), status=3)
    assert (totals["instructions"], totals["complete"]) == (3, False)
    assert words in post("in.qt", status=3).stderr


def test_champsim_holds_the_listing_and_the_branch_kinds(real):
    records, lines = read_champsim(output(real, "-champsim")), instructions(real)
    assert [r.address for r in records] == [line.address for line in lines]
    for found, line in zip(records, lines):
        assert found.loads == [a.address for a in line.accesses if a.kind == "r"][:4]
        assert found.stores == [a.address for a in line.accesses if a.kind == "w"][:2]
        assert found.is_branch == (champsim_kind(found) is not None)
    counts = Counter(champsim_kind(r) for r in records if r.is_branch)
    taken = Counter(champsim_kind(r) for r in records if r.taken)
    assert len(counts) == 6
    assert stats(real)["branches"] == {kind: {"count": counts[kind], "taken": taken[kind]}
                                       for kind in counts}


def test_champsim_links_writers_to_readers():
    script = Script().insn(0x1000, "b001").insn(0x1002, "4801c3").insn(0x1005, "7500")
    script.insn(0x1007, "53", ("w", 0x5000, 8)).insn(0x1008, "ff542408").insn(0x2000, "48f7e3")
    move, add, branch, push, call, _ = read_champsim(output(script.write(), "-champsim"))
    (rax,), (rbx, flags) = move.writes, add.writes
    assert set(add.reads) == {rax, rbx} and flags == 25 and branch.reads == [26, 25]
    assert set(push.reads) == {rbx, 6} and push.writes == [6]
    assert champsim_kind(call) == "indirect_call"
    assert "register operands that did not fit: 1\n" in post("script.nrm2", "-champsim").stderr


@pytest.mark.parametrize("name, expander", [
    ("t.xz", lzma.LZMADecompressor), ("t.gz", lambda: zlib.decompressobj(31))])
def test_champsim_is_one_compressed_stream(tmp_path, name, expander):
    trace = record(tmp_path, known_program(20000), "--engine", "fast")
    post(trace, "-champsim", "-o", name)
    stream = expander()
    assert stream.decompress(Path(name).read_bytes()) == output(trace, "-champsim")
    assert stream.eof and not stream.unused_data


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_champsim_runs_gzip_and_finds_the_same_branches():
    checkout, count = Path(peer("CHAMPSIM")), 10_000_000
    text = "".join(path.read_text() for path in sorted((ROOT / "post").rglob("*.c")))
    run(SWTRACE, "run", "--count", count + 10000, "--", "gzip", "-9", input=text.encode() * 4,
        text=False)
    post("swtrace.nrm2", "-champsim", "-o", "first", "-count", count)
    expected = {kind: entry["count"]
                for kind, entry in stats("swtrace.nrm2", "-count", count)["branches"].items()}
    # The simulator prints no count by kind, so its decoder is asked directly.
    decoder = subject("post/champsim_kinds.cc", "-std=c++17", "-DFMT_HEADER_ONLY",
                      f"-I{checkout}/inc")
    with open("first", "rb") as records:
        assert json.loads(run(decoder, stdin=records).stdout) == {**expected, "other": 0}

    post("swtrace.nrm2", "-champsim")
    result = run(checkout / "bin/champsim", "-w", 0, "-i", count, "output.champsimtrace.xz",
                 timeout=3000).stdout
    accuracy, misses = map(float, re.search(r"Accuracy: (\S+)% MPKI: (\S+)", result).groups())
    assert misses * count / 1000 / (1 - accuracy / 100) == pytest.approx(sum(expected.values()),
                                                                         rel=0.005)


def test_din_holds_the_listing(known):
    expected = []
    for line in instructions(known):
        expected.append(f"i {line.address:x} {len(line.bytes) // 2:x}")
        expected += [f"{kind} {at + done:x} {min(size - done, 4096):x}"
                     for kind, at, size in line.accesses for done in range(0, size, 4096)]
    post(known, "-din")
    assert Path("output.din").read_text().splitlines() == expected


def test_dinero_misses_once_for_each_line_of_the_footprint(real):
    dinero = peer("DINERO")
    caches = [word for kind in "id" for word in
              (f"-l1-{kind}size", "4m", f"-l1-{kind}bsize", 64, f"-l1-{kind}assoc", 64)]
    printed = run(dinero, *caches, input=output(real, "-din").decode()).stdout
    fetches, misses, split = ([int(n) for n in re.findall(rf"{row}\s+(\d+)", printed)]
                              for row in ("Demand Fetches", "Demand Misses", "Multi-block refs"))
    totals = stats(real)
    assert [total - extra for total, extra in zip(fetches, split)] == [
        totals["instructions"], totals["loads"] + totals["stores"]]
    assert misses == [totals["footprint"][f"{kind}_lines"] for kind in ("code", "data")]


def test_simpoint_chooses_an_interval_of_each_phase(tmp_path):
    simpoint = peer("SIMPOINT")
    trace = record(tmp_path, subject("post/two_phases.c", "-static"), "--function", "main")
    post(trace, "-bbv", "-interval", "100k")
    run(simpoint, "-loadFVFile", "output.bb", "-k", 2, "-saveSimpoints", "chosen",
        "-saveSimpointWeights", "weights")
    post(trace, "-simpoints", "chosen", "-interval", "100k")
    weights = dict(line.split()[::-1] for line in Path("weights").read_text().splitlines())
    shares = {}
    for number, cluster in map(str.split, Path("chosen").read_text().splitlines()):
        found = Counter(map(function_of, instructions(f"output.interval{number}.nrm2")))
        shares[found.most_common(1)[0][0]] = float(weights[cluster])
    assert shares == pytest.approx({"early": 0.25, "late": 0.75}, abs=0.03)


def test_bbv_blocks_and_intervals(known):
    post(known, "-bbv", "-bbmap", "map")
    assert vectors(Path("output.bb").read_text()) == [
        {1: 3, 2: 20, 3: 10, 4: 20, 5: 20, 6: 10, 7: 30, 8: 9, 9: 7}]
    assert f"\nF:2:{instructions(known)[3].address:x}:direct\n" in Path("map").read_text()
    parts = vectors(output(known, "-bbv", "-interval", "50").decode())
    assert [sum(part.values()) for part in parts] == [50, 50, 29]
    assert vectors(output(known, "-bbv", "-interval", "2").decode())[:2] == [{1: 2}, {1: 1, 2: 1}]


@pytest.mark.skipif(not shutil.which("valgrind"), reason="valgrind is not installed")
def test_bbv_agrees_with_valgrind(tmp_path):
    program = known_program(5000)
    run("valgrind", "--tool=exp-bbv", "--bb-out-file=theirs", "--interval-size=10000", program)
    theirs = Path("theirs").read_text()
    ours = vectors(output(record(tmp_path, program), "-bbv", "-interval", "10k").decode())
    assert f"Total instructions: {sum(sum(part.values()) for part in ours)}\n" in theirs
    assert len(vectors(theirs)) == len(ours) - 1 == 6
    for mine, other in zip(ours, vectors(theirs)):
        assert abs(sum(mine.values()) - sum(other.values())) <= 1


def test_simpoints_cut_intervals_with_their_warm_up(known):
    Path("chosen").write_bytes(b"\xef\xbb\xbf4 0\r\n\r\n  0 1 \r\n2 2\n2 3")
    options = ["-simpoints", "chosen", "-interval", "30", "-warmup", "7"]
    assert "7 instructions of warm-up, then 9" in post(known, *options).stderr
    post(known, "-champsim", *options)
    lines, records = instructions(known), read_champsim(output(known, "-champsim"))
    assert len(os.listdir()) == 7
    for number, first, end in (0, 0, 30), (2, 53, 90), (4, 113, 129):
        assert instructions(f"output.interval{number}.nrm2") == lines[first:end]
        cut = read_champsim(lzma.open(f"output.interval{number}.champsimtrace.xz").read())
        assert len(cut) == end - first and cut[:-1] == records[first:end - 1]
    assert os.stat("output.interval2.nrm2").st_mode & 0o777 == 0o600
    assert stats("output.interval2.nrm2")["gap_reasons"]["skipped"]["missing"] == 53


@pytest.mark.parametrize("text, words", [
    ("0.25 0\n", "not its weights"), ("\n", "names no interval"),
    ("0 0\n5 1\n", "ends in interval 4"), ("18446744073709551615 0", "ends in interval"),
    ("0 0\n" * 100001, "more than 100000")],
    ids=["weights", "empty", "past the end", "huge", "too many"])
def test_unusable_simpoints_write_nothing(known, text, words):
    Path("chosen").write_text(text)
    assert words in post(known, "-simpoints", "chosen", "-interval", "30", status=2).stderr
    assert os.listdir() == ["chosen"]


def test_each_thread_gets_a_file():
    script = Script().insn(0x1000, "90").task(7, 8).insn(0x2000, "90").task(7, 7)
    trace = script.gap(traces.GAP_OFF).insn(0x1001, "90").write()
    assert "runs across: 1" in post(trace, "-din").stderr
    assert Path("output.din").read_text() == "i 1000 1\ni 1001 1\n"
    assert Path("output.8.din").read_text() == "i 2000 1\n"
    assert "-tid 7" in post(trace, "-din", "-o", "-", status=2).stderr
    assert output(trace, "-din", "-tid", "8") == b"i 2000 1\n"


def test_bbv_and_simpoints_take_the_busiest_thread():
    script = Script().insn(0x1000, "90").task(8, 8)
    for offset in range(6):
        script.insn(0x2000 + offset, "90")
    post(script.write(), "-bbv", "-interval", 3)
    assert vectors(Path("output.bb").read_text()) == [{1: 3}, {1: 3}]
    assert Path("output.7.bb").exists()
    Path("chosen").write_text("1 0\n")
    assert output("script.nrm2", "-din", "-simpoints", "chosen", "-interval", 3).startswith(
        b"i 2003 1\n")


def test_each_window_gets_a_file(known, tmp_path):
    trace = record(tmp_path, known_program(10), "--skip", 5, "--count", 20, "--every", 50)
    assert "runs across" not in post(trace, "-champsim", "-o", "t.trace").stderr
    addresses = [line.address for line in instructions(known)]
    for number in range(3):
        found = read_champsim(Path(f"t.window{number}.trace").read_bytes())
        assert [r.address for r in found] == addresses[5 + 50 * number:][:20]
    assert "-skip 20 -count 20" in post(trace, "-din", "-o", "-", status=2).stderr
    assert output(trace, "-din", "-skip", 20, "-count", 20).count(b"i ") == 20
