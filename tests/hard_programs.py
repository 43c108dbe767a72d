# SPDX-License-Identifier: MIT
"""Programs that trip tracers, as cases that run under any engine, on the host or in a guest.

A case is a script for `sh -e` (BusyBox's will do) and a check of the folder that it leaves:

    for name, path in case.programs().items(): ...      # put each on PATH under that name
    run case.script("fast") in an empty folder          # or case.script("driver", "--user-only")
    case.check(folder)

`case.cpu` names the CPU flags that it needs.
"""
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from harness import Access, Insn, subject
from tracing import Trace, function_of, offset_of, symbols

CASES = {}
PRELUDE = """
trace() { exec swtrace run --engine %s %s "$@"; }
await() {
    tries=0
    until eval "$1"; do
        tries=$((tries + 1))
        [ $tries -lt 3000 ] || { echo "timed out: $1" >&2; exit 1; }
        sleep 0.02
    done
}
status() { code=0; ("$@") || code=$?; echo "status $code"; }
info() { swtrace info 2>/dev/null | sed -n "s/^$1: //p"; }
recorded() { await "[ 0\\$(info instructions) -gt $1 ]"; }
trap 'touch stop' EXIT
"""
# The program's output and status must be those of an untraced run.
ALIKE = """
status {command} >native.out
status trace {options} -- {command} >traced.out
cmp native.out traced.out >&2 || {{ head -n 40 native.out traced.out >&2; exit 1; }}
"""


def build(name):
    if name == "narrow":
        return subject("hard/narrow.S", "-m32", "-nostdlib", "-static")
    if name in ("reload", "unwinding"):
        return subject("hard/reload.c" if name == "reload" else "hard/unwinding.cc")
    if name.startswith("plugin"):
        return subject("hard/plugin.c", "-shared", "-fPIC", f"-DNUMBER={name[-1]}")
    return subject(f"hard/{name}.c", "-static")


@dataclass
class Case:
    name: str
    needs: tuple
    text: str
    verify: Callable
    cpu: frozenset

    def programs(self):
        return {name: build(name) for name in self.needs}

    def script(self, engine, options=""):
        return PRELUDE % (engine, options) + self.text

    def check(self, folder):
        self.verify(Trace(Path(folder) / "swtrace.nrm2"))


def scripted(needs, text, name=None, cpu=""):
    def register(verify):
        case = Case(name or verify.__name__, tuple(needs.split()), text, verify,
                    frozenset(cpu.split()))
        CASES[case.name] = case
        return verify
    return register


def alike(command, options="", needs="", **more):
    return scripted(f"{command.split()[0]} {needs}", ALIKE.format(command=command, options=options),
                    **more)


def output(trace, name="traced.out"):
    return (trace.path.parent / name).read_text()


def accesses(trace, function, mnemonic):
    return [insn.accesses for insn in trace.within(function) if mnemonic in insn.text]


def mnemonics(insns):
    return " ".join(insn.text.split()[0] for insn in insns)


def per_thread(insns):
    return sorted(Counter(insn.tid for insn in insns).values())


def is_whole(trace):
    assert trace.stats["complete"] and trace.user
    assert not [gap for gap in trace.events("gap")
                if gap.words[0] in ("unsupported", "killed", "damaged", "corrupt-buffer")]


# String instructions.

@alike("strings repeat")
def rep_is_one_instruction(trace):
    at = symbols(build("strings"))
    source, target = at["source"], at["target"]
    assert accesses(trace, "copy_up", "movs") == [
        (), (Access("r", source, 10000), Access("w", target, 10000))]
    assert accesses(trace, "copy_down", "movs") == [(("r", source, 80), ("w", target, 80))]
    assert accesses(trace, "find_zero", "scas") == [(("r", source, 4),)]
    assert [set(used) for used in accesses(trace, "compare", "cmps")] == [
        {("r", source, 21), ("r", target, 21)}]


