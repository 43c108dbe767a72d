# SPDX-License-Identifier: MIT
"""Where a trace's function names come from, and other languages' stacks."""
import os
import re
import shutil
from pathlib import Path

import pytest

from harness import run, subject
from profiling import Profile, needs_perf_events, programs, within_sampling_error

pytestmark = needs_perf_events


def profile(*command, **options):
    done = run("swtrace", "profile", "--user-only", "--", *command, **options)
    return Profile(stdout=done.stdout, stderr=done.stderr)


def stripped(*flags):
    """Makes ./busy without symbols, and ./busy.debug."""
    program = subject("profile/busy.c", "-O2", *flags)
    run("objcopy", "--only-keep-debug", program, "busy.debug")
    run("strip", "-o", "busy", program)
    return program


def test_stripped_functions_are_named_by_their_address():
    address = re.search(r"^0*(\w+) t hot$", run("nm", stripped()).stdout, re.M)[1]
    profile("./busy", "split", "200").assert_whole(f"sub_{address}@busy", "__libc_start_main")


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_debug_link(build_id):
    stripped(f"-Wl,--build-id={build_id}")
    run("objcopy", "--add-gnu-debuglink=busy.debug", "busy")
    profile("./busy", "split", "200").assert_whole("hot", "main")
    shutil.copy(programs()["waiting"], "busy.debug")
    assert not profile("./busy", "split", "200").under("main")


def test_debug_file_by_build_id():
    stripped("-Wl,--build-id=0xabcdef12")
    os.renames("busy.debug", "debug/.build-id/ab/cdef12.debug")
    environment = os.environ | {"PITRACE_DEBUG_PATH": f"/nowhere:{Path.cwd()}/debug"}
    profile("./busy", "split", "200", env=environment).assert_whole("hot", "main")


def test_compressed_symbols_inside_the_file():
    stripped()
    run("xz", "busy.debug")
    run("objcopy", "--add-section", ".gnu_debugdata=busy.debug.xz", "busy")
    profile("./busy", "split", "200").assert_whole("hot", "main")


@pytest.mark.parametrize("flags", [("-fno-asynchronous-unwind-tables",),
                                   ("-fno-asynchronous-unwind-tables", "-g0", "-O0")],
                         ids=["debug-frame", "frame-pointers"])
def test_without_eh_frame(flags):
    program = subject("profile/busy.c", "-O2", *flags)
    profile(program, "frame", "200", "1").assert_whole("hot", "big_frame", "main")


def test_path_with_odd_letters():
    shutil.copy(programs()["busy"], "b ü'\"(deleted)")
    profile("./b ü'\"(deleted)", "split", "200").assert_whole("hot", "main")


@pytest.mark.parametrize("way, chain", [("sort", ("main", "_start")), ("thread", ("__clone",))])
@within_sampling_error
def test_static_musl_has_whole_stacks(way, chain):
    program = subject("profile/frameless.c", "-O2", "-static", compiler="musl-gcc")
    profile(program, way).assert_whole("hot", "compare", "sort", *chain)


@pytest.mark.parametrize("way", ["remap", "refill"])
@within_sampling_error
def test_moved_text(way):
    profile(subject("names/moved_text.c", "-Wl,-z,now"), way, 400000000).assert_whole("hot", "main")


@pytest.mark.parametrize("file", ["map", "dump"])
@within_sampling_error
def test_a_reused_address_has_the_name_of_its_time(file):
    result = profile(subject("names/reuse.c"), file, 400000000)
    Path(result.stdout.strip()).unlink(missing_ok=True)
    result.assert_split({name: result.weight("call") / 3 for name in ("first", "second", "third")},
                        0.15)
    assert result.under("first")[-1].seconds < result.under("second")[0].seconds
    assert result.under("second")[-1].seconds < result.under("third")[0].seconds


LANGUAGES = {
    "go": ("package main\n//go:noinline\nfunc hot() (s int) { for i := 0; i < 1e9; i++ { s ^= i };"
           " return }\nfunc main() { println(hot()) }\n",
           "p.go", "go build -o p p.go", "./p", ("main.hot", "main.main", "runtime.main")),
    "rustc": ("#[inline(never)] fn hot() { for i in 0..500_000_000u64 {"
              " unsafe { std::ptr::read_volatile(&i); } } }\nfn main() { hot(); println!(); }\n",
              "p.rs", "rustc -O p.rs", "./p", ("hot", "main")),
    "node": ("function hot() { let s = 0; for (let i = 0; i < 1e6; i++) s ^= i; return s }\n"
             "for (let i = 0; i < 600; i++) hot()\nconsole.log(process.pid)\n",
             "p.js", "true", "node --perf-basic-prof p.js", ("hot", "node::Start")),
}
LANGUAGES["go stripped"] = (*LANGUAGES["go"][:2], "go build -ldflags=-s -o p p.go",
                            *LANGUAGES["go"][3:])
LANGUAGES["node jitdump"] = (*LANGUAGES["node"][:3], "node --perf-prof p.js", LANGUAGES["node"][4])
LANGUAGES["python3.12"] = ("def hot(): sum(range(10**6))\ndef top():\n for _ in range(40): hot()\n"
                           "top()\n", "p.py", "true", "python3.12 -X perf p.py",
                           ("py::hot", "py::top", "Py_RunMain"))


@pytest.mark.slow
@pytest.mark.parametrize("tool", LANGUAGES)
def test_other_languages(tool):
    # A version manager leaves a stand-in on the path for each version that is not chosen.
    if run("sh", "-c", f"{tool.split()[0]} --version", status=None).returncode == 127:
        pytest.skip(f"{tool.split()[0]} is not installed")
    source, name, build, command, (inner, *outer) = LANGUAGES[tool]
    Path(name).write_text(source)
    run(*build.split())
    result = profile(*command.split())
    Path(f"/tmp/perf-{result.samples[0].pid}.map").unlink(missing_ok=True)
    hot = [sample for sample in result.samples if inner in ";".join(sample.frames)]
    good = [sample for sample in hot if sample.stack == "whole"
            and all(name in ";".join(sample.frames) for name in outer)]
    assert len(hot) > 20 and len(good) >= 0.99 * len(hot), hot[-1:]
