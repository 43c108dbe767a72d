# SPDX-License-Identifier: MIT
"""Call stacks of instruction traces, as -folded prints them."""
import os
import platform
import re
import shutil
from collections import Counter

import pytest

import post_traces as traces
from harness import BUILD, ROOT, SUBJECTS, SWTRACE, instructions, run, stats, subject
from post_traces import Script, folded, post, record, system_call_script
from tracing import bare_environment, function_of

NAMES = {0x1000: "a", 0x1100: "b", 0x1200: "c", 0x1300: "b.cold", 0x1400: "handler"}
BUILDS = {
    "static": ["-static"],
    "lazy": ["-Wl,-z,lazy"],
    "thunks": ["-static", "-mindirect-branch=thunk", "-mfunction-return=thunk",
               "-fcf-protection=none"],
    "inline thunks": ["-static", "-mindirect-branch=thunk-inline", "-mfunction-return=thunk-inline",
                      "-fcf-protection=none"],
}

needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it switches in x86-64 code")


def script():
    return Script().module("/bin/demo", 0x1000, NAMES)


@pytest.mark.parametrize("engine, build", [("ptrace", "static")] + [("fast", b) for b in BUILDS])
def test_stacks_survive_every_kind_of_transfer(tmp_path, engine, build):
    program = subject("post/stacks.cc", "-O2", *BUILDS[build])
    trace = record(tmp_path, program, "--engine", engine, "--function", "cases")
    stacks = folded(trace, "-fold-inlined")
    assert sum(stacks.values()) == stats(trace)["instructions"]
    assert all(";main;cases;" in stack for stack in stacks if ";mark_" in stack)
    marked = {stack.partition(";main;")[2] for stack in stacks if ";mark_" in stack}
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


@pytest.mark.parametrize("interrupted, taken", [(0x1010, 1), (0x1002, 0), (0, 0)])
def test_a_branch_that_an_interrupt_follows(interrupted, taken):
    code = script().module("[kernel]", traces.KERNEL_TEXT, {}, kind=3).insn(0x1000, "750e")
    code.numbers(5, traces.INTERRUPT, 236, 0, interrupted).insn(traces.KERNEL_TEXT, "48cf")
    assert stats(code.write())["branches"]["conditional"] == {"count": 1, "taken": taken}


def test_a_signal_between_a_call_and_its_target():
    code = script().call(0x1000, 0x1100).transition(traces.SIGNAL, 10, 0x1100).insn(0x1400, "0f05")
    code.transition(traces.SIGNAL_RETURN).insn(0x1100, "c3").insn(0x1005, "90")
    assert folded(code.write()) == {"a": 2, "a;handler": 1, "a;b": 1}


def test_a_signal_before_the_first_instruction_of_a_handler():
    code = script().insn(0x1000, "90").transition(traces.SIGNAL, 10, 0x1001)
    code.transition(traces.SIGNAL, 12, 0x1400).insn(0x1200, "0f05").transition(traces.SIGNAL_RETURN)
    code.insn(0x1400, "0f05").transition(traces.SIGNAL_RETURN).insn(0x1001, "90")
    assert folded(code.write()) == {"a": 2, "a;c": 1, "a;handler": 1}


