# SPDX-License-Identifier: MIT
"""post -diff, on real runs under ASLR."""
import json
import os
import platform
from pathlib import Path

import pytest

from collecting import PERFUTIL
from harness import POST, SUBJECTS, SWTRACE, instructions, run, stats, subject
from post_traces import Script
from viewing import phases

RIGHT, WRONG = "correct horse 42", "dorrect horse 42"
IS_X86 = platform.machine() == "x86_64"
ENGINES = ["ptrace", "fast"] if IS_X86 else ["ptrace"]
needs_x86 = pytest.mark.skipif(not IS_X86, reason="the subject uses x86-64 instructions")
needs_avx512 = pytest.mark.skipif("avx512bw" not in Path("/proc/cpuinfo").read_text(),
                                  reason="the CPU has no AVX-512")


def line_of(words):
    lines = (SUBJECTS / "diff/secret.c").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f"/* {words} */" in line)


def record(path, function, secret, *options, program=None):
    program = program or subject("diff/secret.c", "-lsodium", "-Wl,-z,now")
    run(SWTRACE, "run", "-o", path, *(options or ("--function", function)), "--", program,
        function, secret)


def record_both(function, *options, secrets=(RIGHT, WRONG)):
    for path, secret in zip("ab", secrets):
        record(path, function, secret, "--function", function, *options)


def diff(*options, status):
    return run(POST, "-r", "a", "-diff", "b", *options, status=status)


def verdict(*options, status):
    return json.loads(diff("-json", *options, status=status).stdout)


def own_line(site):
    """The line in the subject, also for code that was inlined from a header."""
    return [site, *site["inlined_into"]][-1]["line"]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("function, kind, place", [
    ("early_exit", "branch", None),
    ("table", "address", "secret+"),
    ("late_round", "address", "secret+"),
    ("bss_pages", "address", "secret+"),
    ("heap_table", "address", "[heap]+"),
    ("mapped_pages", "address", "[anonymous]+0x63000"),
    ("twin_mappings", "address", "[anonymous]+"),
    ("stack_table", "address", "[stack]-"),
    ("prefetch", "address", "prefetches secret+"),
    pytest.param("flush", "address", "flushes secret+", marks=needs_x86),
    pytest.param("copy_length", "address", "reads 99 bytes", marks=needs_x86),
    pytest.param("avx512_gather", "address", "secret+", marks=needs_avx512),
])
def test_a_leak_is_found_at_its_line(engine, function, kind, place):
    record_both(function, "--engine", engine)
    [difference] = verdict(status=1)["differences"]
    assert (difference["kind"], difference["site"]["function"]) == (kind, function)
    assert own_line(difference["site"]) == line_of(f"leak: {function}")
    assert not place or place in difference["a"]["access"]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("function", [
    "constant", "realigned", "sodium", pytest.param("avx512", marks=needs_avx512)])
def test_constant_time_code_passes(engine, function):
    record_both(function, "--engine", engine)
    result = verdict(status=0)
    assert result["same"] and result["data_compared"] and result["notes"] == []
    assert result["equal_instructions"] == stats("a")["instructions"] > 10


@pytest.mark.parametrize("function", ["realigned", "stack_table", "library_copies"])
def test_equal_runs_are_equal_wherever_the_stack_starts(function):
    """A longer environment moves the stack and the arguments, also where ASLR is off."""
    program = subject("diff/secret.c", "-lsodium", "-Wl,-z,now")
    record("a", function, RIGHT)
    for shift in range(4):
        run(SWTRACE, "run", "-o", "b", "--function", function, "--", program, function, RIGHT,
            env={**os.environ, "PAD": "x" * 16 * shift})
        assert "Same: " in diff(status=0).stdout


@pytest.mark.parametrize("whole", [False, True], ids=["function", "whole"])
@pytest.mark.parametrize("function", ["long_memcmp", "long_strcmp", "table", "prefetch"])
@pytest.mark.parametrize("pairs", [2, pytest.param(25, marks=pytest.mark.slow)])
def test_no_verdict_is_wrong(pairs, function, whole):
    """In all, the slow runs compare 200 equal pairs and 200 leaking ones, each under new ASLR."""
    options = ("--engine", ENGINES[-1]) + (() if whole else ("--function", function))
    for _ in range(pairs):
        record("a", function, RIGHT, *options)
        record("b", function, RIGHT, *options)
        assert verdict(status=0)["equal_instructions"] == stats("a")["instructions"]
        record("b", function, WRONG, *options)
        [difference] = verdict(status=1)["differences"]
        assert function in (site["function"]
                            for site in (difference["site"], *difference["callers"]))


def test_bytes_past_the_end_of_a_string_make_no_difference():
    for _ in range(5):
        record_both("short_strcmp")
        diff(status=0)


@pytest.mark.parametrize("code, other, status", [
    ("62f17d2a740e", (0x8000, 9), 0), ("62f17d2a740e", (0x8020, 4), 1),
    ("62e17f2a6f16", (0x8000, 9), 1)], ids=["compare", "compare elsewhere", "load"])
