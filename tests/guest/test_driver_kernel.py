# SPDX-License-Identifier: MIT
"""What the driver sees of the kernel."""
import re

from guest.kernels import NEWEST
from guest.suite import Suite
from harness import BUILD, POST, Insn, listing, parse_listing, run, stats, subject
from tracing import Trace, function_of, offset_of, symbols

ORDINARY_GAPS = re.compile(r"gap (off|kernel-entry|preempted|unsteppable the (context|end of the))")


def work():
    return subject("driver/kernel_work.c", "-static")


def events_program():
    return subject("driver/events.c", "-static")


def prepare(guest):
    guest.count_instructions()
    guest.program(work())
    guest.program(POST)
    guest.program(subject("driver/classic.c", "-static", BUILD / "lib/libperfutil.a"))
    for name in ("repeats", "events"):
        guest.program(subject(f"driver/{name}.c", "-static"))


suite = Suite("kernel", prepare, default=(NEWEST,))


def traced(mode, options="--function work"):
    return f"swtrace run --engine driver {options} -- kernel_work {mode}"


def lines_of(result, name="swtrace.nrm2"):
    return listing(result.folder / name)


def kernel_insns(lines):
    return [line for line in lines if isinstance(line, Insn) and line.mode == "K"]


def entries(lines):
    """Where kernel functions were entered. Aliases make the names themselves differ."""
    return {insn.address for insn in kernel_insns(lines) if insn.symbol.endswith("+0x0")}


def events(lines):
    return [line.split(maxsplit=3)[3] for line in lines if isinstance(line, str)]


def assert_story(lines, *steps):
    """Function entries and events that match the patterns come in this order."""
    story = iter(line.split(maxsplit=3)[3] if isinstance(line, str) else function_of(line)
                 for line in lines if isinstance(line, str) or offset_of(line) == 0)
    for step in steps:
        assert any(re.match(step, seen) for seen in story), f"{step} is missing or out of order"


def assert_only_ordinary_gaps(lines):
    assert [event for event in events(lines)
            if event.startswith("gap") and not ORDINARY_GAPS.match(event)] == []


def was_cut_by_preemption(lines):
    return any(event.startswith("gap preempted") for event in events(lines))


BASICS = traced("basics") + """
grep -F -e ' ksys_write' -e ' schedule' /proc/kallsyms | grep -E ' (ksys_write|schedule)$'"""


@suite.runs(BASICS)
def test_calls_sleeps_and_faults(result):
    check_basics(result)


def check_basics(result):
    lines = lines_of(result)
    kernel = kernel_insns(lines)
    assert_story(lines, "get_pid", "syscall 39", "gap kernel-entry", "__task_pid_nr_ns",
                 "write_pipe", "syscall 1 ", "(anon_)?pipe_write",
                 "sleep_a_while", "syscall 35", "schedule$", "switch-out", "switch-in",
                 "finish_task_switch", "touch_page", "fault 14", "handle_mm_fault")
    assert_only_ordinary_gaps(lines)
    assert len([insn for insn in kernel if insn.text.startswith("iret")]) >= 4
    # Symbols follow the randomised addresses.
    for address, _, name in map(str.split, result.stdout.splitlines()):
        assert {insn.address for insn in kernel if insn.symbol == f"{name}+0x0"} == {
            int(address, 16)}
    # The bytes are those that ran, and not the file's: it has a call of __fentry__ here.
    assert not [insn for insn in kernel if insn.symbol == "ksys_write+0x0" and "call" in insn.text]
    assert not [insn for insn in kernel if "pitrace" in insn.module or
                re.match(r"pi_|on_(sys_enter|switch|user_)", insn.symbol)]
    message = symbols(work())["message"]
    read = {address for insn in kernel for kind, start, size in insn.accesses
            if kind == "r" and size <= 64 for address in range(start, start + size)}
    assert read >= set(range(message, message + 64))


def prepare_zen(guest):
    prepare(guest)
    guest.qemu_options += ["-cpu", "max,la57=off,family=25"]


zen = Suite("zen", prepare_zen, default=())


@zen.runs(f"grep -qi 'safe ret' /sys/devices/system/cpu/vulnerabilities/spec_rstack_overflow\n"
          f"{BASICS}")
def test_returns_under_amds_srso_mitigation(result):
    check_basics(result)
    safe = [insn for insn in kernel_insns(lines_of(result)) if "_safe_ret+" in insn.symbol]
    assert len(safe) > 200 and {insn.text.split()[0] for insn in safe[::2]} == {"lea"}
    assert {insn.text.strip() for insn in safe[1::2]} == {"ret"}
    stacks = run(POST, "-r", result.folder / "swtrace.nrm2", "-folded", "-o", "-").stdout
    assert re.search(r"write_pipe;.*;ksys_write;vfs_write;.*pipe_write", stacks)
    assert "_safe_ret;" not in stacks