def test_a_signal_in_the_middle_of_a_switch():
    def switch(code, slot):  # mov %rsi,%rsp; ret
        return code.insn(0x1200, "4889f4").insn(0x1203, "c3", ("r", slot, 8))

    code = switch(script().insn(0x1000, "e8fb010000", ("w", 0x8000, 8)), 0x9000)
    code.insn(0x1100, "e8fb000000", ("w", 0x8ff8, 8))
    switch(code, 0x8000).transition(traces.SIGNAL, 10, 0x1005).insn(0x1400, "0f05")
    code.transition(traces.SIGNAL_RETURN).insn(0x1005, "e8f6010000", ("w", 0x8000, 8))
    switch(code, 0x8ff8).insn(0x1105, "90")
    assert folded(code.write()) == {"a": 2, "a;c": 4, "b": 2, "b;c": 2, "b;c;handler": 1}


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
    code.call(0x1100, 0x1400).insn(0x1400, "c3").insn(0x1105, "c3")
    for _ in range(1500):
        code.insn(0x1105, "c3")
    trace = code.call(0x1005, 0x1200).insn(0x1200, "90").write()
    stacks = folded(trace)
    assert max(stack.count(";") + 1 for stack in stacks) == 1024 and stacks["a;c"] == 1
    assert stacks["a;" + "b;" * 1022 + "handler"] == 1
    assert "deeper than 1024" in post(trace, "-folded").stderr


def test_a_selection_that_starts_in_mid_stack(tmp_path):
    trace = record(tmp_path, traces.known_program(3), "--engine", "fast")
    assert instructions(trace)[4].symbol.startswith("direct")
    assert folded(trace, "-skip", "4", "-count", "5") == {
        "_start;direct": 2, "_start": 2, "_start;indirect": 1}


def test_a_window_begins_with_its_outer_frames():
    code = script().outer_frame(0, 0x1005).outer_frame(1, 0x1105)
    code.insn(0x1210, "90").gap(traces.GAP_OFF).outer_frame(0, 0x1105)
    code.insn(0x1200, "c3").insn(0x1105, "c3").insn(0x1010, "90")
    trace = code.write()
    assert folded(trace) == {"a;b;c": 2, "a;b": 1, "a": 1}
    rows = [line.split() for line in post(trace, "-functions").stdout.splitlines()[2:]]
    assert {row[5]: int(row[4]) for row in rows} == {"a": 0, "b": 0, "c": 1}


def entries(trace, function, *options):
    """How often each stack entered a function that ends in its first return."""
    runs = [insn for insn in instructions(trace) if function_of(insn) == function]
    length = len(runs) // sum(insn.symbol.endswith("+0x0") for insn in runs)
    return {stack: weight // length for stack, weight in folded(trace, *options).items()
            if stack.endswith(f";{function}")}


def gdb_entries(function, *command):
    """The same, from gdb's backtraces."""
    script = f"break *{function}\ncommands\nbacktrace\ncontinue\nend\nrun\n"
    with open("commands.gdb", "w") as file:
        file.write("set backtrace past-main on\n" + script)
    text = run("gdb", "-batch", "-nx", "-x", "commands.gdb", "--args", *command).stdout
    stacks = Counter()
    for backtrace in text.split("#0 ")[1:]:
        names = re.findall(r"^#\d+ +(?:0x\w+ in )?(\S+) \(", "#0 " + backtrace, re.M)
        # What lies beyond a task's function is a return address that was never called from.
        stacks[";".join(name for name in reversed(names)
                        if name not in ("??", "__start_context"))] += 1
    return stacks


def from_main(stacks):
    return {re.sub(r"^.*;main;", "main;", stack): count for stack, count in stacks.items()}


