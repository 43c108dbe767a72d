# SPDX-License-Identifier: MIT
"""The profile reports, on a profile with known weights and on an exact instruction trace."""
import json
import os
import re
import shutil
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness import BUILD, POST, ROOT, SWTRACE, instructions, run, subject
from post_traces import GAP_BUFFER_FULL, GAP_OFF, Script

FLAMEGRAPH = Path("/usr/share/perl5/Devel/NYTProf/flamegraph.pl")
ODD = 'a:b?"</script>\ufffd'
# Milliseconds, from tests/subjects/known_profile.c.
KNOWN = {"main;work": 50, "main;work;memcpy": 20, "main;work;work": 10, "main;read;copy": 5,
         "main;read": 15, "main;operator<": 90, ODD: 10}


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    path = tmp_path_factory.mktemp("known") / "known.nrm2"
    writer = subject("known_profile.c", f"-I{ROOT}", BUILD / "lib/libnrm.a", "-lzstd", "-lZydis",
                     *os.environ.get("SANITIZE", "").split())
    with open(path, "wb") as file:
        run(writer, stdout=file)
    return path


@pytest.fixture(scope="module")
def program():
    return subject("call_counts.c", "-Wl,-z,now")


@pytest.fixture(scope="module")
def traced(tmp_path_factory, program):
    path = tmp_path_factory.mktemp("traced") / "work.nrm2"
    run(SWTRACE, "run", "--function", "work", "-o", path, "--", program)
    return path


def post(trace, *words):
    return run(POST, "-r", trace, *words).stdout


def folded(trace, *words):
    lines = (line.rsplit(" ", 1) for line in post(trace, "-folded", *words).splitlines())
    return {stack: int(weight) for stack, weight in lines}


def rows(report):
    return [" ".join(line.split()) for line in report.splitlines() if not line.startswith("#")]


def only(*stacks):
    return {stack: KNOWN[stack] for stack in stacks}


@pytest.mark.parametrize("words, expected", [
    ("", KNOWN),
    ("-pid other", only("main;operator<", ODD)),
    ("-thread 2001", only("main;operator<", ODD)),
    ("-tid 2001", only("main;operator<", ODD)),
    ("-on-cpu 1", only("main;operator<", ODD)),
    ("-state wait", only("main;read")),
    ("-pid 1234 -from 60.5ms -to 75.5ms", {"main;work;memcpy": 10, "main;work;work": 5}),
    ("-twin 1 4", {"main;work": 2, "main;operator<": 2}),
    ("-focus work", {"work": 50, "work;memcpy": 20, "work;work": 10}),
    ("-focus-module libc", {"memcpy": 20, "read": 15, "read;copy": 5}),
    ("-pid demo -charge libc -charge kernel", {"main;work": 70, "main;work;work": 10, "main": 20}),
    ("-clip 30", {"main": 20, "main;work": 80, "main;operator<": 90}),
])
def test_filters(known, words, expected):
    assert folded(known, *words.split()) == {stack: ms * 1000 for stack, ms in expected.items()}


@pytest.mark.parametrize("words, message", [
    ("-tree -focus nothing", "-functions lists the names"),
    ("-tree -charge libz", "no module named 'libz'"),
    ("-tree -pid 5", "has no process '5'"),
    ("-tree -state asleep", "unknown state"),
    ("-tree -from 2 -to 1", "earlier time first"),
    ("-callers wor", "try 'work'"),
    ("-tprof -rsel 12", "eight ones and zeros"),
    ("-tprof -x missing", "cannot read missing"),
])
def test_bad_requests_name_the_cause(known, words, message):
    assert message in run(POST, "-r", known, *words.split(), status=2).stderr
    assert not os.listdir()


def test_trees(known):
    assert rows(post(known, "-tree", "-pid", "demo")) == [
        "100.00% 100.0 0.00% 0.0 15.0 main [my app]",
        "80.00% 80.0 50.00% 50.0 0.0 work [my app]",
        "20.00% 20.0 20.00% 20.0 0.0 memcpy [libc.so.6]",
        "10.00% 10.0 10.00% 10.0 0.0 work [my app]",
        "20.00% 20.0 15.00% 15.0 15.0 read [libc.so.6]",
        "5.00% 5.0 5.00% 5.0 0.0 copy [kernel]"]
    assert rows(post(known, "-leaf", "-pid", "demo", "-clip", "18")) == [
        "60.00% 60.0 work [my app]", "50.00% 50.0 main [my app]",
        "20.00% 20.0 memcpy [libc.so.6]", "20.00% 20.0 work [my app]", "20.00% 20.0 main [my app]"]
    assert "10 of 186 stacks (5.4%) are cut" in run(POST, "-r", known, "-tree").stderr


