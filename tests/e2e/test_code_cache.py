# SPDX-License-Identifier: MIT
"""What only the fast engine does: leaving the cache anywhere, hot paths, counting, running out."""
import filecmp
import os
import random
import shutil
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest

import differential
from harness import POST, ROOT, instructions, run, stats, subject
from tracing import Trace, assert_same_steps, bare_environment, record

PAGE = 4096
MOST_SIGNALS = 1500


def make_code_writable(program):
    """Writable code is compared with its translation each time that it runs."""
    image = bytearray(program.read_bytes())
    first, = struct.unpack_from("Q", image, 32)
    size, count = struct.unpack_from("HH", image, 54)
    for header in range(first, first + size * count, size):
        if image[header + 4] & 1:
            image[header + 4] |= 2
    program.write_bytes(image)


def branchy():
    flags = "-static", "-nostdlib", "-fno-stack-protector", "-mno-red-zone"
    return Path(shutil.copy(subject("cache/branchy.c", *flags), ".")).resolve()


def children_of(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return " ".join(path.read_text() for path in lists).split()


def has_started(parent, program):
    try:
        return any(status_field(pid, "Name") == program.name for pid in children_of(parent))
    except OSError:
        return False


def record_pestered(program, *options, output):
    """An ignored signal stops a traced thread all the same, at whatever instruction it is."""
    with open("pestered.out", "w+b") as printed, subprocess.Popen(
            ["swtrace", "run", "--engine", "fast", "-o", output, *options, "--", program],
            stdout=printed, env=bare_environment(), start_new_session=True) as tracing:
        while tracing.poll() is None and not has_started(tracing.pid, program):
            time.sleep(0.001)
        for _ in range(MOST_SIGNALS):
            if tracing.poll() is not None:
                break
            os.killpg(tracing.pid, signal.SIGURG)
            time.sleep(random.uniform(0, 0.0003))
        assert tracing.wait(240) == 0
        printed.seek(0)
        return printed.read()


def steps(trace, *options):
    return [(insn.address, insn.bytes, insn.accesses) for insn in instructions(trace, *options)]


@pytest.mark.parametrize("writable", [False, True], ids=["fixed", "writable"])
@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow)
                                          for seed in range(2, 30))])
def test_stops_anywhere_change_nothing(seed, writable, tmp_path):
    program = differential.build(tmp_path, seed, pieces=25, rounds=2500)
    state = run(program, text=False).stdout
    record("fast", program, output="calm", text=False)
    if writable:
        make_code_writable(program)
    assert record_pestered(program, output="pestered") == state
    for trace in ("calm", "pestered"):
        run(POST, "-r", trace, "-din", "-o", f"{trace}.din")
    assert os.path.getsize("calm.din") > 1_000_000
    assert filecmp.cmp("calm.din", "pestered.din", shallow=False)


def test_hot_paths_and_counting_agree_with_cold_code():
    """After a skip, code is translated afresh; in the whole trace it has long been hot."""
    program = branchy()
    record("fast", program, output="whole")
    skip = stats("whole")["instructions"] - 5000
    assert skip > 20_000_000
    record_pestered(program, "--skip", str(skip), output="end")
    assert_same_steps(steps("whole", "-skip", skip), steps("end"), "the last instructions")


@pytest.mark.parametrize("writable", [False, True], ids=["fixed", "writable"])
def test_stops_in_busy_code_change_nothing(writable):
    program = branchy()
    record("fast", program, output="calm")
    if writable:
        make_code_writable(program)
    record_pestered(program, output="pestered")
    run(POST, "-r", "calm", "-diff", "pestered")
    assert stats("calm")["instructions"] == stats("pestered")["instructions"]


@pytest.mark.parametrize("what", ["addresses", "threads", "file", "dispatch",
                                  pytest.param("code", marks=pytest.mark.slow)])
def test_crowded_cache(what):
    program = subject("cache/crowding.c", "-pie", "-fPIE")
    assert record("fast", program, what).stdout == run(program, what).stdout
    summary = stats("swtrace.nrm2")
    assert summary["complete"] and not summary["gaps"]


def test_no_cache_is_put_where_another_thread_s_call_is_at_work():
    program = subject("cache/crowding.c", "-pie", "-fPIE")
    if run(program, "clearing", status=None).returncode == 77:
        pytest.skip("this kernel offers no userfaultfd")
    done = record("fast", program, "clearing")
    assert done.stdout == "empty\n" and "single-stepped" not in done.stderr


def test_code_at_the_addresses_of_a_former_cache_has_its_mapping():
    record("fast", subject("cache/crowding.c", "-pie", "-fPIE"), "squatting",
           options=("--function", "run_code_at_addresses"))
    assert sum(insn.module == "[anon]" for insn in instructions("swtrace.nrm2")) == 64


@pytest.mark.parametrize("count", ["30k", "1M", "10M", "1G"])
def test_exit_while_threads_run_or_are_released(count):
    program = subject("cache/crowding.c", "-static")
    assert record("fast", program, "quit", options=("--count", count)).stdout == "quitting\n"
    assert stats("swtrace.nrm2")["complete"]


def vandal():
    return subject("cache/vandal.c", f"-I{ROOT}")


@pytest.mark.parametrize("options", [(), ("--count", "700", "--every", "900")],
                         ids=["whole", "windows"])
def test_records_that_the_program_overwrites_are_a_gap(options):
    assert record("fast", vandal(), "records", options=options).stdout == "found\ndone\n"
    summary = stats("swtrace.nrm2")
    assert summary["complete"] and set(summary["gap_reasons"]) <= {"corrupt-buffer", "skipped"}
    assert options or summary["gaps"]


@pytest.mark.parametrize("options", [(), ("--skip", "1G")], ids=["recording", "counting"])
def test_a_program_that_overwrites_its_saved_state_harms_only_itself(options):
    done = record("fast", vandal(), "slots", options=options, status=None)
    assert done.returncode in (0, -signal.SIGSEGV) and done.stdout.startswith("found\n")
    assert stats("swtrace.nrm2")["complete"]


def test_a_program_cannot_write_the_translated_code():
    assert record("fast", vandal(), "code").stdout == "found\ndone\n"
    summary = stats("swtrace.nrm2")
    assert summary["complete"] and not summary["gaps"]


def test_a_file_in_the_place_of_the_cache_is_left_alone():
    Path("precious").write_text("contents")
    with open("precious") as precious:
        done = run(vandal(), "swap", "swtrace", "run", "--engine", "fast", "--count", 100, "true",
                   stdin=precious)
    assert Path("precious").stat().st_size == len("contents")
    assert "could not map the code cache" in done.stderr


def test_many_mappings_are_followed():
    def mark(pages, addresses, protection):
        start, end = (int(address, 16) for address in addresses.split("-"))
        pages.update(dict.fromkeys(range(start, end, PAGE), protection))

    maps = record("fast", subject("cache/crowding.c", "-static"), "mappings").stdout
    real, traced = {}, {}
    for line in maps.splitlines():
        if "/memfd:" not in line and "[stack]" not in line:
            mark(real, line.split()[0], line.split()[1][:3])
    trace = Trace()
    for event in trace.lines:
        if getattr(event, "kind", "") in ("map", "unmap") and "[stack]" not in event.words:
            mark(traced, event.words[0], event.words[1] if event.kind == "map" else None)
    assert {page: access for page, access in traced.items() if access} == real
    assert [insn.bytes for insn in trace.user if insn.module == "[anon]"] == ["c3"]


def status_field(pid, name):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(f"{name}:"))
