# SPDX-License-Identifier: MIT
"""-crash, -who, values and gdb on a trace, against stepping and a live gdb."""
import re
import signal
import subprocess

import pytest

import differential
from harness import POST, SUBJECTS, run, stats, subject
from tracing import ENGINES, assert_same_steps, record, symbols

each_engine = pytest.mark.parametrize("engine", ENGINES)
SOURCE = (SUBJECTS / "crashes.c").read_text().splitlines()


def line(mark):
    number = next(n for n, text in enumerate(SOURCE, 1) if f"/* {mark} */" in text)
    return rf"\S*crashes.c:{number}\b"


def crash(way, *options, engine="fast", flags=("-O2",), status=-signal.SIGSEGV):
    done = record(engine, subject("crashes.c", *flags), way, options=options, status=status,
                  input="0123456789abcdef")
    assert "crashed (" in done.stderr and "post -crash" in done.stderr
    return run(POST, "-crash").stdout


def assert_tells(text, *patterns):
    assert re.search(".*".join(patterns), text, re.S), text


@each_engine
def test_an_overflow_is_traced_to_its_writer(engine):
    report = crash("overflow", "--last", 2000, engine=engine, flags=("-O2", "-static"))
    assert_tells(report, "crashed: SIGSEGV", "in count at " + line("FAULT"), r"\+\+\*counter",
                 "#0  count", "#1  main at " + line("USE"), r"\(record.counter\)",
                 "Bytes 0 to 7: written by set_name at " + line("OVERFLOW"), "#1  main",
                 "Last instructions")


@pytest.mark.parametrize("way, told", [
    ("null", ["touched 0x0, which is not mapped", "was set by find at " + line("NOT_FOUND")]),
    ("read", ["written by the system call read", "main at " + line("READ")]),
    ("readv", ["It takes --values to know whether", "the system call readv"]),
    ("jump", ["It jumped to 0x0", "#1  main at " + line("JUMP"), r"\(action\)", "not written"]),
    ("thread", ["written by spoil at " + line("SPOIL"), "Other threads",
                "in the system call pause", "sleep_for_ever"]),
])
def test_the_cause_of_a_crash(way, told):
    assert_tells(crash(way), *told)


def test_a_child_inherits_what_its_parent_wrote():
    assert_tells(crash("fork", status=0), "#1  main", "written by set_name at " + line("OVERFLOW"))


def test_a_handler_does_not_hide_the_fault():
    assert_tells(crash("handled", status=-signal.SIGABRT), "crashed: SIGSEGV",
                 "in count at " + line("FAULT"), "until SIGABRT")


def test_who_takes_names_addresses_and_positions():
    crash("readv", "--values", flags=("-O2", "-static"))
    address = symbols(subject("crashes.c", "-O2", "-static"))["record"]
    for place in "record+8:2", f"{address + 8:x}:2", f" 0X{address:X}+0x8:2 ":
        assert_tells(run(POST, "-who", place).stdout, "hold 38 39", "the system call readv")
    position = re.search(r"readv.*position (\d+)", run(POST, "-who", "record").stdout)[1]
    assert "not written in the trace" in run(POST, "-who", "record", "-skip", position).stdout
    assert "no global variable" in run(POST, "-who", "recrd", status=2).stderr
    assert "from 1 to 4096 bytes" in run(POST, "-who", "record:0", status=2).stderr


def test_what_a_trace_cannot_tell_names_the_option():
    record("fast", "/bin/true", options=("--no-data",))
    assert "--last" in run(POST, "-crash", status=2).stderr
    assert "without --no-data" in run(POST, "-who", "1000", status=2).stderr
    assert "--values" in run(POST, "-list", "-values", status=2).stderr


def values_of(trace):
    """For each instruction: its address and text, its registers, and the set of its data."""
    for row in run(POST, "-r", trace, "-list", "-values").stdout.splitlines():
        if not row.startswith("#"):
            fields = row.split("\t")
            items = [item for item in fields[9].split(",") if item]
            yield ((fields[3], fields[7], [item for item in items if ":" not in item]),
                   {item for item in items if ":" in item and len(item) < 160})


class Remote:
    def __init__(self, trace):
        self.process = subprocess.Popen([POST, "-r", trace, "-gdb"], stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE)

    def ask(self, *packets):
        text = "".join(f"${packet}#{sum(packet.encode()) % 256:02x}" for packet in packets)
        return re.findall(r"\$([^#]*)#", self.process.communicate(text.encode())[0].decode())


@pytest.mark.parametrize("seed", [1, 2, *(pytest.param(n, marks=pytest.mark.slow)
                                          for n in range(3, 20))])
def test_the_code_cache_records_the_values_that_stepping_sees(seed):
    program = differential.build(".", seed, pieces=80, rounds=2)
    for engine in ENGINES:
        run("setarch", "-R", "swtrace", "run", "--engine", engine, "--values", "-o", engine, "--",
            program, text=False)
    cached, stepped = list(values_of("fast")), list(values_of("ptrace"))
    assert_same_steps([step for step, _ in cached], [step for step, _ in stepped], "registers")
    repeats = [step[1].startswith("rep") for step, _ in stepped]
    for (step, data), (_, truth), repeat in zip(cached, stepped, repeats):
        assert repeat or data <= truth, step
    moves = [(step, data, truth) for (step, data), (_, truth) in zip(cached, stepped)
             if re.match(r"v?mov|push |pop ", step[1]) and "{" not in step[1] and len(truth) == 1]
    assert moves and [step for step, data, truth in moves if data != truth] == []

    count = min(stats("fast")["instructions"] - 1, 400)
    # After a system call rcx is the pc, and rax may be a pid.
    states = [[state[16:] if state[32:48] == state[256:272] else state
               for state in Remote(engine).ask(*["g", "s"] * count)[::2]] for engine in ENGINES]
    assert_same_steps(*states, "all registers")
    assert len(states[0]) == count and "x" not in states[0][-1][:16 * 16]