def test_recursion_counts_once(known):
    assert rows(post(known, "-callers", "work")) == [
        "40.00% 80.0 30.00% 60.0 0.0 work [my app]",
        "40.00% 80.0 main [my app]", "5.00% 10.0 work [my app]",
        "10.00% 20.0 memcpy [libc.so.6]", "5.00% 10.0 work [my app]"]


def test_tprof_is_the_default_and_has_the_classic_sections(known):
    run(POST, "-r", known, "-state", "cpu")
    text = Path("tprof.out").read_text(errors="replace")
    assert text.startswith("<pre>\n") and text.endswith("</pre>\n")
    assert re.findall(r"\)\) (\w+)", text) == [
        "Process", "Process_Module", "Process_Module_Symbol", "Process_Thread",
        "Process_Thread_Module", "Process_Thread_Module_Symbol", "Module", "Module_Symbol"]
    assert re.search(r"TOTAL TICKS +185\n", text)
    assert ("   PID   85 45.95    demo_04d2\n"
            "    MOD   60 32.43     /opt/my app\n"
            "     SYM   60 32.43      work\n") in text
    assert "tid_worker_07d1" in text and "vmlinux" in text and "operator<(A, A)" in text


def test_m_prints_the_totals_of_a_profile_and_writes_no_file(known):
    text = post(known, "-m")
    assert text == post(known, "-stats") and re.search(r"samples +186\n", text)
    assert not os.listdir()


def test_no_tprof_micro_is_written_beside_a_stream(known):
    os.symlink("/dev/stdout", "stream")
    assert "Offset Report" in post(known, "-tprof", "-off", "-o", "stream")
    assert os.listdir() == ["stream"]


def test_tprof_options(known):
    Path("sections").write_bytes(b"\xef\xbb\xbf 41 \r\n\r\n")
    run(POST, "-r", known, "-tprof", "-rsel", "10000000", "-x", "sections", "-pnm", "-cpu", "-off",
        "-state", "cpu")
    text = Path("tprof.out").read_text(errors="replace")
    assert re.findall(r"\)\) (\w+)", text) == ["Process", "Symbol_Process", "Module_Symbol_Offset"]
    assert " other_cpu1\n" in text
    for report in (text, Path("tprof.micro").read_text(errors="replace")):
        assert re.search(r"work\n +OFF +50 27.03 +0x10\n +OFF +10 +5.41 +0x20\n", report)
    assert "memcpy" not in post(known, "-tprof", "-clip", "11", "-o", "-")


def test_a_real_profile_is_disassembled_and_annotated():
    run(SWTRACE, "profile", "--", subject("profile/busy.c"), "split", "200")
    hottest = rows(post("swtrace.nrm2", "-functions"))[0].split()[4]
    assert re.search(r"OFF +\d+ +[\d.]+ +0x\w+  [a-z]+ ",
                     post("swtrace.nrm2", "-tprof", "-disasm", "-o", "-"))
    text = post("swtrace.nrm2", "-annotate", hottest, "-mcpu", "none")
    shares = re.findall(r"^ *([\d.]+)% +[\d.]+ +[0-9a-f]+  ", text, re.M)
    assert sum(map(float, shares)) == pytest.approx(100, abs=0.2)


def test_utilization_and_samples(known):
    assert rows(post(known, "-utilization")) == [
        "2000 100.0% 100.0 0.0 0.0 0.0 0.0 0.0 other", "1234 85.0% 85.0 0.0 0.0 15.0 0.0 0.0 demo",
        "2001 100.0% 100.0 0.0 0.0 0.0 0.0 0.0 worker", "1234 85.0% 85.0 0.0 0.0 15.0 0.0 0.0 demo",
        "1 100.0% 100.0", "0 85.0% 85.0"]
    assert rows(post(known, "-samples", "-state", "io")) == [
        "0.100000 1234 1234 0 io 15000000 204 whole read main"]