@alike("strings fault")
def rep_faults_halfway(trace):
    [(read, written)] = accesses(trace, "copy_up", "movs")
    assert read == ("r", symbols(build("strings"))["source"], 24)
    assert (written.address % 4096, written.size) == (4096 - 16, 24)


# The trap flag.

@alike("traps flags")
def trap_flag_is_hidden(trace):
    assert len(trace.within("read_flags")) == 50 * 7
    assert len(trace.within("flags_of_syscall")) == 50 * 4


@scripted("traps", """
for count in 1 2 3 4 5 6; do
    status trace --function read_flags --count $count -- traps flags
done >traced.out""")
def detach_between_pushf_and_popf(trace):
    assert output(trace) == "trap flag 0\nstatus 0\n" * 6
    assert [offset_of(insn) for insn in trace.user] == [0, 1, 5, 6, 8, 10]


@alike("traps breakpoint")
def own_breakpoints(trace):
    assert mnemonics(trace.within("breakpoint")) == "nop int3 nop ret nop int3 nop ret"
    assert len(trace.events("signal", "5")) == len(trace.calls("on_trap")) == 3


@alike("traps stepping")
def own_trap_flag(trace):
    assert len(trace.within("step_self")) == 10
    assert len(trace.events("signal", "5")) == len(trace.calls("on_trap")) == 6


@alike("traps masked")
def blocked_and_ignored_sigtrap(trace):
    assert len(trace.calls("on_trap")) == 1


@alike("traps unhandled")
def unhandled_breakpoint(trace):
    assert trace.events("exit", "signal=5") and trace.user[-1].text == "int3"


# Faults and signals.

@alike("signals skipped")
def handler_moves_the_program_counter(trace):
    for function in ("load", "illegal", "divide", "unknown"):
        assert [offset_of(insn) for insn in trace.within(function)] == [0, 7, 9], function
    at = symbols(build("signals"))
    assert [event.words[:2] for event in trace.events("signal")] == [
        [number, f"address={at[function] + 5:x}"] for number, function in
        (("11", "load"), ("4", "illegal"), ("8", "divide"), ("4", "unknown"))]
    assert len(trace.events("signal-return")) == 4


@alike("signals repaired")
def faulting_instruction_appears_once(trace):
    story = [line.symbol if isinstance(line, Insn) else line.kind for line in trace.lines]
    wanted = ["load+0x0", "signal", "unprotect+0x0", "signal-return", "load+0x5", "load+0x7"]
    assert [step for step in story if step in wanted] == wanted


@alike("signals escaped")
def data_is_not_run_and_the_stack_overflows(trace):
    assert len(trace.events("signal", "11")) == len(trace.calls("jump_out")) == 2
    assert mnemonics(trace.within("call_through")) == "call"


@alike("signals asynchronous")
def asynchronous_signals_on_an_alternate_stack(trace):
    assert len(trace.events("signal", "14")) == len(trace.events("signal-return")) == 20
    assert len(trace.calls("on_tick")) == 20
    assert re.fullmatch(r"((mov\w* ){9}(stc pause mov jae cmp jb )+lea (add ){6}ret ){20}",
                        mnemonics(trace.within("spin")) + " ")


@alike("signals restarted")
def interrupted_calls(trace):
    assert len(trace.calls("feed")) == 2


@alike("signals queued", "--function on_queued")
def queued_signals_keep_their_order_and_data(trace):
    assert len(trace.calls("on_queued")) == 30


@alike("signals queued")
def burst_of_signals(trace):
    assert trace.stats["complete"] and trace.stats["processes"] == 2


@alike("signals stopped")
def job_control(trace):
    assert trace.events("exit", "status=7")


@alike("signals crash")
def crash(trace):
    assert trace.user[-1].symbol == "load+0x0" and trace.events("exit", "signal=11")


# Code that retries.

@alike("retries rseq")
def restartable_sequence(trace):
    counters = symbols(build("retries"))["counters"]
    stores = [access for insn in trace.within("add_on_cpu") for access in insn.accesses
              if access.kind == "w" and counters <= access.address < counters + 8192]
    assert len(stores) == 400