def test_values_survive_a_stop_at_any_instruction():
    def rounds(*arguments):
        record("fast", program, *arguments, options=("--values",), text=False)
        rows = (row.split("\t") for row in run(POST, "-list", "-values").stdout.splitlines())
        steps = [(row[3], row[7], re.sub(r",?[rw]:\w+=\w+", "", row[9]),
                  set(re.findall(r"[rw]:\w+=\w+", row[9])))
                 for row in rows if len(row) > 9 and not row[6].startswith("handler")]
        return steps[next(n for n, step in enumerate(steps) if step[1].startswith("movabs")):]

    program = differential.build(".", 5, pieces=30, rounds=400, storm=True)
    calm, storm = rounds(), rounds("storm")
    assert stats("swtrace.nrm2")["signals"]
    assert_same_steps(*([step[:3] for step in steps] for steps in (storm, calm)), "registers")
    # An instruction that a signal made the engine step has more data.
    assert [a for a, b in zip(calm, storm) if not a[3] <= b[3] and "rep" not in a[1]] == []


def gdb(*commands, arguments=()):
    options = [word for command in commands for word in ("-ex", command)]
    done = run("gdb", "-q", "-nx", "-batch", "-ex", "set sysroot /", *options, *arguments,
               status=None)
    return done.stdout + done.stderr


CONNECT = f"target remote | {POST} -gdb"


@each_engine
def test_gdb_finds_backward_the_writes_that_it_finds_live(engine):
    flags = ("-O0", "-static") if engine == "ptrace" else ("-O0",)
    program = subject("crashes.c", *flags)
    crash("thread", "--values", engine=engine, flags=flags)
    live = gdb("break main", "run thread", "watch -l total", *["continue", "bt 2"] * 3,
               arguments=[program])
    past = gdb(CONNECT, "continue", "bt", "print counter", "info threads", "watch -l total",
               *["reverse-continue", "bt 2"] * 3, "reverse-continue")
    changes = [re.findall(r"Old value = (\d+)\nNew value = (\d+).*?#0 [^\n]*(add \(amount=\d+\))"
                          r".*?#1 [^\n]* in (\w+)", text, re.S) for text in (live, past)]
    assert len(changes[0]) == 3, live
    assert [(new, old, *rest) for old, new, *rest in reversed(changes[1])] == changes[0], past
    assert_tells(past, "received signal SIGSEGV", "#0 .*count .*" + line("FAULT"),
                 r"#1 .*main \(argc=2", r"\(int \*\) 0x1234", "(pause|syscall_cancel)",
                 "(No more reverse|end of recorded history)")


@pytest.mark.parametrize("options", [(), ("--values",)])
def test_gdb_steps_in_both_directions(options):
    crash("overflow", *options, flags=("-O0",))
    told = gdb(CONNECT, "break set_name", "continue", "bt", "finish", "next", "reverse-next",
               "delete", "break count", "continue", "reverse-finish", "info sharedlibrary",
               "monitor position")
    assert_tells(told, "Breakpoint 1, set_name", "#1 .*in main", r'"fork"\) && fork\(\)',
                 "Breakpoint 2, count", r"/\* USE \*/", "libc.so")
    assert ("swtrace run --values" in told) == (not options)


def test_debug_starts_gdb_at_the_crash():
    crash("null", "--values", "--last", 500, flags=("-O0",))
    told = run(POST, "-debug", input="bt\nup\nprint way\nquit\n", status=None)
    assert_tells(told.stdout, "SIGSEGV", r"count \(counter=0x0\)", "#1 .*main", '"null"')


@each_engine
def test_a_load_in_a_race_shows_what_it_got(engine):
    rounds = 200000 if engine == "fast" else 300
    record(engine, subject("races.c", "-O1", "-static"), rounds,
           options=("--values", "--function", "watch"))
    total = checked = 0
    for (_, text, registers), data in values_of("swtrace.nrm2"):
        if text.startswith("mov $0x7"):
            total = 7
        elif re.match(r"add .*<ticks>|add .*%rip", text):
            after = int(registers[0].split("=")[1], 16)
            assert {int(item.split("=")[1], 16) for item in data} <= {after - total}
            total, checked = after, checked + len(data)
    assert checked == rounds or engine == "ptrace"


def test_writes_whose_order_is_unknown_are_told_so():
    record("fast", subject("races.c", "-O1", "-static"), 1000000)
    main = next(thread for thread in stats("swtrace.nrm2")["thread_list"]
                if thread["tid"] == thread["pid"])
    during = ("-tid", main["tid"], "-skip", main["instructions"] - 2000000)
    assert "The order is unknown" in run(POST, "-who", "shared", *during).stdout
    assert "The order is unknown" not in run(POST, "-who", "shared").stdout


def test_values_of_a_running_process():
    with subprocess.Popen([subject("races.c", "-O1"), "-1"], stdout=subprocess.PIPE) as program:
        try:
            program.stdout.readline()
            run("swtrace", "run", "--values", "--count", "200k", "--pid", program.pid)
        finally:
            program.kill()
    told = gdb(CONNECT, "watch shared", *["continue"] * 3, "bt", "info registers rsp")
    assert_tells(told, r"Old value = -?\d+\nNew value = -?\d+", r"#0 .*(watch|tick) ", r"rsp +0x")
