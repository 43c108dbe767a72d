# SPDX-License-Identifier: MIT
"""The qemu engine, for every architecture that it emulates."""
import os
import re
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from foreign import (TRIPLETS, check_callers, check_crash, check_yielding, cross_make, entries,
                     expected_start, logged_states, need_plugins, program)
from harness import (BUILD, ROOT, SUBJECTS, SWTRACE, Insn, instructions, listing, run, stats,
                     wait_for)
from tracing import function_of

every_arch = pytest.mark.parametrize("arch", TRIPLETS)


@pytest.fixture(autouse=True)
def emulator_with_plugins(request):
    parameters = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    need_plugins(parameters.get("arch", "ppc64le"))


@pytest.fixture
def trace(tmp_path):
    return tmp_path / "trace.nrm2"


def record(trace, arch, mode, *options, **keywords):
    return run(SWTRACE, "run", "-o", trace, *options, "--", program(arch, "events.c", "-static"),
               mode, **keywords)


def events(lines, word):
    return [line for line in lines if isinstance(line, str) and line.split()[3] == word]


def stand_in(folder, name, script):
    """An environment in which a shell script comes before the emulator on PATH."""
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    return {"PATH": f"{folder}:/usr/bin:/bin"}


def one_at_a_time(emulator):
    return re.search("-one-insn-per-tb|-singlestep", run(emulator, "--help").stdout)[0]


@every_arch
def test_trace_equals_the_emulators_own_log(arch, trace, tmp_path):
    emulator = shutil.which(f"qemu-{arch}")
    # The logged run needs the very same arguments and environment, so a script makes both runs.
    environment = stand_in(tmp_path, f"qemu-{arch}", f"""[ "$3" = /dev/null ] ||
        (shift 2; {emulator} {one_at_a_time(emulator)} -d cpu,nochain -D {tmp_path}/log "$@")
        exec {emulator} "$@" """)
    environment["QEMU_RESERVED_VA"] = "64G"  # Or later emulators take the stack from the host.
    done = run(SWTRACE, "run", "-o", trace, "--", program(arch, "accesses.c", "-static"),
               env=environment, status=3)
    logged, traced = done.stdout.split()
    assert logged == traced
    insns, states = instructions(trace), list(logged_states(arch, (tmp_path / "log").read_text()))
    assert [insn.address for insn in insns] == [address for address, _ in states]
    for insn, (_, registers) in zip(insns, states):
        if re.search("{z|^(cpy|set)", insn.text):  # They have tests of their own.
            continue
        start = expected_start(arch, insn, registers)
        assert {access.address for access in insn.accesses} == {start} - {None}, insn
    summary = stats(trace)
    assert (summary["engine"], summary["arch"], summary["gaps"]) == ("qemu", arch, 0)
    sizes = {insn.text.split()[0]: [access.size for access in insn.accesses] for insn in insns
             if function_of(insn).startswith("special")}
    assert sizes.items() >= ({"dc": [512], "ld4": [64], "cas": [8, 8]} if arch == "aarch64" else
                             {"dcbz": [128], "stxvl": [5], "lxvp": [32]}).items()


@every_arch
def test_a_dynamic_program_has_its_libraries_names(arch, trace, tmp_path):
    odd = tmp_path / "a, b=c"
    shutil.copy(program(arch, "accesses.c"), odd)
    run(SWTRACE, "run", "-o", trace, "--", odd, status=3)
    lines = listing(trace)
    places = {(Path(insn.module).name, function_of(insn)) for insn in lines
              if isinstance(insn, Insn)}
    assert {(odd.name, "work"), ("libc.so.6", "qsort")} <= places
    assert "status=3" in events(lines, "exit")[0]
    assert any("[stack]" in line for line in events(lines, "map"))
    assert stats(trace)["thread_list"][0]["process"] == odd.name


def test_sysroot_chooses_the_libraries(trace, tmp_path):
    (tmp_path / "lib").mkdir()
    for name in ("libc.so.6", "ld-linux-aarch64.so.1"):
        shutil.copy(f"/usr/aarch64-linux-gnu/lib/{name}", tmp_path / "lib")
    command = ["--", program("aarch64", "accesses.c")]
    run(SWTRACE, "run", "-o", trace, "--sysroot", tmp_path, *command, status=3)
    assert f"{tmp_path}/lib/libc.so.6" in {insn.module for insn in instructions(trace)}


