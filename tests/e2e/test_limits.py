# SPDX-License-Identifier: MIT
"""The limits of docs/format.md, from both sides, in files written from that page alone."""
import ctypes
import json
import struct
from pathlib import Path

import pytest

from collecting import info, started
from harness import POST, run, subject, wait_for
from profiling import Profile, needs_perf_events

pytestmark = pytest.mark.plain_build  # A sanitizer's shadow memory fits under no cap.

MIB = 1 << 20
MOST_THREADS, MOST_FRAMES, MOST_TEXT = 1048575, 4096, 65535
DEFINITIONS, EVENTS, INDEX, END = 1, 2, 3, 4
INSTRUCTIONS, SAMPLES = 1, 16
# With one arena, the address space in use does not depend on the number of processors.
CAPPED = 'ulimit -v 524288 && ulimit -t 20 && MALLOC_ARENA_MAX=1 exec "$@"'


def checksum(data):
    function = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    function.restype = ctypes.c_uint64
    return function(data, ctypes.c_size_t(len(data)))


def numbers(*values):
    out = bytearray()
    for value in values:
        while value > 127:
            out.append(value & 127 | 128)
            value >>= 7
        out.append(value)
    return bytes(out)


def record(kind, *values, texts=()):
    fields = numbers(*values) + b"".join(text.encode() + b"\0" for text in texts)
    return numbers(kind, len(fields)) + fields


def event(kind, *values):
    return numbers(kind, 0, len(values), *values) + b"\0"


def section(data, size=None):
    frame = run("zstd", "-1", input=data, text=False).stdout if data else b""
    return struct.pack("<II", size or len(data), len(frame)) + frame


def header(kind, payload, task=0, instructions=0, sequence=0):
    fields = struct.pack("<4sIIIQQQQI", b"NRMc", kind, len(payload), task, 1, 1, instructions,
                         checksum(payload), sequence)
    return fields + struct.pack("<I", checksum(fields) & 0xffffffff)


class File:
    """Starts with a thread, a mapping with the function `name`, and a block of one instruction."""

    def __init__(self, capabilities=INSTRUCTIONS, name="main"):
        self.data, self.index = bytearray(b"\x89NRM\r\n\x1a\n\1\0\0\0\xfe\xff\xff\xff"), b""
        self.sequence = 0
        self.define(section(
            record(1, 1, capabilities, 1, 0, 1, 1, texts=["test"] * 4) + record(3, 7, 7) +
            record(5, 0, texts=["/program", ""]) + record(6, 1, 0, 16, 0, 0) +
            record(9, 1, 0, 0, 0, 0, 1, 0, 1, 0, 0x50) + record(7, 1, 1, 0, 16)) +
            section(name.encode() + b"\0"))

    def add(self, kind, payload, **fields):
        head = header(kind, payload, **fields)
        self.last_offset = len(self.data)
        self.index += struct.pack("<Q", len(self.data)) + head
        self.data += head + payload
        return self

    def define(self, payload):
        self.sequence += 1
        return self.add(DEFINITIONS, payload, sequence=self.sequence - 1)

    def execute(self, count, task=1, more=b""):
        """An events chunk in which the block runs `count` times. `more` follows its sections."""
        flow = (b"\x80\x80" + b"\1" * count)[:count]
        sections = (event(1, count, count), flow, b"\1\0\0\0" * min(count, 2), b"", b"")
        return self.add(EVENTS, b"".join(map(section, sections)) + more, task=task,
                        instructions=count)

    def post(self, *options, status):
        """Runs post with 512 MiB of address space and 20 s of processor time."""
        index, start = section(self.index), struct.pack("<Q", len(self.data))
        Path("trace").write_bytes(self.data + header(INDEX, index) + index +
                                  header(END, start) + start)
        return run("sh", "-c", CAPPED, "sh", POST, "-r", "trace", *options, status=status)

    def totals(self, fault=None, at=None):
        done = self.post("-stats", "-json", status=3 if fault else 0)
        assert not fault or f"{fault} at byte {at}" in done.stderr
        return json.loads(done.stdout)


