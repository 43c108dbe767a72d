# SPDX-License-Identifier: MIT
"""libperfutil's calls, against a real collector."""
import re
from collections import Counter
from pathlib import Path

import pytest

from collecting import (PERFUTIL, await_instructions, calls, calls_program, collector, endless,
                        info, run_confined, started)
from harness import BUILD, ROOT, run, stats, subject, wait_for
from tracing import ENGINES, Trace

each_engine = pytest.mark.parametrize("engine", ENGINES)


def expect(*script, prefix=()):
    """Each word is a call, followed by :RESULT unless that is 0."""
    words, results = zip(*((word.partition(":")[0], word.partition(":")[2] or "0")
                           for text in script for word in text.split()))
    assert list(zip(words, calls(*words, prefix=prefix))) == list(zip(words, results))


def rounds(path="swtrace.nrm2"):
    """The traced rounds of work=N in each process."""
    return sorted(Counter(insn.pid for insn in Trace(path).calls("count_down")).values())


def test_without_a_collector_the_program_runs_on():
    expect("ITrace_On_CurPID:DRIVER_NOT_LOADED work=1 ITrace_Off:DRIVER_NOT_LOADED IsTraceOn",
           "TraceInit=0:DRIVER_NOT_LOADED IsTraceActive TraceQueryMajor=33",
           "IsDeviceDriverInstalled" + ":yes" * Path("/dev/pitrace").exists())


def test_libraries_export_the_public_calls_only():
    headers = "".join(path.read_text() for path in (ROOT / "include").glob("perf*.h"))
    text = run("nm", "-D", "--defined-only", BUILD / "lib/libperfutil.so.1").stdout
    exported = {line.split()[-1] for line in text.splitlines()}
    assert exported >= set(re.findall(r"^PU_API [^(]*?(\w+)\(", headers, re.M)) > {"ITrace_Off"}
    assert not [name for name in exported if not re.search(rf"\b{name}\(", headers)]
    needed = re.findall(r"NEEDED +(\S+)", run("objdump", "-p", BUILD / "lib/libperfutil.so").stdout)
    assert [name for name in needed if not name.startswith("ld-")] == ["libc.so.6"]


@pytest.mark.parametrize("compiler, library", [("g++", PERFUTIL),
                                               ("gcc", BUILD / "lib/libperfutil.so")])
def test_cplusplus_and_the_shared_library(compiler, library):
    program = subject("perfutil/calls.c", library, f"-Wl,-rpath,{BUILD}/lib", compiler=compiler)
    with collector():
        assert run(program, "ITrace_On_CurPID", "work=7", "ITrace_Off").stdout == "0\n0\n0\n"
        run("it_teardown")
    assert rounds() == [7]


@each_engine
def test_regions_repeat_and_include_children(engine):
    with collector("--engine", engine):
        expect("work=1000 ITrace_Off ITrace_On_CurPID ITrace_On_CurPID work=1 IsTraceOn:yes",
               "ITrace_Off work=1000 IsTraceOn ITrace_On_CurPID work=2 ITraceMark=here work=4",
               "work_in_child=20 ITrace_Off work_in_child=1000 ITrace_On_CurPID work=8")
        run("it_teardown")
    trace = Trace()
    assert rounds() == [15, 20] and len(trace.events("gap", "off")) == 2
    story = [getattr(line, "kind", None) or line.symbol for line in trace.lines]
    assert story[:story.index("mark")].count("count_down+0x0") == 3


@each_engine
def test_one_programs_off_leaves_anothers_region(engine):
    with collector("--engine", engine):
        with started(calls_program(), "ITrace_On_CurPID", "touch=on", "await=go", "work=5",
                     "ITrace_Off", "work=1000") as other:
            wait_for(Path("on").exists, "the first region")
            expect("ITrace_On_CurPID work=3 ITrace_Off work=1000")
            Path("go").touch()
            assert other.wait(60) == 0
        run("it_teardown")
    assert rounds() == [3, 5]


