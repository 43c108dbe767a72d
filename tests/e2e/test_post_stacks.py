# SPDX-License-Identifier: MIT
"""Call stacks of instruction traces, as -folded prints them."""
import pytest

import post_traces as traces
from harness import instructions, stats, subject
from post_traces import Script, folded, post, record, system_call_script

NAMES = {0x1000: "a", 0x1100: "b", 0x1200: "c", 0x1300: "b.cold", 0x1400: "handler"}
BUILDS = {
    "static": ["-static"],
    "lazy": ["-Wl,-z,lazy"],
    "thunks": ["-static", "-mindirect-branch=thunk", "-mfunction-return=thunk",
               "-fcf-protection=none"],
    "inline thunks": ["-static", "-mindirect-branch=thunk-inline", "-mfunction-return=thunk-inline",
                      "-fcf-protection=none"],
}


def script():
    return Script().module("/bin/demo", 0x1000, NAMES)


@pytest.mark.parametrize("engine, build", [("ptrace", "static")] + [("fast", b) for b in BUILDS])
def test_stacks_survive_every_kind_of_transfer(tmp_path, engine, build):
    program = subject("post/stacks.cc", "-O2", *BUILDS[build])
    trace = record(tmp_path, program, "--engine", engine, "--function", "cases")
    stacks = folded(trace)
    assert sum(stacks.values()) == stats(trace)["instructions"]
    marked = {stack for stack in stacks if ";mark_" in stack}
    in_handler = {stack for stack in marked if stack.endswith("mark_handler")}
    in_child = {stack for stack in marked if stack.endswith("forks;mark_child")}
    assert len(in_child) == 1 and marked - in_handler - in_child == {
        "cases;mark_tail", "cases;by_pointer;mark_pointer", "cases;jumps;mark_longjmp",
        "cases;recurse;recurse;mark_recursion", "cases;catcher;guarded;mark_destructor",
        "cases;catcher;mark_catch", "cases;signals;mark_after_signal",
        "cases;signals;mark_siglongjmp", "cases;switches;mark_coroutine", "cases;mark_end"}
    assert [stack.replace("__kill", "kill") for stack in in_handler] == [
        "cases;signals;kill;handler;mark_handler"]
    assert not any("thunk" in stack or ".cold" in stack or "@plt;" in stack for stack in stacks)


def test_kernel_code_hangs_below_its_system_call():
    assert folded(system_call_script().write()) == {
        "main": 3, "main;getpid@plt": 1, "main;getpid": 2, "main;getpid;entry": 5,
        "main;getpid;entry;helper": 3}


def test_a_fault_between_a_call_and_its_target():
    code = script().module("[kernel]", traces.KERNEL_TEXT, {traces.KERNEL_TEXT: "fault"}, kind=3)
    code.call(0x1000, 0x1100).transition(traces.FAULT, 14).insn(traces.KERNEL_TEXT, "48cf")
    assert folded(code.insn(0x1100, "c3").insn(0x1005, "90").write()) == {
        "a": 2, "a;fault": 1, "a;b": 1}


def test_a_signal_between_a_call_and_its_target():
    code = script().call(0x1000, 0x1100).transition(traces.SIGNAL, 10, 0x1100).insn(0x1400, "0f05")
    code.transition(traces.SIGNAL_RETURN).insn(0x1100, "c3").insn(0x1005, "90")
    assert folded(code.write()) == {"a": 2, "a;handler": 1, "a;b": 1}


def test_callers_from_before_the_trace_are_found():
    code = script().insn(0x1210, "c3").insn(0x1110, "c3").call(0x1010, 0x1200).insn(0x1200, "90")
    code.gap(traces.GAP_SKIPPED, 9).insn(0x1210, "c3").insn(0x1110, "90")
    assert folded(code.write()) == {"a;b;c": 1, "a;b": 1, "a": 1, "a;c": 1, "b;c": 1, "b": 1}


def test_a_child_starts_with_its_parents_stack():
    code = script().call(0x1000, 0x1100).insn(0x1100, "0f05").add("event", 2, 1, 9, 0)
    code.task(9, 9).call(0x1102, 0x1200).insn(0x1200, "90")
    assert folded(code.write()) == {"a": 1, "a;b": 2, "a;b;c": 1}


def test_a_cold_part_is_its_function():
    code = script().call(0x1000, 0x1100).jump(0x1100, 0x1300).call(0x1300, 0x1200)
    code.insn(0x1200, "c3").jump(0x1305, 0x1110).insn(0x1110, "c3").insn(0x1005, "90")
    assert folded(code.write()) == {"a": 2, "a;b": 4, "a;b;c": 1}


def test_depth_is_bounded_and_recovers():
    code = script().call(0x1000, 0x1100)
    for _ in range(1500):
        code.call(0x1100, 0x1100)
    code.insn(0x1100, "c3")
    for _ in range(1500):
        code.insn(0x1105, "c3")
    trace = code.call(0x1005, 0x1200).insn(0x1200, "90").write()
    stacks = folded(trace)
    assert max(stack.count(";") + 1 for stack in stacks) == 1024 and stacks["a;c"] == 1
    assert "deeper than 1024" in post(trace, "-folded").stderr


def test_a_selection_that_starts_in_mid_stack(tmp_path):
    trace = record(tmp_path, traces.known_program(3), "--engine", "fast")
    assert instructions(trace)[4].symbol.startswith("direct")
    assert folded(trace, "-skip", "4", "-count", "5") == {
        "_start;direct": 2, "_start": 2, "_start;indirect": 1}