def assert_only_the_last_chunk_is_lost(file):
    at = file.last_offset
    assert file.execute(5).totals("a chunk is damaged", at)["gap_reasons"]["damaged"]


@pytest.mark.parametrize("past", [False, True])
def test_stored_size_of_a_chunk(past):
    bare = File().execute(3)
    room = 32 * MIB - (len(bare.data) - bare.last_offset - 56)
    file = File().execute(3, more=bytes(room + past))
    at = file.last_offset
    totals = file.execute(5).totals("a chunk is damaged" * past, at)
    assert totals["instructions"] == (5 if past else 8)


@pytest.mark.parametrize("size", [32 * MIB, 32 * MIB + 1])
def test_decompressed_size_of_a_chunk(size):
    unknown_record = numbers(99, size - 5) + bytes(size - 5)
    file = File().execute(5).define(section(unknown_record))
    totals = file.totals("a chunk is damaged" * (size > 32 * MIB), file.last_offset)
    assert len(unknown_record) == size and totals["instructions"] == 5


def test_a_chunk_that_claims_gigabytes_gets_no_memory():
    assert_only_the_last_chunk_is_lost(File().add(EVENTS, section(b"x", 0xffffffff), task=1))


def test_blocks_in_a_chunk():
    assert File().execute(2 * MIB).totals()["instructions"] == 2 * MIB
    assert_only_the_last_chunk_is_lost(File().execute(2 * MIB + 1))


@pytest.mark.parametrize("threads", [MOST_THREADS, MOST_THREADS + 1])
def test_threads(threads):
    file = File().define(section(record(3, 8, 8) * (threads - 1)))
    at = file.last_offset
    totals = file.execute(5, task=MOST_THREADS).totals(
        "definitions are missing or past a limit" * (threads > MOST_THREADS), at)
    assert totals["instructions"] == 5


def test_length_of_a_name():
    name = "n" * MOST_TEXT
    assert f"\t{name}+0x0\t" in File(name=name).execute(1).post("-list", status=0).stdout
    totals = File(name=name + "n").execute(1).totals("definitions are missing or past a limit", 16)
    assert totals["instructions"] == 1


def test_more_symbols_than_names_are_damage():
    file = File().define(section(record(7, 2**60, *[1, 0, 16] * 9)) + section(b"one\0"))
    assert "definitions are missing" in file.execute(1).post("-stats", status=3).stderr


def test_names_that_fit_in_no_memory_are_refused():
    file = File()
    names = section(record(7, 500, *[1, 0, 16] * 500)) + section((b"n" * MOST_TEXT + b"\0") * 500)
    for _ in range(1000):
        file.define(names)
    message = file.post("-stats", status=2).stderr
    assert "out of memory" in message and "ulimit -v" in message


@pytest.mark.parametrize("report", ["-folded", "-samples", "-tree", "-list", "-perfetto", "-html"])
def test_a_stack_of_a_million_frames(report):
    file = File(SAMPLES).define(section(record(8, 0, 1, 0, 4) * MIB))
    file.add(EVENTS, section(event(6, MIB, 1000)), task=1).post(report, "-o", "out", status=0)
    text = Path("out").read_text(errors="replace")
    assert text and (report != "-folded" or text.count("main") == MOST_FRAMES)


@needs_perf_events
def test_a_deeper_stack_is_recorded_as_cut():
    with started("swtrace", "profile", "--user-only", "--event", "page-faults", "--period", 1,
                 "--stack-size", 65000, subject("limits/deep.c", "-static")) as profiler:
        wait_for(lambda: int(info().get("samples", 0)) > 300, "more faults than the start takes")
        Path("stop").touch()
        assert profiler.wait(60) == 0
    samples = Profile().under("bottom")
    assert samples and all(MOST_FRAMES - 300 < len(s.frames) <= MOST_FRAMES for s in samples)
    assert "deeper than the format holds" in run(POST, "-tree").stderr
