# SPDX-License-Identifier: MIT
"""What the vm engine records."""
import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

import lackey
from collecting import PERFUTIL
from foreign import check_callers, check_crash, check_yielding, folded_stacks
from guest.debian import archive, cached, use_own_libraries
from hard_programs import CASES
from harness import POST, instructions, peer, run, stats
from machines import assert_unbroken, kernel, program, record, steps
from tracing import Trace, bare_environment, function_of, offset_of

pytestmark = pytest.mark.guest
slow = pytest.mark.slow
ARCHITECTURES = ["x86_64", pytest.param("ppc64le", marks=slow), pytest.param("aarch64", marks=slow)]
# Left out: attaching, which a guest does not have; what the emulator's processor lacks; and checks
# of what only this machine's /tmp holds.
UNFIT = re.compile("attach|detach_during|deleted_before|swtrace_is_killed|avx512|xsavec|perf_map")
QUICK = ("rep_faults_halfway", "handler_moves_the_program_counter", "exec_from_a_second_thread")


def take_tour(arch, *options):
    done = record(program("vm/tour.c", arch=arch), arch=arch, status=7,
                  options=["--function", "tour", *options])
    return [int(word, 16) for word in done.stdout.split()]


def check_tour(arch, *options):
    shared, fresh, code = take_tour(arch, *options)
    threads = steps()
    main, _, child = threads.values()
    summary = stats("swtrace.nrm2")
    assert (summary["engine"], summary["arch"], summary["gap_reasons"]) == ("vm", arch, {})
    for thread in threads.values():
        assert_unbroken(thread, arch)
    every = [step for thread in threads.values() for step in thread]
    names = {function_of(step.insn) for step in every}
    assert "NoSymbols" not in {function_of(step.insn) for step in every if step.insn.mode == "K"}
    assert names >= {"__task_pid_nr_ns", "do_nanosleep", "handle_mm_fault", "do_exit", "in_thread"}
    assert any("clock_gettime" in step.insn.symbol and step.insn.module == "[vdso]"
               for step in main)
    story = [event for step in main for event in step.events]
    for wanted in (rf"result.* {main[0].insn.pid}$", "result -9 ", "switch-out", "switch-in",
                   "signal 11 ", "signal-return", "thread ", "fork "):
        assert any(re.match(wanted, event) for event in story), wanted
    assert sorted(thread[-1].after[-1] for thread in threads.values()) == [
        "exit signal=15", "exit status=0", "exit status=7"]

    def stores(thread):
        return [int(step.physical[1], 16) for step in thread
                if function_of(step.insn) == "store" and step.insn.accesses
                and step.insn.accesses[0].size == 1]

    first, second, private, _ = stores(main)
    assert second == first + 8 and stores(child) not in ([], [private])
    assert all("?" not in step.physical for step in every if step.insn.mode == "U")
    assert all(step.physical[0] != "?" for step in every)
    if os.geteuid() == 0:
        entry = next(step for step in main if step.insn.symbol == "store+0x0")
        page = 1 << (16 if arch == "ppc64le" else 12)
        assert (first, private, int(entry.physical[0], 16) & -page) == (shared, fresh, code)
    return main


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_user_and_kernel_code_are_whole(arch):
    main = check_tour(arch)
    late = len(main) // 2
    tid = main[0].insn.tid
    assert [step[:2] for step in steps("-tid", tid, "-skip", late, "-count", 3000)[tid]] == [
        step[:2] for step in main[late:late + 3000]]


def unpack_emulators(release, root):
    source = archive(release)
    source.unpack(source.with_dependencies("qemu-system-x86", "qemu-system-ppc", "qemu-system-arm"),
                  root)
    use_own_libraries(root, "usr/bin")


@slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("release", ["trixie", "sid"])
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_later_emulators(arch, release, tmp_path, monkeypatch):
    root = cached(f"qemu-{release}", lambda folder: unpack_emulators(release, folder))
    for emulator in root.glob("usr/bin/qemu-system-*[0-9]"):
        script = tmp_path / emulator.name
        script.write_text(f'#!/bin/sh\nexec {emulator} "$@" '
                          f"-L {root}/usr/share/qemu -L {root}/usr/share/seabios\n")
        script.chmod(0o755)
        os.utime(script, ns=(0, emulator.stat().st_mtime_ns))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    check_tour(arch)


@pytest.mark.parametrize("name", [pytest.param("plain", marks=slow),
                                  pytest.param("optimized", marks=slow), "generated"])
def test_user_code_equals_lackeys(name, tmp_path):
    subject = lackey.subjects(tmp_path)[name]
    assert record(subject, text=False).stdout == run(subject, text=False).stdout
    lackey.assert_matches(Trace(), subject)


@pytest.mark.parametrize("name", [pytest.param(name, marks=[slow] * (name not in QUICK))
                                  for name in CASES if not UNFIT.search(name)])
def test_hard_program(name, tmp_path):
    case = CASES[name]
    Path("bin").mkdir()
    for needed, path in case.programs().items():
        Path("bin", needed).symlink_to(path)
    script = case.script("vm", f"--user-only --vm-kernel {kernel()}")
    run("sh", "-ec", script, stdout=subprocess.DEVNULL, timeout=550,
        env=bare_environment(PATH=f"{tmp_path}/bin:{os.environ['PATH']}"))
    case.check(tmp_path)