@alike("retries clock")
def vdso_makes_progress(trace):
    entries = [insn for insn in trace.user if insn.module == "[vdso]" and offset_of(insn) == 0]
    assert len([insn for insn in entries if "clock_gettime" in insn.symbol]) >= 50


# Processes and threads.

@alike("family children")
def fork_vfork_and_spawn(trace):
    assert per_thread(trace.within("count_down")) == [21, 41, 61, 81]
    assert len({insn.pid for insn in trace.calls("count_down")}) == 4
    assert len(trace.events("fork")) == 4 and len(trace.events("exec")) >= 1
    for pid in {insn.pid for insn in trace.user}:
        assert [insn.text for insn in trace.user if insn.pid == pid][-1] == "syscall"


@alike("family exec")
def exec_from_a_second_thread(trace):
    insns = trace.within("count_down")
    assert len(insns) == 21 + 61 and insns[0].tid != insns[0].pid == insns[-1].tid


@alike("family exit", name="exit_from_a_second_thread")
@alike("family leader", name="first_thread_ends_first")
@alike("family orphan", name="child_outlives_the_command")
def one_count_down_elsewhere(trace):
    assert per_thread(trace.within("count_down")) == [21]
    assert trace.calls("count_down")[0].tid != trace.user[0].tid


@alike("family threads")
def threads(trace):
    assert per_thread(trace.within("add_locked")) == [1501] * 4
    total = symbols(build("family"))["total"]
    assert set(accesses(trace, "add_locked", "inc")) == {(("r", total, 8), ("w", total, 8))}


@alike("family threads", "--function run_threads")
def function_includes_its_threads(trace):
    assert per_thread(trace.within("add_locked")) == [1501] * 4
    assert not trace.within("count_down") and not trace.within("main")


@alike("family children", "--function count_down")
def function_in_children_and_after_exec(trace):
    assert per_thread(trace.user) == [21, 41, 61, 81]


@alike("family crowd", "--function count_down")
def function_in_a_hundred_threads(trace):
    assert per_thread(trace.user) == [21] * 100


@alike("family leaps", "--function leap")
def function_left_by_longjmp(trace):
    assert len(trace.calls("leap")) == 2 and len(trace.within("count_down")) == 22
    assert not trace.within("add_locked")


@alike("narrow", name="program_of_32_bits")
@alike("family narrow", needs="narrow")
def exec_into_32_bits(trace):
    assert "status 7" in output(trace) and trace.events("gap", "unsupported")


# Code that changes.

def three_versions(trace):
    moves = [insn for insn in trace.user if re.fullmatch("b80[123]000000", insn.bytes)
             and not insn.module.endswith("/jit")]
    assert [insn.bytes[3] for insn in moves] == ["1", "2", "3"]
    assert len({insn.address for insn in moves}) == 1
    return moves


for way in ("reprotect", "remap", "alias", "read", "poke", "next", "edge", "revert"):
    alike(f"jit {way}", name=f"code_changed_by_{way}")(three_versions)


@alike("jit overwrite")
def jit_with_a_perf_map(trace):
    Path(f"/tmp/perf-{trace.user[0].pid}.map").unlink(missing_ok=True)
    assert {function_of(insn) for insn in three_versions(trace)} == {"compiled <method>"}


@scripted("reload plugin1 plugin2", 'cp "$(which plugin1)" "$(which plugin2)" .\n' +
          ALIKE.format(command="reload both", options="--function use_both"))
def library_replaced_at_its_address(trace):
    [first], [second] = trace.calls("plugin_1"), trace.calls("plugin_2")
    assert first.address == second.address
    assert first.module.endswith("plugin1") and second.module.endswith("plugin2")


@scripted("intrusive", 'cp "$(which intrusive)" copy; (trace -- ./copy vanish)')
def executable_replaced_while_it_runs(trace):
    assert trace.calls("after_deletion") and len(trace.within("count_down")) == 202