@suite.runs(traced("branch"))
def test_outcome_of_a_branch_that_a_fault_follows(result):
    assert_story(lines_of(result), "branch_to_fault", "fault 14")
    text = run(POST, "-r", result.folder / "swtrace.nrm2", "-annotate", "branch_to_fault").stdout
    assert re.findall(r"taken \d+ of \d+", text) == ["taken 1 of 1"]


@suite.runs(traced("copy"), slow=True)
def test_fault_inside_a_kernel_copy(result):
    lines = lines_of(result)
    page = int(result.stdout, 16)
    assert_story(lines, "syscall 0 ", "(anon_)?pipe_read", f"fault 14 address={page:x}",
                 "handle_mm_fault")
    assert_only_ordinary_gaps(lines)
    written = [address for insn in kernel_insns(lines) for kind, start, size in insn.accesses
               if kind == "w" and abs(start - page) < 64 for address in range(start, start + size)]
    assert sorted(written) == list(range(page - 32, page + 32))


@suite.runs("repeats timed; swtrace run --engine driver --function traced -- repeats timed")
def test_rep_costs_a_few_traps(result):
    """The guest's clock counts instructions, and each round as one."""
    small, large, traced_small, traced_large = map(int, result.stdout.split())
    assert large > 100 * small and traced_large - large < 2 * traced_small


@suite.runs("swtrace doctor --self-test", slow=True)
def test_self_test(result):
    assert re.search(r"driver +ok: the same \d+ instructions as ptrace$", result.stdout, re.M)
    assert re.search(r"driver \(kernel\) +ok: the same .* and \d+ in the kernel", result.stdout)


EVENTS = "swtrace run --engine driver --function work"


@suite.runs(f"{EVENTS} --user-only -- events calls")
def test_arguments_results_and_outer_frames(result):
    seen = events(lines_of(result))
    assert "syscall 9 mmap arguments=1,2,3,4,fffffffffffffffb,1000" in seen
    # The first read is made again after its handler, and the second is not.
    story = [" ".join(event.split()[:2]) for event in seen
             if re.match("syscall (0|9) |result (-|1$)|signal 14", event)]
    assert story == ["syscall 9", "result -9", "syscall 0", "signal 14", "result 1", "syscall 0",
                     "result 1", "syscall 0", "result -4", "signal 14", "result 1"]
    functions = {address: name for name, address in symbols(events_program()).items()}
    callers = [functions[max(start for start in functions if start <= int(found, 16))]
               for found in re.findall(r"outer-frame \d+ address=(\w+)", "\n".join(seen))]
    assert callers[0] == "_start" and callers[-2:] == ["main", "calls"]


@suite.runs(f"fails {EVENTS} --user-only -- events crash")
def test_crash_has_its_instruction_and_address(result):
    [signal] = [event for event in events(lines_of(result)) if event.startswith("signal 11")]
    address = symbols(events_program())["store_badly"] + 5
    assert signal == f"signal 11 address={address:x} code=1 data=1234 instruction=c60007"


@suite.runs(f"fails {EVENTS} -- events crash")
def test_crash_is_told_where_the_user_code_ended(result):
    report = run(POST, "-r", result.folder / "swtrace.nrm2", "-crash").stdout
    assert re.search(r"#0 +store_badly", report) and "It touched 0x1234" in report


@suite.runs("""leaves() { seq $1 $2 | sed 's/^/--function leaf/'; }
swtrace run --engine driver --user-only -o few $(leaves 3 5) -- events leaves
swtrace run --engine driver --user-only -o many $(leaves 1 38) -- events leaves""")
def test_repeated_function(result):
    for name, numbers in (("few", range(3, 6)), ("many", range(1, 39))):
        assert [function_of(insn) for insn in Trace(result.folder / name).user] == [
            f"leaf{number}" for number in numbers]


@suite.runs(f"{EVENTS} --user-only -- events coroutines")
def test_function_lasts_through_switches_of_stacks(result):
    trace = Trace(result.folder / "swtrace.nrm2")
    assert len(trace.calls("store_mark")) == 2
    assert (function_of(trace.user[-1]), trace.user[-1].text) == ("work", "ret")


def check_flood(result, gap):
    trace = Trace(result.folder / "swtrace.nrm2")
    assert len([insn for insn in trace.within("compute") if "lock" in insn.text]) == 1500
    assert f"not traced: {gap} of a fast timer's signal" in result.stderr
    return len(trace.calls("on_tick")), int(result.stdout)


