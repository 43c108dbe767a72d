# SPDX-License-Identifier: MIT
"""-drmemtrace, -gem5 and -dram. DRRUN and DRAMSIM3 may name readers; see simulators.md."""
import gzip
import json
import re
import struct
from collections import Counter, OrderedDict
from pathlib import Path

import pytest

import post_traces as traces
from harness import ROOT, SWTRACE, instructions, peer, run, stats, subject
from post_traces import Script, post, record

READ, WRITE, PREFETCH, WRITE_PREFETCH, FLUSH, THREAD, MARKER, REPETITION, ENCODING = (
    0, 1, 2, 8, 20, 22, 28, 29, 47)
FETCHES = {10, 11, 12, 14, 15, 16, 48, 49}
SIGNAL, SIGNAL_RETURN, WINDOW, SYSCALL = 0, 1, 14, 25


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    return record(tmp_path_factory.mktemp("awkward"), subject("post/shapes.c", "-static"))


def read_drmemtrace(folder="output.drmemtrace"):
    """Each thread's entries: type, size and value."""
    files = [list(struct.iter_unpack("<HHQ", gzip.decompress(path.read_bytes())))
             for path in Path(folder).iterdir()]
    return {next(value for kind, _, value in entries if kind == THREAD): entries
            for entries in files}


def fetches(entries):
    """Each instruction's address, bytes, and the bytes that it read and wrote."""
    found, encodings, encoding = [], {}, b""
    for kind, size, value in entries:
        if kind == ENCODING:
            encoding += value.to_bytes(8, "little")[:size]
        elif kind in FETCHES:
            encodings[value], encoding = encoding or encodings[value], b""
            found.append((value, encodings[value].hex(), set()))
        elif kind in (READ, WRITE):
            found[-1][2].update(("rw"[kind], at) for at in range(value, value + size))
    return found


def test_drmemtrace_holds_what_the_listing_shows(awkward):
    post(awkward, "-drmemtrace")
    threads, listed = read_drmemtrace(), instructions(awkward)
    assert len(threads) == 2
    for tid, entries in threads.items():
        own = (insn for insn in listed if insn.tid == tid)
        for (address, code, touched), insn in zip(fetches(entries), own, strict=True):
            active = {(kind, at) for kind, start, size in insn.accesses
                      for at in range(start, start + size) if kind in "rw"}
            assert (address, code) == (insn.address, insn.bytes)
            if re.search(r"\(.*\{%k", insn.text):
                assert touched >= active and len(touched) in (16, 32, 64)
            else:
                assert touched == active
    kinds = Counter((kind, size) if kind == MARKER else kind
                    for entries in threads.values() for kind, size, _ in entries)
    assert (kinds[MARKER, SIGNAL], kinds[MARKER, SIGNAL_RETURN], kinds[MARKER, WINDOW]) == (4, 3, 2)
    assert kinds[MARKER, SYSCALL] == sum(insn.text == "syscall" for insn in listed)
    assert (kinds[WRITE_PREFETCH], kinds[FLUSH]) == (1, 1) and kinds[PREFETCH]


def test_drmemtrace_repeats_a_string_instruction_in_its_direction(awkward):
    post(awkward, "-drmemtrace")
    listed = instructions(awkward)
    downward = next(listed[i + 1] for i, insn in enumerate(listed) if insn.text == "std")
    target = downward.accesses[-1].address
    entries = read_drmemtrace()[downward.tid]
    first = entries.index((WRITE, 8, target + 16), entries.index((10, 1, downward.address - 1)))
    assert entries[first + 1:first + 7:3] == [(REPETITION, 3, downward.address)] * 2
    assert entries[first + 3:first + 7:3] == [(WRITE, 8, target + 8), (WRITE, 8, target)]


def test_drmemtrace_replaces_an_earlier_export_and_nothing_else(awkward):
    post(awkward, "-drmemtrace")
    post(awkward, "-drmemtrace", "-tid", instructions(awkward, "-count", 1)[0].tid)
    assert len(read_drmemtrace()) == 1
    Path("output.drmemtrace/notes").write_text("mine")
    assert "holds notes" in post(awkward, "-drmemtrace", status=2).stderr
    assert len(list(Path("output.drmemtrace").iterdir())) == 2


def test_drmemtrace_refuses_power():
    trace = Script(traces.PPC64LE).module("/demo", 0x1000, {}).insn(0x1000, "00000060").write()
    assert "use -champsim" in post(trace, "-drmemtrace", status=2).stderr


def dynamorio(tool):
    return run(peer("DRRUN"), "-t", "drcachesim", "-indir", "output.drmemtrace", "-tool",
               tool).stderr