def assert_shards_change_nothing(trace, shards=199):
    sharded = os.environ | {"POST_SHARD_SIZE": str(stats(trace)["instructions"] // shards)}
    assert post(trace, "-tree", "-clip", "0", env=sharded).stdout \
        == post(trace, "-tree", "-clip", "0").stdout


@needs_x86
@pytest.mark.parametrize("how, engine", [
    ("context", "fast"), ("direct", "fast"), ("return", "fast"), ("jump", "fast"),
    ("longjmp", "fast"), ("jump", "ptrace"), ("longjmp", "ptrace"),
    *(pytest.param(how, "ptrace", marks=pytest.mark.slow)
      for how in ("context", "direct", "return"))])
def test_each_coroutine_has_its_own_stack(how, engine):
    command = (subject("post/coroutines.c", "-static", "-fcf-protection=none"), how)
    run(SWTRACE, "run", "--engine", engine, "--", *command, env=bare_environment())
    stacks = from_main(entries("swtrace.nrm2", "mark"))
    assert stacks == from_main(gdb_entries("mark", *command))
    assert {stack.split(";")[0] for stack in stacks} == {
        "main", "first_task", "second_task", "third_task"}
    assert_shards_change_nothing("swtrace.nrm2")


@pytest.mark.skipif(not shutil.which("go"), reason="go is not installed")
def test_each_goroutine_has_its_own_stack():
    run("go", "build", "-o", "goroutines", SUBJECTS / "post/goroutines.go",
        env=os.environ | {"GOCACHE": str(BUILD / "tests/go-cache"), "CGO_ENABLED": "0"})
    run(SWTRACE, "run", "--", "./goroutines", env=os.environ | {"GOMAXPROCS": "2"})
    stacks = folded("swtrace.nrm2", "-fold-inlined")
    marked = (stack for stack in stacks if "main.mark" in stack)
    assert {re.sub(r"^main\.main\.(func|gowrap)\d;", "", stack) for stack in marked} == {
        "main.first;main.exchange;main.markFirst", "main.second;main.exchange;main.markSecond",
        "main.spin;main.markPreempted", "runtime.main;main.main;main.grow;main.markGrown"}
    assert any("main.spin;runtime.asyncPreempt" in stack for stack in stacks)
    assert {stack.split(".abi0")[0].split(";")[0] for stack in stacks
            if stack.endswith("runtime.copystack")} >= {"runtime.morestack"}
    assert_shards_change_nothing("swtrace.nrm2", 7)


def test_inlined_calls_are_frames(tmp_path):
    program = subject("post/inlined_calls.c", "-O2", "-static")
    trace = record(tmp_path, program)
    assert from_main(entries(trace, "mark")) == from_main(gdb_entries("mark", program)) == {
        "main;holder;outer;inner;mark": 1, "main;holder;mark": 1}
    whole, flat = from_main(folded(trace)), from_main(folded(trace, "-fold-inlined"))
    assert whole["main;holder;outer;inner"] > 0.95 * flat["main;holder"]
    assert flat["main;holder"] == sum(
        whole[f"main;holder{inlined}"] for inlined in ("", ";outer", ";outer;inner"))
    assert re.search(r"  inner  \[inlined\]", post(trace, "-tree").stdout)
    assert "inner" not in post(trace, "-functions").stdout
    assert '"name":"inner"' in post(trace, "-perfetto", "-o", "-").stdout
    assert_shards_change_nothing(trace)


def test_inlined_calls_are_frames_of_samples():
    run(SWTRACE, "profile", "--", subject("post/inlined_calls.c", "-O2", "-static"), "100000000")
    assert from_main(folded("swtrace.nrm2")).keys() >= {"main;holder;outer;inner"}
    assert not any("inner" in stack for stack in folded("swtrace.nrm2", "-fold-inlined"))


def test_the_example_prints_each_threads_stack():
    code = script().call(0x1000, 0x1100).insn(0x1100, "90").task(7, 8).insn(0x1400, "90")
    code.call(0x1401, 0x1200).insn(0x1200, "c3").insn(0x1406, "90")
    trace = code.write()
    source = ROOT / "examples/stacks_at.c"
    assert len(source.read_text().splitlines()) < 60
    program = subject(source, f"-L{BUILD}/lib", "-lnrm", f"-Wl,-rpath,{BUILD}/lib",
                      *os.environ.get("SANITIZE", "").split())

    def stacks_at(position):
        return re.sub(r"\s+(demo|\(demo\))?", " ", run(program, trace, position).stdout).split()

    assert stacks_at(1) == "thread 7 a".split()
    assert stacks_at(5) == "thread 7 b a thread 8 c handler".split()
    assert stacks_at(6) == "thread 7 b a thread 8 handler".split()
