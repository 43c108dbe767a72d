# SPDX-License-Identifier: MIT
"""The names in instruction traces, and those that --function takes."""
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from foreign import need_plugins
from harness import BUILD, run, subject
from tracing import ENGINES, Trace, function_of, record

RUST = ("#[inline(never)]\n"
        "fn sum<T: Into<u64>>(n: T) -> u64 { std::hint::black_box(n.into()) + 1 }\n"
        "fn main() { std::process::exit((sum(1u8) - 2) as i32) }\n")
GO = "package main\n//go:noinline\nfunc work() int { return 7 }\nfunc main() { println(work()) }\n"


def needs(tool):
    return pytest.mark.skipif(not shutil.which(tool), reason=f"{tool} is not installed")


def unmatched_names(path):
    *unmatched, count = run(BUILD / "tests/match_names", path).stdout.splitlines()
    assert int(count.split()[0]) > 100
    return unmatched


def test_every_shown_name_of_the_cpp_library_is_taken():
    assert unmatched_names(run("g++", "-print-file-name=libstdc++.so").stdout.strip()) == []


@needs("rustc")
@pytest.mark.parametrize("mangling", [(), ("-Csymbol-mangling-version=v0",)], ids=["usual", "v0"])
def test_rust_names_are_taken_as_shown(mangling):
    Path("p.rs").write_text(RUST)
    run("rustc", "-O", *mangling, "p.rs")
    assert unmatched_names("p") == []
    record("fast", "./p", options=("--function", "p::sum"))
    (shown,) = {function_of(insn) for insn in Trace().user}
    record("fast", "./p", options=("--function", shown))
    assert len(Trace().calls(shown)) == 1 and shown.startswith("p::sum")


@needs("go")
@pytest.mark.parametrize("mode", ["exe", "pie"])
def test_stripped_go_has_its_names(mode):
    Path("p.go").write_text(GO)
    run("go", "build", f"-buildmode={mode}", "-ldflags=-s -w", "-o", "p", "p.go")
    record("fast", "./p", options=("--function", "main.work"))
    assert len(Trace().calls("main.work")) == 1


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("way", ["remap", "refill"])
@pytest.mark.parametrize("function", ["main", "hot"])
def test_text_moved_to_anonymous_memory_keeps_its_names(engine, way, function):
    program = subject("names/moved_text.c", "-Wl,-z,now")
    record(engine, program, way, "10", options=("--function", function))
    assert len(Trace().calls("hot")) == 1
    assert {insn.module for insn in Trace().within("hot")} == {str(program)}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("file", ["map", "dump"])
def test_a_reused_address_has_the_name_of_its_time(engine, file):
    done = record(engine, subject("names/reuse.c"), file, "5", options=("--function", "call"))
    Path(done.stdout.strip()).unlink(missing_ok=True)
    marks = Counter((function_of(insn), insn.bytes) for insn in Trace().user
                    if insn.bytes.startswith("b00"))
    assert marks == {("first", "b001"): 5, ("second", "b002"): 5, ("third", "b003"): 5}


@pytest.mark.parametrize("engine, compiler", [
    *((engine, "gcc") for engine in ENGINES),
    pytest.param("qemu", "aarch64-linux-gnu-gcc", marks=needs("qemu-aarch64"))])
def test_a_repeated_function_traces_them_all(engine, compiler):
    if engine == "qemu":
        need_plugins("aarch64")
    program = subject("names/named.c", "-static", compiler=compiler)
    record(engine, program, options=("--function", "one", "--function", " two\r"))
    trace = Trace()
    assert {function_of(insn) for insn in trace.user} == {"one", "two"}
    assert (len(trace.calls("one")), len(trace.calls("two"))) == (2, 1)


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", ()), ("musl-gcc", ("-static",)), ("g++", ("-Wl,--no-as-needed",))])
@pytest.mark.parametrize("typed, meant", [("rowsum", "__matrix_MOD_rowsum"), ("mian", "main")])
def test_an_unknown_function_is_refused_before_the_run(compiler, flags, typed, meant):
    done = run("swtrace", "run", "--function", "main", "--function", typed, "--",
               subject("names/named.c", *flags, compiler=compiler), status=2)
    assert f"no function named '{typed}'" in done.stderr and f"mean '{meant}'" in done.stderr
    assert not Path("ran").exists() and not Path("swtrace.nrm2").exists()


def test_a_function_of_a_program_that_is_started_later_is_waited_for():
    command = ("--", "env", subject("names/named.c"))
    done = run("swtrace", "run", "--function", "rowsum", *command, status=2)
    assert "did you mean '__matrix_MOD_rowsum'" in done.stderr and Path("ran").exists()
    done = run("swtrace", "run", "--function", "one", "--function", "rowsum", *command)
    assert "no function named 'rowsum'" in done.stderr and len(Trace().calls("one")) == 2


def test_a_running_process_without_the_function_is_told_at_once():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        target.stdin.write(b"\n")
        target.stdin.flush()
        target.stdout.readline()
        with subprocess.Popen(["swtrace", "run", "--function", "mallco", "--pid", str(target.pid)],
                              stderr=subprocess.PIPE, text=True) as tracer:
            told = tracer.stderr.readline()
            target.stdin.close()
            tracer.communicate()
    assert re.search("no function named 'mallco' is loaded yet.*did you mean 'malloc'", told)