@every_arch
def test_each_thread_has_its_own_instructions(arch, trace):
    record(trace, arch, "threads", "--function", "threads")
    lines = listing(trace)
    stores = Counter(insn.tid for insn in lines if isinstance(insn, Insn) and
                     function_of(insn) == "tick" and any(a.kind == "w" for a in insn.accesses))
    assert list(stores.values()) == [20000] * 3
    assert len(events(lines, "thread")) == 3 and len(events(lines, "exit")) == 4


@every_arch
def test_children_are_followed_up_to_a_native_program(arch, trace):
    assert record(trace, arch, "forks").stdout == "native\n"
    lines = listing(trace)
    insns = [insn for insn in lines if isinstance(insn, Insn)]
    assert sorted(entries([insn for insn in insns if insn.pid == pid], "tick")
                  for pid in {insn.pid for insn in insns}) == [0, 0, 7, 11]
    assert len(events(lines, "fork")) == 3 and "/bin/echo" in events(lines, "exec")[0]
    assert list(stats(trace)["gap_reasons"]) == ["unsupported"]


@every_arch
def test_exec_is_followed_and_killed_children_have_their_status(arch, trace, tmp_path):
    subject = program(arch, "relatives.c", "-static")
    script = tmp_path / "a, name=script"
    script.write_text(f"#!{subject} script\n")
    script.chmod(0o755)
    command = ["--", subject, "first", script]
    wanted = f"second kept\nscript {script} argument\n"
    assert run(SWTRACE, "run", "-o", trace, *command, status=5).stdout == wanted
    lines = listing(trace)
    assert len(events(lines, "exec")) == 2 and not stats(trace)["gaps"]
    assert entries([insn for insn in lines if isinstance(insn, Insn)], "main") == 3
    assert sorted(line.split()[4] for line in events(lines, "exit")) == [
        "signal=15", "signal=9", "status=0", "status=5"]
    assert any("result" in line and "-2" in line for line in events(lines, "result"))
    assert run(SWTRACE, "run", "-o", trace, "--count", "100", *command, status=5).stdout == wanted


@every_arch
@pytest.mark.parametrize("options", [[], ["--no-data"]], ids=["data", "no-data"])
def test_a_faulting_instruction_appears_once_it_completes(arch, options, trace):
    record(trace, arch, "fault", *options)
    lines = listing(trace)
    touch = [insn for insn in lines if isinstance(insn, Insn) and function_of(insn) == "touch"]
    assert [insn.address - touch[0].address for insn in touch] == [*range(0, 4 * len(touch), 4)]
    [delivery] = events(lines, "signal")
    after = next(insn for insn in touch if lines.index(insn) > lines.index(delivery))
    assert f"signal 11 address={after.address:x}" in delivery and after.text.startswith("st")
    assert any(insn.accesses for insn in touch) == (not options)


@every_arch
def test_timer_signals_lose_and_repeat_nothing(arch, trace):
    calls, alarms = map(int, record(trace, arch, "alarms").stdout.split())
    summary = stats(trace, "-top", "500")
    counts = {row["name"]: row["instructions"] for row in summary["top_functions"]}
    record(trace, arch, "calls", "--function", "tick")
    length = sum(function_of(insn) == "tick" for insn in instructions(trace)) // 11
    assert (counts.get("tick", 0), summary["signals"]) == (calls * length, alarms)


@every_arch
def test_a_crash_ends_before_the_faulting_instruction(arch, trace):
    done = record(trace, arch, "crash", status=None, cwd=trace.parent)
    assert done.returncode in (-signal.SIGSEGV, 128 + signal.SIGSEGV)
    touch = [insn for insn in instructions(trace) if function_of(insn) == "touch"]
    assert touch[-1] == instructions(trace)[-1]
    assert [a.size for insn in touch for a in insn.accesses if a.kind == "w"] == [8]
    assert "signal=11" in events(listing(trace), "exit")[0] and not stats(trace)["gaps"]
    run(SWTRACE, "run", "-o", trace, "--", program(arch, "events.c", "-static", "-O0", "-g"),
        "crash", status=None, cwd=trace.parent)
    check_crash(trace)