@each_engine
def test_pid_list(engine):
    with endless() as target, collector("--engine", engine):
        expect("ITrace_On_PIDList:INVALID_PARAMETER ITrace_On_PIDList=0:INVALID_PARAMETER",
               f"ITrace_On_PIDList={','.join(['me'] * 51)}:INVALID_PARAMETER",
               f"ITrace_On_PIDList={target.pid},2147483647:INVALID_PARAMETER IsTraceOn",
               f"ITrace_On_PIDList={target.pid},me work=6")
        await_instructions(30000)
        expect("ITrace_Off IsTraceOn")
        run("it_teardown")
    assert rounds() == [6] and Trace().within("sum_to")


@each_engine
@pytest.mark.parametrize("choice", ["ITraceEnableCurrent", "ITraceEnablePid=me",
                                    "ITraceEnableList=me,me", "ITraceEnableRange=me,me"])
def test_the_stepwise_calls(engine, choice):
    with collector("--engine", engine):
        expect("IsTraceActive:yes IsItraceSupported:yes TraceInit=1000000 ITraceTerminate",
               f"{choice} ITraceOn:INCORRECT_STATE TraceWriteBufferToFile=early:NO_BUFFER",
               "ITraceInit=0x100:INVALID_PARAMETER ITraceInit=0x10:NOT_SUPPORTED ITraceInit=0xe",
               "ITraceSetSkipCount=0 ITrace_Set_Skip_Count=9 ITraceEnableAll:NOT_SUPPORTED",
               "ITraceOn work=500 TraceDiscard work=1 TraceSuspend work=1000 TraceResume work=2",
               "ITraceOff work=1000 TraceOn work=4 TraceOff TraceInit=5000:INCORRECT_STATE",
               "TraceWriteBufferToFile=saved TraceWriteBufferToFile=no/file:INVALID_PARAMETER",
               "ITraceDisable ITraceOn:INCORRECT_STATE TraceTerminate")
        assert info()["instructions"] == "0"
    assert rounds("saved") == [7]


def test_major_codes():
    with collector():
        expect("TraceQueryMajor=49:yes TraceDisable=49 TraceQueryMajor=49 TraceQueryMajor=99",
               "TraceEnable=5:INVALID_PARAMETER TraceEnable=-1:INVALID_PARAMETER TraceEnable=16",
               "TraceQueryMajor=16:yes TraceQueryMajor=33 SetProfilerRate=0:INVALID_PARAMETER",
               "SetProfilerRate=5000 ITraceEnableCurrent TraceOn work=200000000 TraceOff",
               "TraceWriteBufferToFile=profile")
    assert stats("profile")["top_functions"][0]["name"] == "count_down"
    assert stats("profile")["samples"] > 0 == stats("profile")["instructions"]


@pytest.mark.parametrize("choice, traced", [("ITrace_On_GTPID=1", [3]),
                                            ("ITraceEnableGreater=me ITraceOn", [3]),
                                            ("ITrace_On_GTPID=me", [])])
def test_ranges_of_pids(choice, traced):
    run_confined(f"it_setup; {calls_program()} {choice} work=3 ITrace_Off; it_teardown")
    assert (rounds() if stats("swtrace.nrm2")["instructions"] else []) == traced


@each_engine
def test_calls_reach_the_collector_of_swtrace_run(engine):
    command = ("swtrace", "run", "--engine", engine)
    expect("work=1000 ITrace_On_CurPID work=3 ITrace_Off work=1000 TraceTerminate",
           prefix=(*command, "--start-off"))
    assert rounds() == [3]
    expect("work=1 ITrace_On_CurPID work=2 ITrace_Off work=1000", prefix=command)
    assert rounds() == [3]


def test_what_went_into_a_pipe_cannot_be_discarded():
    done = run("sh", "-c", '"$@" 3>&1 >results | cat >piped', "sh", "swtrace", "run", "-o",
               "/dev/fd/3", "--", calls_program(), "TraceDiscard", "work=3")
    assert "NOT_SUPPORTED" in Path("results").read_text(), done.stderr
    assert stats("piped")["complete"] and rounds("piped") == [3]