@scripted("endless", """
cp "$(which endless)" copy
./copy paced >traced.out &
await '[ -e pid ]'
rm copy
(trace --pid $! --count 20000)
touch stop; wait""")
def executable_deleted_before_attach(trace):
    assert trace.within("sum_to") and output(trace) == "untraced\n"


# Vectors.

@alike("vectors avx2", cpu="avx2")
def gathers_and_masks(trace):
    table = symbols(build("vectors"))["table"]
    assert accesses(trace, "gather_256", "gather") == [
        tuple(("r", table + 4 * index, 4) for index in (3, 4, 2, 5))]
    assert accesses(trace, "masked_256", "maskmov") == [
        tuple(("w", table + 4 * lane, 4) for lane in (0, 2, 5, 7))]


@alike("vectors avx512", cpu="avx512f avx512bw")
def avx512_gathers_scatters_and_masks(trace):
    table = symbols(build("vectors"))["table"]
    assert accesses(trace, "gather_512", "gather") == [
        tuple(("r", table + 4 + 4 * index, 4) for index in (3, 15, 35, -1))]
    assert accesses(trace, "scatter_512", "scatter") == [
        tuple(("w", table + 4 + 4 * index, 4) for index in (1, 4))]
    assert accesses(trace, "masked_512", "vmovdqu8") == [(("r", table + 68, 8),), ()]


@alike("vectors high", cpu="avx512f")
def avx512_gather_by_a_high_register(trace):
    table = symbols(build("vectors"))["table"]
    assert accesses(trace, "gather_high", "gather") == [
        tuple(("r", table + 4 + 4 * index, 4) for index in (3, 15, 35, -1))]


@alike("vectors xsavec", cpu="xsavec")
def xsavec(trace):
    state = symbols(build("vectors"))["state"]
    [saved] = accesses(trace, "save_state", "xsavec")
    assert any(kind == "w" and address == state and size >= 576 for kind, address, size in saved)


# Programs that get in a tracer's way.

@alike("intrusive segment")
def own_gs_base(trace):
    cells = symbols(build("intrusive"))["cells"]
    assert accesses(trace, "load_gs", "mov") == [(("r", cells + 16, 8),), (("r", cells + 24, 8),)]


@alike("intrusive introspect")
def own_addresses_and_no_stack(trace):
    assert len(trace.within("no_stack")) == 3 + 3 * 100 + 3
    assert mnemonics(trace.within("redirect_return")) == "call lea mov ret mov ret"


@alike("intrusive debug")
def program_that_uses_ptrace(trace):
    assert len(trace.within("count_down")) == 202
    # The engines that use ptrace give way when the program asks for it.
    assert len(trace.events("gap", "unsupported")) == (trace.stats["engine"] in ("fast", "ptrace"))


@alike("intrusive descriptors", name="all_descriptors_closed")
@alike("intrusive sandbox", name="seccomp_filter")
def carried_on(trace):
    assert len(trace.within("count_down")) == 202


@alike("intrusive claim")
def foreign_mappings_are_taken_over(trace):
    assert len(trace.within("count_down")) == 404


@alike("intrusive antique")
def int80_far_returns_and_segment_loads(trace):
    assert mnemonics(trace.within("old_system_call")) == "mov int ret"
    # No trap follows a load of ss, so the driver may miss the nop behind it.
    steps = mnemonics(trace.within("far_return"))
    assert re.fullmatch("mov push lea push lret. mov mov push push pushf.? mov push lea push iretq "
                        "mov mov( nop)? xor mov ret", steps), steps
    if trace.stats["engine"] != "driver":
        assert "nop" in steps and not trace.events("gap")


@alike("intrusive confine", name="privileges_are_given_up")
@alike("intrusive clone", name="memory_shared_without_a_thread")
@alike("intrusive limits")
def tight_resource_limits(trace):
    assert per_thread(trace.within("count_down")) == [202, 202]


@alike("intrusive deaf")
def all_signals_blocked(trace):
    assert len(trace.within("count_down")) == 2002


alike("intrusive coroutines", name="coroutines")(is_whole)