@every_arch
def test_function_covers_each_call_and_ends_at_a_longjmp(arch, trace):
    record(trace, arch, "calls", "--function", "repeat")
    insns = instructions(trace)
    assert {function_of(insn) for insn in insns} == {"repeat", "tick"}
    assert entries(insns, "tick") == 6
    record(trace, arch, "calls", "--function", "leap")
    assert entries(instructions(trace), "tick") == 3


@every_arch
def test_each_call_of_a_function_begins_with_its_callers(arch, trace):
    run(SWTRACE, "run", "-o", trace, "--function", "wanted", "--",
        program(arch, "callers.c", "-O0", "-static"))
    check_callers(trace)


@every_arch
def test_a_call_lasts_through_a_switch_of_stacks(arch, trace):
    run(SWTRACE, "run", "-o", trace, "--function", "step", "--",
        program(arch, "yielding.c", "-O0", "-static"))
    check_yielding(trace)


@pytest.mark.skipif(not shutil.which("go"), reason="go is not installed")
def test_a_go_function_is_refused():
    run("go", "build", "-o", "program", SUBJECTS / "hard/moving_stack.go",
        env=os.environ | {"GOCACHE": str(BUILD / "tests/go-cache"), "GOARCH": "ppc64le"})
    done = run(SWTRACE, "run", "--function", "main.target", "--", "./program", status=2)
    assert "leave out --function" in done.stderr


def test_function_in_a_library_and_an_unknown_one(trace):
    command = ["--", program("ppc64le", "accesses.c")]
    run(SWTRACE, "run", "-o", trace, "--function", "qsort", *command, status=3)
    names = {function_of(insn) for insn in instructions(trace)}
    assert "compare" in names and "work" not in names
    assert "absent" in run(
        SWTRACE, "run", "-o", trace, "--function", "absent", *command, status=2).stderr


@every_arch
def test_changed_code_has_both_sets_of_bytes(arch, trace):
    assert record(trace, arch, "rewrite").stdout == "1\n2\n"
    first, _, second, _ = [insn for insn in instructions(trace) if insn.module == "[anon]"]
    assert first.address == second.address and first.bytes != second.bytes


def test_skip_and_count_are_exact(trace):
    record(trace, "ppc64le", "calls")
    whole = [insn.address for insn in instructions(trace)]
    record(trace, "ppc64le", "calls", "--skip", "1001", "--count", "777")
    assert [insn.address for insn in instructions(trace)] == whole[1001:1778]


def test_periodic_windows_are_exact(trace):
    record(trace, "ppc64le", "calls")
    whole = [insn[3:] for insn in instructions(trace)][50:]
    record(trace, "ppc64le", "calls", "--skip", "50", "--count", "33", "--every", "500")
    assert len(whole) > 2000
    assert [insn[3:] for insn in instructions(trace)] == [
        step for at, step in enumerate(whole) if at % 500 < 33]
    assert [line.split()[4:6] for line in events(listing(trace), "gap")[:3]] == [
        ["skipped", f"count={count}"] for count in (50, 467, 467)]


def test_last_keeps_the_end_of_a_long_run(trace):
    def end(count):
        return [insn[3:] for insn in instructions(trace, "-skip", count - 5000)]

    record(trace, "ppc64le", "long")
    total = stats(trace)["instructions"]
    wanted = end(total)
    record(trace, "ppc64le", "long", "--last", "5000")
    kept = stats(trace)
    assert 5000 <= kept["instructions"] < total
    assert kept["gap_reasons"]["overwritten"]["missing"] == total - kept["instructions"]
    assert end(kept["instructions"]) == wanted


@pytest.fixture
def endless(trace):
    """Starts swtrace on a program that spins until its input is closed."""
    started = []

    def start(*options):
        process = subprocess.Popen(
            [SWTRACE, "run", "-o", trace, *options, "--", program("ppc64le", "events.c", "-static"),
             "endless"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
            start_new_session=True)
        started.append(process)
        assert process.stdout.readline() == "running\n"
        return process

    yield start
    for process in started:
        process.stdin.close()
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)


def test_the_program_runs_on_after_count(endless, trace):
    process = endless("--count", "3000000")
    wait_for(trace.exists, "the trace")
    process.stdin.close()
    assert process.wait(60) == 0
    assert stats(trace)["instructions"] == 3000000