@suite.runs(f"{EVENTS} -- events short-handlers", slow=True)
def test_fast_timer_costs_the_kernels_part_of_its_signals(result):
    recorded, ticks = check_flood(result, "the kernel's part")
    assert recorded == ticks


@suite.runs(f"{EVENTS} --user-only -- events long-handlers")
def test_handlers_that_outlast_their_timer_run_at_full_speed(result):
    recorded, ticks = check_flood(result, "the handler")
    assert 10 < recorded < ticks


@suite.runs(traced("signal"))
def test_signal_delivery(result):
    lines = lines_of(result)
    assert_story(lines, "syscall 62", "get_signal", "signal 10", "copy_fpstate_to_sigframe",
                 "on_signal", "syscall 15", "restore_sigcontext|fpu__restore_sig", "signal-return")
    assert_only_ordinary_gaps(lines)


# Linux 6.1 has two CPUs only when the clock is the host's.
migration = Suite("migration", lambda guest: guest.program(work()), default=())


@migration.runs(traced("migrate"))
def test_migration_in_the_middle_of_a_call(result):
    lines = lines_of(result)
    assert_story(lines, "syscall 203", "switch-out 0", "switch-in 1", "finish_task_switch")
    assert was_cut_by_preemption(lines) or kernel_insns(lines)[-1].text.startswith("iret")


@suite.runs(traced("fork"), slow=True)
def test_child_is_stepped_from_its_birth(result):
    lines = lines_of(result)
    child = int(Trace(result.folder / "swtrace.nrm2").events("fork")[0].words[0][6:])
    own = [line for line in lines if (line.pid if isinstance(line, Insn)
                                      else int(line.split()[1])) == child]
    assert_story(own, "start", "syscall 60", "exit status=7")
    assert was_cut_by_preemption(lines) or "schedule_tail" in map(function_of, kernel_insns(own))


@suite.runs(traced("writes", "--kernel-function vfs_write"))
def test_kernel_function(result):
    lines = lines_of(result)
    calls = re.findall(r"E(.*?)O", "".join(
        line.mode if isinstance(line, Insn) else "E" if "gap kernel-entry" in line
        else "O" if "gap off" in line else "" for line in lines))
    insns = [line for line in lines if isinstance(line, Insn)]
    assert len(calls) == 3 and set("".join(calls)) <= {"K", "E"}
    assert len([insn for insn in insns if re.match(r"(anon_)?pipe_write\+0x0", insn.symbol)]) == 3
    assert function_of(insns[0]) == "vfs_write" and insns[-1].text.startswith("ret")
    assert "ksys_write" not in map(function_of, insns)


@suite.runs("swtrace run --kernel-function cache_type_show -- cat /sys/block/vda/cache_type",
            slow=True)
def test_function_of_a_module(result):
    first = kernel_insns(lines_of(result))[0]
    assert (first.module, function_of(first)) == ("[virtio_blk]", "cache_type_show")


@suite.runs(traced("spin", "--kernel-function update_process_times"), slow=True)
def test_kernel_function_is_not_traced_in_interrupts(result):
    assert stats(result.folder / "swtrace.nrm2")["instructions"] == 0


@suite.runs(f"""fails {traced("identity", "--kernel-function no_such_thing")}
fails {traced("identity", "--kernel-function exc_debug")}
fails {traced("identity", "--function no_such_thing")}
[ ! -e swtrace.nrm2 ]""", kernels=(NEWEST,))
def test_unknown_and_unsafe_functions(result):
    assert "the kernel has no function named 'no_such_thing'; look" in result.stderr
    assert "cannot set a kprobe on 'exc_debug'" in result.stderr
    assert "no function named 'no_such_thing' is in the program" in result.stderr


@suite.runs(traced("spin", "--function work --interrupts"))
def test_interrupts_on_request(result):
    lines = lines_of(result)
    assert_story(lines, "interrupt 236", "gap kernel-entry", "hrtimer_interrupt|tick_handle")
    loop = [line for line in lines if isinstance(line, Insn) and function_of(line) == "count_to"]
    assert len([insn for insn in loop if insn.text.startswith("add")]) == 6000


FLOOD = """
it_setup --engine driver --function work
swtrace init -t cont -s 1
mkfifo input
kernel_work flood-%s <input &
target=$!
exec 3>input
await 'grep -q pipe_read /proc/$target/wchan'
swtrace itracepids $target
echo >&3
await '[ -e ready ] && grep -q pipe_read /proc/$target/wchan'
collector=$(swtrace info | sed -n 's/^collector: //p')
sleep 0.5
kill -STOP $collector
echo >&3
await 'grep -q ^State:.S /proc/$target/status && grep -q ^-1 /proc/$target/syscall'
kill -CONT $collector
wait $target
it_teardown --trace-output=full.nrm2"""