def test_flamegraph_reads_the_folded_stacks(known):
    if not FLAMEGRAPH.exists():
        pytest.skip("flamegraph.pl comes with Debian's libdevel-nytprof-perl, which is missing")
    drawn = run("perl", FLAMEGRAPH, input=post(known, "-folded"))
    titles = ElementTree.fromstring(drawn.stdout).iterfind(".//{*}title")
    assert not drawn.stderr
    # It writes angle brackets as round ones.
    assert sorted(title.text.rsplit(",000 samples", 1)[0] for title in titles) == [
        'a:b?"(/script)\ufffd (10', "all (200", "copy (5", "main (190", "memcpy (20",
        "operator( (90", "read (20", "work (10", "work (80"]


def pprof_table(*words):
    if not shutil.which("go"):
        pytest.skip("pprof comes with Go, which is not installed")
    table = run("go", "tool", "pprof", "-top", "-nodefraction=0", *words, "output.pprof").stdout
    found = re.findall(r"^ *(\d+)(?:ms)? +\S+% +\S+% +(\d+)(?:ms)? +\S+% +(.*)$", table, re.M)
    return {name: (int(flat), int(total)) for flat, total, name in found}


def test_pprof_reads_the_export(known, traced):
    post(known, "-pprof")
    table = pprof_table("-unit=ms")
    assert (table["work"], table["main"], table["read"]) == ((60, 80), (0, 190), (15, 20))
    post(traced, "-pprof")
    assert pprof_table()["work"][1] == len(instructions(traced))


def callgrind_table(path):
    table = run("callgrind_annotate", "--inclusive=yes", "--auto=no", "--threshold=100", path)
    found = re.findall(r"^ *([\d,]+) \(.*?\) +\S+:(\w+) \[", table.stdout, re.M)
    return {name: int(count.replace(",", "")) for count, name in found}


def test_callgrind_export_equals_callgrinds_own_counts(traced, program, known):
    run("valgrind", "--tool=callgrind", "--callgrind-out-file=truth", program)
    post(traced, "-callgrind")
    ours, truth = callgrind_table("output.callgrind"), callgrind_table("truth")
    assert (ours["left"], ours["leaf"]) == (truth["left"], truth["leaf"])
    post(known, "-callgrind")
    assert callgrind_table("output.callgrind")["main"] == 190_000_000


def slices(trace, *words):
    events = json.loads(post(trace, "-perfetto", "-o", "-", *words))["traceEvents"]
    return events, [(e["name"], e["ts"], e["dur"]) for e in events if e["ph"] == "X"]


def test_perfetto_export(known, traced):
    events, found = slices(known, "-pid", "demo")
    assert sorted(found) == [
        ("copy", 80e3, 5e3), ("main", 0, 100e3), ("memcpy", 50e3, 20e3), ("read", 80e3, 20e3),
        ("work", 0, 80e3), ("work", 70e3, 10e3)]
    assert [e["name"] for e in events if e["ph"] == "i"] == ["done"]
    assert len(slices(known)[1]) == 9
    assert Counter(name for name, _, _ in slices(traced)[1])["leaf"] == 40


@pytest.mark.parametrize("skip", [0, 1])
def test_perfetto_keeps_marks_and_calls_on_their_thread_s_clock(skip):
    script = Script().module("/bin/demo", 0x1000, {0x1000: "main", 0x1100: "other"})
    script.insn(0x1000, "90").insn(0x1001, "90")
    script.task(7, 8).insn(0x1100, "90").insn(0x1101, "90").insn(0x1102, "90")
    script.task(7, 7).add("event", 8, 0, 0, 0, "here").insn(0x1002, "90")
    events, found = slices(script.write(), "-skip", skip)
    assert sorted(found) == [("main", 0, (3 - skip) / 1000), ("other", 0, 0.003)]
    assert [e["ts"] for e in events if e["ph"] == "i"] == [(2 - skip) / 1000]