def test_the_program_outlives_a_killed_collector(endless):
    process = endless()
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    [emulator] = [pid for pid in children if "qemu" in Path(f"/proc/{pid}/comm").read_text()]
    os.kill(int(*set(children) - {emulator}), signal.SIGKILL)

    def ticks():
        return int(Path(f"/proc/{emulator}/stat").read_text().split()[13])

    # A ring fills within milliseconds, so this much more work is done without one.
    goal = ticks() + 30
    wait_for(lambda: ticks() > goal, "the program to run on")
    process.stdin.close()
    process.wait(60)


def test_a_program_that_scribbles_harms_only_its_trace(trace):
    assert record(trace, "ppc64le", "scribble").stdout == "scribbled\n"
    assert stats(trace)["instructions"] > 100000


def vandalize(trace, what, *options):
    done = run(SWTRACE, "run", "-o", trace, *options, "--",
               program("ppc64le", "vandal.c", "-static", f"-I{ROOT}"), what, timeout=120)
    assert done.stdout == "done\n" and stats(trace)["complete"]
    return done.stderr


def test_nonsense_in_the_process_table_does_not_keep_the_collector_waiting(trace):
    vandalize(trace, "processes")
    assert not stats(trace)["gaps"]


@pytest.mark.parametrize("options", [[], ["--count", "7", "--every", "9"], ["--no-data"]],
                         ids=["whole", "windows", "no-data"])
def test_forged_rings_and_blocks_end_in_stated_gaps(options, trace):
    assert "wrote over its trace buffer" in vandalize(trace, "rings", *options)
    summary = stats(trace)
    assert summary["threads"] > 100 and "corrupt-buffer" in summary["gap_reasons"]
    assert "killed" not in summary["gap_reasons"]


@every_arch
def test_the_program_turns_tracing_on_and_off(arch, trace):
    subject = program(arch, "switched.c", cross_make(arch, "lib/libperfutil.a"))
    run(SWTRACE, "run", "-o", trace, "--start-off", "--", subject)
    insns = instructions(trace)
    assert (entries(insns, "traced"), entries(insns, "untraced")) == (3, 0)


@pytest.mark.parametrize("bits", [128, 512, 2048])
@pytest.mark.parametrize("arch", ["aarch64"])
def test_scalable_vectors_have_their_addresses(arch, bits, trace):
    """The program prints what each of its instructions must access."""
    subject = program(arch, "scalable.c", "-static", "-march=armv8.2-a+sve2")
    model = {} if bits == 512 else {"QEMU_CPU": f"max,sve-default-vector-length={bits // 8}"}
    done = run(SWTRACE, "run", "-o", trace, "--", subject, env={**os.environ, **model})
    length, *wanted = done.stdout.splitlines()
    traced = [" ".join(f"{a.kind}:{a.address:x}:{a.size}" for a in insn.accesses)
              for insn in instructions(trace)
              if function_of(insn) == "accesses" and insn.text.startswith(("ld", "st", "prf"))]
    assert int(length) == bits // 8 and traced == [line.strip() for line in wanted]
    assert not stats(trace)["gaps"]


@pytest.mark.parametrize("arch", ["aarch64"])
def test_a_copy_and_a_fill_have_their_addresses(arch, trace):
    done = run(SWTRACE, "run", "-o", trace, "--",
               program(arch, "blocks.c", "-static", "-march=armv8.8-a"), status=None)
    if done.returncode == -signal.SIGILL:
        pytest.skip("QEMU has these instructions from 8.2 on")
    data = int(done.stdout, 16)
    assert [insn.accesses for insn in instructions(trace)
            if function_of(insn) == "main" and insn.text.startswith(("cpy", "set"))] == [
        (("w", data + 3, 9000),), (), (), (("r", data + 5, 6000), ("w", data + 100, 6000)), (), ()]
    assert not stats(trace)["gaps"]


def test_an_unfit_emulator_is_refused(trace, tmp_path):
    assert "install the package qemu-user" in record(
        trace, "ppc64le", "calls", env={"PATH": str(tmp_path)}, status=2).stderr
    for complaint, advice in [
            ("plugin requires API version 7, but this QEMU supports only a minimum version of 9",
             "minimum version of 9; use QEMU 7.2 to"),
            ("qemu: unknown option plugin", "without plugins; use --engine vm --user-only")]:
        environment = stand_in(tmp_path, "qemu-ppc64le", f"echo {complaint} >&2; exit 1")
        assert advice in record(trace, "ppc64le", "calls", env=environment, status=2).stderr
    assert not trace.exists()