@suite.runs(FLOOD % "user", slow=True)
def test_full_ring_makes_user_code_wait(result):
    trace = Trace(result.folder / "full.nrm2")
    assert len([insn for insn in trace.within("count_to") if insn.text.startswith("add")]) == 6000
    # The kernel code before the loop cannot wait.
    loop = [at for at, line in enumerate(trace.lines)
            if isinstance(line, Insn) and function_of(line) == "count_to"]
    assert not [line for line in trace.lines[loop[0]:loop[-1]] if "buffer-full" in str(line)]


@suite.runs(FLOOD % "kernel")
def test_kernel_code_that_overflows_the_ring_is_counted(result):
    trace = Trace(result.folder / "full.nrm2")
    assert trace.stats["gap_reasons"]["buffer-full"]["missing"] > 100
    assert "ring overflowed" in result.stderr
    assert trace.calls("get_pid") and trace.events("syscall", "39")


@suite.runs("""
for n in 1 2 3 4; do kernel_work wait & eval "target$n=$!"; done
for n in a b; do PITRACE_DIR=/tmp/two-$n it_setup --engine driver --function work; done
PITRACE_DIR=/tmp/two-a swtrace itracepids $target1 $target2 $target3
PITRACE_DIR=/tmp/two-b swtrace itracepids $target4
fails env PITRACE_DIR=/tmp/two-b swtrace itracepids $target1
touch go
wait
for n in a b; do PITRACE_DIR=/tmp/two-$n it_teardown --trace-output=$n.nrm2; done
echo $target1 $target2 $target3 $target4""", slow=True)
def test_two_collectors_and_many_processes(result):
    pids = [int(word) for word in result.stdout.split()[-4:]]
    assert "another collector traces process" in result.stderr
    for name, wanted in (("a", pids[:3]), ("b", pids[3:])):
        calls = Trace(result.folder / f"{name}.nrm2").calls("get_pid")
        assert sorted(insn.pid for insn in calls) == wanted


@suite.runs("""
it_setup
classic
it_teardown --trace-output=calls.nrm2
it_setup
kernel_work wait &
swtrace itracepids $!
await '[ "$(swtrace info | sed -n "s/^instructions: //p")" -gt 5000 ]'
swtrace off
it_teardown --trace-output=pids.nrm2
touch go
wait $!""")
def test_classic_recipes(result):
    for name, function in (("calls", "getppid"), ("pids", "faccessat|access|nanosleep")):
        trace = result.folder / f"{name}.nrm2"
        totals = stats(trace)
        assert totals["engine"] == "driver" and totals["complete"]
        assert totals["user_instructions"] > 0
        assert any(re.search(function, insn.symbol) for insn in kernel_insns(listing(trace)))
    calls = Trace(result.folder / "calls.nrm2")
    assert len(calls.calls("inside")) == 2 and not calls.calls("outside")


BOUNDED = """
for mode in norm wrap; do
    it_setup --engine driver
    swtrace init -t $mode -s 0.02
    sh -c 'while :; do echo; done' >/dev/null &
    swtrace itracepids $!
    if [ $mode = norm ]; then
        await 'swtrace info | grep -q "^tracing: full"'
    else
        await 'swtrace get && post -stats | grep -q overwritten'
    fi
    it_teardown --trace-output=$mode.nrm2
    kill $!
done"""


@suite.runs(BOUNDED, slow=True)
def test_bounded_buffers(result):
    for mode, reason in (("norm", "buffer-full"), ("wrap", "overwritten")):
        totals = stats(result.folder / f"{mode}.nrm2")
        assert reason in totals["gap_reasons"] and totals["kernel_instructions"] > 1000


@suite.runs(traced("basics") + "\npost -list -kas >running\ncat /proc/kallsyms >kallsyms",
            slow=True)
def test_classic_reports_of_kernel_code(result):
    trace = result.folder / "swtrace.nrm2"
    lines = listing(trace)
    names = entries(lines)
    assert len(names) > 50
    assert entries(parse_listing((result.folder / "running").read_text())) == names
    assert entries(listing(trace, "-kmap", result.folder / "kallsyms")) == names
    kernel_runs = {}
    for option in ("-arc", "-c", "-ck"):
        rows = map(str.split, run(POST, "-r", trace, "-arc", option, "-o", "-").stdout.splitlines())
        kernel_runs[option] = [int(row[3]) for row in rows if row[1:2] + row[4:5] == ["K", "@"]]
        assert sum(kernel_runs[option]) == len(kernel_insns(lines))
    assert len(kernel_runs["-ck"]) < len(kernel_runs["-c"]) < len(kernel_runs["-arc"])