@slow
def test_qtdis_reads_kernel_code_and_real_addresses():
    qtdis = peer("QTDIS")
    take_tour("ppc64le")
    main = next(iter(steps().values()))
    run(POST, "-qt")
    lines = run(qtdis, "-v", "output.qt").stdout.splitlines()
    assert [int(line.split()[0], 16) for line in lines] == [step.insn.address for step in main]
    for line, step, following in zip(lines, main, main[1:]):
        data, code = ([int(page, 16) for page in re.findall(rf"{kind} RPN (\w+)", line)]
                      for kind in ("DATA", "INSN"))
        assert data == [int(at, 16) >> 12 for at in step.physical[1:2] if at != "?"], line
        assert code in ([], [int(following.physical[0], 16) >> 12]), line
    assert sum("INSN RPN" in line for line in lines) > 1000


def test_kernel_function_in_windows():
    subject = program("vm/tour.c")
    options = ["--kernel-function", "__x64_sys_close", "--no-data"]
    record(subject, options=options, status=7)
    whole = instructions("swtrace.nrm2")
    calls = [at for at, insn in enumerate(whole) if insn.symbol == "__x64_sys_close+0x0"]
    assert len(calls) >= 3 and calls[0] == 0 and {insn.mode for insn in whole} == {"K"}
    assert all(whole[at - 1].text.startswith("ret") for at in calls)
    assert not any(insn.accesses for insn in whole)
    record(subject, options=[*options, "--skip", 3, "--count", 5, "--every", 20], status=7)
    assert [insn.address for insn in instructions("swtrace.nrm2")][:10] == [
        insn.address for insn in whole[3:8] + whole[23:28]]


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_each_call_begins_with_its_callers(arch):
    subject = program("foreign/callers.c", "-O0", "-static", arch=arch)
    record(subject, arch=arch, options=["--function", "wanted"])
    check_callers("swtrace.nrm2")
    call = {"x86_64": "__x64_", "aarch64": "__arm64_"}.get(arch, "") + "sys_getppid"
    record(subject, arch=arch, options=["--kernel-function", call])
    check_callers("swtrace.nrm2", "sys_getppid")


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_a_call_lasts_through_a_switch_of_stacks(arch):
    record(program("foreign/yielding.c", "-O0", "-static", arch=arch), arch=arch,
           options=["--function", "step"])
    check_yielding("swtrace.nrm2")


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_a_crash_is_told_where_the_user_code_ended(arch):
    done = record(program("foreign/events.c", "-static", "-O0", "-g", arch=arch), "crash",
                  arch=arch, status=None)
    assert "crashed (Segmentation fault)" in done.stderr
    report = check_crash("swtrace.nrm2")
    assert "handler" not in report
    assert ("It touched 0x0, which is not mapped" in report) == (arch != "aarch64")


def test_the_last_instructions_are_those_of_the_crash():
    record(program("foreign/events.c", "-O0", "-g"), "crash", options=["--last", "50k"],
           status=None)
    check_crash("swtrace.nrm2")
    assert stats("swtrace.nrm2")["gap_reasons"]["unsteppable"]["count"] == 1


def test_kernel_code_changes_no_stack_of_user_code():
    """The loader's lazy binding sets the stack pointer, then jumps to a page that may fault."""
    command = program("foreign/callers.c", "-O0", "-Wl,-z,lazy")
    record(command, options=["--function", "grown", "--user-only"])
    alone = folded_stacks("swtrace.nrm2")
    assert any("_dl_runtime_resolve" in name for stack in alone for name in stack)
    record(command, options=["--function", "grown"])
    assert alone < folded_stacks("swtrace.nrm2")


def test_the_timer_ticks_by_instructions_and_is_left_out_by_default():
    subject = program("vm/spin.c", "-static")
    record(subject, options=["--function", "spin", "--interrupts"])
    summary = stats("swtrace.nrm2", "-top", 500)
    ticks = summary["interrupts"]
    assert 2e6 < summary["instructions"] / ticks < 8e6
    assert "update_process_times" in {row["name"] for row in summary["top_functions"]}
    record(subject, options=["--function", "spin"])
    assert "update_process_times" not in {
        row["name"] for row in stats("swtrace.nrm2", "-top", 500)["top_functions"]}


@slow
def test_several_cpus_lose_nothing():
    subject = program("vm/spin.c", "-static")
    record(subject, options=["--function", "spin", "--user-only"])
    alone = stats("swtrace.nrm2")["instructions"]
    record(subject, 1, 2, 3, options=["--function", "spin", "--user-only", "--vm-cpus", 2,
                                      "--vm-memory", "5G"])
    assert [row["instructions"] for row in stats("swtrace.nrm2")["thread_list"]] == [alone] * 3
    check_tour("x86_64", "--vm-cpus", 2, "--vm-memory", "5G")


def test_all_has_the_idle_task_and_last_keeps_its_pages():
    record("sleep", "0.02", options=["--all", "--last", "1k"])
    threads = {row["process"] for row in stats("swtrace.nrm2")["thread_list"]}
    assert {"sleep", "init", "swapper/0"} <= threads
    assert all(step.physical[0] != "?" for thread in steps("-last", 2000).values()
               for step in thread)


def test_the_program_turns_tracing_on_and_off():
    record(program("foreign/switched.c", PERFUTIL), options=["--start-off"])
    insns = instructions("swtrace.nrm2")
    calls = Counter(function_of(insn) for insn in insns if offset_of(insn) == 0)
    assert (calls["traced"], calls["untraced"]) == (3, 0) and calls["__x64_sys_sendmsg"] == 3