def test_only_the_mask_of_a_comparison_may_differ(code, other, status):
    for path, access in ("a", (0x8000, 4)), ("b", other):
        Script().module("/opt/x", 0x1000, {0x1000: "f"}).insn(0x1000, code, ("r", *access)).write(
            path)
    diff(status=status)


def test_a_page_of_a_mapping_is_compared_with_several_threads_too():
    for path, secret in zip("ab", (RIGHT, WRONG)):
        record(path, "threaded", secret, "--function", "in_thread")
    assert [found["site"]["function"] for found in verdict("-all", status=1)["differences"]] == [
        "table", "mapped_pages"]


def test_a_prefetch_is_no_load():
    record("a", "prefetch", RIGHT)
    assert [access.kind for insn in instructions("a") for access in insn.accesses
            if access.kind != "r"] == ["p"]


def test_the_c_library_s_early_exit_is_found():
    record_both("library_compare")
    [difference] = verdict(status=1)["differences"]
    assert "libc" in difference["site"]["module"]
    assert difference["callers"][-1]["function"] == "library_compare"


@needs_x86
def test_two_engines_agree():
    record("a", "every_leak", RIGHT, "--function", "every_leak", "--engine", "ptrace")
    record("b", "every_leak", RIGHT, "--function", "every_leak", "--engine", "fast")
    assert verdict(status=0)["equal_instructions"] == stats("a")["instructions"]


@needs_x86
def test_traces_that_are_cut_into_other_blocks_differ_at_the_same_place():
    found = []
    for engines in (("ptrace", "ptrace"), ("ptrace", "fast"), ("fast", "ptrace")):
        for path, secret, engine in zip("ab", (RIGHT, WRONG), engines):
            record(path, "late_round", secret, "--function", "late_round", "--engine", engine)
        result = verdict("-all", status=1)
        [difference] = result["differences"]
        assert (difference["count"], result["equal_instructions"]) == (
            1, stats("a")["instructions"] - 1)
        found.append(difference["a"]["position"])
    assert found[0] == found[1] == found[2] > 2990 * 10


def test_the_text_has_the_line_the_stack_and_the_instructions_before():
    record_both("every_leak")
    text = diff(status=1).stdout
    stack, before = text.split("Call stack:")[1].split("Instructions up to it:")
    assert "First difference: a branch goes another way" in text
    assert "if (secret[i] != password[i])" in text
    assert [line.split()[0].split("+")[0] for line in stack.strip().splitlines()] == [
        "early_exit", "every_leak"]
    assert f"secret.c:{line_of('calls early_exit')}" in stack
    assert "> early_exit+" in before and "every_leak+" in before


def test_positions_are_those_of_the_listing():
    record_both("every_leak")
    for difference in verdict("-all", "-context", 3, status=1)["differences"]:
        site = difference["site"]
        for side in "ab":
            [listed] = instructions(side, "-skip", difference[side]["position"], "-count", 1)
            assert listed.symbol == f"{site['function']}+{site['offset']:#x}"
        assert len(difference["before"]) == 4 and difference["before"][-1] == site


def test_all_lists_every_site_once_with_its_count():
    record_both("every_leak", secrets=(RIGHT, "dorrect horse 53"))
    result = verdict("-all", status=1)
    assert [(found["site"]["function"], found["count"]) for found in result["differences"]] == [
        ("early_exit", 1), ("table", 3), ("heap_table", 1)]
    assert [found["callers"][0]["function"] for found in result["differences"]] == [
        "every_leak"] * 3
    assert "were not compared" in result["notes"][0]


def test_a_late_difference_in_a_hot_loop_is_not_passed_over():
    record_both("table", secrets=(RIGHT, "correct horse 43"))
    [difference] = verdict(status=1)["differences"]
    assert difference["a"]["position"] > stats("a")["instructions"] - 10


def test_threads_are_paired_in_order():
    for path, secret in zip("abc", (RIGHT, WRONG, RIGHT)):
        record(path, "threaded", secret, "--function", "in_thread")
    [difference] = verdict(status=1)["differences"]
    assert [site["function"] for site in (difference["site"], *difference["callers"])] == [
        "table", "in_thread"]
    run(POST, "-r", "a", "-diff", "c")
    diff("-tid", difference["a"]["tid"], status=1)


@pytest.mark.slow
def test_a_whole_program_equals_itself_from_the_loader_on():
    run(SWTRACE, "run", "-o", "a", "--", phases(), 2)
    for _ in range(5):
        run(SWTRACE, "run", "-o", "b", "--", phases(), 2)
        assert verdict(status=0)["equal_instructions"] == stats("a")["instructions"]


def test_skip_and_count_apply_to_both():
    for path in "ab":
        record_rounds(path, 20)
    assert verdict(status=0)["equal_instructions"] > 50000
    assert verdict("-skip", 30000, "-count", 1000, status=0)["equal_instructions"] == 1000


def test_a_run_that_ends_early():
    record("a", "constant", RIGHT)
    record("b", "constant", RIGHT, "--function", "constant", "--count", 40)
    [difference] = verdict(status=1)["differences"]
    assert (difference["kind"], difference["b"]["next"]) == ("end", None)
    assert difference["a"]["position"] == 39