@pytest.mark.parametrize("how", [
    "--engine ptrace -- AWKWARD", "-- AWKWARD", "--function handle -- AWKWARD", "-- env gzip -V",
    "--count 999 --every 5000 -- sort /etc/passwd", "driver"])
def test_dynamorio_accepts_it(how):
    peer("DRRUN")
    trace = ROOT / "tests/released/format-1/driver.nrm2" if how == "driver" else "swtrace.nrm2"
    if how != "driver":
        program = subject("post/shapes.c", "-static")
        run(SWTRACE, "run", *how.replace("AWKWARD", str(program)).split())
    left_out = re.search(r"kernel instructions.*: (\d+)", post(trace, "-drmemtrace").stderr)
    assert "Trace invariant checks passed" in dynamorio("invariant_checker")
    fetched = re.search(r"(\d+) total \(fetched\) instructions", dynamorio("basic_counts"))
    assert int(fetched[1]) == stats(trace)["instructions"] - int(left_out[1] if left_out else 0)


def read_packets(path):
    """gem5's header and packets, each as a dictionary by field number."""
    data, at = gzip.decompress(Path(path).read_bytes()), 4
    assert data[:4] == b"gem5"

    def number():
        nonlocal at
        value = shift = 0
        while True:
            value, shift, at = value | (data[at] & 127) << shift, shift + 7, at + 1
            if data[at - 1] < 128:
                return value

    while at < len(data):
        end, fields = number() + at, {}
        while at < end:
            key, value = number(), number()
            if key & 7 == 2:
                value, at = data[at:at + value], at + value
            fields[key >> 3] = value
        yield fields


def in_lines(address, size):
    """The parts of an access that each lie in one line."""
    cuts = [address, *range(address + 64 & ~63, address + size, 64), address + size]
    return [(start, end - start) for start, end in zip(cuts, cuts[1:])]


def physical(frames, address):
    return frames.setdefault(address >> 12, len(frames)) << 12 | address & 4095


def test_gem5_has_each_access_in_a_compact_memory(awkward):
    listed, frames = instructions(awkward), {}
    main = [insn for insn in listed if insn.tid == listed[0].tid]
    done = post(awkward, "-gem5", "-tid", listed[0].tid)
    header, *packets = read_packets("output.gem5.gz")
    assert header == {1: b"pitrace", 3: 10**12}
    assert packets == [
        {1: 500 * index, 2: 1 if access.kind == "r" else 4, 3: physical(frames, start), 4: size,
         7: insn.address}
        for index, insn in enumerate(main) for access in insn.accesses if access.kind in "rw"
        for start, size in in_lines(access.address, access.size)]
    assert f"span {4 * len(frames)} KiB" in done.stderr


def requests_behind_a_cache(listed, set_count, ways):
    sets, frames = [OrderedDict() for _ in range(set_count)], {}
    for index, insn in enumerate(listed):
        for kind, address, size in [("r", insn.address, len(insn.bytes) // 2), *insn.accesses]:
            for start, _ in in_lines(address, size) if kind in "rw" else []:
                line = physical(frames, start) & ~63
                dirty = sets[line // 64 % set_count]
                if line not in dirty:
                    oldest, was_dirty = dirty.popitem(False) if len(dirty) == ways else (0, False)
                    yield from [(oldest, True, index)] * was_dirty + [(line, False, index)]
                dirty[line] = dirty.pop(line, False) or kind == "w"


def test_dram_has_the_misses_and_write_backs_of_the_cache(awkward):
    wanted = list(requests_behind_a_cache(instructions(awkward), 16, 4))
    assert sum(write for _, write, _ in wanted) > 50
    assert post(awkward, "-dram", "-LL", "4K,4,64", "-o", "-").stdout.splitlines() == [
        f"{line:#x} {'WRITE' if write else 'READ'} {index // 2}" for line, write, index in wanted]
    post(awkward, "-dram", "-ramulator", "-LL", "4K,4,64")
    assert Path("output.dram").read_text().splitlines() == [
        f"{'ST' if write else 'LD'} {line:#x}" for line, write, _ in wanted]


def test_dramsim3_serves_each_request(awkward):
    checkout = Path(peer("DRAMSIM3"))
    post(awkward, "-dram", "-LL", "4K,4,64")
    kinds = Counter(line.split()[1] for line in Path("output.dram").read_text().splitlines())
    run(checkout / "dramsim3main.out", checkout / "configs/DDR4_8Gb_x8_3200.ini", "-c", 60000, "-t",
        "output.dram")
    served = json.loads(Path("dramsim3.json").read_text())["0"]
    # It takes its last line twice.
    assert served["num_reads_done"] - kinds["READ"] in (0, 1)
    assert served["num_writes_done"] == kinds["WRITE"]