def test_perfetto_goes_on_after_an_exec(program):
    run(SWTRACE, "run", "--", "env", program)
    totals = json.loads(post("swtrace.nrm2", "-stats", "-json"))
    end = max(start + length for _, start, length in slices("swtrace.nrm2", "-clip", 0)[1])
    assert round(end * 1000) == totals["instructions"]


def test_instruction_counts_are_exact(traced):
    listed = Counter(insn.symbol.split("+")[0] for insn in instructions(traced))
    weights = Counter()
    for stack, weight in folded(traced, "-fold-inlined").items():
        weights[stack.split(";")[-1]] += weight
    assert weights == listed
    callers = rows(post(traced, "-callers", "leaf"))
    assert callers[0].endswith(" 40 leaf [call_counts]")
    assert [row.split(" ", 2)[2] for row in callers[1:]] == [
        "30 calls left [call_counts]", "10 calls right [call_counts]"]
    assert sum(folded(traced, "-charge", "libc", "-focus", "right").values()) == sum(
        weight for stack, weight in folded(traced).items() if ";right" in stack)


def test_annotate_shows_counts_branches_and_calls(traced):
    text = post(traced, "-annotate", "left")
    assert re.search(r" 30 +call_counts.c:\d+  leaf\(\);\n.* L1: +call .*; \d+ in leaf\n", text)
    assert re.search(r"jne .*; to L1 ; taken 20 of 30\n", text)


@pytest.mark.parametrize("reason", [GAP_OFF, GAP_BUFFER_FULL])
def test_annotate_does_not_guess_where_a_branch_before_a_gap_went(reason):
    script = Script().module("/bin/demo", 0x1000, {0x1000: "main"})
    script.insn(0x1000, "75fe").insn(0x1000, "75fe").gap(reason).insn(0x1002, "90")
    assert "taken 1 of 1\n" in post(script.write(), "-annotate", "main", "-mcpu", "none")


def test_annotate_stops_at_the_end_of_the_address_space():
    trace = Script().insn(2**64 - 1, "90").write()
    assert rows(post(trace, "-annotate", "NoSymbols", "-mcpu", "none")) == [
        "100.00% 1 ffffffffffffffff nop", ""]


def test_annotate_needs_no_binary_for_code_that_ran(program):
    shutil.copy(program, "gone")
    run(SWTRACE, "run", "--function", "work", "./gone")
    os.remove("gone")
    done = run(POST, "-annotate", "left")
    assert "taken 20 of 30" in done.stdout and "is missing" in done.stderr


@pytest.mark.parametrize("flags", [(), ("-shared", "-fPIC"), ("-c",), "archive"])
def test_annotate_reads_files_that_never_ran(flags):
    path = subject("call_counts.c", *(("-c",) if flags == "archive" else flags))
    if flags == "archive":
        run("ar", "rc", "lib.a", subject("known_profile.c", f"-I{ROOT}", "-c"), path)
        path = "lib.a"
    text = post(path, "-annotate", "leaf", "-mcpu", "none")
    assert re.search(r"the inlined line \*/  \[scramble, inlined at call_counts.c:\d+\]", text)
    assert re.search(r"divl? .*; division", text) and re.search(r"lock .*; locked operation", text)
    assert " 1 divide," in text and " 1 atomic," in text
    assert "defines no function named 'lef'" in run(POST, "-r", path, "-annotate", "lef",
                                                    status=2).stderr


def test_annotate_names_what_an_object_file_calls():
    text = post(subject("call_counts.c", "-c"), "-annotate", "right")
    assert re.search(r"call .* <strlen>", text)


def test_latencies_come_from_llvm_mca(program):
    if not shutil.which("llvm-mca"):
        pytest.skip("llvm-mca is not installed")
    text = post(program, "-annotate", "leaf", "-mcpu", "znver3")
    shown, division = re.search(r"^ *(\d+) +[\d.]+ +\w+ +(divl? +\S+)", text, re.M).groups()
    truth = json.loads(run("llvm-mca", "--json", "--mcpu=znver3", input=division + "\n").stdout)
    [listed] = truth["CodeRegions"][0]["InstructionInfoView"]["InstructionList"]
    assert int(shown) == listed["Latency"] > 5
    missing = run(POST, "-r", program, "-annotate", "leaf", env={"PATH": "/nonexistent"})
    assert "install Debian's llvm" in missing.stderr and " div" in missing.stdout