@alike("unwinding throw", "--function main")
def exceptions_and_demangling(trace):
    assert trace.calls("shapes::operator<(shapes::Box const&, shapes::Box const&)")
    assert len(trace.calls("shapes::Box::~Box()")) == 2


ODD_NAME = "a \"b\" 'c' é<d>"


@scripted("strings", """
odd="a \\"b\\" 'c' é<d>"
cp "$(which strings)" "$odd"
(trace -o "$odd.nrm2" -- "./$odd" repeat)
mv "$odd.nrm2" swtrace.nrm2""")
def odd_paths(trace):
    assert trace.calls("main")[0].module.endswith("/" + ODD_NAME)
    assert ODD_NAME in trace.stats["command"]


# Attaching, detaching and killing.

BLOCKED = """
mkfifo input
blocked {call} <input >traced.out &
target=$!
exec 3>input
await '[ -e ready ] && grep -q "^State:.S" /proc/$target/status'
for round in 1 2; do
    trace --pid $target 3>&- &
    await '[ "$(info attached)" = 1 ]'
    [ $round = {last} ] || {{ kill -INT $!; wait $!; }}
done
echo >&3
wait $target
wait"""


def call_was_undisturbed(trace):
    assert output(trace) == "1 0\n" and trace.stats["complete"]


def call_finished_while_traced(trace):
    call_was_undisturbed(trace)
    assert len(trace.calls("report")) == 1


for call in ("read", "epoll", "poll", "join", "sleep"):
    scripted("blocked", BLOCKED.format(call=call, last=2), f"attach_during_{call}")(
        call_finished_while_traced)
    scripted("blocked", BLOCKED.format(call=call, last=0).replace("--pid", "-o $round.nrm2 --pid")
             + "\nmv 2.nrm2 swtrace.nrm2", f"detach_during_{call}")(call_was_undisturbed)


@scripted("endless", """
status trace -- endless paced >traced.out &
await '[ -e pid ]'
recorded 30000
kill -KILL "$(cat pid)"
wait""")
def target_is_killed(trace):
    assert output(trace) == "status 137\n" and trace.events("exit", "signal=9")
    assert trace.stats["complete"] and trace.stats["instructions"] > 30000


WINDOW = """
trace --skip 25000 --count 12345 -- endless {mode} >traced.out &
await '[ -e swtrace.nrm2 ]'
touch stop
wait $!"""


@scripted("endless", WINDOW.format(mode="busy"), "window_of_an_endless_loop")
@scripted("endless", WINDOW.format(mode="threads"), "window_of_two_threads")
def exactly_the_window(trace):
    assert trace.stats["instructions"] == 12345 and output(trace) == "untraced\n"
    assert sum(int(gap.words[1][6:]) for gap in trace.events("gap", "skipped")) == 25000


@scripted("endless", """
endless threads >traced.out &
target=$!
await '[ -e pid ]'
for count in 1 2 3 5 8 13 100 1000 3001 4002; do (trace --pid $target --count $count --quiet); done
touch stop
wait $target""")
def repeated_attach_to_busy_threads(trace):
    assert trace.stats["instructions"] == 4002 and output(trace) == "untraced\n"


@scripted("endless", """
endless restless >traced.out &
target=$!
await '[ -e pid ]'
for time in 1 2 3 5 8 13 21 34 55 89; do (trace --pid $target --duration ${time}ms -o $time); done
(trace --pid $target --count 5000)
touch stop
wait $target""")
def repeated_attach_amid_forks_threads_and_signals(trace):
    assert trace.stats["instructions"] == 5000 and output(trace) == "untraced\n"


@scripted("endless", """
trace -- endless paced >traced.out &
await '[ -e pid ]'
recorded 30000
kill -KILL $!
await '[ -e swtrace.nrm2 ]'
touch stop
await '[ -s traced.out ]'""")
def swtrace_is_killed(trace):
    assert trace.stats["complete"] and trace.stats["instructions"] > 30000
    assert output(trace) == "untraced\n"