def test_what_was_not_compared_is_said():
    record_both("table", "--no-data")
    assert "data addresses were not compared" in diff(status=0).stdout
    record_both("table")
    assert not verdict("-branches", status=0)["data_compared"]


@pytest.mark.parametrize("options, words", [
    (["-skip", "1M"], "no instructions are left"),
    (["-all", "-fail-above", "1"], "run post once for each"),
    (["-fail-above", "much"], "much"),
    (["-focus", "absent"], "absent"),
    (["-flamegraph", "no/folder/page.html"], "no/folder"),
])
def test_trouble_is_status_2(options, words):
    record_both("constant")
    assert words in diff(*options, status=2).stderr


def test_a_missing_or_damaged_trace_never_passes():
    record_both("constant")
    whole = Path("b").read_bytes()
    Path("b").write_bytes(whole[:-20])
    assert "warning" in diff(status=3).stderr
    assert not verdict(status=3)["passed"]
    Path("b").unlink()
    assert "b" in diff(status=2).stderr


@pytest.mark.parametrize("first, second", [("libz.so.1.2", "libz.so.1.3"), ("libz.so", "libz.so.1"),
                                           ("quick.sort", "merge.sort")])
def test_a_renamed_program_or_a_newer_library_keeps_its_functions(first, second):
    for path, module in ("a", first), ("b", second):
        Script().module(f"/opt/{module}", 0x1000, {0x1000: "work"}).insn(0x1000, "90").write(path)
    assert verdict("-by-function", status=0)["functions"] == []


def record_rounds(path, rounds, program=None):
    run(SWTRACE, "run", "-o", path, "--function", "work", "--", program or phases(), rounds)
    return {entry["name"]: entry["instructions"]
            for entry in stats(path, "-top", 100)["top_functions"]}


def test_by_function_gives_exact_counts_and_fail_above_judges_the_total():
    before, after = record_rounds("a", 10), record_rounds("b", 11)
    growth = 100 * (sum(after.values()) / sum(before.values()) - 1)
    result = verdict("-by-function", status=1)
    rows = {row["name"]: row for row in result["functions"]}
    assert result["change_percent"] == pytest.approx(growth)
    assert {name: row["self"] for name, row in rows.items()
            if name != "work" and any(row["self"])} == {
        name: [before[name], after[name]] for name in before if before[name] != after[name]}
    assert rows["store_cell"]["calls"] == [11 * 256, 12 * 256]
    assert "Failed" in diff("-fail-above", f"{growth - 0.01}%", status=1).stdout
    assert "Passed" in diff("-fail-above", growth + 0.01, status=0).stdout
    run(POST, "-r", "b", "-diff", "a", "-fail-above", 0)
    assert "No function changed" in run(POST, "-r", "a", "-diff", "a", "-by-function").stdout
    assert verdict("-focus", "ask_kernel", status=0)["total"][0] < 100


def gate(how, amounts, status):
    for path, amount in zip("ab", amounts):
        run(SWTRACE, "run", "-o", path, "--", subject("diff/gate.c"), how, amount)
    return verdict("-fail-above", 1, status=status)


@needs_x86
def test_fail_above_sees_the_bytes_of_a_string_instruction():
    result = gate("copy", (16384, 262144), status=1)
    assert result["total"][1] - result["total"][0] == pytest.approx(200 * 15 * 1024, abs=500)
    assert result["functions"][0]["name"] == "main"


@needs_x86
@pytest.mark.parametrize("how", ["pause", "spin", "lock", "yield"])
def test_fail_above_does_not_count_waiting(how):
    result = gate(how, (1, 60), status=0)
    assert abs(result["change_percent"]) < 1 and result["waiting"][1] > 0
    assert stats("b")["instructions"] + result["strings"][1] == (
        result["total"][1] + result["waiting"][1])


@needs_x86
def test_a_loop_that_stores_nothing_can_still_be_work():
    assert gate("count", (100000, 200000), status=1)["waiting"] == [0, 0]


def test_two_builds_are_compared_by_function_unasked():
    slow = subject("viewer/phases.c", "-O0", PERFUTIL)
    before, after = record_rounds("a", 10), record_rounds("b", 10, slow)
    text = diff(status=1).stdout
    assert "different builds" in text
    [row] = (line.split() for line in text.splitlines() if line.endswith("sum_cells (phases)"))
    assert row[:3] == [str(before["sum_cells"]), str(after["sum_cells"]),
                       f"+{after['sum_cells'] - before['sum_cells']}"]


def test_two_profiles_are_compared_by_time():
    for path, rounds in (("a", 20000), ("b", 300000)):
        run(SWTRACE, "profile", "-o", path, "--", phases(), rounds)
    result = verdict("-fail-above", 50, status=1)
    assert result["unit"] == "nanoseconds"
    assert result["functions"][0]["name"] in ("sum_cells", "store_cell", "fill_cells")
    assert "swtrace run" in diff("-all", status=2).stderr
    record_rounds("b", 1)
    assert "record both in the same way" in diff(status=2).stderr
